"""Working versions of open-r1's two Piston packages, which take the branches that their scripts take."""

import hashlib
import json
import os
import re
import subprocess
import sys

_TIMED_OUT = (124, 137, 143)


def stage(stdout="", stderr="", code=0, signal=None):
    return {"stdout": stdout, "stderr": stderr, "output": stdout + stderr, "code": code, "signal": signal}


class CompileFailure(Exception):
    pass


class Packages:
    def __init__(self, cache):
        self._cache = cache
        # The real header takes seconds to compile.
        (cache / "bits").mkdir()
        (cache / "bits/stdc++.h").write_text("#include <cstdio>\n#include <cstdlib>\n")

    def ioi(self, folder):
        self._compile_ioi(folder)
        if not (folder / "graders/grader_config.json").exists():
            return stage(stderr="Error: graders/grader_config.json not found", code=1)
        config = json.loads((folder / "graders/grader_config.json").read_text())
        expected = _take_expected(folder)
        program, seconds = f"./graders/{config.get('code', '')}", config.get("time_limit", "")
        batch = config["task_type"] == "Batch"
        leaked, run = ("", _run([program], folder, seconds)) if batch else _converse(program, folder, seconds, config)
        if run["code"] != 0:  # the script loses the exit code
            return stage(leaked + "0\n", _failure(run))
        has_checker = (folder / "checker/checker").exists()
        if not expected or not (batch or has_checker):
            return stage(leaked + run["stdout"], run["stderr"])
        if not has_checker:
            same = _check(["sh", "-c", 'diff -bq "$1" "$2"'], folder, expected, run)["code"] == 0
            return _verdict(same, "diff", run)
        checked = _check(["./checker/checker"], folder, expected, run)
        return stage(leaked + checked["stdout"], run["stderr"] + checked["stderr"], checked["code"])

    def codeforces(self, folder, main):
        config = dict(line.split("=") for line in (folder / "grader_config").read_text().splitlines())
        assert config.keys() == {"TIME_LIMIT", "MEMORY_LIMIT", "INPUT_MODE"}
        if main != "main.python":
            self._compile(folder, "a.out", [main], "")
        expects = (folder / "correct_output.txt").exists()
        expected = _take_expected(folder)
        run = _run([sys.executable, main] if main == "main.python" else ["./a.out"], folder, config["TIME_LIMIT"])
        if run["code"] != 0:
            return stage("0\n", _failure(run), 124 if run["code"] in _TIMED_OUT else run["code"])
        if config["INPUT_MODE"] == "file":
            run = _run(["cat", "output.txt"], folder, 10)
        run["stdout"] = re.sub(r"(?m)^\n", "", run["stdout"])
        if not expects:
            return stage(run["stdout"], run["stderr"], run["code"])
        if not (folder / "checker.py").exists():  # it looks only after the answer has run
            return _verdict(_words(run["stdout"]) == _words(expected), "diff", run)
        checked = _check([sys.executable, "checker.py"], folder, expected, run)
        return _verdict(checked["stdout"].strip() in ("1", "100"), "checker", checked)

    def _compile_ioi(self, folder):
        for own in ("checker/checker", "graders/manager"):
            if (folder / f"{own}.cpp").exists():
                self._compile(folder, own, [f"{own}.cpp"], f"Could not compile {own.partition('/')[2]}")
        name = min((path.stem for path in folder.glob("graders/*.h") if path.name != "testlib.h"), default="?")
        graders = [path for path in ("graders/grader.cpp", "graders/stub.cpp") if (folder / path).exists()]
        self._compile(folder, f"graders/{name}", [f"graders/{name}.cpp", *graders], f"Failed to compile {name}")

    def _compile(self, folder, target, sources, complaint):
        texts = [(folder / name).read_bytes() for name in sources if (folder / name).exists()]
        binary = self._cache / hashlib.sha256(b"".join(texts)).hexdigest()
        if not binary.exists():
            compiled = _run(["g++", "-I", self._cache, "-o", binary, *sources], folder, 120)
            if compiled["code"]:
                raise CompileFailure(compiled["stderr"] + complaint)
        os.link(binary, folder / target)


def _run(argv, folder, seconds):
    options = {"cwd": folder, "env": {"PATH": "/usr/bin:/bin", "TMPDIR": str(folder)}, "capture_output": True}
    command = ["timeout", "--preserve-status", str(seconds), *argv]
    with open(folder / "input.txt") as given:
        done = subprocess.run(command, stdin=given, errors="replace", **options)
    return stage(done.stdout, done.stderr, done.returncode if done.returncode >= 0 else 128 - done.returncode)


def _converse(program, folder, seconds, config):
    """What the answer wrote to the script's own standard output, and the manager's run."""
    for name in ("to_user", "from_user"):
        os.mkfifo(folder / name)
    by_name = config.get("task_type_parameters_Communication_user_io") == "fifo_io"
    command = f"exec {program} " + ("to_user from_user" if by_name else "<to_user >from_user")
    with subprocess.Popen(command, shell=True, cwd=folder, stdout=subprocess.PIPE, text=True) as user:
        manager = _run(["./graders/manager", "from_user", "to_user"], folder, seconds)
        user.kill()
        return user.stdout.read(), manager


def _take_expected(folder):
    """The scripts read it by command substitution, which drops the newlines at its end."""
    path = folder / "correct_output.txt"
    expected = path.read_text().rstrip("\n") if path.exists() else ""
    path.unlink(missing_ok=True)
    return expected


def _check(argv, folder, expected, run):
    (folder / "correct_output.txt").write_text(expected + "\n")
    (folder / "output.txt").write_text(run["stdout"])
    return _run([*argv, "input.txt", "correct_output.txt", "output.txt"], folder, 10)


def _failure(run):
    reason = "Time limit exceeded" if run["code"] in _TIMED_OUT else f"Runtime error with exit code {run['code']}"
    return f"{run['stderr']}{reason}\n"


def _verdict(right, by, run):
    feedback = "Output is correct" if right else "Output isn't correct"
    return stage(f"{right:d}\n", f"{run['stderr']}{feedback} ({by})\n", run["code"])


def _words(text):
    return re.sub(r"(?i)\b(yes|no)\b", lambda word: word[0].upper(), text).split()
