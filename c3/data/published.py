"""What the rows of published sets say about themselves. See docs/datasets.md."""

from __future__ import annotations

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import lru_cache

from c3.data.literals import python_literal
from c3.data.strict_json import parse_json
from c3.errors import InputError

Row = Mapping[str, object]

# The names that verl and open-instruct route by, in lower case.
_SOURCES = {
    "math": (
        *("openai/gsm8k", "gsm8k", "lighteval/math", "digitallearninggmbh/math-lighteval", "huggingfaceh4/math-500"),
        *("math", "math_dapo", "math_dapo_reasoning", "aime*", "numina_*"),
    ),
    "code": ("codecontests", "apps", "codeforces", "taco"),
    "match": ("searchr1_*",),
    "ifeval": ("ifeval",),
}
_ABILITIES = {"math": "math", "code": "code"}
_BOX = re.compile(r"\\(?:boxed|fbox)\b(?!\s*\{\s*\})")


class UnjudgeableRowError(InputError):
    """A row that its publishers left without an answer or tests. It is left out with a notice."""


def with_ground_truth(row: dict[str, object]) -> dict[str, object]:
    """verl keeps it under `reward_model`, which a table holds as JSON text or as Python prints it."""
    if isinstance(name := row.get("dataset"), str) and name.startswith(("['", '["')) and "ground_truth" in row:
        row["dataset"] = python_literal(name) or name
    inner = row.get("reward_model")
    if isinstance(inner, str) and "data_source" in row and inner.lstrip().startswith('{"'):
        try:
            inner = parse_json(inner)
        except InputError as error:
            raise InputError(f"it should hold JSON text, but is {error.message}", field="reward_model") from None
    elif isinstance(inner, str) and "data_source" in row and inner.lstrip().startswith("{'"):
        if (inner := python_literal(inner)) is None:
            raise InputError("it is not a whole mapping; save the file as Parquet or JSONL", field="reward_model")
    if isinstance(inner, dict) and inner.get("ground_truth") is not None:
        row.setdefault("ground_truth", inner["ground_truth"])
    return row


def data_source(row: Row) -> str | None:
    """Where a row of a mixed file comes from: verl's `data_source`, or open-instruct's `dataset`."""
    name = row.get("data_source", row.get("dataset") if "ground_truth" in row else None)
    name = name[0] if isinstance(name, list) and len(name) == 1 else name
    return name.strip() or None if isinstance(name, str) else None


def is_for_a_trainer(row: Row) -> bool:
    """Whether the row is verl's or open-instruct's, whose prompts are complete and whose source names the judge."""
    if "data_source" in row:
        return "reward_model" in row
    return "dataset" in row and "ground_truth" in row and ("messages" in row or isinstance(row["dataset"], list))


@lru_cache(maxsize=4096)
def verifier_of_source(source: str) -> str | None:
    source = source.casefold()
    return next((name for name, patterns in _SOURCES.items() if any(fnmatchcase(source, p) for p in patterns)), None)


def verifier_of_ability(row: Row) -> str | None:
    return _ABILITIES.get(str(row.get("ability", "")).strip().casefold())


def refuse_row_without_key(row: Row) -> None:
    """NuminaMath holds proofs, and APPS, TACO and DeepCoder hold problems without tests."""
    if "problem" in row and ("question_type" in row or ("source" in row and "solution" in row)):
        if row.get("answer") in ("proof", "notfound") or (
            "problem_is_valid" in row and row.get("answer") in (None, "")
        ):
            raise UnjudgeableRowError("it is a proof, or its publishers found no answer", field="answer")
        if "answer" not in row and "messages" in row and "solution" in row and not _BOX.search(str(row["solution"])):
            raise UnjudgeableRowError("the published solution has no boxed answer", field="solution")
    if "problem" in row and row.get("tests") in ("[]", []) and "answer" not in row:
        raise UnjudgeableRowError("it was published without tests", field="tests")
    if (
        "question" in row
        and "solutions" in row
        and ("input_output" in row or ("difficulty" in row and "answer" not in row))
    ):
        if not row.get("input_output") or row["input_output"] in ("{}", '{"inputs": [], "outputs": []}'):
            raise UnjudgeableRowError("it was published without tests", field="input_output")
