"""The optional packages that a run's settings need."""

from __future__ import annotations

import importlib.util

from openrlhf.settings import Settings
from openrlhf.utils.errors import UsageError


def check_packages(args: Settings) -> None:
    """Otherwise a missing package would show only when the workers load their models."""
    ds, attention = args.ds, args.ds.attn_implementation
    flash = "pip install --no-build-isolation flash-attn==2.8.3"
    needs = [
        (ds.ring_attn_size > 1, "ds.ring_attn_size", "ring_flash_attn", "pip install ring-flash-attn"),
        (ds.ring_attn_size > 1, "ds.ring_attn_size", "flash_attn", flash),
        (ds.packing_samples, "ds.packing_samples", "flash_attn", flash),
        (attention == "flash_attention_2", f"ds.attn_implementation {attention}", "flash_attn", flash),
        (
            attention == "flash_attention_3",
            f"ds.attn_implementation {attention}",
            "flash_attn_interface",
            "build it from the folder hopper/ of flash-attn's source",
        ),
        (ds.use_liger_kernel, "ds.use_liger_kernel", "liger_kernel", "pip install liger-kernel"),
    ]
    for is_used, setting, module, fix in needs:
        if is_used and not is_installed(module):
            raise UsageError(f"{setting} needs {module}, which is not installed: {fix}")


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
