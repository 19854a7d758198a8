"""The default provider: warm fork servers on this machine."""

from __future__ import annotations

import importlib.util
import os
import shutil
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from c3.errors import ProviderError, SetupError
from c3.sandbox.base import DEFAULT_PACKAGES, Result, Run, Sandbox, python_program
from c3.sandbox.runner.spec import RunnerError, in_turn

if TYPE_CHECKING:
    from c3.sandbox.runner.supervisor import Supervisor

_ELSEWHERE = "choose another provider (e2b, morph, piston)"
_OPT_OUT = "set `isolation: none` to run model-written code with your own rights"


@dataclass(frozen=True)
class IsolationProblem:
    reason: str
    fix: str


def isolation_problem() -> IsolationProblem | None:
    """Why programs cannot be isolated on this machine and what to do about it, or None if they can."""
    if sys.platform != "linux":
        return IsolationProblem("the local sandbox needs Linux", f"Run on Linux, or {_ELSEWHERE}.")
    sandbox = LocalSandbox(packages=())
    try:
        result = sandbox.run_one(python_program("import decimal"))
    except ProviderError as error:
        return IsolationProblem(str(error), f"{_fix_for(str(error))} Otherwise {_ELSEWHERE}, or {_OPT_OUT}.")
    finally:
        sandbox.close()
    if result.ok:
        return None
    return IsolationProblem(
        f"Python does not work inside the sandbox: {result.stderr.strip() or result.ending}",
        f"Use a Python whose files, under {sys.base_prefix}, every user may read.",
    )


def _fix_for(reason: str) -> str:
    if "libseccomp" in reason:
        return "Install libseccomp (the package libseccomp2 on Debian and Ubuntu)."
    return (
        "Allow user namespaces: `sysctl user.max_user_namespaces=15000`, and on Ubuntu from 23.10 "
        "`sysctl kernel.apparmor_restrict_unprivileged_userns=0`. Start a Docker container with `--security-opt "
        "seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`."
    )


class LocalSandbox(Sandbox):
    name = "local"

    def __init__(
        self, num_parallel: int | None = None, isolate: bool = True, packages: Sequence[str] = DEFAULT_PACKAGES
    ) -> None:
        self._isolate, self._packages = isolate, packages
        self._num_parallel = num_parallel or os.cpu_count() or 1
        self._start_afresh()

    def run(self, runs: Sequence[Run]) -> list[list[Result]]:
        if self._owner != os.getpid():
            self._start_afresh()
        with self._slots:
            supervisor = self._take()
            try:
                return in_turn(runs, lambda rest: [supervisor.run(rest[0])])
            except RunnerError as error:
                raise ProviderError(str(error)) from error
            finally:
                self._idle.append(supervisor)

    def preflight(self) -> None:
        if self._isolate and (problem := isolation_problem()):
            raise SetupError(f"programs cannot be isolated on this machine: {problem.reason}. {problem.fix}")
        if missing := self._missing_packages():
            raise SetupError(missing)
        if not self._isolate:
            super().preflight()

    def require(self, command: str) -> None:
        """Raise `SetupError` unless the command is installed where programs can see it."""
        folders = (f"{sys.base_prefix}/bin", "/usr/local/bin", "/usr/bin")
        if not shutil.which(command, path=os.pathsep.join(folders)):
            raise SetupError(f"the local sandbox needs {command} in /usr/bin; install it with the system's packages")

    def close(self) -> None:
        while self._owner == os.getpid() and self._idle:
            self._idle.pop().close()

    def _missing_packages(self) -> str:
        """A right answer that imports one of them would otherwise score 0."""
        missing = ", ".join(name for name in self._packages if importlib.util.find_spec(name) is None)
        return missing and f"the option `packages` names what is not installed here: {missing}"

    def _start_afresh(self) -> None:
        """A fork must not talk to its parent's cells."""
        self._owner = os.getpid()
        self._slots = threading.Semaphore(self._num_parallel)
        self._idle: list[Supervisor] = []

    def _take(self) -> Supervisor:
        if sys.platform != "linux":
            raise ProviderError("the local sandbox needs Linux")
        from c3.sandbox.runner.supervisor import Supervisor  # it loads only on Linux

        try:
            return self._idle.pop()
        except IndexError:
            if missing := self._missing_packages():
                raise ProviderError(missing) from None
            return Supervisor(self._isolate, self._packages)
