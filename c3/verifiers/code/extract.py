"""Finds the program in a response."""

from __future__ import annotations

import re
from collections.abc import Sequence

from c3.verifiers.code.fences import Block, find_blocks, outdent
from c3.verifiers.code.python_blocks import choose_python
from c3.verifiers.code.statements import defines, is_python, parse_python, parsed

__all__ = ["defines", "extract_code", "parse_python"]

_MOST_BLOCKS = 64  # so that putting blocks together takes linear time
_PROSE = re.compile(r"^(?:\*\*|>>> |[A-Z][a-z']*+(?:,? [\w`']++){2}|[A-Z][a-z ]++(?::|\.$))", re.MULTILINE)
# What stands for a fence in a response that has none. Code Llama writes the second.
_OTHER_FENCE = re.compile(
    r"^(?:(?:<pre>)?<code>|\[PYTHON\]|(?:``|''')(?:python|cpp))[ \t]*+\n(.*?)(?:\n(?:</code>|\[/PYTHON\]|``$|'''$)|\Z)",
    re.MULTILINE | re.DOTALL,
)
_NEUTRAL_TAGS = ("code", "text", "txt", "plain", "plaintext")
_TAG_LINE = re.compile(r"\A(?i:python3?|cpp|c\+\+)\n(?:Copy(?: code)?\n)?")
_CPP_FUNCTION = re.compile(r"^\w[^\n;(=]*+\([^;{}()]*+\)\s*+(?:const\s*+)?\{", re.MULTILINE)
_CPP_MAIN = re.compile(r"\bmain\s*+\(")
_CPP_READS = re.compile(r"\b(?:cin|scanf|getline|getchar|fread|fgets)\b")


def extract_code(response: str, language: str, names: Sequence[str] = ()) -> str | None:
    """The solution that the response ends on. `names` are what it has to define; without any it is a whole program."""
    response = response.replace("\r\n", "\n")
    blocks = _blocks(response, language)
    unfenced = blocks[0].lead if blocks else response
    usable = [(block, _code(block, language, names)) for block in blocks if block.tag in (language, "")]
    usable = [(block, code) for block, code in usable if code.strip()]
    usable = [(block, code) for place, (block, code) in enumerate(usable) if not (place and block.is_warning)]
    if _is_code(unfenced, language):
        usable.insert(0, (Block("", closed=True), unfenced))
    if not usable:
        texts = [block.code for block in blocks if block.tag in _NEUTRAL_TAGS] or _OTHER_FENCE.findall(response)
        usable = [(Block("", closed=True), text) for text in texts if _is_code(text, language)]
    if len(usable) < 2:
        return usable[0][1] if usable else None
    if len(usable) > _MOST_BLOCKS:  # A response that loops repeats its blocks, which must not push its solution out.
        distinct = {code: (block, code) for block, code in reversed(usable)}
        usable = list(distinct.values())[:_MOST_BLOCKS][::-1]
    chosen = choose_python(usable, names) if language == "python" else _choose_cpp(usable)
    return chosen or max(reversed(usable), key=lambda pair: bool(pair[0].tag))[1]


def _blocks(response: str, language: str) -> list[Block]:
    blocks = find_blocks(response, mind_strings=language == "python")
    # A string that a broken draft never closes would swallow the rest of the response.
    if any(block.holds_fence and parsed(outdent(_without_prose(block))) is None for block in blocks):
        return find_blocks(response, mind_strings=False)
    return blocks


def _code(block: Block, language: str, names: Sequence[str]) -> str:
    code = _TAG_LINE.sub("", _without_prose(block))
    flush = outdent(code)
    # Indented code that defines nothing may be the body of a function that the prompt began.
    return flush if language != "python" or not names or defines(flush, names) else code


def _without_prose(block: Block) -> str:
    """A block that is never closed ends where the prose goes on."""
    code = block.code
    if block.closed or not (prose := _PROSE.search(code)):
        return code
    cut = code[: prose.start()]
    is_cpp = cut.rstrip().endswith(("}", "};")) and ";" in cut and not code.rstrip().endswith(("}", "};"))
    return cut if is_cpp or (not is_python(code) and is_python(cut)) else code


def _is_code(text: str, language: str) -> bool:
    return text.lstrip().startswith("#include") if language == "cpp" else is_python(text)


def _choose_cpp(blocks: Sequence[tuple[Block, str]]) -> str | None:
    """The last block with `main`, or else with a function, behind the blocks that lead up to it from the headers."""
    parts: list[str] = []
    answer, has_main = None, False
    for block, code in blocks:
        is_main = bool(_CPP_MAIN.search(code) and "{" in code)
        is_function = is_main or bool(_CPP_FUNCTION.search(code))
        is_quoted = answer is not None and code.strip() in answer and "#include" not in code
        if is_quoted or (answer and block.is_example and is_main and not _CPP_READS.search(code)):
            continue
        if "#include" in code or block.is_correction:
            parts = []
        if is_function or (block.tag and (parts or "#include" in code)):
            parts.append(code)
        if is_main or (is_function and not has_main):
            answer, has_main = "".join(parts), is_main
            parts = [] if is_main or "#include" not in parts[0] else parts
        elif block.is_correction and block.tag and "#include" in code:
            answer = code
    return answer
