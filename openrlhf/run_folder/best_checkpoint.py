"""Which checkpoint is a run's best. Only the metric is stored: the step follows from the metrics and the checkpoints
that exist, so no kill can leave the two at odds."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from openrlhf.run_folder.files import StepFile
from openrlhf.utils.errors import UsageError

FORMAT_VERSION = 1
_FILE = "best_metric.json"


@dataclass(frozen=True)
class Criterion:
    metric: str
    mode: str

    def score(self, metrics: Mapping[str, float | None]) -> float:
        """Higher is better, and a step without the metric is worst."""
        value = metrics.get(self.metric)
        return -math.inf if value is None or not math.isfinite(value) else value if self.mode == "max" else -value


def checkpoint_steps(run_dir: Path) -> dict[int, Path]:
    folders = (manifest.parent for manifest in run_dir.glob("checkpoints/step_*/state.json"))
    return {int(folder.name[5:]): folder for folder in folders if folder.name[5:].isdecimal()}


def read_criterion(run_dir: Path) -> Criterion | None:
    path = run_dir / _FILE
    if not path.is_file():
        return None
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] == FORMAT_VERSION:
            return Criterion(stored["metric"], stored["mode"])
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path} is damaged; delete it, and give ckpt.best_metric_key again") from error
    raise UsageError(f"{path} has format version {stored['version']}; this release reads {FORMAT_VERSION}")


def best_step(run_dir: Path) -> int | None:
    """Of the steps that have a checkpoint; the earliest, if several are equal."""
    if (criterion := read_criterion(run_dir)) is None:
        return None
    saved = checkpoint_steps(run_dir)
    rows = [row for row in StepFile(run_dir / "metrics.jsonl").rows() if row["step"] in saved]
    best = max((row for row in rows if criterion.score(row) > -math.inf), key=criterion.score, default=None)
    return None if best is None else int(best["step"])
