"""Turns the rows of one set into checked questions."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from c3.data.columns import known_name
from c3.data.judges import Judges
from c3.data.names import PROMPT_COLUMNS
from c3.data.question import Question
from c3.data.row_posing import pose_row
from c3.data.sources import Source
from c3.errors import InputError
from c3.tasks.schema import DatasetSpec
from c3.verifiers.registry import reward_label


@dataclass
class PosedSet:
    questions: list[Question] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def pose_set(
    name: str, source: Source, spec: DatasetSpec, judges: Judges, columns: Mapping[str, str], system_prompt: str | None
) -> PosedSet:
    """Every row passes its verifiers' checks, or the error names its file, row and field."""
    of_set = judges.for_set(spec, source.verifier)
    # A column that the user maps to a prompt's name wins over those that happen to have one.
    order = sorted(PROMPT_COLUMNS, key=lambda column: column not in map(known_name, columns))
    posed = PosedSet()
    invalid: list[InputError] = []
    choices: Counter[tuple[str, ...]] = Counter()
    for position, (file, number, row) in enumerate(islice(source.rows, spec.limit), 1):
        try:
            messages, verifiers, present = pose_row(row, order, judges, of_set, is_generated=bool(source.verifier))
        except InputError as error:
            if not spec.skip_invalid:
                raise error.at(file, number) from None
            invalid.append(error.at(file, number))
            continue
        if system_prompt and messages[0]["role"] != "system":
            messages = [{"role": "system", "content": system_prompt}, *messages]
        choices[tuple(present)] += 1
        posed.questions.append(Question(f"{name}:{position}", name, messages, row, verifiers))
    if invalid and not posed.questions:
        raise invalid[0]
    if invalid:
        posed.warnings.append(f"{len(invalid)} invalid rows of '{name}' are left out. The first: {invalid[0]}")
    if of_set and all(question.verifiers is not of_set for question in posed.questions):
        unused = " and ".join(map(reward_label, of_set))
        posed.warnings.append(f"{unused} judges no row of '{name}', since each names another in its 'verifier' column")
    for present_columns, count in choices.items():
        if len(present_columns) > 1 and present_columns[0] not in map(known_name, columns):
            used, unused = present_columns[:2]
            posed.warnings.append(
                f"{count} rows of '{name}' have both '{used}' and '{unused}'; the prompt is '{used}' alone. "
                f"For the other, set `columns: {{prompt: {unused}}}`"
            )
    return posed


def rows_digest(questions: list[Question]) -> str:
    """The SHA-256 of rows that no single file holds."""
    digest = hashlib.sha256()
    for question in questions:
        digest.update(json.dumps(question.row, sort_keys=True).encode() + b"\n")
    return digest.hexdigest()
