"""A program for each rank: train under DeepSpeed by upstream's path and by ours, and compare the weights."""

import os
import sys
from pathlib import Path

import deepspeed
import torch
import torch.distributed as dist
from deepspeed.utils import safe_get_full_fp32_param

from openrlhf.packing import fastest_layout
from openrlhf.workers import deepspeed_tuning
from support.packed_batches import assert_close, grouped_batch, load, loss_of, outputs, pad

LORA = {"lora_rank": 4, "target_modules": "all-linear"}
MICRO_BATCHES = 2


def start(folder, rank=0, ranks=1):
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(ranks), GLOO_SOCKET_IFNAME="lo")
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=ranks)


def build(path, kind, stage, checkpointing=False, clipping=1.0, **options):
    """Returns what `outputs` takes, and the engine. A large epsilon keeps Adam's step in proportion to the gradient."""
    model = load(path, kind, **options)
    if checkpointing:
        model.gradient_checkpointing_enable(gradient_checkpointing_kwargs={"use_reentrant": False})
    inner = model.model if kind == "policy" else model
    trained = [parameter for parameter in inner.parameters() if parameter.requires_grad]
    groups = [{"params": trained[::2], "weight_decay": 0.0}, {"params": trained[1::2], "weight_decay": 0.01}]
    config = {
        "train_micro_batch_size_per_gpu": 1,
        "gradient_accumulation_steps": MICRO_BATCHES,
        "gradient_clipping": clipping,
        "bf16": {"enabled": options.get("param_dtype") == "bf16"},
        "optimizer": {"type": "AdamW", "params": {"lr": 0.05, "eps": 0.1, "torch_adam": True, "fused": True}},
        "zero_optimization": {
            "stage": stage,
            "reduce_bucket_size": 5000,
            "stage3_prefetch_bucket_size": 5000,
            "stage3_param_persistence_threshold": 0,
            "stage3_max_reuse_distance": 0,
        },
    }
    engine, *_ = deepspeed.initialize(model=inner, model_parameters=groups, config=config)
    if kind == "critic":
        return engine, engine
    model.model = engine
    return model, engine


def weights(engine):
    full = safe_get_full_fp32_param if engine.zero_optimization() else torch.Tensor.detach
    return {name: full(weight).clone() for name, weight in engine.module.named_parameters() if weight.requires_grad}


def train(model, engine, packed, steps=range(2), **options):
    """The change in each weight. Ranks differ in their trees, and in one pass the last rank has no action at all."""
    before = weights(engine)
    for step in steps:
        for micro_batch in range(MICRO_BATCHES):
            batch = grouped_batch(10 * step + micro_batch, prompt_lengths=[5, 70][: 1 + dist.get_rank()])
            if (step, micro_batch, dist.get_rank()) == (1, 0, dist.get_world_size() - 1):
                batch = pad([([5, 6], [])])
            engine.backward(loss_of(outputs(model, batch, packed, entropy=True, **options)))
            engine.step()
    return {name: weight - before[name] for name, weight in weights(engine).items()}


def compare(path, kind, stage, layout="tree", **options):
    expected = train(*build(path, kind, stage, **options), packed=False)
    model, engine = build(path, kind, stage, **options)
    deepspeed_tuning.tune_engine(engine)
    assert fastest_layout(engine)[0] == layout
    engine.empty_partition_cache()
    assert max(change.norm() for change in expected.values()) > 0.01
    assert_close(train(model, engine, packed=True, by_row=layout == "rows"), expected, tolerance=1e-3)


def check_packing(models):
    compare(models / "llama", "policy", 2)
    compare(models / "llama", "policy", 3, checkpointing=True)
    compare(models / "qwen2", "policy", 3, **LORA)
    compare(models / "qwen3", "critic", 3)
    compare(models / "qwen3", "policy", 0)
    compare(models / "qwen2", "critic", 1, checkpointing=True)
    compare(models / "gemma3_text", "policy", 3, checkpointing=True)
    compare(models / "qwen3_5_text", "policy", 3, checkpointing=True)
    # Its attention refuses ours in the middle of a pass, with some weights gathered.
    compare(models / "gpt_oss", "policy", 3, layout="rows", attn_implementation="eager")


def check_tuned_step(models):
    deepspeed_tuning.PIECE_ELEMENTS["cpu"] = 1000
    for stage, dtype, clipping in [(2, "fp32", 1.0), (1, "fp32", 0.0), (2, "bf16", 1.0)]:
        options = {"param_dtype": dtype, "clipping": clipping}
        engines = [build(models / "qwen2", "policy", stage, **options) for _ in range(3)]
        plain, tuned, resumed = engines
        for _, engine in (tuned, resumed):
            deepspeed_tuning.tune_engine(engine)
            assert not engine.enable_backward_allreduce
            weight = next(engine.module.parameters())
            assert (weight._hp_mapping.hp_fragment.data_ptr() == weight.data_ptr()) == (dtype == "fp32")
        assert_close(train(*tuned, packed=True, steps=[0]), train(*plain, packed=True, steps=[0]), tolerance=1e-4)
        torch.testing.assert_close(tuned[1].get_global_grad_norm(), plain[1].get_global_grad_norm())

        folder = models / f"checkpoint-{stage}-{dtype}"
        tuned[1].save_checkpoint(folder)
        for _, engine in (plain, resumed):
            engine.load_checkpoint(folder)
        expected, *others = (train(*engine, packed=True, steps=[1]) for engine in engines)
        for changes in others:
            assert_close(changes, expected, tolerance=1e-4)

    model, engine = tuned
    before = weights(engine)
    for _ in range(MICRO_BATCHES):
        engine.backward(loss_of(outputs(model, grouped_batch(), packed=True)) * torch.nan)
        engine.step()
    assert engine.skipped_steps == 1
    assert_close(weights(engine), before, tolerance=0)
    assert all(change.isfinite().all() for change in train(model, engine, packed=True).values())


if __name__ == "__main__":
    folder, rank, ranks = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    start(folder, rank, ranks)
    check_packing(folder)
    if ranks == 1:
        check_tuned_step(folder)
    dist.barrier()
    os._exit(0)  # A gloo thread that frees a tensor while Python shuts down aborts the process.
