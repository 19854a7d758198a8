"""`c3 runs`: each run's state and last scores."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def runs(
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER...]", help="Runs, sweeps, or folders of them. Default: runs."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object per run.")] = False,
) -> None:
    """List runs with their state and their last scores."""
    from c3.sweep.listing import runs_table
    from c3.sweep.states import states_under

    folders = folders or [Path("runs")]
    for folder in folders:
        if not folder.exists():
            raise InputError("there is no such folder; name one that holds runs", file=folder)
    found = {run.folder.resolve(): run for folder in folders if folder.is_dir() for run in states_under(folder)}
    if as_json:
        for run in found.values():
            print(json.dumps(asdict(run), default=str))
    else:
        print(runs_table(list(found.values())) if found else f"There is no run in {', '.join(map(str, folders))}.")
