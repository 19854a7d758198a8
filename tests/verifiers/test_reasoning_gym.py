import inspect
import json
import re

import pytest

from c3.data.generators import generate_rows
from c3.errors import InputError, SetupError
from c3.verifiers.base import VerifierSpec
from c3.verifiers.reasoning_gym import guards, library, program
from c3.verifiers.reasoning_gym.entries import read_entry
from c3.verifiers.registry import build_verifier, detect_verifier
from support.task_files import load_data

needs_gym = pytest.mark.skipif(not library.is_installed(), reason="the extra reasoning-gym is not installed")


def entries(name, count=1):
    import reasoning_gym

    dataset = reasoning_gym.create_dataset(name, seed=7, size=count)
    return [json.loads(json.dumps(entry, default=program._plain)) for entry in dataset]


def judged(row, answer, **options):
    verifier = build_verifier(VerifierSpec("reasoning_gym", options))
    verifier.check(row)
    return verifier.verify(row, f"<think>Hm.</think>So:\n<answer>{answer}</answer>")


def test_without_the_extra_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(library, "is_installed", lambda: False)
    monkeypatch.setattr(library, "datasets", library.datasets.__wrapped__)
    with pytest.raises(SetupError, match=r"pip install .*\[reasoning-gym\]"):
        generate_rows("reasoning_gym/gcd", count=1, seed=0, split="train", options={})


@needs_gym
def test_a_task_trains_on_a_generator_with_its_options(tmp_path):
    source = {"generate": "reasoning_gym/gcd", "count": 40, "options": {"max_value": 9}}
    questions = load_data(tmp_path, {"train_datasets": [source]}).train["gcd"]
    assert len(questions) == 40 and questions[0].verifiers == (VerifierSpec("reasoning_gym"),)
    for question in questions:
        assert max(question.row["metadata"]["numbers"]) <= 9 and "<answer>" in question.text
        assert judged(question.row, question.row["answer"]).reward == 1
        assert judged(question.row, f"{question.row['answer']}0", partial_credit=True).reward == 0


@needs_gym
@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("reasoning_gym/sudokku", {}, "generate.*Did you mean 'sudoku'"),
        ("reasoning_gym", {}, "reasoning_gym/NAME.*sudoku"),
        ("gcd", {"max_vale": 3}, "options.max_vale.*Did you mean 'max_value'"),
        ("gcd", {"seed": 3}, "beside `generate`"),
        pytest.param("gcd", {"min_numbers": 0}, "options.*min_numbers must be", marks=pytest.mark.slow),
        pytest.param("gcd", {"min_numbers": "two"}, "options.*gcd refuses", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        list(generate_rows(name, count=1, seed=0, split="train", options=options))


@needs_gym
def test_the_scorer_accepts_another_solution_and_partial_credit_is_an_option():
    [row] = entries("cryptarithm")
    reordered = ", ".join(row["answer"].split(",")[::-1])
    assert [judged(row, text).reward for text in (reordered, "junk")] == [1, 0]
    assert judged(row, "junk", partial_credit=True).reward == 0.1


@needs_gym
@pytest.mark.parametrize("name", ["n_queens", "spiral_matrix", "simple_integration", "countdown"])
def test_an_answer_that_is_a_program_is_not_run(name):
    [row] = entries(name)
    forgery = "[print('[1.0]', file=__import__('sys').__stdout__, flush=True), __import__('os')._exit(0)]"
    for answer in (forgery, "entry['answer'].split()", f"integrate({row['metadata'].get('integrand')})"):
        assert judged(row, answer, partial_credit=True).reward == 0


@needs_gym
@pytest.mark.parametrize(
    ("name", "gold", "metadata", "right", "wrong"),
    [
        ("puzzle24", "8*3*1*1", {"numbers": [1, 1, 3, 8]}, "(1+3-1) × 8 = 24", "6*4*1*1"),
        ("countdown", "7-2-2", {"numbers": [7, 2, 2], "target": 3}, "7-(2+2)", "(7//2)or 2"),
        ("game_of_life_halting", "False", {}, "false", "True"),
        ("complex_arithmetic", "4.0 - 7.0i", {"result": [4, -7]}, "4 - 7i", "nani"),
        ("gsm_symbolic", "1200", {}, "$1,200", "1200, 1300"),
        ("spell_backward", "tac", {}, "TAC", "tac cat"),
        ("number_sorting", "['1', '2']", {"direction": "ascending"}, "[1,2]", "[2, 2]"),
        ("propositional_logic", None, {"premises": ["(P ∧ Q)"], "variables": ["P", "Q"]}, "(P ∨ Q)", "(P ∨ ¬P)"),
    ],
)
def test_what_a_scorer_would_overpay_earns_nothing(name, gold, metadata, right, wrong):
    row = {"question": "?", "answer": gold, "metadata": {"source_dataset": name, **metadata}}
    assert [judged(row, answer).reward for answer in (right, wrong)] == [1, 0]


@needs_gym
def test_a_crash_is_the_answers_fault_only_if_the_reference_passes():
    [row] = entries("prime_factorization")
    assert judged(row, "junk").status == "malformed"
    assert judged({**row, "answer": "broken"}, "2 × 3").status == "error"


@needs_gym
@pytest.mark.slow
def test_a_seed_fixes_the_rows_and_the_splits_share_no_question(monkeypatch):
    def questions(hash_seed, seed=0, split="train"):
        monkeypatch.setenv("PYTHONHASHSEED", str(hash_seed))
        options = {"max_note_length": 2, "max_magazine_length": 3}
        rows = generate_rows("reasoning_gym/ransom_note", count=1200, seed=seed, split=split, options=options)
        return [row["question"] for row in rows]

    train = questions(1)
    assert train == questions(2) and len(set(train) & set(questions(1, seed=1))) < 300
    assert not set(train) & set(questions(1, split="test"))


@needs_gym
@pytest.mark.slow
def test_every_scorer_that_evaluates_text_is_guarded():
    from reasoning_gym.factory import DATASETS

    sources = {name: inspect.getsource(kind.score_answer) for name, (kind, _) in DATASETS.items()}
    evaluating = {name for name, source in sources.items() if re.search(r"parse_expr|sympify|exec\(", source)}
    assert evaluating == {*guards.ALGEBRA, "countdown", "puzzle24"}


@needs_gym
@pytest.mark.slow
def test_every_generators_reference_is_paid_and_junk_is_not():
    for name in library.datasets():
        for row in entries(name, 2):
            assert detect_verifier(row) == "reasoning_gym"
            reference = read_entry(row).reference
            assert reference is None or judged(row, reference).reward == 1, name
            for junk in ("zzz", f"{reference} or 12345"):
                assert judged(row, junk).reward == 0, (name, junk)
