"""The entry point on a provider's machine: a job on standard input, its results on standard output."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Sequence

from . import linux, wire
from .spec import Result, Run, RunnerError, in_turn
from .supervisor import Supervisor

_ENOUGH_OUTPUT = 16 * 2**20


def main() -> None:
    """Do the first run, and as many more as fit the job's `seconds`. The client sends the rest again."""
    start = time.monotonic()
    linux.prctl(linux.PR_SET_DUMPABLE, 0)  # keeps the job from programs of the same user
    job = json.loads(sys.stdin.readline())
    supervisor = Supervisor(job["isolate"], job["packages"])
    outputs: list[int] = []

    def do_next(runs: Sequence[Run]) -> list[list[Result]]:
        end = time.monotonic() - start + max(program.limits.wall_seconds for program in runs[0])
        if outputs and (end > job["seconds"] or sum(outputs) > _ENOUGH_OUTPUT):
            return []
        results = supervisor.run(runs[0])
        outputs.append(sum(len(result.output) for result in results))
        return [results]

    try:
        reply = wire.pack_results(in_turn(wire.unpack_runs(job), do_next))
    except RunnerError as error:
        reply = {"version": wire.VERSION, "error": str(error)}
    finally:
        supervisor.close()
    print(json.dumps(reply))
