"""The built-in tool `python`: the model's code, run in a sandbox."""

from __future__ import annotations

from dataclasses import replace

from c3.environments.base import CallStatus, ToolResult, ToolSchema
from c3.environments.plan import PYTHON
from c3.environments.results import tool_result
from c3.sandbox.base import Limits, python_program
from c3.sandbox.providers import open_sandbox
from c3.tasks.schema import Environment

PYTHON_SCHEMA: ToolSchema = {
    "type": "function",
    "function": {
        "name": PYTHON,
        "description": "Runs a Python program and returns what it prints. Nothing is kept between calls.",
        "parameters": {
            "type": "object",
            "properties": {"code": {"type": "string", "description": "The program."}},
            "required": ["code"],
        },
    },
}
_OUTPUT_MB = 8
# Models that learnt from notebooks expect to see the value of a last expression.
_RUNNER = """
def _run(source):
    import ast, linecache, sys, traceback
    linecache.cache["<code>"] = (len(source), None, source.splitlines(True), "<code>")
    del globals()["_run"]
    try:
        tree = compile(source, "<code>", "exec", ast.PyCF_ONLY_AST)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, "<code>", "exec"), globals())
        if last:
            sys.displayhook(eval(compile(ast.Expression(last.value), "<code>", "eval"), globals()))
    except Exception as error:
        traceback.print_exception(type(error), error, error.__traceback__.tb_next)
        sys.exit(1)
"""


class PythonTool:
    """Thread-safe."""

    def __init__(self, settings: Environment) -> None:
        self._sandbox = open_sandbox(settings.sandbox)
        self._limit = settings.max_result_chars
        seconds = settings.tool_timeout
        self._limits = replace(Limits(seconds, seconds, settings.sandbox.memory_mb), output_mb=_OUTPUT_MB)

    def run(self, code: str | None) -> ToolResult:
        """Without code, it raises `SetupError` unless the sandbox works."""
        if code is None:
            self._sandbox.preflight()
            return ToolResult(PYTHON, "")
        result = self._sandbox.run_one(python_program(f"{_RUNNER}\n_run({code!a})\n", limits=self._limits))
        status: CallStatus = "ok" if result.ok else "crashed"
        parts = [result.output.decode(errors="replace").rstrip(), result.stderr.rstrip()]
        if result.ending == "time_limit":
            status = "timeout"
            parts.append(f"Error: it did not finish within {self._limits.wall_seconds:g} seconds")
        elif result.ending != "exited":
            parts.append(f"Error: it was stopped at its {result.ending.replace('_', ' ')}")
        elif result.exit_code < 0:
            parts.append(f"Error: its process died (signal {-result.exit_code})")
        elif result.exit_code:
            status = "raised"
            parts[1] = parts[1] or f"Error: it ended with exit code {result.exit_code}"
        return tool_result(PYTHON, "\n".join(filter(None, parts)) or "(It printed nothing.)", self._limit, status)

    def close(self) -> None:
        self._sandbox.close()
