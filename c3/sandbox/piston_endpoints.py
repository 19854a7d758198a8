"""Which Piston servers there are, and how much each is given: open-r1's two environment variables."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Sequence

from c3.errors import SetupError


def requests_per_endpoint() -> int:
    value = os.environ.get("PISTON_MAX_REQUESTS_PER_ENDPOINT", "1")
    if not value.isdecimal() or int(value) < 1:
        raise SetupError(f"PISTON_MAX_REQUESTS_PER_ENDPOINT must be a positive integer, not '{value}'")
    return int(value)


def find_endpoints(urls: Sequence[str]) -> list[str]:
    urls = urls or os.environ.get("PISTON_ENDPOINTS", "").replace(",", " ").split()
    if list(urls) == ["slurm"]:
        urls = _slurm_workers()
    if not urls:
        raise SetupError("the piston provider has no endpoints: set PISTON_ENDPOINTS or the option piston_endpoints")
    whole = (url if "://" in url else f"http://{url}" for url in urls)
    return list(dict.fromkeys(url.rstrip("/").removesuffix("/api/v2") + "/api/v2" for url in whole))


def _slurm_workers() -> list[str]:
    """The user's own running jobs that are named as open-r1's launcher names them."""
    command = ["squeue", "--me", "--noheader", "--states=RUNNING", "--format=%j %N"]
    try:
        jobs = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError) as error:
        raise SetupError(f"could not ask Slurm for Piston workers: {error}") from error
    return [f"{host}:{port}" for port, host in re.findall(r"^piston-worker-(\d+) (\S+)$", jobs, re.MULTILINE)]
