"""What can be found wrong with a job's models from their configs and tokenizers, before any weights load."""

from __future__ import annotations

import math
import os
import shutil
import tempfile
from pathlib import Path

import torch
from peft import get_peft_model
from transformers import (
    AutoConfig,
    AutoModel,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    SchedulerType,
)

from openrlhf.cluster.device import DTYPE_NAMES
from openrlhf.engine.limits import context_length
from openrlhf.memory.machines import GIB
from openrlhf.models import PolicyLoss
from openrlhf.run_folder.files import nearest_existing
from openrlhf.settings import Settings, settled
from openrlhf.trainer.frozen import FrozenModel, frozen_settings
from openrlhf.trainer.job import Job
from openrlhf.utils import remote_code
from openrlhf.utils.errors import UsageError
from openrlhf.utils.pretrained import is_encoder, model_class, text_tokenizer
from openrlhf.utils.shared_tokenizer import shared_tokenizer
from openrlhf.workers.export import adapts_tied_embedding, generation_config_as_loaded
from openrlhf.workers.lora import lora_config, syncs_adapter
from openrlhf.workers.vllm_arguments import LORA_RANKS, MAX_TEMPERATURE

_BYTES_A_TRAINED_WEIGHT = 12
"""In a checkpoint: its fp32 copy and Adam's two moments."""


def load_tokenizer(job: Job) -> PreTrainedTokenizerBase:
    """The one tokenizer of all policies."""
    models = {name: spec.model for name, spec in job.policies.items()}
    return shared_tokenizer(models, lambda model: _tokenizer(model, job.args))


def frozen_models(job: Job) -> dict[str, FrozenModel]:
    """Each has a tokenizer and a context of its own."""
    args = frozen_settings(job.args)
    return {
        name: FrozenModel(_tokenizer(spec.model, args), context_length(_outline(spec.model, args).config))
        for name, spec in job.frozen.items()
    }


def check_update_settings(args: Settings) -> None:
    """What upstream's workers or vLLM would refuse once their models had loaded."""
    for name in ("rollout", "eval") if args.rollout.engine == "vllm" else ():
        if (temperature := getattr(args, name).temperature) > MAX_TEMPERATURE:
            raise UsageError(f"{name}.temperature is {temperature:g}, but vLLM takes at most {MAX_TEMPERATURE}")
    if (args.vllm.max_num_seqs or 0) > (args.vllm.max_num_batched_tokens or math.inf):
        raise UsageError("vllm.max_num_batched_tokens must be at least vllm.max_num_seqs")
    for name in ("actor", "critic"):
        if (schedule := getattr(args, name).lr_scheduler) not in (known := [kind.value for kind in SchedulerType]):
            raise UsageError(f"{name}.lr_scheduler is '{schedule}'; expected one of {', '.join(known)}")
    correction = {name: value for name, value in vars(args.algo.advantage).items() if name.startswith("is_correction")}
    try:
        PolicyLoss(dual_clip=args.actor.dual_clip, **correction)
    except (AssertionError, ValueError) as error:
        raise UsageError(str(error)) from None


class ModelOutlines:
    """Each policy as it will be trained, on the meta device."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._policies = [_outline(spec.model, job.args) for spec in job.policies.values()]
        critic = job.args.critic.model_name_or_path
        if critic and job.text_critic_updates:
            _tokenizer(critic, job.args)  # It reads with its own.
        self._critics = [_outline(critic, job.args, reads_texts=bool(job.text_critic_updates))] if critic else []

    def context_length(self) -> int | None:
        """A critic that reads whole texts takes their ends, and so sets no limit."""
        readers = self._policies + ([] if self._job.text_critic_updates else self._critics)
        return min(filter(None, (context_length(model.config) for model in readers)), default=None)

    def check_lora(self) -> None:
        args = self._job.args
        in_vllm = args.rollout.engine == "vllm" and syncs_adapter(args)
        if in_vllm and (args.ds.lora.rank > LORA_RANKS[-1] or (args.device, args.ds.param_dtype) == ("cuda", "fp32")):
            raise UsageError(f"vLLM takes adapters in 16 bits and up to rank {LORA_RANKS[-1]}; set ds.lora.sync merged")
        if any(map(adapts_tied_embedding, self._policies)) and (in_vllm or not syncs_adapter(args)):
            raise UsageError(
                "ds.lora.target_modules names the input embedding or the output layer, which this model ties together. "
                "Leave it out: only the transformers engine, with ds.lora.sync adapter, can follow such an adapter."
            )

    def rehearse_saving(self, tokenizer: PreTrainedTokenizerBase) -> None:
        """Save all but the weights, so that the run's last act is not the first to try."""
        for model in self._policies:
            with tempfile.TemporaryDirectory() as folder, generation_config_as_loaded():
                try:
                    model.config.save_pretrained(folder)
                    tokenizer.save_pretrained(folder)
                except (ValueError, TypeError, NotImplementedError) as error:
                    raise UsageError(f"'{model.name_or_path}' loads, but could not be saved: {error}") from error

    def check_disk(self) -> list[str]:
        """Refuse a disk with no room for the final model, and warn of one with none for the checkpoints."""
        args, run_dir = self._job.args, self._job.run_dir
        if args.max_steps == 0:
            return []
        width = getattr(torch, DTYPE_NAMES[settled(args.ds.param_dtype)]).itemsize
        final = sum(model.num_parameters() for model in self._policies) * (4 if args.ds.lora.rank else width)
        checkpoint = final * args.ckpt.save_hf + sum(
            model.num_parameters(only_trainable=True) * (width + _BYTES_A_TRAINED_WEIGHT)
            for model in (*self._policies, *self._critics)
        )
        checkpoint += sum(model.num_parameters() for model in self._critics) * width * bool(args.ds.lora.rank)
        free = shutil.disk_usage(nearest_existing(run_dir)).free
        room = f"{run_dir} has {free / GIB:.3g} GiB free"
        if free < final:
            raise UsageError(f"{room}, but the final model takes {final / GIB:.3g} GiB; give another --run_dir")
        # The oldest checkpoint goes only once the next is whole.
        to_come = max(args.ckpt.max_num + 1 - len(list(run_dir.glob("checkpoints/step_*"))), 1)
        if args.ckpt.save_steps > 0 and free < final + to_come * checkpoint:
            return [
                f"{room}; the final model takes {final / GIB:.3g} GiB, and each of up to {to_come} more checkpoints "
                f"about {checkpoint / GIB:.3g} GiB (ckpt.max_num)"
            ]
        return []


def _tokenizer(model: str, args: Settings) -> PreTrainedTokenizerBase:
    os.environ[remote_code.VARIABLE] = str(int(args.trust_remote_code))
    try:
        return text_tokenizer(model, use_fast=not args.data.disable_fast_tokenizer)
    except (OSError, ValueError) as error:
        raise UsageError(f"the model '{model}' cannot be loaded: {error}") from error


def _outline(name: str, args: Settings, reads_texts: bool = False) -> PreTrainedModel:
    try:
        config = AutoConfig.from_pretrained(name, trust_remote_code=args.trust_remote_code)
        if is_encoder(config) and not reads_texts:
            raise UsageError(f"the model '{name}' is an encoder, which can only be MAPPO's critic or C3's Q critic")
        with torch.device("meta"):
            model = (AutoModel if is_encoder(config) else model_class(config)).from_config(
                config, trust_remote_code=args.trust_remote_code
            )
    except (OSError, ValueError) as error:
        raise UsageError(f"the model '{name}' cannot be loaded: {str(error).splitlines()[0]}") from error
    if os.path.isdir(name) and not any(Path(name).glob("*.safetensors")) and not any(Path(name).glob("*.bin")):
        if not args.plan_for:
            raise UsageError(f"the model '{name}' cannot be loaded: the folder holds no weights")
    if args.ds.lora.rank:
        try:
            adapter = lora_config(args)
            adapter.task_type = None if is_encoder(config) else adapter.task_type
            get_peft_model(model, adapter, low_cpu_mem_usage=True)  # It adapts `model` in place.
        except ValueError as error:
            raise UsageError(f"ds.lora.target_modules does not suit '{name}': {error}") from error
    return model
