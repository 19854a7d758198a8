"""What a row tells about its right answer, and so about answers that are surely wrong."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from c3.data.names import ANSWER_COLUMNS, PROMPT_COLUMNS
from c3.data.prompts import role_and_content
from c3.data.question import Question
from c3.errors import InputError
from c3.probe.programs import read_coding_row
from c3.verifiers.base import Row, VerifierSpec
from c3.verifiers.choice import ChoiceVerifier
from c3.verifiers.format import FormatVerifier
from c3.verifiers.judge.rubric import read_references
from c3.verifiers.match import aliases, normalised
from c3.verifiers.math.extraction import gold_answer
from c3.verifiers.reasoning_gym.entries import read_entry
from c3.verifiers.registry import BUILT_IN, build_verifier, detect_verifier

SHAPING = ("format", "length", "reward_model")
"""The built-in rewards that know no right answer."""
_TAGGED = "<answer>{}</answer>"
_MARK = re.compile(r"\\boxed|####")
BOXED = "The answer is $\\boxed{{}}$."
_THOUGHT = "<think>\nLet me work it out.\n</think>\n"
# A user's reward does not say how it wants an answer written, so each usual way is tried. The value replaces `{}`.
_VALUE_FORMS = (
    BOXED,
    "\\boxed{{}}",
    "{}",
    "The answer is {}.",
    "Answer: {}",
    "#### {}",
    _TAGGED,
    _THOUGHT + BOXED,
    _THOUGHT + _TAGGED,
    _THOUGHT + "<answer>\\boxed{{}}</answer>",
)
_FENCED = "```LANGUAGE\n{}\n```"
_CODE_FORMS = (_FENCED, "{}", _THOUGHT + _FENCED, f"{_THOUGHT}<answer>\n{_FENCED}\n</answer>")


@dataclass(frozen=True)
class Key:
    forms: tuple[str, ...] = (BOXED,)
    """The ways in which a value may be written as a response."""
    right: str | None = None
    """The right value, or the reference program."""
    wrong: tuple[str, ...] = ()
    """Values beside the right one, or a program that does nothing."""
    solution: str | None = None
    """A whole reference response."""
    language: str | None = None
    """Set for a coding row."""
    sample: str | None = None
    """A program that gives one test's output, whatever its input."""
    shows_sample: bool = False

    def write(self, form: str, value: str) -> str:
        return form.replace("LANGUAGE", self.language or "LANGUAGE").replace("{}", value)


def read_key(question: Question, reference_column: str | None = None, form: str | None = None) -> Key:
    row = question.row
    names = [spec.name for spec in question.verifiers]
    judging = next((spec for spec in question.verifiers if spec.name in BUILT_IN and spec.name not in SHAPING), None)
    kind = judging.name if judging else detect_verifier(row)
    label_keys = [str(spec.options["label_key"]) for spec in question.verifiers if "label_key" in spec.options]
    if kind == "code" and (coding := read_coding_row(row, question.text)):
        key = Key(_CODE_FORMS, coding.reference, (coding.idle,), coding.response, coding.language)
        key = replace(key, sample=coding.sample, shows_sample=coding.shows_sample)
    elif short := _short_key(kind, judging, row, bool(label_keys or reference_column)):
        key = short
    elif kind not in ("ifeval", "modebench") and (judging is None or kind in ("math", "code")):
        is_value = reference_column and not _is_prose(row.get(reference_column))
        column = reference_column if is_value else next(iter(label_keys), None)
        key = _value_key({"answer": row.get(column)} if column and "math" not in names else row)
        if any(spec.options.get("require_box") for spec in question.verifiers) and "\\boxed" not in str(key.solution):
            key = replace(key, solution=None)
    else:
        key = Key()
    if form or all(name in BUILT_IN for name in names):
        key = replace(key, forms=(form or key.forms[0],))
    if not form:
        key = replace(key, forms=(*key.forms, *_in_tags(question, key.forms[0])))
    given = row.get(reference_column) if reference_column else key.solution or _last_turn(row)
    return replace(key, solution=None if given is None else str(given))


def _short_key(kind: str | None, judging: VerifierSpec | None, row: Row, names_column: bool) -> Key | None:
    """For the verifiers of short answers. A user's reward that is told its column reads that instead."""
    if judging is None and (names_column or kind == "choice"):  # It would not know the letters that we pose.
        return None
    try:
        if judging and isinstance(verifier := build_verifier(judging), ChoiceVerifier):
            problem = verifier.problem(row)
            wrong = tuple(label for index, label in enumerate(problem.labels) if index not in problem.right)
            return Key(("Answer: {}", *_VALUE_FORMS), problem.labels[min(problem.right)], wrong[:4])
        if kind == "match":
            right, accepted = (golds := aliases(row))[0], set(map(normalised, golds))
            wrong = tuple(value for value in _beside(right) if normalised(value) not in accepted)
            return Key((_TAGGED, *_VALUE_FORMS), right, wrong)
        if kind == "reasoning_gym":
            # A changed move or digit may give another solution, or one within a scorer's tolerance.
            reference = read_entry(row).reference
            is_plain = reference and re.fullmatch(r"-?\d+|[A-Z]?[a-z]+", reference)
            return Key((_TAGGED, *_VALUE_FORMS), reference, _beside(reference or "") if is_plain else ())
        if kind == "judge" and (references := read_references(row)):
            if len(references[0].split()) > 3:
                return Key(solution=references[0])
            wrong = tuple(value for value in _beside(references[0]) if value not in references)
            return Key(("The answer is {}.", *_VALUE_FORMS), references[0], wrong)
    except InputError:  # Under a user's reward, the row only looks like theirs.
        pass
    return None


def _in_tags(question: Question, form: str) -> Iterator[str]:
    """The form, inside the tags that a `format` reward wants."""
    for spec in question.verifiers:
        if spec.name == "format" and isinstance(verifier := build_verifier(spec), FormatVerifier):
            if names := verifier.form(question.row).tags:
                holder = "answer" if "answer" in names else next((n for n in names[::-1] if n != "think"), None)
                value = form if form != _TAGGED else "{}" if holder == "answer" else "Answer: {}"
                blocks = [f"<{n}>\n{value if n == holder else 'Let me work it out.'}\n</{n}>" for n in names]
                yield "\n".join(blocks if holder else [*blocks, form])


def _is_prose(text: object) -> bool:
    """A whole response that marks no value. With one of its numbers changed, it may still end in the right one."""
    return isinstance(text, str) and len(re.findall(r"[^\W\d]{2,}\s", text)) > 3 and not _MARK.search(text)


def _value_key(row: Row) -> Key:
    label = next((row[column] for column in ANSWER_COLUMNS if row.get(column) is not None), None)
    try:
        right = gold_answer(row)
    except InputError:  # Under a user's reward, it may be any text.
        if isinstance(label, bool):
            return Key(_VALUE_FORMS, str(label), (str(not label),))
        return Key(_VALUE_FORMS, solution=label if isinstance(label, str) and label.strip() else None)
    texts = (text for column in ANSWER_COLUMNS if isinstance(text := row.get(column), str))
    solution = next((text for text in texts if _MARK.search(text)), None)
    return Key(_VALUE_FORMS, right, _beside(right), solution)


def _beside(right: str) -> tuple[str, ...]:
    """Wrong values that a careless comparison takes for this one."""
    if re.fullmatch(r"-?\d{1,30}", right):
        return str(int(right) + 1), str(int(right) - 1), f"{right}1"
    if digit := re.search(r"[1-9]", right) or re.search("0", right):
        return tuple(f"{right[: digit.start()]}{int(digit[0]) + step}{right[digit.end() :]}" for step in (1, 2))
    if letter := re.fullmatch(r"(\W*|\\text\{\(?)([A-Ea-e])(\W*)", right):
        letters = "ABCDE" if letter[2].isupper() else "abcde"
        return tuple(f"{letter[1]}{other}{letter[3]}" for other in letters if other != letter[2])
    opposite = {"yes": "no", "no": "yes", "true": "false", "false": "true"}.get(right.casefold())
    if opposite:
        return (opposite.capitalize() if right[0].isupper() else opposite,)
    return tuple(word for word in ("quartz", "fjord") if word not in right.casefold())


def _last_turn(row: Row) -> str | None:
    """A chat's closing assistant message is its reference answer."""
    chat = next((value for column in PROMPT_COLUMNS if isinstance(value := row.get(column), list) and value), [None])
    role, text = role_and_content(chat[-1]) if isinstance(chat[-1], dict) else (None, None)
    return text if role == "assistant" and isinstance(text, str) and text.strip() else None
