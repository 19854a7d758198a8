"""What one process would share between a test and the answer: variables, the working folder, logs and warnings."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence

State = tuple[dict[str, str], str]
_environ, _getcwd = os.environ, os.getcwd  # A test may patch them.


class Setting:
    """The tests' variables and working folder, which the answer's side follows."""

    def __init__(self) -> None:
        self._variables, self._folder = dict(_environ), _getcwd()
        self._last: State = ({}, "")

    def change(self) -> State | None:
        # PYTEST_CURRENT_TEST spells out a test's parameters, and so the expected result.
        items = ((name, value) for name, value in _environ.items() if not name.startswith("PYTEST_"))
        variables = {name: value for name, value in items if value != self._variables.get(name)}
        folder = ""
        with contextlib.suppress(FileNotFoundError):
            folder = _getcwd().removeprefix(self._folder).lstrip("/")
        last, self._last = self._last, (variables, folder)
        return None if last == self._last else self._last

    def follow(self, state: State) -> None:
        (variables, folder), (before, old_folder) = state, self._last
        for name in before.keys() - variables.keys():
            _environ.pop(name, None)
            if name in self._variables:
                _environ[name] = self._variables[name]
        _environ.update(variables)
        if folder != old_folder:
            with contextlib.suppress(OSError):  # It is outside of what the sides share.
                os.chdir(f"{self._folder}/{folder}")
        self._last = dict(variables), folder


def record_notices(notices: list[list[object]]) -> None:
    """From now on, add the answer's warnings and log records to the list."""
    import logging
    import warnings

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            has_own_level = bool(logging.getLogger(record.name).getEffectiveLevel() > 1)
            notices.append([record.getMessage(), record.name, record.levelno, has_own_level])

    logging.root.addHandler(Handler())
    logging.root.setLevel(1)  # The tests' side knows the level that they have set.
    warnings.simplefilter("always")
    warnings.showwarning = lambda message, category, *_, **__: notices.append([str(message), category])


def repeat_notices(notices: Sequence[Sequence[object]]) -> None:
    import logging
    import warnings

    for notice in notices:
        match notice:
            case [str(text), type() as category] if issubclass(category, Warning):
                warnings.warn(text, category, stacklevel=1)
            case [str(text), str(name), int(level), has_own_level]:
                logger = logging.getLogger(name)
                if has_own_level is True or logger.isEnabledFor(level):
                    logger.handle(logger.makeRecord(name, level, "solution.py", 0, text, (), None))
