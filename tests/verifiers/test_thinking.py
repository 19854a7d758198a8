"""Where thinking ends, and that no verdict depends on it."""

import json
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.errors import InputError
from c3.verifiers.base import SPECIAL_TOKENS, Verdict, Verifier
from c3.verifiers.ifeval import IFEvalVerifier
from c3.verifiers.registry import build_verifier, close_verifiers, parse_verifiers
from c3.verifiers.thinking import marked_answer, split_thinking, with_thinking_opened
from support.reward_server import COUNTDOWN, NO_COMMA
from support.thinking_forms import FINAL, FORMS, HARMONY, QWEN, wrapped

OPENED, CLOSED = QWEN + "<think>\n", QWEN + "<think>\n\n</think>\n\n"
SUM = {"verifier": "math", "answer": "18"}
SQUARE = {"verifier": "code", "text": "Write square.", "test_list": ["assert square(3) == 9"]}
LITERAL = [
    "The tag `</think>` closes a block.",
    "Models write </think> when they are done.",
    "A block ends at </think>.",
    "The closing tag is </think>",
    'It prints "</think>" last.',
    "Wrap it as <think>this</think> does.",
    "The format is:\n<think>\nreasons\n</think>\nthe answer",
    "```\nreasons\n</think>\n```",
    "```python\ndef f(s):\n    return s.split('</think>')[-1]  # after </think>\n```",
    "def f(s):\n    return re.sub(r'.*</think>\\s*', '', s)\n",
    '{"tag": "a</think>b"}',
    "Mistral has [THINK] and [/THINK] for this.",
    "Look for `<|channel|>final<|message|>` and stop at `<|return|>`.",
    "<think> is the tag that opens a block.",
    "<think> and </think> enclose it.",
    "Two tags exist.\n<think> opens a block.\n</think> closes it.",
    "A model writes\n<think>\nand goes on.",
    "It ends with </think>\nThen comes the answer.",
    "THE TAG </think> CLOSES IT.",
    "模型用 </think> 结束思考。",
    "Use **</think>** or <code></think></code>.\n| </think> | ends |",
    'def f(s):\n    """Cut here.\n</think>\n    """\n    return s  # up to </think>\n',
    '~~~\nx\n</think>\n~~~\nprint("a \\" </think>")',
    "analysis of the poem shows little.",
    "analysisResult = 3\nfinalResult = 4",
    "finalSum: int = 3\nprint(finalSum)",
    "analysisOf(poem)",
    "def f(s):\n    # Drop all through </think>\n    return s\n",
    "Start tag: <think>\nEnd tag: </think>\n",
    "Tags:\n1. <think>\n2. Its end",
    "Wrap it, e.g. <think>Why</think>Yes",
    "finally it rained.",
    "    return n * n\n",
]


@pytest.fixture(scope="module", autouse=True)
def _close():
    yield
    close_verifiers()


def build(entry):
    return build_verifier(parse_verifiers(entry)[0])


def judge(row, response, prompt=""):
    return build(row["verifier"]).verify_with_prompt(row, response, prompt)


@pytest.mark.parametrize("text", LITERAL)
def test_a_literal_tag_stays_in_the_answer_with_or_without_thinking_before_it(text):
    assert split_thinking(text).answer == split_thinking(text, QWEN).answer == text
    for form in FORMS:
        prompt, response = wrapped(form, "Plan.", text)
        assert marked_answer(split_thinking(response, prompt).answer).rstrip() == text.rstrip(), form


@pytest.mark.parametrize(
    ("prompt", "response", "thinking", "answer"),
    [
        ("", "I'll add.</think>It's 18.", "I'll add.", "It's 18."),
        ("", "The user means the <think> tag.\n</think>\nYes", "The user means the <think> tag.", "Yes"),
        ("", "```python\nx = (\nNo.\n</think>\n```\nx = 1\n```", "```python\nx = (\nNo.", "```\nx = 1\n```"),
        ("", "<think>Split at `</think>` first.\n</think>\nDone", "Split at `</think>` first.", "Done"),
        ("", "<think>End with </think> then.\n</think>\nDone", "End with </think> then.", "Done"),
        ("", "Plan it. </think> the rain", "Plan it.", "the rain"),
        ("", "<think> plan </think> the rain", "plan", "the rain"),
        ("", '<think>Say "</think>"Hello"', 'Say "', '"Hello"'),
        (OPENED, "<think>\nAgain.\n</think>\nYes", "Again.", "Yes"),
        (CLOSED, "One\n</think>\nTwo", "", "One\n</think>\nTwo"),
        ("Explain this tag: <think>", "It opens a block.", "", "It opens a block."),
        (HARMONY, "<|channel|>final<|message|>Yes<|return|>", "", "Yes"),
        (HARMONY, '<|channel|>final <|constrain|>json<|message|>{"a": 1}', "", '{"a": 1}'),
        (HARMONY + "<|channel|>analysis<|message|>", f"Hm{FINAL}Yes<|end|><|start|>user", "Hm", "Yes"),
        (HARMONY + "<|channel|>final<|message|>", "Yes<|return|>", "", "Yes"),
        ("", "finalYes", "", "Yes"),
        ("", "\ufeff<think>a</think>Yes", "a", "Yes"),
        ("", "<think> tags needed? No.</think>Yes", "tags needed? No.", "Yes"),
        (OPENED, "a\n</think> Token prices rose.", "a", "Token prices rose."),
        ("", "It ends at the </think>Yes", "It ends at the", "Yes"),
        ("Reason inside <think></think>", "a</think>Yes", "a", "Yes"),
        ("", "Let me see. <think>a</think> Yes", "a", "Let me see. Yes"),
        ("", "Sure\n<think>a</think>\nYes", "a", "Sure\nYes"),
        ("", "<think>a\n</think>\n</think>\n\nYes", "a", "Yes"),
        ("", "Sure!\n<think>\na\n</think>\nYes", "a", "Sure!\nYes"),
        ("", "<think>a</think>One.\n<think>b</think>\nTwo.", "a\n\nb", "One.\nTwo."),
        ("", "<think>a</think>One, two.\n</think>\nThree", "a", "One, two.\n</think>\nThree"),
    ],
)
def test_awkward_responses(prompt, response, thinking, answer):
    parts = split_thinking(response, prompt)
    assert (parts.thinking, parts.answer, parts.cut_off) == (thinking, answer, False)


@pytest.mark.parametrize(
    ("prompt", "start"),
    [
        ("", "<think>"),
        (OPENED, ""),
        ("User: Q\nAssistant: <think>", " "),
        ("[INST]Q[/INST][THINK]", ""),
        ("", "[THINK]"),
        ("", "<think>Done.</think>\n<think>"),
        ("", "<think>It ends at `</think>`. "),
        ("", "<think>\n```python\nprint('a</think>b')\n```\n"),
        (HARMONY, "<|channel|>analysis<|message|>"),
        (HARMONY, " to=functions.add<|channel|>commentary json<|message|>"),
        ("", "analysisWe try. "),
        ("", "Let me see.\n\n<think>\n"),
        ("", "Okay.<think>"),
        ("", "<think> marks go to the result. "),
        (with_thinking_opened("Reason inside <think> </think>"), ""),
        (OPENED, "I must strip the </think> tag. "),
        (OPENED, "```python\n# cut at </think> here\n```\n"),
    ],
)
def test_a_right_answer_in_unfinished_thinking_scores_0_with_that_cause(prompt, start):
    answers = [(NO_COMMA, "Tea"), (SUM, "\\boxed{18}"), (COUNTDOWN, "\\boxed{2*3+4}")]
    for row, answer in [*answers, (SQUARE, "\n```python\ndef square(n): return n * n\n```")]:
        verdict = judge(row, start + answer, prompt)
        assert (verdict.reward, verdict.status, verdict.info["thinking_cut"]) == (0, "malformed", True)
        assert "cut off while thinking" in verdict.detail


def test_a_cut_off_response_still_counts_in_its_verifier_s_metrics():
    assert judge(NO_COMMA, "<think>Tea").info["strict"] == [False]
    assert judge(COUNTDOWN, "<think>2*3+4").info["canonical_key"] is None


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("So, <answer> Tea </answer>.", "Tea"),
        ("<answer>Tea</answer> No. <answer>Milk</answer>", "Milk"),
        ("Well,\n<answer>\nTea", "Tea"),
        ("<answer>```python\nprint('</answer>')\n```</answer>", "```python\nprint('</answer>')\n```"),
        ("Here: <answer> the rain </answer>", "the rain"),
        ("Q: <question>\nA: <answer>\nand so on", None),
        ("The <answer> tag opens it and </answer> ends it.", None),
        ("<quiz>\n<answer>4</answer>\n</quiz>", None),
        ("Put it in <answer></answer> tags.", None),
        ("The <answer> tag marks it.", None),
        ("The answer is <answer> tea </answer>.", "tea"),
        ("Put it in <answer>...</answer>, always.", None),
        ("```python\npass\n```\nIt returns <answer>hi</answer> for hi.", None),
        ("```xml\n<answer>4</answer>\n```", None),
        ("def f(x):\n    return f'<answer>{x}</answer>'", None),
    ],
)
def test_answer_tags(text, answer):
    assert marked_answer(text) == (answer or text)


PIECES = [
    *("Hm, ", "wait", " ", "\n", "\n\n", ". ", "I'll", '"', "'", "`", "é", "******", "<<Title>>", "#### 9"),
    *("\\boxed{18}", "\\boxed{9}", "\\boxed{2*3+4}", "<answer>18</answer>", "the answer is 9"),
    *("\n```python\ndef square(n): return n * n\n```\n", "\n```python\ndef square(", "\n```\n"),
]
ANSWERS = [
    (NO_COMMA, "Tea is warm", 1),
    (NO_COMMA, '"Tea" is `warm`', 1),
    (NO_COMMA, "Tea, please", 0),
    (NO_COMMA, "", 0),
    (SUM, "There are \\boxed{18} pens.", 1),
    (SUM, "There are \\boxed{9} pens.", 0),
    (SUM, "I do not know.", 0),
    (COUNTDOWN, "\\boxed{2*3+4}", 1),
    (COUNTDOWN, "I found nothing.", 0),
    (SQUARE, "```\ndef square(n):\n    return n * n\n```", 1),
    (SQUARE, "def square(n):\n    return n + n\n", 0),
]


@settings(max_examples=150)
@given(st.sampled_from(list(FORMS)), st.lists(st.sampled_from(PIECES)).map("".join), st.sampled_from(ANSWERS))
def test_no_thinking_changes_a_verdict(form, thinking, case):
    row, answer, reward = case
    prompt, response = wrapped(form, thinking, answer)
    assert judge(row, response, prompt).reward == reward


@settings(max_examples=150)
@given(
    st.sampled_from(list(FORMS)), st.lists(st.sampled_from(PIECES) | st.text()).map("".join), st.sampled_from(LITERAL)
)
def test_any_thinking_leaves_the_answer_whole(form, thinking, answer):
    prompt, response = wrapped(form, thinking, answer)
    assert marked_answer(split_thinking(response, prompt).answer).rstrip() == answer.rstrip()


@pytest.mark.parametrize("unit", ["<think>", "a </think> b", "!\n<think>a</think>", '\\"', "`", " ", "<answer>a"])
def test_a_response_that_loops_is_split_without_hanging(unit):
    loop = unit * (100_000 // len(unit))
    assert split_thinking(f"[THINK]{loop}\n[/THINK]Yes").answer == "Yes"
    assert marked_answer(split_thinking(f"<think></think>So{loop}\n</think>\n<answer>Yes</answer>").answer) == "Yes"


@pytest.mark.parametrize(
    ("template", "thinks", "opens"),
    [
        ("qwen3", True, False),
        ("qwen3", False, False),
        ("qwen3_thinking_2507", False, True),
        ("deepseek_r1_distill", True, True),
        ("gemma4", False, False),
        ("gptoss", True, False),
    ],
)
def test_the_prompts_of_real_chat_templates(template, thinks, opens):
    from transformers.utils.chat_template_utils import render_jinja_template

    source = Path(distribution("trl").locate_file(f"trl/chat_templates/{template}.jinja")).read_text()
    (prompt,), _ = render_jinja_template(
        [[{"role": "user", "content": "Explain <think>"}]],
        chat_template=source,
        add_generation_prompt=True,
        enable_thinking=thinks,
    )
    assert split_thinking("Tea", prompt).cut_off == opens


THINKING = 'First, I MUST plan: [a], *b*, <<c>>.\n\n* P.S. "quote\n***\n```json\n{'


def published(shared, model):
    rows = [json.loads(line) for line in (shared / f"data/ifeval/responses_{model}.jsonl").open()]
    assert len(rows) > 500
    return rows


@pytest.mark.parametrize("model", ["gpt4", "qwen2.5-0.5b"])
@pytest.mark.parametrize("every_form", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_published_responses_get_the_same_verdicts_behind_each_form(shared, model, every_form):
    """The quick run skips a form whose answer is the very text of the bare response, since `verify` sees only that."""
    verifier = IFEvalVerifier()
    for row in published(shared, model):
        for form in FORMS:
            prompt, response = wrapped(form, THINKING, row["response"])
            if every_form or marked_answer(split_thinking(response, prompt).answer) != row["response"]:
                verdict = verifier.verify_with_prompt(row, response, prompt)
                assert verdict == verifier.verify(row, row["response"]), (row["key"], form)


def test_a_row_s_templated_prompt_counts_when_none_is_given():
    row = {**NO_COMMA, "question": "Q", "prompt": OPENED}
    assert [IFEvalVerifier().verify(row, "Tea").reward, judge(row, "Tea", QWEN).reward] == [0, 1]


def test_the_option_judges_the_whole_text():
    whole = build({"name": "ifeval", "whole_text": True})
    assert [whole.verify(NO_COMMA, text).reward for text in ("<think>a, b</think>Tea", "<think>Tea")] == [0, 1]
    assert build("ifeval").verify(NO_COMMA, "<think>a, b</think>Tea").reward == 1
    with pytest.raises(InputError, match="true or false"):
        build({"name": "math", "whole_text": "no"})


def test_special_tokens_neither_hide_thinking_nor_reach_a_built_in_verifier():
    row = {**NO_COMMA, SPECIAL_TOKENS: ["<a,b>", "<think>", "</think>"]}
    assert judge(row, "<a,b><think>One, two</think>Tea<a,b>").reward == 1
    assert judge(row, "<a,b><think>Tea").reward == judge(row, "<a,b>").reward == 0


def test_users_classes_get_the_whole_response_and_a_built_in_parent_still_splits_it():
    seen = []

    class Own(Verifier):
        def check(self, row):
            pass

        def verify(self, row, response):
            seen.append(response)
            return Verdict(1.0, "correct")

    class Child(IFEvalVerifier):
        def verify(self, row, response):
            seen.append(response)
            return super().verify(row, response)

    texts = ["a, b</think>Tea", "Tea"]
    rewards = [kind().verify_with_prompt(NO_COMMA, text, OPENED).reward for kind in (Own, Child) for text in texts]
    assert (rewards, seen) == ([1, 1, 1, 0], texts * 2)


def test_a_user_s_function_asks_for_the_parts_by_name(tmp_path):
    (tmp_path / "mine.py").write_text(
        "def parts(row, response, thinking, answer, cut_off):\n"
        "    return [response, thinking, answer, cut_off] == row['expected']\n"
        "def option(row, response, answer='kept'):\n"
        "    return answer == 'kept'\n"
        "def reward_func(queries, prompts, labels, answer):\n"
        "    return {'rewards': len(answer)}\n"
    )
    for expected in (["Hm\n</think>\nYes", "Hm", "Yes", False], ["Hm", "Hm", "", True]):
        assert build(f"{tmp_path}/mine.py:parts").verify_with_prompt({"expected": expected}, expected[0], OPENED).reward
    assert build(f"{tmp_path}/mine.py:option").verify({}, "Yes").reward == 1
    assert build(f"{tmp_path}/mine.py").verify({}, "<think>Hm</think>Yes").reward == 3
