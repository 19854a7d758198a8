"""Turns a checkpoint's training state into the folder that the trainer would have written, in this one process."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

import torch
from peft import LoraConfig, get_peft_model
from transformers import PreTrainedModel

from openrlhf.cluster.device import DTYPE_NAMES
from openrlhf.run_folder.provenance import file_sha256, model_revision
from openrlhf.run_folder.record import RunRecord
from openrlhf.trainer.placement import CRITIC
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.utils.pretrained import load_model, text_tokenizer
from openrlhf.workers.export import generation_config_as_loaded, save_merged, template_file
from openrlhf.workers.saved_shards import mapped


class _Weight(Protocol):
    """A tensor, or ZeRO-3's shards of one, which are joined only when it is asked for."""

    def contiguous(self) -> torch.Tensor: ...


def convert_checkpoint(
    run: RunRecord, checkpoint: Path, name: str, started: str, folder: Path, trust_remote_code: bool, merge: bool = True
) -> None:
    """`name` is a policy or the critic, and `started` its first model. Without `merge`, LoRA gives only `adapter/`."""
    os.environ[remote_code.VARIABLE] = str(int(trust_remote_code))
    config, states = run["config"], checkpoint / "deepspeed" / name
    if any(states.glob("*mp_rank_01_model_states.pt")):
        raise UsageError(f"{checkpoint} is split by ds.tensor_parallel_size; such a run needs ckpt.save_hf")
    is_adapter = bool(config["ds.lora.rank"]) and name != CRITIC
    dtype = getattr(torch, DTYPE_NAMES[run["hardware"]["placement"]["ds.param_dtype"]])
    try:
        base = _as_it_was(started, run["models"][name]["revision"], must_be_unchanged=is_adapter)
        tokenizer = text_tokenizer(base, use_fast=not config["data.disable_fast_tokenizer"])
        model = _load_critic(base, run) if name == CRITIC else load_model(base, dtype, trust_remote_code)
    except (OSError, ValueError) as error:
        raise UsageError(f"{checkpoint} needs the model that it started from, '{started}': {error}") from error
    if (template := template_file(checkpoint, name)).is_file():
        tokenizer.chat_template = template.read_bytes().decode()

    trained = get_peft_model(model, _lora_config(config, name)).to(dtype) if config["ds.lora.rank"] else model
    is_averaged = (states / "ema_0.pt").is_file()
    weights = _moving_average(checkpoint, states, trained) if is_averaged else _trained_weights(checkpoint, states)
    with torch.no_grad():
        for key, target in trained.state_dict(keep_vars=True).items():
            if key in weights and (target.requires_grad or not is_adapter):
                _fill(target, weights[key].contiguous(), f"{key} in {checkpoint} does not fit '{base}'")
        for key, parameter in trained.named_parameters():
            if parameter.requires_grad and key not in weights:
                raise UsageError(f"{checkpoint} lacks the weight {key} of '{base}'")

    with generation_config_as_loaded():
        if is_adapter:
            trained.peft_config["default"].base_model_name_or_path = started
            trained.save_pretrained(folder / "adapter", save_embedding_layers=False)
            tokenizer.save_pretrained(folder / "adapter")
            del trained, model, weights
            if not merge:
                return
            save_merged(base, dtype, folder)
        else:
            model.config.use_cache = name != CRITIC
            (trained.float().merge_and_unload() if config["ds.lora.rank"] else model).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def _as_it_was(started: str, revision: str | None, must_be_unchanged: bool) -> str:
    """The config and the tokenizer come from the first model, and under LoRA the frozen weights."""
    if revision and revision.startswith("fingerprint:"):
        if not os.path.isdir(started):
            raise FileNotFoundError("that folder is gone")
        if must_be_unchanged and model_revision(started) != revision:
            raise ValueError("that folder has changed since, and the adapter was trained on the old weights")
    elif revision and model_revision(started) != revision:
        from huggingface_hub import snapshot_download

        return snapshot_download(started, revision=revision)
    return started


def _load_critic(base: str, run: RunRecord) -> PreTrainedModel:
    from openrlhf.models import get_llm_for_sequence_regression

    critic: PreTrainedModel = get_llm_for_sequence_regression(
        base,
        "critic",
        param_dtype=run["hardware"]["placement"]["ds.param_dtype"],
        attn_implementation="sdpa",
        value_head_prefix=run["config"]["ds.value_head_prefix"],
    )
    return critic


def _lora_config(config: Mapping[str, object], name: str) -> LoraConfig:
    names = {"r": "rank", "lora_alpha": "alpha", "target_modules": "target_modules", "lora_dropout": "dropout"}
    options = {option: config[f"ds.lora.{setting}"] for option, setting in names.items()}
    return LoraConfig(task_type=None if name == CRITIC else "CAUSAL_LM", **options)


def _trained_weights(checkpoint: Path, states: Path) -> Mapping[str, _Weight]:
    """Below ZeRO-3 one file has them whole. Under it, each rank's optimizer has a shard of each."""
    weights: Mapping[str, _Weight]
    if _checked_files(checkpoint, states, "mp_rank_00_model_states.pt"):
        weights = mapped(states / "mp_rank_00_model_states.pt")["module"]
        return weights
    from deepspeed.utils.zero_to_fp32 import get_fp32_state_dict_from_zero_checkpoint

    _checked_files(checkpoint, states, "*_states.pt")
    weights = get_fp32_state_dict_from_zero_checkpoint(str(states.parent), states.name, lazy_mode=True)
    return weights


def _moving_average(checkpoint: Path, states: Path, model: torch.nn.Module) -> Mapping[str, _Weight]:
    """Each rank has a list in the model's order, of whole weights or of ZeRO-3's flat, padded shards."""
    count = len(_checked_files(checkpoint, states, "ema_*.pt"))
    ranks = [torch.load(states / f"ema_{rank}.pt", "cpu", mmap=True) for rank in range(count)]
    return {
        key: shards[0] if shards[0].shape == weight.shape else torch.cat(shards)[: weight.numel()].view(weight.shape)
        for (key, weight), *shards in zip(model.named_parameters(), *ranks, strict=True)
    }


def _checked_files(checkpoint: Path, states: Path, pattern: str) -> list[str]:
    """Only what is about to be read is checked: the optimizer's state is six times the size of the weights."""
    try:
        manifest = json.loads((checkpoint / "state.json").read_bytes())
        sizes, hashes = dict(manifest["files"]), dict(manifest.get("sha256", {}))
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{checkpoint} is damaged: state.json is cut short") from None
    names = [name for name in sizes if (checkpoint / name).parent == states and Path(name).match(pattern)]
    for name in names:
        path = checkpoint / name
        if not path.is_file() or path.stat().st_size != sizes[name]:
            raise UsageError(f"{checkpoint} is damaged: {name} is missing or cut short")
        if name in hashes and file_sha256(path) != hashes[name]:
            raise UsageError(f"{checkpoint} is damaged: the content of {name} has changed")
    return names


def _fill(target: torch.Tensor, weight: torch.Tensor, problem: str) -> None:
    if target.shape != weight.shape:
        raise UsageError(problem)
    target.copy_(weight)
