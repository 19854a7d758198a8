"""Groups the runs that differ only by seed, and names each group by the settings that set it apart."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import TypeVar

from c3.report.metrics import Points
from c3.report.run import Run, series_colour
from c3.tasks.recorded_settings import BEFORE_THE_SETTING
from openrlhf.run_folder.metadata import section_values
from openrlhf.settings import Settings, flat

_NO_PART_IN_LEARNING = ("train.seed", "task", "run_dir", "run_id", "logger.*", "ckpt.*", "eval.dump_path")
_LENGTH = ("max_steps", "train.num_episodes", "train.earlier_lengths")
_KNOWN_ANOTHER_WAY = ("trainer.*", "model", "*path", "name", "description")
"""Keys of a task file. The resolved settings, and the hashes of the data, stand for them."""

Identity = Mapping[str, str]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Group:
    """One curve of each chart: a run, or the seeds of one experiment."""

    name: str
    colour: str
    runs: list[Run]

    def by_step(self, key: str) -> dict[float, list[float]]:
        """In step order, the values of the runs that have one."""
        values: dict[float, list[float]] = defaultdict(list)
        for step, value in sorted(point for run in self.runs for point in run.metrics.points(key)):
            values[step].append(value)
        return values

    def shared_points(self, key: str) -> list[Points]:
        """For each run that measured the key, its points at the steps that all of them have."""
        measured = [points for run in self.runs if (points := run.metrics.points(key))]
        steps = {step for step, values in self.by_step(key).items() if len(values) == len(measured)}
        return [[point for point in points if point[0] in steps] for points in measured] if steps else []


def group_runs(runs: Sequence[Run]) -> list[Group]:
    """Two runs with one seed are no independent samples, so they never share a group."""
    found: list[tuple[Identity, list[Run]]] = []
    for run, identity in zip(runs, _identities(runs), strict=True):
        for known, members in found:
            if known == identity and all(member.seed != run.seed for member in members):
                members.append(run)
                break
        else:
            found.append((identity, [run]))
    names = _names(found) if len(found) < len(runs) else [run.name for run in runs]
    return [
        Group(name, series_colour(index), [replace(run, colour=series_colour(index)) for run in members])
        for index, (name, (_, members)) in enumerate(zip(names, found, strict=True))
    ]


def show(value: object) -> str:
    return "–" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _identity(run: Run) -> Identity:
    """All that decides what the run learns, apart from its seed."""
    record = run.description
    # An older run lacks the settings that were added since.
    record = {**record, "config": flat(Settings()) | BEFORE_THE_SETTING | record["config"]}
    values = {
        **_without(section_values(record, "config"), _NO_PART_IN_LEARNING),
        **_without(section_values(record, "task"), _KNOWN_ANOTHER_WAY),
        **section_values(record, "roles"),
        **{f"{entry['use']} set {entry['name']}": str(entry["sha256"])[:8] for entry in record["data"]},
        **{os.path.basename(path): digest[:8] for path, digest in record["code"]["files"].items()},
        "code": str(record["code"]["project"].get("source_sha256"))[:8],
    }
    return {key: show(value) for key, value in values.items()}


def _identities(runs: Sequence[Run]) -> list[Identity]:
    """A seed may have been extended, or trained after an update. That counts only where it is what is compared."""
    whole = [_identity(run) for run in runs]
    loose = [_without(identity, ("code", *(() if _is_scheduled(identity) else _LENGTH))) for identity in whole]
    seeds = [[run.seed for run, other in zip(runs, loose, strict=True) if other == own] for own in loose]
    return [loose[index] if len(set(own)) == len(own) else whole[index] for index, own in enumerate(seeds)]


def _is_scheduled(identity: Identity) -> bool:
    """Whether the learning rate depends on the run's length."""
    is_constant = identity.get("actor.lr_scheduler", "constant").startswith("constant")
    return not is_constant or float(identity.get("actor.lr_warmup_ratio", 0)) > 0


def _without(values: Mapping[str, _T], patterns: Sequence[str]) -> dict[str, _T]:
    return {key: value for key, value in values.items() if not any(fnmatchcase(key, one) for one in patterns)}


def _names(found: Sequence[tuple[Identity, list[Run]]]) -> list[str]:
    """By as few settings as tell the groups apart, first those that were typed as flags."""
    typed = {word.lstrip("-").partition("=")[0] for _, runs in found for word in runs[0].description["command"]}
    names = [""] * len(found)
    for key in sorted({key: None for identity, _ in found for key in identity}, key=lambda key: key not in typed):
        values = [identity.get(key, "unset") for identity, _ in found]
        if len(set(zip(names, values, strict=True))) > len(set(names)):
            short = [os.path.basename(value) if os.path.isabs(value) else value for value in values]
            values = short if len(set(short)) == len(set(values)) else values
            names = [f"{name}, {key}={value}".removeprefix(", ") for name, value in zip(names, values, strict=True)]
    return [
        name if name and names.count(name) == 1 else _by_members(runs)
        for name, (_, runs) in zip(names, found, strict=True)
    ]


def _by_members(runs: Sequence[Run]) -> str:
    return runs[0].name + (f" and {len(runs) - 1} more" if runs[1:] else "")
