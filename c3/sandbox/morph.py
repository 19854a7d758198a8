"""Morph Cloud instances, started from a snapshot that has Python and g++."""

from __future__ import annotations

import base64
import dataclasses
import gzip
import os
import threading
import time
import uuid
from typing import Any

from c3.errors import ProviderError, TransientError
from c3.sandbox.machines import LIFETIME_SECONDS, REQUEST_SECONDS, TAG_KEY, Cloud, stop_machine
from c3.sandbox.remote import http_error
from c3.sandbox.slots import Lease, Slots

SNAPSHOT_DIGEST = "openrlhf-c3-sandbox-v2"
SNAPSHOT_SECONDS = 7 * 24 * 3600
_PACKAGES = "python3 python3-numpy python3-pytest python3-sortedcontainers g++ libseccomp2"
_INSTALL = f"apt-get update && DEBIAN_FRONTEND=noninteractive apt-get install -y {_PACKAGES}"
_INSTALL_SECONDS = 600
# Files travel inside commands, and Linux takes 128 KiB in one argument.
_PIECE = 96 * 1024


class MorphCloud(Cloud):
    name, key_variable, url_variable = "morph", "MORPH_API_KEY", "MORPH_BASE_URL"

    def __init__(self, image: str | None) -> None:
        super().__init__(image)
        self._client: Any = None
        self._snapshot_id = image
        self._connected: dict[str | None, Any] = {}
        self._preparing = threading.Lock()

    def load(self) -> None:
        from morphcloud.api import MorphCloudClient

        if self._client is None:
            os.environ.setdefault("MORPH_HTTP_TRANSPORT_SHARDS", "4")  # the default takes seconds to set up
            self._client = MorphCloudClient()

    def prepare(self) -> None:
        with self._preparing:
            super().prepare()
            if self._snapshot_id is None:
                builder = Slots("morph-snapshot", 1).take()
                try:
                    self._snapshot_id = self.call(REQUEST_SECONDS, self._find_snapshot) or self._build_snapshot()
                finally:
                    builder.release()

    def translate(self, error: Exception) -> ProviderError:
        status = getattr(error, "status_code", None)
        if status in (401, 403):
            return ProviderError(f"Morph refused the key in {self.key_variable} (HTTP {status})")
        if status == 404:  # an instance or a snapshot has reached the end of its life
            self._snapshot_id = self.image
            return TransientError(" ".join(str(error).split()))
        return http_error(status, str(error)) if status else TransientError(f"{type(error).__name__}: {error}")

    def start(self, tag: str, lifetime: int, snapshot_id: str | None = None) -> str:
        snapshot_id = snapshot_id or self._snapshot_id
        if snapshot_id is None:  # another thread has met a 404 since this one prepared
            raise TransientError("the snapshot must be looked up again")
        instance = self._client.instances.start(
            snapshot_id,
            metadata={TAG_KEY: tag},
            ttl_seconds=lifetime,
            ttl_action="stop",
            timeout=REQUEST_SECONDS,
        )
        self._connected[instance.id] = instance
        return str(instance.id)

    def execute(self, lease: Lease, files: dict[str, bytes], command: str, seconds: float) -> tuple[int, str, str]:
        instance = self._connected.get(lease.machine_id) or self._client.instances.get(lease.machine_id)
        self._connected[lease.machine_id] = instance
        # The SDK sends a command again after a dropped connection, so each is harmless to repeat.
        steps = []
        for name, content in files.items():
            text = base64.b64encode(gzip.compress(content, 1)).decode()
            size = _PIECE // len(files)
            *pieces, last = (text[start : start + size] for start in range(0, len(text), size))
            for index, piece in enumerate(pieces):
                if instance.exec(f"printf %s {piece} >{name}.{index}", timeout=REQUEST_SECONDS).exit_code:
                    raise TransientError("could not write to the instance's disk")
            earlier = "".join(f"cat {name}.{index}; " for index in range(len(pieces)))
            steps.append(f"{{ {earlier}printf %s {last}; }} | base64 -d | gzip -d >{name}.$$ && mv {name}.$$ {name}")
        result = instance.exec(" && ".join([*steps, command]), timeout=seconds)
        return result.exit_code, result.stdout, result.stderr

    def find(self, tag: str) -> list[str]:
        instances = self._client.instances.list(metadata={TAG_KEY: tag})
        return [instance.id for instance in instances if instance.metadata.get(TAG_KEY) == tag]

    def stop(self, machine_id: str) -> None:
        from morphcloud.api import ApiError

        self._connected.pop(machine_id, None)
        try:
            self._client.instances.stop(machine_id)
        except ApiError as error:
            if error.status_code != 404:
                raise

    def _find_snapshot(self) -> str | None:
        snapshots = self._client.snapshots.list(digest=SNAPSHOT_DIGEST)
        return next((snapshot.id for snapshot in snapshots if snapshot.status == "ready"), None)

    def _build_snapshot(self) -> str:
        lease = Lease(uuid.uuid4().hex, time.time() + LIFETIME_SECONDS)
        try:
            base = self.call(_INSTALL_SECONDS, self._create_base)
            machine_id = self.call(2 * REQUEST_SECONDS, self.start, lease.tag, LIFETIME_SECONDS, base)
            lease = dataclasses.replace(lease, machine_id=machine_id)
            return self.call(_INSTALL_SECONDS, self._install, self._connected[machine_id])
        finally:
            stop_machine(self, lease)

    def _create_base(self) -> str:
        size = {"vcpus": 2, "memory": 4096, "disk_size": 10240}
        return str(self._client.snapshots.create("morphvm-minimal", **size, ttl_seconds=2 * LIFETIME_SECONDS).id)

    def _install(self, instance: Any) -> str:
        result = instance.exec(_INSTALL, timeout=_INSTALL_SECONDS)
        if result.exit_code:
            raise ProviderError(f"could not install Python and g++ in the snapshot: {result.stderr.strip()[-300:]}")
        snapshot = instance.snapshot(digest=SNAPSHOT_DIGEST, ttl_seconds=SNAPSHOT_SECONDS)
        snapshot.wait_until_ready(timeout=_INSTALL_SECONDS)
        return str(snapshot.id)
