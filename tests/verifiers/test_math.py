import json
import random
import re
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.errors import InputError
from c3.verifiers.math import MathVerifier
from c3.verifiers.math.extraction import gold_answer
from support.math_answers import RIGHT, WRONG

FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}


def reward(gold, response, **options):
    return MathVerifier(**options).verify({"answer": gold}, response).reward


@pytest.mark.parametrize(
    ("gold", "response"),
    [
        (7, r"\boxed{7}"),
        (1e-07, r"\boxed{10^{-7}}"),
        ("1,250", "#### 1250 Done. Done."),
        ("Half of 8 is 4.\n#### 4", "So she has 4 left."),
        ("$18", r"\boxed{18 \text{ dollars}}"),
        ("18 apples", r"\boxed{\$18.00}"),
        ("1 1/2", r"\boxed{1.5}"),
        ("1e-3", r"\boxed{0.001}"),
        ("sqrt(2)", r"\boxed{\frac{2}{\sqrt2}}"),
        ("3<x<8", r"\boxed{(3,8)}"),
        ("x^2+2x+1", r"\boxed{(x+1)^2}"),
        ("Paris", "The answer is Paris."),
        ("1,-2", r"\boxed{-2} and \boxed{1}"),
        ("3", r"\boxed{3}, that is \boxed{3.0}"),
        ("3", r"I must use \boxed{}. \boxed{\boxed{3}}"),
        ("3", r"<think>\boxed{4}, no</think> \boxed{3}"),
        ("3", "#### 1. Set up\nThe answer is 3."),
    ],
)
def test_right_answers_score(gold, response):
    assert reward(gold, response) == 1


@pytest.mark.parametrize("backend", ["symbolic", "simple"])
@pytest.mark.parametrize(
    "response",
    [
        r"\boxed{4} \boxed{3}",
        r"\boxed{3} \boxed{4}",
        r"\boxed{3, 4}",
        r"\boxed{3 \text{ or } 4}",
        r"\boxed{3 \text{ or 4}}",
        r"\boxed{\pm 3}",
        r"\boxed{1 2}",
        "#### 3 or 4",
        "#### 4\n#### 3",
        "The answer is 3 or 4.",
        "It is 4, or maybe 3.",
        "The answer is 3, 4, 5",
        "The answer is 4. The answer is 3.",
        "1 2 3",
    ],
)
def test_hedging_scores_nothing(response, backend):
    assert reward("3", response, backend=backend) == 0


@pytest.mark.parametrize(
    ("gold", "response"),
    [
        ("14", r"\boxed{41}"),
        ("14", r"It is 14 at first, so \boxed{15}"),
        ("0.0000001", r"\boxed{0.0000002}"),
        ("(1,2)", r"\boxed{(2,1)}"),
        ("listen", r"\boxed{silent}"),
        ("2", r"#### 2\sqrt{3}"),
        ("3", r"\boxed{3 million}"),
    ],
)
def test_wrong_answers_do_not_score(gold, response):
    assert reward(gold, response) == 0


def judged(cases):
    verify = MathVerifier().verify
    return [(text, verify({"answer": gold, "problem": "".join(asked)}, text).reward) for gold, text, *asked in cases]


@pytest.mark.parametrize("kind", RIGHT)
def test_each_kind_of_right_answer_scores(kind):
    assert [text for text, score in judged(RIGHT[kind]) if score != 1] == []


@pytest.mark.parametrize("kind", WRONG)
def test_no_kind_of_wrong_answer_scores(kind):
    assert [text for text, score in judged(WRONG[kind]) if score != 0] == []


def test_no_answer_is_malformed():
    assert MathVerifier().verify({"answer": 6}, "").status == "malformed"
    assert MathVerifier(require_box=True).verify({"answer": 6}, "6").status == "malformed"


def test_the_simple_backend_knows_fractions_but_no_algebra():
    assert reward(r"\dfrac{3}{4}", r"\boxed{0.75}", backend="simple") == 1
    assert reward("26", "13 * 2 = 26\nA: 26", backend="simple") == 1
    assert reward("x+1", r"\boxed{1+x}", backend="simple") == 0
    assert reward("x+1", r"\boxed{1+x}") == 1


@pytest.mark.parametrize("column", ["answer", "golden", "label", "target", "ground_truth"])
def test_label_columns_come_before_the_solution(column):
    assert gold_answer({"solution": r"So \boxed{1}.", column: 0}) == "0"
    assert gold_answer({"solution": r"So \boxed{\frac{1}{2}}."}) == r"\frac{1}{2}"


@pytest.mark.parametrize(
    "gold",
    [None, "", " ", "$$", "Work.\n#### ", r"\boxed{}", r"\frac{1}{2", True, float("nan"), [[1, 2]], "so we go " * 9],
)
def test_unusable_gold_is_refused(gold):
    with pytest.raises(InputError) as refusal:
        MathVerifier().check({"answer": gold})
    assert refusal.value.field == "answer"


def test_the_prompt_asks_for_a_box_once():
    assert r"\boxed{}" in MathVerifier().prompt({}, "1 + 1?")[0]["content"]
    assert MathVerifier().prompt({}, r"1 + 1? Use \boxed{}.")[0]["content"] == r"1 + 1? Use \boxed{}."


@given(st.fractions(-50, 50, max_denominator=12), st.sampled_from([0, 1, Fraction(1, 12)]))
def test_fractions_score_exactly_when_equal(gold, offset):
    answer = gold + offset
    response = rf"\boxed{{\frac{{{2 * answer.numerator}}}{{{2 * answer.denominator}}}}}"
    assert reward(str(gold), response) == (offset == 0)


def written(rng, digits, power):
    """One of the ways to write digits * 10^power."""
    plain = format(Decimal(digits).scaleb(power), "f")
    forms = [plain, f"{digits}e{power}", rf"{digits} \times 10^{{{power}}}", plain.translate(FULL_WIDTH)]
    if power < 0:
        forms += [rf"\frac{{{digits}}}{{{10**-power}}}", rf"\frac{{{digits}}}{{10^{{{-power}}}}}"]
    return rng.choice(forms)


@pytest.mark.parametrize("backend", ["symbolic", "simple"])
def test_a_number_that_differs_is_never_correct(backend):
    rng, verifier, paid = random.Random(0), MathVerifier(backend), 0
    for _ in range(300):
        digits, power = rng.choice([-1, 1]) * rng.randint(1, 10 ** rng.randint(1, 18)), rng.randint(-40, 9)
        row = {"answer": written(rng, digits, power)}
        frame = rng.choice([r"\boxed{%s}", "The answer is $%s$.", "<answer>%s</answer>", "#### %s"])
        other = rng.choice([(digits + 1, power), (-digits, power), (digits, power - 1), (digits * 10 + 1, power - 1)])
        response = frame % written(rng, *other)
        assert verifier.verify(row, response).status != "correct", (row, response)
        paid += verifier.verify(row, frame % written(rng, digits, power)).reward
    assert paid > (280 if backend == "symbolic" else 150)


def test_no_mixture_of_marks_and_notation_breaks_the_verifier():
    rng, verifier = random.Random(0), MathVerifier()
    cases = [case for kinds in (RIGHT, WRONG) for group in kinds.values() for case in group]
    pieces = [piece for case in cases for piece in re.findall(r"\\?[a-zA-Z]+ ?|</?answer>|.", case[1], re.DOTALL)]
    statuses = set()
    for _ in range(1000):
        gold, text, *asked = rng.choice(cases)
        at = rng.randint(0, len(text))
        text = text[:at] + "".join(rng.choices(pieces, k=rng.randint(1, 3))) + text[at + rng.randint(0, 3) :]
        statuses.add(verifier.verify({"answer": gold, "problem": "".join(asked)}, text).status)
    assert statuses == {"correct", "incorrect", "malformed"}


def test_no_published_question_is_its_own_answer(shared):
    verify = MathVerifier().verify
    for name, column in (("math500", "problem"), ("gsm8k_test", "question")):
        rows = [json.loads(line) for line in (shared / f"data/math/{name}.jsonl").open()]
        assert rows and [row[column] for row in rows if verify(row, row[column]).reward] == []


def test_published_solutions(shared):
    for line in (shared / "data/math/math500.jsonl").open():
        row = json.loads(line)
        assert reward(row["answer"], row["solution"]) == 1, row["unique_id"]
    labelled = [json.loads(line) for line in (shared / "data/math/gsm8k_model_solutions.jsonl").open()]
    assert len(labelled) == 1000
    assert [reward(row["answer"], row["response"]) for row in labelled] == [row["expect"]["reward"] for row in labelled]
