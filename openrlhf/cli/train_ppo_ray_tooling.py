"""Reads the trainer's flags alike from a command line and from a file, without torch."""

from __future__ import annotations

import argparse
import difflib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence

from openrlhf.cli import legacy_flags
from openrlhf.settings.parser import json_mapping
from openrlhf.utils.errors import UsageError

_KINDS: dict[object, str] = {
    int: "a whole number",
    float: "a number",
    str: "text",
    json_mapping: 'a mapping such as {"enable_thinking": false}',
}
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


class FlagError(UsageError):
    def __init__(self, flag: str, problem: str) -> None:
        super().__init__(f"--{flag}: {problem}")
        self.flag = flag
        self.problem = problem


class Flags:
    """Reads settings under any accepted spelling into typed values under their dotted names."""

    def __init__(self, parser: argparse.ArgumentParser) -> None:
        self.parser = parser
        self.actions = {option[2:]: action for action in parser._actions for option in action.option_strings}

    def names(self) -> list[str]:
        return [*self.actions, *legacy_flags.RENAMED, *legacy_flags.SWITCHES]

    def defaults(self) -> dict[str, object]:
        return vars(self.parser.parse_args([]))

    def targets(self, name: str) -> list[argparse.Action]:
        """The flags that a spelling sets."""
        if name in self.actions:
            return [self.actions[name]]
        if name in legacy_flags.RENAMED:
            return [self.actions[new] for new in legacy_flags.RENAMED[name]]
        if name in legacy_flags.REMOVED:
            raise FlagError(name, f"this OpenRLHF 0.9 flag has no equivalent; {legacy_flags.REMOVED[name]}")
        raise FlagError(name, f"unknown setting. Did you mean '{self._nearest(name)}'?")

    def from_command_line(self, argv: Sequence[str]) -> dict[str, object]:
        """Only the flags that were given. A switch takes an optional `true` or `false`."""
        given: dict[str, object] = {}
        for name, words in split_flags(argv):
            name = self._expand(name)
            value: object = words[0] if len(words) == 1 else words
            if not words and (name in legacy_flags.SWITCHES or self.targets(name)[0].nargs == 0):
                value = True
            given |= self._read(name, value)
        return given

    def from_mapping(self, settings: Mapping[str, object]) -> dict[str, object]:
        """Keys may be nested or dotted. Two keys may not give one setting different values."""
        given: dict[str, object] = {}
        for name, value in self._leaves(settings):
            for flag, typed in self._read(name, value).items():
                if flag in given and given[flag] != typed:
                    raise FlagError(name, f"{flag} is set twice, to {given[flag]!r} and to {typed!r}")
                given[flag] = typed
        return given

    def _leaves(self, settings: Mapping[str, object], prefix: str = "") -> Iterator[tuple[str, object]]:
        for key, value in settings.items():
            name = f"{prefix}{key}"
            if isinstance(value, Mapping) and not (name in self.actions and self.actions[name].type is json_mapping):
                yield from self._leaves(value, f"{name}.")
            else:
                yield name, value

    def _read(self, name: str, value: object) -> dict[str, object]:
        if name in legacy_flags.SWITCHES:
            return dict(legacy_flags.SWITCHES[name]) if _boolean(name, value) else {}
        return {action.dest: _typed(name, action, value) for action in self.targets(name)}

    def _expand(self, name: str) -> str:
        """Upstream's parser takes any unambiguous beginning of a flag."""
        longer = [known for known in self.actions if known.startswith(name)]
        is_known = name in self.names() or name in legacy_flags.REMOVED
        return longer[0] if len(longer) == 1 and not is_known else name

    def _nearest(self, name: str) -> str:
        endings = [known for known in self.actions if known.endswith(f".{name.lower()}")]
        return (endings or difflib.get_close_matches(name.lower(), self.names(), n=1, cutoff=0))[0]


def split_flags(argv: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each flag's name with the words that follow it."""
    flags: list[tuple[str, list[str]]] = []
    for word in argv:
        if word.startswith("--") and " " not in word.partition("=")[0]:
            name, equals, value = word[2:].partition("=")
            flags.append((name, [value] if equals else []))
        elif flags:
            flags[-1][1].append(word)
        else:
            raise UsageError(f"'{word}' follows no flag. Name a task file with --task")
    return flags


def _typed(name: str, action: argparse.Action, value: object) -> object:
    if action.nargs == 0:
        return _boolean(name, value) == action.const
    if value is None and action.default is None:
        return None
    values = list(value) if isinstance(value, list | tuple) else [value]
    if action.nargs is None:
        if len(values) > 1 and action.type in (None, str) and action.metavar == "LIST":
            values = [",".join(map(str, values))]
        if len(values) != 1:
            raise FlagError(name, f"expected one value, got {len(values)}")
        return _scalar(name, action, values[0])
    if isinstance(action.nargs, int) and len(values) != action.nargs:
        raise FlagError(name, f"expected {action.nargs} values, got {len(values)}")
    if action.nargs == "+" and not values:
        raise FlagError(name, "expected at least one value")
    return [_scalar(name, action, item) for item in values]


def _scalar(name: str, action: argparse.Action, value: object) -> object:
    if value is False and "off" in (action.choices or ()):
        return "off"  # YAML reads a bare `off` as a boolean
    convert: Callable[[str], object] = action.type if callable(action.type) else str
    kind = _KINDS.get(convert, "a valid value")
    if isinstance(value, Mapping):
        value = json.dumps(value, default=str)
    try:
        if value is None or isinstance(value, bool):
            raise ValueError
        typed = convert(str(int(value) if convert is int and isinstance(value, float) and value % 1 == 0 else value))
    except (ValueError, argparse.ArgumentTypeError):
        raise FlagError(name, f"expected {kind}, got {value!r}") from None
    if action.choices is not None and typed not in action.choices:
        raise FlagError(name, f"expected one of {', '.join(map(str, action.choices))}; got {value!r}")
    return typed


def _boolean(name: str, value: object) -> bool:
    if str(value).lower() not in _BOOLEANS:
        raise FlagError(name, f"expected true or false, got {value!r}")
    return _BOOLEANS[str(value).lower()]
