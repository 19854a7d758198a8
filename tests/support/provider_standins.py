"""Loopback stand-ins for E2B and Morph Cloud. They speak to the real SDKs, really run commands, and fail on request."""

import base64
import contextlib
import email.parser
import json
import os
import posixpath
import shutil
import signal
import struct
import subprocess
import sys
import uuid
from dataclasses import dataclass, field
from pathlib import Path

from support.http_standin import Request, StandIn

KEY = "e2b_" + "0" * 40
HOMES = {"root": "/root", "user": "/home/user"}


@dataclass
class Machine:
    folder: Path
    settings: dict
    processes: set = field(default_factory=set)

    def path(self, absolute):
        return self.folder / posixpath.normpath(absolute).lstrip("/")


class CloudStandIn(StandIn):
    """A machine is a folder on this one, which stands for its root."""

    def __init__(self):
        super().__init__()
        self.running, self.started, self.most_at_once, self.jobs = {}, [], 0, 0
        (self.folder / "bin").mkdir()
        # The one command that must not really run.
        (self.folder / "bin/apt-get").write_text(f'#!/bin/sh\necho "$@" >>{self.folder}/apt.log\n')
        (self.folder / "bin/apt-get").chmod(0o755)

    def close(self):
        for machine_id in list(self.running):
            self.stop(None, machine_id)
        super().close()

    def boot(self, settings):
        machine_id = uuid.uuid4().hex
        for home in HOMES.values():
            (self.folder / machine_id / home.lstrip("/")).mkdir(parents=True)
        self.running[machine_id] = Machine(self.folder / machine_id, settings)
        self.started.append(settings)
        self.most_at_once = max(self.most_at_once, len(self.running))
        return machine_id

    def stop(self, request, machine_id):
        machine = self.running.pop(machine_id, None)
        if machine is None:
            return 404, {"code": 404, "message": "no such machine"}
        for process in list(machine.processes):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        shutil.rmtree(machine.folder, ignore_errors=True)
        return 204, None

    def shell(self, machine, argv, cwd):
        self.jobs += argv[-1].endswith("<job.json")  # Other commands carry pieces of files.
        environment = {"PATH": f"{self.folder}/bin:{Path(sys.executable).parent}:/usr/bin:/bin"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen(argv, cwd=machine.path(cwd), env=environment, start_new_session=True, **pipes) as process:
            machine.processes.add(process)
            stdout, stderr = process.communicate()
            machine.processes.discard(process)
        return process.returncode, stdout, stderr


class E2BStandIn(CloudStandIn):
    """Paths are resolved as by E2B's daemon, envd, in the code interpreter's template."""

    WORKING_FOLDER = "/home/user"
    routes = {
        r"POST /v2/sandboxes": "start",
        r"GET /v2/sandboxes": "list",
        r"POST (?:/v2)?/sandboxes/(\w+)/connect": "connect",
        r"DELETE /sandboxes/(\w+)": "stop",
        r"POST /files": "upload",
        r"POST /process.Process/Start": "execute",
    }

    @property
    def environment(self):
        return {"E2B_API_KEY": KEY, "E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url}

    def authorized(self, route, headers):
        if route in ("upload", "execute"):
            return headers.get("X-Access-Token") == f"token-{headers['E2b-Sandbox-Id']}"
        return headers.get("X-API-KEY") == KEY

    def start(self, request):
        return 201, self._describe(self.boot({**request.json, "ttl": request.json["timeout"]}))

    def connect(self, request, machine_id):
        return (200, self._describe(machine_id)) if machine_id in self.running else (404, {"code": 404, "message": ""})

    def list(self, request):
        moment = "2030-01-01T00:00:00Z"
        details = {"startedAt": moment, "endAt": moment, "cpuCount": 2, "memoryMB": 512, "diskSizeMB": 1024}
        details.update(state="running", pausedRetentionSeconds=None, expiresAt=None)
        machines = dict(self.running).items()
        return 200, [{**self._describe(key), **details, "metadata": one.settings["metadata"]} for key, one in machines]

    def upload(self, request):
        if not (machine := self.running.get(request.headers["E2b-Sandbox-Id"])):
            return 502, {"code": 502, "message": "the sandbox was not found"}
        header = f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode()
        boundary = email.parser.BytesParser().parsebytes(header).get_boundary().encode()
        content = request.body.partition(b"\r\n\r\n")[2].rpartition(b"\r\n--" + boundary)[0]
        path = self._resolve(request.query["path"], request.query.get("username"))
        machine.path(path).parent.mkdir(parents=True, exist_ok=True)
        machine.path(path).write_bytes(content)
        return 200, [{"name": posixpath.basename(path), "type": "file", "path": path}]

    def execute(self, request):
        if not (machine := self.running.get(request.headers["E2b-Sandbox-Id"])):
            return 502, {"code": 502, "message": "the sandbox was not found"}
        process = json.loads(request.body[5:])["process"]
        user = base64.b64decode(request.headers.get("Authorization", "").removeprefix("Basic ")).decode().rstrip(":")
        cwd = self._resolve(process.get("cwd"), user)
        if not machine.path(cwd).is_dir():
            return 200, _stream([], {"error": {"code": "invalid_argument", "message": f"cwd '{cwd}' does not exist"}})
        code, stdout, stderr = self.shell(machine, ["bash", "-c", process["args"][-1]], cwd)
        # The command runs in a login shell, whose profile may print, and its output comes in pieces.
        pieces = [
            {"data": {name: base64.b64encode(data[start : start + 32768]).decode()}}
            for name, data in {"stdout": b"Welcome\n" + stdout, "stderr": stderr}.items()
            for start in range(0, len(data), 32768)
        ]
        end = {"end": {"exitCode": code, "exited": True, "status": f"exit status {code}"}}
        return 200, _stream([{"start": {"pid": 1}}, {"keepalive": {}}, *pieces, end], {})

    def _resolve(self, path, user):
        """No path means the template's working folder, but a relative one lies under the user's home."""
        return posixpath.join(HOMES[user or "user"], path or self.WORKING_FOLDER)

    def _describe(self, machine_id):
        daemon = {"envdVersion": "0.5.0", "envdAccessToken": f"token-{machine_id}"}
        return {"templateID": "template", "sandboxID": machine_id, "clientID": "client", **daemon}


def _stream(events, ending):
    frames = [*((0, json.dumps({"event": event})) for event in events), (2, json.dumps(ending))]
    return b"".join(struct.pack(">BI", flag, len(frame)) + frame.encode() for flag, frame in frames)


class MorphStandIn(CloudStandIn):
    routes = {
        r"POST /api/instance": "start",
        r"GET /api/instance": "list",
        r"GET /api/instance/(\w+)": "connect",
        r"DELETE /api/instance/(\w+)": "stop",
        r"POST /api/instance/(\w+)/exec": "execute",
        r"GET /api/snapshot": "list_snapshots",
        r"GET /api/snapshot/(\w+)": "get_snapshot",
        r"POST /api/snapshot": "add_snapshot",
        r"POST /api/instance/\w+/snapshot": "save_instance",
    }
    _COMMON = {"created": 0, "status": "ready", "spec": {"vcpus": 2, "memory": 4096, "disk_size": 10240}}

    def __init__(self, with_snapshot=True):
        super().__init__()
        self.snapshots = []
        if with_snapshot:
            self.add_snapshot(Request({"digest": "openrlhf-c3-sandbox-v2"}, None, b"{}"))

    @property
    def environment(self):
        config = str(self.folder / "none.toml")
        return {"MORPH_API_KEY": KEY, "MORPH_BASE_URL": f"{self.url}/api", "MORPH_CONFIG_PATH": config}

    def authorized(self, route, headers):
        return headers.get("Authorization") == f"Bearer {KEY}"

    def start(self, request):
        if not request.query.get("snapshot_id"):
            return 422, {"detail": "snapshot_id is required"}
        if request.query["snapshot_id"] not in [one["id"] for one in self.snapshots if one["status"] == "ready"]:
            return 404, {"detail": "no such snapshot"}
        return self.connect(request, self.boot({**request.json, "ttl": request.json["ttl_seconds"]}))

    def connect(self, request, machine_id):
        if not (machine := self.running.get(machine_id)):
            return 404, {"detail": "no such instance"}
        fields = {"refs": {"snapshot_id": "snapshot", "image_id": "image"}, "networking": {}}
        return 200, {"id": machine_id, "metadata": machine.settings["metadata"], **fields, **self._COMMON}

    def list(self, request):
        found = [self.connect(request, machine_id) for machine_id in dict(self.running)]
        return 200, {"data": [instance for status, instance in found if status == 200]}

    def execute(self, request, machine_id):
        if not (machine := self.running.get(machine_id)):
            return 404, {"detail": "no such instance"}
        # Morph does not say which shell it uses, so this is the plainest.
        code, stdout, stderr = self.shell(machine, ["sh", "-c", " ".join(request.json["command"])], HOMES["root"])
        return 200, {"exit_code": code, "stdout": stdout.decode(), "stderr": stderr.decode()}

    def list_snapshots(self, request):
        return 200, {"data": [one for one in self.snapshots if one["digest"] == request.query["digest"]]}

    def add_snapshot(self, request):
        fields = {"digest": request.query.get("digest"), "ttl": {"ttl_seconds": request.json.get("ttl_seconds")}}
        self.snapshots.append({"id": uuid.uuid4().hex, "refs": {"image_id": "image"}, **fields, **self._COMMON})
        return 200, self.snapshots[-1]

    def save_instance(self, request):
        """The snapshot is of no use until a later request finds it ready."""
        self.add_snapshot(request)
        self.snapshots[-1]["status"] = "pending"
        return 200, self.snapshots[-1]

    def get_snapshot(self, request, snapshot_id):
        (snapshot,) = (one for one in self.snapshots if one["id"] == snapshot_id)
        snapshot["status"] = "ready"
        return 200, snapshot
