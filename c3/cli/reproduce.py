"""`c3 reproduce`: say what has changed since a run, and run it again."""

from __future__ import annotations

import itertools
import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def reproduce(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run folder.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(metavar="[-- FLAG...]", help="Trainer flags that override the saved ones.")
    ] = None,
    run_dir: Annotated[
        Path | None, typer.Option("--run-dir", "--run_dir", help="The new run folder. Default: RUN-again.")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Only list what differs; exit 1 if anything does.")] = False,
) -> None:
    """Repeat a run in a new folder. What differs from then is listed first: code, packages, data and model."""
    from c3.report.run import read_description
    from c3.reproduce.replay import history_notes, list_differences, replay_flags
    from c3.reproduce.saved_task import changed_documents
    from openrlhf.run_folder.redaction import REDACTED, redact_command
    from openrlhf.utils.errors import UsageError

    saved = read_description(run)
    original, new_folder = Path(os.path.abspath(run)), _new_folder(run, run_dir)
    if Path(saved["working_directory"]).is_dir():
        os.chdir(saved["working_directory"])
    for path in changed_documents(saved):
        print(f"note: {path} has changed or gone; the run's own copy is used")
    for note in history_notes(saved):
        print(f"note: {note}")
    if REDACTED in json.dumps([saved["command"], saved["task"]]):
        print("note: the run's keys and tokens were not saved; give them in the environment, or as flags after --")

    try:
        changes = list_differences(saved, overrides or [], original)
    except UsageError as error:
        raise InputError(str(error)) from error
    print("\n".join(changes) or "Nothing differs: code, packages, data, models, settings and machine are as recorded.")
    if check:
        raise typer.Exit(1 if changes else 0)
    flags = replay_flags(saved, new_folder, overrides or [], original)
    command = [sys.executable, "-m", "openrlhf.cli.train_ppo_ray", *flags]
    print(f"In {Path.cwd()}: {shlex.join(redact_command(command))}", flush=True)
    # The trainer takes this process over, so signals and the exit status are its own.
    os.execv(sys.executable, command)


def _new_folder(run: Path, chosen: Path | None) -> Path:
    if chosen is None:
        endings = itertools.chain(["again"], (f"again-{number}" for number in itertools.count(2)))
        return next(path for ending in endings if not (path := Path(f"{os.path.abspath(run)}-{ending}")).exists())
    if chosen.exists() and (not chosen.is_dir() or any(chosen.iterdir())):
        raise InputError("it is in use; name a new or empty folder", file=chosen)
    return Path(os.path.abspath(chosen))
