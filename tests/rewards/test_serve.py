import asyncio
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.errors import InputError, SetupError
from c3.rewards.queries import response_of
from c3.services.service import listen
from support.faulty_verifiers import acting, is_gone, wait_until, written_pid
from support.reward_server import COUNTDOWN, NO_COMMA, reward_server

ACT = acting("").verifiers[0].name
PROMPT = "<|im_start|>user\nHello, is it \\boxed{4}?<|im_end|>\n<|im_start|>assistant\n"
TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def server():
    with reward_server("--verifier", ACT, "--token", TOKEN, "--max-body-mb", "1", "--max-queue", "8") as running:
        yield running


@pytest.fixture(scope="module")
def http(server):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    with httpx.Client(base_url=server.url, headers=headers, timeout=120, trust_env=False) as client:
        yield client


def batch(*items):
    return {"requests": [{"row": {}, "response": "", **item} for item in items]}


def queries(response, label):
    return {"query": [f"{PROMPT}{response}<|im_end|>"], "prompts": [PROMPT], "labels": [json.dumps(label)]}


def test_the_batch_route_gives_full_verdicts_and_metrics(http):
    body = batch(
        {"row": NO_COMMA, "response": "Hi, you\nTea", "verifier": {"name": "ifeval", "mode": "loose"}},
        {"row": COUNTDOWN, "response": "2*3+4"},
        {"row": {"verifier": "ifeval"}},
        {"response": "\ud800"},
    )
    loose, countdown, bad_row, own = http.post("/score", content=json.dumps(body)).json()["verdicts"]
    assert (loose["reward"], loose["info"]["strict"], own["reward"]) == (1, [False], 1)
    assert countdown["info"]["canonical_key"].startswith("countdown:")
    assert bad_row["reward"] is None
    assert "instruction_id_list" in bad_row["detail"]
    assert 'c3_verdicts_total{status="correct",verifier="modebench"}' in http.get("/metrics").text
    assert http.get("/info").json()["limits"] == {"max_body_bytes": 1 << 20, "max_depth": 64, "max_queue": 8}


def test_upstreams_own_client_gets_right_rewards(server):
    from openrlhf.utils.agent import SingleTurnAgentExecutor

    executor = SingleTurnAgentExecutor(server.url.replace("//", f"//c3:{TOKEN}@") + "/get_reward")
    quoted = {**NO_COMMA, "instruction_id_list": ["startend:quotation"]}
    four = {"verifier": "math", "answer": 4}
    cases = [("tea", NO_COMMA, 1), ("a, b", NO_COMMA, 0), ('"tea"', quoted, 1), ("4", four, 1), ("No idea", four, 0)]
    for response, label, expected in cases:
        (reply,) = asyncio.run(executor._fetch_rewards_via_http(*queries(response, label).values()))
        assert reply["rewards"] == reply["scores"] == [expected]


def test_get_reward_never_turns_a_fault_into_zero(http):
    assert http.post("/get_reward", json=queries("raise", {})).status_code == 503
    refusal = http.post("/get_reward", json=queries("4", {"verifier": "math", "answer": ""}))
    assert refusal.status_code == 422
    assert "field 'answer'" in refusal.text


def test_a_request_cannot_name_code_or_weaken_the_sandbox(http, tmp_path):
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')\ndef f(row, response): return 1")
    for verifier in (
        f"{tmp_path}/planted.py:f",
        "os:getenv",
        {"name": "code", "isolation": "none"},
        {"name": "code", "provider": "piston"},
        {"name": ACT, "timeout": 1000},
    ):
        assert http.post("/score", json=batch({"verifier": verifier})).status_code == 422
        assert http.post("/get_reward", json=queries("", {"verifier": verifier})).status_code == 422
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize(
    ("route", "body", "code"),
    [
        ("/score", b" " * (1 << 21), 413),
        ("/score", [b" " * (1 << 19)] * 3, 413),
        ("/score", json.dumps(batch(*[{}] * 9)), 413),
        ("/score", b"[" * 100_000, 422),
        ("/score", '{"requests": [{"response": "", "row": {"a": ' + "[" * 70 + "]" * 70 + "}}]}", 422),
        ("/score", b"\xff{", 422),
        ("/score", '{"version": 2, "requests": []}', 422),
        ("/get_reward", '{"query": ["a"], "prompts": [], "labels": []}', 422),
        ("/get_reward", json.dumps({**queries("a", NO_COMMA), "prompts": ["Another prompt"]}), 422),
    ],
    ids=range(9),
)
def test_limits(http, route, body, code):
    assert http.post(route, content=iter(body) if isinstance(body, list) else body).status_code == code


def test_a_full_queue_is_refused_with_429(http, tmp_path):
    waiting = {"row": {"marker": str(tmp_path / "pid")}, "response": "wait for release"}
    with ThreadPoolExecutor(1) as threads:
        first = threads.submit(http.post, "/score", json=batch(*[waiting] * 8))
        wait_until((tmp_path / "pid").exists)
        assert http.post("/score", json=batch({})).status_code == 429
        (tmp_path / "release").touch()
        assert first.result().status_code == 200
    assert http.post("/score", json=batch({})).status_code == 200


def test_only_health_is_open_without_the_token(http):
    wrong = {"Authorization": "Bearer guess"}
    assert http.get("/health", headers=wrong).json() == {"status": "ok"}
    assert http.get("/metrics", headers=wrong).status_code == 401
    assert http.post("/score", json=batch({}), headers=wrong).status_code == 401
    assert http.post("/score", json=batch({}), headers={"Origin": "http://localhost"}).status_code == 403


def test_binding(server):
    assert server.url.startswith("http://127.0.0.1:")
    for host in ("0.0.0.0", ""):
        with pytest.raises(InputError, match="token"):
            listen(host, 0, token="")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SetupError, match="in use"):
        listen(*taken.getsockname(), token=None)


def test_sigterm_drains(tmp_path):
    body = batch({"row": {"marker": str(tmp_path / "pid")}, "response": "wait for release"})
    with reward_server("--verifier", ACT) as server, ThreadPoolExecutor(1) as threads:
        reply = threads.submit(httpx.post, f"{server.url}/score", json=body, timeout=120, trust_env=False)
        worker = written_pid(tmp_path / "pid")
        server.process.terminate()
        sockets = psutil.Process(server.process.pid).net_connections
        wait_until(lambda: all(connection.status != psutil.CONN_LISTEN for connection in sockets()))
        (tmp_path / "release").touch()
        assert reply.result().json()["verdicts"][0]["reward"] == 1
        assert server.process.wait(60) == 0
        assert is_gone(worker)


@pytest.mark.parametrize(
    ("query", "prompt"),
    [
        (f"{PROMPT}Tea.<|im_end|>\n<|endoftext|>", PROMPT),
        (f"<s>{PROMPT}Tea.</s>", PROMPT),
        (f"{PROMPT[20:]}Tea.<|eot_id|>", PROMPT),
        (f"{PROMPT}Tea.<end_of_turn><eos>", "Hello, is it \\boxed{4}?"),
        ("Caf\u00e9, now?Tea.<stop>", "Cafe\u0301 , now ?"),
    ],
)
def test_the_response_is_recovered_from_a_query(query, prompt):
    assert response_of(query, prompt, ["<stop>"]) == "Tea."


@given(st.text(), st.text(st.characters(exclude_characters=">]")))
def test_a_response_is_never_altered(prompt, response):
    assert response_of(f"{prompt}{response}<|im_end|>", prompt) == response
