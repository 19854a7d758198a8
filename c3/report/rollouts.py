"""Reads saved rollouts: counts over all the trees of a file, and a few of them to show."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from statistics import fmean

from pydantic import BaseModel, ValidationError

from c3.errors import InputError
from c3.mas.tree import FORMAT_VERSION, READABLE_VERSIONS, Node
from c3.report.log_files import read_log
from c3.verifiers.base import Verdict
from c3.verifiers.hooks import instructions_followed

FILES_READ = 5
TREES_SHOWN = 12
_FAILED_TREES_SHOWN = 3


class SavedQuestion(BaseModel, extra="allow"):
    """Its other fields are the columns that its verifiers saved."""

    id: str
    source: str
    text: str


class SavedTree(BaseModel):
    question: SavedQuestion
    nodes: list[Node]
    mode: str | None = None
    """In evaluation, greedy or sampled."""

    @property
    def verdicts(self) -> list[Verdict]:
        return [node.verdict for node in self.nodes if node.is_leaf and node.verdict]

    @property
    def rewards(self) -> list[float]:
        return [verdict.reward for verdict in self.verdicts if verdict.reward is not None]

    @property
    def mean_reward(self) -> float | None:
        return fmean(self.rewards) if self.rewards else None

    @cached_property
    def has_turns(self) -> bool:
        return any(node.turn for node in self.nodes)

    @cached_property
    def has_rounds(self) -> bool:
        return any(node.round for node in self.nodes)

    def instructions(self, verdict: Verdict) -> list[tuple[str, bool]]:
        """Each instruction of the question, and whether the response followed it."""
        return instructions_followed(self.question.model_extra or {}, verdict.info)

    @staticmethod
    def tests(verdict: Verdict) -> list[str]:
        """How each test of a program ended. A user's verifier may put anything under the same key."""
        outcomes = verdict.info.get("tests")
        return list(map(str, outcomes)) if isinstance(outcomes, list) else []


@dataclass
class Sample:
    """What one file of rollouts holds."""

    kind: str
    step: int
    tree_count: int = 0
    trees: list[SavedTree] = field(default_factory=list)
    instructions: dict[str, Counter[bool]] = field(default_factory=lambda: defaultdict(Counter))
    tests: Counter[str] = field(default_factory=Counter)
    calls: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    """By tool, how its calls ended."""
    errors: Counter[str] = field(default_factory=Counter)
    questions_by_answer: dict[int, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Keyed by the answer's hash, since an evaluation's answers can be many and long."""
    rewards_are_rates: bool = True

    def count(self, tree: SavedTree) -> None:
        self.tree_count += 1
        self.rewards_are_rates &= all(0 <= reward <= 1 for reward in tree.rewards)
        for node in tree.nodes:
            for result in node.results if tree.mode != "sampled" else ():
                # A bad call's name is whatever the model wrote.
                self.calls["" if result.status == "bad_call" else result.name][result.status] += 1
            if not node.is_leaf or node.verdict is None:
                continue
            self.questions_by_answer[hash(node.text.strip())].add(tree.question.id)
            if node.verdict.status == "error":
                self.errors[node.verdict.detail] += 1
            # Evaluation's own figures are those of the greedy answers, and the tables should agree with them.
            if tree.mode != "sampled":
                self.tests.update(tree.tests(node.verdict))
                for name, followed in tree.instructions(node.verdict):
                    self.instructions[name][bool(followed)] += 1


def read_samples(folder: Path, kind: str) -> list[Sample]:
    """Up to FILES_READ files of a folder, evenly spread from its first step to its latest."""
    numbered = ((path.stem.removeprefix("step_"), path) for path in folder.glob("step_*.jsonl"))
    files = sorted((int(step), path) for step, path in numbered if step.isdecimal())
    if len(files) > FILES_READ:
        files = [files[index * (len(files) - 1) // (FILES_READ - 1)] for index in range(FILES_READ)]
    samples = (_read_sample(path, Sample(kind, step)) for step, path in files)
    return [sample for sample in samples if sample.tree_count]


def _read_sample(path: Path, sample: Sample) -> Sample:
    failed: list[SavedTree] = []
    by_source: dict[str, list[SavedTree]] = defaultdict(list)
    for tree in _read_trees(path):
        sample.count(tree)
        if len(failed) < _FAILED_TREES_SHOWN and any(verdict.status == "error" for verdict in tree.verdicts):
            failed.append(tree)
        elif len(by_source[tree.question.source]) < TREES_SHOWN:
            by_source[tree.question.source].append(tree)
    in_turn = [tree for turn in zip_longest(*by_source.values()) for tree in turn if tree]
    sample.trees = [*failed, *in_turn][:TREES_SHOWN]
    return sample


def _read_trees(path: Path) -> Iterator[SavedTree]:
    for number, row in read_log(path):
        if row.get("version") not in READABLE_VERSIONS:
            message = f"has format version {row.get('version')}; this release reads up to version {FORMAT_VERSION}"
            raise InputError(message, file=path, row=number)
        try:
            yield SavedTree.model_validate(row)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(first["msg"], file=path, row=number, field=".".join(map(str, first["loc"]))) from error
