"""`c3 score`, both routes of `c3 serve` and the TRL functions agree on where thinking ends."""

import json

import httpx
from typer.testing import CliRunner

from c3.cli.main import app
from c3.rewards.open_r1 import code_reward
from c3.rewards.trl import RewardFunction, ifeval_reward
from support.reward_server import NO_COMMA, reward_server
from support.thinking_forms import FORMS, QWEN, wrapped

CASES = [
    *((*wrapped(form, "One, two", "Tea"), 1) for form in FORMS),
    *((*wrapped(form, "One", "Tea, please"), 0) for form in FORMS),
    (QWEN + "<think>\n", "Tea", 0),
    (QWEN, "<think>Tea", 0),
]
PROMPTS, RESPONSES, REWARDS = map(list, zip(*CASES, strict=True))
CHAT = [{"role": "user", "content": "Q"}]


def columns(count):
    return {name: [value] * count for name, value in NO_COMMA.items()}


def test_c3_score(tmp_path):
    def score(rows, *flags):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(NO_COMMA | row) + "\n" for row in rows))
        result = CliRunner().invoke(app, ["score", str(tmp_path / "rows.jsonl"), "--workers", "1", *flags])
        return [json.loads(line)["reward"] for line in result.stdout.splitlines()], result.stderr

    rewards, summary = score({"question": "Q", "prompt": prompt, "response": text} for prompt, text, _ in CASES)
    assert rewards == REWARDS and "2 responses were cut off while thinking" in summary
    assert score([{"response": "Tea"}, {"response": "a, b</think>Tea"}], "--thinking-opened")[0] == [0, 1]


def test_c3_serve():
    items = [{"row": NO_COMMA, "prompt": prompt, "response": text} for prompt, text, _ in CASES]
    items.append({"row": NO_COMMA, "response": "<think>Tea", "verifier": {"name": "ifeval", "whole_text": True}})
    queries = [f"{prompt}{text}<|im_end|><|endoftext|>" for prompt, text, _ in CASES]
    body = {"query": queries, "prompts": PROMPTS, "labels": [json.dumps(NO_COMMA)] * len(CASES)}
    with reward_server(workers=1) as server, httpx.Client(base_url=server.url, timeout=60, trust_env=False) as http:
        verdicts = http.post("/score", json={"requests": items}).json()["verdicts"]
        assert [verdict["reward"] for verdict in verdicts] == [*REWARDS, 1]
        assert http.post("/get_reward", json=body).json()["rewards"] == REWARDS


def test_trl_with_text():
    assert ifeval_reward(RESPONSES, PROMPTS, **columns(len(CASES))) == REWARDS


def test_trl_with_conversations(tmp_path):
    messages = [
        {"content": "Tea"},
        {"content": "a, b</think>Tea"},
        {"reasoning_content": "a, b", "content": "Tea"},
        {"thinking": "a\n</think>\nb, c", "content": "Tea"},
        {"reasoning_content": "", "content": "Tea"},
        {"reasoning_content": "Tea", "content": ""},
    ]
    arguments = {"completions": [[message] for message in messages], "prompts": [CHAT] * 6, **columns(6)}
    assert ifeval_reward(**arguments) == [1, 1, 1, 1, 1, 0]
    assert RewardFunction("ifeval", thinking_opened=True)(**arguments) == [0, 1, 1, 1, 1, 0]
    (tmp_path / "mine.py").write_text("def thinks(row, response):\n    return '<think>\\na, b' in response\n")
    assert RewardFunction(f"{tmp_path}/mine.py:thinks")(**arguments) == [0, 0, 1, 0, 0, 0]


def test_trl_with_tags_that_its_decoding_drops():
    from support.tiny_model import END, make_tokenizer

    tokenizer = make_tokenizer(("[THINK]", "[/THINK]", "<a,b>"))
    ids = [tokenizer(text)["input_ids"] for text in (f"[THINK]a, b[/THINK]Tea<a,b>{END}", "[THINK]Tea")]
    arguments = {"completions": tokenizer.batch_decode(ids, skip_special_tokens=True), "completion_ids": ids}
    assert RewardFunction("ifeval", tokenizer=tokenizer)(**arguments, **columns(2)) == [1, 0]


def test_trl_s_own_parse_of_a_cut_off_block_outranks_the_tokens():
    from support.tiny_model import make_tokenizer

    tokenizer = make_tokenizer()
    completion = [{"role": "assistant", "reasoning_content": "Tea", "content": ""}]
    reward = RewardFunction("ifeval", tokenizer=tokenizer)
    assert reward([completion], [CHAT], completion_ids=[tokenizer("Tea")["input_ids"]], **columns(1)) == [0]


def test_open_r1_s_functions_read_the_prompt():
    program, tests = "```python\nprint(1)\n```", {"language": "python", "test_cases": [{"input": "", "output": "1"}]}
    arguments = {"prompts": [QWEN + "<think>\n"] * 2, "verification_info": [tests] * 2, "provider_type": "local"}
    assert code_reward([program, f"Hm.\n</think>\n{program}"], **arguments) == [0, 1]
