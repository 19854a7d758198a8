"""Tells the loop when a step is the best so far by `ckpt.best_metric_key`, and so needs a checkpoint."""

from __future__ import annotations

import difflib
import math
from collections.abc import Mapping
from pathlib import Path

from openrlhf.run_folder.best_checkpoint import (
    Criterion,
    best_row,
    checkpoint_steps,
    read_criterion,
    write_criterion,
)
from openrlhf.settings import Settings
from openrlhf.terminal.display import Terminal
from openrlhf.utils.errors import UsageError


class BestKeeper:
    """A resume that leaves the setting out goes on with the stored metric, so that it does not lose the best."""

    def __init__(self, args: Settings, run_dir: Path, terminal: Terminal) -> None:
        self._run_dir, self._terminal, key = run_dir, terminal, args.ckpt.best_metric_key
        if key == "none":
            write_criterion(run_dir, None)
        is_given = key not in ("", "none")
        self._criterion = Criterion(key, args.ckpt.best_metric_mode) if is_given else read_criterion(run_dir)

    def check(self, step: int, metrics: Mapping[str, float]) -> None:
        """After each evaluation. Past step 0 a missing metric is not worth the run."""
        evaluated = [key for key in metrics if key.startswith("eval/")]
        if self._criterion is None or not (evaluated or step):
            return
        if (metric := self._criterion.metric) in metrics:
            # Only now, or a mistyped metric on a resume would let the best so far be rotated away.
            write_criterion(self._run_dir, self._criterion)
            return
        closest = ", ".join(difflib.get_close_matches(metric, evaluated, n=3, cutoff=0)) or "none"
        problem = f"ckpt.best_metric_key: the evaluation of step {step} has no '{metric}'; the closest are {closest}"
        if step == 0:
            raise UsageError(problem)
        self._terminal.warn(problem)

    def is_best(self, step: int, metrics: Mapping[str, float]) -> bool:
        if self._criterion is None or (score := self._criterion.score(metrics)) == -math.inf:
            return False
        before = best_row(self._run_dir, self._criterion, [s for s in checkpoint_steps(self._run_dir) if s < step])
        if before is not None and score <= self._criterion.score(before):
            return False
        metric = self._criterion.metric
        self._terminal.say(f"Keeping step {step} as the best so far, with {metric} {metrics[metric]:.4g}")
        return True
