import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from support.reward_server import COUNTDOWN, NO_COMMA, reward_server

REQUESTS, CLIENTS = 10_000, 64


def case(index):
    """A row, a response and its reward. The weight makes each reward unique, so that a swap shows."""
    is_right = index % 7 != 0
    doubling = {"language": "python", "test_cases": [{"input": f"{index}1\n", "output": f"{20 * index + 2}\n"}]}
    if index % 20 == 0:
        name, row, response = (
            "code",
            {"verification_info": doubling},
            f"```python\nprint(int(input()) * {1 + is_right})\n```",
        )
    elif index % 3 == 0:
        name, row, response = "math", {"answer": f"{index}+x"}, rf"\boxed{{x + {index + 1 - is_right}}}"
    elif index % 3 == 1:
        name, row, response = "modebench", COUNTDOWN, "2*3+4" if is_right else "2+3+4"
    else:
        name, row, response = "ifeval", NO_COMMA, "Tea" if is_right else "Tea, please"
    item = {"verifier": {"name": name, "weight": index + 1}, "row": row, "response": response}
    return item, (index + 1) * is_right


def memory_mb(processes):
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss >> 20
    return total


@pytest.mark.slow
def test_no_verdict_is_lost_swapped_or_zeroed_while_workers_are_killed():
    finished, killed, memory = threading.Event(), [], []
    own = threading.local()
    with reward_server() as server, contextlib.ExitStack() as stack:
        process = psutil.Process(server.process.pid)

        def lasting_processes():
            return [process, *process.children()]

        def connect():
            # In a shared pool, one thread can close an expired connection that another has just taken.
            own.http = stack.enter_context(httpx.Client(timeout=300, trust_env=False))

        def kill_a_worker_every_second():
            draws = random.Random(0)
            while not finished.wait(1):
                with contextlib.suppress(psutil.NoSuchProcess, IndexError):
                    victim = draws.choice(process.children()[0].children())
                    victim.kill()
                    killed.append(victim.pid)

        def mistake(index):
            item, expected = case(index)
            (verdict,) = own.http.post(f"{server.url}/score", json={"requests": [item]}).json()["verdicts"]
            if index % 1000 == 999:
                memory.append((memory_mb(lasting_processes()), process.num_fds()))
            return None if verdict["reward"] == expected else (index, verdict)

        killer = threading.Thread(target=kill_a_worker_every_second)
        killer.start()
        try:
            with ThreadPoolExecutor(CLIENTS, initializer=connect) as clients:
                wrong = [result for result in clients.map(mistake, range(REQUESTS)) if result]
        finally:
            finished.set()
            killer.join()
    print(f"{len(killed)} workers killed; MB and open files after each 1,000 requests: {memory}")
    assert wrong == []
    assert len(killed) >= 3
    assert memory[-1][0] <= memory[1][0] + 10
    assert memory[-1][1] <= memory[1][1] + CLIENTS
