"""Small data sets of our own, each in the shape of a published one. The modules `shapes_*` list them as `SHAPES`."""

import json
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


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


def save_rows(rows, file):
    """As the set's publishers store it."""
    if file.suffix == ".parquet":
        columns = dict.fromkeys(name for row in rows for name in row)
        pq.write_table(pa.table({name: [row.get(name) for row in rows] for name in columns}), file)
    else:
        file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return file


def all_shapes():
    modules = sorted(path.stem for path in Path(__file__).parent.glob("shapes_*.py"))
    return [shape for module in modules for shape in import_module(f"support.{module}").SHAPES]
