"""The file of an evaluation's answers: one tree a line, marked `greedy` or `sampled`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path

from c3.data.question import Question
from c3.data.writing import write_lines
from c3.errors import InputError
from c3.mas.tree import FORMAT_VERSION, READABLE_VERSIONS, Node, Tree

Answers = dict[tuple[str, str], Tree]
"""Trees by mode and question id."""


def read_answers(path: Path, questions: Mapping[str, Question]) -> Answers:
    """The saved trees of `questions`. A last line that a crash cut short is ignored."""
    answers: Answers = {}
    with path.open("rb") as file:
        for row, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break
            try:
                saved = json.loads(line)
                version, mode, question_id = saved["version"], saved["mode"], saved["question"]["id"]
                nodes = [Node.from_json(node) for node in saved["nodes"]] if version in READABLE_VERSIONS else None
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"not a saved answer: {error}", file=path, row=row) from error
            if nodes is None:
                raise InputError(
                    f"format version {version}, but this release reads up to {FORMAT_VERSION}", file=path, row=row
                )
            if question_id in questions:
                answers[mode, question_id] = Tree(questions[question_id], nodes, version=version)
    return answers


def write_answers(path: Path, answers: Answers) -> None:
    """Replace the file in one step."""
    write_lines(_lines(answers), path)


def append_answers(path: Path, answers: Answers) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.writelines(_lines(answers))


def _lines(answers: Answers) -> Iterable[str]:
    return (json.dumps({**tree.to_json(), "mode": mode}, default=str) + "\n" for (mode, _), tree in answers.items())
