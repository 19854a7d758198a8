"""TRL's side of `train_step.py`: trains on a task file's settings, and writes metrics under our trainer's names."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from datasets import Dataset
from train_step_workloads import ACCURACY, arbitrary_reward, lookup, random_reward
from transformers import TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import build_verifier


class StepLog(TrainerCallback):
    def __init__(self, file: Path, evaluate: Callable[[], float] | None) -> None:
        self._file, self._evaluate = file, evaluate
        self._started = self.generation = self._total = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self._write({"step": 0})

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self._started = time.perf_counter()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self._total = time.perf_counter() - self._started

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, float], **_: Any) -> None:
        if "reward" in logs:
            figures = {
                "reward_mean": logs["reward"],
                "response_length_mean": logs["completions/mean_length"],
                "groups_without_signal": logs["frac_reward_zero_std"],
                "timing/generation": self.generation,
                "timing/ppo_train": self._total - self.generation,
                "timing/step_total": self._total,
            }
            if self._evaluate:
                started = time.perf_counter()
                figures |= {ACCURACY: self._evaluate(), "timing/eval": time.perf_counter() - started}
            self._write({"step": state.global_step, **figures})

    def _write(self, row: dict[str, float]) -> None:
        with self._file.open("a") as file:
            print(json.dumps({"time": time.time(), **row}), file=file)


def main(task_file: Path, run_dir: Path, micro_batch: int, side: str) -> None:
    task = json.loads(task_file.read_text())
    settings = task["trainer"]
    environment = task["environment"]
    rows, *heldout = (
        [json.loads(line) for line in (task_file.parent / each["path"]).read_text().splitlines()]
        for each in (*environment["train_datasets"], *environment.get("eval_suites", ()))
    )
    options = environment["verifier"]
    ifeval = build_verifier(VerifierSpec(options.pop("name"), options)) if isinstance(options, dict) else None
    turns = environment.get("max_turns", 1)
    other_reward = random_reward if turns > 1 else arbitrary_reward
    run_dir.mkdir()

    def accuracy() -> float:
        """Greedy, as ours is."""
        assert ifeval is not None
        tokenizer, chats = trainer.processing_class, [_chat(row) for row in heldout[0]]
        inputs = tokenizer.apply_chat_template(chats, add_generation_prompt=True, padding=True, return_tensors="pt")
        tokens = trainer.model.generate(
            **inputs.to(trainer.model.device),
            do_sample=False,
            use_cache=True,
            max_new_tokens=config.max_completion_length,
        )
        answers = tokenizer.batch_decode(tokens[:, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        return fmean(ifeval.verify(*pair).status == "correct" for pair in zip(heldout[0], answers, strict=True))

    log = StepLog(run_dir / "metrics.jsonl", accuracy if heldout else None)

    def reward(completions: list[list[dict[str, str]]], index: list[int], **_: Any) -> list[float | None]:
        answers = [(rows[row], messages[0]["content"]) for row, messages in zip(index, completions, strict=True)]
        return [ifeval.verify(*answer).reward if ifeval else other_reward(*answer) for answer in answers]

    class TimedTrainer(GRPOTrainer):
        def _generate_and_score_completions(self, inputs: Any) -> Any:
            started = time.perf_counter()
            outputs = super()._generate_and_score_completions(inputs)
            log.generation = time.perf_counter() - started
            return outputs

    samples = settings["rollout.n_samples_per_prompt"]
    config = GRPOConfig(
        output_dir=str(run_dir),
        model_init_kwargs={"dtype": {"bf16": torch.bfloat16, "fp32": torch.float32}[settings["ds.param_dtype"]]},
        max_steps=settings["max_steps"],
        num_generations=samples,
        # TRL's limit covers the whole episode, with the tool's results.
        max_completion_length=settings["data.max_len" if turns > 1 else "rollout.max_new_tokens"],
        max_tool_calling_iterations=turns - 1 or None,
        use_transformers_continuous_batching=side == "trl-batching",
        use_vllm=side == "trl-vllm",
        vllm_mode="colocate",
        vllm_max_model_length=settings["data.max_len"],
        # We apply no correction and no balancing loss here, and each would cost TRL a further pass or more memory.
        vllm_importance_sampling_correction=False,
        router_aux_loss_coef=0.0,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=settings["rollout.batch_size"] * samples // micro_batch,
        learning_rate=settings["actor.adam.lr"],
        lr_scheduler_type="constant",
        temperature=settings.get("rollout.temperature", 1.0),
        shuffle_dataset=environment.get("reshuffle_each_epoch", True),
        seed=settings.get("train.seed", 42),
        gradient_checkpointing=False,
        # The weights are in the workload's dtype already; autocast would only add conversions.
        bf16=False,
        use_cpu=not torch.cuda.is_available(),
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    prompts = [{"prompt": _chat(row), "index": at} for at, row in enumerate(rows)]
    data, tools = Dataset.from_list(prompts), [lookup] if turns > 1 else None
    trainer = TimedTrainer(task["model"], reward, config, train_dataset=data, callbacks=[log], tools=tools)
    trainer.train()


def _chat(row: dict[str, str]) -> list[dict[str, str]]:
    return [{"role": "user", "content": row["prompt"]}]


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
