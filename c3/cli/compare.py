"""`c3 compare`: a paired test of two evaluations, with the questions that changed."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from c3.cli.report import write_page
from c3.errors import InputError

app = typer.Typer(add_completion=False)


@app.command()
def compare(
    a: Annotated[str, typer.Argument(metavar="A", help="A run, RUN@STEP, or a folder that `c3 eval` wrote.")],
    b: Annotated[
        str | None, typer.Argument(metavar="B", help="Another. Without it, run A's first and latest evaluations.")
    ] = None,
    show: Annotated[int, typer.Option(min=0, help="How many changed questions of each suite to print.")] = 10,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write an HTML page, with both sides' answers.")
    ] = None,
) -> None:
    """Test whether two models differ on the same questions, and list the questions that changed."""
    from c3.report import comparison
    from c3.report.answer_sets import find_answers, read_answer_set
    from c3.report.page import render_comparison
    from c3.report.terminal import comparison_lines

    before, after = find_answers(a, first=b is None), find_answers(b or a)
    if before[1].samefile(after[1]):
        raise InputError(f"both sides are {before[0]}; name two evaluations")
    compared = comparison.compare(read_answer_set(*before), read_answer_set(*after))
    if not compared.suites:
        raise InputError(
            f"{before[0]} and {after[0]} share no question with the same suite, row and prompt. "
            "Evaluate both models on one task with `c3 eval`."
        )
    print("\n".join(comparison_lines(compared, show)))
    if output:
        write_page(render_comparison(compared), output)
    if not any(suite.tests for suite in compared.suites):
        raise typer.Exit(1)
