"""Proves that a weight sync reaches the engines, by changing the policy on purpose and changing it back."""

from __future__ import annotations

from statistics import fmean

from openrlhf.trainer.learner import Learner
from openrlhf.utils.errors import RunError

_PROBE = "The quick brown fox jumps over the lazy dog, and then it rests."
_LARGEST_GAP = 0.3
"""Nats a token. Rounding in bf16 gives a tenth of this."""


def check_weight_sync(learner: Learner) -> float:
    """Sync twice and return the mean gap in log-probs that is left.

    A real update can be smaller than the rounding between engine and trainer, so it would prove nothing.
    """
    probe = learner.tokenizer(_PROBE)["input_ids"]
    readings = []
    for change in ("distort_weights", "restore_weights"):
        learner.policy.run(change)
        trainer = learner.policy.run("prompt_log_probs", probe)[0]
        learner.broadcast_to_vllm()
        with learner.engine_awake():
            engines = learner.engine.run("prompt_log_probs", probe)
        readings.append((trainer, max(_gap(trainer, engine) for engine in engines)))
    (distorted, distorted_gap), (restored, gap) = readings
    moved = _gap(distorted, restored)
    if not (max(distorted_gap, gap) < moved / 2 and gap < _LARGEST_GAP):
        raise RunError(
            "the rollout engine does not follow the trainer: a test change moved the trainer's log-probs by "
            f"{moved:.3g} nats a token, and after the sync the engine's were off by {max(distorted_gap, gap):.3g}"
        )
    return gap


def _gap(first: list[float], second: list[float]) -> float:
    return fmean(abs(a - b) for a, b in zip(first, second, strict=True))
