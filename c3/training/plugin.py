"""The plugin that fills the trainer's hooks from a task."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mode
from typing import TYPE_CHECKING, Any

from c3.credit.ledger import ledger_entry
from c3.data.task_data import TaskData
from c3.evaluation.episode_metrics import episode_metrics
from c3.evaluation.rollout_metrics import rollout_metrics
from c3.evaluation.suites import evaluate
from c3.evaluation.verifier_metrics import judged_group
from c3.mas.pausing import PausingSampler
from c3.mas.rollout import grow_trees
from c3.mas.sampler import Sampling, TokenSampler
from c3.mas.team import Team
from c3.rewards.scorer import Scorer
from c3.tasks.task import Task
from c3.training.episode_services import EpisodeServices
from c3.training.epochs import epoch_prompts
from c3.training.length_shaping import shape_lengths
from c3.training.method import TEAM_ALGORITHMS, Method
from c3.training.pooling import Pooling
from c3.training.reward_parts import normalise_each_reward
from c3.training.scoring import ErrorWatch
from c3.verifiers.hooks import with_group_rewards
from openrlhf.run_folder.files import StepFile
from openrlhf.settings import Settings
from openrlhf.trainer.ppo_trainer_plugins import Batch, Group, TrainerPlugin

if TYPE_CHECKING:
    from openrlhf.trainer.plugin_trainer import PluginTrainer

_MOSTLY_CUT, _MOSTLY_FULL = 0.75, 0.5


class TaskPlugin(TrainerPlugin):
    """It imports torch only once the trainer starts, so that a task is checked quickly."""

    scorer: Scorer
    pooling: Pooling | None = None

    def __init__(
        self, task: Task, args: Settings, team: Team, method: Method, data: TaskData, services: EpisodeServices
    ) -> None:
        self._episode_services = services
        self.task, self.args, self.team, self.method, self.data = task, args, team, method, data
        rollout = args.rollout
        self.sampling = Sampling(
            rollout.max_new_tokens, rollout.temperature, rollout.top_p, rollout.top_k, log_probs=True
        )
        self.errors = ErrorWatch(args.reward.max_error_rate)
        self._has_clipped = self._has_cut_most = self._has_filled_most = False

    def start(self, trainer: PluginTrainer) -> None:
        from c3.training.team_credit import TeamCredit

        self.trainer = trainer
        engines = {role: trainer.learners[policy].engine for role, policy in self.method.policy_of_role.items()}
        self.sampler = self._training_sampler = TokenSampler(trainer.tokenizer, engines, self.args.data.max_len)
        if tokens := self.args.rollout.carry_after_tokens:
            self._training_sampler = PausingSampler(trainer.tokenizer, engines, self.args.data.max_len, tokens)
        self.services = self._episode_services.open(repeatable=self._is_repeatable(), frozen=trainer.frozen)
        budget = math.prod(self.method.fanout) if self.team.is_multi_turn else None
        self.team_credit = TeamCredit(trainer, self.method.algorithm, budget)
        self.pooling = Pooling(self.args, self.team) if self.method.is_pooled else None
        self.ledger = StepFile(trainer.run_dir / "budget_ledger.jsonl")
        self.answers_dir = trainer.run_dir / Path(self.args.eval.dump_path or "eval").expanduser()

    def _is_repeatable(self) -> bool:
        """Waiting for the slowest tool buys nothing where a run would not repeat anyway."""
        args = self.args
        if args.rollout.admission == "auto":
            return bool(args.device == "cpu" and not args.train.async_enable)
        return bool(args.rollout.admission == "repeatable")

    def datasets(self, prompts: list[Any], epoch: int) -> list[Any]:
        return epoch_prompts(self.data, self.args, epoch)

    def rollouts(self, groups: list[Group], prompts: Sequence[Any], seed: int) -> list[Group]:
        from c3.training.experiences import tree_group

        self._episode_services.drop_prefixes()
        fanouts = self.pooling.fanouts(len(prompts), seed) if self.pooling and self.method.is_adaptive else ()
        trees = grow_trees(
            prompts,
            self.team,
            self.method.fanout,
            self._training_sampler,
            self.scorer,
            self.sampling,
            seed,
            self.services,
            fanouts=fanouts,
            paused=[group.source for group in groups],
        )
        verdicts = (verdict for tree in trees if not tree.paused for verdict in tree.verdicts)
        self.errors.add(verdicts, math.prod(self.method.fanout))
        usual = self.sampling.temperature
        own = {r.name: r.temperature for r in self.team.trained if r.temperature and r.temperature != usual}
        return [tree_group(tree, self.method.policy_of_role, own) for tree in trees]

    def rewards(self, batch: Batch) -> None:
        environment = self.task.environment
        weight = environment.diversity_bonus if "diversity_bonus" in environment.model_fields_set else None
        for group in batch.groups:
            tree = group.source
            if rewards := with_group_rewards(tree.question.verifiers, judged_group(tree), weight):
                for leaf, reward in zip(tree.leaves, rewards, strict=True):
                    if reward is not None:
                        group.rows[leaf.id].rewards.fill_(reward)

    def advantages(self, batch: Batch) -> None:
        from c3.training.experiences import copy_credits_to_tokens, leaf_rewards, outcome, single_agent_credits

        for group in batch.groups:  # Not in `rewards`, since other plugins' rewards come first.
            shapings = shape_lengths(group, self.team, self.args)
            if self.args.algo.advantage.normalize_each_reward:
                normalise_each_reward(group, shapings)
        learners = self.trainer.learners
        if self.method.algorithm in TEAM_ALGORITHMS:
            outcomes = [outcome(group, learners, self.args.reward.clip_range) for group in batch.groups]
            credits, figures = (self.pooling or self.team_credit).assign(outcomes, batch.step)
            copy_credits_to_tokens(batch.groups, credits)
            batch.metrics |= figures
            self._report_clipping(batch, map(leaf_rewards, batch.groups))
        else:
            (learner,) = learners.values()
            by_episode, credits = single_agent_credits(batch.groups, self.method.algorithm, learner)
            self._report_clipping(batch, by_episode)
        masking = {role.name for role in self.team.roles if role.mask_truncated}
        for group, own in zip(batch.groups, credits, strict=True):
            for row, node, credit in zip(group.rows, group.source.nodes, own, strict=True):
                node.credit = credit if node.role in self.method.policy_of_role else None
                if node.truncated and node.role in masking:
                    node.credit = row.advantages = None

    def _report_clipping(self, batch: Batch, groups: Iterable[Sequence[float | None]]) -> None:
        """Takes what the estimator clips: a team's rewards, or one agent's after their baseline is subtracted."""
        low, high = self.args.reward.clip_range
        rewards = [reward for group in groups for reward in group if reward is not None]
        if clipped := [reward for reward in rewards if reward < low or reward > high]:
            batch.metrics["reward_clipped_rate"] = len(clipped) / len(rewards)
            if not self._has_clipped:
                self.trainer.terminal.warn(
                    f"step {batch.step}: {len(clipped)} of {len(rewards)} rewards, such as {clipped[0]:.4g}, are "
                    f"clipped to reward.clip_range ({low:g} to {high:g}), where they all count alike. "
                    "Widen the range or scale the reward."
                )
            self._has_clipped = True

    def evaluate(self, step: int) -> dict[str, float]:
        if not self.data.eval or (step == 0 and not self.args.eval.at_start):
            return {}
        self.answers_dir.mkdir(parents=True, exist_ok=True)
        self._episode_services.drop_prefixes()
        return evaluate(
            self.data.eval,
            self.team,
            self.sampler,
            self.scorer,
            sampling=replace(self.sampling, temperature=self.args.eval.temperature),
            services=self.services,
            n=self.args.eval.n_samples_per_prompt,
            seed=self.args.train.seed,
            answers=self.answers_dir / f"step_{step:06d}.jsonl",
        )

    def log(self, step: int, metrics: dict[str, float], batch: Batch | None) -> None:
        if batch is None:
            self.ledger.keep_through(0)
            return
        # Filtered groups count too: the curve shows how the policy does, not what was kept.
        trees = [group.source for group in (*batch.groups, *batch.discarded)]
        metrics |= rollout_metrics(trees, [role.name for role in self.team.roles if role.agent])
        metrics |= episode_metrics(trees) if self.team.is_multi_turn else {}
        self._report_truncation(step, metrics.get("truncated_rate", 0), metrics.get("thinking_cut_rate", 0))
        if (full := metrics.get("episode/end/max_len", 0)) >= _MOSTLY_FULL and not self._has_filled_most:
            self._has_filled_most = True
            self.trainer.terminal.warn(
                f"step {step}: {full:.0%} of the episodes ended because they filled data.max_len"
            )
        method = self.method
        if step > self.args.critic.freezing_steps + 1:
            self.ledger.append(
                ledger_entry(
                    trees,
                    step=step,
                    epoch=batch.epoch,
                    algorithm=method.algorithm,
                    roles=self.team.names,
                    fanout=mode(tree.fanout for tree in trees) if method.is_adaptive else method.fanout,
                )
            )
        if self.args.logger.rollout_steps and step % self.args.logger.rollout_steps == 0:
            file = self.trainer.run_dir / "rollouts" / f"step_{step:06d}.jsonl"
            file.parent.mkdir(exist_ok=True)
            file.write_text("".join(json.dumps(tree.to_json()) + "\n" for tree in trees))

    def _report_truncation(self, step: int, rate: float, thinking_rate: float) -> None:
        """A thinking model under a short limit never reaches its answer, and would only learn to hurry."""
        if max(rate, thinking_rate) >= _MOSTLY_CUT and not self._has_cut_most:
            self._has_cut_most = True
            limit = "rollout.max_new_tokens" if self.args.rollout.max_new_tokens else "data.max_len"
            unanswered = f", and {thinking_rate:.0%} ended while thinking, with no answer" if thinking_rate else ""
            self.trainer.terminal.warn(f"step {step}: {rate:.0%} of the responses were cut off at {limit}{unanswered}")

    def state_dict(self) -> dict[str, Any]:
        return {"q_offset": self.team_credit.q_offset} | (
            {"evidence": self.pooling.state_dict()} if self.pooling else {}
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.team_credit.q_offset = state["q_offset"]
        if self.pooling and "evidence" in state:
            self.pooling.load_state_dict(state["evidence"])
        self.ledger.keep_through(self.trainer.step)

    def close(self) -> None:
        self._episode_services.close()
        self.scorer.close()
