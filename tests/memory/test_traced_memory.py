"""The estimate beside what the real pass and optimizer step allocate on meta tensors."""

import pytest
import torch
from memory_plans import model_flags, plan_for
from memory_traces import traced_update
from peft import LoraConfig, get_peft_model
from transformers import AutoConfig, AutoModelForCausalLM

from openrlhf.memory.shapes import published_config, shape_of

MODELS = ["Qwen2.5-1.5B", "Qwen3-4B", "Qwen2.5-7B"]
SETTINGS = [(False, 0), (True, 32), (False, 32), (True, 0)]
TREES = {"long answers": (512, 4096, 3), "long prompt": (2048, 256, 8), "one row": (1024, 16384, 1)}
QUICK = [(model, *settings, "long answers") for model, settings in zip(MODELS, SETTINGS, strict=False)]
CASES = [(model, *settings, tree) for model in MODELS for settings in SETTINGS for tree in TREES]


@pytest.mark.parametrize(
    ("model", "checkpointing", "lora_rank", "tree"),
    [pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow) for case in CASES],
)
def test_the_estimate_is_within_a_fifth_of_a_traced_update(model, checkpointing, lora_rank, tree):
    assert_close_to_the_trace(f"Qwen/{model}", published_config(model), checkpointing, lora_rank, tree)


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("lora_rank", [pytest.param(0, marks=pytest.mark.slow), 32])
@pytest.mark.parametrize("tree", [pytest.param(t, marks=() if t == "long prompt" else pytest.mark.slow) for t in TREES])
def test_a_hybrids_linear_layers_are_counted(tmp_path, checkpointing, lora_rank, tree):
    sizes = {"num_hidden_layers": 8, "hidden_size": 2560, "intermediate_size": 9216, "tie_word_embeddings": True}
    config = AutoConfig.for_model("qwen3_5_text", **sizes)
    config.save_pretrained(tmp_path)
    assert_close_to_the_trace(tmp_path, config, checkpointing, lora_rank, tree, tolerance=0.1)


def assert_close_to_the_trace(model, config, checkpointing, lora_rank, tree, tolerance=0.2):
    prompt, answer, answers = TREES[tree]
    flags = (
        f"--preset two_gpus --cluster.no_memory_check --train.max_tokens_per_gpu {prompt + answers * answer} "
        f"--actor.gradient_checkpointing_enable {checkpointing} --ds.lora.rank {lora_rank}"
    )
    planned = plan_for("2x80GB", model_flags(model, answer, prompt) + flags)
    estimate = planned.memory.peak_bytes(planned.placement.ranks["policy"][0], tensors_only=True)
    traced = traced_update(
        config,
        prompt=prompt,
        answer=answer,
        answers=answers,
        checkpointing=checkpointing,
        lora_rank=lora_rank,
    )
    print(f"estimate {estimate / 2**30:.2f} GiB, traced {traced / 2**30:.2f} GiB, error {estimate / traced - 1:+.1%}")
    assert estimate == pytest.approx(traced, rel=tolerance)


@pytest.mark.parametrize(
    ("model", "billions"), [("Qwen2.5-1.5B", 1.54), ("Qwen2.5-3B", 3.09), ("Qwen3-4B", 4.02), ("Qwen2.5-7B", 7.62)]
)
def test_the_built_in_shapes_have_their_models_sizes(model, billions):
    assert round(shape_of(published_config(model)).parameters / 1e9, 2) == billions


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("family", "targets"),
    [
        ("qwen3", "all-linear"),
        ("gpt2", "all-linear"),
        ("llama", ["q_proj", "0.mlp.up_proj", "embed_tokens", "lm_head"]),
    ],
)
def test_an_adapter_is_as_large_as_peft_makes_it(family, targets):
    config = AutoConfig.for_model(family, num_hidden_layers=2)
    with torch.device("meta"):
        model = get_peft_model(AutoModelForCausalLM.from_config(config), LoraConfig(r=4, target_modules=targets))
    assert shape_of(config).adapter_parameters(4, targets) == model.get_nb_trainable_parameters()[0]
