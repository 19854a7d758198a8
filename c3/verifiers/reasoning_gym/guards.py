"""Decides the answers that reasoning-gym's scorers cannot be trusted with. docs/short-answers.md lists the reasons."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from fractions import Fraction

Metadata = Mapping[str, object]

ALGEBRA = frozenset({"simple_integration", "intermediate_integration", "polynomial_multiplication"})
"""Their scorers run the answer as SymPy code, where a call could do the work or forge a score."""
_FUNCTIONS = frozenset(
    "exp log ln sqrt cbrt abs Abs pi sin cos tan cot sec csc asin acos atan acot asec acsc "
    "sinh cosh tanh asinh acosh atanh".split()
)
_ALGEBRA_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?![\w.])|([A-Za-z]+)(?![\w.])|[-+*/() ]")
_NUMBER = re.compile(r"-?\d+(?:,\d{3})*(?:\.\d+)?")
_NO_VALUE = re.compile(r"(?i)(?<![a-z])(?:or|nan|inf|infinity)[ij]?(?![a-z])")
_OPERATORS: dict[type[ast.AST], Callable[[Fraction, Fraction], Fraction]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
# In these, "or" and "nan" may be words of the answer.
_WORDS = frozenset({"group_anagrams", "palindrome_generation", "palindrome_partitioning", "word_ladder", "codeio"})
# Their scorers stop reading where the gold answer ends, so a second guess could follow the first.
_READS_FIRST_NUMBERS = frozenset({"advanced_geometry", "fraction_simplification", "time_intervals"})
_READS_FIRST_LETTERS = frozenset({"letter_jumble", "spell_backward", "word_sorting"})


def decided(name: str, answer: str, gold: str | None, metadata: Metadata) -> bool | None:
    """Whether the answer is right, or None to ask the generator's scorer."""
    if restates(name, answer, metadata) or (name in ALGEBRA and answer != gold and not _is_formula(answer)):
        return False
    if answer == gold:
        return True
    if name in ("countdown", "puzzle24"):
        return _makes(answer, metadata.get("numbers"), metadata.get("target", 24))
    if gold is None:
        return None
    if name not in _WORDS and _NO_VALUE.search(answer) and not _NO_VALUE.search(gold):
        return False
    if name == "game_of_life_halting":
        return answer.casefold() == gold.casefold()
    if name in ("arc_agi", "rearc"):
        return [line.split() for line in answer.splitlines()] == [line.split() for line in gold.splitlines()]
    if name == "gsm_symbolic":
        return _numbers(answer) == _numbers(gold)
    if name == "number_sorting" and _numbers(answer.replace(",", ", ")) != _numbers(gold):
        return False
    if name in _READS_FIRST_NUMBERS and len(_numbers(answer)) > len(_numbers(gold)) + (gold.count(":") == 1):
        return False
    if name in _READS_FIRST_LETTERS and len("".join(answer.split())) > len("".join(gold.split())):
        return False
    return None


def restates(name: str, answer: str, metadata: Metadata) -> bool:
    """Whether the answer is a premise, or an integral that is not worked out. Some gold answers are."""
    if name == "propositional_logic" and isinstance(premises := metadata.get("premises"), list):
        return _bare(answer) in map(_bare, map(str, premises))
    return name in ALGEBRA and "Integral" in answer


def _bare(formula: str) -> str:
    return re.sub(r"[\s()]", "", formula)


def _numbers(text: str) -> list[Decimal]:
    return [Decimal(number.replace(",", "")) for number in _NUMBER.findall(text)]


def _is_formula(answer: str) -> bool:
    """It has only numbers, letters, arithmetic and elementary functions: no string, attribute or other name."""
    position = 0
    while token := _ALGEBRA_TOKEN.match(answer, position):
        if token[1] and len(token[1]) > 1 and token[1] not in _FUNCTIONS:
            return False
        position = token.end()
    return position == len(answer)


def _makes(answer: str, numbers: object, target: object) -> bool:
    """Whether the four operations, on exactly these numbers, give the target. The answer may end in "= target"."""
    formula = answer.translate({ord("\u00d7"): "*", ord("\u00f7"): "/", ord("\u2212"): "-"})
    formula = re.sub(rf"= ?{re.escape(str(target).removesuffix('.0'))}\Z", "", formula).strip()
    if not re.fullmatch(r"[-+*/() 0-9]{1,300}", formula) or not isinstance(numbers, list):
        return False
    if sorted(map(int, re.findall(r"\d+", formula))) != sorted(numbers) or re.search(r"[\d)] *\(", formula):
        return False
    try:
        return _value(ast.parse(formula, mode="eval").body) == target
    except (SyntaxError, ValueError, ZeroDivisionError):
        return False


def _value(node: ast.expr) -> Fraction:
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        return Fraction(node.value)
    if isinstance(node, ast.UnaryOp):
        return -_value(node.operand) if isinstance(node.op, ast.USub) else _value(node.operand)
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError("not one of the four operations")
