"""Tests that are Python code. Each is two programs in separate sandboxes.

One holds the answer. The other runs the test, and calls the answer's functions through a pipe. Its exit code is the
result.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping, Sequence

from c3.errors import ProviderError
from c3.sandbox.base import Limits, Program, Result, Run, Sandbox, python_program
from c3.sandbox.runner.bridge import Order
from c3.sandbox.runner.exchange import FIFOS, OUR_FAULT, PASSED
from c3.verifiers.code.problem import DEFAULT_MEMORY_MB, Outcome, Problem, RowLimits, Tester, last_line, limits_of

DEFAULT_SECONDS = 15
# Starting and watching the two programs takes CPU time too, which has to fit into the limit.
_SHARE_FOR_PROGRAMS = 0.9

Orders = Callable[[int, float], Order]
"""The order of the tests' side, from a test's index and the seconds that are left."""


class BridgedProblem(Problem):
    language = "python"

    def _set_limits(self, fields: RowLimits, defaults: RowLimits) -> None:
        limits = limits_of(fields, defaults, DEFAULT_SECONDS)
        seconds = _SHARE_FOR_PROGRAMS * limits.cpu_seconds
        self.limits = dataclasses.replace(limits, cpu_seconds=seconds, budget_seconds=seconds)

    def _tester(self, sandbox: Sandbox, code: str, names: Sequence[str], orders: Orders) -> Tester:
        def test(indices: Sequence[int]) -> list[Outcome]:
            answer = _side("serve", {"source": code, "names": names}, self.limits)
            pairs = sandbox.run([self._run(answer, orders(index, self.limits.cpu_seconds)) for index in indices])
            self.limits = self.limits.after(pairs)
            return [_outcome(*pair) for pair in pairs]

        return test

    def _run(self, answer: Program, order: Order) -> Run:
        # The tests' side holds a copy of all that the answer returns, and waits for as long as the answer does.
        wall_seconds, memory_mb = self.limits.wall_seconds + 1, max(self.limits.memory_mb, DEFAULT_MEMORY_MB)
        limits = dataclasses.replace(self.limits, wall_seconds=wall_seconds, memory_mb=memory_mb)
        fields = {name: value for name, value in order._asdict().items() if value or name not in Order._field_defaults}
        return [answer, _side("use", fields, limits)]


def _side(function: str, order: Mapping[str, object], limits: Limits) -> Program:
    program = python_program(f'__import__("runner.bridge").bridge.{function}()', json.dumps(order).encode(), limits)
    return dataclasses.replace(program, fifos=FIFOS)


def _outcome(answer: Result, test: Result) -> Outcome:
    reason = last_line(test.stderr)
    if test.exit_code == OUR_FAULT:
        raise ProviderError(reason)
    for result in (answer, test):
        if result.ending != "exited":
            return Outcome.failed(result)
    if test.exit_code == PASSED:
        return Outcome.scored(1)
    if reason.startswith(("AssertionError", "Failed: ")):
        return Outcome.scored(0, reason)
    return Outcome.failed(test if answer.ok else answer)
