"""Trains a critic of whole texts on the initial policy's episodes, before the run's first step."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import closing

from openrlhf.run_folder.files import StepFile
from openrlhf.settings import Settings, updated
from openrlhf.terminal.display import Terminal
from openrlhf.trainer.batch_feed import Position
from openrlhf.trainer.job import Job
from openrlhf.trainer.ppo_trainer_plugins import Batch
from openrlhf.trainer.ppo_utils.dynamic_filtering import NothingPassesError
from openrlhf.utils.errors import RunError, StopTraining

Batches = Callable[[Settings, Position], Generator[tuple[Batch, Position], None, None]]


def warm_up_critic(job: Job, batches: Batches, train_critic: Callable[[Batch], object], terminal: Terminal) -> None:
    """Its steps count up to 0, so they draw other samples than the run's own. No checkpoint falls within it."""
    if not (count := job.critic_warmup_steps):
        return
    log = StepFile(job.run_dir / "critic_warmup.jsonl")
    log.keep_through(0)
    try:
        with closing(batches(updated(job.args, {"max_steps": 0}), Position(step=-count))) as drawn:
            for done, (batch, _) in enumerate(drawn, 1):
                train_critic(batch)
                log.append({"step": done, **batch.metrics})
                if "nonfinite/critic_weight" in batch.metrics:
                    raise RunError(f"the critic has diverged in step {done} of its warm-up. No model was saved.")
                loss = f"  loss {batch.metrics['critic_loss']:.4f}" if "critic_loss" in batch.metrics else ""
                terminal.say(f"critic warm-up {done}/{count}{loss}")
    except (StopTraining, NothingPassesError) as error:
        raise RunError(f"{error}\nThe critic was still warming up, so there was nothing to save.") from error
