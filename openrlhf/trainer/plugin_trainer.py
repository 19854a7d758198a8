"""The training loop that calls the plugins' hooks, synchronous or with generation running ahead."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from openrlhf.run_folder.files import StepFile
from openrlhf.settings import Settings
from openrlhf.terminal.display import Terminal
from openrlhf.terminal.stop_signals import StopSignals
from openrlhf.trainer.assembly import Models
from openrlhf.trainer.batch_feed import BatchFeed, Position, planned_steps, running_ahead, step_seed
from openrlhf.trainer.best_keeper import BestKeeper
from openrlhf.trainer.checkpoints import Checkpoints, TrainerState
from openrlhf.trainer.continuation import Continuation
from openrlhf.trainer.critic_warmup import warm_up_critic
from openrlhf.trainer.divergence import DivergedError, DivergenceWatch
from openrlhf.trainer.final_model import closing_lines, write_final
from openrlhf.trainer.job import Job
from openrlhf.trainer.parent import CRITIC_STATE
from openrlhf.trainer.ppo_trainer_plugins import Batch, Group
from openrlhf.trainer.ppo_utils.dynamic_filtering import NothingPassesError
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.schedule_lengths import Schedules
from openrlhf.trainer.sync_check import check_weight_sync
from openrlhf.trainer.trackers import Trackers
from openrlhf.utils.errors import RunError, StopTraining


class PluginTrainer:
    """Plugins may read `args`, `run_dir`, `tokenizer`, `learners`, `text_critic`, `frozen`, `step` and `terminal`."""

    def __init__(self, job: Job, models: Models, terminal: Terminal, trackers: Trackers) -> None:
        self.args, self.run_dir, self.terminal = job.args, job.run_dir, terminal
        self.tokenizer, self.learners, self.text_critic = models.tokenizer, models.learners, models.text_critic
        self._job, self._models, self._trackers, self.frozen = job, models, trackers, models.frozen
        self._position, self._saved_step = Position(), 0
        self._checkpoints = Checkpoints(job.run_dir, self.args.ckpt.max_num, self.args.ckpt.max_mem)
        self._metrics_file = StepFile(job.run_dir / "metrics.jsonl")
        self._engines_lock = threading.Lock()
        self._watch, self._best = DivergenceWatch(terminal.warn), BestKeeper(job.args, job.run_dir, terminal)

    @property
    def step(self) -> int:
        """The last finished step."""
        return self._position.step

    def fit(self, signals: StopSignals, continuation: Continuation | None = None) -> int:
        """Train to the end or until a signal, and return the exit status."""
        with ExitStack() as stack:
            for plugin in self._job.plugins:
                stack.callback(plugin.close)
                plugin.start(self)
            self._restore(continuation)
            self._sync(check=self.args.rollout.sync_check_steps > 0)
            total = planned_steps(self.args, len(self._job.prompts(0)))
            schedules = Schedules(self.args, self.run_dir, total, self._models.set_schedules, self.terminal.say)
            stack.enter_context(self.terminal.progress(self.step, total))
            if self.step == 0:
                self._record(self._evaluate({}), None)
                warm_up_critic(self._job, self._batches, self._give_advantages, self.terminal)
            signals.defer()
            try:
                for batch, position in stack.enter_context(closing(self._batches(self.args, self._position))):
                    schedules.prepare(batch.step)
                    self._take_step(batch, position, total)
                    if signals.exit_status is not None and self.step < total:
                        self.terminal.say(f"Stopped by a signal. {self._save_to_resume()}")
                        return signals.exit_status
                self._finish()
            except (StopTraining, NothingPassesError) as error:
                raise RunError(f"{error}\n{self._save_to_resume()}") from error
            except DivergedError as error:
                kept = f"The last good checkpoint is that of step {self._saved_step}." if self._saved_step else ""
                raise RunError(f"training has diverged: {error} No model was saved. {kept}".strip()) from error
        return 0

    def _take_step(self, batch: Batch, position: Position, total: int) -> None:
        args, metrics, is_last = self.args, batch.metrics, batch.step == total
        started = time.perf_counter() - metrics.pop("timing/waiting")
        rows = self._give_advantages(batch)
        with _timed(metrics, "ppo_train"):
            for name, learner in self.learners.items():
                figures = learner.update(rows[name], batch.step, step_seed(args.train.seed, batch.step))
                prefix = f"role/{name}/" if len(self.learners) > 1 else ""
                metrics |= {prefix + key: value for key, value in figures.items()}
        self._position = position
        try:
            self._watch.observe(self.step, metrics)
            if is_last:
                self._watch.check_last_step()
        except DivergedError:
            self._record(metrics | {"timing/step_total": time.perf_counter() - started}, batch)
            raise
        with _timed(metrics, "broadcast"):
            self._sync(check=_is_due(self.step, args.rollout.sync_check_steps))
        metrics["timing/step_total"] = time.perf_counter() - started
        if is_evaluated := is_last or _is_due(self.step, args.eval.interval(total)):
            self._evaluate(metrics)
        # The row is written first: a resume forgets rows beyond its checkpoint, but could not make up a missing one.
        self._record(metrics, batch)
        # Weights that give no finite loss must not push out the checkpoints from before.
        interval = args.ckpt.save_steps
        is_due = interval > 0 and self.step // interval > self._saved_step // interval
        is_due |= is_evaluated and args.ckpt.save_on_eval
        if self._watch.is_healthy and (self._best.is_best(self.step, metrics) or is_due):
            self._save()

    def _give_advantages(self, batch: Batch) -> dict[str, list[Experience]]:
        """Returns each policy's rows. A critic that reads whole texts learns meanwhile."""
        rows = {name: batch.rows_of(name) for name in self.learners}
        with _timed(batch.metrics, "make_experience"):
            for plugin in self._job.plugins:
                plugin.rewards(batch)
            for name, learner in self.learners.items():
                learner.annotate(rows[name])
            for plugin in self._job.plugins:
                plugin.advantages(batch)
        return rows

    def _batches(self, args: Settings, start: Position) -> Generator[tuple[Batch, Position], None, None]:
        feed = BatchFeed(args, self._job.prompts, self._sample, start)

        def generate() -> tuple[Batch, Position] | None:
            timing: dict[str, float] = {}
            with self._engines_in_use(), _timed(timing, "generation"):
                drawn = feed.next()
            if drawn is not None:
                drawn[0].metrics |= timing
            return drawn

        return running_ahead(generate, args.train.async_queue_size if args.train.async_enable else 0)

    def _sample(self, groups: list[Group], prompts: Sequence[object], seed: int) -> list[Group]:
        for plugin in self._job.plugins:
            groups = plugin.rollouts(groups, prompts, seed)
        return groups

    @contextmanager
    def _engines_in_use(self) -> Iterator[None]:
        with self._engines_lock, ExitStack() as stack:
            for learner in self.learners.values():
                stack.enter_context(learner.engine_awake())
            yield

    def _sync(self, check: bool) -> None:
        with self._engines_lock:
            for learner in self.learners.values():
                if check:
                    check_weight_sync(learner)
                else:
                    learner.broadcast_to_vllm()

    def _evaluate(self, metrics: dict[str, float]) -> dict[str, float]:
        with self._engines_in_use(), _timed(metrics, "eval"):
            for plugin in self._job.plugins:
                metrics |= plugin.evaluate(self.step)
        self._best.check(self.step, metrics)
        return metrics

    def _record(self, metrics: dict[str, float], batch: Batch | None) -> None:
        for plugin in self._job.plugins:
            plugin.log(self.step, metrics, batch)
        self._metrics_file.append({"step": self.step, "time": time.time(), **metrics})
        self._trackers.log(self.step, metrics)
        self.terminal.show_step(self.step, metrics)

    def _finish(self) -> None:
        self._watch.check_last_step()
        rows = self._metrics_file.rows()
        first, last = rows[0], rows[-1]
        if "timing/eval" not in last:
            # Filtering ran out of data before the planned last step.
            evaluated = self._evaluate({})
            last |= evaluated
            self._metrics_file.keep_through(self.step - 1)
            self._metrics_file.append(last)
            self._trackers.log(self.step, evaluated)
        if self.step == 0:
            return
        if not any(value for row in rows for key, value in row.items() if key.endswith("rows_trained")):
            self.terminal.warn("no step had a response to learn from, so the model is as it was")
        write_final(self.run_dir, self.args, self._models.export)
        if self.args.ckpt.save_steps > 0 and self._saved_step != self.step:
            try:
                self._save()  # An extension goes on from it. It comes second, since the model matters more.
            except RunError as error:
                self.terminal.warn(f"the last step has no checkpoint: {error}")
        for line in closing_lines(self.run_dir, first, last):
            self.terminal.say(line)

    def _save(self) -> None:
        state: TrainerState = {
            "position": asdict(self._position),
            "ranks": self._models.rank_counts(),
            "kl_coefficients": {name: float(learner.kl_ctl.value) for name, learner in self.learners.items()},
            "plugins": [plugin.state_dict() for plugin in self._job.plugins],
        }
        self._checkpoints.save(self.step, state, self._models.save, keep_all=not self._watch.is_healthy)
        self._saved_step = self.step

    def _save_to_resume(self) -> str:
        if self.step == 0:
            return "No step had finished, so there was nothing to save."
        if self._saved_step != self.step:
            self._save()
        return f"A checkpoint of step {self.step} is saved. To resume, run again with --run_dir {self.run_dir}"

    def _restore(self, continuation: Continuation | None) -> None:
        found = self._checkpoints.newest(self.terminal.warn)
        if continuation:
            continuation.begin(found[1]["position"]["step"] if found else 0, self.terminal)
        if found:
            self._load(*found)
        elif self._job.parent and (folder := self._job.parent.inherited_state()):
            self._models.inherit(folder)
            if self.text_critic and (folder / CRITIC_STATE).is_file():
                self._job.plugins[0].load_state_dict(json.loads((folder / CRITIC_STATE).read_bytes()))
        self._metrics_file.keep_through(self.step or -1)

    def _load(self, folder: Path, state: TrainerState) -> None:
        self._models.load(folder)
        self._position = Position(**state["position"])
        self._saved_step = self.step
        for name, learner in self.learners.items():
            learner.kl_ctl.value = state["kl_coefficients"][name]
        for plugin, own in zip(self._job.plugins, state["plugins"], strict=True):
            plugin.load_state_dict(own)
        self.terminal.say(f"Resuming from step {self.step}")


def _is_due(step: int, interval: int) -> bool:
    return interval > 0 and step % interval == 0


@contextmanager
def _timed(metrics: dict[str, float], phase: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    metrics[f"timing/{phase}"] = time.perf_counter() - started
