"""`c3 sweep`: a grid of settings and seeds, here or as Ray jobs."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def sweep(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="Holds the runs, and remembers these options.")],
    flags: Annotated[
        list[str] | None, typer.Argument(metavar="[-- FLAG...]", help="Trainer flags for every run.")
    ] = None,
    task: Annotated[str | None, typer.Option(help="A task file, or the name of a packaged task.")] = None,
    axes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=A,B", help="A setting and its values. Repeat it for a grid."),
    ] = None,
    seeds: Annotated[str | None, typer.Option(metavar="0,1,2", help="The seeds. Default: the task's.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="URL", help="Submit the runs to this Ray job server; local runs them here.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="How many Ray jobs run at once. Default: 1.")] = None,
    working_dir: Annotated[
        Path | None, typer.Option(help="A folder for Ray to upload. Relative paths then start from it.")
    ] = None,
    runtime_env: Annotated[Path | None, typer.Option(help="A YAML file with the jobs' runtime environment.")] = None,
    skip_failed: Annotated[bool, typer.Option("--skip-failed", help="Do not try failed runs again.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", "--dry_run", help="Check every run, and train none.")] = False,
) -> None:
    """Train a grid of settings and seeds, and write one report. The same command continues a sweep."""
    from c3.cli.report import report
    from c3.sweep.listing import runs_table
    from c3.sweep.options import Options, settle_sweep
    from c3.sweep.running import run_sweep
    from c3.sweep.states import states_under
    from openrlhf.run_folder.redaction import redact_text, secret_values
    from openrlhf.utils.errors import UsageError

    # One folder has one name, by which its jobs are found again.
    folder, start = folder.expanduser().resolve(), Path.cwd()
    options = Options(task, axes or [], seeds, flags or [], address, jobs, working_dir, runtime_env)
    try:
        unfinished = run_sweep(settle_sweep(folder, options), folder, dry_run=dry_run, skip_failed=skip_failed)
    except (InputError, UsageError) as error:
        raise InputError(redact_text(str(error), secret_values(options.flags, {}))) from None
    finally:
        os.chdir(start)
    if dry_run:
        return
    states = list(states_under(folder))
    print(f"\n{runs_table(states)}\n", flush=True)
    if readable := [run.folder for run in states if run.step is not None]:
        report(runs=readable, output=folder / "report.html")
    if unfinished:
        listed = "".join(f"\n  {name}: {reason}" for name, reason in unfinished.items())
        sys.exit(f"error: these runs did not finish, and the same command tries them again:{listed}")
