"""E2B sandboxes."""

from __future__ import annotations

import time
from typing import Any

from c3.errors import ProviderError, RateLimitError, TransientError
from c3.sandbox.machines import REQUEST_SECONDS, TAG_KEY, Cloud
from c3.sandbox.slots import Lease

# The pool retries, with its own waits.
_REQUEST: dict[str, Any] = {"request_timeout": REQUEST_SECONDS, "retries": 0}
# E2B puts a relative path under the user's home, but starts a command in the template's working folder.
_FOLDER = "/root/c3"  # release-scan: allow


class E2BCloud(Cloud):
    name, key_variable, url_variable = "e2b", "E2B_API_KEY", "E2B_API_URL"

    def __init__(self, image: str | None) -> None:
        super().__init__(image)
        self._connected: dict[str | None, Any] = {}

    def load(self) -> None:
        import e2b
        import e2b_code_interpreter

        self._sdk: Any = e2b
        self._sandbox: Any = e2b_code_interpreter.Sandbox

    def translate(self, error: Exception) -> ProviderError:
        message = f"{type(error).__name__}: {error}"
        if isinstance(error, self._sdk.AuthenticationException):
            return ProviderError(f"E2B refused the key in {self.key_variable}: {error}")
        if isinstance(error, (self._sdk.InvalidArgumentException, self._sdk.TemplateException)):
            return ProviderError(message)
        return RateLimitError(message) if isinstance(error, self._sdk.RateLimitException) else TransientError(message)

    def start(self, tag: str, lifetime: int) -> str:
        sandbox = self._sandbox.create(
            self.image, timeout=lifetime, metadata={TAG_KEY: tag}, allow_internet_access=False, **_REQUEST
        )
        self._connected[sandbox.sandbox_id] = sandbox
        return str(sandbox.sandbox_id)

    def execute(self, lease: Lease, files: dict[str, bytes], command: str, seconds: float) -> tuple[int, str, str]:
        sandbox = self._connected.get(lease.machine_id)
        if sandbox is None:  # another process started it
            sandbox = self._sandbox.connect(lease.machine_id, timeout=int(lease.expires - time.time()), **_REQUEST)
            self._connected[lease.machine_id] = sandbox
        for name, content in files.items():
            sandbox.files.write(f"{_FOLDER}/{name}", content, user="root")
        try:
            result = sandbox.commands.run(command, user="root", cwd=_FOLDER, timeout=seconds)
        except self._sdk.CommandExitException as failure:
            result = failure
        return result.exit_code, result.stdout, result.stderr

    def find(self, tag: str) -> list[str]:
        pages = self._sandbox.list(self._sdk.SandboxQuery(metadata={TAG_KEY: tag}), **_REQUEST)
        return [found.sandbox_id for found in pages.next_items() if found.metadata.get(TAG_KEY) == tag]

    def stop(self, machine_id: str) -> None:
        self._connected.pop(machine_id, None)
        self._sandbox.kill(machine_id, **_REQUEST)
