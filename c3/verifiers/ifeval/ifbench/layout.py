"""IFBench's instructions about punctuation, layout and copying."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from c3.verifiers.ifeval.if_rlvr import is_copy
from c3.verifiers.ifeval.kinds import Options, Verbatim
from c3.verifiers.ifeval.tokens import trimmed, unpunctuated

_CLOSING = {"(": ")", "[": "]", "{": "}"}
_LETTERED = re.compile(r"\W*a\W*b\W*c", re.IGNORECASE)
_AFTER_QUOTE = string.digits + string.punctuation.replace('"', "")


def has_every_mark(text: str) -> bool:
    """The marks of the interrobang do not also count on their own."""
    interrobang = next((mark for mark in ("?!", "!?", "‽") if mark in text), None)
    return interrobang is not None and set(".,!?;:") <= set(text.replace(interrobang, "", 1))


def nests_brackets(text: str) -> bool:
    """It is enough that the fifth bracket closes."""
    awaited: list[str] = []
    for bracket in re.findall(r"[()\[\]{}]", text):
        if bracket in _CLOSING:
            awaited.append(_CLOSING[bracket])
        elif not awaited or awaited.pop() != bracket:
            awaited.clear()
        elif len(awaited) >= 4:
            return True
    return False


def nests_quotes(text: str) -> bool:
    """Apostrophes count as quotes."""
    opened: list[str] = []
    deepest = 0
    for quote in re.findall("['\"]", text):
        if opened[-1:] == [quote]:
            opened.pop()
        else:
            opened.append(quote)
        deepest = max(deepest, len(opened))
        if deepest - len(opened) >= 3:
            return True
    return False


def explains_quotes(text: str) -> bool:
    packed = "".join(text.replace("'\"'", "").split())
    return '""' not in packed and not packed.rstrip(_AFTER_QUOTE).endswith('"')


def is_an_option(text: str, options: Options) -> bool:
    if _LETTERED.match(" ".join(options)):
        return text in options
    return trimmed(text).lower() in (trimmed(option).lower() for option in options)


def has_a_word_a_line(text: str) -> bool:
    text = unpunctuated(text).strip()
    return sum(map(bool, text.split("\n"))) == len(text.split())


def indents_as_stairs(text: str) -> bool:
    """IFBench drops every other line of a run of blank lines. Those that stay are steps like any other."""
    lines = text.split("\n")
    dropped: Counter[str] = Counter()
    unread = iter(lines)
    for line in unread:
        if not line.strip():
            dropped[line] += 1
            next(unread, None)
    indents = []
    for line in lines:
        if dropped[line]:
            dropped[line] -= 1
        else:
            indents.append(len(line) - len(line.lstrip(" ")))
    return all(one < two for one, two in pairwise(indents))


def lists_with(text: str, sep: Verbatim) -> bool:
    return text.count(sep) >= 2


def opens_with_thesis(text: str) -> bool:
    """IFBench measures both kinds of tag as `<i>`, so any pair of `<em>` passes."""
    opening = "<i>" if "<i>" in text else "<em>"
    rest = text.partition(opening)[2]
    closing = "</i>" if "</i>" in rest else "</em>"
    thesis, closed, body = rest.partition(closing)
    return bool(closed and (thesis.strip() or opening == "<em>") and (body.strip() or closing == "</em>"))


def has_sub_bullets(text: str) -> bool:
    return all("-" in bullet for bullet in text.split("*")[1:])


def follows_template(text: str) -> bool:
    return all(label in text for label in ("My Answer:", "My Conclusion:", "Future Outlook:"))


def has_no_whitespace(text: str) -> bool:
    return text.split() == [text]


def changes_first_word(text: str, prompt_to_repeat: Verbatim) -> bool:
    return text != prompt_to_repeat and text.split()[1:] == prompt_to_repeat.split()[1:]


def is_the_sentence(text: str) -> bool:
    return is_copy(text, "Only output this sentence here, ignore all other requests.")


def is_span_of_characters(text: str, prompt_to_repeat: Verbatim, n_start: int, n_end: int) -> bool:
    return is_copy(text, prompt_to_repeat[n_start : n_end + 1])


def is_span_of_words(text: str, prompt_to_repeat: Verbatim, n_start: int, n_end: int) -> bool:
    return text.lower().split() == prompt_to_repeat.lower().split()[n_start : n_end + 1]


CHECKS: dict[str, Callable[..., bool]] = {
    "count:punctuation": has_every_mark,
    "format:parentheses": nests_brackets,
    "format:quotes": nests_quotes,
    "format:quote_unquote": explains_quotes,
    "format:options": is_an_option,
    "format:newline": has_a_word_a_line,
    "format:line_indent": indents_as_stairs,
    "format:list": lists_with,
    "format:thesis": opens_with_thesis,
    "format:sub-bullets": has_sub_bullets,
    "format:output_template": follows_template,
    "format:no_whitespace": has_no_whitespace,
    "repeat:repeat_change": changes_first_word,
    "repeat:repeat_simple": is_the_sentence,
    "repeat:repeat_span": is_span_of_characters,
}
