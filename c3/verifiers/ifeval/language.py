"""Language detection that gives the same answer every time."""

from __future__ import annotations

import functools
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from langdetect import DetectorFactory


@functools.cache
def _profile_files() -> list[Path]:
    spec = importlib.util.find_spec("langdetect")
    assert spec and spec.origin
    return sorted((Path(spec.origin).parent / "profiles").iterdir())


@functools.cache
def known_languages() -> frozenset[str]:
    return frozenset({"zh", *(path.name for path in _profile_files())})


@functools.cache
def load_profiles() -> DetectorFactory:
    """A detector factory of our own: seeding the library's would change it for its other users."""
    from langdetect import DetectorFactory

    factory = DetectorFactory()
    factory.load_json_profile([path.read_text(encoding="utf-8") for path in _profile_files()])
    factory.set_seed(0)
    return factory


def is_in_language(text: str, language: str) -> bool:
    """Text without letters is in no language, though IFEval's own checker passes it as any."""
    from langdetect import LangDetectException

    detector = load_profiles().create()
    detector.append(text[: 4 * detector.max_text_length])
    try:
        detected = detector.detect()
    except LangDetectException:
        return False
    return language in (detected, detected.partition("-")[0])
