"""Seeds a worker's global generators, and copies an episode with them."""

from __future__ import annotations

import io
import os
import pickle
import random
import sys
import tempfile
import typing

import numpy.random  # Loaded before the fork, or each worker would load it.

from c3.environments.adapters.adapter import Adapter


def seed_generators(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**63)


class _Copier(pickle.Pickler):
    def persistent_id(self, value: object) -> None:
        """A path pickles, but the copies would then share the files behind it."""
        if isinstance(value, str) and value.startswith(tempfile.gettempdir() + os.sep) and os.path.exists(value):
            raise pickle.PicklingError(f"it keeps files in {value}")
        if isinstance(value, os.PathLike):
            self.persistent_id(os.fspath(value))


def snapshot(adapter: Adapter, may_share_files: bool) -> bytes:
    torch = sys.modules.get("torch")
    buffer = io.BytesIO()
    copier = pickle.Pickler(buffer) if may_share_files else _Copier(buffer)
    copier.dump((adapter, random.getstate(), numpy.random.get_state(), torch and torch.get_rng_state()))
    return buffer.getvalue()


def restore(data: bytes) -> Adapter:
    adapter, python_state, numpy_state, torch_state = pickle.loads(data)
    random.setstate(python_state)
    numpy.random.set_state(numpy_state)
    if torch_state is not None:
        sys.modules["torch"].set_rng_state(torch_state)
    return typing.cast(Adapter, adapter)
