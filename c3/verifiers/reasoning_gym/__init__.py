"""The problems of reasoning-gym, which is an optional extra."""

from c3.verifiers.reasoning_gym.verifier import ReasoningGymVerifier

__all__ = ["ReasoningGymVerifier"]
