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
from c3.report.texts import shorten
from c3.verifiers.base import Verdict
from c3.verifiers.hooks import instructions_followed

FILES_READ = 5
TREES_SHOWN = 64
_RARE_STATUSES, _RARE_TREES_SHOWN = ("error", "timeout", "malformed"), 3
_FEWEST_KEPT, _CHARACTERS_KEPT = 6, 1_000_000
_LONGEST_FACT = 400


class SavedQuestion(BaseModel, extra="allow"):
    """Its other fields are the columns that its verifiers saved."""

    id: str
    source: str
    text: str

    # A user's verifier may have saved anything under the keys that these read.
    @property
    def gold_text(self) -> str | None:
        gold = (self.model_extra or {}).get("gold")
        return None if gold is None else shorten(str(gold), _LONGEST_FACT)

    @property
    def sources(self) -> list[str]:
        """Its set, and its row's `data_source`."""
        own = (self.model_extra or {}).get("data_source")
        return list(dict.fromkeys([self.source, own] if isinstance(own, str) else [self.source]))

    def weight(self, label: str) -> float:
        weights = (self.model_extra or {}).get("weights")
        weight = weights.get(label) if isinstance(weights, dict) else None
        return weight if isinstance(weight, int | float) else 1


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

    def parts(self, verdict: Verdict) -> list[tuple[str, float, float]]:
        """Each of several rewards: its label, its value and its weight."""
        rewards = verdict.info.get("rewards")
        named = rewards.items() if isinstance(rewards, dict) else ()
        return [(label, one, self.question.weight(label)) for label, one in named if isinstance(one, int | float)]

    @staticmethod
    def extracted(verdict: Verdict) -> str | None:
        """What the verifier took for the final answer."""
        answer = verdict.info.get("answer", verdict.info.get("canonical_key"))
        return None if answer is None else shorten(str(answer), _LONGEST_FACT)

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


def step_files(folder: Path) -> dict[int, Path]:
    """In step order."""
    numbered = ((path.stem.removeprefix("step_"), path) for path in folder.glob("step_*.jsonl"))
    return dict(sorted((int(step), path) for step, path in numbered if step.isdecimal()))


def read_samples(folder: Path, kind: str) -> list[Sample]:
    """Up to FILES_READ files of a folder, evenly spread from its first step to its latest."""
    files = list(step_files(folder).items())
    if len(files) > FILES_READ:
        files = [files[index * (len(files) - 1) // (FILES_READ - 1)] for index in range(FILES_READ)]
    samples = (_read_sample(path, Sample(kind, step)) for step, path in files)
    return [sample for sample in samples if sample.tree_count]


def _read_sample(path: Path, sample: Sample) -> Sample:
    """Keeps trees of each rare status and of each source in turn, so that every filter has something to show."""
    kept: dict[tuple[bool, str], list[SavedTree]] = {(True, status): [] for status in _RARE_STATUSES}
    characters = 0
    for tree in read_trees(path):
        sample.count(tree)
        statuses = {verdict.status for verdict in tree.verdicts}
        rare = (kept[True, status] for status in _RARE_STATUSES if status in statuses)
        own = next((trees for trees in rare if len(trees) < _RARE_TREES_SHOWN), None)
        own = kept.setdefault((False, tree.question.sources[-1]), []) if own is None else own
        if len(own) < (TREES_SHOWN if characters < _CHARACTERS_KEPT else _FEWEST_KEPT):
            own.append(tree)
            characters += sum(len(node.text) for node in tree.nodes)
    sample.trees = [tree for turn in zip_longest(*kept.values()) for tree in turn if tree][:TREES_SHOWN]
    return sample


def read_trees(path: Path) -> Iterator[SavedTree]:
    for number, row in read_log(path):
        if row.get("version") not in READABLE_VERSIONS:
            message = f"has format version {row.get('version')}; this release reads up to version {FORMAT_VERSION}"
            raise InputError(message, file=path, row=number)
        try:
            yield SavedTree.model_validate(row)
        except ValidationError as error:
            first = error.errors()[0]
            raise InputError(first["msg"], file=path, row=number, field=".".join(map(str, first["loc"]))) from error
