"""OpenRLHF 0.9's flat flags, and two from its C3 fork, which stay accepted."""

from openrlhf.settings.catalog import ENTRIES

RENAMED: dict[str, list[str]] = {}
"""Each old name, and the settings that now take its value."""
for _entry in ENTRIES.values():
    for _name in _entry.old_names:
        RENAMED.setdefault(_name, []).append(_entry.name)

SWITCHES = {
    "bf16": {"ds.param_dtype": "bf16"},
    "enable_vllm_is_correction": {
        "algo.advantage.is_correction_level": "token",
        "algo.advantage.is_correction_mode": "clip",
    },
}
"""Old switches, and the settings that each stands for."""

_UNUSED = "PPO never used it: leave it out"
REMOVED = {
    "actor_init_on_gpu": _UNUSED,
    "ptx_coef": _UNUSED,
    "perf": _UNUSED,
}
"""Old flags with no equivalent, and what to do instead."""
