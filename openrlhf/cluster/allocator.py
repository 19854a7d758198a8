"""Environment variables that make a worker's memory cheap to reuse and bounded, with nothing to install."""

from __future__ import annotations

import os

_GLIBC_TUNABLES = {
    # Tensors below this size, glibc's maximum, come from the heap. Larger ones are returned to the system when freed.
    "glibc.malloc.mmap_threshold": 2**25,
    # The heap never shrinks, so the next pass does not fault its pages in again.
    "glibc.malloc.trim_threshold": 2**40,
    # Transparent huge pages, from glibc 2.35: one fault where there were 512.
    "glibc.malloc.hugetlb": 1,
}
# oneDNN and torch each keep generated code for every shape of matrix product, and packed batches rarely repeat one.
_KERNEL_CACHE_LIMITS = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "128", "LRU_CACHE_CAPACITY": "128"}


def allocator_environment() -> dict[str, str]:
    """To be set before a process starts. What the user has set wins, and other C libraries ignore the tunables."""
    tunables = {name: f"{name}={value}" for name, value in _GLIBC_TUNABLES.items()}
    tunables |= {entry.partition("=")[0]: entry for entry in os.environ.get("GLIBC_TUNABLES", "").split(":") if entry}
    limits = {name: os.environ.get(name, value) for name, value in _KERNEL_CACHE_LIMITS.items()}
    return {"GLIBC_TUNABLES": ":".join(tunables.values()), **limits}
