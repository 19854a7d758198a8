"""ModeBench's five domains, graded and posed through the package's supported API."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, cast

from c3.errors import InputError, ProviderError, SetupError, nearest
from c3.verifiers.base import Message, Row, Status, Verdict, Verifier
from c3.verifiers.groups import JudgedGroup, Metrics, Phase
from c3.verifiers.modebench_metrics import diversity_metrics, modebench_metrics, rarities

if TYPE_CHECKING:
    from modebench.api import Domain, GradeResult, Task

DOMAINS = ("countdown", "graph_coloring", "python_factors", "mathir", "pantry_plan")
MAX_RESPONSE_CHARACTERS = 131_072
_SCORABLE = ("correct", "incorrect", "malformed")
_ATTEMPTS = 3
_WARM_UP = ("countdown", 1, '{"verifier": "countdown", "numbers": [2, 3, 4], "target": 10}')

Reference = tuple[str, int, str]
"""Domain, level, and the answer as JSON."""


class ModeBenchVerifier(Verifier):
    """1 for a valid solution, whose mode is `info["canonical_key"]`, else 0."""

    delegates = True
    client_options = frozenset({"prompt_condition"})
    group_weight = 0.0

    def __init__(
        self, prompt_condition: Literal["registered_hints_v1", "python_level3_neutral_v1"] = "registered_hints_v1"
    ) -> None:
        self._condition = prompt_condition

    @classmethod
    def matches(cls, row: Row) -> bool:
        answer = row.get("answer")
        names_grader = "verifier" in answer if isinstance(answer, Mapping) else '"verifier"' in str(answer)
        return row.get("domain") in DOMAINS or names_grader

    @classmethod
    def preload(cls) -> None:
        import modebench.api  # noqa: F401

    def preflight(self) -> None:
        try:
            _grade_when_warm(_WARM_UP, "")
        except ProviderError as error:
            raise SetupError(f"{error}. It needs Linux, and the modebench package installed.") from error

    def check(self, row: Row) -> None:
        _check_reference(_reference(row))

    def deadline(self, row: Row) -> float:
        return 120.0

    def prompt(self, row: Row, question: str | None) -> list[Message]:
        from modebench.api import make_prompt

        problem = row.get("problem") or question
        if not isinstance(problem, str) or not problem.strip():
            raise InputError("the problem's text is missing", field="problem")
        try:
            return cast("list[Message]", make_prompt(_task(_reference(row), problem), self._condition))
        except ValueError as error:
            raise InputError(str(error), field="problem") from None

    @classmethod
    def metrics(cls, groups: Sequence[JudgedGroup], phase: Phase) -> Metrics:
        verdicts = [group.verdicts for group in groups]
        if phase == "training":
            return {f"modebench/{name}": value for name, value in modebench_metrics(verdicts).items()}
        return diversity_metrics(verdicts) if phase == "sampled" else {}

    def group_rewards(self, group: JudgedGroup) -> list[float]:
        return rarities(group.verdicts)

    def verify(self, row: Row, response: str) -> Verdict:
        reference = _reference(row)
        info = {"canonical_key": None, "domain": reference[0], "level": reference[1]}
        if len(response) > MAX_RESPONSE_CHARACTERS:
            return Verdict(0.0, "malformed", f"the response has over {MAX_RESPONSE_CHARACTERS:,} characters", info)
        result = _grade(reference, response)
        # ModeBench's deadlines are in wall time, and its first call pays for imports. So a failure is the answer's
        # only if it comes back each time on a grader that has just handled an empty response.
        failures = set()
        for _ in range(_ATTEMPTS):
            if result["status"] in _SCORABLE:
                break
            _grade_when_warm(reference, "")
            result = _grade(reference, response)
            failures.add((result["status"], result["detail"]))
        status, detail = result["status"], result["detail"] or ""
        if status in _SCORABLE:
            info["canonical_key"] = result["canonical_key"]
            return Verdict(float(result["verified"]), cast("Status", status), detail, info)
        if len(failures) == 1 and status == "timeout":
            return Verdict(0.0, "timeout", detail, info)
        if len(failures) == 1 and (status == "resource_limit" or detail == "unexpected RecursionError"):
            return Verdict(0.0, "malformed", detail, info)
        return Verdict.error(f"ModeBench's grader failed: {status}: {detail}")


def _reference(row: Row) -> Reference:
    domain, level, answer = row.get("domain"), row.get("level"), row.get("answer")
    if domain not in DOMAINS:
        hint = f"expected one of {', '.join(DOMAINS)}"
        raise InputError(
            f"{hint}, not {domain!r:.80}. {nearest(str(domain), DOMAINS)}" if domain else hint, field="domain"
        )
    digit = str(level).strip().removeprefix("level").removesuffix(".0")
    if digit not in ("1", "2", "3", "4", "5"):
        raise InputError(f"expected a level from 1 to 5, not {level!r:.80}", field="level")
    try:
        answer = json.loads(answer) if isinstance(answer, str) else answer
        if isinstance(answer, Mapping):  # Tables pad each reference with the keys of all the others.
            return domain, int(digit), json.dumps({key: value for key, value in answer.items() if value is not None})
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"the reference is not valid JSON: {error}", field="answer") from None
    raise InputError(f"expected a ModeBench reference, which is a mapping, not {answer!r:.80}", field="answer")


@functools.lru_cache(maxsize=4096)
def _check_reference(reference: Reference) -> None:
    result = _grade(reference, "")
    if result["status"] not in (*_SCORABLE, "invalid_reference"):
        result = _grade_when_warm(reference, "")
    if result["status"] == "invalid_reference":
        raise InputError(str(result["detail"]), field="answer")


def _grade_when_warm(reference: Reference, response: str) -> GradeResult:
    for _ in range(2 * _ATTEMPTS):
        _grade(_WARM_UP, "")  # Countdown's deadline leaves time for the imports; that of Python factors may not.
        result = _grade(reference, response)
        if result["status"] in (*_SCORABLE, "invalid_reference"):
            return result
    raise ProviderError(f"ModeBench's grader failed: {result['status']}: {result['detail']}")


def _grade(reference: Reference, response: str) -> GradeResult:
    from modebench.api import grade

    return grade(_task(reference), response)


def _task(reference: Reference, problem: str = "") -> Task:
    from modebench.api import Task

    domain = cast("Domain", reference[0])
    return Task(id="", level=reference[1], domain=domain, problem=problem, answer=json.loads(reference[2]))
