"""Opens a task's environments and plays them without a model."""

import contextlib
import time
from pathlib import Path

import psutil
import yaml

from c3.data.question import Question
from c3.environments.base import Action, ToolCall
from c3.environments.loading import open_environments
from c3.tasks.loading import load_task

USER_FILES = Path(__file__).parents[1] / "environments" / "user_files"
QUESTION = Question("set:1", "set", [{"role": "user", "content": "Go."}], {"answer": "7"}, ())


def task_with(folder, **environment):
    path = Path(folder) / "task.yaml"
    path.write_text(yaml.safe_dump({"environment": environment}))
    return load_task(path)


def opened(folder, agent_file=None, on_ray=False, **environment):
    task = task_with(folder, **environment)
    source = open_environments(task, {"agent": task.environment.tools}, agent_file=agent_file, on_ray=on_ray)
    return contextlib.closing(source)


def says(text):
    return Action("agent", text, f"{text}<end>", sampling={"max_tokens": 9})


def calls(tool, /, **arguments):
    return Action("agent", "", "<call>", (ToolCall(tool, arguments),))


async def started(source, seed=0, question=QUESTION):
    episode = source.open(question, seed)
    await episode.reset("<prompt>")
    return episode


async def result_of(episode, tool, /, **arguments):
    (result,) = (await episode.step(calls(tool, **arguments))).results
    return result


def wait_until(condition):
    give_up = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def have_ended(pids):
    for pid in pids:
        with contextlib.suppress(psutil.NoSuchProcess):
            if psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE:
                return False
    return True
