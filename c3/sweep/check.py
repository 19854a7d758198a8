"""Makes the trainer's dry run for each cell. It is a program of its own, which runs where the runs will."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel

from c3.errors import C3Error, InputError, SetupError
from c3.sweep.grid import task_of
from c3.sweep.plan import Cell, Sweep, cells
from openrlhf.run_folder.files import is_held
from openrlhf.run_folder.provenance import project_code
from openrlhf.run_folder.redaction import redact_text, secret_values
from openrlhf.trainer.resume import is_finished, started_run
from openrlhf.utils.errors import RunError, UsageError

_MARK = "c3 sweep has checked: "


class Findings(BaseModel):
    finished: list[str] = []
    notes: list[str] = []
    """Warnings, and what could not be checked."""
    problems: dict[str, list[str]] = {}
    """Each error, with the runs that have it."""


def check_arguments(sweep: Sweep, folder: Path) -> list[str]:
    """What follows `python` to run this program."""
    described = json.dumps(sweep.model_dump(exclude={"address"}))
    return ["-m", "c3.sweep.check", described, str(folder), "held" if is_held(folder) else "free"]


def read_findings(output: str) -> Findings:
    """Raises the problems that the program found."""
    lines = [line.partition(_MARK)[2] for line in output.split("\n") if _MARK in line]
    if not lines:
        raise SetupError("the runs could not be checked:\n" + "\n".join(output.splitlines()[-30:]))
    findings = Findings.model_validate(json.JSONDecoder().raw_decode(lines[-1])[0])
    if findings.problems:
        listed = "".join(f"\n{', '.join(names)}: {problem}" for problem, names in findings.problems.items())
        raise InputError(f"no run was started, as these cannot start:{listed}")
    return findings


def check_cells(grid: Sequence[Cell]) -> Findings:
    """A run that has begun is compared with its folder. Of new runs that differ by seed, one stands for all."""
    findings, rehearsed = Findings(), set()
    for cell in grid:
        is_new = not cell.folder.exists()
        if is_held(cell.folder) or (is_new and cell.settings in rehearsed):
            continue
        if is_new:
            rehearsed.add(cell.settings)
        secrets = secret_values(cell.argv, {})
        try:
            is_done, notes = _rehearse(cell)
        except (C3Error, UsageError, RunError) as error:
            if not is_held(cell.folder):  # Else a job that was waiting to start has just done so.
                findings.problems.setdefault(redact_text(str(error), secrets), []).append(cell.name)
            continue
        findings.finished += [cell.name] if is_done else []
        findings.notes += [] if is_done else [redact_text(note, secrets) for note in notes]
        findings.notes += _older_code(cell)
    return findings


def _rehearse(cell: Cell) -> tuple[bool, list[str]]:
    from c3.training.job import build_job, plan_lines

    job = build_job(task_of(cell), [*cell.argv, "--dry_run"])
    notes = [line for line in plan_lines(job) if line.startswith(("warning: ", "not checked: "))]
    return is_finished(job), notes


def _older_code(cell: Cell) -> list[str]:
    saved = started_run(cell.folder)
    if saved is None or saved["code"]["project"].get("source_sha256") == project_code()["source_sha256"]:
        return []
    return [f"warning: {cell.name} began under other code of this package, which may train differently"]


def main(described: str, folder: str, lock: str) -> None:
    if lock == "held" and not Path(folder, ".lock").exists():
        problem = "the cluster does not see this folder. Put it on storage that both sides have under the same path"
        findings = Findings(problems={problem: [folder]})
    else:
        findings = check_cells(cells(Sweep.model_validate(json.loads(described)), Path(folder)))
    print(_MARK + json.dumps(findings.model_dump()), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
