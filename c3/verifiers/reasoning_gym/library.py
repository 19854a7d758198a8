"""What the installed reasoning-gym offers. Importing it takes seconds, so nothing does until a row needs it."""

from __future__ import annotations

import dataclasses
import importlib.util
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from c3.errors import InputError, SetupError, nearest
from c3.install import how_to_add


class Dataset(NamedTuple):
    module: str
    """The one that holds its scorer."""
    class_name: str
    config: type
    compares_text: bool
    """It keeps the default scorer, which pays in full only for the gold answer as it is written."""


def is_installed() -> bool:
    return importlib.util.find_spec("reasoning_gym") is not None


@cache
def datasets() -> dict[str, Dataset]:
    if not is_installed():
        raise SetupError(f"reasoning-gym is not installed. {how_to_add('reasoning-gym')}")
    from reasoning_gym.dataset import ProceduralDataset
    from reasoning_gym.factory import DATASETS

    return {
        name: Dataset(kind.__module__, kind.__name__, config, kind.score_answer is ProceduralDataset.score_answer)
        for name, (kind, config) in sorted(DATASETS.items())
        if name != "composite"  # A task mixes sets itself, and each row names its own generator.
    }


def dataset_named(name: str, field: str) -> Dataset:
    if name not in datasets():
        raise InputError(f"reasoning-gym has no generator '{name}'. {nearest(name, datasets())}".strip(), field=field)
    return datasets()[name]


def check_options(name: str, options: Mapping[str, object], field: str) -> None:
    """Names are checked here. The generator checks the values."""
    known = [one.name for one in dataclasses.fields(datasets()[name].config) if one.name not in ("seed", "size")]
    for option in options:
        if option in ("seed", "size"):
            raise InputError("give `seed` and `count` beside `generate`, not under it", field=f"{field}.{option}")
        if option not in known:
            message = f"{name} has no such option. {nearest(option, known)}"
            raise InputError(message.strip(), field=f"{field}.{option}")
