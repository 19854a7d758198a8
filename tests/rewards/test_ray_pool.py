import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import ray

from c3.errors import SetupError
from c3.rewards.ray_pool import RayScorer, _choose_nodes
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec
from openrlhf.cluster.local_ray import embedded_ray
from support.faulty_verifiers import acting, is_gone, wait_until, written_pid


def test_actors_score_survive_a_kill_and_leave_nothing_behind(tmp_path):
    (tmp_path / "variable.py").write_text("import os\ndef read(row, response): return float(os.environ['BONUS'])")
    from_environment = ScoreRequest((VerifierSpec(f"{tmp_path}/variable.py:read"),), {}, "")
    with embedded_ray(num_cpus=0), ThreadPoolExecutor(8) as threads:
        with RayScorer(2, runtime_env={"env_vars": {"BONUS": "7"}}) as scorer:
            scorer.preflight(acting("").verifiers)
            with pytest.raises(SetupError, match="no_such_module"):
                scorer.preflight([VerifierSpec("no_such_module:f")])
            assert [verdict.reward for verdict in scorer.score([from_environment, acting("has torch")])] == [7, 0]
            batches = threads.map(lambda reward: scorer.score([acting("", {"reward": reward})]), range(40))
            assert [batch[0].reward for batch in batches] == list(range(40))
            # Those behind the sleepers wait for longer than a call may hang.
            queued = [acting("sleep", {"seconds": 0.6})] * 2 + [acting("", timeout=0.2)] * 4
            assert [verdict.reward for verdict in scorer.score(queued)] == [1] * 6

            (first,) = scorer.describe()
            assert first["node_id"] == ray.nodes()[0]["NodeID"]
            assert not any("libtorch" in region.path for region in psutil.Process(first["actor_pid"]).memory_maps())
            interrupted = threads.submit(scorer.score, [acting("wait for release", {"marker": tmp_path / "pid"})])
            worker = written_pid(tmp_path / "pid")
            os.kill(first["actor_pid"], signal.SIGKILL)
            wait_until(lambda: is_gone(worker))
            (tmp_path / "release").touch()
            assert interrupted.result()[0].reward == 1
            (second,) = scorer.describe()
            assert second["actor_pid"] != first["actor_pid"]
        wait_until(lambda: all(map(is_gone, [*first["worker_pids"], *second["worker_pids"], second["actor_pid"]])))
        assert scorer.score([acting("")])[0].status == "error"


def test_cpu_nodes_are_preferred():
    offers = {"head": {}, "gpu": {"CPU": 64, "GPU": 8}, "a": {"CPU": 4}, "b": {"CPU": 4, "judges": 1}}
    nodes = [{"NodeID": name, "Alive": True, "Resources": offer} for name, offer in offers.items()]
    assert _choose_nodes(nodes, 1, {}) == ["a"]
    assert _choose_nodes(nodes, 8, {}) == ["a", "b"]
    assert _choose_nodes(nodes, 9, {}) == ["a", "b", "gpu"]
    assert _choose_nodes(nodes, 9, {"judges": 1}) == ["b"]
    with pytest.raises(SetupError, match="absent"):
        _choose_nodes(nodes, 1, {"absent": 1})
