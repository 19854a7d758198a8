"""What `c3 eval` and `c3 diagnose` print."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress
from rich.table import Table


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        bar = progress.add_task("Evaluating", total=None)
        yield lambda done, total: progress.update(bar, completed=done, total=total)


def print_metrics(metrics: Mapping[str, float], suites: Iterable[str]) -> None:
    for suite in suites:
        prefix = f"eval/{suite}/"
        rows = [
            [
                key.removeprefix(prefix),
                _number(value),
                f"{metrics[f'{key}_low']:.3f} to {metrics[f'{key}_high']:.3f}" if f"{key}_low" in metrics else "",
            ]
            for key, value in metrics.items()
            if key.startswith(prefix) and not key.endswith(("_low", "_high"))
        ]
        _print_table([suite, "value", "95% interval"], rows)


def print_roles(figures: Mapping[str, Mapping[str, float | None]]) -> None:
    names = next(iter(figures.values()))
    _print_table(["", *figures], [[name, *(_number(role[name]) for role in figures.values())] for name in names])


def _number(value: float | None) -> str:
    return "-" if value is None else str(value) if isinstance(value, int) else f"{value:.3f}"


def _print_table(header: list[str], rows: list[list[str]]) -> None:
    table = Table(*header)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False).print(table)
