"""How the driver spreads requests over engines, and takes new ones while it waits."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest
import ray

from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.engine.protocol import Completion, Request
from openrlhf.trainer.rollout_engines import LockstepEngines, StreamingEngines

HELD = -1


@pytest.fixture(scope="module")
def actors():
    class Engine:
        """Answers with its own number. The request `HELD` ends only when it is released."""

        def __init__(self, number):
            self.number, self.holds, self.released = number, asyncio.Event(), asyncio.Event()

        async def sample(self, request, index):
            if request.id == HELD:
                self.holds.set()
                await self.released.wait()
                self.released.clear()
            return Completion(request.id, index, [self.number], False)

        async def advance(self, requests):
            return [await self.sample(request, index) for request in requests for index in range(request.n)]

        async def wait_until_holding(self):
            await self.holds.wait()
            self.holds.clear()

        async def release(self):
            self.released.set()

    with embedded_ray(num_cpus=1, log_to_driver=False):
        yield [ray.remote(num_cpus=0)(Engine).remote(number) for number in range(2)]


def request(number, **options):
    return Request(number, [5], n=1, max_new_tokens=1, **options)


@pytest.mark.parametrize("group", [LockstepEngines, StreamingEngines])
def test_a_trees_turns_go_to_one_engine_and_other_requests_take_turns(actors, group):
    engines = group(actors)
    for affinities, expected in [([None] * 4, [0, 1, 0, 1]), ([7, 7, 8, 7], [1, 1, 0, 1]), ([8, 7], [0, 1])]:
        engines.submit([request(number, affinity=affinity) for number, affinity in enumerate(affinities)])
        served = {each.request_id: each.token_ids[0] for ended in iter(engines.collect, []) for each in ended}
        assert served == dict(enumerate(expected))


@pytest.mark.parametrize(("group", "first"), [(LockstepEngines, HELD), (StreamingEngines, 1)])
def test_a_request_is_taken_while_another_thread_collects(actors, group, first):
    engines = group(actors[:1])
    engines.submit([request(HELD)])
    with ThreadPoolExecutor(1) as thread:
        collecting = thread.submit(engines.collect)
        ray.get(actors[0].wait_until_holding.remote())
        engines.submit([request(1)])
        if group is StreamingEngines:
            collecting.result(timeout=60)
        actors[0].release.remote()
    ended = collecting.result() + engines.collect()
    assert [each.request_id for each in ended] == [first, -first]
    assert engines.collect() == []
