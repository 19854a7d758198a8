"""IFEval's four figures, and which instructions a saved answer followed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from c3.verifiers.groups import JudgedGroup, Metrics, Share
from c3.verifiers.ifeval.arguments import instruction_ids

SAVED_IDS = "instruction_ids"


def ifeval_metrics(groups: Sequence[JudgedGroup]) -> Metrics:
    """An answer that timed out has no results, and followed nothing. A server that is not ours gives none at all."""
    judged = [(group.row, verdict) for group in groups for verdict in group.verdicts if verdict.status != "error"]
    metrics = {}
    for mode in ("strict", "loose"):
        if any(mode in verdict.info for _, verdict in judged):
            followed = [verdict.info.get(mode) or [False] * len(instruction_ids(row)) for row, verdict in judged]
            metrics[f"{mode}_prompt"] = Share(list(map(all, followed)), [1] * len(followed))
            metrics[f"{mode}_instruction"] = Share(list(map(sum, followed)), list(map(len, followed)))
    return metrics


def saved_instructions(columns: Mapping[str, object], info: Mapping[str, object]) -> list[tuple[str, bool]]:
    """Each instruction, and whether it was followed strictly. A user's verifier may put anything under these keys."""
    names, results = columns.get(SAVED_IDS), info.get("strict")
    if not (isinstance(names, list) and isinstance(results, list)):
        return []
    return [(str(name), bool(followed)) for name, followed in zip(names, results, strict=False)]
