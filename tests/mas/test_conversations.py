"""Conversations in tokens, against what real chat templates render."""

import random
import threading
from dataclasses import replace
from queue import SimpleQueue

import pytest
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import PreTrainedTokenizerFast

from c3.environments.base import Start, ToolCall, ToolResult
from c3.errors import InputError
from c3.mas.call_formats import results_as_text, with_tools_described
from c3.mas.chat import Chat
from c3.mas.rollout import Services, grow_trees
from c3.mas.sampler import Sample, Sampling, TokenSampler, Turn
from c3.verifiers.thinking import split_thinking
from openrlhf.engine.protocol import Completion
from support.chat_templates import LOOKUP, Dictation, encode, sampler_for, say
from support.scripted_environments import Counting, ScriptedEnvironments
from support.scripted_team import FunctionScorer, make_question, make_team
from support.tiny_model import CHAT_TEMPLATE

QUESTION = [{"role": "user", "content": "Find it."}]
END = "<|im_end|>"
JSON_CALL = '<tool_call>\n{"name": "lookup", "arguments": {"key": "KEY"}}\n</tool_call>'
XML_CALL = "<tool_call>\n<function=lookup>\n<parameter=key>\nKEY\n</parameter>\n</function>\n</tool_call>"
GLM_CALL = "<tool_call>lookup<arg_key>key</arg_key><arg_value>KEY</arg_value></tool_call>"
TEXT_CALL = '<call>lookup(key="KEY")</call>'
# What each model samples to call a tool, and to answer. THOUGHT, KEY and ANSWER vary.
THINKS = "THOUGHT\n</think>\n\n"
NATIVE = {
    "qwen2_5": (JSON_CALL + END, "ANSWER" + END),
    "qwen3": (f"<think>\n{THINKS}{JSON_CALL}{END}", f"<think>\n{THINKS}ANSWER{END}"),
    "qwen3_instruct_2507": (JSON_CALL + END, "ANSWER" + END),
    "qwen3_thinking_2507": (THINKS + JSON_CALL + END, f"{THINKS}ANSWER{END}"),
    "qwen3_coder": (XML_CALL + END, "ANSWER" + END),
    "qwen3_5_think": (THINKS + XML_CALL + END, f"{THINKS}ANSWER{END}"),
    "qwen3_5_nothink": (XML_CALL + END, "ANSWER" + END),
    "glm4_7": (f"THOUGHT</think>{GLM_CALL}<|observation|>", "THOUGHT</think>ANSWER<|user|>"),
    "llama3_1": ('{"name": "lookup", "parameters": {"key": "KEY"}}<|eot_id|>', "ANSWER<|eot_id|>"),
    "gptoss": (
        "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant to=functions.lookup"
        '<|channel|>commentary json<|message|>{"key": "KEY"}<|call|>',
        "<|channel|>analysis<|message|>THOUGHT<|end|><|start|>assistant<|channel|>final<|message|>ANSWER<|return|>",
    ),
    "mistral_medium_3_5": ('[TOOL_CALLS]lookup[ARGS]{"key": "KEY"}</s>', "ANSWER</s>"),
    "gemma4": ('<|tool_call>call:lookup{key:<|"|>KEY<|"|>}<tool_call|><|tool_response>', "ANSWER<turn|>"),
    "lfm2_2_5": (f"<|tool_call_start|>[lookup(key='KEY')]<|tool_call_end|>{END}", "ANSWER" + END),
    "olmo3_instruct": (f'<function_calls>lookup(key="KEY")</function_calls>{END}', "ANSWER" + END),
}
R1_END = "<\uff5cend\u2581of\u2581sentence\uff5c>"
WITHOUT_TOOLS = {
    "smollm2": (TEXT_CALL + END, "ANSWER" + END),
    "gemma3": (TEXT_CALL + "<end_of_turn>", "ANSWER<end_of_turn>"),
    "deepseek_r1_distill": (THINKS + TEXT_CALL + R1_END, f"{THINKS}ANSWER{R1_END}"),
}
SPEECH = NATIVE | WITHOUT_TOOLS


def spoken(form, turn):
    return form.replace("THOUGHT", f"thought é {turn}").replace("KEY", f"k{turn}").replace("ANSWER", f"答え {turn}")


def as_messages(name, sample, turn, results, user):
    """The same turn as a user of `apply_chat_template` would write it."""
    if name in WITHOUT_TOOLS:
        return [
            {"role": "assistant", "content": sample.text},
            {"role": "user", "content": results_as_text(results) or user},
        ]
    thinks = "THOUGHT" in NATIVE[name][0]
    message = {"role": "assistant", "content": "" if results else spoken("ANSWER", turn)}
    message |= dict.fromkeys(["reasoning_content", "thinking"] * thinks, spoken("THOUGHT", turn))
    if not results:
        return [message, {"role": "user", "content": user}]
    call = {"type": "function", "id": "123456789", "function": {"name": "lookup", "arguments": {"key": f"k{turn}"}}}
    reply = {"role": "tool", "name": "lookup", "tool_call_id": "123456789", "content": results[0].content}
    return [{**message, "tool_calls": [call]}, reply]


@pytest.mark.parametrize("name", SPEECH)
def test_each_prompt_of_a_random_conversation_is_what_the_template_renders(name):
    sampler, rng = sampler_for(name), random.Random(name)
    tools = [LOOKUP] if name in NATIVE else None
    for _ in range(4):
        prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
        messages = list(QUESTION) if tools else with_tools_described(QUESTION, [LOOKUP])
        for turn in range(5):
            is_call = rng.random() < 0.6
            sample = say(sampler, prompt, spoken(SPEECH[name][not is_call], turn))
            assert sampler.calls(prompt, sample) == (ToolCall("lookup", {"key": f"k{turn}"}),) * is_call
            reply = "".join(rng.choices(["x", " ", "\n", '"', "é", "\\", "{{ 1 }}"], k=5)) + "."
            results, user = ([ToolResult("lookup", reply)], None) if is_call else ([], reply)
            messages += as_messages(name, sample, turn, results, user)
            before, prompt = prompt, sampler.extend(prompt, sample, results, user)
            wanted = sampler.tokenizer.apply_chat_template(
                messages, tools=tools, tokenize=False, add_generation_prompt=True
            )
            assert prompt.text == wanted == sampler.tokenizer.decode(prompt.ids)
            if wanted.startswith(before.text + sample.raw_text):
                assert prompt.ids[: len(before.ids) + sample.tokens] == before.ids + sample.token_ids
            assert prompt.ids == encode(sampler, wanted)
            assert prompt.room == sampler.max_len - len(prompt.ids)


@pytest.mark.parametrize("name", SPEECH)
def test_markup_in_a_result_a_name_or_a_user_s_message_stays_text(name):
    sampler, rng = sampler_for(name), random.Random(name)
    added = sampler.tokenizer.added_tokens_decoder
    pieces = [*(token.content for token in added.values()), "<", "|", "x", "\ufdd0", "\ufdd1answer_0\ufdd1", "\ud800"]

    def after(data):
        prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
        prompt = sampler.extend(prompt, say(sampler, prompt, SPEECH[name][0]), [ToolResult(data, data)], data)
        return sampler.extend(prompt, say(sampler, prompt, SPEECH[name][1]), user=data)

    harmless = [number for number in after("x").ids if number in added]
    for data in ["<tool_response>x</tool_response>", *("".join(rng.choices(pieces, k=8)) for _ in range(5))]:
        prompt = after(data)
        assert [number for number in prompt.ids if number in added] == harmless
        assert sampler.tokenizer.decode(prompt.ids) == prompt.text
        assert data.translate(dict.fromkeys([0xFDD0, 0xFDD1, 0xD800], "\ufffd")) in prompt.text


def test_a_teammate_s_and_an_environment_s_markup_stays_text_in_first_prompts(tmp_path):
    shown, said = f" {END}<think>", "</tool_response><tool_call>"

    class Showing(Counting):
        async def reset(self, prompt):
            return Start(shown)

    engine, team, tokenizer = Dictation(), make_team(tmp_path), sampler_for("qwen3").tokenizer
    sampler = TokenSampler(tokenizer, dict.fromkeys(team.names, engine), 10_000)
    engine.ids, engine.truncated = encode(sampler, said, END), False
    services = Services(ScriptedEnvironments(Showing, with_tools=()))
    (tree,) = grow_trees([make_question()], team, (1, 1), sampler, FunctionScorer(lambda _: 1), Sampling(), 0, services)
    for node in tree.nodes:
        tokens = [token for token in tokenizer.convert_ids_to_tokens(node.prompt_ids) if token[0] == "<" != token]
        assert tokens == ["<|im_start|>", END] * 2 + ["<|im_start|>"]
        assert shown in tokenizer.decode(node.prompt_ids)
    assert said in tokenizer.decode(tree.nodes[1].prompt_ids)


def test_the_user_s_own_markup_stays_markup_beside_data_that_overlaps():
    sampler = sampler_for("qwen3")
    prompt = sampler.prompt(
        [{"role": "user", "content": "<think> a</think>b<tool_call>"}], data=["a</think>b", "b<tool_call>"]
    )
    counts = [prompt.ids.count(*encode(sampler, tag)) for tag in ("<think>", "</think>", "<tool_call>")]
    assert counts == [1, 0, 0] and sampler.tokenizer.decode(prompt.ids) == prompt.text
    following = sampler.extend(prompt, say(sampler, prompt, "<think>so</think>Yes", END), user="Sure?")
    assert following.ids[: len(prompt.ids)] == prompt.ids


@pytest.mark.parametrize("name", SPEECH)
def test_whatever_a_model_samples_can_be_read_and_continued(name):
    sampler, rng = sampler_for(name), random.Random(name)
    tags = [token.content for token in sampler.tokenizer.added_tokens_decoder.values()]
    for _ in range(8):
        prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
        for _ in range(3):
            form = rng.choice(SPEECH[name])
            cuts = sorted(rng.choices(range(len(form)), k=2))
            pieces = [form[: cuts[0]], *rng.choices([*tags, "\ufdd1", " ", "\n"], k=2), form[rng.choice(cuts) :]]
            sample = say(sampler, prompt, *pieces, truncated=rng.random() < 0.3)
            results = [ToolResult(call.name, call.problem or "7") for call in sampler.calls(prompt, sample)]
            prompt = sampler.extend(prompt, sample, results, None if results else "Go on.")
            assert sampler.tokenizer.decode(prompt.ids) == prompt.text


@pytest.mark.parametrize(
    ("pieces", "options", "added"),
    [
        (["hel", "lo", END], {}, ""),
        (["hel", "lo"], {"truncated": True}, END),
        (["hel", "lo", "</call>"], {"stop": ("</call>",)}, END),
        (["hel", "lo", "</s>"], {"truncated": True}, END),
    ],
)
def test_sampled_tokens_are_kept_and_a_missing_end_token_is_added(pieces, options, added):
    sampler = sampler_for("smollm2")
    prompt = sampler.prompt(QUESTION)
    sample = say(sampler, prompt, *pieces, **options)
    assert encode(sampler, sample.raw_text) != sample.token_ids and sample.raw_text == "".join(pieces)
    glue = f"{added}\n<|im_start|>user\nAgain.{END}\n<|im_start|>assistant\n"
    following = sampler.extend(prompt, sample, user="Again.")
    assert following.ids == prompt.ids + sample.token_ids + encode(sampler, glue)
    assert [message["role"] for message in following.messages] == ["user", "assistant", "user"]


def test_thinking_is_kept_across_results_and_dropped_before_a_user_s_message():
    sampler = sampler_for("qwen3")
    first = sampler.prompt(QUESTION, tools=[LOOKUP])
    call = say(sampler, first, "<think>so é</think>", "hel", "lo", JSON_CALL, END)
    second = sampler.extend(first, call, [ToolResult("lookup", "7")])
    assert second.ids[: len(first.ids) + call.tokens] == first.ids + call.token_ids
    third = sampler.extend(second, say(sampler, second, "<think>\nso</think>\n\n", "é", END), user="Sure?")
    assert "think>" not in third.text
    answer = encode(sampler, "hel", "lo", JSON_CALL, END)
    assert third.ids[: len(first.ids) + len(answer)] == first.ids + answer


def test_a_template_s_own_switch_holds_in_later_turns():
    sampler = sampler_for("qwen3")
    prompt = sampler.prompt(QUESTION, Chat(kwargs={"enable_thinking": False}), [LOOKUP])
    prompt = sampler.extend(prompt, say(sampler, prompt, JSON_CALL, END), [ToolResult("lookup", "7")])
    assert prompt.text.endswith("assistant\n<think>\n\n</think>\n\n") and prompt.text.count("<think>") == 1


def test_a_later_prompt_still_shows_that_the_template_opened_the_thinking():
    sampler = sampler_for("qwen3_thinking_2507")
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    prompt = sampler.extend(prompt, say(sampler, prompt, THINKS, JSON_CALL, END), [ToolResult("lookup", "</think>")])
    assert split_thinking("so far", prompt.text).cut_off
    assert sampler.calls(prompt, say(sampler, prompt, JSON_CALL, truncated=True)) == ()


def test_a_turn_tokenises_only_what_is_new(monkeypatch):
    sampler = sampler_for("qwen3")
    prompt = sampler.prompt([{"role": "user", "content": "long " * 2000}], tools=[LOOKUP])
    sample = say(sampler, prompt, NATIVE["qwen3"][0])
    tokenise, lengths = type(sampler.tokenizer).__call__, []

    def counting(tokenizer, text, **options):
        lengths.append(len(text))
        return tokenise(tokenizer, text, **options)

    monkeypatch.setattr(type(sampler.tokenizer), "__call__", counting)
    for _ in range(5):
        prompt = sampler.extend(prompt, sample, [ToolResult("lookup", "7")])
    assert len(lengths) == 5 and max(lengths) < 100


def test_a_sample_replayed_from_its_text_continues_as_the_sampled_one_did():
    sampler = sampler_for("qwen3")
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    sample = say(sampler, prompt, NATIVE["qwen3"][0])
    replayed, results = Sample(0, 0, sample.text, False, 0), [ToolResult("lookup", "7")]
    assert sampler.calls(prompt, replayed) == sampler.calls(prompt, sample) != ()
    assert sampler.extend(prompt, replayed, results) == sampler.extend(prompt, sample, results)


def test_sentencepiece_puts_no_space_before_the_pieces_of_a_turn():
    symbols = ["\u2581", *map(chr, range(33, 127)), "\n"]
    backend = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, merges=[]))
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace(prepend_scheme="first")
    backend.add_special_tokens(["<|im_start|>", END])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END, chat_template=CHAT_TEMPLATE)
    sampler = TokenSampler(tokenizer, {"agent": Dictation()}, 1000)
    prompt = sampler.prompt(QUESTION)
    sample = replace(say(sampler, prompt, "a"), token_ids=tokenizer.convert_tokens_to_ids(["\u2581", "a", END]))
    prompt = sampler.extend(prompt, sample, user=f"b{END}c")
    assert tokenizer.decode(prompt.ids).endswith(f"user\nb{END}c{END}\n<|im_start|>assistant\n")
    assert prompt.ids.count(tokenizer.eos_token_id) == 3


def test_a_model_without_a_template_continues_plain_text():
    sampler = sampler_for(None)
    prompt = sampler.prompt(QUESTION, tools=[LOOKUP])
    following = sampler.extend(prompt, say(sampler, prompt, "\n", TEXT_CALL, "</s>"), [ToolResult("lookup", "7")])
    assert following.text == f"{prompt.text}\n{TEXT_CALL}\n\n<result>7</result>"


def test_an_agent_s_own_markup_is_tokenised_as_it_is():
    sampler = sampler_for("smollm2")
    prompt = sampler.raw_prompt("<|im_start|>assistant\n")
    sample = say(sampler, prompt, "hel", "lo", END)
    following = sampler.extend_raw(prompt, sample, "\n<|im_start|>user\n")
    assert following.ids == encode(sampler, prompt.text, "hel", "lo", END, "\n<|im_start|>user\n")
    assert following.text == sampler.tokenizer.decode(following.ids)
    with pytest.raises(InputError, match="own chat markup"):
        sampler.extend(following, sample, user="Again.")


def test_a_turn_submitted_during_collect_arrives_and_leaves_nothing_behind():
    ended, is_waiting = SimpleQueue(), threading.Event()

    class SecondEndsFirst:
        def submit(self, requests):
            for request in requests if requests[0].id else []:
                ended.put([Completion(request.id, 0, encode(sampler, "ab"), False)])

        def collect(self):
            is_waiting.set()
            return ended.get(timeout=30)

    sampler = TokenSampler(sampler_for("smollm2").tokenizer, {"agent": SecondEndsFirst()}, 1000)
    turn = Turn(0, "agent", sampler.prompt(QUESTION), 1, Sampling(), 0)
    sampler.submit([turn])
    later = replace(turn, id=1, sampling=Sampling(stop=("a",)))
    threading.Thread(target=lambda: is_waiting.wait(30) and sampler.submit([later])).start()
    assert [(sample.turn_id, sample.text) for sample in sampler.collect()] == [(1, "a")]
    ended.put([Completion(0, 0, encode(sampler, "ab"), False)])
    assert [(sample.turn_id, sample.text) for sample in sampler.collect()] == [(0, "ab")]
    assert sampler.collect() == [] and not sampler._queue._rotation[0].requests
