"""Asks a question's verifiers for the columns, metrics and group rewards that they declare. It runs in the driver."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real

from c3.errors import InputError
from c3.verifiers.base import FOLLOWED, Row, Verifier, VerifierSpec
from c3.verifiers.groups import JudgedGroup, Mean, Phase, Share
from c3.verifiers.ifeval.metrics import saved_instructions
from c3.verifiers.registry import build_verifier

Specs = Sequence[VerifierSpec]


def saved_columns(specs: Specs, row: Row) -> dict[str, object]:
    return {name: value for spec in specs for name, value in build_verifier(spec).saved_columns(row).items()}


def declared_metrics(groups: Iterable[tuple[Specs, JudgedGroup]], phase: Phase) -> dict[str, float | Mean | Share]:
    """Verifiers that share one `metrics` method, and so its names, are asked once about all their questions."""
    asked: dict[object, tuple[Verifier, list[JudgedGroup]]] = {}
    for specs, group in groups:
        for method, verifier in {_method(each, "metrics"): each for each in map(build_verifier, specs)}.items():
            asked.setdefault(method, (verifier, []))[1].append(group)
    found: dict[str, float | Mean | Share] = {}
    for verifier, own in asked.values():
        for name, figure in verifier.metrics(own, phase).items():
            parts = figure if isinstance(figure, Mean | Share) else [[figure]]
            _require_finite(verifier, f"metric '{name}'", [number for part in parts for number in part])
            if not isinstance(figure, Mean | Share):
                found[name] = figure if isinstance(figure, int) else float(figure)
            elif len(figure.numbers) if isinstance(figure, Mean) else sum(figure.trials):  # Else it is absent, not 0.
                found[name] = figure
    return found


def has_group_rewards(spec: VerifierSpec) -> bool:
    return _method(build_verifier(spec), "group_rewards") is not Verifier.group_rewards


def with_group_rewards(specs: Specs, group: JudgedGroup, weight: float | None = None) -> list[float | None] | None:
    """The group's rewards with what its verifiers add, or None if they add nothing. `weight` replaces their own."""
    rewards = None
    for verifier in {_method(each, "group_rewards"): each for each in map(build_verifier, specs)}.values():
        scale = verifier.group_weight if weight is None else weight
        if scale and (added := verifier.group_rewards(group)) is not None:
            _require_finite(verifier, "group reward", added)
            if len(added) != len(group.verdicts):
                raise _mistake(verifier, f"{len(added)} group rewards for {len(group.verdicts)} episodes")
            pairs = zip(rewards or [verdict.reward for verdict in group.verdicts], added, strict=True)
            rewards = [None if reward is None else reward + scale * float(more) for reward, more in pairs]
    return rewards


def instructions_followed(columns: Mapping[str, object], info: Mapping[str, object]) -> list[tuple[str, bool]]:
    """From a saved question and verdict. A report builds no verifier, as that could run a user's code."""
    if isinstance(followed := info.get(FOLLOWED), Mapping):
        return [(str(name), bool(value)) for name, value in followed.items()]
    return saved_instructions(columns, info)


def _method(verifier: Verifier, name: str) -> object:
    method = getattr(verifier, name)
    return getattr(method, "__func__", method)


def _require_finite(verifier: Verifier, what: str, numbers: Iterable[object]) -> None:
    for number in numbers:
        if not isinstance(number, Real) or not math.isfinite(number):
            raise _mistake(verifier, f"{number!r:.80} as a {what}, which must be a finite number")


def _mistake(verifier: Verifier, given: str) -> InputError:
    return InputError(f"{type(verifier).__name__} gave {given}", field="verifier")
