"""Checks a sweep's runs, and then trains those that have not finished."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Protocol

from c3.errors import InputError
from c3.sweep.check import check_arguments, read_findings
from c3.sweep.in_turn import InTurn
from c3.sweep.plan import Cell, Sweep, cells, write_sweep
from c3.sweep.states import run_state
from openrlhf.run_folder.files import hold, is_held


class Launcher(Protocol):
    def check(self, arguments: Sequence[str], grid: Sequence[Cell]) -> str: ...

    def train(self, waiting: Sequence[Cell]) -> Iterator[tuple[Cell, str | None]]: ...


def run_sweep(sweep: Sweep, folder: Path, *, dry_run: bool, skip_failed: bool) -> dict[str, str]:
    """The runs that did not finish, each with the reason."""
    grid, launcher = cells(sweep, folder), _launcher(sweep, folder)
    with ExitStack() as stack:
        if not dry_run:
            if is_held(folder):
                raise InputError("another c3 sweep is at work in it; `c3 runs` shows how far it is", file=folder)
            stack.enter_context(hold(folder))
        print(f"Checking {len(grid)} run(s)", flush=True)
        findings = read_findings(launcher.check(check_arguments(sweep, folder), [] if dry_run else grid))
        for note in dict.fromkeys(findings.notes):
            print(note, file=sys.stderr)
        unfinished = [cell for cell in grid if cell.name not in findings.finished]
        failed = [cell for cell in unfinished if run_state(cell.folder).state == "failed"]
        # A run that failed may well fail again, so it does not hold up the others.
        waiting = [cell for cell in unfinished if cell not in failed] + ([] if skip_failed else failed)
        print(f"{len(grid) - len(unfinished)} finished, {len(waiting)} to train", flush=True)
        if dry_run:
            print("".join(f"  {cell.name}\n" for cell in waiting), end="")
            return {}
        write_sweep(folder, sweep)
        reasons = {cell.name: "it failed earlier, and was skipped" for cell in failed if skip_failed}
        for cell, reason in launcher.train(waiting):
            print(f"{cell.name} " + (f"did not finish: {reason}" if reason else "has finished"), flush=True)
            if reason:
                reasons[cell.name] = reason
        return reasons


def _launcher(sweep: Sweep, folder: Path) -> Launcher:
    if not sweep.address:
        return InTurn()
    from c3.sweep.ray_jobs import RayJobs

    return RayJobs(sweep, folder)
