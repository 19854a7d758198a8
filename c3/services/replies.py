"""A reply that takes a while: it shows the client that the server lives, and notices when the client has gone."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Generic, TypeVar

from fastapi import HTTPException, Response
from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from c3.services.headers import HEARTBEAT_HEADER

Value = TypeVar("Value")


class PendingReply(Response, Generic[Value]):
    """What `describe` makes of the result of `work`, as JSON. `work` is left early if the client hangs up.

    Every `heartbeat` seconds until then it sends a space, which JSON allows before a value. After the first of them
    the status cannot change, so a refusal is a connection that ends before its reply does.
    """

    def __init__(
        self,
        work: AbstractAsyncContextManager[asyncio.Future[Value]],
        describe: Callable[[asyncio.Future[Value]], object],
        heartbeat: float | None,
    ) -> None:
        super().__init__()
        self._work, self._describe, self._heartbeat = work, describe, heartbeat

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        hang_up = asyncio.ensure_future(_hang_up(receive))
        has_begun = False
        try:
            async with self._work as result:
                either = (result, hang_up)
                while not (await asyncio.wait(either, timeout=self._heartbeat, return_when="FIRST_COMPLETED"))[0]:
                    if not has_begun:
                        headers = Headers({"Content-Type": "application/json", HEARTBEAT_HEADER: str(self._heartbeat)})
                        await send({"type": "http.response.start", "status": 200, "headers": headers.raw})
                        has_begun = True
                    await send({"type": "http.response.body", "body": b" ", "more_body": True})
            if hang_up.done():
                return
            reply = json_response(self._describe(result))
            if has_begun:
                await send({"type": "http.response.body", "body": reply.body})
            else:
                await reply(scope, receive, send)
        except HTTPException:
            if not has_begun:
                raise
            await hang_up  # Only a server that stops refuses so late, and it cuts every connection.
        finally:
            hang_up.cancel()


def json_response(content: object) -> Response:
    """Unlike FastAPI's own, it can carry any text that a model wrote, lone surrogates included."""
    return Response(json.dumps(content), media_type="application/json")


async def _hang_up(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
