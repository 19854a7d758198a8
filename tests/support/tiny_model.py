"""A random two-layer language model and its tokenizer, made offline."""

import string
from pathlib import Path

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForMaskedLM,
    GenerationConfig,
    PreTrainedTokenizerFast,
)

PAD, START, END = "<|endoftext|>", "<|im_start|>", "<|im_end|>"
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message['role'] }}\n{{ message['content'] }}<|im_end|>\n"
    "{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
BYTE_LEVEL_SPACE = "Ġ"


def make_tokenizer(special=(), template=CHAT_TEMPLATE):
    """One token for each byte, so any text round-trips."""
    symbols = [PAD, START, END, *sorted(pre_tokenizers.ByteLevel.alphabet()), *special]
    backend = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, merges=[]))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([PAD, START, END, *special])
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token=PAD, eos_token=END, chat_template=template)


def make_tiny_model(
    directory, arch="llama", seed=0, special=(), template=CHAT_TEMPLATE, writes_text=True, **config_overrides
) -> Path:
    """Save a model that mostly writes letters, digits and spaces, and stops after about ten tokens.

    It writes each of the further `special` tokens about as often as it stops.
    """
    tokenizer = make_tokenizer(special, template)
    special_ids = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    shape = {
        "vocab_size": len(tokenizer),
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 8,
        "max_position_embeddings": 8192,
        "tie_word_embeddings": arch == "llama",
    }
    config = AutoConfig.for_model(arch, **(shape | special_ids | config_overrides))
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(seed)
        model = AutoModelForCausalLM.from_config(config, dtype=torch.float32)
        _randomize(model)
        if writes_text:
            _favour_text_and_stopping(model, tokenizer, special)
    model.generation_config = GenerationConfig(**special_ids)
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return Path(directory)


def _randomize(model):
    """Large enough that attention, biases and norm weights all change the output, so tests notice their absence."""
    for name, parameter in model.named_parameters():
        parameter.normal_(1.0 if "norm" in name and name.endswith("weight") else 0.0, 0.1)


def _favour_text_and_stopping(model, tokenizer, special):
    """The first hidden unit is large for every input, so the head's first column acts as a bias."""
    favoured = tokenizer.convert_tokens_to_ids([*string.ascii_letters, *string.digits, BYTE_LEVEL_SPACE, ",", "."])
    head = model.get_output_embeddings().weight
    model.get_input_embeddings().weight[:, 0] = 3.0
    model.base_model.norm.weight[0] = 1.0
    head[:, 0] = 2.0
    head[favoured, 0] = 3.3
    head[[tokenizer.eos_token_id, *tokenizer.convert_tokens_to_ids(list(special))], 0] = 3.7


def make_tiny_encoder(directory) -> Path:
    """A ModernBERT whose tokenizer shares no ids with the policy's, and has fewer: a policy's ids would not fit."""
    symbols = ["[UNK]", "[CLS]", "[SEP]", "[PAD]", *string.ascii_lowercase, *string.digits]
    backend = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, [], unk_token="[UNK]"))
    backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, [("[CLS]", 1), ("[SEP]", 2)])
    ids = {"bos_token_id": 1, "cls_token_id": 1, "eos_token_id": 2, "sep_token_id": 2, "pad_token_id": 3}
    shape = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = AutoConfig.for_model("modernbert", vocab_size=len(symbols), local_attention=16, **shape, **ids)
    with torch.random.fork_rng():
        torch.manual_seed(0)
        AutoModelForMaskedLM.from_config(config).save_pretrained(directory)
    PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="[PAD]", unk_token="[UNK]").save_pretrained(directory)
    return Path(directory)
