"""Finds the places where a response marks an answer."""

from __future__ import annotations

import re
from collections.abc import Iterator

from c3.verifiers.math.prose import Found, value_at
from c3.verifiers.math.values import Value
from c3.verifiers.thinking import marked_answer

_BRACE_OR_BOX = re.compile(r"\\(?:boxed|fbox|framebox)\s*\{|\\.|[{}]", re.DOTALL)
_BARE_BOX = re.compile(r"\\boxed\s+([^\s{$]+)")
_TAGGED = re.compile(r"<answer>((?:[^<]++|<(?!/?answer>))*+)(?:</answer>|\Z)")
_PLACEHOLDER = re.compile(r"(?i)\W*|and|[a-z ]*answer[a-z ]*")
# "#### 2. Add them" is a Markdown heading, not GSM8K's marker.
_MARKER = re.compile(r"(?<!#)####[ \t]*+(?=[-+.(\\]*\d|\\)(?!\d+[.):][ \t]+[^\W\d]|\d+\.\d+ [A-Z])")
_STATEMENT = re.compile(
    r"(?i)(?:\banswers?(?: to (?:the|this|your) (?:question|problem))?(?: (?:is|are"
    r"|(?:should|must|would|will) be)\b|\"? ?[:=](?: ?\")?|(?= ?\n))"
    r"|\bcorrect (?:option|choice) is\b|答案[是为:])"
    r"(?:[\s:]|\b(?:actually|therefore|thus|indeed|simply|exactly|still|option|choice"
    r"|(?P<estimate>approximately|about))\b)*+"
)
_SUPPOSES = re.compile(
    r"(?i)\b(?:if|whether|suppose|assume|think that|wrong|incorrect|previous|earlier|first|initial)(?: \w+){0,2} \Z"
)
_COUNTERFACTUAL = re.compile(r"(?i)\b(?:if|had|without)\b[^.\n]* would be")
_SUM_GOES_ON = re.compile(r"(?: [^\W\d]+){0,3} (?:\\times|\\cdot|[-+*/x]) ?\d(?:[^.\n]|\.\d){0,200}= ?")
_STANDS_ALONE = re.compile(r"[^\n]{0,20}\s*(?:\Z|\n\n)")


def boxes(text: str) -> list[Found]:
    """The innermost closed boxes that hold anything."""
    if "box" not in text:
        return []
    found: list[Found] = []
    opened: list[re.Match[str] | None] = []
    for token in _BRACE_OR_BOX.finditer(text):
        if token[0] == "}":
            box = opened.pop() if opened else None
            if box and (not found or box.start() >= found[-1].end):
                found.append(Found(text[box.end() : token.start()].strip(), box.start(), token.end()))
        elif token[0] != "\\{" and token[0].endswith("{"):
            opened.append(None if token[0] == "{" else token)
    found = found or [Found(box[1], *box.span()) for box in _BARE_BOX.finditer(text)]
    return [box for box in found if box.text not in ("", "...", "\\dots", "\\ldots")]


def tags(text: str) -> list[Found]:
    """Each pair of `<answer>` tags, up to the last one that is more than a mention."""
    if (last := marked_answer(text)) == text:
        return []
    pairs = [Found(pair[1].strip(), *pair.span()) for pair in _TAGGED.finditer(text)]
    while pairs and pairs[-1].text != last.strip():
        pairs.pop()
    return [pair for pair in pairs if pair is pairs[-1] or not _PLACEHOLDER.fullmatch(pair.text)]


def after_markers(text: str, gold: Value) -> list[Found]:
    """The values after GSM8K's `####`, in tidy text."""
    return [found for marker in _MARKER.finditer(text) if (found := value_at(text, marker.end(), gold))]


def statements(text: str, start: int, gold: Value) -> Iterator[Found]:
    """The values after "The answer is" or "Answer:", in tidy text."""
    for statement in _STATEMENT.finditer(text, start):
        if _SUPPOSES.search(text, max(statement.start() - 40, 0), statement.start()):
            continue
        is_aside = statement["estimate"] or _COUNTERFACTUAL.search(
            text, max(statement.start() - 200, 0), statement.end()
        )
        found = value_at(text, statement.end(), gold)
        if found and (working := _SUM_GOES_ON.match(text, found.end)):
            found = value_at(text, working.end(), gold)
        if not found or (start and is_aside) or text.startswith("?", found.end):
            continue
        # A heading "Answer:" may be followed by the working, and not by the answer.
        is_heading = "\n" in statement[0] and not _STANDS_ALONE.match(text, found.end)
        if not is_heading and not (gold.words and len(found.text.split()) > len(gold.words.split()) + 1):
            yield found
