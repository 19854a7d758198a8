"""A bound on rented machines that holds across this host's processes, as each verifier worker is one.

A slot is a locked file that says which machine belongs to it. So workers reuse each other's machines, and a killed
worker's machine is found by the next one to take its slot.
"""

from __future__ import annotations

import dataclasses
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from filelock import lock_descriptor, unlock_descriptor

from c3.errors import SetupError

_VERSION = 1
_POLL_SECONDS = 0.02


@dataclasses.dataclass(frozen=True)
class Lease:
    tag: str
    """Recorded before the machine is asked for, and set in its metadata, so that it is found if the reply is lost."""
    expires: float
    machine_id: str | None = None
    idle: bool = False


class Slot:
    """Held until `release`, or the death of the process."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.cancelled = False
        file.seek(0)
        text = file.read()
        self.lease = Lease(**json.loads(text)) if text else None

    def record(self, lease: Lease | None) -> None:
        self.lease = lease
        self._file.truncate(0)
        if lease is not None:
            self._file.write(json.dumps(vars(lease)))
        self._file.flush()

    def release(self) -> None:
        unlock_descriptor(self._file.fileno())
        self._file.close()


class Slots:
    def __init__(self, name: str, count: int) -> None:
        self._folder = Path(tempfile.gettempdir(), f"c3-machines-v{_VERSION}-{os.getuid()}")
        self._paths = [self._folder / f"{name}-{index}" for index in range(count)]

    def take(self) -> Slot:
        """Wait for a slot. The lowest free one is the likeliest to have a machine."""
        while (slot := next(self.free(), None)) is None:
            time.sleep(_POLL_SECONDS)
        return slot

    def free(self) -> Iterator[Slot]:
        """Take, one after another, the slots that nobody holds."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self._folder.lstat().st_uid != os.getuid():
            raise SetupError(f"{self._folder} belongs to another user; remove it, or set TMPDIR")
        for path in self._paths:
            file = path.open("a+")
            if lock_descriptor(file.fileno(), blocking=False):
                yield Slot(file)
            else:
                file.close()
