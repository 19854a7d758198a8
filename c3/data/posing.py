"""Turns the rows of one set into checked questions."""

from __future__ import annotations

import hashlib
import json
import shutil
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from c3.data import limits
from c3.data.arrow_rows import is_saved_dataset
from c3.data.bad_rows import BadRows
from c3.data.checking import Checked, Checker, Work
from c3.data.judges import Specs
from c3.data.packing import Content, PackedQuestion
from c3.data.parallel import ordered_map
from c3.data.question import Question
from c3.data.readers import survey
from c3.data.routing import AUTO
from c3.data.sources import Source
from c3.data.whole_sets import set_warnings
from c3.errors import InputError
from c3.verifiers.registry import reward_label

_HOPELESS_ROWS = 20_000


@dataclass
class PosedSet:
    name: str
    questions: list[Question] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    digest: str = ""


class QuestionMaker:
    """Makes one set's questions. Equal verifiers and equal rows, as DAPO-Math repeats them, are held once."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._verifiers: dict[str, Specs] = {}
        self._contents: dict[bytes, bytes] = {}

    def shared(self, verifiers: Specs) -> Specs:
        return self._verifiers.setdefault(repr(verifiers), verifiers)

    def questions(self, rows: list[tuple[int, bytes | Content, Specs, bytes]]) -> Iterator[Question]:
        distinct = {id(row[2]): row[2] for row in rows}
        shared = {key: self.shared(verifiers) for key, verifiers in distinct.items()}
        name = self._name
        for position, content, verifiers, mark in rows:
            if isinstance(content, bytes):
                content = self._contents.setdefault(content, content)
                yield PackedQuestion.of(f"{name}:{position}", name, content, shared[id(verifiers)], mark)
            else:
                yield Question(f"{name}:{position}", name, *content, shared[id(verifiers)])


def count_rows(source: Source, checker: Checker) -> int | None:
    """About how many rows will be read, if that is cheap to tell. Files over the limits are refused here."""
    if checker.spec.limit or not source.files or is_saved_dataset(Path(source.origin)):
        return None
    counts = [survey(file, checker.columns) for file in source.files]
    total = sum(count or 0 for count in counts)
    if total > limits.MAX_ROWS:
        raise limits.too_many_rows().at(source.origin)
    return None if None in counts else total


def pose_set(name: str, source: Source, checker: Checker, expected: int | None, bad: BadRows) -> PosedSet:
    """Every row passes its verifiers' checks, or goes to `bad` with its file, row and field."""
    posed, maker = PosedSet(name), QuestionMaker(name)
    of_set = maker.shared(checker.of_set)
    skipped, unjudgeable, bad_before = BadRows(), BadRows(), len(bad)
    choices: Counter[tuple[str, ...]] = Counter()
    results = ordered_map(checker.check, _work(source, checker.spec.limit))
    with closing(results), _progress(name, expected) as advance:
        for checked in results:
            posed.questions += maker.questions(checked.rows)
            posed.warnings += [checked.notice] if checked.notice else []
            choices += checked.prompt_choices
            _sort_out(checked, bad, skipped, unjudgeable)
            advance(checked.count)
            if not posed.questions and len(bad) - bad_before >= _HOPELESS_ROWS:
                raise InputError("every row so far is bad", file=source.origin)
    if not posed.questions and len(bad) == bad_before:
        raise (skipped or unjudgeable).error()
    for left_out, kind in ((skipped, "invalid rows"), (unjudgeable, "rows that cannot be judged")):
        if left_out:
            others = f"\n{left_out.summary()}" if len(left_out) > 1 else ""
            posed.warnings.append(
                f"{len(left_out)} {kind} of '{name}' are left out. The first: {left_out.first}{others}"
            )
    is_fixed = of_set and all(spec.name != AUTO for spec in of_set)
    if is_fixed and all(question.verifiers is not of_set for question in posed.questions):
        unused = " and ".join(map(reward_label, of_set))
        posed.warnings.append(
            f"{unused} judges no row of '{name}', since each one's 'verifier' or source names another"
        )
    if len(bad) == bad_before and not checker.is_generated:
        try:
            posed.warnings += set_warnings(name, posed.questions, is_detected=not is_fixed)
        except InputError as error:
            raise error.at(source.origin) from None
    for present_columns, count in choices.items():
        if present_columns[0] not in checker.mapped:
            used, unused = present_columns[:2]
            posed.warnings.append(
                f"{count} rows of '{name}' have both '{used}' and '{unused}'; the prompt is '{used}' alone. "
                f"For the other, set `columns: {{prompt: {unused}}}`"
            )
    return posed


def _sort_out(checked: Checked, bad: BadRows, skipped: BadRows, unjudgeable: BadRows) -> None:
    for found, errors in ((bad, checked.refused), (skipped, checked.skipped), (unjudgeable, checked.unjudgeable)):
        for error in errors:
            found.add(error)


def _work(source: Source, limit: int | None) -> Iterator[Work]:
    taken = 0
    for batch in source.batches:
        count = min(batch.count, limit - taken) if limit else batch.count
        if taken + count > limits.MAX_ROWS:
            raise limits.too_many_rows().at(source.origin)
        yield Work(batch, taken + 1, count)
        taken += count
        if taken == limit:
            return


@contextmanager
def _progress(name: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """A bar on a terminal, for a set that takes more than a second."""
    if not sys.stderr.isatty():
        yield lambda count: None
        return
    from tqdm import tqdm

    width, height = shutil.get_terminal_size()  # tqdm draws nothing where a container's terminal states no size.
    with tqdm(
        None, f"Checking {name}", total, leave=False, ncols=width - 1, nrows=height, unit=" rows", delay=1
    ) as bar:
        yield bar.update


def rows_digest(questions: list[Question]) -> str:
    """The SHA-256 of rows that no single file holds."""
    digest, encode = hashlib.sha256(), json.JSONEncoder(sort_keys=True).encode
    for question in questions:
        digest.update(encode(question.row).encode() + b"\n")
    return digest.hexdigest()
