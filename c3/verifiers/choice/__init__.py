"""Multiple choice."""

from c3.verifiers.choice.verifier import ChoiceVerifier

__all__ = ["ChoiceVerifier"]
