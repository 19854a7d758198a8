"""`c3 serve` as a real process on loopback, and rows to send it."""

import contextlib
import json
import os
import re
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from support.faulty_verifiers import wait_until

NO_COMMA = {"verifier": "ifeval", "instruction_id_list": ["punctuation:no_comma"], "kwargs": [{}]}
SLEEPER = "import subprocess\nsubprocess.run(['sleep', '999'])"
COUNTDOWN = {
    "verifier": "modebench",
    "domain": "countdown",
    "level": 1,
    "problem": "Make 10 from 2, 3 and 4.",
    "answer": {"verifier": "countdown", "numbers": [2, 3, 4], "target": 10},
}


@dataclass
class RunningServer:
    url: str
    process: subprocess.Popen

    def connect(self, data=b""):
        url = httpx.URL(self.url)
        connection = socket.create_connection((url.host, url.port), timeout=120)
        connection.sendall(data)
        return connection

    def begin_post(self, route, body):
        """A connection with a whole request on it. Closing it is hanging up."""
        content = json.dumps(body).encode()
        return self.connect(post_head(route, len(content)) + content)

    def metric(self, name):
        text = httpx.get(f"{self.url}/metrics", trust_env=False, timeout=120).text
        return float(re.search(rf"^{re.escape(name)} (\S+)", text, re.MULTILINE)[1])

    def sleepers(self):
        """The process ids of the programs that run `SLEEPER`."""
        pids = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with contextlib.suppress(psutil.NoSuchProcess):
                pids += [process.pid] * (process.name() == "sleep")
        return pids


def post_head(route, length):
    return f"POST {route} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n".encode()


def reward_server(*flags, port=0, workers=2):
    return running_service("serve", "--port", str(port), "--workers", str(workers), *flags)


@contextlib.contextmanager
def running_service(*arguments, python=sys.executable, cwd=None):
    command = [python, "-m", "c3.cli", *arguments]
    environment = {name: value for name, value in os.environ.items() if name != "C3_TOKEN"}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(command, stderr=log, env=environment, cwd=cwd)
        read_log = Path(log.name).read_text
        try:
            wait_until(lambda: "(pid " in read_log() or process.poll() is not None)
            listening = re.search(r"listens on (\S+)", read_log())
            assert listening, read_log()
            yield RunningServer(listening[1], process)
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
