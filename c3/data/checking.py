"""Reads, poses and checks one batch of rows. It needs nothing from other batches, so any process can do it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple, cast

from c3.data.batches import Batch
from c3.data.columns import fold, known_name
from c3.data.judges import Judges, Specs
from c3.data.names import ANSWER_COLUMNS, PROMPT_COLUMNS
from c3.data.overlap import prompt_fingerprint
from c3.data.packing import Content, packed
from c3.data.prompts import prompt_columns
from c3.data.published import UnjudgeableRowError
from c3.data.readers import cleaned
from c3.data.row_posing import PosedRow, pose_row
from c3.data.table_rows import QuotingError
from c3.errors import InputError
from c3.tasks.schema import DatasetSpec

PLAIN_ROWS = 1000
"""A set's rows after these are packed."""


class Work(NamedTuple):
    batch: Batch
    start: int
    """The place of its first row in the set."""
    wanted: int
    """How many of its rows."""


@dataclass
class Checked:
    count: int
    rows: list[tuple[int, bytes | Content, Specs, bytes]] = field(default_factory=list)
    """Each good row's place in the set, content, verifiers and, if it is packed, fingerprint."""
    refused: list[InputError] = field(default_factory=list)
    skipped: list[InputError] = field(default_factory=list)
    unjudgeable: list[InputError] = field(default_factory=list)
    prompt_choices: Counter[tuple[str, ...]] = field(default_factory=Counter)
    notice: str | None = None


@dataclass(frozen=True)
class Checker:
    """All that decides how one set's rows are read and posed."""

    spec: DatasetSpec
    judges: Judges
    of_set: Specs
    columns: Mapping[str, str]
    system_prompt: str | None
    is_generated: bool
    needs_cleaning: bool

    @cached_property
    def mapped(self) -> dict[str, str]:
        """The file's column for each of our names that the user has mapped."""
        return {known_name(ours) or ours: theirs for ours, theirs in self.columns.items()}

    @cached_property
    def _order(self) -> list[str]:
        """A column that the user maps to a prompt's name wins over those that happen to have one."""
        return sorted(PROMPT_COLUMNS, key=lambda column: column not in self.mapped)

    def check(self, work: Work) -> Checked:
        batch = work.batch
        checked = Checked(work.wanted, notice=batch.notice and f"{batch.file}: {batch.notice}")
        for position, (number, raw) in enumerate(islice(batch.rows(), work.wanted), work.start):
            row = None
            try:
                row = self._row(raw)
                posed = self._pose(row)
            except UnjudgeableRowError as error:
                checked.unjudgeable.append(error.at(batch.file, number))
                continue
            except InputError as error:
                is_skipped = self.spec.skip_invalid and not isinstance(error, QuotingError)
                blamed = error if row is None else self._blamed(error, raw, row)
                (checked.skipped if is_skipped else checked.refused).append(blamed.at(batch.file, number))
                continue
            messages = posed.messages
            if self.system_prompt and messages[0]["role"] != "system":
                messages = [{"role": "system", "content": self.system_prompt}, *messages]
            if len(posed.prompt_columns) > 1:
                checked.prompt_choices[tuple(posed.prompt_columns)] += 1
            content = packed((messages, row)) if position > PLAIN_ROWS else (messages, row)
            mark = prompt_fingerprint(messages, row, posed.verifiers) if isinstance(content, bytes) else b""
            checked.rows.append((position, content, posed.verifiers, mark))
        return checked

    def _row(self, raw: object) -> dict[str, object]:
        if self.needs_cleaning:
            return cleaned(raw, self.columns, self.spec.json_columns)
        return cast("dict[str, object]", raw)

    def _pose(self, row: dict[str, object]) -> PosedRow:
        return pose_row(
            row, self._order, self.judges, self.of_set, is_generated=self.is_generated, system_prompt=self.system_prompt
        )

    def _blamed(self, error: InputError, raw: object, row: dict[str, object]) -> InputError:
        """The error under the file's own name for the column.

        A row without its answer looks like another kind of row, or falls back on a worked solution. So an empty answer
        takes the blame if the row would pass with one.
        """
        if self.needs_cleaning and error.field in (None, *ANSWER_COLUMNS) and prompt_columns(row):
            for ours, theirs in _empty_answers(raw):
                if ours not in row and self._passes({**row, ours: "1"}):
                    return InputError("the answer is empty; fill it in, or remove the row", field=theirs)
        if self.needs_cleaning and error.field in self.mapped and error.field:
            return InputError(error.message, file=error.file, row=error.row, field=self.mapped[error.field])
        return error

    def _passes(self, row: dict[str, object]) -> bool:
        try:
            self._pose(row)
        except InputError:
            return False
        return True


def _empty_answers(raw: object) -> Iterator[tuple[str, str]]:
    """Our name and the file's for each column of answers that is null, NaN or an empty cell."""
    for name, value in raw.items() if isinstance(raw, dict) else ():
        if fold(name) in ANSWER_COLUMNS and (value is None or value != value):
            yield fold(name), name
        elif name == "reward_model" and isinstance(value, dict) and value.get("ground_truth") is None:
            yield "ground_truth", "reward_model.ground_truth"
