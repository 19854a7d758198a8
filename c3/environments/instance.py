"""A stateful environment in its own process, with the history from which another can be built."""

from __future__ import annotations

import reprlib

from c3.environments.base import Start
from c3.environments.hosting.links import Channel, Hosts
from c3.environments.hosting.requests import Failure, Reply, Request, Reset, Restore, Snapshot
from c3.environments.hosting.workers import SETUP_SECONDS
from c3.errors import InputError, ProviderError
from c3.tasks.schema import Environment

_brief = reprlib.Repr()
_brief.maxother = 300


class Instance:
    def __init__(self, hosts: Hosts, settings: Environment) -> None:
        self._hosts, self._settings = hosts, settings
        self._channel: Channel | None = None
        self._history: list[tuple[Request[object], object]] = []

    async def reset(self, request: Reset) -> Start:
        """The model has not acted yet, so no failure here is its fault."""
        self._channel = self._hosts.channel()
        start = await self._channel.ask(request, SETUP_SECONDS)
        if isinstance(start, Failure):
            raise ProviderError(f"the environment could not be reset: {start.message}")
        self._history = [(request, start)]
        return start

    async def ask(self, request: Request[Reply]) -> Reply | Failure:
        """A request that kills the process is left out of the history, so the next one finds the state before it.

        The failure is `gone` if that state cannot be had again.
        """
        reply = await self._channel.ask(request, self._settings.tool_timeout) if self._channel else None
        if reply is None or (isinstance(reply, Failure) and reply.kind == "gone"):
            if failure := await self._rebuild():
                return Failure("gone", f"its process was lost, and {failure.message}")
            assert self._channel
            reply = await self._channel.ask(request, self._settings.tool_timeout)
        if _is_fatal(reply):
            self.close()
        else:
            self._history.append((request, reply))
        return reply

    async def fork(self) -> Instance:
        twin = Instance(self._hosts, self._settings)
        twin._history = list(self._history)
        try:
            reasons = []
            if self._channel and self._settings.fork != "replay":
                if (failure := await self._copy_to(twin, self._channel)) is None:
                    return twin
                reasons.append(f"it cannot be copied ({failure.message})")
            if self._channel is None:
                return twin  # Like this one, it is rebuilt when it is next needed.
            if self._settings.fork != "copy":
                if (failure := await twin._rebuild()) is None or _is_fatal(failure):
                    return twin  # A replay that hung or died is tried again when the copy is next needed.
                reasons.append(failure.message)
            message = "the environment cannot be forked, so its episodes can branch only at their start"
            raise InputError(f"{message}: {', and '.join(reasons)}", field="environment.fork")
        except BaseException:
            twin.close()
            raise

    def close(self) -> None:
        if self._channel:
            self._channel.release()
        self._channel = None

    async def _copy_to(self, twin: Instance, channel: Channel) -> Failure | None:
        snapshot = await channel.ask(Snapshot(), SETUP_SECONDS)
        if isinstance(snapshot, Failure):
            if _is_fatal(snapshot):
                self.close()
            return snapshot
        twin._channel = self._hosts.channel()
        return await twin._channel.ask(Restore(snapshot), SETUP_SECONDS)

    async def _rebuild(self) -> Failure | None:
        """Replays the history in a new process. Says what went otherwise, if anything did."""
        self.close()
        channel = self._channel = self._hosts.channel()
        for number, (request, before) in enumerate(self._history):
            now = await channel.ask(request, 2 * self._settings.tool_timeout if number else SETUP_SECONDS)
            if now != before:
                self.close()
                place = f"step {number}" if number else "its reset"
                message = f"a replay differed at {place}: first {_brief.repr(before)}, then {_brief.repr(now)}"
                return Failure("crashed" if _is_fatal(now) else "raised", message)
        return None


def _is_fatal(reply: object) -> bool:
    return isinstance(reply, Failure) and reply.kind in ("timeout", "crashed", "gone")
