"""The errors that a user is meant to read. Anything else is a bug and keeps its traceback."""

from __future__ import annotations

import difflib
import errno
from collections.abc import Iterable
from os import PathLike


class C3Error(Exception):
    """A failure that is fully explained by its message."""


class InputError(C3Error, ValueError):
    """A mistake in a user's file, row or flag. Rows count from 1."""

    def __init__(
        self,
        message: str,
        *,
        file: str | PathLike[str] | None = None,
        row: int | None = None,
        field: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.file = None if file is None else str(file)
        self.row = row
        self.field = field

    def at(self, file: str | PathLike[str] | None, row: int | None = None) -> InputError:
        """The same error, placed by a caller that knows the file and the row."""
        return InputError(self.message, file=self.file or file, row=self.row or row, field=self.field)

    def __str__(self) -> str:
        place = [self.file, self.row and f"row {self.row}", self.field and f"field '{self.field}'"]
        where = ", ".join(part for part in place if part)
        return f"{where}: {self.message}" if where else self.message


class SetupError(C3Error):
    """This machine lacks something: a package, a key, isolation, a reachable server."""


class ProviderError(C3Error):
    """We or a provider failed while judging. It becomes an `error` verdict, never a score."""


class TransientError(ProviderError):
    """A failure that another attempt, or another server, may get past."""


class RateLimitError(TransientError):
    """The provider asks us to slow down, or its queue is full."""


def full_disk_message(error: OSError) -> str | None:
    """What to tell the user if this is a full disk or a spent quota, wherever it struck."""
    if error.errno not in (errno.ENOSPC, errno.EDQUOT):
        return None
    place = f" while writing {error.filename}" if error.filename else ""
    return f"the disk is full{place} ({error.strerror}). Free some space and run the same command again."


def nearest(name: str, valid: Iterable[str]) -> str:
    """A sentence that names the valid choice closest to `name`, or nothing if there is none."""
    choices = {choice.casefold(): choice for choice in valid}
    matches = difflib.get_close_matches(name.casefold(), choices, n=1, cutoff=0)
    return f"Did you mean '{choices[matches[0]]}'?" if matches else ""
