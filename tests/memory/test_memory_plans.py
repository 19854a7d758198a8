"""What is derived, what is refused, and whether the advice holds."""

import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from memory_plans import plan_for, qwen
from transformers import AutoConfig

from openrlhf.memory.machines import GIB, described_nodes
from openrlhf.trainer import placement
from openrlhf.trainer.placement import Node
from openrlhf.utils.errors import UsageError

THINKING = qwen("Qwen3-4B-Thinking-2507", answer=16384) + "--rollout.batch_size 64 "


def cpu_with(gib):
    return [Node("cpu", 2, 0, host_bytes=int(gib * GIB))]


@pytest.mark.parametrize("cluster", ["1x80GB", "2x80GB", "8x80GB"])
def test_paper_math_fits_with_a_margin(cluster):
    planned = plan_for(cluster, task="paper_math")
    assert set(planned.placement.ranks) == {"policy", "policy.reference", placement.CRITIC}
    assert planned.gpu_peak <= 0.9 * 80 * GIB
    assert planned.memory.warnings == []


def test_long_answers_get_checkpointing_and_a_small_model_does_not():
    long, small = plan_for("8x80GB", THINKING).args, plan_for("80GB", qwen("Qwen2.5-0.5B")).args
    assert (long.actor.gradient_checkpointing_enable, long.train.max_tokens_per_gpu) == (True, 17408)
    assert (small.actor.gradient_checkpointing_enable, small.train.max_tokens_per_gpu) == (False, 16384)


def test_what_the_user_sets_is_kept():
    planned = plan_for("80GB", qwen("Qwen2.5-1.5B") + "--train.max_tokens_per_gpu 3000 --vllm.max_num_seqs 7")
    assert (planned.args.train.max_tokens_per_gpu, planned.args.vllm.max_num_seqs) == (3000, 7)
    assert not {"train.max_tokens_per_gpu", "vllm.max_num_seqs"} & planned.memory.settings.keys()


@pytest.mark.parametrize(
    ("cluster", "flags", "task", "advice"),
    [
        ("2x80GB", "--preset two_gpus", "paper_math", "--train.colocate_all true"),
        ("2x40GB", "", "paper_code", "--ds.lora.rank"),
        ("80GB", qwen("Qwen2.5-7B"), "math", "--ds.adam_offload"),
        ("8x24GB", THINKING, "math", "--ds.zero_stage 3"),
        ("24GB", qwen("Qwen2.5-7B") + "--preset one_gpu", "math", "2 GPUs of 24 GB"),
        ("80GB", qwen("Qwen2.5-3B", 4096) + "--train.max_tokens_per_gpu 200000", "math", "--train.max_tokens_per_gpu"),
        ("80GB", qwen("Qwen2.5-3B") + "--vllm.gpu_memory_utilization 0.05", "math", "--vllm.gpu_memory_utilization"),
        (cpu_with(16), qwen("Qwen2.5-1.5B") + "--ds.param_dtype bf16", "math", "--ds.lora.rank"),
    ],
)
def test_every_remedy_that_a_refusal_names_fits(cluster, flags, task, advice):
    with pytest.raises(UsageError, match="does not fit in memory") as refusal:
        plan_for(cluster, flags, task)
    remedies = re.findall(r"^  (?:(\d+) GPUs of (\d+) GB(?: with )?)?([^(\n]*)", str(refusal.value), re.MULTILINE)
    assert remedies and advice in str(refusal.value).partition("would fit")[2]
    for gpus, size, more in remedies:
        larger = gpus and f"{max(int(gpus) // 8, 1)}x{min(int(gpus), 8)}x{size}GB"
        assert all(place.fits for place in plan_for(larger or cluster, f"{flags} {more}", task).memory.places)


def test_a_cpu_run_that_fits_with_short_answers_is_only_warned():
    flags = qwen("Qwen2.5-0.5B", answer=30000) + "--ds.param_dtype bf16 --actor.gradient_checkpointing_enable false"
    (warning,) = plan_for(cpu_with(16), flags).memory.warnings
    assert "if the answers are long" in warning and "--actor.gradient_checkpointing_enable true" in warning


def test_a_cpu_gets_checkpointing_only_when_it_needs_it():
    flags = qwen("Qwen2.5-0.5B", answer=4096) + "--ds.param_dtype bf16"
    chosen = [plan_for(cpu_with(gib), flags).args.actor.gradient_checkpointing_enable for gib in (64, 14)]
    assert chosen == [False, True]


def test_episodes_get_larger_passes_on_a_cpu_that_has_room():
    flags = qwen("Qwen2.5-0.5B", answer=100, prompt=600) + "--ds.param_dtype bf16"
    cases = [("math", 64), ("tools", 64), ("tools", 12.3)]
    assert [plan_for(cpu_with(gib), flags, task).args.train.max_tokens_per_gpu for task, gib in cases] == [
        800,
        2048,
        800,
    ]


def test_under_lora_no_reference_is_placed_or_counted():
    flags = qwen("Qwen2.5-7B") + "--preset one_gpu"
    without, with_kl = plan_for("40GB", flags), plan_for("40GB", f"{flags} --algo.kl.init_coef 0.01")
    assert list(with_kl.placement.ranks) == ["policy"]
    assert with_kl.memory.places == without.memory.places


@pytest.mark.parametrize("family", ["gpt2", "gemma2", "mixtral", "mamba"])
def test_other_families_are_planned(family, tmp_path):
    AutoConfig.for_model(family, num_hidden_layers=2).save_pretrained(tmp_path)
    assert plan_for(cpu_with(1024), f"--actor.model_name_or_path {tmp_path}").memory.places


def test_an_unknown_size_is_reported_and_gets_careful_settings():
    unsized = plan_for([Node("mig", 8, 1)], qwen("Qwen2.5-7B") + "--device cuda")
    assert unsized.args.actor.gradient_checkpointing_enable and "GPUs is unknown" in unsized.memory.warnings[0]
    assert "not planned" in plan_for(cpu_with(16), "--actor.model_name_or_path no/model").memory.warnings[0]
    with pytest.raises(UsageError, match="the size of 'no/model' is unknown"):
        plan_for("80GB", "--actor.model_name_or_path no/model")


@pytest.mark.parametrize("flags", ["--ds.packing_samples", "--ds.attn_implementation flash_attention_2"])
def test_a_missing_flash_attn_is_refused_before_anything_loads(flags):
    with mock.patch("openrlhf.trainer.packages.is_installed", return_value=False):
        with pytest.raises(UsageError, match="needs flash_attn.*--no-build-isolation"):
            plan_for(described_nodes("80GB"), f"--device cuda {flags}")


@pytest.mark.parametrize(
    ("text", "nodes", "gpus", "gib"), [("80GB", 1, 1, 80), ("2x80gb", 1, 2, 80), ("4 × 8 × 22.5 GiB", 4, 8, 22.5)]
)
def test_a_cluster_is_described_in_a_word(text, nodes, gpus, gib):
    assert [(node.gpus, node.gpu_bytes) for node in described_nodes(text)] == [(gpus, gib * GIB)] * nodes


@pytest.mark.parametrize("text", ["", "80", "H100", "0x80GB", "2x0GB", "-1x80GB", "2x2x2x80GB", "2x80MB"])
def test_any_other_description_is_refused_with_examples(text):
    with pytest.raises(UsageError, match="such as 80GB, 2x80GB"):
        described_nodes(text)


RUNS = st.fixed_dictionaries(
    {
        "model": st.sampled_from(["Qwen2.5-0.5B", "Qwen3-4B", "Qwen2.5-7B"]),
        "gpus": st.sampled_from([1, 2, 8]),
        "answer": st.integers(128, 16384),
        "flags": st.sets(st.sampled_from(["--ds.lora.rank 16", "--ds.zero_stage 3", "--algo.kl.init_coef 0.1"])),
    }
)


def plan_run(run, gib, more="", longer=0):
    flags = qwen(run["model"], run["answer"] + longer) + " ".join([*sorted(run["flags"]), more])
    return plan_for(f"{run['gpus']}x{gib}GB", flags)


@settings(max_examples=8)
@given(RUNS, st.integers(1, 8192))
def test_longer_answers_and_passes_never_need_less_and_checkpointing_never_more(run, extra):
    def training(tokens=4096, checkpointing=False, longer=0):
        flags = f"--train.max_tokens_per_gpu {tokens} --actor.gradient_checkpointing_enable {checkpointing}"
        return plan_run(run, 4000, f"{flags} --ds.enable_sleep false", longer).memory.places[0].total("train")

    assert training(checkpointing=True) <= training() <= min(training(tokens=4096 + extra), training(longer=extra))


@settings(max_examples=10)
@given(RUNS, st.sampled_from([24, 40, 80]))
def test_an_accepted_plan_fits_a_larger_card_and_its_own_settings_as_flags(run, gib):
    planned = plan_run(run, gib, "--cluster.no_memory_check")
    if any("does not fit" in warning for warning in planned.memory.warnings):
        return
    plan_run(run, gib + 8)
    derived = " ".join(f"--{flag} {value}" for flag, value in planned.memory.settings.items())
    assert plan_run(run, gib, derived).memory.places == planned.memory.places


def test_episodes_add_kept_turns_to_the_transformers_engines_cache_within_its_budget():
    def cache(task, prompts):
        flags = f"--rollout.engine transformers --rollout.batch_size {prompts} --rollout.n_samples_per_prompt 4"
        places = plan_for("80GB", qwen("Qwen2.5-1.5B") + flags, task).memory.places
        return max(part.bytes for place in places for part in place.parts if part.name == "engine cache")

    assert cache("math", 1) < cache("tools", 1) < cache("tools", 512) == cache("math", 512) == 20 * GIB
