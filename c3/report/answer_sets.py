"""Finds and reads the answers of one evaluation: a step of a run, or a folder of `c3 eval`."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean

from c3.errors import InputError
from c3.evaluation.folder import ANSWERS
from c3.evaluation.models import find_run
from c3.report.rollouts import SavedTree, read_trees, step_files
from c3.report.run import answers_folder, read_description
from c3.report.texts import Shown, shorten, shown_parts

_LONGEST = 600


@dataclass
class Answered:
    """One question. A score that no verdict gave is absent, never 0."""

    id: str
    suite: str
    text: str
    gold: str | None
    scores: dict[str, float] = field(default_factory=dict)
    status: str = ""
    """Of the greedy answer, as are the next two."""
    extracted: str | None = None
    response: Shown | None = None


@dataclass(frozen=True)
class AnswerSet:
    name: str
    questions: Mapping[tuple[str, int], Answered]
    """By id and the hash of the prompt, since an id is only a row's number."""


def find_answers(name: str, first: bool = False) -> tuple[str, Path]:
    """A label and a file. A run without a step stands for its latest evaluation, or else for its `first`."""
    match = None if os.path.exists(name) else re.fullmatch(r"(.+)@([^@/]*)", name)
    folder, wanted = (Path(match[1]).expanduser(), match[2]) if match else (Path(name), None)
    if wanted is None and os.path.isfile(folder / ANSWERS):
        return name, folder / ANSWERS
    if not os.path.isfile(folder / "run.json"):
        raise InputError("expected a run folder, RUN@STEP, or a folder that `c3 eval` wrote", file=name)
    files = step_files(answers_folder(folder, read_description(folder)))
    if not files:
        raise InputError("it has saved no evaluation. Give the task an eval suite, or use `c3 eval`.", file=folder)
    wanted = str(find_run(name).step) if wanted == "best" else wanted
    step = (
        (min if first else max)(files) if wanted is None else int(wanted) if re.fullmatch(r"\d{1,18}", wanted) else -1
    )
    if step not in files:
        steps = ", ".join(map(str, files))
        raise InputError(f"it has no evaluation of step '{wanted}', only of {steps}", file=folder)
    return f"{folder}@{step}", files[step]


def read_answer_set(name: str, path: Path) -> AnswerSet:
    questions: dict[tuple[str, int], Answered] = {}
    for tree in read_trees(path):
        asked = tree.question
        blank = Answered(asked.id, asked.source, shorten(asked.text, _LONGEST), asked.gold_text)
        _add(questions.setdefault((asked.id, hash(asked.text)), blank), tree)
    return AnswerSet(name, questions)


def _add(answered: Answered, tree: SavedTree) -> None:
    is_sampled = tree.mode == "sampled"
    if judged := [verdict for verdict in tree.verdicts if verdict.reward is not None]:
        accuracy, reward = ("pass@1", "sampled reward") if is_sampled else ("accuracy", "reward")
        answered.scores[accuracy] = fmean(verdict.status == "correct" for verdict in judged)
        answered.scores[reward] = fmean(tree.rewards)
    leaf = next((node for node in tree.nodes if node.is_leaf), None)
    if leaf and leaf.verdict and not is_sampled:
        answered.status, answered.extracted = leaf.verdict.status, tree.extracted(leaf.verdict)
        answered.response = shown_parts(leaf, _LONGEST)
