"""`logs/outcome.json`: how the last start of a run ended."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from openrlhf.run_folder.metadata import write_atomically
from openrlhf.run_folder.redaction import redact_text
from openrlhf.utils.errors import RunError, UsageError

FILE = Path("logs", "outcome.json")


class Outcome(BaseModel, frozen=True):
    version: Literal[1] = 1
    state: Literal["running", "stopped", "failed", "finished"]
    """A run that was killed stays `running` here. Only its lock tells that it is gone."""
    reason: str = ""


def with_outcome(run_dir: Path, secrets: Sequence[str], train: Callable[[], int]) -> int:
    """Call `train`, which gives an exit status, and record how it ends. The caller holds the folder."""
    write_outcome(run_dir, Outcome(state="running"))
    status = None
    try:
        status = train()
        return status
    finally:
        error = sys.exception()
        if status == 0:
            write_outcome(run_dir, Outcome(state="finished"))
        elif status is not None or isinstance(error, SystemExit):
            write_outcome(run_dir, Outcome(state="stopped"))
        else:
            reason = str(error) if isinstance(error, RunError | UsageError) else f"{type(error).__name__}: {error}"
            write_outcome(run_dir, Outcome(state="failed", reason=redact_text(reason, secrets)))


def write_outcome(run_dir: Path, outcome: Outcome) -> None:
    """A full disk must not hide the error that is being recorded."""
    path = run_dir / FILE
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        write_atomically(path, json.dumps(outcome.model_dump()) + "\n")


def read_outcome(run_dir: Path) -> Outcome | None:
    """None for a run of a release that kept no such record. A damaged one raises ValueError."""
    try:
        return Outcome.model_validate(json.loads((run_dir / FILE).read_bytes()))
    except FileNotFoundError:
        return None
