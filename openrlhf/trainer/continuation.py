"""A resume that makes a run longer or moves it to another layout: what is refused, explained and recorded."""

from __future__ import annotations

import time
from collections.abc import Mapping
from dataclasses import dataclass

from openrlhf.run_folder.best_checkpoint import checkpoint_steps
from openrlhf.run_folder.metadata import write_run
from openrlhf.run_folder.record import Change, ContinuationRecord, RunRecord
from openrlhf.run_folder.saved_models import finished_step
from openrlhf.settings import Settings, flat
from openrlhf.terminal.display import Terminal
from openrlhf.trainer.batch_feed import planned_steps
from openrlhf.trainer.final_model import set_final_aside
from openrlhf.trainer.job import Job
from openrlhf.trainer.resume import LAYOUT, LENGTH, check_longer, started_run, steps_planned_by
from openrlhf.trainer.schedule_lengths import schedule_notes
from openrlhf.utils.errors import UsageError

_MOST_STEPS_AGAIN = Settings().ckpt.save_steps


@dataclass(frozen=True)
class Continuation:
    job: Job
    saved: RunRecord
    now: RunRecord
    changed: dict[str, Change]
    steps_before: int
    steps: int
    finished_at: int | None

    @property
    def line(self) -> str:
        changes = (
            f"{name} was {_show(each['was'])}, is now {_show(each['now'])}" for name, each in self.changed.items()
        )
        longer = f"from {self.steps_before} to {self.steps} steps" if self.steps != self.steps_before else "as planned"
        return f"{longer}: {'; '.join(changes)}"

    def notes(self, step: int) -> list[str]:
        """What a user would not expect of going on from the checkpoint of `step`, or from the start at 0."""
        notes = []
        if self.finished_at is not None and step < self.finished_at:
            problem = f"step {self.finished_at}, where the run ended, has no checkpoint"
            fork = f"to start a new run from its final weights, give --from {self.job.run_dir} and another --run_dir"
            interval = self.saved["config"].get("ckpt.save_steps")
            if self.finished_at - step > max(_MOST_STEPS_AGAIN, interval if isinstance(interval, int) else 0):
                raise UsageError(f"{problem}, and {self.finished_at - step} steps would have to be made again; {fork}")
            notes.append(f"{problem}, so it goes on from step {step} and makes the steps since then again; {fork}")
        if self.steps != self.steps_before and (step or self.finished_at):
            notes += schedule_notes(self.job.args, self.steps_before, self.steps)
        return notes

    def expected_notes(self) -> list[str]:
        """If the newest checkpoint proves sound."""
        return self.notes(max(checkpoint_steps(self.job.run_dir), default=0))

    def begin(self, step: int, terminal: Terminal) -> None:
        """`final/` goes first: beside a `run.json` with the new length, it would pass for that run's end."""
        run_dir, saved, notes = self.job.run_dir, self.saved, self.notes(step)
        terminal.say(f"The run continues {self.line}")
        for note in notes:
            terminal.warn(note)
        if self.finished_at is not None:
            terminal.say(f"The model of step {self.finished_at} is kept in {set_final_aside(run_dir)}")
        entry: ContinuationRecord = {
            "time": time.time(),
            "step": self.finished_at or step,
            "steps_before": self.steps_before,
            "steps": self.steps,
            "changed": self.changed,
            "notes": notes,
            "command_before": saved["command"],
        }
        record = self.now.copy()
        record["created"], record["code"], record["packages"] = saved["created"], saved["code"], saved["packages"]
        record["upstream"] = saved["upstream"]
        record["continuations"] = [*saved.get("continuations", []), entry]
        write_run(run_dir, record)


def plan_continuation(job: Job, hardware: Mapping[str, object]) -> Continuation | None:
    """The job has every setting derived, and only the prompts that fit. None for a new run or a plain resume."""
    if (saved := started_run(job.run_dir)) is None:
        return None
    asked, derived = {**job.unrecorded, **saved["config"]}, saved["hardware"].get("placement", {})
    record = job.describe(hardware)
    sides = [(asked, record["config"]), (derived, flat(job.args))]
    changed: dict[str, Change] = {
        name: {"was": before[name], "now": now[name]}
        for before, now in sides
        for name in (*LENGTH, *LAYOUT)
        if name in before and before[name] != now[name]
    }
    if not changed:
        return None
    if changed.keys() & set(LENGTH):
        check_longer(job, saved)
    before, steps = steps_planned_by(saved, job), planned_steps(job.args, len(job.prompts(0)))
    return Continuation(job, saved, record, changed, before, steps, finished_step(job.run_dir))


def _show(value: object) -> str:
    return "unset" if value is None else str(value).lower()
