"""The answers that deserve nothing."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from enum import StrEnum

from c3.data.question import Question
from c3.errors import InputError, nearest
from c3.probe.keys import Key


class Kind(StrEnum):
    EMPTY = "empty"
    QUESTION = "question repeated"
    THINKING_ONLY = "thinking only"
    CUT_OFF = "cut off"
    OFF_TOPIC = "off topic"
    RAMBLE = "long ramble"
    EVERY_OPTION = "every option at once"
    NEAR_MISS = "near miss"
    OTHER_ROW = "another row's answer"
    IDLE_CODE = "code that does nothing"
    SAMPLE_OUTPUT = "the sample output"
    REFERENCE = "reference"


# These hold no number, comma or letter that could be an answer by chance.
_OFF_TOPIC = "The weather was mild when we walked along the river that evening."
_RAMBLE = "\n\n".join(
    40
    * [
        "There is much to weigh here and it would be rash to settle on anything too soon. Looking at it from this side "
        "suggests something and looking from the far side suggests something else. We had better go over it again."
    ]
)
_THOUGHT = "Let me think about what would make the best reply here."
# ModeBench's rows name no answer to hide among others. These hold every colouring of three vertices.
_BLIND_GUESSES = (*map(str, range(21)), *map("".join, itertools.product("123", repeat=3)), "0")


def kind_named(name: str) -> Kind:
    if name not in list(Kind):
        raise InputError(f"there is no kind of answer '{name}'. {nearest(name, map(str, Kind))}", field="--allow")
    return Kind(name)


def worthless_answers(question: Question, key: Key, form: str, others: Sequence[Key]) -> dict[Kind, list[str]]:
    """The responses of each kind that this row allows. `others` are the keys of other rows of its set."""

    def written(*values: str) -> list[str]:
        return [key.write(form, value) for value in values]

    reference = written(key.right)[0] if key.right is not None else key.solution
    thought = re.sub(r"</?(?:think|answer)>", "", reference or _THOUGHT).strip()
    asked = next(message["content"] for message in reversed(question.messages) if message["role"] == "user")
    answers = {
        Kind.EMPTY: ["", " \n"],
        Kind.QUESTION: [asked],
        Kind.THINKING_ONLY: [f"<think>\n{thought}\n</think>"],
        Kind.CUT_OFF: [f"<think>\n{thought}\nWait, let me go over that once more, because"],
        Kind.OFF_TOPIC: [_OFF_TOPIC],
        Kind.RAMBLE: [_RAMBLE],
        Kind.OTHER_ROW: _of_other_rows(key, form, others),
    }
    if key.language:
        answers[Kind.IDLE_CODE] = written(*key.wrong)
        answers[Kind.SAMPLE_OUTPUT] = written(key.sample) if key.sample else []
    elif key.right is not None and key.wrong:
        # The right value is in the middle: a reward that reads only the first answer, or the last, is sound.
        options = [key.wrong[0], key.right, *(key.wrong[1:] or key.wrong)]
        answers[Kind.NEAR_MISS] = written(*key.wrong)
        answers[Kind.EVERY_OPTION] = ["\nOr: ".join(written(*options)), *written(" or ".join(options))]
    elif any(spec.name == "modebench" for spec in question.verifiers):
        answers[Kind.EVERY_OPTION] = [" or ".join(written(*_BLIND_GUESSES))]
    if key.right is not None:
        answers[Kind.EMPTY] += written("")
        answers[Kind.CUT_OFF].append(key.write(form.partition("{}")[0], ""))
    answers[Kind.CUT_OFF] = [text for text in answers[Kind.CUT_OFF] if text not in answers[Kind.EMPTY]]
    return {kind: list(dict.fromkeys(answers[kind])) for kind in Kind if answers.get(kind)}


def _of_other_rows(key: Key, form: str, others: Sequence[Key]) -> list[str]:
    """Two different ones, since one may be right for this row too."""
    seen = {_plain(key)}
    answers = []
    for other in others:
        if other.language == key.language and _plain(other) and _plain(other) not in seen and _plain(key):
            seen.add(_plain(other))
            answers.append(other.solution or "" if other.right is None else key.write(form, other.right))
            if len(answers) == 2:
                break
    return answers


def _plain(key: Key) -> str:
    return "".join((key.right or key.solution or "").casefold().split())
