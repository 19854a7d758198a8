"""Which checkpoint is a run's best.

Only the metric is stored. The step follows from the metrics and the checkpoints, so no kill can leave them at odds.
"""

from __future__ import annotations

import json
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from openrlhf.run_folder.files import StepFile
from openrlhf.run_folder.metadata import write_atomically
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


def write_criterion(run_dir: Path, criterion: Criterion | None) -> None:
    if criterion is None:
        (run_dir / _FILE).unlink(missing_ok=True)
    else:
        write_atomically(run_dir / _FILE, json.dumps({"version": FORMAT_VERSION, **asdict(criterion)}) + "\n")


def best_row(run_dir: Path, criterion: Criterion, steps: Collection[int]) -> Mapping[str, float | None] | None:
    """The metrics of the best of these steps; of the earliest, if several are equal."""
    rows = [row for row in StepFile(run_dir / "metrics.jsonl").rows() if row["step"] in steps]
    return max((row for row in rows if criterion.score(row) > -math.inf), key=criterion.score, default=None)


def best_step(run_dir: Path, steps: Collection[int]) -> int | None:
    criterion = read_criterion(run_dir)
    row = best_row(run_dir, criterion, steps) if criterion else None
    return None if row is None else int(row["step"] or 0)


def best_checkpoint(run_dir: Path) -> Path | None:
    """The one that rotation leaves alone."""
    checkpoints = checkpoint_steps(run_dir)
    return None if (step := best_step(run_dir, checkpoints)) is None else checkpoints[step]
