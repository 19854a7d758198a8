"""Learns which prompts give no signal, so that they are drawn less often."""

from __future__ import annotations

from openrlhf.trainer.ppo_utils.dynamic_filtering import MARGIN, Scores

MOST_HALVINGS = 3
"""Every prompt keeps a chance of 1 in 8, since a question that is too hard now may not be so later."""

History = dict[str, int]
"""By prompt: how many of its last groups in a row had no signal. The others are absent."""


def prompt_key(prompt: object) -> str:
    """Epochs are shuffled, so a prompt is known by its `id`. A plugin's prompt may be its own."""
    return str(getattr(prompt, "id", prompt))


def chance_of(history: History, prompt: object) -> float:
    return 0.5 ** history.get(prompt_key(prompt), 0)


def observe(history: History, prompt: object, scores: Scores) -> None:
    """Fewer than two verdicts say nothing of a prompt, so a verifier's fault is not held against it."""
    key, known = prompt_key(prompt), [score for score in scores if score is not None]
    if len(known) < 2:
        return
    if max(known) - min(known) > MARGIN:
        history.pop(key, None)
    else:
        history[key] = min(history.get(key, 0) + 1, MOST_HALVINGS)
