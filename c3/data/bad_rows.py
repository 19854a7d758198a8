"""Collects the bad rows of one pass, so that a user mends them all at once."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from types import TracebackType
from typing import Self

from c3.errors import InputError

_MOST_CAUSES = 12
_MOST_SPANS = 40
_LONGEST_MESSAGE = 400
# What differs between rows that fail for one reason: a quoted value, a number, the value after "not".
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\d+|, not .*|Did you mean.*""", re.DOTALL)


@dataclass
class _Cause:
    first: InputError
    count: int = 0
    spans: list[list[int]] = field(default_factory=list)
    """The first and last row of each run of rows."""

    def add(self, row: int) -> None:
        self.count += 1
        if self.spans and self.spans[-1][1] == row - 1:
            self.spans[-1][1] = row
        elif len(self.spans) < _MOST_SPANS:
            self.spans.append([row, row])

    def line(self, with_file: bool) -> str:
        rows = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in self.spans)
        if unnamed := self.count - sum(last - first + 1 for first, last in self.spans):
            rows += f" and {unnamed:,} more"
        place = [self.first.file if with_file else None, f"rows {rows}" if self.count > 1 else f"row {rows}"]
        place.append(self.first.field and f"field '{self.first.field:.80}'")
        example = f" (as in row {self.first.row})" if self.count > 1 else ""
        return f"  {', '.join(filter(None, place))}: {_cut(self.first.message)}{example}"


class BadRows:
    """Rows' errors, grouped by file, field and cause. Memory and output stay small however many there are.

    As a context manager it raises them at its end, together with any `InputError` that stopped the reading.
    """

    def __init__(self) -> None:
        self._causes: dict[tuple[str | None, str, str], _Cause] = {}
        self._count = 0

    def add(self, error: InputError) -> None:
        """`error` names its row."""
        assert error.row is not None
        self._count += 1
        key = error.file, re.sub(r"\d+", "", error.field or ""), _PARTICULARS.sub("", _cut(error.message))
        if key not in self._causes and len(self._causes) < _MOST_CAUSES:
            self._causes[key] = _Cause(error)
        if key in self._causes:
            self._causes[key].add(error.row)

    def __len__(self) -> int:
        return self._count

    def summary(self) -> str:
        """A line for each cause."""
        causes = self._causes.values()
        lines = [cause.line(with_file=len({cause.first.file for cause in causes}) > 1) for cause in causes]
        if others := self._count - sum(cause.count for cause in causes):
            lines.append(f"  and {others:,} more rows, with other causes or in other files")
        return "\n".join(lines)

    @property
    def first(self) -> InputError:
        errors = [cause.first for cause in self._causes.values()]
        return min((error for error in errors if error.file == errors[0].file), key=lambda error: error.row or 0)

    def error(self, stopped_by: InputError | None = None) -> InputError:
        """The first row's own error, followed by all the others."""
        first, lines = self.first, [self.first.message]
        if self._count > 1:
            lines += [f"In all, {self._count:,} rows are bad:", self.summary()]
        if stopped_by:
            lines.append(f"Reading stopped early: {stopped_by}")
        return InputError("\n".join(lines), file=first.file, row=first.row, field=first.field)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        if self._count and (error is None or isinstance(error, InputError)):
            raise self.error(error) from None


def _cut(message: str) -> str:
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:_LONGEST_MESSAGE]}..."
