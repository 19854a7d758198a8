"""Episodes spread over a real cluster of two nodes, one of which dies."""

import asyncio

import pytest

from c3.errors import ProviderError
from support.episodes_by_hand import USER_FILES, have_ended, opened, result_of, says, started, wait_until
from support.ray_cluster import kill_node, ray_cluster


async def place_of(episode):
    return (await episode.step(says("where"))).observation


@pytest.mark.slow
def test_episodes_use_every_node_and_a_lost_node_costs_only_its_own(tmp_path):
    import ray

    async def play(source, worker_node):
        episodes = [await started(source) for _ in range(4)]
        by_node = {await place_of(episode): episode for episode in episodes}
        assert by_node.keys() == {"head", "worker"}
        await by_node["head"].step(says("4"))
        twins = [await by_node["head"].fork() for _ in range(2)]
        assert {await place_of(twin) for twin in twins} == {"head", "worker"}
        assert {(await twin.step(says("1"))).observation for twin in twins} == {"total 5\nGo on."}
        assert [(await result_of(twin, "python", code="6 * 7")).content for twin in twins] == ["42", "42"]

        kill_node(worker_node)
        assert [await place_of(await started(source)) for _ in range(2)] == ["head", "head"]
        with pytest.raises(ProviderError):
            await by_node["worker"].step(says("1"))
        assert (await by_node["head"].step(says("2"))).observation == "total 6\nGo on."

    keys = {"gym": f"{USER_FILES}/awkward.py:Game", "gym_options": {"folder": str(tmp_path)}, "tools": ["python"]}
    keys["fork"] = "copy"  # A replay on another node would observe that.
    with ray_cluster() as cluster:
        cluster.start_head()
        worker_node = cluster.start_worker()
        with (
            ray.init(address=cluster.address, _node_ip_address="127.0.0.1"),
            opened(tmp_path, on_ray=True, **keys) as source,
        ):
            asyncio.run(play(source, worker_node))
            source.close()
            wait_until(lambda: have_ended([(tmp_path / "pid").read_text()]))
