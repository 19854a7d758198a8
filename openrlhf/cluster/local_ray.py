"""An embedded Ray on loopback that contacts nothing and leaves no process behind."""

from __future__ import annotations

import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from unittest import mock

import psutil

RENDEZVOUS_VARIABLE = "OPENRLHF_RENDEZVOUS_DIR"
"""Set on an embedded Ray: ranks meet through files there, since a TCP store listens on every address."""

_LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other program on a laptop starves the trainer
    # The models' actors have environments of their own, so they cannot use Ray's spare workers.
    "RAY_enable_worker_prestart": "0",
    "RAY_prestart_worker_first_driver": "0",
    # Ray would keep a record of each call, for a dashboard that does not run.
    "RAY_task_events_report_interval_ms": "0",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
}
OBJECT_STORE_SHARE = 0.1


@contextmanager
def embedded_ray(**init_options: object) -> Iterator[None]:
    """Run a one-node Ray for the length of the block. Options go to `ray.init`."""
    before = set(psutil.Process().children(recursive=True))
    with tempfile.TemporaryDirectory(prefix="openrlhf-") as rendezvous:
        with mock.patch.dict(os.environ, {**_LOCAL_ENVIRONMENT, RENDEZVOUS_VARIABLE: rendezvous}):
            import ray

            try:
                _start(init_options)
                yield
            finally:
                started = set(psutil.Process().children(recursive=True)) - before
                ours = [process for process in started if _belongs_to_ray(process)]
                ray.shutdown()
                _end(ours)


def _start(init_options: dict[str, object]) -> None:
    import ray
    from ray._private import node, ray_constants, services

    with ExitStack() as patches:
        # The API server hosts the usage module, which queries cloud metadata addresses even when it is disabled.
        patches.enter_context(mock.patch.object(node.Node, "start_api_server"))
        patches.enter_context(mock.patch.object(node.Node, "start_monitor"))
        patches.enter_context(mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False))
        # A signal to our process group must leave Ray alive to save a checkpoint. Ray still dies with us.
        detached = functools.partial(subprocess.Popen, start_new_session=True)
        patches.enter_context(mock.patch.object(services, "ConsolePopen", detached))
        store = int(psutil.virtual_memory().available * OBJECT_STORE_SHARE)
        ray.init(address="local", include_dashboard=False, **{"object_store_memory": store, **init_options})


def _belongs_to_ray(process: psutil.Process) -> bool:
    try:
        family = [process, *process.parents()]
        return any(member.name() in ("raylet", "gcs_server") for member in family)
    except psutil.NoSuchProcess:
        return False


def _end(processes: list[psutil.Process]) -> None:
    """Workers outlive `ray.shutdown` for a moment."""
    _, alive = psutil.wait_procs(processes, timeout=0.5)
    for process in alive:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(alive, timeout=2)
