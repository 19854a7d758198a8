"""A loopback stand-in for Piston, after its api/src/job.js and api/src/api/v2.js."""

import base64
import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support.http_standin import StandIn
from support.piston_packages_standin import CompileFailure, Packages, stage

PACKAGES = {"python": ["python"], "cms_ioi": ["cms_ioi"], "codeforces": ["cf_python3", "c++17"]}
TIMES = ("run_timeout", "run_cpu_time", "compile_timeout", "compile_cpu_time")
ADVISED = {**dict.fromkeys(TIMES, 60_000), "output_max_size": 10**9, "max_file_size": 10**9, "body_size": 2**29}
DEFAULTS = dict(zip(ADVISED, (3000, 3000, 10_000, 10_000, 1024, 10**7, 100 * 1024), strict=True))
# Piston destroys the stream right after writing to it, so only what the socket took at once arrives.
STDIN_BYTES = 219_264


def isolated(*argv):
    """As under isolate: without privileges, among its own processes, and with a /proc that hides undumpable ones."""
    # The group in `gid`, by default root's, sees every process.
    user, options = ([], "hidepid=2,gid=65534") if os.geteuid() == 0 else (["--map-root-user"], "hidepid=2")
    script = f'mount -t proc -o {options} proc /proc && setpriv --bounding-set=-all --inh-caps=-all "$@"; exit $?'
    return ["unshare", *user, "--mount", "--pid", "--kill-child", "sh", "-c", script, "sh", *argv]


@contextlib.contextmanager
def _box(parent):
    """A job's folder. An answer may leave it nested too deeply for `shutil.rmtree`."""
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        folder.chmod(0o700)
        subprocess.run(["rm", "-rf", folder], check=True)


class PistonStandIn(StandIn):
    """`limits` replace those of a server that is set up as we advise."""

    routes = {r"GET /api/v2/runtimes": "runtimes", r"POST /api/v2/execute": "execute"}

    def __init__(self, packages=("python",), **limits):
        super().__init__()
        self.languages = [language for package in packages for language in PACKAGES[package]]
        self.limits = ADVISED | limits
        self.requests = []
        self.packages = Packages(self.folder)

    @property
    def environment(self):
        return {"PISTON_ENDPOINTS": f"{self.url}/api/v2"}

    def runtimes(self, request):
        return 200, [{"language": language, "version": "1.0.0", "aliases": []} for language in self.languages]

    def execute(self, request):
        if len(request.body) > self.limits["body_size"]:
            return 400, {"stack": "PayloadTooLargeError: request entity too large\n    at readStream (raw-body)"}
        if request.headers["Content-Type"] != "application/json":
            return 415, {"message": "only JSON"}
        job = request.json
        self.requests.append(job)
        if job["language"] not in self.languages:
            return 400, {"message": "runtime is unknown"}
        for name in TIMES:
            if job.get(name, 0) > self.limits[name]:
                return 400, {"message": f"{name} cannot exceed the configured limit of {self.limits[name]}"}
        main = next(file["name"] for file in job["files"] if file.get("encoding", "utf8") == "utf8")
        with _box(self.folder) as folder:
            for file in job["files"]:
                decode = base64.b64decode if file.get("encoding") == "base64" else str.encode
                (folder / file["name"]).parent.mkdir(exist_ok=True)
                (folder / file["name"]).write_bytes(decode(file["content"]))
            try:
                stages = {"run": self._cut(self._run(folder, main, job))}
            except CompileFailure as failure:
                stages = dict.fromkeys(("compile", "run"), stage(stderr=str(failure), code=1))
        return 200, {"language": job["language"], "version": "1.0.0", **stages}

    def _run(self, folder, main, job):
        if job["language"] != "python":
            return self.packages.ioi(folder) if job["language"] == "cms_ioi" else self.packages.codeforces(folder, main)
        limits = ["prlimit", "--nofile=2048", f"--fsize={self.limits['max_file_size']}"]
        stdin = (job.get("stdin", "") + "\n")[:STDIN_BYTES]
        options = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin", "TMPDIR": str(folder)}, "capture_output": True}
        try:
            argv = isolated(*limits, sys.executable, main)
            done = subprocess.run(argv, input=stdin, text=True, timeout=job["run_timeout"] / 1000, **options)
        except subprocess.TimeoutExpired:
            return {**stage(code=None, signal="SIGKILL"), "status": "TO", "message": "Time limit exceeded"}
        return stage(done.stdout, done.stderr, done.returncode)

    def _cut(self, run):
        if len(run["stdout"]) <= self.limits["output_max_size"]:
            return run
        return {**stage(code=None, signal="SIGKILL"), "status": "OL", "message": "stdout length exceeded"}
