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
from c3.tasks.documents import read_document
from openrlhf.cluster.device import device_type
from openrlhf.engine.limits import context_length
from openrlhf.run_folder.saved_models import SavedModel, find_saved, names_run
from openrlhf.settings import Settings
from openrlhf.trainer.placement import CRITIC
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.utils.shared_tokenizer import shared_tokenizer


def find_models(name: str, roles: Sequence[str], trust_remote_code: bool = False) -> dict[str, str]:
    """Each role's Hub id or folder. A run's checkpoint is converted if it has to be."""
    with _as_input():
        return {
            role: str((saved := find_saved(model)).folder(saved.policy_for(role), trust_remote_code))
            if names_run(model)
            else model
            for role, model in locate_models(name, roles).items()
        }


def find_run(name: str) -> SavedModel:
    with _as_input():
        return find_saved(name)


def locate_models(name: str, roles: Sequence[str]) -> dict[str, str]:
    """Each role's Hub id, folder or `RUN@STEP/POLICY`. `name` may also be a folder of one folder a role."""
    if "{role}" in name:
        return {role: locate_models(name.replace("{role}", role), [role])[role] for role in roles}
    if names_run(name):
        with _as_input():
            saved = find_saved(name)
            return {role: f"{saved}/{saved.policy_for(role)}" for role in roles}
    root = Path(name).expanduser()
    if not root.exists() and not name.startswith((".", "/", "~")) and name.count("/") <= 1:
        return dict.fromkeys(roles, name)
    if not root.is_dir():
        raise InputError("there is no such model folder", file=name)
    for folder in (root, root / "final", root / "model"):
        if _holds_model(folder):
            return dict.fromkeys(roles, str(folder.resolve()))
        if all(_holds_model(folder / role) for role in roles):
            return {role: str((folder / role).resolve()) for role in roles}
    if (root / "deepspeed").is_dir():
        raise InputError("this checkpoint holds only training state, and needs the run folder around it", file=name)
    raise InputError(f"it holds no model, and no folder with one for each of {', '.join(roles)}", file=name)


def base_of(name: str) -> str:
    """The model that an adapter's folder names. Any other model is its own base."""
    file = Path(name, "adapter_config.json")
    if not os.path.isfile(file) or any(Path(name).glob("model*.safetensors")):
        return name
    config = read_document(file)
    if not isinstance(config, dict) or not config.get("base_model_name_or_path"):
        raise InputError("the adapter does not name its base", file=file, field="base_model_name_or_path")
    return str(config["base_model_name_or_path"])


def load_tokenizer(models: Mapping[str, str], trust_remote_code: bool, own_template: Collection[str] = ()) -> Any:
    """The tokenizer that the roles share. Those in `own_template` do not use its chat template."""
    from transformers import AutoTokenizer

    def load(name: str) -> Any:
        with _loading(name):
            return AutoTokenizer.from_pretrained(name, trust_remote_code=trust_remote_code)

    with _as_input():
        return shared_tokenizer(models, load, own_template)


def shortest_context(models: Mapping[str, str], trust_remote_code: bool) -> int | None:
    from transformers import AutoConfig

    lengths = []
    for name in map(base_of, dict.fromkeys(models.values())):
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
    from openrlhf.workers.lora import attach, unmerge

    precision = getattr(torch, DTYPE_NAMES[dtype])
    engines = {}
    for name in dict.fromkeys(models.values()):
        adapter = Path(name, "adapter")
        adapt = partial(unmerge, adapter) if dtype != "fp32" and (adapter / "adapter_config.json").is_file() else None
        if (base := base_of(name)) != name:
            adapt = partial(attach, Path(name))
        with _loading(name):
            engines[name] = TransformersEngine(
                base,
                dtype=precision,
                device=device_type(),
                trust_remote_code=trust_remote_code,
                max_len=max_len,
                adapt=adapt,
            )
    return TokenSampler(tokenizer, {role: engines[name] for role, name in models.items()}, max_len)


def load_critic(saved: SavedModel, args: Settings) -> Callable[[str], float] | None:
    """MAPPO's critic as a function of a state's text, if it was saved beside the policy or in a checkpoint."""
    if not saved.has_critic:
        return None
    with _as_input():
        folder = str(saved.folder(CRITIC, args.trust_remote_code))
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


def _holds_model(folder: Path) -> bool:
    return (folder / "config.json").is_file() or (folder / "adapter_config.json").is_file()


@contextmanager
def _as_input() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise InputError(str(error)) from None


@contextmanager
def _loading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        raise SetupError(f"cannot load the model '{name}': {error}") from error
