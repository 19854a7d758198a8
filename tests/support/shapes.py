"""Small data sets of our own, each in the shape of a published one. The modules `shapes_*` list them as `SHAPES`."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shape:
    name: str
    verifiers: set[str]
    rows: list[dict]
    """At least four, with short and different prompts, and with the published columns and types."""
    right: list[str]
    """For each row, a response that earns 1."""
    wrong: list[str]
    """For each row, a plausible response that earns 0."""
    suffix: str = ".jsonl"
    """Or .parquet."""
    shown: tuple[str, ...] = ()
    """Text that the first row's prompt must hold."""
    hidden: tuple[str, ...] = ()
    """Text that it must not hold."""
