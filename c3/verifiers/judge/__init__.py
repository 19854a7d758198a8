"""A model behind an OpenAI-compatible endpoint grades a response against the row's rubric or reference."""

from c3.verifiers.judge.verifier import JudgeVerifier

__all__ = ["JudgeVerifier"]
