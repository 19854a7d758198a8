"""Which length of run the learning-rate schedules follow at each step, in a run that has been extended."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from openrlhf.run_folder.metadata import read_run
from openrlhf.run_folder.record import RunRecord
from openrlhf.settings import Settings
from openrlhf.settings.networks import Trained
from openrlhf.utils.errors import UsageError


class Stretch(NamedTuple):
    last_step: int
    length: int

    def __str__(self) -> str:
        return f"{self.last_step}:{self.length}"


def earlier_lengths(args: Settings, record: RunRecord | None = None) -> list[Stretch]:
    """Those that the run was given, and then those of its own extensions."""
    stretches = []
    for word in args.train.earlier_lengths:
        if not (match := re.fullmatch(r"([1-9][0-9]{0,17}):([1-9][0-9]{0,17})", word)):
            raise UsageError(f"train.earlier_lengths: expected STEP:LENGTH, as in 100:100, got '{word}'")
        stretches.append(Stretch(int(match[1]), int(match[2])))
    extensions = (
        [each for each in record.get("continuations", []) if each["steps_before"] != each["steps"]] if record else []
    )
    return stretches + [Stretch(each["step"], each["steps_before"]) for each in extensions if each["step"]]


class Schedules:
    """Models load with schedules for the run's present length, so a run that was never extended needs nothing."""

    def __init__(
        self,
        args: Settings,
        run_dir: Path,
        total: int,
        set_schedules: Callable[[int, int], Mapping[str, float]],
        say: Callable[[str], None],
    ) -> None:
        self._stretches, self._total = earlier_lengths(args, read_run(run_dir)), total
        self._set, self._say = set_schedules, say
        self._is_set = False

    def prepare(self, step: int) -> None:
        before, now = self._length_at(step - 1), self._length_at(step)
        if not self._stretches or (self._is_set and before == now):
            return
        old, new = (self._set(length, self._stretches[0].length) for length in (before, now))
        self._is_set = True
        for name in (name for name in new if new[name] != old[name]):
            self._say(
                f"step {step}: the learning rate of {name} is {new[name]:.3g}, and would have been {old[name]:.3g}"
            )

    def _length_at(self, step: int) -> int:
        return next((stretch.length for stretch in self._stretches if step <= stretch.last_step), self._total)


def depends_on_length(args: Settings) -> bool:
    return any(_warms_up(model) or _decays(model) for model in (args.actor, args.critic))


def schedule_notes(args: Settings, before: int, now: int) -> Iterator[str]:
    """What a new length does to each schedule that depends on it."""
    for name in ("actor", "critic") if args.critic.model_name_or_path else ("actor",):
        model = getattr(args, name)
        if _warms_up(model):
            yield f"{name}.lr_warmup_ratio stays a share of the run's first length, and not of the new {now} steps"
        if _decays(model):
            yield (
                f"{name}.lr_scheduler {model.lr_scheduler} was laid over {before} steps and now ends after {now}, so "
                f"the learning rate jumps, and the result differs from that of a run planned for {now} steps"
            )


def _warms_up(model: Trained) -> bool:
    return model.lr_warmup_ratio > 0 and model.lr_scheduler != "constant"


def _decays(model: Trained) -> bool:
    """Toward the run's end, that is."""
    return model.lr_scheduler not in ("constant", "constant_with_warmup", "inverse_sqrt")
