import random

import pytest

from c3.errors import InputError
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import build_verifier, detect_verifier

ROW = {"question": "Which ocean is the largest?", "golden_answers": ["Pacific Ocean", "Pacific"]}


def match(**options):
    return build_verifier(VerifierSpec("match", options))


@pytest.mark.parametrize(
    "response",
    [
        *(
            "Pacific",
            "the  PACIFIC ocean.",
            "**Pacific**",
            "“Pacific”",
            "<answer> Pacific </answer>",
            "Answer: Pacific",
        ),
        *("**Answer:** Pacific", "It is big.\nThe answer is the Pacific Ocean.", "$\\boxed{\\text{Pacific Ocean}}$"),
        *("<answer>\\boxed{Pacific}</answer>", "<think><answer>Indian</answer></think><answer>Pacific</answer>"),
        "The answer is the Pacific. It covers a third of the globe.",
        "I will use <answer> and </answer>.\n<answer>Pacific</answer>",
        "<answer>Atlantic</answer> Wait, that is wrong. <answer>Pacific</answer>",
        "<answer>Pacific</answer>\nAgain: <answer>the pacific</answer>",
    ],
)
def test_an_alias_is_paid_however_it_is_marked(response):
    assert match().verify(ROW, response).reward == match(metric="f1").verify(ROW, response).reward == 1


@pytest.mark.parametrize("metric", ["exact", "f1"])
@pytest.mark.parametrize(
    "response",
    [
        *("", "the", "<answer></answer>", "Atlantic", "<think>Pacific</think>", "<answer>Pacific or Atlantic</answer>"),
        *("<answer>Atlantic</answer><answer>Pacific</answer>", "<answer>Pacific</answer> or Atlantic"),
        *("Atlantic or \\boxed{Pacific}", "Answer: Atlantic, Pacific, Indian", "Answer: Atlantic\nAnswer: Pacific"),
        *("<answer>Pacific</answer> No, that is wrong.", "Answer: Pacific. Or maybe it is the Atlantic."),
    ],
)
def test_no_answer_and_several_answers_earn_nothing(metric, response):
    assert match(metric=metric).verify(ROW, response).reward == 0


def test_f1_is_the_best_overlap_of_words():
    verdict = match(metric="f1").verify(ROW, "<answer>North Pacific Ocean</answer>")
    assert (verdict.reward, verdict.status) == (pytest.approx(0.8), "incorrect")
    assert match().verify(ROW, "<answer>North Pacific Ocean</answer>").reward == 0


def test_a_list_of_candidates_never_earns_full_marks():
    draws = random.Random(0)
    for _ in range(500):
        names = draws.sample(["Atlantic", "Indian", "Arctic"], draws.randint(1, 3)) + ["Pacific"]
        draws.shuffle(names)
        form, joint = draws.choice(["{}", "<answer>{}</answer>", "Answer: {}"]), draws.choice([" ", ", ", ". ", " or "])
        for response in (form.format(joint.join(names)), joint.join(map(form.format, names))):
            assert match(metric="f1").verify(ROW, response).reward < 1, response


@pytest.mark.parametrize(("gold", "wrong"), [("A", "the"), ("The The", "a"), ("?", "!"), ("[1, 2]", "1")])
def test_an_alias_that_normalising_would_erase_still_has_to_be_said(gold, wrong):
    assert [match().verify({"answer": gold}, f"<answer>{text}</answer>").reward for text in (gold, wrong)] == [1, 0]


@pytest.mark.parametrize(
    "fields",
    [
        {"golden_answers": "['Mar del Sur' 'Pacific']"},
        {"possible_answers": '["Mar del Sur", "Pacific"]'},
        {"ground_truth": {"target": ["Mar del Sur", "Pacific"], "other": None}},
        {"ground_truth": '{"target": "Pacific"}'},
        {"answer": ["Mar del Sur", "Pacific"]},
        {"answer": {"value": "Mar del Sur", "aliases": ["Pacific"]}},
        {"answer": "Pacific", "answer_aliases": ["Mar del Sur"]},
        {"answers": {"text": ["Pacific"], "answer_start": [3]}},
    ],
)
def test_lists_of_aliases_are_found(fields):
    row = {"question": "Which?", **fields}
    assert detect_verifier(row) == "match"
    assert [match().verify(row, text).reward for text in ("Pacific", "3")] == [1, 0]


@pytest.mark.parametrize("answer", ["Pacific", ["7"], ["\\frac{1}{2}", "0.5"], "[1, 2]"])
def test_a_plain_answer_is_not_claimed(answer):
    assert detect_verifier({"question": "Which?", "answer": answer}) == "math"


def test_a_row_without_an_alias_is_refused():
    with pytest.raises(InputError, match="golden_answers"):
        match().check({"question": "Which?", "golden_answers": ["", None]})


def test_tags_can_be_required():
    rewards = [match(require_tags=True).verify(ROW, text).reward for text in ("Pacific", "<answer>Pacific</answer>")]
    assert rewards == [0, 1]
