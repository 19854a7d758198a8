"""The trainer's step in one process, since starting Ray would take longer than training a tiny model.

Rollouts, credit, the engine and the forward pass are the trainer's own. The update is one on-policy step of Adam, as
its defaults give. A test compares the weights that the two reach.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import TYPE_CHECKING, cast

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

from c3.mas.rollout import grow_trees
from c3.mas.tree import Node, Tree
from c3.rewards.scorer import ScoreRequest
from c3.training.episode_services import EpisodeServices
from c3.training.job import build_job
from c3.training.plugin import TaskPlugin
from c3.verifiers.base import Verdict
from c3.verifiers.registry import build_verifier
from openrlhf.engine.transformers_engine import TransformersEngine
from openrlhf.packing import response_log_probs, response_values
from openrlhf.settings.networks import Actor, Critic
from openrlhf.trainer.batch_feed import BatchFeed, Position
from openrlhf.trainer.ppo_trainer_plugins import SHARED_POLICY
from openrlhf.trainer.ppo_utils.batch_plan import collate, make_row
from openrlhf.trainer.ppo_utils.experience import Experience
from openrlhf.trainer.ppo_utils.turn_rows import join_turns

if TYPE_CHECKING:
    from openrlhf.trainer.plugin_trainer import PluginTrainer
    from openrlhf.trainer.text_critic import Example


class InProcessScorer:
    def score(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        return [build_verifier(*each.verifiers).verify(each.row, each.response) for each in requests]

    def close(self) -> None: ...


def task_plugin(task: str, flags: Sequence[str]) -> tuple[TaskPlugin, EpisodeServices]:
    plugin = build_job(task, [*flags, "--dry_run"]).plugins[0]  # A dry run's tools need no Ray.
    assert isinstance(plugin, TaskPlugin)
    return plugin, plugin._episode_services


def log_probs(model: torch.nn.Module, batch: Experience, temperature: float = 1.0) -> torch.Tensor:
    return response_log_probs(model, batch.sequences, batch.attention_mask, batch.action_mask, temperature=temperature)[
        0
    ]


class Optimizer:
    def __init__(self, model: torch.nn.Module, settings: Actor | Critic) -> None:
        self._weights, self._max_norm, adam = list(model.parameters()), settings.max_norm, settings.adam
        self.adam = torch.optim.AdamW(self._weights, adam.lr, adam.betas, adam.eps, adam.weight_decay, fused=True)

    def step(self, loss: torch.Tensor) -> None:
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._weights, self._max_norm)
        self.adam.step()
        self.adam.zero_grad()


class LocalCritic:
    """MAPPO's, with the interface of `TextCritic`."""

    def __init__(self, model: str, settings: Critic) -> None:
        from openrlhf.models import ValueLoss, get_llm_for_sequence_regression

        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self._model = get_llm_for_sequence_regression(
            model, "critic", param_dtype="fp32", attn_implementation="sdpa", init_value_head=True
        )
        self.max_len = self._model.config.max_position_embeddings - 1
        self._optimizer, self._loss = Optimizer(self._model, settings), ValueLoss(settings.value_clip)

    @torch.no_grad()
    def values(self, texts: Sequence[list[int]]) -> list[float]:
        return self._values(texts).tolist()

    def fit(self, batches: Sequence[Sequence[Example]], loss: str) -> dict[str, float]:
        for batch in batches:
            old, targets = torch.tensor([[each.anchor, each.target] for each in batch]).T[..., None]
            values = self._values([each.token_ids for each in batch])[:, None]
            self._optimizer.step(self._loss(values, old, targets, torch.ones_like(old)))
        return {}

    def _values(self, texts: Sequence[list[int]]) -> torch.Tensor:
        batch = collate([make_row(ids, ids[-1:]) for ids in texts])
        return response_values(self._model, batch.sequences, batch.attention_mask, batch.action_mask).sum(dim=1)


class LocalRun:
    def __init__(self, plugin: TaskPlugin, folder: Path) -> None:
        args, name = plugin.args, plugin.method.policies[SHARED_POLICY].model
        torch.manual_seed(args.train.seed)
        self.plugin, self.model = plugin, AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self._engine = TransformersEngine(name, dtype=torch.float32, device="cpu", max_len=args.data.max_len)
        self._optimizer = Optimizer(self.model, args.actor)
        self._feed = BatchFeed(args, lambda epoch: plugin.datasets([], epoch), plugin.rollouts, Position())
        critic = args.critic.model_name_or_path
        trainer = SimpleNamespace(
            args=args,
            run_dir=folder,
            tokenizer=AutoTokenizer.from_pretrained(name),
            learners={SHARED_POLICY: SimpleNamespace(engine=self._engine, kl_ctl=SimpleNamespace(value=0.0))},
            text_critic=LocalCritic(critic, args.critic) if critic else None,
            frozen={},
        )
        plugin.scorer = InProcessScorer()
        plugin.start(cast("PluginTrainer", trainer))

    def step(self) -> list[Tree]:
        drawn = self._feed.next()
        assert drawn is not None, "max_steps ended the run"
        batch, _ = drawn
        rows = [row for group in batch.groups for row in group.rows]
        for row in rows:
            row.kl = torch.zeros(1)
        self.plugin.advantages(batch)
        rows = [row for row in rows if row.advantages is not None]
        tokens = sum(int(row.response_length) for row in rows)
        # With nothing to learn from, Adam still takes its step, as in the trainer.
        joined = collate(join_turns([row for row in rows if row.advantages.any()] or rows[:1]))
        temperature = self.plugin.args.rollout.temperature
        self._optimizer.step(-(log_probs(self.model, joined, temperature) * joined.advantages).sum() / tokens)
        self._engine.load_weights(self.model.named_parameters())
        return [group.source for group in batch.groups]

    def held_out(self, episodes: int, seed: int, first: Sequence[Node] = ()) -> list[Tree]:
        """One sampled episode a tree, with the questions repeated as needed. `first` replaces their first messages."""
        plugin, (suite,) = self.plugin, self.plugin.data.eval.values()
        questions, given = [suite[n % len(suite)] for n in range(episodes)], [[node] for node in first]
        return grow_trees(
            questions,
            plugin.team,
            (1,),
            plugin.sampler,
            plugin.scorer,
            plugin.sampling,
            seed,
            plugin.services,
            given=given,
        )


def success(trees: Sequence[Tree]) -> float:
    return fmean(verdict.status == "correct" for tree in trees for verdict in tree.verdicts)


@contextmanager
def local_run(task: str, flags: Sequence[str]) -> Iterator[LocalRun]:
    plugin, services = task_plugin(task, flags)
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield LocalRun(plugin, Path(folder))
        finally:
            services.close()
