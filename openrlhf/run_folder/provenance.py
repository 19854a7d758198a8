"""Finds out, without the network, which code, packages, models and machine a run uses."""

from __future__ import annotations

import hashlib
import importlib.metadata
import json
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse

import psutil

import openrlhf
from openrlhf.cluster.device import usable_cores

DISTRIBUTION = "openrlhf-c3"
_SOURCE_ROOT = Path(__file__).resolve().parents[2]
_SAMPLES_PER_FILE = 256
_SAMPLE_BYTES = 16 * 1024


def project_code() -> dict[str, object]:
    """The commit of the code that is running, and a hash of its source, which also tells two dirty trees apart."""
    digest = _source_digest(_SOURCE_ROOT)
    return {**_project_commit(digest), "source_sha256": digest}


def foreign_repository(folder: Path) -> dict[str, object] | None:
    """The state of the repository that holds a folder, unless there is none or it is this project's."""
    top = _git(folder, "rev-parse", "--show-toplevel")
    return None if top is None or Path(top).resolve() == _SOURCE_ROOT else _git_state(folder)


def package_versions() -> dict[str, str]:
    """Python and every installed distribution, by normalised name."""
    versions = {"python": platform.python_version()}
    for distribution in importlib.metadata.distributions(path=[entry for entry in sys.path if not _is_bundled(entry)]):
        metadata = distribution.metadata
        if "Name" in metadata and "Version" in metadata:
            # The first on the path is the one that gets imported.
            versions.setdefault(re.sub(r"[-_.]+", "-", metadata["Name"]).lower(), metadata["Version"])
    return dict(sorted(versions.items()))


def machine() -> dict[str, object]:
    """What can be said of this machine without loading torch."""
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE) if cpuinfo.exists() else None
    return {
        "platform": platform.platform(),
        "cpu": model[1] if model else platform.machine(),
        "cpu_cores": usable_cores(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30, 1),
    }


def model_revision(name: str) -> str | None:
    """A Hub model's commit as the local cache has it, or a folder's fingerprint. None if it is in neither."""
    if Path(name).is_dir():
        return f"fingerprint:{_fingerprint(Path(name))}"
    from huggingface_hub import try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError

    try:
        config = try_to_load_from_cache(name, "config.json")
    except HFValidationError:
        return None
    return Path(config).parent.name if isinstance(config, str) else None


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _project_commit(digest: str) -> dict[str, object]:
    if (_SOURCE_ROOT / ".git").exists():
        return _git_state(_SOURCE_ROOT)
    origin = _install_origin()
    if "vcs_info" in origin:
        return {"commit": origin["vcs_info"]["commit_id"], "dirty": False}
    if origin.get("dir_info", {}).get("editable"):
        # `ray job submit --working-dir .` runs a copy of a checkout, without its git folder.
        checkout = Path(unquote(urlparse(origin["url"]).path))
        return _git_state(checkout) if _source_digest(checkout) == digest else {"commit": None, "dirty": None}
    built = _build_info()
    return {"commit": built.get("commit"), "dirty": built.get("dirty")}


def _is_bundled(path_entry: str) -> bool:
    """Once imported, Ray and setuptools put their own copies of other packages on the path."""
    return any(folder.name in ("site-packages", "dist-packages") for folder in Path(path_entry).parent.parents)


def _install_origin() -> dict[str, Any]:
    for distribution in importlib.metadata.distributions(name=DISTRIBUTION):
        if text := distribution.read_text("direct_url.json"):
            origin: dict[str, Any] = json.loads(text)
            return origin
    return {}


def _build_info() -> dict[str, object]:
    """What the build noted in the vendored tree about the checkout that it ran in."""
    for folder in openrlhf.__path__:
        if (path := Path(folder) / "build_info.json").is_file():
            info: dict[str, object] = json.loads(path.read_text(encoding="utf-8"))
            return info
    return {}


def _git_state(folder: Path) -> dict[str, object]:
    changes = _git(folder, "status", "--porcelain", "--untracked-files=no")
    return {"commit": _git(folder, "rev-parse", "HEAD"), "dirty": None if changes is None else bool(changes)}


def _git(folder: Path, *arguments: str) -> str | None:
    if shutil.which("git") is None:
        return None
    command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    return done.stdout.strip() if done.returncode == 0 else None


def _source_digest(root: Path) -> str:
    digest = hashlib.sha256()
    for package in ("c3", "openrlhf"):
        for path in sorted((root / package).rglob("*.py")):
            digest.update(f"{path.relative_to(root).as_posix()}\0{file_sha256(path)}\0".encode())
    return digest.hexdigest()


def _fingerprint(folder: Path) -> str:
    """Hashes small files whole and large ones by evenly spaced samples: reading all weights would take minutes."""
    digest = hashlib.sha256()
    for path in sorted(folder.iterdir()):
        if not path.is_file() or path.name.startswith(".") or path.suffix == ".md":
            continue
        size = path.stat().st_size
        digest.update(f"{path.name}\0{size}\0".encode())
        with path.open("rb") as file:
            for offset in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES_PER_FILE)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:40]
