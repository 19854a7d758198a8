"""A light Ray actor that imports a worker's class at once and builds it later, so that start-ups overlap."""

from __future__ import annotations

import copy
import gc
import pkgutil
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import ray

_WORKERS_HERE: dict[uuid.UUID, object] = {}


class _Host:
    def __init__(self, class_path: str) -> None:
        # Collections during the import of torch and transformers find nothing and take a fifth of its time.
        gc.disable()
        pkgutil.resolve_name(class_path)
        gc.freeze()
        gc.enable()

    def build(self, key: uuid.UUID, class_path: str, /, *args: object, **kwargs: object) -> None:
        _WORKERS_HERE[key] = pkgutil.resolve_name(class_path)(*args, **kwargs)

    def call(self, key: uuid.UUID, method: str, /, *args: object, **kwargs: object) -> object:
        return getattr(_WORKERS_HERE[key], method)(*args, **kwargs)


@dataclass(frozen=True)
class _RemoteMethod:
    remote: Callable[..., ray.ObjectRef]


class Hosted:
    """Used like a Ray actor's handle: `hosted.method.remote(...)`. Call `build` first."""

    def __init__(self, class_path: str, **options: object) -> None:
        self._key, self._class_path = uuid.uuid4(), class_path
        self._host: ray.actor.ActorHandle = ray.remote(_Host).options(**options).remote(class_path)

    def beside(self, class_path: str) -> Hosted:
        """Another worker in the same process. The two take turns, so neither may wait for a call to the other."""
        other = copy.copy(self)
        other._key, other._class_path = uuid.uuid4(), class_path
        return other

    def build(self, *args: object, **kwargs: object) -> ray.ObjectRef:
        return self._host.build.remote(self._key, self._class_path, *args, **kwargs)

    def __getattr__(self, method: str) -> _RemoteMethod:
        if method.startswith("_"):
            raise AttributeError(method)
        return _RemoteMethod(partial(self._host.call.remote, self._key, method))


def local_worker(handle: object) -> object | None:
    """The worker itself, if it lives in the caller's process."""
    return _WORKERS_HERE.get(handle._key) if isinstance(handle, Hosted) else None
