"""Writes the folder of `c3 export`, whole or not at all, and never over a user's files."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from c3.errors import InputError, full_disk_message
from c3.export.model_card import hub_id, model_card
from openrlhf.run_folder.metadata import read_run
from openrlhf.run_folder.saved_models import SavedModel


def export_model(saved: SavedModel, out: Path, merge: bool, base_model: str | None, trust_remote_code: bool) -> str:
    """Several policies get one folder each. It returns what was written, `model` or `adapter`."""
    run = read_run(saved.run_dir)
    is_adapter = bool(run["config"].get("ds.lora.rank")) and not merge
    if base_model is not None and not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", base_model):
        raise InputError(f"--base-model takes a Hub id, such as Qwen/Qwen3-4B, not '{base_model}'")
    policies = [saved.role] if saved.role else saved.policies
    out = Path(os.path.realpath(out))
    try:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise InputError("this exists already, and an export overwrites nothing. Name another --out.", file=out)
        out.parent.mkdir(parents=True, exist_ok=True)
        # An empty folder is filled where it stands: it may be a mount, or the working directory.
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out if out.is_dir() else out.parent) as scratch:
            whole = Path(scratch, "whole")
            if len(policies) > 1:
                whole.mkdir()
            for policy in policies:
                folder = Path(tempfile.mkdtemp(dir=scratch), "model")
                folder.mkdir()
                saved.write(policy, folder, trust_remote_code, merge=not is_adapter)
                base = base_model or hub_id(run["models"][policy])
                if is_adapter:
                    folder /= "adapter"
                    _tidy_adapter(folder, base or _local_base(saved.starting_model(policy)))
                elif (folder / "adapter").is_dir():
                    _tidy_adapter(folder / "adapter", base)  # With it, `c3 eval` loses nothing to 16 bits.
                _leave_out_paths(folder)
                card = model_card(saved, policy, base, is_adapter)
                (folder / "README.md").write_text(card, encoding="utf-8", errors="replace")
                for weights in folder.rglob("*.safetensors"):  # safetensors writes them for their owner alone.
                    shutil.copymode(folder / "README.md", weights)
                folder.rename(whole / policy if len(policies) > 1 else whole)
            _move(whole, out)
    except OSError as error:
        message = full_disk_message(error) or f"it cannot be written: {error}"
        raise InputError(message, file=out) from error
    return "adapter" if is_adapter else "model"


def _local_base(folder: str) -> str:
    """An adapter is of no use without its base, so this path has to stay in it."""
    print(f"note: the adapter names its base by the path {folder}. To publish, give --base-model.", file=sys.stderr)
    return folder


def _tidy_adapter(folder: Path, base: str | None) -> None:
    """PEFT's own card holds a path, and a `config.json` makes transformers look for a whole model."""
    for name in ("README.md", "config.json"):
        (folder / name).unlink(missing_ok=True)
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"base_model_name_or_path": base}, indent=2) + "\n")


def _leave_out_paths(folder: Path) -> None:
    """Transformers notes where it loaded a model and a tokenizer from."""
    for file in (*folder.rglob("config.json"), *folder.rglob("tokenizer_config.json")):
        content = json.loads(file.read_bytes())
        kept = {key: value for key, value in content.items() if not _is_path(key, value)}
        if kept != content:
            file.write_text(json.dumps(kept, indent=2) + "\n")


def _is_path(key: str, value: object) -> bool:
    return isinstance(value, str) and (key.endswith("name_or_path") or (key.endswith("_file") and "/" in value))


def _move(whole: Path, out: Path) -> None:
    if not out.is_dir():
        whole.rename(out)
        return
    if [path for path in out.iterdir() if path != whole.parent]:
        raise InputError("files have appeared here meanwhile. Name another --out.", file=out)
    for path in whole.iterdir():
        path.rename(out / path.name)
