"""Loads every model of a job onto its reserved place, and saves and restores them together."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import ray
from transformers import AutoConfig, PreTrainedTokenizerBase

from openrlhf.engine.limits import context_length, vocabulary_size
from openrlhf.settings import settled
from openrlhf.trainer.batch_feed import planned_steps
from openrlhf.trainer.cluster import Reservation
from openrlhf.trainer.frozen import FrozenEngine, FrozenModel, frozen_settings
from openrlhf.trainer.job import Job
from openrlhf.trainer.learner import Learner
from openrlhf.trainer.placement import CRITIC
from openrlhf.trainer.rollout_engines import EngineGroup, LockstepEngines, StreamingEngines
from openrlhf.trainer.text_critic import TextCritic
from openrlhf.trainer.worker_group import WorkerGroup
from openrlhf.utils.errors import UsageError
from openrlhf.utils.pretrained import is_encoder, text_tokenizer
from openrlhf.workers.export import template_file

_FAILED_WRITE = re.compile(r"No space left|quota exceeded|failed writing file|unexpected pos|iostream error")


class Models:
    def __init__(
        self, job: Job, reservation: Reservation, tokenizer: PreTrainedTokenizerBase, frozen: Mapping[str, FrozenModel]
    ) -> None:
        self._args, self.tokenizer = job.args, tokenizer
        self._templates = {name: spec.chat_template for name, spec in job.policies.items()}
        self._groups: dict[str, WorkerGroup] = {}
        self._earlier_steps = Counter({CRITIC: job.critic_warmup_steps})
        steps = max(1, planned_steps(job.args, len(job.prompts(0))))
        size = vocabulary_size(tokenizer)
        starting = {name: _start_engines(reservation, name, spec.model, size) for name, spec in job.policies.items()}
        loading = [load for _, loads in starting.values() for load in loads]
        # A policy that has loaded opens its NCCL group with the engines, and waits only 300 s for them.
        # And vLLM would count what a policy loads onto its GPU meanwhile against its own share.
        shares_gpus = job.args.train.colocate_all and job.args.rollout.engine == "vllm"
        if shares_gpus or job.args.vllm.sync_backend != "object_store":
            ray.get(loading)
        if job.args.vllm.enable_sleep:
            for engine, _ in starting.values():
                engine.run("sleep")
        self.frozen: dict[str, FrozenEngine] = {}
        for name, model in frozen.items():
            own = reservation.under(frozen_settings(job.args, model.context))
            engine, loads = _start_engines(own, name, job.frozen[name].model, vocabulary_size(model.tokenizer))
            self.frozen[name] = FrozenEngine(engine, model.tokenizer, own.args.data.max_len)
            loading += loads

        def start(name: str, model: str, *model_args: object, **overrides: object) -> None:
            self._groups[name] = WorkerGroup(reservation.ranks[name], job.args, overrides)
            self._groups[name].start_loading(model, *model_args)

        self._updates: dict[str, int] = {}
        """Each trained model's optimizer steps in one step of the run."""
        for name, spec in job.policies.items():
            updates = self._updates[name] = _updates_per_rollout(job, spec.rows_per_prompt)
            own_model = {"actor.model_name_or_path": spec.model}
            start(name, spec.model, steps * updates, starting[name][0].actors, **own_model)
            if f"{name}.reference" in reservation.ranks:
                start(f"{name}.reference", spec.model)
        if CRITIC in reservation.ranks:
            self._updates[CRITIC] = job.text_critic_updates or updates
            path = settled(job.args.critic.model_name_or_path)
            config = AutoConfig.from_pretrained(path, trust_remote_code=job.args.trust_remote_code)
            # Rows that are joined end to end would be one text to an encoder.
            unpacked = {"ds.packing_samples": False} if is_encoder(config) else {}
            start(CRITIC, path, (steps + job.critic_warmup_steps) * self._updates[CRITIC], **unpacked)
        ray.get(loading)
        for group in self._groups.values():
            group.finish_loading()
        for group in self._trained().values():
            if not all(group.run("sees", job.run_dir / "run.json")):
                raise UsageError(f"not every node sees {job.run_dir}; give a --run_dir on a shared file system")

        critic = self._groups.get(CRITIC)
        self.text_critic = None
        if critic and job.text_critic_updates:
            self.text_critic = TextCritic(critic, text_tokenizer(path), context_length(config))
        self.learners = {
            name: Learner(
                self._groups[name],
                self._groups.get(f"{name}.reference"),
                None if self.text_critic else critic,
                engine,
                tokenizer,
            )
            for name, (engine, _) in starting.items()
        }

    def fallback_reasons(self) -> dict[str, str]:
        reasons = {name: group.forward_pass.fallback_reason for name, group in self._groups.items()}
        return {name: reason for name, reason in reasons.items() if reason}

    def rank_counts(self) -> dict[str, int]:
        return {name: group.ranks for name, group in self._trained().items()}

    def save(self, folder: Path) -> None:
        with _writing():
            for name, group in self._trained().items():
                with group.states_loaded():
                    group.run("save_state", folder / "deepspeed" / name)
        for name, template in self._templates.items():
            if template:
                template_file(folder, name).write_bytes(template.encode())
        if self._args.ckpt.save_hf:
            self.export(folder / "model")

    def load(self, folder: Path) -> None:
        for name, group in self._trained().items():
            with group.states_loaded():
                group.run("load_state", folder / "deepspeed" / name)

    def inherit(self, folder: Path) -> None:
        """From another run's checkpoint, which may have no critic."""
        for name, group in self._trained().items():
            if (folder / "deepspeed" / name).is_dir() or name != CRITIC:
                with group.states_loaded():
                    group.run("inherit_state", folder / "deepspeed" / name)

    def set_schedules(self, steps: int, first_steps: int) -> dict[str, float]:
        """Lay them over a run of `steps` that began as one of `first_steps`. Returns each model's next rate."""
        rates = {}
        for name, updates in self._updates.items():
            lengths = [(length + self._earlier_steps[name]) * updates for length in (steps, first_steps)]
            rates[name] = self._groups[name].run("set_schedule", *lengths)[0]
        return rates

    def export(self, folder: Path) -> None:
        with _writing():
            for name, learner in self.learners.items():
                learner.policy.run("export", folder / name if len(self.learners) > 1 else folder, self._templates[name])
            if CRITIC in self._groups and self._args.critic.save_value_network:
                self._groups[CRITIC].run("export", folder / CRITIC)

    def _trained(self) -> Mapping[str, WorkerGroup]:
        return {name: group for name, group in self._groups.items() if not name.endswith(".reference")}


def _start_engines(
    reservation: Reservation, policy: str, model: str, vocabulary: int
) -> tuple[EngineGroup, list[ray.ObjectRef]]:
    """The engines, and references that are ready once they have loaded."""
    args = reservation.args
    if reservation.placement.engine == "transformers":
        hosts = reservation.engines[policy]
        return LockstepEngines(hosts), [host.build(model, args) for host in hosts]
    from openrlhf.workers.vllm_worker import start_vllm

    places = reservation.placement.engines.get(policy) or [[reservation.placement.frozen[policy]]]
    started = [start_vllm(reservation, model, slots, vocabulary) for slots in places]
    return StreamingEngines([actor for actor, _ in started]), [load for _, load in started]


@contextmanager
def _writing() -> Iterator[None]:
    """Workers' libraries report a full disk in errors of their own; torch's does not even name it."""
    try:
        yield
    except ray.exceptions.RayTaskError as error:
        if not _FAILED_WRITE.search(str(error.cause)):
            raise
        raise OSError(f"{str(error.cause).partition(os.linesep)[0]} (is the disk full?)") from error


def _updates_per_rollout(job: Job, rows_per_prompt: int) -> int:
    rows = job.args.rollout.batch_size * rows_per_prompt
    size = job.args.train.batch_size
    return (math.ceil(rows / size) if size else job.args.updates_per_step) * job.args.train.max_epochs
