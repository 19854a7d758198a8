"""Keeps two processes' pictures of a graph of objects the same.

Every object that crosses gets a number, which both sides remember. So identity, sharing and cycles survive, at any
depth. Each message also carries what has changed in the objects that crossed before.
"""

from __future__ import annotations

import itertools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .kinds import Kind

_INLINE = frozenset({type(None), bool, float, str})
_LARGEST = 2**63
# Looking for changes in all that ever crossed is paid for by the traffic, so that it cannot make a test quadratic.
_FIRST_CREDIT, _CREDIT_A_MESSAGE, _CREDIT_A_PART, _COST_OF_AN_OBJECT = 5_000_000, 400, 8, 30


class Entry:
    """An object that has crossed."""

    __slots__ = ("kind", "number", "parts", "pinned", "seen", "value")

    def __init__(self, number: int, value: object, kind: Kind, pinned: bool) -> None:
        self.number, self.value, self.kind, self.pinned = number, value, kind, pinned
        self.seen: list[object] | None = None
        """Its state as the other side knows it."""
        self.parts: list[object] | None = None
        """Those parts of that state that are objects themselves."""


class Mirror:
    """`describe` gives a tag, a kind, a head and whether only the other side may let go. `revive` undoes it."""

    def __init__(
        self,
        first_number: int,
        describe: Callable[[object], tuple[str, Kind, Sequence[object], bool]],
        revive: Callable[[str, list[object]], tuple[object, Kind, bool]],
    ) -> None:
        self._describe, self._revive = describe, revive
        self._parity, self._numbers = first_number, itertools.count(first_number, 2)
        self._entries: dict[int, Entry] = {}
        self._by_id: dict[int, Entry] = {}
        self._credit, self._cost = _FIRST_CREDIT, 0
        self._unpacking = 0
        self._dropped: list[int] = []

    def entry(self, value: object) -> Entry | None:
        return self._by_id.get(id(value))

    def replace(self, old: object, new: object) -> None:
        entry = self._by_id[id(new)] = self._by_id.pop(id(old))
        entry.value = new

    def pack(self, values: Sequence[object], touched: Sequence[object] = ()) -> list[object]:
        """JSON for the values, and for the changes in them, in `touched` and, credit allowing, in all else."""
        records: list[object] = []
        self._credit += _CREDIT_A_MESSAGE
        visited: set[int] = set()
        self._walk([*values, *touched], visited, records)
        dropped = []
        if self._credit >= self._cost and not self._unpacking:
            self._walk([entry.value for entry in self._entries.values() if entry.kind.state], visited, records)
            dropped = self._drop_unused()
            self._cost = sum(_COST_OF_AN_OBJECT + len(entry.seen or ()) for entry in self._entries.values())
            self._credit -= self._cost
        return [records, self._refer(values), dropped]

    def unpack(self, records: list[Any], references: list[Any], dropped: list[int]) -> list[Any]:
        """The values that `pack` was given. What is made up raises some Exception."""
        self._unpacking += 1  # hashing a proxy sends a message in the middle of this one
        try:
            late = []
            for number, tag, parts in records:
                self._note_traffic(parts)
                if tag:
                    if number % 2 == self._parity or number in self._entries:
                        raise ValueError("the number is taken")
                    self._add(number, *self._revive(tag, self._resolve(parts)))
                elif self._entries[number].kind.hashes:
                    late.append((self._entries[number], self._resolve(parts)))
                else:
                    _fill(self._entries[number], self._resolve(parts))
            for entry, parts in late:
                _fill(entry, parts)
            values = self._resolve(references)
            self._dropped += dropped
            while self._dropped and self._unpacking == 1:  # the outer message may still need them
                self._forget(self._entries[self._dropped.pop()])
            return values
        finally:
            self._unpacking -= 1

    def _walk(self, roots: list[object], visited: set[int], records: list[object]) -> None:
        stack = [iter(_objects(roots))]
        while stack:
            for value in stack[-1]:
                if id(value) not in visited:
                    stack.append(self._visit(value, visited, records))
                    break
            else:
                stack.pop()

    def _visit(self, value: object, visited: set[int], records: list[object]) -> Iterator[object]:
        """Yields each object that has to be recorded before the next record of this one."""
        entry = self._by_id.get(id(value))
        if entry is None:
            tag, kind, head, pinned = self._describe(value)
            yield from _objects(head)
            if id(value) in visited:  # a cycle led back to it
                return
            entry = self._add(next(self._numbers), value, kind, pinned)
            records.append((entry.number, tag, self._refer(head)))
            visited.add(id(value))
        else:
            visited.add(id(value))
            if type(value) is tuple:
                yield from _objects(value)
            if self._unpacking:
                return
        if entry.kind.state:
            state = entry.kind.state(value)
            has_changed = entry.seen is None or not _same(state, entry.seen)
            if has_changed or entry.parts is None:
                entry.parts = _objects(state)
            yield from entry.parts
            if has_changed:
                entry.seen = state
                records.append((entry.number, "", self._refer(state)))

    def _refer(self, parts: Sequence[object]) -> Sequence[object]:
        self._note_traffic(parts)
        if _all_inline(parts):
            return parts
        return [part if _is_inline(part) else (self._by_id[id(part)].number,) for part in parts]

    def _resolve(self, parts: list[object]) -> list[object]:
        return [self._entries[part[0]].value if type(part) is list else part for part in parts]

    def _note_traffic(self, parts: Sequence[object]) -> None:
        self._credit += _CREDIT_A_PART * (_COST_OF_AN_OBJECT + len(parts))

    def _add(self, number: int, value: object, kind: Kind, pinned: bool) -> Entry:
        entry = self._entries[number] = self._by_id[id(value)] = Entry(number, value, kind, pinned)
        return entry

    def _forget(self, entry: Entry) -> None:
        del self._entries[entry.number]
        if self._by_id.get(id(entry.value)) is entry:
            del self._by_id[id(entry.value)]
        entry.value = entry.seen = entry.parts = None

    def _drop_unused(self) -> list[int]:
        """Forget what nothing on this side refers to, as it can neither be changed nor seen here again."""
        dropped = []
        for entry in list(self._entries.values()):
            if not entry.pinned and sys.getrefcount(entry.value) <= 2:
                dropped.append(entry.number)
                self._forget(entry)
        return dropped


def _fill(entry: Entry, parts: list[object]) -> None:
    if entry.kind.state is None:
        raise ValueError("the object cannot change")
    entry.kind.fill(entry.value, parts)
    entry.seen, entry.parts = entry.kind.state(entry.value), None


def _is_inline(value: object) -> bool:
    return type(value) in _INLINE or (type(value) is int and -_LARGEST < value < _LARGEST)


def _all_inline(parts: Sequence[Any]) -> bool:
    types = set(map(type, parts))
    return types <= _INLINE or (types == {int} and -_LARGEST < min(parts) and max(parts) < _LARGEST)


def _objects(parts: Sequence[object]) -> list[object]:
    return [] if _all_inline(parts) else [part for part in parts if not _is_inline(part)]


def _same(parts: list[object], others: list[object]) -> bool:
    if len(parts) != len(others):
        return False
    if all(map(operator.is_, parts, others)):
        return True
    return all(a is b or (type(a) is type(b) is str and a == b) for a, b in zip(parts, others, strict=True))
