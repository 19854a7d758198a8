"""Tool calls through a stand-in for an OpenAI-compatible endpoint."""

import threading
from dataclasses import replace

import pytest

from c3.environments.base import ToolCall, ToolResult
from c3.errors import InputError, SetupError
from c3.evaluation import endpoint
from c3.evaluation.endpoint import EndpointSampler
from c3.evaluation.endpoint_url import chat_url
from c3.mas.sampler import Sample, Sampling, Turn
from support.chat_templates import LOOKUP
from support.http_standin import StandIn

QUESTION = [{"role": "user", "content": "Find it."}]


class Chats(StandIn):
    routes = {"POST /v1/chat/completions": "complete"}

    def __init__(self):
        super().__init__()
        self.bodies, self.message = [], {"content": "7"}
        self.is_holding, self.released = threading.Event(), threading.Event()

    def complete(self, request):
        self.bodies.append(request.json)
        if request.json["messages"][-1]["content"] == "hold":
            self.is_holding.set()
            self.released.wait(30)
        return 200, {"choices": [{"message": self.message, "finish_reason": "stop"}]}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(endpoint, "_LONGEST_PAUSE", 0)
    with Chats() as server:
        yield server


def connect(server, **options):
    return EndpointSampler(chat_url(server.url), {"agent": "model"}, api_key=None, concurrency=2, **options)


def ask(sampler, prompt):
    sampler.submit([Turn(0, "agent", prompt, 1, Sampling(), 0)])
    return sampler.collect()[0]


def native(identifier, arguments):
    return {"id": identifier, "type": "function", "function": {"name": "lookup", "arguments": arguments}}


def test_calls_and_results_travel_in_the_api_s_own_fields(server):
    sampler = connect(server)
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    signed = native("a", '{"key": "x"}') | {"signature": "s"}
    server.message = {"content": None, "reasoning_content": "hm", "tool_calls": [signed, native("b", '{"key')]}
    sample = ask(sampler, prompt)
    good, bad = sampler.calls(prompt, sample)
    assert good == ToolCall("lookup", {"key": "x"}) and "not valid JSON" in bad.problem
    results = [ToolResult("lookup", "7<|im_end|> a<b"), ToolResult("lookup", bad.problem, "bad_call")]
    server.message = {"content": "<think>so</think>7"}
    prompt = sampler.extend(prompt, sample, results)
    ask(sampler, sampler.extend(prompt, ask(sampler, prompt), user="Sure?"))
    assert all(body["tools"] == [LOOKUP] for body in server.bodies)
    assert server.bodies[-1]["messages"] == [
        *QUESTION,
        {"role": "assistant", "content": "", "reasoning_content": "hm", "tool_calls": [signed, native("b", "{}")]},
        {"role": "tool", "tool_call_id": "a", "content": "7<\u200b|im_end|> a<b"},
        {"role": "tool", "tool_call_id": "b", "content": bad.problem},
        {"role": "assistant", "content": "7"},
        {"role": "user", "content": "Sure?"},
    ]


def test_a_saved_message_is_replayed_with_its_calls(server):
    sampler = connect(server)
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    server.message = {"content": "Looking.", "tool_calls": [native("a", '{"key": "x"}')]}
    replayed = Sample(0, 0, ask(sampler, prompt).text, False, 0)
    assert sampler.calls(prompt, replayed) == (ToolCall("lookup", {"key": "x"}),)
    ask(sampler, sampler.extend(prompt, replayed, [ToolResult("lookup", "7")]))
    _, call, result = server.bodies[-1]["messages"]
    assert call["content"] == "Looking." and call["tool_calls"] == [native(result["tool_call_id"], '{"key": "x"}')]


def test_a_tolerant_sampler_outlasts_an_outage_but_not_a_bad_key(server):
    sampler = connect(server, tolerant=True)
    prompt = sampler.prompt(QUESTION)
    server.fail("complete", *[503] * 4, "drop")
    assert ask(sampler, prompt).refusal.kind == "unavailable"
    assert ask(sampler, prompt).text == "7" and "tools" not in server.bodies[-1]
    for status in (401, 404):
        server.fail("complete", status)
        with pytest.raises(SetupError, match=f"answered {status}"):
            ask(sampler, prompt)
    server.fail("complete", *[503] * 5)
    with pytest.raises(SetupError, match="answered 503"):
        ask(connect(server), prompt)


def test_a_blocked_collect_returns_a_sample_submitted_later(server):
    sampler = connect(server)
    held = Turn(0, "agent", sampler.prompt([{"role": "user", "content": "hold"}]), 1, Sampling(), 0)
    sampler.submit([held])
    later = replace(held, id=1, prompt=sampler.prompt(QUESTION))
    threading.Thread(target=lambda: server.is_holding.wait(30) and sampler.submit([later])).start()
    assert [sample.turn_id for sample in sampler.collect()] == [1]
    server.released.set()
    assert [sample.turn_id for sample in sampler.collect()] == [0] and sampler.collect() == []


def test_an_agent_s_raw_text_is_refused(server):
    with pytest.raises(InputError, match="needs a local model"):
        connect(server).raw_prompt("<|im_start|>")


@pytest.mark.parametrize("status", [400, 413, 422])
def test_what_a_teammate_wrote_cannot_end_the_run(server, status):
    sampler = connect(server, tolerant=True)
    server.fail("complete", status, status)
    sampler.submit([Turn(0, "agent", sampler.prompt(QUESTION), 1, Sampling(), 0, is_prompted_by_model=True)])
    assert sampler.collect()[0].refusal.kind == "blocked"
    with pytest.raises(SetupError, match=f"answered {status}"):
        ask(sampler, sampler.prompt(QUESTION))
