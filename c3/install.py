"""Which install this is, the whole trainer or the rewards alone, and what to say when it lacks something."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path

from c3.errors import SetupError

TRAINER = "openrlhf-c3"
REWARDS = "openrlhf-c3-rewards"


@functools.cache
def has_trainer() -> bool:
    """By the vendored tree, since beside the rewards alone `openrlhf` may be stock OpenRLHF."""
    spec = importlib.util.find_spec("openrlhf_upstream")
    folders = (spec and spec.submodule_search_locations) or []
    return any(Path(folder, "manifest.json").is_file() for folder in folders)


def require_trainer(purpose: str) -> None:
    if not has_trainer():
        raise SetupError(
            f"{purpose} needs the trainer, and only the rewards are installed. "
            "Run `pip install .` in the project's checkout, in a new environment"
        )


def how_to_add(extra: str) -> str:
    """An extra of this install, since one of the trainer's would overwrite a stock OpenRLHF beside the rewards."""
    return f"Run `pip install '{'.' if has_trainer() else './rewards'}[{extra}]'` in the project's checkout"


def require(purpose: str, extra: str, *modules: str) -> None:
    """For packages that the trainer always has, and the rewards alone have with this extra."""
    # A user's folder named `datasets` is found too, as a namespace with no origin.
    if missing := [name for name in modules if not getattr(importlib.util.find_spec(name), "origin", None)]:
        fix = f"Run `pip install {' '.join(missing)}`" if has_trainer() else how_to_add(extra)
        raise SetupError(f"{purpose} needs {', '.join(missing)}, which this install lacks. {fix}")
