"""A judge behind an OpenAI-compatible endpoint on loopback, which grades by looking for words.

A criterion is met if the response holds its first phrase in double quotes, or else its last word. A reference is
matched if the response holds it and no " or ".
"""

import asyncio
import contextlib
import json
import os
import re
import threading
from unittest import mock

from aiohttp import web

MODEL = "stand-in-judge"


def completion(content, finish_reason="stop", usage=None, **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return web.json_response({"choices": [choice], "usage": usage})


def verdict(met):
    return json.dumps({"explanation": "I looked for the words.", "criteria_met": met})


def refusal(status, message="injected", **headers):
    return web.json_response({"error": {"message": message}}, status=status, headers=headers)


class Question:
    """One request, taken apart."""

    def __init__(self, body, headers):
        self.body, self.headers, self.text = body, headers, body["messages"][-1]["content"]
        before, _, self.response, after = re.split(r"(?s)<(response-\w+)>\n(.*)\n</\1>", self.text, maxsplit=1)
        self.references = re.findall(r"(?s)<reference>\n(.*?)\n</reference>", before)
        self.criterion = re.search(r"(?s)<criterion>\n(.*)\n</criterion>", after)[1]

    @property
    def is_met(self):
        response = self.response.casefold()
        if self.references and "reference" in self.criterion:
            return " or " not in response and any(one.casefold() in response for one in self.references)
        phrases = re.findall(r'"(.+?)"', self.criterion) or re.findall(r"\w+", self.criterion)[-1:]
        return phrases[0].casefold() in response


class Judge:
    """`reply(question)` may return a response of its own, or None for an honest one.

    Each call takes `seconds`. With `hold`, no call is answered until so many are in flight, or `release` is called.
    """

    def __init__(self, reply=lambda question: None, seconds=0.0, hold=0):
        self.reply, self.seconds, self.hold = reply, seconds, hold
        self.questions = []
        self.in_flight = self.most_in_flight = 0
        self._released = asyncio.Event()
        self._loop = asyncio.new_event_loop()
        app = web.Application(client_max_size=1 << 26)
        app.router.add_post("/v1/chat/completions", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, access_log=None, shutdown_timeout=0.1)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._run(self._runner.setup())
        self._run(web.TCPSite(self._runner, "127.0.0.1", 0, backlog=4096).start())
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        self.variables = {"C3_JUDGE_BASE_URL": self.url, "C3_JUDGE_MODEL": MODEL}

    def release(self):
        self._loop.call_soon_threadsafe(self._released.set)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _answer(self, request):
        question = Question(await request.json(), request.headers)
        self.questions.append(question)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            if self.in_flight >= self.hold:
                self._released.set()
            try:
                await asyncio.wait_for(self._released.wait(), 60)
            except TimeoutError:  # The test then fails on `most_in_flight`, and does not hang.
                self._released.set()
            await asyncio.sleep(self.seconds)
        finally:
            self.in_flight -= 1
        own = self.reply(question)
        return completion(verdict(question.is_met)) if own is None else own


@contextlib.contextmanager
def judge_variables(**options):
    """Runs a stand-in, and gives the two variables that point to it. They are also set for the length of the block."""
    with Judge(**options) as judge, mock.patch.dict(os.environ, judge.variables):
        yield judge.variables
