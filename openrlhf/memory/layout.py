"""What an estimate starts from, and the parts that it is made of."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from openrlhf.memory.shapes import Shape
from openrlhf.settings import Settings
from openrlhf.trainer.job import PolicySpec
from openrlhf.trainer.placement import Node, Placement

PHASES = GENERATE, SCORE, FIT_CRITIC, TRAIN, SYNC, SAVE = ("generate", "score", "critic", "train", "sync", "save")
"""They take turns. Scoring is every pass without gradients."""


@dataclass(frozen=True)
class Part:
    name: str
    bytes: int
    phases: tuple[str, ...] = PHASES
    on_host: bool = False
    """On a CPU every part is."""
    is_tensors: bool = True
    """False for what a process needs merely to exist."""


@dataclass(frozen=True)
class Choice:
    """The settings that a plan may derive."""

    tokens: int
    checkpointing: bool
    states_sleep: bool
    vllm_share: float
    vllm_sequences: int
    vllm_tokens: int


@dataclass(frozen=True)
class Layout:
    args: Settings
    """With the placement's settings."""
    placement: Placement
    nodes: Sequence[Node]
    policies: Mapping[str, PolicySpec]
    shapes: Mapping[str, Shape]
    """By the model's name or path."""
    has_text_critic: bool
    longest_row: int | None
    frozen: Mapping[str, PolicySpec] = field(default_factory=dict)

    @property
    def device(self) -> str:
        return self.placement.device

    @property
    def itemsize(self) -> int:
        return 4 if self.args.ds.param_dtype == "fp32" else 2

    @property
    def gpu_bytes(self) -> int | None:
        """Ray chooses the GPUs, so the smallest one counts."""
        sizes = [node.gpu_bytes or 0 for node in self.nodes if node.gpus]
        return min(sizes, default=0) or None

    @property
    def row(self) -> int:
        """The tokens of the longest prompt with the longest answer."""
        return int(min(self.longest_row or self.args.data.max_len, self.args.data.max_len))

    @property
    def prompt(self) -> int:
        """The tokens of the longest prompt. Where answers may fill the row, prompts are taken to be half of it."""
        new = self.args.rollout.max_new_tokens
        return int(max(self.row - new, 1)) if new else self.row // 2

    def shape(self, policy: str) -> Shape:
        return self.shapes[self.policies[policy].model]

    def adapter_parameters(self, shape: Shape) -> int:
        return shape.adapter_parameters(self.args.ds.lora.rank, self.args.ds.lora.target_modules)

    def samples_an_engine(self, policy: str) -> int:
        samples = self.args.rollout.batch_size * self.args.rollout.n_samples_per_prompt
        return int(-(-samples // len(self.placement.engines[policy])))
