"""A rollout tree: a node is one message with what followed it, and every path to a leaf is one episode."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any, Literal

from pydantic import TypeAdapter

from c3.data.question import Question
from c3.environments.base import ToolCall, ToolResult
from c3.verifiers.base import Message, Verdict
from c3.verifiers.gold import gold_text
from c3.verifiers.hooks import saved_columns
from c3.verifiers.registry import reward_label

FORMAT_VERSION = 2
READABLE_VERSIONS = (1, 2)
"""Version 2 added a node's round, turn, calls, results, observation, reward and end. Their defaults read version 1."""
End = Literal[
    "answered",
    "stop_when",
    "environment",
    "environment_limit",
    "max_turns",
    "max_new_tokens",
    "max_episode_tokens",
    "max_len",
    "blocked",
    "error",
]
REFUSED = "refused"
"""The key in an `error` verdict's `info` that says why an endpoint gave no message."""


@dataclass
class Node:
    """One message, and one training row."""

    id: int
    """Its index in `Tree.nodes`."""
    parent: int | None
    depth: int
    role: str
    is_leaf: bool
    context: str = ""
    """The teammates' outputs that it saw; on a first message, what the environment showed this episode alone."""
    context_cut: bool = False
    messages: list[Message] = field(default_factory=list)
    text: str = ""
    prompt_ids: list[int] = field(default_factory=list)
    token_ids: list[int] = field(default_factory=list)
    """Exactly as sampled, the stop token included. Empty from an endpoint, which gives only `tokens`."""
    tokens: int = 0
    log_probs: list[float] | None = None
    truncated: bool = False
    verdict: Verdict | None = None
    """On a leaf, the verdict of its episode."""
    credit: float | None = None
    value: float | None = None
    thinking_cut: bool = False
    """It was cut off while thinking."""
    shared: str | None = None
    """What teammates and critics read of it, where that is not all of `text`. It is not saved."""
    raw_text: str = ""
    """With its end token. It is not saved."""
    special_tokens: tuple[str, ...] = ()
    round: int = 0
    turn: int = 0
    """How many messages its role had written in this round."""
    calls: list[ToolCall] = field(default_factory=list)
    results: list[ToolResult] = field(default_factory=list)
    """Empty if the calls were not run, as in the last turn."""
    observation: str | None = None
    """What the environment or `retry` replied."""
    reward: float = 0.0
    """What the environment paid for this step. A leaf's verdict holds the episode's total."""
    end: End | None = None
    """On a leaf, why its episode ended. Elsewhere it is `max_turns` if that limit took the floor from its role."""

    @property
    def shared_text(self) -> str:
        return self.text if self.shared is None else self.shared

    def to_json(self) -> dict[str, Any]:
        optional = {
            "thinking_cut": self.thinking_cut,
            "round": self.round,
            "turn": self.turn,
            "calls": list(map(asdict, self.calls)),
            "results": list(map(asdict, self.results)),
            "observation": self.observation,
            "reward": self.reward,
            "end": self.end,
        }
        return {
            "id": self.id,
            "parent": self.parent,
            "depth": self.depth,
            "role": self.role,
            "is_leaf": self.is_leaf,
            "context": self.context,
            "context_cut": self.context_cut,
            "text": self.text,
            "tokens": self.tokens,
            "truncated": self.truncated,
            **{key: value for key, value in optional.items() if value},
            "verdict": self.verdict and self.verdict.to_json(),
            "credit": self.credit,
            "value": self.value,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Node:
        """A saved node, which has no messages or token ids."""
        return _node_reader().validate_python(saved)


@cache
def _node_reader() -> TypeAdapter[Node]:
    return TypeAdapter(Node)


@dataclass
class Tree:
    question: Question
    nodes: list[Node]
    """Depth by depth, so a parent comes before its children."""
    verifier_calls: int = 0
    version: int = FORMAT_VERSION
    """A tree that was read from a file is written back as it was."""
    fanout: tuple[int, ...] = ()
    """What was planned, though episodes may end before they branch. It is not saved."""

    @property
    def parents(self) -> list[int | None]:
        """The shape that the functions of `c3.credit` take."""
        return [node.parent for node in self.nodes]

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self.nodes if node.is_leaf]

    @property
    def paused(self) -> list[Node]:
        """The messages that a later step is to continue. A tree that has any is neither trained on nor saved."""
        parents = set(self.parents)
        return [node for node in self.nodes if not node.is_leaf and node.id not in parents]

    @property
    def verdicts(self) -> list[Verdict]:
        """One a leaf."""
        return [node.verdict for node in self.nodes if node.verdict is not None]

    @property
    def rewards(self) -> list[float | None]:
        """The verifier's reward of each leaf; None where it failed."""
        return [verdict.reward for verdict in self.verdicts]

    def path(self, node: Node) -> list[Node]:
        """The episode so far: from the first role's message down to `node`."""
        return [node] if node.parent is None else [*self.path(self.nodes[node.parent]), node]

    def as_shared(self) -> Tree:
        """A copy in which each message is what its teammates read."""
        return replace(self, nodes=[replace(node, text=node.shared_text) for node in self.nodes])

    def to_json(self) -> dict[str, Any]:
        question: dict[str, object] = {
            "id": self.question.id,
            "source": self.question.source,
            "text": self.question.text,
        }
        for name, value in saved_columns(self.question.verifiers, self.question.row).items():
            question.setdefault(name, value)
        optional = {
            "gold": gold_text(self.question.verifiers, self.question.row),
            "data_source": self.question.data_source,
            "weights": {reward_label(spec): spec.weight for spec in self.question.verifiers if spec.weight != 1},
        }
        if self.version == FORMAT_VERSION:
            question |= {name: value for name, value in optional.items() if value and name not in question}
        return {"version": self.version, "question": question, "nodes": [node.to_json() for node in self.nodes]}
