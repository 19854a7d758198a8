"""Times 256 answers against a local judge that takes 1 s a call, and counts false zeros when a tenth of it fails."""

from __future__ import annotations

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.judge_standin import Judge, completion, refusal, verdict

ASYNC_REWARD = "import asyncio\n\nasync def wait(row, response):\n    await asyncio.sleep(1)\n    return 1\n"
FAULTS = [
    lambda: refusal(500),
    lambda: refusal(429, **{"Retry-After": "1"}),
    lambda: completion("I would rather not say."),
    lambda: completion(verdict(False)[:-9]),
    lambda: completion(f"<think>{verdict(False)}", "length"),
    lambda: completion(None),
]
Rewards = list[float | None]


def right_answers(count: int) -> list[dict[str, object]]:
    rubrics = [{"criterion": 'Names "moss"', "points": 5}]
    return [{"prompt": f"Name plant {n}.", "rubrics": rubrics, "response": f"It is moss {n}."} for n in range(count)]


def in_a_pool(name: str, count: int) -> Rewards:
    with VerifierPool() as pool:
        requests = [ScoreRequest((VerifierSpec(name),), row, str(row["response"])) for row in right_answers(count)]
        return [one.reward for one in pool.score(requests)]


def through_c3_score(count: int) -> Rewards:
    rows = "".join(json.dumps(row) + "\n" for row in right_answers(count))
    result = subprocess.run([sys.executable, "-m", "c3.cli", "score", "-"], input=rows, capture_output=True, text=True)
    return [json.loads(line)["reward"] for line in result.stdout.splitlines()]


def measure(name: str, run: Callable[[], Rewards], repeats: int, failing: float = 0.0) -> None:
    draws, seconds = random.Random(0), []
    rewards: Rewards = []
    with Judge(lambda _: draws.choice(FAULTS)() if draws.random() < failing else None, seconds=1) as judge:
        os.environ.update(judge.variables)
        for _ in range(repeats):
            start = time.perf_counter()
            rewards += run()
            seconds.append(time.perf_counter() - start)
    print(
        f"{name:<32} median {median(seconds):.2f} s, slowest {max(seconds):.2f} s; {rewards.count(1)} ones, "
        f"{rewards.count(0)} zeros, {rewards.count(None)} errors; "
        f"{len(judge.questions)} calls, {judge.most_in_flight} at once"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--answers", type=int, default=256)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    print("Every time includes the start and the end of the workers.")
    measure("pool", lambda: in_a_pool("judge", args.answers), args.repeats)
    measure("c3 score", lambda: through_c3_score(args.answers), args.repeats)
    measure("pool, 10% failed or garbled", lambda: in_a_pool("judge", args.answers), args.repeats, failing=0.1)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "reward.py").write_text(ASYNC_REWARD)
        measure("a user's async reward", lambda: in_a_pool(f"{folder}/reward.py:wait", args.answers), args.repeats)


if __name__ == "__main__":
    main()
