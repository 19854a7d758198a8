"""Keeps the files in the two sides' scratch folders the same, for tests that hand the answer a path."""

from __future__ import annotations

import os
import stat

_OWN_FILES = ("main.py", "test_solution.py", "requests", "replies")
_CODE = (".py", ".pyc", ".pth", ".so")
_FOLDER = True
_open = open  # A test may patch the built-in one.

Changes = dict[str, bytes | bool | None]
"""For each path, a file's content, True for a folder, or None for what is gone."""


class Folder:
    """Only plain files and folders cross. The trusted side takes no file that Python could import."""

    def __init__(self, trusted: bool) -> None:
        self._root, self._refused = os.getcwd(), _CODE if trusted else ()
        self._known: Changes = {}

    def changes(self) -> Changes:
        present = self._read("")
        changes: Changes = {path: None for path in reversed(self._known) if path not in present}
        changes |= {path: content for path, content in present.items() if self._known.get(path) != content}
        self._known = present
        return changes

    def apply(self, changes: Changes) -> None:
        for path, content in changes.items():
            target = f"{self._root}/{path}"
            parent, _, name = target.rpartition("/")
            if path in _OWN_FILES or name in ("", ".", "..") or os.path.realpath(parent) != parent:
                raise ValueError("not a path in the folder")
            if content is not None and name.endswith(self._refused):
                continue
            # A file is rewritten in place, since this side may hold it open.
            if os.path.islink(target) or (os.path.isfile(target) and not isinstance(content, bytes)):
                os.unlink(target)
            elif os.path.isdir(target) and content is not _FOLDER:
                __import__("shutil").rmtree(target)
            if content is _FOLDER:
                os.makedirs(target, 0o700, exist_ok=True)
            elif isinstance(content, bytes):
                with _open(target, "wb") as file:
                    file.write(content)
        self._known = self._read("")

    def _read(self, folder: str) -> Changes:
        found: Changes = {}
        for name in sorted(os.listdir(f"{self._root}/{folder}")):
            path = folder + name
            if path in _OWN_FILES or not os.access(f"{self._root}/{path}", os.R_OK):
                continue
            mode = os.lstat(f"{self._root}/{path}").st_mode
            if stat.S_ISDIR(mode):
                found |= {path: _FOLDER, **self._read(f"{path}/")}
            elif stat.S_ISREG(mode):
                with _open(f"{self._root}/{path}", "rb") as file:
                    found[path] = file.read()
        return found
