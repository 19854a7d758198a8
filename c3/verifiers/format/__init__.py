"""The form of a response: its tags, a regular expression or a JSON Schema."""

from c3.verifiers.format.verifier import FormatVerifier

__all__ = ["FormatVerifier"]
