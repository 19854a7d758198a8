"""The ranks of one model, driven through upstream's actor group."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import ray

from openrlhf.settings import Settings, settled, updated
from openrlhf.trainer.ppo_utils.batch_plan import Capacity, assign, collate, filler, plan_updates, temperature_of
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.ppo_utils.turn_rows import turns_of
from openrlhf.trainer.ray.launcher import RayActorGroup
from openrlhf.utils.flag_values import upstream_namespace
from openrlhf.workers.host import Hosted
from openrlhf.workers.speedups import ForwardPass
from openrlhf.workers.strategy import DeviceStrategy


class WorkerGroup(RayActorGroup):
    """Takes hosts that are already starting, where upstream's constructor would place its own."""

    forward_pass: ForwardPass

    def __init__(self, hosts: Sequence[Hosted], args: Settings, overrides: Mapping[str, object]) -> None:
        self.args = args
        self._actor_handlers = list(hosts)
        self.duplicate_actors = args.ds.ring_attn_size * args.ds.tensor_parallel_size
        self.ranks = len(hosts) // self.duplicate_actors
        # Workers follow our plan, so DeepSpeed's own batch arithmetic is set to one pass a step.
        planned = {"train.dynamic_batch_enable": True, "train.micro_batch_size": 1, "train.batch_size": self.ranks}
        driver_only = {"logger.wandb.key": None, "logger.tensorboard_dir": None, "reward.remote_url": None}
        own = updated(args, {**planned, **driver_only, **overrides})
        self.strategy = DeviceStrategy(own, upstream_namespace(own))

    def start_loading(self, *model_args: object) -> None:
        master, *others = self._actor_handlers
        built = [master.build(len(others) + 1, 0, None, None)]
        if others:
            ray.get(built)
            address = ray.get(master.get_master_addr_port.remote())
            built += [host.build(len(others) + 1, rank, *address) for rank, host in enumerate(others, 1)]
        self._loading = built + self.async_init_model_from_pretrained(self.strategy, *model_args)

    def finish_loading(self) -> None:
        self.forward_pass = ray.get(self._loading)[-1]

    def run(self, method: str, *args: object, **kwargs: object) -> list[Any]:
        return list(ray.get(self.async_run_method(method, *args, **kwargs)))

    @contextmanager
    def states_loaded(self) -> Iterator[None]:
        """Optimizer states leave the GPU between updates when it is shared with vLLM."""
        if self.args.ds.enable_sleep:
            self.run("reload_states")
        yield
        if self.args.ds.enable_sleep:
            self.run("offload_states")

    def annotate(self, rows: Sequence[Experience], field: str, method: str = "forward") -> None:
        """Set a per-token field of each row to this model's output."""
        if not rows:
            return
        limits = self.args.rollout
        max_tokens = limits.max_tokens_per_gpu or settled(self.args.train.max_tokens_per_gpu)
        capacity = self._capacity(max_tokens, limits.micro_batch_size, is_per_token=True)
        passes = [rows for rank in assign(rows, capacity) for rows in rank]
        inputs = [collate([_inputs(row) for row in members or [filler(rows[0])]]) for members in passes]
        outputs = self.async_run_method_batch(
            method,
            sequences=[batch.sequences for batch in inputs],
            action_mask=[batch.action_mask for batch in inputs],
            attention_mask=[batch.attention_mask for batch in inputs],
            **({} if field == "values" else {"temperature": [temperature_of(members) for members in passes]}),
        )
        results = [result for rank in ray.get(outputs)[:: self.duplicate_actors] for result in rank]
        for members, result in zip(passes, results, strict=True):
            for index, row in enumerate(members):
                for turn in turns_of(row):
                    output = result[index : index + 1, : turn.action_mask.shape[1]].float()
                    setattr(turn, field, output if turn is row else output * turn.action_mask)
        if self.args.ds.zero_stage == 3:
            self.run("release_parameters")
        if self.args.train.colocate_all:
            self.run("empty_cache")

    def send_plan(
        self,
        batches: Sequence[Sequence[Experience]],
        contributes: Callable[[Experience], bool] = lambda row: True,
        is_per_token: bool = True,
    ) -> None:
        """Give every rank its part of the optimizer steps that the next `fit` takes.

        `is_per_token` says that the loss is a sum over tokens, whichever row each is in.
        """
        limits = self.args.train
        capacity = self._capacity(settled(limits.max_tokens_per_gpu), limits.micro_batch_size, is_per_token)
        ray.get(self.async_run_method_batch("set_plan", plan=plan_updates(batches, capacity, contributes)))

    def _capacity(self, max_tokens: int, max_rows: int | None, is_per_token: bool) -> Capacity:
        joins_turns = is_per_token and not self.args.speed.no_shared_prefix
        max_tokens *= self.duplicate_actors
        return Capacity(self.ranks, max_tokens, max_rows, self.forward_pass.shares_prefix, joins_turns)


def _inputs(row: Experience) -> Experience:
    return replace(row, action_log_probs=None, base_action_log_probs=None, values=None, advantages=None, returns=None)
