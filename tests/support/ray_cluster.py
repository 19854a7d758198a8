"""A Ray cluster of separate nodes on loopback, started with the real `ray start`."""

import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

from support.training import PATIENCE, wait_until

RAY = str(Path(sys.executable).with_name("ray"))
# `ray` itself, but for its refusal to add a second node to a cluster that is kept on loopback.
# As in the embedded Ray, its processes get sessions of their own; on a busy machine they otherwise start too slowly.
RAY_ON_LOOPBACK = """
import functools, subprocess
from ray._private import node, ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.get_node_ip_address = lambda address=None: "127.0.0.1"
services.ConsolePopen = functools.partial(subprocess.Popen, start_new_session=True)
node.Node.start_ray_client_server = lambda self: None  # No test uses it, and the head ends if it fails to start.
main()
"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


class Cluster:
    def __init__(self, home, stack):
        self.home, self.stack = home, stack
        self.address, self.dashboard_port = f"127.0.0.1:{free_port()}", free_port()
        # With this file in its home, Ray's head makes no cloud metadata query.
        (home / "ray_bootstrap_config.yaml").write_text("provider:\n  type: local\n")
        self.env = os.environ | {
            "HOME": str(home),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "GLOO_SOCKET_IFNAME": "lo",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_worker_niceness": "0",
            # On a busy machine the job server needs longer to start than Ray allows by default.
            "RAY_DASHBOARD_STARTUP_TIMEOUT_S": str(PATIENCE),
            "RAY_DASHBOARD_SUBPROCESS_MODULE_WAIT_READY_TIMEOUT": str(PATIENCE),
        }

    def start_head(self):
        port = self.address.split(":")[1]
        return self._start(
            "head", "--head", "--port", port, "--dashboard-port", self.dashboard_port, "--temp-dir", self.home
        )

    def start_worker(self):
        return self._start("worker", "--address", self.address)

    def submit(self, *flags, cwd=None):
        """`ray job submit` as a process, which ends with the job."""
        command = [RAY, "job", "submit", "--address", f"http://127.0.0.1:{self.dashboard_port}", *map(str, flags)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        process = subprocess.Popen(command, env=self.env, cwd=cwd, text=True, **pipes)
        self.stack.callback(process.kill)
        return process

    def _start(self, name, *flags):
        ports = ["--dashboard-agent-listen-port", free_port(), "--min-worker-port", 0, "--max-worker-port", 0]
        command = [
            sys.executable,
            "-c",
            RAY_ON_LOOPBACK,
            "start",
            "--block",
            "--num-cpus",
            1,
            "--object-store-memory",
            2**28,
            *ports,
            *flags,
        ]
        log = self.home / f"node-{free_port()}.log"
        with log.open("w") as output:
            node = psutil.Popen(
                list(map(str, command)), env=self.env | {"NODE_NAME": name}, stdout=output, stderr=output
            )
        self.stack.callback(kill_node, node)
        wait_until(lambda: "Ray runtime started" in log.read_text() or node.poll() is not None)
        assert node.poll() is None and "Failed to start the dashboard" not in log.read_text(), log.read_text()
        return node


def kill_node(node):
    with suppress(psutil.NoSuchProcess):
        for process in [node, *node.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    node.wait(PATIENCE)


@contextmanager
def ray_cluster():
    # Ray's socket paths must be short, so pytest's folders will not do.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, ExitStack() as stack:
        yield Cluster(Path(home), stack)
