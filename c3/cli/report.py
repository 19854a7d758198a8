"""`c3 report`: one HTML page for one run or several."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="RUN...", help="Run folders, finished or not, or a folder that holds runs.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="Default: report.html in the folder, or here for several."),
    ] = None,
) -> None:
    """Write one self-contained HTML page about runs. It has curves, warnings, verdicts, rollouts and settings."""
    from c3.report.page import render_report

    write_page(render_report(runs), output or (runs[0] if len(runs) == 1 else Path()) / "report.html")


def write_page(page: str, output: Path) -> None:
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        # A response that was cut off can hold half of a surrogate pair.
        output.write_text(page, encoding="utf-8", errors="replace")
    except OSError as error:
        raise InputError(
            f"cannot be written: {error.strerror}. Name another file with --output.", file=output
        ) from error
    print(output)
