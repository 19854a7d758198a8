"""The exact bias and variance of each credit estimator, from every batch that a small game can give.

A planner picks one of two plans, and an actor who sees the plan picks one of two actions. A batch has two questions,
of which the second pays half as much.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from c3.credit.allocation import PROBES, best_fanout, probes
from c3.credit.components import Components, Judged
from c3.credit.counterfactual import c3_credit
from c3.credit.magrpo import magrpo_credit
from c3.credit.mappo import mappo_credit
from c3.credit.pooled import pooled_credit, scaled_by_difficulty
from c3.credit.shape import Credits
from c3.mas.fanout import Fanout

Payoff = tuple[tuple[float, float], tuple[float, float]]
Vector = NDArray[np.float64]
GAMES: dict[str, Payoff] = {
    "The plan matters most": ((0.0, 0.2), (0.8, 1.0)),
    "The action matters most": ((0.0, 0.8), (0.2, 1.0)),
    "Both must be right": ((0.0, 0.0), (0.0, 1.0)),
}
LOGITS = np.array([0.3, -0.5, 0.8])  # for plan 1; for action 1 after plan 0; for action 1 after plan 1
PAYS = (1.0, 0.5)
TOKENS = (3, 1)


@dataclass(frozen=True)
class Drawn(Judged):
    scores: Vector
    """For each node, the gradient of its log-probability."""
    values: Sequence[float]
    """For each node, the exact value of the state before it."""


class Estimator(NamedTuple):
    fanouts: Mapping[Fanout, float]
    """With the chance of each."""
    credit: Callable[[Sequence[Drawn]], Sequence[Credits]]


class Moments(NamedTuple):
    mean: Vector
    variance: Vector
    tokens: float
    """Sampled for a question, on average."""


def _chances(logit: float) -> Vector:
    return np.array([1, math.exp(logit)]) / (1 + math.exp(logit))


def _plan_values(payoff: Payoff, logits: Vector = LOGITS) -> Vector:
    return np.array([_chances(logits[1 + plan]) @ payoff[plan] for plan in (0, 1)])


def exact_gradient(payoff: Payoff) -> Vector:
    """By central differences, so it shares nothing with the estimators."""

    def expected(logits: Vector) -> float:
        return float(np.mean(PAYS) * _chances(logits[0]) @ _plan_values(payoff, logits))

    return np.array([(expected(LOGITS + step) - expected(LOGITS - step)) / 2e-5 for step in 1e-5 * np.eye(3)])


def exact_components(payoff: Payoff) -> Components:
    plans, values, pays = _chances(LOGITS[0]), _plan_values(payoff), np.array(PAYS)
    within = [_chances(LOGITS[1 + plan]) @ (payoff[plan] - values[plan]) ** 2 for plan in (0, 1)]
    signal = np.mean(pays**2) * np.array([plans @ (values - plans @ values) ** 2, plans @ within])
    question = float(np.var(pays * (plans @ values), ddof=1))
    total = question + signal.sum()
    return Components(question / total, tuple(signal / total), TOKENS)


def _multisets(chances: Sequence[float], size: int) -> Iterator[tuple[float, tuple[int, ...]]]:
    """The order of siblings changes no estimate."""
    for picks in itertools.combinations_with_replacement(range(len(chances)), size):
        orders = math.factorial(size) / math.prod(map(math.factorial, Counter(picks).values()))
        yield orders * math.prod(chances[pick] for pick in picks), picks


def every_tree(payoff: Payoff, pay: float, fanout: Fanout) -> Iterator[tuple[float, Drawn]]:
    first, values = _chances(LOGITS[0]), pay * _plan_values(payoff)
    subtrees = [
        (first[plan] * chance, plan, moves)
        for plan in (0, 1)
        for chance, moves in _multisets(_chances(LOGITS[1 + plan]).tolist(), fanout[1])
    ]
    for chance, picks in _multisets([own for own, _, _ in subtrees], fanout[0]):
        plans = [subtrees[pick][1] for pick in picks]
        moves = [(parent, move) for parent, pick in enumerate(picks) for move in subtrees[pick][2]]
        choices = [(0, plan) for plan in plans] + [(1 + plans[parent], move) for parent, move in moves]
        decisions = [min(logit, 1) for logit, _ in choices]
        yield (
            chance,
            Drawn(
                shape=[*(None for _ in plans), *(parent for parent, _ in moves)],
                returns=[pay * payoff[plans[parent]][move] for parent, move in moves],
                decisions=decisions,
                fanout=fanout,
                tokens=[TOKENS[decision] for decision in decisions],
                scores=np.array([np.eye(3)[at] * (choice - _chances(LOGITS[at])[1]) for at, choice in choices]),
                values=[*(float(first @ values) for _ in plans), *(values[plans[parent]] for parent, _ in moves)],
            ),
        )


def moments(payoff: Payoff, estimator: Estimator) -> Moments:
    """Of the gradient that sums over a batch's messages and divides by its episodes."""
    questions = [
        [
            (share * chance, tree)
            for fanout, share in estimator.fanouts.items()
            for chance, tree in every_tree(payoff, pay, fanout)
        ]
        for pay in PAYS
    ]
    weights, gradients = [], []
    for drawn in itertools.product(*questions):
        batch = [tree for _, tree in drawn]
        parts = [np.array(own) @ tree.scores for own, tree in zip(estimator.credit(batch), batch, strict=True)]
        weights.append(math.prod(chance for chance, _ in drawn))
        gradients.append(sum(parts) / sum(len(tree.returns) for tree in batch))
    assert math.isclose(math.fsum(weights), 1)
    mean = np.average(gradients, axis=0, weights=weights)
    variance = np.average((gradients - mean) ** 2, axis=0, weights=weights)
    return Moments(mean, variance, sum(chance * sum(tree.tokens) for chance, tree in questions[0]))


def estimators(payoff: Payoff, budget: int) -> dict[str, Estimator]:
    """Those with a dagger are unbiased. The others are the trainer's defaults."""

    def by_tree(fanout: Fanout, credit: Callable[..., Credits], **options: object) -> Estimator:
        return Estimator({fanout: 1}, lambda batch: [credit(tree.shape, tree.returns, **options) for tree in batch])

    def mappo(batch: Sequence[Drawn]) -> list[Credits]:
        shapes, returns, values = zip(*((tree.shape, tree.returns, tree.values) for tree in batch), strict=True)
        return mappo_credit(shapes, returns, values, standardise=False)[0]

    components, alone, half = exact_components(payoff), (budget, 1), budget // 2
    auto = dict.fromkeys(probes(budget, 2), PROBES / 2)
    favoured = best_fanout(components, budget)
    auto[favoured] = auto.get(favoured, 0) + 1 - PROBES
    pooled = functools.partial(pooled_credit, components=components)
    return {
        "MAGRPO†": by_tree(alone, magrpo_credit, baseline="rloo", standardise=False),
        "MAGRPO": by_tree(alone, magrpo_credit),
        "MAPPO† with an exact critic": Estimator({alone: 1}, mappo),
        f"C3† `2,{half}`": by_tree((2, half), c3_credit, standardise=False, budget=budget),
        f"C3† `{half},2`": by_tree((half, 2), c3_credit, standardise=False, budget=budget),
        f"C3 `2,{half}`": by_tree((2, half), c3_credit),
        f"Pooled† `2,{half}`": Estimator({(2, half): 1}, pooled),
        "Pooled† `auto`": Estimator(auto, pooled),
        "Pooled `auto`": Estimator(auto, lambda batch: scaled_by_difficulty(batch, components, pooled(batch))),
    }


def main() -> None:
    """Each cell has the bias, and the variance at equal verifier calls and at equal tokens, as shares of MAGRPO†'s."""
    cells: dict[str, list[str]] = {}
    for payoff in GAMES.values():
        exact, found = (
            exact_gradient(payoff),
            {name: moments(payoff, own) for name, own in estimators(payoff, 8).items()},
        )
        for name, (mean, variance, tokens) in found.items():
            scale = exact @ exact / (mean @ exact)  # One factor on the whole gradient is only a learning rate.
            bias = np.linalg.norm(scale * mean - exact) / np.linalg.norm(exact)
            relative = scale**2 * variance.sum() / found["MAGRPO†"].variance.sum()
            at_equal_tokens = relative * tokens / found["MAGRPO†"].tokens
            cells.setdefault(name, []).append(
                f"{0 if bias < 1e-9 else f'{bias:.1%}'} / {relative:.2f} / {at_equal_tokens:.2f}"
            )
    print(f"| Estimator | {' | '.join(GAMES)} |\n|---{'|--:' * len(GAMES)}|")
    for name, row in cells.items():
        print(f"| {name} | {' | '.join(row)} |")


if __name__ == "__main__":
    main()
