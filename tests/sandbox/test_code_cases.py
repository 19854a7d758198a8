"""The shared cases, and the published reference solutions."""

import ast
import gzip
import json
import random

import pytest

from c3.verifiers.code import CodeVerifier
from c3.verifiers.code.extract import parse_python


@pytest.fixture(scope="module")
def verifier():
    verifier = CodeVerifier()
    yield verifier
    verifier.close()


def read(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def test_every_shared_case_is_known_as_code_by_its_fields(shared, verifier):
    cases = read(shared / "cases/code.jsonl")
    assert len(cases) >= 31 and all(map(verifier.matches, cases))


def references(shared):
    for row in read(shared / "data/code/mbpp.jsonl"):
        yield row, row["code"]
    for row in read(shared / "data/code/HumanEval.jsonl.gz"):
        yield row, row["prompt"] + row["canonical_solution"]


def returning_none(code):
    tree = parse_python(code)
    for node in tree.body:
        if isinstance(node, ast.FunctionDef):
            node.body = [ast.Return(ast.Constant(None))]
    return ast.unparse(tree)


def misjudged(verifier, rows):
    wrong = {}
    for row, code in rows:
        verifier.check(row)
        reference = verifier.verify(row, f"```python\n{code}\n```")
        emptied = verifier.verify(row, f"```python\n{returning_none(code)}\n```")
        if reference.reward != 1 or emptied.reward is None or emptied.reward >= 1:
            wrong[row["task_id"]] = (reference.detail, emptied.detail)
    return wrong


def test_a_sample_of_references_pass_and_fail_when_emptied(shared, verifier):
    rows = list(references(shared))
    # Built-in names, classes, setup code, modules and the prompt's helpers.
    unusual = {126, 367, 533, 596, 601, 912, 927, "HumanEval/32", "HumanEval/33", "HumanEval/38", "HumanEval/50"}
    sample = random.Random(0).sample(rows, 40) + [pair for pair in rows if pair[0]["task_id"] in unusual]
    assert misjudged(verifier, sample) == {}


@pytest.mark.slow
def test_all_references_pass_and_fail_when_emptied(shared, verifier):
    rows = list(references(shared))
    assert len(rows) == 974 + 164
    assert misjudged(verifier, rows) == {}


def test_a_humaneval_completion_continues_the_prompt(shared, verifier):
    for row in read(shared / "data/code/HumanEval.jsonl.gz")[:5]:
        assert verifier.verify(row, row["canonical_solution"]).reward == 1
