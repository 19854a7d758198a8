"""Splits a response into fenced blocks, as models write them rather than as Markdown defines them."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from c3.verifiers.code.problem import LANGUAGE_NAMES

_FENCE = re.compile(r"`{3,}|~{3,}")
_MARKERS = re.compile(r"(?:[ \t>]|[-*+] |\d{1,3}[.)] )*+")
_TAG = re.compile(r"[ \t]*+\{?\.?(?:language-)?([\w+#.-]*+)")
# What may follow a tag without being code: a version, a file's name, attributes.
_ATTRIBUTES = re.compile(r"""[ \t]*+(?:$|[{}:,\[(]|[\d.]+$|[\w/-]+\.(?:py|cpp)$|\w+=["'{]|(?i:copy|showLineNumbers))""")
_ALIASES = {
    "python": re.compile(r"(?:i?python|py|pypy)[\d.]*|.+\.py"),
    "cpp": re.compile(r"(?:c\+\+|cpp|g\+\+|gnu\+\+)\d*|.+\.(?:cpp|cc)"),
}
_STRING_OR_COMMENT = re.compile(r"""\\.|\"{3}|'{3}|["'#]""")
_LEAD = 300
_EXAMPLE = re.compile(
    r"\b(?:examples?|usage|samples?|tests?|testing|demo\w*|check|verify|try it|outputs|prints|instance|e\.g)\b", re.I
)
_CORRECTION = re.compile(
    r"\b(?:final (?:answer|program|code|solution|version)|correct(?:ed|ion)|fix(?:ed)?|instead|ignore|disregard|wrong"
    r"|mistake|bug|oops|sorry|replace|revised|updated|scratch that|second thought|rewrit\w+)\b",
    re.I,
)
_WARNING = re.compile(
    r"\b(?:(?:do not|don't|never) (?:write|use|do)|avoid (?:this|writing)|common (?:mistake|error|bug)"
    r"|(?:wrong|incorrect|bad|buggy) (?:version|way|example|attempt)(?: would be| is)?:)",
    re.I,
)
_REMEDY = re.compile(r"\b(?:instead|fix\w*|correct(?:ed)?|here is|here's|avoids|so|we|that)\b", re.I)
_DOUBT = re.compile(r"\b(?:actually|wait)\b", re.I)  # "Wait, let me check" takes nothing back.


@dataclass
class Block:
    tag: str
    """A key of `LANGUAGE_NAMES`, any other word, or nothing."""
    lead: str = ""
    """The prose since the last block."""
    fence: str = "`"
    indent: int = 0
    quote_depth: int = 0
    lines: list[str] = field(default_factory=list)
    closed: bool = False
    holds_fence: bool = False
    """Whether a fence was taken to be part of one of its strings."""

    @property
    def code(self) -> str:
        return outdent("\n".join(self.lines) + "\n", self.indent)

    @property
    def is_example(self) -> bool:
        """Whether the prose brings it in as an example or a test."""
        return bool(_EXAMPLE.search(self._last_sentence)) and not _CORRECTION.search(self._last_sentence)

    @property
    def is_correction(self) -> bool:
        """Whether the prose takes back what came before it."""
        lead = self.lead[-_LEAD:]
        return bool(_CORRECTION.search(lead) or _DOUBT.search(lead)) and not self.is_example

    @property
    def is_warning(self) -> bool:
        """Whether the prose shows it as what not to write."""
        return bool(_WARNING.search(self._last_sentence)) and not _REMEDY.search(self._last_sentence)

    @property
    def _last_sentence(self) -> str:
        return re.split(r"[.!?]\s|\n", self.lead[-_LEAD:].strip())[-1]


def outdent(code: str, most: int | None = None) -> str:
    """The code without the indentation of its first line, or at most that many characters of it."""
    lines = code.split("\n")
    first = next((line for line in lines if line.strip()), "")
    margin = first[: len(first) - len(first.lstrip(" \t"))][:most]
    return "\n".join(line.removeprefix(margin) for line in lines) if margin else code


def find_blocks(response: str, *, mind_strings: bool) -> list[Block]:
    """With `mind_strings`, a fence inside a triple-quoted string is part of that string."""
    blocks: list[Block] = []
    prose: list[str] = []
    block, quote = None, ""
    for line in response.split("\n"):
        if block is None:
            if opened := _opening(line, prose):
                blocks.append(opened)
                block, quote, prose = None if opened.closed else opened, "", []
            else:
                prose.append(line)
            continue
        if block.quote_depth:
            line = _unquoted(line, block.quote_depth)
        was_in_string = bool(quote)
        quote = _open_quote(line, quote) if mind_strings and block.tag in ("python", "") else ""
        text = line.strip()
        if not _FENCE.search(line):
            block.lines.append(line)
        elif quote or (was_in_string and not text.endswith("```")):
            block.lines.append(line)
            block.holds_fence = True
        elif reopened := _reopening(line):
            blocks.append(reopened)
            block = reopened
        elif text.startswith(3 * block.fence):
            block.closed, block, prose = True, None, [text.lstrip("`~")]
        elif text.endswith("```") and block.fence == "`" and text.count("```") == 1:
            block.lines.append(line.rstrip().rstrip("`"))
            block.closed, block = True, None
        else:
            block.lines.append(line)
    return blocks


def _opening(line: str, prose: list[str]) -> Block | None:
    """The block that starts on this line. It may also end there."""
    fence = _FENCE.search(line)
    if fence is None:
        return None
    before, after = line[: fence.start()], line[fence.end() :].rstrip()
    starts_line = bool(_MARKERS.fullmatch(before))
    if fence[0][0] == "~" and not starts_line:
        return None
    after, closing, _ = after.partition(fence[0][:3])
    word = _TAG.match(after)
    assert word
    tag, rest = _language(word[1].lower()), after[word.end() :]
    is_known = tag in LANGUAGE_NAMES
    if closing:
        lines = [rest.strip()] if is_known else [after.strip()]
        if not (is_known or starts_line):
            return None
        tag = tag if is_known else ""
    elif not rest or ((is_known or starts_line) and _ATTRIBUTES.match(rest)):
        lines = []
    elif starts_line:
        lines = [rest.strip()] if is_known and re.search(r"[(=]|import |#include", rest) else []
    else:
        return None  # The prose speaks of a fence.
    margin = before if starts_line else before[: len(before) - len(before.lstrip())]
    indent = len(margin.rpartition("> ")[2].lstrip(">"))
    return Block(tag, "\n".join([*prose, before]), fence[0][0], indent, margin.count(">"), lines, bool(closing))


def _reopening(line: str) -> Block | None:
    """A tagged fence cannot close a block, so the model left that one open and starts another."""
    block = _opening(line, [])
    if block is None or block.closed or block.lines or not block.tag or line.lstrip().startswith(("#", "//")):
        return None
    is_bare_tag = line.strip().lstrip("`~") == block.tag
    return block if block.tag in LANGUAGE_NAMES or is_bare_tag else None


def _language(word: str) -> str:
    known = (name for name, names in LANGUAGE_NAMES.items() if word in names or _ALIASES[name].fullmatch(word))
    return next(known, word if word.strip(".-") else "")


def _unquoted(line: str, depth: int) -> str:
    """A line of a block quote, without its marks."""
    marks = re.match(rf"(?:[ \t]*+> ?){{0,{depth}}}", line)
    return line[marks.end() :] if marks else line


def _open_quote(line: str, quote: str) -> str:
    """The triple quote that is open after this line of Python, given the one that was open before it."""
    for token in _STRING_OR_COMMENT.findall(line):
        if quote:
            quote = "" if token.startswith(quote) else quote
        elif token == "#":
            break
        elif token[0] != "\\":
            quote = token
    return quote if len(quote) == 3 else ""
