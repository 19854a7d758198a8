"""A rollout tree: depth d holds the messages of role d, and every path to a leaf is one episode."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from c3.data.question import Question
from c3.verifiers.base import Message, Verdict

FORMAT_VERSION = 1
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
    """The teammates' outputs that it saw."""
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

    @property
    def shared_text(self) -> str:
        return self.text if self.shared is None else self.shared

    def to_json(self) -> dict[str, Any]:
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
            **({"thinking_cut": True} if self.thinking_cut else {}),
            "verdict": self.verdict and self.verdict.to_json(),
            "credit": self.credit,
            "value": self.value,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Node:
        """A saved node, which has no messages or token ids."""
        return cls(**{**saved, "verdict": saved["verdict"] and Verdict(**saved["verdict"])})


@dataclass
class Tree:
    question: Question
    nodes: list[Node]
    """Depth by depth, so a parent comes before its children and the leaves come last."""
    verifier_calls: int = 0

    @property
    def parents(self) -> list[int | None]:
        """The shape that the functions of `c3.credit` take."""
        return [node.parent for node in self.nodes]

    @property
    def leaves(self) -> list[Node]:
        return [node for node in self.nodes if node.is_leaf]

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
        question: dict[str, Any] = {"id": self.question.id, "source": self.question.source, "text": self.question.text}
        if instruction_ids := self.question.row.get("instruction_id_list"):
            question["instruction_ids"] = list(instruction_ids)
        return {"version": FORMAT_VERSION, "question": question, "nodes": [node.to_json() for node in self.nodes]}
