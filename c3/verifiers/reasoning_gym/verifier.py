"""Judges an answer with its generator's scorer, in the sandbox."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from c3.errors import InputError, ProviderError
from c3.sandbox.base import Limits, Result, python_program
from c3.sandbox.local import LocalSandbox
from c3.sandbox.runner.spec import PATIENCE
from c3.verifiers.base import Message, Row, Verdict, Verifier
from c3.verifiers.marked_text import REQUEST_FOR_TAGS, final_text, no_answer, not_one_answer
from c3.verifiers.reasoning_gym import guards, library, program
from c3.verifiers.reasoning_gym.entries import GENERATOR_OPTIONS, Entry, generator_name, read_entry
from c3.verifiers.row_fields import asked, without_question

_PACKAGES = (
    *("reasoning_gym", "numpy", "sympy", "mpmath", "yaml", "pytz", "dateutil", "six", "tabulate"),
    *("bfi", "magiccube", "pycosat", "pyfiglet", "zss"),
)
_LIMITS = Limits.of(cpu_seconds=10, memory_mb=2048)
_WITHOUT_GOLD = frozenset({"boxnet", "graph_color", "propositional_logic", "rubiks_cube", "rush_hour"})
_FENCED = re.compile(r"```\w*\n(.*)```", re.DOTALL)
_FULL_SCORE = 1 - 1e-9
_LONGEST_ANSWER = 100_000


class ReasoningGymVerifier(Verifier):
    """1 if the generator's scorer gives full marks, else 0. docs/short-answers.md describes the options."""

    delegates = True
    client_options = frozenset({"partial_credit"})

    def __init__(self, partial_credit: bool = False, isolation: Literal["required", "none"] = "required") -> None:
        self._partial_credit = partial_credit
        self._sandbox = LocalSandbox(None, isolation == "required", list(filter(find_spec, _PACKAGES)))
        self._run = lru_cache(maxsize=1024)(self._run_scorer)  # A group's answers are often the same.

    @classmethod
    def matches(cls, row: Row) -> bool:
        return generator_name(row) is not None

    def check(self, row: Row) -> None:
        entry = read_entry(row)
        library.dataset_named(entry.name, "metadata.source_dataset")
        if entry.options:
            library.check_options(entry.name, entry.options, GENERATOR_OPTIONS)
        if entry.gold is None and entry.name not in _WITHOUT_GOLD:
            raise InputError(f"it is empty, and {entry.name} needs it", field="answer")
        if entry.name in ("countdown", "puzzle24") and not isinstance(entry.metadata.get("numbers"), list):
            raise InputError(f"it is missing, and {entry.name} needs it", field="metadata.numbers")

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        # Its questions say how to write the answer, but not how to set it off from the reasoning.
        return self.with_request(question, "" if "<answer>" in question else REQUEST_FOR_TAGS) if question else None

    def deadline(self, row: Row) -> float:
        return 2 * PATIENCE * _LIMITS.wall_seconds + self._sandbox.overhead_seconds  # only a backstop

    def preflight(self) -> None:
        library.datasets()
        self._sandbox.preflight()

    def close(self) -> None:
        self._sandbox.close()

    def verify(self, row: Row, response: str) -> Verdict:
        entry = read_entry(row)
        answer = final_text(without_question(response, asked(row)), _tidy)
        if answer is None:
            return not_one_answer()
        if not (answer := _tidy(answer)) or len(answer) > _LONGEST_ANSWER:
            return no_answer()
        info = {"answer": answer[:1000]}
        # Where the answer needs no scorer, none is started.
        is_right = guards.decided(entry.name, answer, entry.gold and _tidy(entry.gold), entry.metadata)
        if is_right is not None or library.datasets()[entry.name].compares_text:
            return Verdict(1.0, "correct", info=info) if is_right else Verdict(0.0, "incorrect", info=info)
        try:
            result = self._run(_job(entry, asked(row), answer))
            # Scorers crash on answers that they cannot parse. One that crashes on the reference too has a bad row.
            if not result.ok and entry.reference and not self._run(_job(entry, asked(row), entry.reference)).ok:
                return Verdict.error(f"the scorer of {entry.name} fails on the row's own answer: {_reason(result)}")
        except ProviderError as error:
            return Verdict.error(f"the scorer of {entry.name} did not run: {error}")
        if result.ending == "time_limit":
            return Verdict(0.0, "timeout", "scoring the answer took too long", info)
        if not result.ok:
            return Verdict(0.0, "malformed", f"the scorer could not read the answer: {_reason(result)}", info)
        score, *controls = json.loads(result.output.splitlines()[-1])
        if any(control >= _FULL_SCORE for control in controls):
            return Verdict(0.0, "incorrect", "the answer holds whatever the premises are", info)
        if score >= _FULL_SCORE:
            return Verdict(1.0, "correct", info=info)
        return Verdict(score if self._partial_credit and score > 0 else 0.0, "incorrect", info=info)

    def _run_scorer(self, job: str) -> Result:
        result = self._sandbox.run_one(python_program(Path(program.__file__).read_text(), job.encode(), _LIMITS))
        if not result.output.startswith(program.READY.encode()):
            raise ProviderError(_reason(result))
        return result


def _job(entry: Entry, question: str, answer: str) -> str:
    dataset = library.datasets()[entry.name]
    entries = [{"question": question, "answer": entry.gold, "metadata": entry.metadata}]
    if entry.name == "propositional_logic":  # A tautology would earn full marks on every row.
        entries.append({**entries[0], "metadata": {**entry.metadata, "premises": []}})
    names = {"module": dataset.module, "class": dataset.class_name, "config": dataset.config.__name__}
    return json.dumps({**names, "options": entry.options, "answer": answer, "entries": entries}, default=str)


def _tidy(answer: str) -> str:
    """Without a code fence around it, and without spaces at the ends of its lines."""
    fenced = _FENCED.fullmatch(answer.strip())
    return "\n".join(line.rstrip() for line in (fenced[1] if fenced else answer).strip().split("\n"))


def _reason(result: Result) -> str:
    return result.stderr.strip().rpartition("\n")[2][:200] or result.ending
