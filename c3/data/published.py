"""What verl's and open-instruct's rows say about how they are judged."""

from __future__ import annotations


def with_ground_truth(row: dict[str, object]) -> dict[str, object]:
    """verl keeps it under `reward_model`."""
    inner = row.get("reward_model")
    if isinstance(inner, dict) and inner.get("ground_truth") is not None:
        row.setdefault("ground_truth", inner["ground_truth"])
    return row
