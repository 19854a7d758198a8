"""Measures the CPU time that the driver spends on one large batch, while GPUs would wait or generate.

No model runs. The engines are Ray actors that end their samples one by one, as vLLM's do.
"""

from __future__ import annotations

import argparse
import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import ray

from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.engine.protocol import Completion, Request
from openrlhf.trainer.ppo_utils.batch_plan import Capacity, make_row, optimizer_batches, plan_updates
from openrlhf.trainer.rollout_engines import StreamingEngines

SAMPLES, PROMPT_TOKENS, VOCABULARY = 8, 200, 150_000
CAPACITY = Capacity(ranks=8, max_tokens=16384, shares_prefix=True)


class Engine:
    def __init__(self, seconds: float) -> None:
        self._seconds, self._random = seconds, np.random.default_rng(0)

    async def sample(self, request: Request, index: int) -> Completion:
        await asyncio.sleep(self._random.uniform(0, self._seconds))
        tokens, log_probs = self._random.integers(VOCABULARY, size=request.max_new_tokens), [-1.0]
        return Completion(request.id, index, tokens.tolist(), False, log_probs * len(tokens))


@contextmanager
def timed(phase: str) -> Iterator[None]:
    started = time.process_time()
    yield
    print(f"| {phase} | {time.process_time() - started:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--prompts", type=int, default=512)
    parser.add_argument("--tokens", type=int, default=4000, help="in a prompt and its answer")
    parser.add_argument("--seconds", type=float, default=60, help="over which the samples end")
    options = parser.parse_args()
    answer = options.tokens - PROMPT_TOKENS
    requests = [Request(index, [index] * PROMPT_TOKENS, SAMPLES, answer) for index in range(options.prompts)]
    completions: list[Completion] = []
    print("| Phase | CPU seconds |\n|---|--:|")
    with embedded_ray(num_cpus=1, log_to_driver=False):
        engines = StreamingEngines([ray.remote(max_concurrency=100_000)(Engine).remote(options.seconds)])
        with timed("Sending requests and collecting samples"):
            engines.submit(requests)
            while ended := engines.collect():
                completions += ended
    completions.sort(key=lambda completion: completion.request_id)
    with timed("Making rows"):
        rows = [make_row(requests[c.request_id].prompt_ids, c.token_ids, False, c.log_probs) for c in completions]
    for row in rows:
        row.advantages = row.action_mask.float()
    with timed("Planning the update"):
        plan_updates(optimizer_batches(rows, None, 1, 0), CAPACITY, lambda row: True)


if __name__ == "__main__":
    main()
