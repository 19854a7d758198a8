"""A learned reward model as a verifier."""

from c3.verifiers.reward_model.verifier import RewardModelVerifier

__all__ = ["RewardModelVerifier"]
