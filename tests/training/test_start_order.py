"""A policy that has loaded opens its NCCL group, and gives up on engines that are not there within minutes."""

import time
from types import SimpleNamespace

import pytest
import ray

from c3.training.job import build_job
from openrlhf.cluster.local_ray import embedded_ray
from openrlhf.trainer import assembly
from support.tiny_model import make_tokenizer
from support.training import write_task


class PolicyStarts(Exception):
    pass


@pytest.mark.parametrize(("backend", "waits"), [("nccl", True), ("object_store", False)])
def test_under_nccl_the_policy_loads_only_once_a_slow_engine_has(tmp_path, monkeypatch, backend, waits):
    job, loaded = build_job(str(write_task(tmp_path, "model")), []), tmp_path / "loaded"
    job = job.with_settings({"vllm.sync_backend": backend})

    def slow_engine():
        time.sleep(1 if waits else 600)
        loaded.touch()

    def policy(*args):
        raise PolicyStarts(loaded.exists())

    monkeypatch.setattr(
        assembly, "_start_engines", lambda *args: (SimpleNamespace(actors=[]), [ray.remote(slow_engine).remote()])
    )
    monkeypatch.setattr(assembly, "WorkerGroup", policy)
    with embedded_ray(num_cpus=1, log_to_driver=False), pytest.raises(PolicyStarts, match=str(waits)):
        assembly.Models(job, SimpleNamespace(ranks={"policy": []}), make_tokenizer(), {})
