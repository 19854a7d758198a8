"""Loads a sequence classifier, or one of OpenRLHF's reward models as one, and refuses a checkpoint with no head."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

from c3.errors import SetupError

if TYPE_CHECKING:
    import torch
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase


@dataclass(frozen=True)
class Source:
    name: str
    revision: str | None
    trust_remote_code: bool


def has_value_head(config: PreTrainedConfig) -> bool:
    """Whether OpenRLHF saved it. Its older checkpoints do not name their head."""
    own = {"RewardModel", "CriticModel", "LLMForSequenceRegression"}
    return hasattr(config, "value_head_prefix") or bool(own.intersection(config.architectures or ()))


def load(source: Source, device: torch.device, dtype: str) -> tuple[PreTrainedModel, PreTrainedTokenizerBase]:
    from safetensors import SafetensorError
    from transformers import AutoConfig, AutoModelForSequenceClassification, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    name, revision, trusted = source.name, source.revision, source.trust_remote_code
    try:
        config = AutoConfig.from_pretrained(name, revision=revision, trust_remote_code=trusted)
        renamed = None
        if has_value_head(config):
            config.num_labels = 1
            renamed = {rf"^{re.escape(getattr(config, 'value_head_prefix', 'value_head'))}\.": "score."}
        tokenizer = AutoTokenizer.from_pretrained(name, revision=revision, trust_remote_code=trusted)
        model, report = AutoModelForSequenceClassification.from_pretrained(
            name,
            config=config,
            revision=revision,
            trust_remote_code=trusted,
            dtype="float32" if dtype == "auto" and device.type == "cpu" else dtype,
            device_map={"": device},
            key_mapping=renamed,
            output_loading_info=True,
        )
    except (OSError, ValueError, RuntimeError, ImportError, SafetensorError) as error:
        if "trust_remote_code" in str(error):
            raise SetupError(f"{name} needs to run code of its own. To allow it, set `trust_remote_code`") from None
        raise SetupError(f"{name} cannot be loaded from a folder or from the Hub: {error}") from None
    unused = [key for key in report["unexpected_keys"] if key.startswith(("score.", "classifier."))]
    if odd := sorted(report["missing_keys"]) or sorted(unused):
        what = "lacks" if report["missing_keys"] else "has no place for"
        hint = " If its head is code of its own, set `trust_remote_code`." if hasattr(config, "auto_map") else ""
        raise SetupError(
            f"{name} is no reward model that transformers knows: as a classifier it {what} the weights "
            f"{', '.join(odd[:3])}, so its rewards would be random.{hint}"
        )
    return model.eval(), tokenizer


def choose_device(name: str) -> torch.device:
    """`auto` takes the last GPU, since a trainer that uses only some takes the first."""
    import torch

    count = torch.cuda.device_count() if name != "cpu" else 0
    if name == "auto":
        name = f"cuda:{count - 1}" if count else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= count:
        raise SetupError(f"its `device` is {name}, but {count} GPUs are visible here")
    return device
