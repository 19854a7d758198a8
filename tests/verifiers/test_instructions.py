import json
import random
import sys

import pytest

from c3.errors import InputError, SetupError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import FEEDBACK, VerifierSpec
from c3.verifiers.groups import JudgedGroup
from c3.verifiers.hooks import instructions_followed
from c3.verifiers.ifeval import IFEvalVerifier, checks, if_rlvr, ifbench, tulu
from c3.verifiers.ifeval.ifbench.verbs import load_tagger, starts_with_verb
from c3.verifiers.ifeval.tokens import split_at_stops, split_sentences, treebank_tokens
from support.instruction_examples import EXAMPLES, IF_RLVR, IFBENCH, TULU, if_rlvr_row, ifbench_row, tulu_row
from support.shapes_instructions import SHAPES

VERIFIER = IFEvalVerifier()
LAST_WORD = {"instruction_id": ["last_word:last_word_answer"], "kwargs": [{"last_word": "moss"}]}
EVERY_INSTRUCTION = {"ground_truth": [tulu_row(e.name, **e.arguments)["ground_truth"] for e in TULU]}
EVERY_INSTRUCTION["ground_truth"] += [if_rlvr_row({e.name: e.arguments for e in IF_RLVR + IFBENCH})["ground_truth"]]


def rewards(row, *responses):
    VERIFIER.check(row)
    return [VERIFIER.verify(row, response).reward for response in responses]


def test_the_examples_cover_every_instruction():
    for examples, known, count in ((TULU, tulu, 25), (IF_RLVR, if_rlvr, 29), (IFBENCH, ifbench, 58)):
        assert sorted(example.name for example in examples) == sorted(known.CHECKS)
        assert len(examples) == count
    assert len(checks.CHECKS | if_rlvr.CHECKS | ifbench.CHECKS) == 25 + 29 + 58


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_each_instruction(example):
    assert IFEvalVerifier.matches(example.row())
    assert rewards(example.row(), example.good, example.bad, "", " \n") == [1, 0, 0, 0]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.name)
def test_the_published_shapes(shape):
    for row, right, wrong in zip(shape.rows, shape.right, shape.wrong, strict=True):
        assert rewards(row, right, f"<think>Hm, well.</think>\n\n{right}", wrong) == [1, 1, 0]


@pytest.mark.parametrize(
    "row",
    [
        {"ground_truth": repr([LAST_WORD])},
        {"ground_truth": json.dumps([LAST_WORD])},
        {"ground_truth": repr([json.dumps(LAST_WORD)])},
        {"ground_truth": [repr([LAST_WORD])]},
        {"ground_truth": {**LAST_WORD, "func_name": None}},
        {"ground_truth": f" {LAST_WORD}\n", "instruction_id_list": None, "kwargs": None},
        {"ground_truth": {"instruction_id_list": LAST_WORD["instruction_id"], "kwargs": LAST_WORD["kwargs"]}},
        {"ground_truth": {"func_name": "validate_end", "end_phrase": "moss", "N": float("nan")}},
        {"instruction_id_list": repr(LAST_WORD["instruction_id"]), "kwargs": repr(LAST_WORD["kwargs"])},
        if_rlvr_row({"last_word:last_word_sent": {"last_word": ["moss"]}}),
    ],
)
def test_instructions_as_people_save_them(row):
    assert IFEvalVerifier.matches(row)
    assert rewards(row, "Green moss", "Moss is green") == [1, 0]


@pytest.mark.parametrize(
    "ground_truth",
    [
        None,
        7,
        "",
        [],
        "[1, 2]",
        "The instruction_id is 7",
        {"target": ["instruction_id"]},
        '{"func_name": "add", "inputs": [[1]], "outputs": [1]}',
        '[{"input": "1", "output": "1", "metadata": {"func_name": "validate_tree"}}]',
    ],
)
def test_the_ground_truth_of_other_verifiers_is_not_claimed(ground_truth):
    assert not IFEvalVerifier.matches({"ground_truth": ground_truth})


@pytest.mark.parametrize("count", [2, 2.0, "2", " 2.0"])
def test_a_count_may_be_a_float_or_text(count):
    assert rewards(tulu_row("verify_bullet_points", N=count), "* a\n* b", "* a") == [1, 0]


@pytest.mark.parametrize(
    ("row", "field", "words"),
    [
        (tulu_row("validate_no_comma"), "ground_truth.func_name", "validate_no_commas"),
        (tulu_row("verify_bullet_points"), "ground_truth.N", "needs"),
        (tulu_row("verify_bullet_points", N="two"), "ground_truth.N", "whole"),
        (tulu_row("verify_bullet_points", N=float("inf")), "ground_truth.N", "whole"),
        (tulu_row("verify_bullet_points", N=2, quantifier="at most"), "ground_truth.quantifier", "no such"),
        (tulu_row("validate_word_constraint", N=2, quantifier="about"), "ground_truth.quantifier", "around"),
        (tulu_row("validate_choice", options="/"), "ground_truth.options", "one or more"),
        (if_rlvr_row({"copy:copi": {}}), "ground_truth.instruction_id[0]", "copy:copy"),
        (if_rlvr_row({"copy:copy": {}}), "ground_truth.kwargs[0].prompt_to_repeat", "needs"),
        ({"ground_truth": {**LAST_WORD, "kwargs": []}}, "ground_truth.kwargs", "0 sets"),
        ({"ground_truth": repr([LAST_WORD])[:-2]}, "ground_truth", "Python literal"),
        ({"ground_truth": [LAST_WORD, 7]}, "ground_truth", "not 7"),
        ({"ground_truth": "[" * 5000 + "'instruction_id'"}, "ground_truth", "Python literal"),
        (ifbench_row({"count:words_japanese": {"N": 0}}), "kwargs[0].N", "1 or more"),
        (ifbench_row({"ratio:stop_words": {"percentage": 120}}), "kwargs[0].percentage", "0 to 100"),
        (ifbench_row({"count:word_count_range": {"min_words": 3, "max_words": 2}}), "kwargs[0].min_words", "exceed"),
    ],
)
def test_bad_rows_are_claimed_and_refused_by_field(row, field, words):
    assert IFEvalVerifier.matches(row)
    with pytest.raises(InputError, match=words) as refusal:
        VERIFIER.check(row)
    assert refusal.value.field == field


def test_a_ground_truth_is_never_run(tmp_path):
    with pytest.raises(InputError, match="literal"):
        VERIFIER.check({"ground_truth": f"[{{'instruction_id': open({str(tmp_path / 'ran')!r}, 'w')}}]"})
    assert not list(tmp_path.iterdir())


def test_a_paragraph_after_the_last_loads_and_is_never_met():
    beyond = {"num_paragraphs": 2, "nth_paragraph": 3, "first_word": "b"}
    row = if_rlvr_row({"length_constraints:nth_paragraph_first_word": beyond})
    assert rewards(row, "b\n\nb", "b\n\n\n\nb", "b\n\nb\n\nb") == [0, 0, 0]
    assert rewards(tulu_row("validate_paragraphs", N=2, i=3, first_word="b"), "b\n\nb") == [0]


def test_the_share_met_and_what_is_reported():
    row = if_rlvr_row({"punctuation:no_comma": {}, "keywords:start_end": {}})
    verdict = VERIFIER.verify(row, "Here:\nrain on rain")
    assert (verdict.reward, verdict.info["loose"]) == (0.5, [True, True])
    followed = instructions_followed(VERIFIER.saved_columns(row), verdict.info)
    assert followed == [("punctuation:no_comma", True), ("keywords:start_end", False)]
    metrics = VERIFIER.metrics([JudgedGroup(row, [""], [verdict])], "greedy")
    assert (metrics["loose_prompt"], metrics["strict_instruction"]) == (([True], [1]), ([1], [2]))
    assert VERIFIER.verify(tulu_row("validate_no_commas"), "a, b").info[FEEDBACK].endswith(": no commas.")


@pytest.mark.parametrize(
    ("row", "good", "bad"),
    [
        (tulu_row("validate_choice", options="yes/no/maybe"), ["No.", "It is no"], ["I know", "e", "yes, no, maybe"]),
        (tulu_row("validate_choice", options=["sure", "not sure"]), ["I am not sure"], ["sure, or not sure", "?"]),
        (tulu_row("validate_choice", options="a), b), c)"), ["b) Rome"], ["a) b)"]),
        (ifbench_row({"format:options": {"options": "a), b), c)"}}), ["b)"], ["B", "b) Rome"]),
        (ifbench_row({"format:options": {"options": "more, worse"}}), ["More."], ["m"]),
    ],
)
def test_one_option_is_chosen(row, good, bad):
    assert rewards(row, *good, *bad) == [1] * len(good) + [0] * len(bad)


def test_a_span_is_of_words_where_the_prompt_says_so():
    row = ifbench_row({"repeat:repeat_span": {"prompt_to_repeat": "Name a red fruit.", "n_start": 1, "n_end": 2}})
    assert rewards(row, "am", "a red") == [1, 0]
    assert rewards({**row, "prompt": "Copy 1 to 2, the indices are word indices!"}, "am", "a red") == [0, 1]


def test_verbs_in_their_forms():
    assert all(map(starts_with_verb, ["Running late", "Making tea", "Tried it", "Let's go", " written here", "Need"]))
    assert not any(map(starts_with_verb, ["Thing one", "Red tea", "Answer: 4", "**Go**", "ing", ""]))


def test_a_missing_tagger_is_refused_with_the_way_to_get_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "nltk.tag", None)
    load_tagger.cache_clear()
    VERIFIER.preflight()
    with pytest.raises(SetupError, match="nltk.downloader"):
        IFEvalVerifier(nltk_tagger=True).preflight()


def test_tokens_and_the_two_kinds_of_sentence():
    text = 'Dr. Li can\'t pay $3.50, "really"?! Well... see a.com.'
    assert treebank_tokens(text) == "Dr. Li ca n't pay $ 3.50 , `` really '' ? ! Well ... see a.com .".split()
    assert split_sentences(text) == ['Dr. Li can\'t pay $3.50, "really"?!', "Well... see a.com."]
    assert split_at_stops(text) == ['Dr. Li can\'t pay $3.50, "really"?', "!", "Well...", "see a.com."]
    assert split_sentences("He said “Stop.” We did.") == ["He said “Stop.”", "We did."]


def test_any_text_gets_a_verdict():
    draw = random.Random(0)
    pieces = [*" \n\r\t.,!?'\"*-()[<>İß\0\1\x1c\ud800é😀٣²", "***", "\n\n", "Question 1", "<i>", "Zimbabwe"]
    for example in EXAMPLES:
        cut = draw.randrange(len(example.good))
        noise = "".join(draw.choices(pieces, k=draw.randint(1, 4)))
        for text in (noise, example.good[:cut] + noise + example.good[cut:]):
            assert len(VERIFIER.verify(EVERY_INSTRUCTION, text).info["loose"]) == len(EXAMPLES)


@pytest.mark.slow
def test_hostile_responses_stay_within_the_deadline():
    # A quadratic check would need minutes of CPU time for any of these.
    units = [*"\n .,'\"([<*-A1`\u0301", "a.", ".)", ". ", "Rain ", "<i>", "Question 1", "\u0301\u0316", "&a", "\t"]
    heads = ["x", 'ProductID,Category,Brand,Price,Stock\n1,2,3,4,"']
    texts = [f"{head}{unit * (100_000 // len(unit))}x" for unit in units for head in heads[: 1 + (unit == "&a")]]
    with VerifierPool(1) as pool:
        verdicts = pool.score([ScoreRequest((VerifierSpec("ifeval"),), EVERY_INSTRUCTION, text) for text in texts])
    assert {verdict.status for verdict in verdicts} == {"incorrect"}
