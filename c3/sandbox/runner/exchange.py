"""Lets a trusted program use the objects of an untrusted one that runs in another sandbox.

The sides take turns, as caller and callee do in one interpreter. The untrusted side is sent the arguments of calls and
nothing else, and nothing that it sends is ever run.
"""

from __future__ import annotations

import _signal
import _thread
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from . import operations
from .awaiting import ReadAhead
from .guards import Suspicions
from .mirror import Mirror
from .objects import Objects

FIFOS = ("requests", "replies")
PASSED = 77
"""The exit code of the trusted side after a test has run to its end. An early `exit` does not give it."""
OUR_FAULT = 78
"""The exit code of the trusted side when it fails before the answer has run."""
_OWN_FRAMES = 40
_ENCODER = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))
_LEAVES_OBJECTS_ALONE = ("reading", "accepts", "getattr")


class Bridge:
    """One end of the two pipes. While it waits for a reply it serves the other end, so callbacks work."""

    def __init__(self, trusted: bool) -> None:
        self.trusted = trusted
        self.seconds = 0.0
        """The CPU time that both sides have together."""
        self.objects, self.suspicions, self.read_ahead = Objects(self), Suspicions(), ReadAhead(self)
        self.mirror = Mirror(int(trusted), self.objects.describe, self.objects.revive)
        self.news: Callable[[], list[object]] = list
        """Gives the names that this side's code has bound anew and their values, in turn, to go with each message."""
        self.on_news: Callable[[dict[str, object]], None] = lambda news: None
        self.exits: list[BaseException] = []
        """The `SystemExit`s of the other side, which must not end this one well."""
        self._operations = operations.table(trusted)
        self._turn = _thread.RLock()

    def connect(self) -> None:
        requests, replies = (open(name, "wb" if self.trusted == (name == FIFOS[0]) else "rb") for name in FIFOS)
        self._outgoing, self._incoming = (requests, replies) if self.trusted else (replies, requests)

    def ask(self, operation: str, /, *operands: Any, **keywords: object) -> Any:
        sys.setrecursionlimit(sys.getrecursionlimit() + _OWN_FRAMES)
        try:
            with self._turn:
                self._note(operation, operands)
                self._send(operation, [*operands, *keywords.values()], list(keywords))
                verb, values, names = self._receive()
                while verb not in ("return", "raise", "operand"):
                    self._serve(verb, values, names)
                    verb, values, names = self._receive()
        finally:
            sys.setrecursionlimit(max(_OWN_FRAMES, sys.getrecursionlimit() - _OWN_FRAMES))
        if verb != "raise":
            return values[0] if verb == "return" else operands[values[0]]
        error = values.pop()
        # A stray StopIteration would quietly end a loop over `map(function, cases)`.
        if isinstance(error, StopIteration) and not (operation == "method" and _advances(*operands[:3])):
            raise RuntimeError("the function raised StopIteration")
        if isinstance(error, SystemExit):
            self.exits.append(error)
        raise error

    def serve_forever(self, **further: Callable[..., object]) -> NoReturn:
        self._operations.update(further)
        sys.setrecursionlimit(sys.getrecursionlimit() + _OWN_FRAMES)
        self._turn.acquire()
        while True:
            self._serve(*self._receive(), lends_turn=True)

    def _note(self, operation: str, operands: Sequence[object]) -> None:
        self.read_ahead.streak = 0
        compares = operation == "method" and operands[1] in ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")
        if not compares and operation not in _LEAVES_OBJECTS_ALONE:
            self.suspicions.readings.clear()

    def _serve(self, operation: str, operands: list[object], names: list[str], lends_turn: bool = False) -> None:
        count = len(operands) - len(names)
        if lends_turn:  # to the answer's other threads, which may call back
            self._turn.release()
        try:
            if operation not in self._operations or (
                self.trusted and not operations.permitted(self, operation, operands)
            ):
                raise AttributeError("the tests do not share this")
            keywords = dict(zip(names, operands[count:], strict=True))
            verb, value = "return", self._operations[operation](*operands[:count], **keywords)
        except BaseException as error:  # noqa: BLE001 - raised again on the other side
            verb, value = "raise", error
        if lends_turn:
            self._turn.acquire()
        if type(value) in (str, int, float):  # these cross without their identity
            index = next((index for index in range(count) if operands[index] is value), None)
            verb, value = (verb, value) if index is None else ("operand", index)
        self._send(verb, [value], [], operands)

    def _send(self, verb: str, values: list[object], names: list[str], touched: Sequence[object] = ()) -> None:
        try:
            packed = self.mirror.pack([*values, *self.news()], touched)
            line = _ENCODER.encode([verb, names, len(values), time.process_time(), *packed]).encode(
                errors="surrogatepass"
            )
        except MemoryError:
            self._give_up("MemoryError")
        except Exception as error:  # noqa: BLE001 - a test could catch it and go on
            self._give_up(f"a value could not be sent: {type(error).__name__}: {error}")
        try:
            self._outgoing.write(line + b"\n")
            self._outgoing.flush()
        except BrokenPipeError:
            self._give_up("the program has ended")

    def _receive(self) -> tuple[str, list[Any], list[str]]:
        try:
            line = self._incoming.readline()
            if not line:
                self._give_up("the program has ended")
            verb, names, count, seconds, *packed = json.loads(line.decode(errors="surrogatepass"))
            if self.trusted:
                self._limit_time(seconds)
            values = self.mirror.unpack(*packed)
            values, news = values[:count], values[count:]
            if verb == "raise" and not issubclass(type(values[0]), BaseException):
                raise TypeError("not an exception")
            if verb in ("return", "raise", "operand") and len(values) != 1:
                raise TypeError("not a reply")
            if news:
                self.on_news(dict(zip(news[::2], news[1::2], strict=True)))
            return str(verb), values, list(names)
        except BaseException as error:  # noqa: BLE001 - whatever the other side made up
            self._give_up(f"the program sent something unreadable: {type(error).__name__}: {str(error)[:100]!r}")

    def _limit_time(self, their_seconds: float) -> None:
        """Have the kernel end this process, by a signal that counts as a timeout, when both have used the time."""
        left = self.seconds - their_seconds - time.process_time()
        if not left > 0:
            _signal.raise_signal(_signal.SIGPROF)
        _signal.setitimer(_signal.ITIMER_PROF, left)

    def _give_up(self, reason: str) -> NoReturn:
        # No exception, since a test could catch it and pass.
        if self.trusted or reason != "the program has ended":
            os.write(2, f"\n{reason}".encode(errors="replace"))
            os._exit(1)
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream is not None and not stream.closed:
                stream.flush()
        os._exit(0)


def _advances(cls: type, name: str, target: Any) -> bool:
    """Whether StopIteration is how this method says that an iteration has ended."""
    if name != "__call__":
        return name in ("__next__", "send", "throw")
    return cls.__name__ == "builtin_function_or_method" and target.__name__ in ("send", "throw", "__next__")
