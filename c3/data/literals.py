"""Reads the lists and mappings that pandas writes to a table's cells, as Python and NumPy print them."""

from __future__ import annotations

import ast
import json
import re
import warnings

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# NumPy puts no commas between items, so Python would read its ['a' 'b'] as ['ab'].
_NUMPY = re.compile(
    rf"""({_STRING}|[}}\])]|\bNone\b)(\s++(?=['"{{\[]|None\b|array\())?|\barray(?=\()|,\s*+dtype=[^)]*""", re.DOTALL
)


def python_literal(text: str) -> list[object] | dict[str, object] | None:
    """None if the text is no list or mapping of JSON's values, as when NumPy has cut it short with dots."""
    literal = _NUMPY.sub(lambda piece: (piece[1] or "") + ("," if piece[2] else ""), text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            value = json.loads(json.dumps(ast.literal_eval(literal)))
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return None
    return value if isinstance(value, list | dict) else None
