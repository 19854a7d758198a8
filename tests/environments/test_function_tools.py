"""Plain functions as tools: schemas, bad calls, and tools that misbehave."""

import asyncio
import runpy
import subprocess
import sys

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.environments.base import Action, ToolCall
from c3.environments.loading import environment_files, open_environments
from c3.environments.results import shortened
from c3.errors import InputError, ProviderError
from support.episodes_by_hand import (
    QUESTION,
    USER_FILES,
    calls,
    have_ended,
    opened,
    result_of,
    started,
    task_with,
    wait_until,
)

TOOLS = [f"{USER_FILES}/tools.py:{name}" for name in ("search", "add", "roll", "meet", "misbehave")]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    with opened(tmp_path_factory.mktemp("task"), tools=[*TOOLS, "retry"], max_result_chars=200) as source:
        yield source


def call(source, tool, /, seed=0, **arguments):
    async def play():
        return await result_of(await started(source, seed), tool, **arguments)

    return asyncio.run(play())


def test_a_schema_is_what_transformers_makes_and_a_bare_function_gets_one_too(source):
    from transformers.utils import get_json_schema

    search, add, roll, *_ = source.tools(QUESTION, "agent")
    assert search == get_json_schema(runpy.run_path(USER_FILES / "tools.py")["search"])
    assert add["function"]["parameters"] == {
        "type": "object",
        "properties": {"a": {"type": "integer", "description": ""}, "b": {"description": ""}},
        "required": ["a"],
    }
    assert roll["function"]["parameters"]["properties"] == {}
    assert source.tools(QUESTION, "a role without tools") == ()
    assert not source.gives_rewards and not source.takes_every_message


def test_each_call_of_a_message_gets_its_result_in_order(source):
    made = [("add", {"a": 2}), ("serach", {}), ("search", {"q": 1}), ("search", {"query": "x"})]
    action = Action("agent", "", "", (*(ToolCall(*call) for call in made), ToolCall("", problem="bad JSON")))
    step = asyncio.run(source.open(QUESTION, 0).step(action))
    assert [result.status for result in step.results] == ["ok", "bad_call", "bad_call", "ok", "bad_call"]
    added, unknown, wrong, found, unread = (result.content for result in step.results)
    assert (added, found, unread) == ("3", "3 web hits for x", "Error: bad JSON")
    assert "search, add" in unknown and "query, limit" in wrong and not step.done


def test_a_role_cannot_call_the_tools_of_another(source):
    step = asyncio.run(source.open(QUESTION, 0).step(Action("other", "", "", (ToolCall("add", {"a": 1}),))))
    assert step.results[0].status == "bad_call"


def test_a_random_tool_follows_the_seed(source):
    assert call(source, "roll", seed=1).content == call(source, "roll", seed=1).content != call(source, "roll").content


@pytest.mark.parametrize(
    ("how", "status", "text"),
    [("raise", "raised", "KeyError"), ("exit", "raised", "SystemExit"), ("nothing", "ok", "fine ?")],
)
def test_what_a_tool_raises_is_read_by_the_model(source, how, status, text):
    result = call(source, "misbehave", how=how)
    assert result.status == status and text in result.content


def test_a_flood_is_cut(source):
    result = call(source, "misbehave", how="flood")
    assert result.cut and len(result.content) <= 200 and result.content[0] + result.content[-1] == "az"


def test_a_fault_of_the_service_is_an_error(source):
    with pytest.raises(ProviderError, match="index is down"):
        call(source, "misbehave", how="service")


def test_a_tool_that_kills_its_process_leaves_no_child(source, tmp_path):
    result = call(source, "misbehave", how="kill", pid_file=str(tmp_path / "pids"))
    assert result.status == "crashed" and "signal 9" in result.content
    wait_until(lambda: have_ended((tmp_path / "pids").read_text().split()))
    assert call(source, "add", a=1).content == "2"


def test_a_cancelled_call_ends_its_processes_and_holds_up_no_other(source, tmp_path):
    pids = tmp_path / "pids"

    async def play():
        hanging = asyncio.create_task(source.open(QUESTION, 0).step(calls("misbehave", how="hang", pid_file=str(pids))))
        await asyncio.to_thread(wait_until, pids.exists)
        assert (await result_of(source.open(QUESTION, 0), "add", a=1)).content == "2"
        assert not hanging.done()

    asyncio.run(play())
    wait_until(lambda: have_ended(pids.read_text().split()))


def test_64_sync_calls_are_under_way_at_once(source, tmp_path):
    async def play():
        episodes = [source.open(QUESTION, 0) for _ in range(64)]
        meetings = (result_of(e, "meet", folder=str(tmp_path), name=str(n), count=64) for n, e in enumerate(episodes))
        return await asyncio.gather(*meetings)

    assert {result.status for result in asyncio.run(play())} == {"ok"}


def test_the_tools_come_back_after_their_server_is_killed(source, tmp_path):
    server = psutil.Process(int(call(source, "meet", folder=str(tmp_path), name="x", count=1).content))
    family = [server.pid, server.ppid(), *(child.pid for child in server.children())]
    server.kill()
    wait_until(lambda: have_ended(family))
    assert call(source, "add", a=1).content == "2"


@pytest.mark.slow
def test_nothing_outlives_a_driver_that_is_killed(tmp_path):
    pids = tmp_path / "pids"
    script = f"""
import asyncio, sys
sys.path.insert(0, {str(USER_FILES.parents[1])!r})
from support.episodes_by_hand import *
with opened({str(tmp_path)!r}, tools={TOOLS!r}) as source:
    asyncio.run(source.open(QUESTION, 0).step(calls("misbehave", how="hang", pid_file={str(pids)!r})))
"""
    with subprocess.Popen([sys.executable, "-c", script]) as driver:
        wait_until(pids.exists)
        family = [child.pid for child in psutil.Process(driver.pid).children(recursive=True)]
        driver.kill()
    assert set(map(int, pids.read_text().split())) < set(family)
    wait_until(lambda: have_ended(family))


def test_python_runs_in_the_sandbox(tmp_path):
    (secret := tmp_path / "secret").write_text("x")
    with opened(tmp_path, tools=["python"], tool_timeout=1) as source:
        assert call(source, "python", code="print('é')\ndef f(): return n\nn = 6\nf() * 7").content == "é\n42"
        failed = call(source, "python", code=f"print(1)\nopen({str(secret)!r})")
        assert failed.status == "raised" and "line 2" in failed.content and "FileNotFoundError" in failed.content
        assert call(source, "python", code="def (").status == "raised"
        assert call(source, "python", code="import time; time.sleep(99)").status == "timeout"
        assert call(source, "python", code="print('x' * 99999)").cut
        assert "output limit" in call(source, "python", code="while True: print('x' * 9999)").content
        assert call(source, "python", program="1").status == "bad_call"


@pytest.mark.parametrize(
    ("keys", "code", "message"),
    [
        ({"tools": ["pyhton"]}, "", "should be python, retry, file.py:name"),
        ({"tools": ["missing.py:f"]}, "", "there is no 'missing.py'"),
        ({"tools": ["own.py:serch"]}, "def search(): ...", "Did you mean 'search'"),
        ({"tools": ["own.py:f"]}, "import os; os._exit(1)", "ended the process"),
        ({"tools": ["own.py:f"], "sandbox": {"provider": "e2b"}}, "", "no role has the tool python"),
        pytest.param({"tools": ["own.py:f"]}, "def f(x, /): ...", "positional only", marks=pytest.mark.slow),
        pytest.param({"tools": ["python", "own.py:python"]}, "def python(): ...", "two tools", marks=pytest.mark.slow),
    ],
)
def test_a_mistake_names_the_task_file(tmp_path, keys, code, message):
    (tmp_path / "own.py").write_text(code)
    before = set(psutil.Process().children())
    with pytest.raises(InputError, match=message) as caught:
        opened(tmp_path, **keys)
    assert caught.value.file == str(tmp_path / "task.yaml") and caught.value.field.startswith("environment")
    assert set(psutil.Process().children()) <= before


def test_a_task_without_tools_opens_nothing_and_files_include_neighbours(tmp_path):
    (tmp_path / "own.py").write_text("import helper")
    (tmp_path / "helper.py").touch()
    task = task_with(tmp_path)
    assert open_environments(task, {"agent": ["retry"]}) is None
    assert environment_files(task, {"a": ["python", "own.py:f"]}, None) == [tmp_path / "own.py", tmp_path / "helper.py"]


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.text(max_size=20), st.integers(1, 30), st.integers(1, 200))
def test_text_is_never_longer_than_its_limit_and_is_kept_if_it_fits(part, times, limit):
    text = part * times
    assert len(shortened(text, limit)) <= limit
    assert len(text) > limit or shortened(text, limit) == text
