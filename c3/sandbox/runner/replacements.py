"""What a test replaces in a library, to feed the answer or catch its output, is replaced on the answer's side too."""

from __future__ import annotations

import builtins
import contextlib
import sys
from collections.abc import Sequence

_STREAMS = {"stdin": sys, "stdout": sys, "stderr": sys, "input": builtins, "print": builtins}


class Replacements:
    """The standard streams by their own names, and further targets by their paths, such as `time.sleep`."""

    def __init__(self) -> None:
        self._owners: dict[str, object] = dict(_STREAMS)
        self.originals = self.present()

    def watch(self, paths: Sequence[str]) -> None:
        for path in paths:
            owner, _, name = path.rpartition(".")
            with contextlib.suppress(ImportError, AttributeError, ValueError):  # The test's own patch will say so.
                found = __import__("pkgutil").resolve_name(owner)
                if _STREAMS.get(name) is not found:
                    self.originals[path], self._owners[path] = getattr(found, name), found

    def present(self) -> dict[str, object]:
        return {path: getattr(owner, path.rpartition(".")[2], None) for path, owner in self._owners.items()}

    def replace(self, path: str, value: object) -> None:
        """None puts the original back."""
        setattr(self._owners[path], path.rpartition(".")[2], self.originals[path] if value is None else value)
