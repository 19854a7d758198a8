"""Runs a lone script as a notebook would, and describes it in the shape of open-r1's routers."""

from __future__ import annotations

import json
import secrets

from c3.errors import InputError
from c3.sandbox.base import Limits, Program, Result, Sandbox, python_program

_MEMORY_MB = 2048
_CPP = "g++ -O2 -std=c++17 -o program main.cpp && exec ./program"
_COMMANDS = {
    "cpp": ("main.cpp", ("sh", "-c", _CPP)),
    "c++": ("main.cpp", ("sh", "-c", _CPP)),
    "bash": ("main.sh", ("bash", "main.sh")),
}
# A cell may be indented as a whole, and its value is that of its last expression.
_CELL = """\
import ast, json, sys, textwrap
marker, source = json.load(sys.stdin)
cell, scope = ast.parse(textwrap.dedent(source), "cell"), {"__name__": "__main__"}
last = cell.body.pop().value if cell.body and isinstance(cell.body[-1], ast.Expr) else ast.Constant(None)
exec(compile(cell, "cell", "exec"), scope)
value = eval(compile(ast.fix_missing_locations(ast.Expression(last)), "cell", "eval"), scope)
if value is not None:
    print(marker + repr(value), end="")
"""
_OTHER_FORMATS = ("html", "markdown", "svg", "png", "jpeg", "pdf", "latex", "json", "javascript", "data", "chart")


def run_script(sandbox: Sandbox, script: str, language: str, seconds: float) -> dict[str, object]:
    """An item with both the `execution` that E2B's clients read and the `text` that Morph's do."""
    limits, marker = Limits(seconds, seconds, _MEMORY_MB), secrets.token_hex(16)
    if language in ("python", "python3"):
        program = python_program(_CELL, json.dumps([marker, script]).encode(), limits)
    elif language in _COMMANDS:
        name, argv = _COMMANDS[language]
        program = Program(argv, {name: script.encode(errors="replace")}, limits=limits)
    else:
        raise InputError(f"the language '{language}' is not one of python, cpp and bash")
    result = sandbox.run_one(program)
    stdout, has_value, value = result.output.decode(errors="replace").partition(marker)
    main = {"text": value, **dict.fromkeys(_OTHER_FORMATS), "is_main_result": True, "extra": None}
    execution = {
        "results": [main] if has_value else [],
        "logs": {"stdout": [stdout] if stdout else [], "stderr": [result.stderr] if result.stderr else []},
        "error": _error(result),
        "execution_count": 1,
    }
    return {"execution": execution, "text": value if has_value else stdout, "exception_str": None}


def _error(result: Result) -> dict[str, str] | None:
    if result.ok:
        return None
    if result.ending != "exited":
        return {"name": result.ending, "value": "the script was stopped", "traceback": result.stderr}
    name, _, value = result.stderr.strip().rpartition("\n")[2].partition(": ")
    if not name.isidentifier():
        name, value = "ExitCode", str(result.exit_code)
    return {"name": name, "value": value, "traceback": result.stderr}
