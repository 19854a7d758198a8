"""Every setting of a run, in one frozen model."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from openrlhf.settings.algorithm import Algo, Recipe, Teams
from openrlhf.settings.backends import Cluster, DeepSpeed, Speed, Vllm
from openrlhf.settings.fields import COUNT, NO_TASK, Section, setting
from openrlhf.settings.networks import Actor, Critic, Reference
from openrlhf.settings.sampling import Data, Eval, Reward, Rollout
from openrlhf.settings.training import Checkpoints, Logger, Train


class Settings(Section, frozen=True):
    """A run's settings also hold its plugins' flags, as further attributes."""

    task: str = setting("", "a task file, or the name of a packaged task such as demo", alias="c3_task", in_files=False)
    run_dir: str | None = setting(
        None, "the run folder, in which an existing run is resumed; unset, runs/TASK-TIME", alias="run-dir"
    )
    run_id: str | None = setting(None, "the run folder's name under runs/")
    max_steps: int | None = setting(
        None, "train for this many steps, repeating the data if needed", COUNT, alias="max-steps"
    )
    start_from: str | None = setting(
        None,
        "begin a new run with the weights of another, at its end or at a step",
        alias="from",
        metavar="RUN[@STEP]",
        in_files=False,
    )
    with_optimizer: bool = setting(
        False,
        "with --from, also take that run's optimizer state, critic and KL reference",
        alias="with-optimizer",
        in_files=False,
    )
    dry_run: bool = setting(False, "check the task and every row, and print the plan", alias="dry-run", in_files=False)
    plan_for: str | None = setting(
        None,
        "a dry run for a cluster such as 2x80GB, or 4x8x80GB in 4 nodes",
        alias="plan-for",
        metavar="GPUS",
        in_files=False,
    )
    preset: str | None = setting(None, "a packaged preset (one_gpu, two_gpus, multi_node) or a file of settings")
    recipe: Recipe | None = setting(
        None, "a paper's settings, such as dapo; the task's own keys and the flags override them"
    )
    plugin: tuple[str, ...] = setting((), "trainer plugins, as module:Class or file.py:Class", in_files=False)
    device: Literal["auto", "cpu", "cuda"] = setting("auto", "where models run; auto takes GPUs if there are any")
    trust_remote_code: bool = setting(False, "run code from the model's repository")
    use_ms: bool = setting(False, "fetch from ModelScope instead of the Hub", refused=NO_TASK)
    local_rank: int = setting(-1, "set by DeepSpeed's launcher", refused=NO_TASK)

    rollout: Rollout = Field(default=Rollout(), title="sampling")
    data: Data = Field(default=Data(), title="prompts")
    reward: Reward = Field(default=Reward(), title="rewards")
    algo: Algo = Field(default=Algo(), title="the algorithm")
    c3: Teams = Field(default=Teams(), title="teams")
    train: Train = Field(default=Train(), title="training")
    eval: Eval = Field(default=Eval(), title="evaluation")
    actor: Actor = Field(default=Actor(), title="the policy")
    critic: Critic = Field(default=Critic(), title="the critic")
    ref: Reference = Field(default=Reference(), title="the reference")
    ckpt: Checkpoints = Field(default=Checkpoints(), title="checkpoints")
    logger: Logger = Field(default=Logger(), title="logs")
    ds: DeepSpeed = Field(default=DeepSpeed(), title="DeepSpeed and LoRA")
    vllm: Vllm = Field(default=Vllm(), title="vLLM")
    cluster: Cluster = Field(default=Cluster(), title="the cluster")
    speed: Speed = Field(default=Speed(), title="speedups")

    @property
    def longest_response(self) -> int:
        return self.rollout.max_new_tokens or self.data.max_len

    @property
    def updates_per_step(self) -> int:
        """In one pass over a step's rows, where `train.batch_size` is unset."""
        return min(self.train.updates_per_step, self.rollout.batch_size)
