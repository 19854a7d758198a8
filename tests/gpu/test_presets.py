"""Each preset trains a random model of a real shape, with vLLM if that is installed."""

import importlib.util
import json
import math
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from gpu_memory import watch_memory
from gpu_models import TOY, default_shape, make_random_model, shape_config
from safetensors import safe_open

from openrlhf.cluster.device import default_dtype_name
from support.training import train, write_task

pytestmark = pytest.mark.gpu

ENGINE = "vllm" if importlib.util.find_spec("vllm") else "transformers"
PRESETS = sorted(path.stem for path in Path(__file__).parents[2].glob("configs/presets/*.yaml"))
GPUS = {"one_gpu": 1, "two_gpus": 2, "multi_node": max(1, torch.cuda.device_count())}
STEPS = 2
"""The second follows a sync check, and is the first with Adam's state."""
PROBED_WEIGHT = "model.layers.0.mlp.down_proj.weight"


@dataclass(frozen=True)
class Size:
    shape: str
    prompts_a_gpu: int
    answer_tokens: int
    memory_tolerance: float


@pytest.fixture(scope="module")
def size(device):
    if device == "cpu":
        # A toy's memory is all Python and libraries, whose pages it shares with whatever else runs.
        return Size(TOY, prompts_a_gpu=2, answer_tokens=12, memory_tolerance=2.5)
    # Eight such groups just fill the largest pass, which is what the estimate is made for.
    return Size(default_shape(), prompts_a_gpu=24, answer_tokens=250, memory_tolerance=1.2)


@pytest.fixture(scope="module")
def model(size, tmp_path_factory):
    folder = make_random_model(shape_config(size.shape), tmp_path_factory.mktemp("model"))
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def run_dir(tmp_path):
    """Pytest keeps a test's folder, so the gigabytes go and the logs stay."""
    yield tmp_path / "run"
    for name in ("final", "checkpoints"):
        shutil.rmtree(tmp_path / "run" / name, ignore_errors=True)


def preset_task(folder, model, size, preset):
    prompts = size.prompts_a_gpu * GPUS[preset]
    return write_task(
        folder,
        model,
        rows=prompts * STEPS + 2,
        plugins=[f"{Path(__file__).with_name('policy_peak.py')}:PolicyPeak"],
        max_steps=STEPS,
        rollout__engine=ENGINE,
        rollout__batch_size=prompts,
        rollout__n_samples_per_prompt=8,
        rollout__max_new_tokens=size.answer_tokens,
        rollout__sync_check_steps=1,
        data__max_len=512,
        actor__adam__lr=1e-5,
        ds__param_dtype=default_dtype_name(),
        algo__kl__init_coef=0.01,
        algo__advantage__is_correction_level="token",
        eval__at_start=False,
        # A checkpoint of all weights would take 20 GB.
        ckpt__save_steps=STEPS if preset == "one_gpu" else 0,
    )


def probed_weight(folder):
    with safe_open(folder / "model.safetensors", "pt") as weights:
        return weights.get_tensor(PROBED_WEIGHT).float()


@pytest.mark.parametrize("preset", PRESETS)
def test_the_preset_trains_past_a_sync_check_as_planned(device, size, model, run_dir, preset, record_property):
    if device == "cuda" and torch.cuda.device_count() < GPUS[preset]:
        pytest.skip(f"{preset} needs {GPUS[preset]} GPUs")
    task, started = preset_task(run_dir.parent, model, size, preset), time.monotonic()
    torch.cuda.empty_cache()
    with watch_memory(device) as peak:
        run = train(task, run_dir, "--preset", preset, "--device", device)
    steps, hardware = run.metrics[1:], json.loads((run_dir / "run.json").read_text())["hardware"]
    *gpus, host = hardware["memory_plan"]["peak_gib"]
    estimate, policy = max(gpus) if device == "cuda" else host, steps[-1]["policy_peak_gib"]
    names = {"preset": preset, "device": device, "shape": size.shape, "engine": ENGINE}
    figures = {"estimate (GiB)": estimate, "measured (GiB)": peak.gib, "policy alone (GiB)": policy}
    figures |= {"step (s)": steps[-1]["timing/step_total"], "run (s)": time.monotonic() - started}
    record_property("preset", names | {name: f"{value:.1f}" for name, value in figures.items()})

    assert [step["step"] for step in steps] == [*range(1, STEPS + 1)]
    for step in steps:
        assert 0 < step["actor_grad_norm"] < math.inf
        assert step["vllm_kl"] == pytest.approx(0, abs=0.02), "the engine samples from another model than is trained"
    assert steps[0]["kl"] == pytest.approx(0, abs=0.02), "the reference is another model than the policy"
    assert 0 < (probed_weight(run_dir / "final") - probed_weight(model)).abs().max() < 1e-3
    # What the run needs lies between the policy's tensors and the whole, since allocators hold on to free memory.
    assert policy / size.memory_tolerance <= estimate <= peak.gib * size.memory_tolerance
