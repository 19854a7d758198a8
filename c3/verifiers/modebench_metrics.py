"""ModeBench's metrics over groups of verdicts, one group a prompt, and a reward for rare modes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

from c3.verifiers.base import Verdict
from c3.verifiers.groups import Mean, Metrics


def modebench_metrics(groups: Iterable[Sequence[Verdict]]) -> dict[str, float]:
    """`accuracy`, `pass@K`, `distinct@K`, `pcmd` and its support `pcmd_prompts`; K is a group's size.

    Groups of other verifiers are passed over, and so are groups with an `error`, whose K would be smaller.
    `pcmd` is absent unless some prompt has two correct answers. ModeBench reports it from 30 such prompts.
    """
    complete = [group for group in groups if group and all("canonical_key" in verdict.info for verdict in group)]
    if not complete:
        return {}
    from modebench import mode_diversity

    counted = [(len(group), _mode_counts(group)) for group in complete]
    metrics = {"accuracy": fmean(modes.total() / size for size, modes in counted)}
    for k in sorted({size for size, _ in counted}):
        metrics[f"pass@{k}"] = fmean(bool(modes) for size, modes in counted if size == k)
        metrics[f"distinct@{k}"] = fmean(len(modes) for size, modes in counted if size == k)
    diversities = [value for _, modes in counted if (value := mode_diversity(modes)) is not None]
    if diversities:
        metrics["pcmd"] = fmean(diversities)
    return {**metrics, "pcmd_prompts": len(diversities)}


def diversity_metrics(groups: Iterable[Sequence[Verdict]]) -> Metrics:
    """`distinct@K`, `pcmd` and `pcmd_prompts` prompt by prompt, so that an evaluation can give intervals."""
    numbers: dict[str, list[float]] = {}
    for group in groups:
        for name, value in modebench_metrics([group]).items():
            if name.startswith("distinct@") or name == "pcmd":
                numbers.setdefault(name, []).append(value)
    means = {name: Mean(values) for name, values in numbers.items()}
    return {**means, "pcmd_prompts": len(numbers.get("pcmd", ()))} if numbers else {}


def rarities(verdicts: Sequence[Verdict]) -> list[float]:
    """For each correct answer of a group, the share of the other correct ones that differ from it; else 0.

    They average to the group's PCMD, and as a bonus they never put a correct answer below a wrong one.
    """
    modes = _mode_counts(verdicts)
    others = modes.total() - 1
    keys = [verdict.info.get("canonical_key") for verdict in verdicts]
    return [(modes.total() - modes[key]) / others if key and others else 0.0 for key in keys]


def _mode_counts(verdicts: Sequence[Verdict]) -> Counter[str]:
    return Counter(mode for verdict in verdicts if (mode := verdict.info.get("canonical_key")))
