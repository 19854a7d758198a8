"""What pooled credit carries from step to step: the evidence on each decision, and the fan-out that it favours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from c3.credit.allocation import draw_fanouts
from c3.credit.components import Evidence, Judged
from c3.credit.pooled import pooled_credit, scaled_by_difficulty
from c3.credit.shape import Credits, Rewards, leaves, path_to, tied
from c3.mas.fanout import Fanout
from c3.mas.team import Team
from openrlhf.settings import Settings

if TYPE_CHECKING:
    from c3.training.team_credit import Outcome


class Pooling:
    def __init__(self, args: Settings, team: Team) -> None:
        self._args, self._team = args, team
        self._evidence = Evidence.none(len(team.decisions))

    def fanouts(self, trees: int, seed: int) -> list[Fanout]:
        budget = self._args.rollout.n_samples_per_prompt
        return draw_fanouts(self._evidence.components(), budget, trees, seed, self._team.untrained_decisions)

    def assign(self, outcomes: Sequence[Outcome], step: int) -> tuple[list[Credits], dict[str, float]]:
        """The credits, which rest on earlier steps' evidence alone, and the shares of signal with this step's added."""
        batch = [Judged.of(outcome.tree, self._team, _returns(outcome)) for outcome in outcomes]
        components = self._evidence.components()
        credits = pooled_credit(batch, components)
        if not self._args.algo.advantage.no_std_norm:
            # Where rewards tie, the returns differ only by noise in the KL, which must not grow to unit size.
            is_noise = tied([reward for outcome in outcomes for reward in outcome.rewards if reward is not None])
            credits = credits if is_noise else scaled_by_difficulty(batch, components, credits)
        self._evidence = self._evidence.after(batch)
        shares = zip(self._team.decisions, self._evidence.components().signal, strict=True)
        return credits, {f"signal/{name}": share for (name, _), share in shares}

    def state_dict(self) -> dict[str, object]:
        return asdict(self._evidence)

    def load_state_dict(self, state: object) -> None:
        self._evidence = TypeAdapter(Evidence).validate_python(state)


def _returns(outcome: Outcome) -> Rewards:
    shape = outcome.tree.parents
    return [
        None if reward is None else reward - sum(outcome.penalties[node] for node in path_to(shape, leaf))
        for leaf, reward in zip(leaves(shape), outcome.rewards, strict=True)
    ]
