"""Keeps the terminal for a progress bar and one line a step, and sends all other output to the run's log."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

from openrlhf.run_folder.metadata import redact_text

_STEP_FIELDS = {
    "reward_mean": "reward {:.3f}",
    "response_length_mean": "length {:.1f}",
    "kl": "kl {:.4f}",
    "verdicts/error": "verifier errors {:.0f}",
    "timing/step_total": "{:.1f} s",
}
_HEADLINES = {"strict_prompt": "strict accuracy", "accuracy": "accuracy"}


class Terminal:
    def __init__(self, stream: TextIO, secrets: Sequence[str]) -> None:
        self._console = Console(file=stream, highlight=False, markup=False, emoji=False, soft_wrap=True)
        self._secrets = list(secrets)
        self._bar = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            console=self._console,
            transient=True,
            refresh_per_second=1,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )

    def say(self, text: str) -> None:
        safe = redact_text(text, self._secrets)
        self._console.print(safe)
        print(safe, flush=True)

    def warn(self, text: str) -> None:
        self.say(f"warning: {text}")

    @contextmanager
    def progress(self, done: int, total: int) -> Iterator[None]:
        self._task, self._total = self._bar.add_task("", completed=done, total=total), total
        with self._bar:
            yield

    def show_step(self, step: int, metrics: Mapping[str, float]) -> None:
        self._bar.update(self._task, completed=step)
        if "reward_mean" in metrics:
            shown = [key for key in _STEP_FIELDS if metrics.get(key) or key == "reward_mean"]
            self.say("  ".join([f"step {step}/{self._total}", *(_STEP_FIELDS[k].format(metrics[k]) for k in shown)]))
        for label, value in headline_figures(metrics).items():
            self.say(f"step {step}  {label} {value:.1%}")


def headline_figures(metrics: Mapping[str, float]) -> dict[str, float]:
    """One figure an eval suite, under a label such as `heldout: accuracy`."""
    figures: dict[str, tuple[str, float]] = {}
    for metric, words in _HEADLINES.items():
        for key, value in metrics.items():
            suite, _, name = key.removeprefix("eval/").rpartition("/")
            if key.startswith("eval/") and name == metric and value is not None:
                figures.setdefault(suite, (f"{suite}: {words}", value))
    return dict(figures.values())


@contextmanager
def quiet_terminal(log: Path, secrets: Sequence[str]) -> Iterator[Terminal]:
    """Descriptors are redirected, not Python's streams, since Ray and torch also write from C++."""
    log.parent.mkdir(exist_ok=True)
    with ExitStack() as stack:
        file = stack.enter_context(log.open("a"))
        stream = stack.enter_context(os.fdopen(os.dup(1), "w", errors="replace"))
        for descriptor, python_stream in ((1, sys.stdout), (2, sys.stderr)):
            python_stream.flush()
            original = os.dup(descriptor)
            stack.callback(os.close, original)
            stack.callback(os.dup2, original, descriptor)
            stack.callback(python_stream.flush)
            os.dup2(file.fileno(), descriptor)
        yield Terminal(stream, secrets)
