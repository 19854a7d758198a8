"""Puts a Python solution together from a response's blocks, and leaves out its examples, outputs and drafts."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from c3.verifiers.code.fences import Block
from c3.verifiers.code.statements import (
    READS,
    Statement,
    bound_names,
    defines,
    is_python,
    missing_names,
    split_statements,
)

_FEEDS_INPUT = re.compile(r"\bstdin *= *(?:io\.)?StringIO\(\s*(?:[\"']|\w+\))|\bpatch\(|\bsubprocess\.|\bunittest\b")
_SESSION = re.compile(r"^[ \t]*+(?:>>>|\$ |In \[\d*\]:)", re.MULTILINE)
_GOES_ON = re.compile(r"\b(?:then|next|finally|step \d)\b", re.IGNORECASE)

Program = list[Statement]


@dataclass(eq=False)
class _Piece:
    block: Block
    code: str
    statements: Program
    """Empty for broken code, and for the body of a function."""


def choose_python(blocks: Iterable[tuple[Block, str]], names: Sequence[str]) -> str | None:
    """The solution among blocks and their code: what defines `names`, or without names a whole program."""
    pieces: list[_Piece] = []
    seen: set[str] = set()
    for block, code in blocks:
        piece = _Piece(block, code, split_statements(code))
        lines = {line.partition("#")[0].strip() for line in code.split("\n")} - {"", "...", "pass"}
        if _counts(piece, names, repeats=lines <= seen):
            pieces.append(piece)
            seen |= lines
    if not pieces:
        return None
    return _functions(pieces, names) if names else _program(pieces)


def _counts(piece: _Piece, names: Sequence[str], repeats: bool) -> bool:
    """False for output, for sessions, and for lines that an explanation quotes."""
    block, code, statements = piece.block, piece.code, piece.statements
    if not statements:
        if _SESSION.match(code.lstrip()):
            return False
        is_attempt = defines(code, names) if names else bool(READS.search(code))
        if block.is_correction and (is_attempt or (block.tag and "(" in code and not names)):
            return True  # It replaces what it corrects, even if it is broken.
        return not repeats and (is_python(code) or (is_attempt and bool(block.tag) and block.closed))
    if not is_python(code):
        return False
    if block.is_correction or not repeats:
        return True
    if names:
        return any(one.name in names and "return" in one.text and "..." not in one.text for one in statements)
    return _prints(statements) and _reads(statements) and not missing_names(statements)


def _functions(pieces: list[_Piece], names: Sequence[str]) -> str:
    """The last definition of each name, with what those need from other blocks."""
    # Tests have variables too, and an example that assigns one is no solution.
    wanted = {one.name for piece in pieces for one in piece.statements if one.name in names and one.name} or set(names)
    last: dict[str, _Piece] = {}
    texts: set[str] = set()
    for piece in pieces:
        if not piece.statements:
            last |= {name: piece for name in wanted if defines(piece.code, [name])}
        for one in piece.statements:
            is_new = not (piece.block.is_example and one.text in texts) and _is_attempt(one, piece.block)
            last |= {name: piece for name in one.binds & wanted if name not in last or is_new}
            texts.add(one.text)
    if not last:
        return next((piece for piece in reversed(pieces) if not piece.statements), pieces[-1]).code
    place = max(map(pieces.index, last.values()))
    program = pieces[place].statements
    if not program:
        return pieces[place].code
    for piece in pieces[place + 1 :]:
        program = program if piece.block.is_example else _patched(program, piece.statements)
    # A name takes its meaning from the nearest block before the solution, or else from one after it.
    spare = [
        [one for one in piece.statements if one.is_quiet and (one.is_definition or not one.uses & wanted)]
        for piece in (*pieces[place + 1 :], *pieces[:place])
    ]
    return _text(_completed(program, spare, last), pieces)


def _is_attempt(statement: Statement, block: Block) -> bool:
    """Whether it defines its name anew. An example binds it too: by `from solution import f`, or by `f = f(3)`."""
    if statement.name or block.is_correction:
        return block.is_correction or not statement.is_stub
    is_assignment = defines(statement.text, statement.binds) and not block.is_example
    return is_assignment and (
        "lambda" in statement.text or bool(statement.uses and not statement.uses & statement.binds)
    )


def _program(pieces: list[_Piece]) -> str:
    """The last program that prints, in one block or in several."""
    program: Program = []
    answer: Program | str = pieces[-1].code
    for piece in pieces:
        if piece.statements:
            program = _continued(program, piece)
            answer = program if _prints(program) else answer
        elif piece.block.is_correction or not is_python(piece.code):
            program, answer = [], piece.code
    if isinstance(answer, str):
        return answer
    spare = [[one for one in piece.statements if one.is_quiet] for piece in pieces]
    return _text(_completed(answer, spare), pieces)


def _continued(program: Program, piece: _Piece) -> Program:
    """The program once this block is taken into account."""
    own, block = piece.statements, piece.block
    missing = missing_names(own)
    uses_variables = bool(missing & bound_names(one for one in program if not one.is_definition))
    reads = _reads(own) and not _FEEDS_INPUT.search(piece.code)
    writes = any(one.writes for one in own)
    is_finished = _prints(program)
    if is_finished and block.is_example and _reads(program) and (missing or not reads):
        return program
    if reads and _prints(own) and not uses_variables:
        return own
    if not is_finished:
        return [*program, *own]
    if not _runs(own) and (patched := _patched(program, own)) != program:
        return patched
    if reads:
        return own
    if not writes:
        return program
    if block.is_correction:
        return [*(one for one in program if uses_variables and (one.is_definition or not one.writes)), *own]
    if uses_variables:
        return [*program, *own] if _GOES_ON.search(block.lead) else program
    return program if _reads(program) or block.is_example or not _prints(own) else own


def _reads(program: Program) -> bool:
    return any(one.reads for one in program)


def _runs(program: Program) -> bool:
    """Whether it does more than define things."""
    active = {one.name for one in program if one.name}
    return any(not one.is_definition and (not one.is_quiet or one.uses & active) for one in program)


def _prints(program: Program) -> bool:
    """Whether it prints when it is run, itself or through a function of its own."""
    functions = {one.name for one in program if one.name}
    has_writer = any(one.name and one.writes for one in program)
    return any(not one.is_definition and (one.writes or (has_writer and one.uses & functions)) for one in program)


def _patched(program: Program, later: Program) -> Program:
    """The program with the functions and classes that a later block writes anew."""
    anew = {one.name: one for one in later if one.name and not one.is_stub}
    return [anew.get(one.name or "", one) for one in program]


def _completed(program: Program, blocks: list[Program], also: Iterable[str] = ()) -> Program:
    """The program behind the statements that define what it lacks. Each name comes from the last block that has it."""
    sources: dict[str, Program] = {}
    for statements in blocks:
        bound, touching = bound_names(statements), defaultdict(list)
        functions = {one.name for one in statements}
        for one in statements:
            changed = set() if one.is_definition else (one.uses & bound) - functions
            for name in one.binds | changed:
                touching[name].append(one)
        sources |= touching
    known = bound_names(program)
    lacking = list((missing_names(program) | set(also)) - known)
    lacking += ["*"] if lacking else []
    known.update(lacking)
    needed: set[Statement] = set()
    while lacking:
        for one in set(sources.get(lacking.pop(), ())) - needed:
            needed.add(one)
            lacking += one.uses - known
            known |= one.uses
    needed -= set(program)
    return [*(one for statements in blocks for one in statements if one in needed), *program]


def _text(program: Program, pieces: list[_Piece]) -> str:
    """A solution that is one block stays as it was written."""
    whole = next((piece.code for piece in pieces if piece.statements == program), None)
    return whole or "".join(
        sorted((one.text for one in program), key=lambda text: not text.startswith("from __future"))
    )
