"""Finds and loads the model of each role, in this process."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from c3.errors import InputError, SetupError
from c3.mas.sampler import TokenSampler
from openrlhf.cluster.device import device_type
from openrlhf.engine.limits import context_length
from openrlhf.settings import Settings
from openrlhf.trainer.placement import CRITIC
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.utils.shared_tokenizer import shared_tokenizer


def find_models(name: str, roles: Sequence[str]) -> dict[str, str]:
    """Each role's Hub id or folder. `name` may also be a run, a checkpoint, or a folder of one folder a role."""
    if "{role}" in name:
        return {role: find_models(name.replace("{role}", role), [role])[role] for role in roles}
    root = Path(name).expanduser()
    if not root.exists() and not name.startswith((".", "/", "~")) and name.count("/") <= 1:
        return dict.fromkeys(roles, name)
    if not root.is_dir():
        raise InputError("there is no such model folder", file=name)
    for folder in (root, root / "final", root / "model"):
        if (folder / "config.json").is_file():
            return dict.fromkeys(roles, str(folder.resolve()))
        if all((folder / role / "config.json").is_file() for role in roles):
            return {role: str((folder / role).resolve()) for role in roles}
    if (root / "deepspeed").is_dir():
        raise InputError(
            "this checkpoint holds only training state; train with --ckpt.save_hf to add models", file=name
        )
    if (root / "run.json").is_file() and not (root / "final").is_dir():
        raise InputError("this run has not finished, so it has no final/ model; name one of its checkpoints", file=name)
    raise InputError(f"it holds no model, and no folder with one for each of {', '.join(roles)}", file=name)


def load_tokenizer(models: Mapping[str, str], trust_remote_code: bool, own_template: Collection[str] = ()) -> Any:
    """The tokenizer that the roles share. Those in `own_template` do not use its chat template."""
    from transformers import AutoTokenizer

    def load(name: str) -> Any:
        with _loading(name):
            return AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)

    try:
        return shared_tokenizer(models, load, own_template)
    except UsageError as error:
        raise InputError(str(error)) from None


def shortest_context(models: Mapping[str, str], trust_remote_code: bool) -> int | None:
    from transformers import AutoConfig

    lengths = []
    for name in dict.fromkeys(models.values()):
        with _loading(name):
            lengths.append(context_length(AutoConfig.from_pretrained(name, trust_remote_code=trust_remote_code)))
    return min(filter(None, lengths), default=None)


def load_sampler(
    models: Mapping[str, str], tokenizer: Any, max_len: int, dtype: str, trust_remote_code: bool
) -> TokenSampler:
    """One engine for each distinct model."""
    import torch

    from openrlhf.cluster.device import DTYPE_NAMES
    from openrlhf.engine.transformers_engine import TransformersEngine
    from openrlhf.workers.lora import unmerge

    precision = getattr(torch, DTYPE_NAMES[dtype])
    engines = {}
    for name in dict.fromkeys(models.values()):
        adapter = Path(name, "adapter")
        adapt = partial(unmerge, adapter) if dtype != "fp32" and (adapter / "adapter_config.json").is_file() else None
        with _loading(name):
            engines[name] = TransformersEngine(
                name, dtype=precision, device=device_type(), trust_remote_code=trust_remote_code, adapt=adapt
            )
    return TokenSampler(tokenizer, {role: engines[name] for role, name in models.items()}, max_len)


def load_critic(exported: Path, args: Settings) -> Callable[[str], float] | None:
    """MAPPO's critic as a function of a state's text, if it was saved beside the policy."""
    folder = str(exported / CRITIC)
    if not os.path.isdir(folder):
        return None
    import torch

    from openrlhf.models import get_llm_for_sequence_regression

    os.environ[remote_code.VARIABLE] = str(int(args.trust_remote_code))
    tokenizer = load_tokenizer({CRITIC: folder}, args.trust_remote_code)
    with _loading(folder):
        critic = get_llm_for_sequence_regression(folder, "critic", param_dtype="fp32", attn_implementation="sdpa")
    critic.to(device_type()).eval()

    @torch.inference_mode()
    def value(text: str) -> float:
        ids = tokenizer(text, verbose=False)["input_ids"][-args.c3.mappo_max_len :]
        # The critic values the state before an action, so a dummy action reads the text's last token.
        row = torch.tensor([[*ids, ids[-1]]], device=critic.device)
        return float(critic(row, torch.ones_like(row[:, -1:]), torch.ones_like(row)))

    return value


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the model '{name}': {error}") from error
