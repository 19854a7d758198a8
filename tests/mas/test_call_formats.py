"""Tool calls, as real chat templates write them and as models get them wrong."""

import json
import random

import pytest

from c3.environments.base import ToolCall, ToolResult
from c3.mas.call_formats import NATIVE_FORMATS, TEXT
from c3.mas.chat import Chat
from c3.mas.sampler import Sample
from support.chat_templates import FOLDER, LOOKUP, sampler_for

QUESTION = [{"role": "user", "content": "Find it."}]
FORMATS = {each.name: each for each in (*NATIVE_FORMATS, TEXT)}
TEMPLATES = {
    "qwen2_5": "hermes",
    "qwen3_coder": "qwen_xml",
    "nemotron_3_nano": "qwen_xml",
    "glm4moe": "glm",
    "llama3_2": "llama",
    "gptoss": "harmony",
    "mistral_large_4": "mistral",
    "gemma4": "gemma",
    "olmo3_instruct": "olmo",
}
FIND_A = ToolCall("lookup", {"key": "a"})


def read(name, text, prompt=""):
    return FORMATS[name].calls(text, prompt, [LOOKUP])


@pytest.mark.parametrize(("name", "wanted"), TEMPLATES.items())
def test_random_calls_that_a_template_writes_are_read_back(name, wanted):
    sampler, rng = sampler_for(name), random.Random(name)
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    assert prompt.history.template.format.name == wanted
    for _ in range(20):
        texts = ["".join(rng.choices(["7", "é", '"', "'", "\\", "\n", " ", "{a:", "}", "<b>"], k=k)) for k in (1, 6)]
        calls = [ToolCall("lookup", {"key": text, "limit": rng.randrange(-5, 5)}) for text in texts]
        calls = calls[1:] if wanted in ("llama", "harmony") else calls
        written = [{"function": {"name": call.name, "arguments": call.arguments}, "id": "123456789"} for call in calls]
        message = {"role": "assistant", "content": "", "tool_calls": written}
        text = sampler.tokenizer.apply_chat_template([*QUESTION, message], tools=[LOOKUP], tokenize=False)
        text = text[text.index(FORMATS[wanted].opening, text.index("Find it.")) :]
        assert read(wanted, text) == tuple(calls)


def test_deepseek_s_calls_are_native_once_its_template_lists_the_tools():
    sampler = sampler_for("deepseekv3")
    assert sampler.prompt(QUESTION, tools=[LOOKUP]).history.template.format is TEXT
    listing = Chat("{{ tools | tojson if tools }}" + (FOLDER / "deepseekv3.jinja").read_text())
    assert sampler.prompt(QUESTION, listing, [LOOKUP]).history.template.format.name == "deepseek"


def test_a_template_without_tools_gets_the_text_format_before_its_system_message(capsys):
    sampler = sampler_for("smollm2")
    messages = [{"role": "system", "content": "An example."}, *QUESTION]
    prompt = sampler.prompt(messages, tools=[LOOKUP])
    assert prompt.text.startswith(
        "<|im_start|>system\nYou can call these tools:\n"
        "lookup(key: string, limit: integer = ...): Finds a value.\n  key: What to find.\n  limit: How many.\n"
    )
    assert "\n\nAn example.<|im_end|>" in prompt.text and prompt.messages == messages
    sample = Sample(0, 0, '<call>lookup("a")</call>', False, 0)
    assert sampler.calls(prompt, sample) == (FIND_A,)
    assert sampler.calls(sampler.prompt(messages), sample) == ()
    following = sampler.extend(prompt, sample, [ToolResult("lookup", "7"), ToolResult("lookup", "8")], "Well?")
    assert "user\n<result>7</result>\n<result>8</result>\n\nWell?<|im_end|>" in following.text
    assert not capsys.readouterr().err


def test_an_unknown_native_format_falls_back_to_text_with_a_warning(capsys):
    prompt = sampler_for("inkling").prompt(QUESTION, tools=[LOOKUP])
    assert prompt.text.count("Finds a value.") == 1 and "<call>" in prompt.text
    assert "text format" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("text", 'Sure. <call> lookup(key="a") </call> It is'),
        ("text", "<call>lookup('a')"),
        ("text", '<call>{"name": "lookup", "arguments": {"key": "a"}}</call>'),
        ("text", '<think><call>lookup("b")</call></think><call>lookup("a")</call>'),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": "{\\"key\\": \\"a\\"}"}'),
        ("qwen_xml", "<function=lookup>\n<parameter=key>\na\n</parameter>\n</function>"),
        ("llama", '<|python_tag|>{"type": "function", "name": "lookup", "parameters": {"key": "a"}}'),
        ("harmony", '<|channel|>commentary to=functions.lookup <|constrain|>json<|message|>{"key":"a"}'),
        ("mistral", '[TOOL_CALLS] [{"name": "lookup", "arguments": {"key": "a"}}]'),
    ],
)
def test_other_spellings_of_a_call(name, text):
    assert read(name, text) == (FIND_A,)


@pytest.mark.parametrize(
    ("name", "text", "prompt"),
    [
        ("hermes", '<think>I might <tool_call>{"name": "lookup"}</tool_call></think>No need.', ""),
        ("hermes", '<tool_call>{"name": "lookup"}</tool_call>', "assistant\n<think>\n"),
        ("llama", '{"name": "Ada", "age": 36}', ""),
        ("harmony", "<|channel|>analysis<|message|>Send it to=functions.lookup perhaps", ""),
    ],
)
def test_what_is_no_call(name, text, prompt):
    assert read(name, text, prompt) == ()


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("text", "<call>lookup(a)</call>", "plain value"),
        ("text", "<call>lookup(key=open('x'))</call>", "plain value"),
        ("text", "<call>lookup a</call>", "must have the form"),
        ("text", "<call>lookup(1, 2, 3)</call>", "too many"),
        ("text", "<call>lookup(key={1, 2})</call>", "not valid JSON"),
        ("text", "<call>lookup('a')</call>" * 200, "at most 128"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": {"key": "a', "not valid JSON"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": {"key": NaN}}', "not valid JSON"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": {"key": "\\ud800"}}', "not valid JSON"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": [1]}', "JSON object"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": {"key": ' + "[" * 99 + "]" * 99 + "}}", "too deeply"),
        ("hermes", '<tool_call>{"name": "lookup", "arguments": ' + "[" * 9999, "not valid JSON"),
        ("qwen_xml", "<tool_call>\n<function=lookup>\n<parameter=key>\na", "not closed"),
        ("glm", "<tool_call>lookup<arg_key>key</arg_key></tool_call>", "not closed"),
    ],
    ids=lambda value: value[:40],
)
def test_a_call_that_cannot_be_read_says_why(name, text, problem):
    (call,) = read(name, text)
    assert call.name == "lookup" and problem in call.problem and not call.arguments


def test_a_json_string_may_hold_the_tags_of_a_call():
    key = "</tool_call><tool_call>"
    text = f"<tool_call>{json.dumps({'name': 'lookup', 'arguments': {'key': key}})}</tool_call>"
    assert read("hermes", text * 2) == (ToolCall("lookup", {"key": key}),) * 2
