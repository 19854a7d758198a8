"""Decodes the cells in which published sets keep their tests. Nothing in a cell is ever run."""

from __future__ import annotations

import ast
import base64
import json
import pickletools
import zlib
from decimal import Decimal

from c3.errors import InputError
from c3.verifiers.code.statements import parse_expression

MAX_INFLATED_BYTES = 256 * 2**20
_LONGEST_LITERAL = 8 * 2**20  # Its syntax tree is a hundred times as large.
_TEXT_OPCODES = ("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8")
_IDLE_OPCODES = ("PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP")


def load_json(text: str) -> object:
    """Like `json.loads`, but with integers of any length, which APPS has."""
    try:
        return json.loads(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        return json.loads(text, parse_int=lambda digits: int(Decimal(digits)))


def decoded(cell: object, field: str) -> object:
    """The value in a cell, which may be JSON text, that text encoded again, or a Python literal as pandas writes."""
    for _ in range(2):
        if isinstance(cell, str):
            cell = _parse(cell, field) if cell.strip() else None
    return cell


def unpacked(cell: object, field: str) -> object:
    """LiveCodeBench's private tests: JSON text, or base64 of zlib of a pickle of that text."""
    if not isinstance(cell, str) or cell.lstrip()[:1] in ("", "[", "{", '"'):
        return decoded(cell, field)
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(base64.b64decode(cell), MAX_INFLATED_BYTES + 1)
    except (ValueError, zlib.error) as error:
        raise InputError(f"it is neither JSON nor base64 of zlib: {error}", field=field) from None
    if len(content) > MAX_INFLATED_BYTES:
        raise InputError(f"it inflates to more than {MAX_INFLATED_BYTES >> 20} MB, which is the limit", field=field)
    if not inflater.eof:
        raise InputError("the compressed tests are cut short", field=field)
    return decoded(_pickled_text(content, field), field)


def _pickled_text(content: bytes, field: str) -> str:
    """Lists the pickle's instructions and follows none of them."""
    texts: list[str] = []
    try:
        for opcode, argument, _ in pickletools.genops(content):
            if opcode.name in _TEXT_OPCODES and not texts:
                texts.append(str(argument))
            elif opcode.name not in _IDLE_OPCODES:
                raise ValueError(f"it has the instruction {opcode.name}")
        if not texts:
            raise ValueError("it is empty")
    except (ValueError, OverflowError) as error:
        raise InputError(f"the pickle must hold one text, as pickles are never run; {error}", field=field) from None
    return texts[0]


def _parse(text: str, field: str) -> object:
    try:
        return load_json(text)
    except (ValueError, RecursionError) as error:
        refusal = InputError(f"not valid JSON: {error}", field=field)
    if len(text) > _LONGEST_LITERAL:
        raise refusal
    try:
        return ast.literal_eval(parse_expression(text.strip()))
    except (SyntaxError, ValueError, TypeError, RecursionError):
        raise refusal from None
