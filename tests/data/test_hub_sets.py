"""The real `datasets` library against a loopback stand-in for the Hub, in a process of its own."""

import hashlib
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import pytest

from support.task_files import sums, write_task

COMMIT = "a" * 40
CARD = {
    "configs": [{"config_name": "main", "data_files": [{"split": s, "path": f"{s}.jsonl"} for s in ("train", "test")]}]
}
FILES = {
    "README.md": f"---\n{json.dumps(CARD)}\n---\n".encode(),
    "train.jsonl": "\n".join(map(json.dumps, sums(5))).encode(),
    "test.jsonl": "\n".join(map(json.dumps, sums(2, 10))).encode(),
}
ENTRIES = [{"type": "file", "path": name, "size": len(data), "oid": COMMIT} for name, data in FILES.items()]

PROGRAM = """
import json, sys

def refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        sys.exit(f"it tried to reach {arguments[0]}")

sys.addaudithook(refuse_other_hosts)

from c3.cli.main import app
from c3.errors import InputError
from c3.tasks.loading import load_task
from c3.data.task_data import load_task_data

data = load_task_data(load_task("task.yaml"))
app(["data", "fetch", "gsm8k"], standalone_mode=False)
try:
    load_task_data(load_task("task.yaml"), prompt_dataset="nobody/nothing")
except InputError as error:
    print(json.dumps([data.files, str(error)]))
"""


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        path = unquote(urlsplit(self.path).path)
        request = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        name, missing = path.rpartition("/")[2], None
        if "/openai/gsm8k" not in path:
            missing = "RepoNotFound"
        elif "/resolve/" in path:
            body, missing = FILES.get(name), None if name in FILES else "EntryNotFound"
        elif "/tree/" in path:
            body, missing = json.dumps(ENTRIES).encode(), None if name == COMMIT else "EntryNotFound"
        elif "/paths-info/" in path:
            body = json.dumps([entry for entry in ENTRIES if entry["path"] in request]).encode()
        else:
            siblings = [{"rfilename": name} for name in FILES]
            body = json.dumps({"id": "openai/gsm8k", "sha": COMMIT, "siblings": siblings, "cardData": CARD}).encode()
        body = b"{}" if missing else body
        self.send_response(404 if missing else 200)
        headers = {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": hashlib.sha1(body).hexdigest()}
        for key, value in (headers | ({"X-Error-Code": missing} if missing else {})).items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_hub_ids_load_in_a_task_and_are_fetched_into_files(tmp_path, hub):
    suites = [{"name": "test", "path": "openai/gsm8k", "split": "test"}]
    write_task(tmp_path, {"train_datasets": [{"path": "openai/gsm8k", "limit": 3}], "eval_suites": suites})
    variables = {key: value for key, value in os.environ.items() if not re.match("(?i)HF_|TRANSFORMERS_|.*_proxy", key)}
    variables |= {"HF_ENDPOINT": hub, "HF_HOME": str(tmp_path / "cache"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    result = subprocess.run(
        [sys.executable, "-c", PROGRAM], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    files, refusal = json.loads(result.stdout.splitlines()[-1])
    assert [(file["name"], file["path"], file["rows"]) for file in files] == [
        ("gsm8k", "openai/gsm8k (main, train)", 3),
        ("test", "openai/gsm8k (main, test)", 2),
    ]
    assert list(map(json.loads, (tmp_path / "data/GSM8K/test.jsonl").read_text().splitlines())) == sums(2, 10)
    assert refusal.startswith("nobody/nothing: it is not a local file, and the Hub did not give it")
