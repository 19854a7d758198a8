"""What a pytest file needs on the tests' side of the bridge: the module `solution`, and pytest's runner."""

from __future__ import annotations

import builtins
import os
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    import pytest

_FILE = "test_solution.py"
_UNUSED_PLUGINS = "cacheprovider doctest faulthandler junitxml pastebin setuponly setupplan stepwise".split()


def solution_module(give: Callable[[str, object], object]) -> ModuleType:
    """Stands for the answer's module. What a test patches in it is patched in the answer's too."""

    class Solution(ModuleType):
        def __setattr__(self, name: str, value: object) -> None:
            give(name, value)
            super().__setattr__(name, value)

        def __delattr__(self, name: str) -> None:
            give(name, getattr(builtins, name, None))
            super().__delattr__(name)

    module = sys.modules["solution"] = Solution("solution")
    return module


def run_pytest(scope: dict[str, object], answers: Sequence[str]) -> None:
    """Run the tests that `scope` defines, and exit unless they pass. Nothing of the answer's counts as a test."""
    import inspect

    import pytest

    module = ModuleType("test_solution")
    vars(module).update({name: item for name, item in scope.items() if name not in answers and name[:2] != "__"})
    passed: list[str] = []
    failures: list[str] = []

    class Module(pytest.Module):
        def _getobj(self) -> ModuleType:
            return module

    class Plugin:
        def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> Module:
            return Module.from_parent(parent, path=module_path)

        def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
            for item in items:
                if isinstance(item, pytest.Function) and inspect.iscoroutinefunction(item.obj):
                    if not hasattr(item.cls, "doCleanups"):  # unittest has a loop of its own
                        item.obj = _awaited(item.obj)

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if report.when == "call" and report.passed:
                passed.append(report.nodeid)

        def pytest_exception_interact(self, call: pytest.CallInfo[object]) -> None:
            if call.excinfo:
                failed = issubclass(call.excinfo.type, pytest.fail.Exception)
                failures.append("AssertionError" if failed else call.excinfo.exconly().partition("\n")[0])

    open(_FILE, "w").close()
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    flags = ["-xsq", "--tb=no", "--assert=plain", "--noconftest", "--rootdir=.", "-c", os.devnull]
    code = pytest.main([*flags, *(f"-pno:{name}" for name in _UNUSED_PLUGINS), _FILE], [Plugin()])
    if code != pytest.ExitCode.OK or not passed:
        reason = failures[0] if failures else "no test passed" if code == 0 else f"pytest ended with code {int(code)}"
        print(f"\n{reason}", file=sys.__stderr__, flush=True)
        os._exit(1)


def _awaited(function: Callable[..., object]) -> Callable[..., object]:
    import asyncio

    return lambda **fixtures: asyncio.run(function(**fixtures))  # type: ignore[arg-type]
