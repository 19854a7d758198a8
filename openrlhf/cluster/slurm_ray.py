"""Runs one Ray over a Slurm allocation, for `scripts/slurm/train.sbatch`.

`address` prints where the head will listen, `node` runs on every node until its input closes, and `wait` returns once
all nodes have joined. The script sets the deadline.
"""

from __future__ import annotations

import argparse
import logging
import os
import shutil
import signal
import socket
import sys
import time
import warnings
from contextlib import ExitStack, suppress
from unittest import mock

import psutil

from openrlhf.cluster.local_ray import OBJECT_STORE_SHARE

_AGENT_PORTS = ("dashboard-agent-grpc", "dashboard-agent-listen", "metrics-export", "runtime-env-agent")
_SMALLEST_OBJECT_STORE = 100 * 2**20


def free_address(host: str) -> str:
    """A free port on this node, since other jobs may run their own Ray beside ours."""
    return f"{socket.gethostbyname(host)}:{_free_ports(host, 1)[0]}"


def run_node(head_node: str, temp_dir: str) -> None:
    # Slurm announces pre-emption with SIGTERM to every process of a step, and the checkpoint still needs Ray.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    from ray._private import node, ray_constants, services
    from ray.scripts.scripts import start

    # Variables of this step would make DeepSpeed and torch take Slurm's tasks for their ranks.
    slurm = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("SLURM")}
    address = os.environ.pop("RAY_ADDRESS")
    host, _, port = address.rpartition(":")
    if slurm["SLURMD_NODENAME"] == head_node:
        own_host, role = host, ["--head", f"--port={port}", f"--temp-dir={temp_dir}", "--no-monitor"]
    else:
        own_host, role = _wait_for_port(address), [f"--address={address}"]
    memory = int(slurm.get("SLURM_MEM_PER_NODE", 0)) * 2**20 or psutil.virtual_memory().available
    options = [
        f"--node-ip-address={own_host}",
        f"--num-cpus={slurm['SLURM_CPUS_ON_NODE']}",
        f"--object-store-memory={max(_SMALLEST_OBJECT_STORE, int(memory * OBJECT_STORE_SHARE))}",
        "--min-worker-port=0",
        "--max-worker-port=0",
        # Left to choose, the agents must report their ports within seconds, which a busy node may not manage.
        *(
            f"--{name}-port={port}"
            for name, port in zip(_AGENT_PORTS, _free_ports(own_host, len(_AGENT_PORTS)), strict=True)
        ),
        "--disable-usage-stats",
    ]
    with (
        # The API server hosts the usage module, which queries cloud metadata addresses even when it is disabled.
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(node.Node, "start_ray_client_server"),
        # Ray would take the address that leads to the internet, which a compute node may not have.
        mock.patch.object(services, "get_node_ip_address", return_value=own_host),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", True),
    ):
        start.main([*role, *options], prog_name="ray start", standalone_mode=False)
    # Slurm passes no signal to a step of a job that it is cancelling, but the end of srun's input still arrives.
    sys.stdin.read()
    _end_descendants()
    shutil.rmtree(temp_dir, ignore_errors=True)


def wait_for_nodes(count: int) -> None:
    import ray

    _wait_for_port(os.environ["RAY_ADDRESS"])
    warnings.simplefilter("ignore", FutureWarning)
    ray.init(address=os.environ["RAY_ADDRESS"], logging_level=logging.ERROR)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Ray's handler prints a stack trace
    while sum(node["Alive"] for node in ray.nodes()) < count:
        time.sleep(0.5)


def _end_descendants() -> None:
    descendants = psutil.Process().children(recursive=True)
    for process in descendants:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(descendants, timeout=5)


def _free_ports(host: str, count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((host, 0))).getsockname()[1] for _ in range(count)]


def _wait_for_port(address: str) -> str:
    """Returns this node's own address on the network that leads there."""
    host, _, port = address.rpartition(":")
    while True:
        try:
            with socket.create_connection((host, int(port)), timeout=5) as connection:
                return str(connection.getsockname()[0])
        except OSError:
            time.sleep(0.5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("address").add_argument("host")
    commands.add_parser("wait").add_argument("count", type=int)
    node = commands.add_parser("node")
    node.add_argument("head_node")
    node.add_argument("temp_dir")
    args = parser.parse_args()
    if args.command == "address":
        print(free_address(args.host))
    elif args.command == "node":
        run_node(args.head_node, args.temp_dir)
    else:
        wait_for_nodes(args.count)


if __name__ == "__main__":
    main()
