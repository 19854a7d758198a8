import json
import random
import socket
from types import SimpleNamespace

import pytest

from c3.errors import InputError
from c3.mas.judging import Judge, Said
from c3.mas.sampler import Sample
from c3.verifiers.base import SPECIAL_TOKENS, VerifierSpec
from c3.verifiers.registry import build_verifier
from c3.verifiers.special_tokens import RESPONSE_TOKENS

GOOD = "<think>\nSums.\n</think>\n<answer>\n7\n</answer>"
OPENED, CLOSED = "assistant\n<think>\n", "assistant\n<think>\n\n</think>\n\n"
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string", "pattern": "^[A-Z]"}, "age": {"$ref": "#/$defs/age"}},
    "required": ["name"],
    "$defs": {"age": {"type": "number", "multipleOf": 0.5}},
}


def judged(name, response, row=None, prompt="", **options):
    verifier = build_verifier(VerifierSpec(name, options))
    verifier.check(row or {})
    return verifier.verify_with_prompt(row or {}, response, prompt)


@pytest.mark.parametrize(
    ("response", "prompt", "reward"),
    [
        (GOOD, "", 1),
        (GOOD.removeprefix("<think>\n"), OPENED, 1),
        (GOOD.removeprefix("<think>\n"), "assistant\n", 0),
        ("<answer>7</answer>", CLOSED, 1),
        ("<answer>7</answer>", OPENED, 0),
        ("<answer>7</answer>", "", 0),
        ("[THINK]Sums.[/THINK]<answer>7</answer>", "", 1),
        ("<think>I end with <answer> tags.</think><answer>7</answer>", "", 1),
        ("<think></think><answer>7</answer>", "", 0),
        ("<think>Sums.</think><answer> </answer>", "", 0),
        ("<think>Sums.<answer>7</answer></think>", "", 0),
        ("<answer>7</answer><think>Sums.</think>", "", 0),
        (f"{GOOD} Bye.", "", 0),
        (f"{GOOD}<answer>8</answer>", "", 0),
        (GOOD.removesuffix("</answer>"), "", 0),
    ],
)
def test_by_default_it_wants_thinking_and_then_a_tagged_answer(response, prompt, reward):
    assert judged("format", response, prompt=prompt).reward == reward


def test_tags_may_be_special_tokens():
    row = {SPECIAL_TOKENS: ["<plan>", "</plan>", "<think>", "</think>", "<|end|>"]}
    response = "<think>Hm.</think><plan>Add.</plan><|end|>"
    assert judged("format", response, row, tags=["think", "plan"]).reward == 1
    assert judged("format", response, row, regex="<plan>.+</plan>").reward == 1


def test_text_outside_is_allowed_around_a_single_tag():
    assert judged("format", "So: <answer>7</answer>", tags="answer").reward == 1
    assert judged("format", "So: <answer>7</answer>", tags="answer", text_outside=False).reward == 0
    assert [judged("format", f"<think>Hm.</think>{end}", tags="think").reward for end in ("7", "")] == [1, 0]


def test_a_pattern_matches_the_whole_answer_or_the_thinking_that_it_names():
    assert [judged("format", f"Hm.</think>{end}", None, OPENED, regex=r"\d+").reward for end in ("7", "7!")] == [1, 0]
    pattern = r"^<think>\n.*?\n</think>\n<answer>\n.*?\n</answer>$"
    assert judged("format", GOOD.removeprefix("<think>\n"), None, OPENED, regex=pattern).reward == 1
    assert judged("format", GOOD, tags=["think", "answer"], regex=r"\d").reward == 1


@pytest.mark.parametrize("options", [{"regex": "(a|aa)+"}, {"schema": {"pattern": "^(a|aa)+$"}}])
def test_backtracking_costs_the_answer_its_reward(options, monkeypatch):
    for module in ("verifier", "schemas"):
        monkeypatch.setattr(f"c3.verifiers.format.{module}.PATTERN_SECONDS", 0.02)
    text = "a" * 200 + "!"
    verdict = judged("format", json.dumps(text) if "schema" in options else text, **options)
    assert (verdict.reward, verdict.status) == (0, "timeout")


@pytest.mark.parametrize(
    ("answer", "reward"),
    [
        *(
            (text, 1)
            for text in ('{"name": "Al", "age": 3}', '```json\n{"name": "Al"}\n```', '<answer>{"name":"A"}</answer>')
        ),
        *((text, 0) for text in ('{"name": "al"}', "{}", 'Here: {"name": "Al"}', '{"name": "Al"} {"name": "Bo"}', "")),
        *((f'{{"name": "Al", "age": {age}}}', 0) for age in ('"3"', "NaN", "1e999", "9" * 400, "9" * 5000, "[" * 5000)),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_answer_follows_the_schema_of_the_task_or_the_row(answer, reward):
    response = f"<think>Hm.</think>\n{answer}"
    padded = {**PERSON, "items": None, "properties": {**PERSON["properties"], "city": None}}
    assert judged("format", response, schema=PERSON).reward == reward
    assert judged("format", response, {"json_schema": json.dumps(PERSON)}).reward == reward
    assert judged("format", response, {"schema": padded}).reward == reward


def test_a_rows_schema_is_shown_once():
    verifier, row = build_verifier(VerifierSpec("format")), {"schema": PERSON}
    [message] = verifier.prompt(row, "Invent a person.")
    assert json.dumps(PERSON) in message["content"] and verifier.prompt(row, message["content"]) is None


def test_a_remote_reference_is_refused_and_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        schema = {"properties": {"a": {"$ref": f"http://127.0.0.1:{server.getsockname()[1]}/a.json"}}}
        with pytest.raises(InputError, match="format_schema.*nothing is downloaded"):
            judged("format", '{"a": 1}', {"format_schema": schema})
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("format", {"regex": "("}, "verifier.regex.*not a regular expression"),
        ("format", {"tags": []}, "verifier.tags"),
        ("format", {"schema": {"type": "word"}}, "verifier.schema.*not a valid JSON Schema"),
        ("format", {"schema": {"$ref": "#"}}, "without end"),
        ("format", {"schema": {"items": {"pattern": "("}}}, "not a regular expression"),
        ("length", {}, "needs a budget"),
        ("length", {"budget": 0}, "verifier.budget"),
        ("length", {"budget": 9, "limit": 8}, "verifier.limit"),
    ],
)
def test_a_bad_option_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        judged(name, "7", **options)


def test_no_text_makes_format_fail():
    draws = random.Random(0)
    pieces = [*'{}[]":,7 \n\ud800', "<think>", "</think>", "<answer>", "</answer>", '"name"', "```"]
    for _ in range(500):
        response = "".join(draws.choices(pieces, k=draws.randint(0, 12)))
        for options in ({}, {"schema": PERSON}):
            assert judged("format", response, None, draws.choice(["", OPENED, CLOSED]), **options).reward in (0, 1)


@pytest.mark.parametrize(("tokens", "reward"), [(1, 1), (100, 1), (110, 0.6), (125, 0), (900, 0)])
def test_length_falls_from_the_budget_to_the_limit(tokens, reward):
    assert judged("length", "7", {RESPONSE_TOKENS: tokens}, budget=100).reward == pytest.approx(reward)
    own = {RESPONSE_TOKENS: str(2 * tokens), "length_budget": 200.0}
    assert judged("length", "7", own, budget=8, limit=10).reward == pytest.approx(reward)


def test_without_a_count_tokens_are_estimated_and_said_to_be():
    verdict = judged("length", "word" * 15, budget=10, limit=20)
    assert (verdict.reward, verdict.detail) == (0.5, "an estimated 15 tokens, for a budget of 10")
    assert judged("length", "<think>a b </think> c", budget=2, limit=6, unit="words").reward == 0.5


@pytest.mark.parametrize("response", ["", "<think>Hm.</think>", "<think>Hm", "<answer></answer>"])
def test_giving_no_answer_is_not_brevity(response):
    assert judged("length", response, budget=100).reward == 0


def test_an_episode_gives_length_its_count_of_tokens():
    sample = Sample(0, 0, "7", truncated=False, tokens=110)
    team = SimpleNamespace(is_multi_turn=False, cleans_math=False)
    judge, said = Judge(None, team), Said(None, SimpleNamespace(text=""), sample)
    for name, row in (("length", {RESPONSE_TOKENS: 110}), ("math", {})):
        assert judge._request(SimpleNamespace(row={}, verifiers=(VerifierSpec(name),)), said).row == row
