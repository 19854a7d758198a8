"""Tells whether an answer has the value of the gold one."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction

from c3.verifiers.math import symbolic
from c3.verifiers.math.notation import NUMERAL, compact, split_outside_brackets
from c3.verifiers.math.numerals import SCALES, is_rounding, read_number
from c3.verifiers.math.units import WITH_JOINED_UNIT, unit_named
from c3.verifiers.math.values import NAME, Clock, Value, read_tidy

_RELATION = re.compile(r"=|\\approx")


@dataclass(frozen=True)
class Comparison:
    question: str
    """Tidy; empty if it is not known. It settles whether 3:10 is a time, and whether 5m is a length."""
    is_symbolic: bool

    def equal(self, gold: Value, answer: Value) -> bool:
        if compact(gold.text) == compact(answer.text):
            return True
        answer = result(gold, answer)
        if gold.name and answer.name and gold.name.lower() != answer.name.lower():
            return self._by_algebra(gold.text, answer.text)
        if gold.choice and (answer.choice or gold.key == gold.choice):
            return gold.choice == (answer.choice or answer.key.upper())
        if gold.words and len(gold.words) > 3 or (gold.words and answer.words):
            return gold.words.removesuffix("s") == answer.words.removesuffix("s")
        if gold.clock or answer.clock or len(gold.terms) > 1 or len(answer.terms) > 1:
            return self._equal_times_or_ratios(gold, answer)
        if len(gold.members) > 1 or len(answer.members) > 1:
            return self._equal_lists(gold, answer)
        if (
            gold.unit
            and answer.unit
            and gold.unit != answer.unit
            and {gold.unit, answer.unit} - {"°"} not in ({"C"}, {"F"})
        ):
            return False
        if gold.number is not None and answer.number is not None:
            return self._equal_numbers(gold, answer, gold.number, answer.number)
        if gold.key == answer.key:
            return True
        if gold.number is not None and (joined := WITH_JOINED_UNIT.fullmatch(answer.key)):
            return self._is_unit_here(joined[2][0]) and self.equal(gold, read_tidy(f"{joined[1]} {joined[2]}"))
        if "=" in gold.body + answer.body:
            return self._by_algebra(gold.text, answer.text)
        return self._by_algebra(_digits(gold), _digits(answer))

    def _equal_numbers(self, gold: Value, answer: Value, expected: Fraction, given: Fraction) -> bool:
        scale = next((scale for scale in SCALES if answer.key.endswith(scale)), None)
        if scale and expected * SCALES[scale] == given and self._asks(rf"\b(?:many|in|of) {scale}"):
            return True
        if (gold.unit == "%") != (answer.unit == "%"):
            if expected == given:  # Half is not 0.5%, unless a percentage was asked for.
                return gold.unit == "%" or not 0 < abs(given) <= 1 or self._asks("%|percent|百分")
            expected, given = (expected / 100, given) if gold.unit == "%" else (expected, given / 100)
        return expected == given or is_rounding(answer.key, expected) or is_rounding(gold.key, given)

    def _equal_times_or_ratios(self, gold: Value, answer: Value) -> bool:
        is_ratio = self._asks(r"\bratios?\b|\bodds\b|\bscale\b|比")
        if (gold.clock or (answer.clock and len(gold.terms) == 1)) and not is_ratio:
            first, second = (_on_the_hour(value) for value in (gold, answer))
            return bool(first and second and _equal_clocks(first, second))
        if gold.key == answer.key:
            return True
        expected, given = (_ratio(value, is_ratio) for value in (gold, answer))
        if len(expected) != len(given) or len(expected) < 2:
            return False
        if all(self.equal(read_tidy(ours), read_tidy(theirs)) for ours, theirs in zip(expected, given, strict=True)):
            return True
        factors = {
            ours / theirs if ours and theirs else None
            for ours, theirs in zip(map(read_number, expected), map(read_number, given), strict=True)
        }
        return len(factors) == 1 and None not in factors and not self._asks("simpl|lowest|reduce|score|最简")

    def _equal_lists(self, gold: Value, answer: Value) -> bool:
        expected, given = ([read_tidy(member) for member in value.members] for value in (gold, answer))
        if len(expected) == 1 and not re.search(r"\\pm|\\mp|[,<>]|\\[lgn]e", gold.text):
            return all(self.equal(gold, member) for member in given)  # As in "1/2 or 0.5".
        if len(expected) == 1 and "\\cup" in gold.text:  # "x < 2 or x > 3" is a union.
            expected = [read_tidy(part) for part in split_outside_brackets(gold.body, r"\\cup")]
        elif any(member.number is None and not (member.words or member.choice) for member in expected + given):
            keys = [sorted(compact(member.text) for member in side) for side in (expected, given)]
            return keys[0] == keys[1] or self._by_algebra(gold.text, answer.text)
        for member in expected:
            if (match := next((other for other in given if self.equal(member, other)), None)) is None:
                return False
            given.remove(match)
        return not given

    def _by_algebra(self, gold: str, answer: str) -> bool:
        return self.is_symbolic and symbolic.equal(gold, answer)

    def _asks(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.question, re.IGNORECASE))

    def _is_unit_here(self, letter: str) -> bool:
        words = re.findall(r"[^\W\d_]{2,}|(?<=\d)\s?[a-zA-Z]\b", self.question)
        return not self.question or unit_named(letter) in map(unit_named, words)


def result(gold: Value, answer: Value) -> Value:
    """What a chain such as "4 + 3 = 7" or "1/3 ≈ 0.33" arrives at."""
    if not _RELATION.search(answer.body) or "=" in gold.body or len(answer.members) > 1:
        return answer
    exact, *rounded = split_outside_brackets(answer.text, r"\\approx")
    sides = split_outside_brackets(exact, r"(?<![<>!])=")
    last = read_tidy(sides[-1])
    if rounded and re.fullmatch(rf"-?{NUMERAL}", gold.key):
        estimate = read_tidy(rounded[-1])
        if last.number is None or (last.number != gold.number and is_near(last, estimate)):
            return estimate
    return read_tidy(f"{sides[0]} = {sides[-1]}") if len(sides) > 1 and NAME.fullmatch(sides[0]) else last


def is_near(exact: Value, estimate: Value) -> bool:
    """Whether the estimate is the other's value to as many places as it shows."""
    if exact.number is None or estimate.number is None:
        return False
    number = exact.number * (100 if estimate.unit == "%" != exact.unit else 1)
    return abs(number - estimate.number) * 10 ** len(estimate.key.partition(".")[2]) < 1


def _digits(value: Value) -> str:
    """For the parser, which knows neither words nor every way to write a number."""
    if value.number is None or re.fullmatch(rf"-?{NUMERAL}", value.key):
        return value.body
    return f"\\frac{{{value.number.numerator}}}{{{value.number.denominator}}}"


def _on_the_hour(value: Value) -> Clock | None:
    return value.clock or (read_tidy(f"{value.key}:00").clock if value.key.isdigit() and not value.unit else None)


def _equal_clocks(first: Clock, second: Clock) -> bool:
    if first.is_of_day == second.is_of_day:
        return first == second
    return first.minutes_and_seconds == second.minutes_and_seconds and (first.hour - second.hour) % 12 == 0


def _ratio(value: Value, is_asked_for: bool) -> list[str]:
    if value.number is not None and (is_asked_for or re.search("/|frac", value.body)):
        return [str(value.number.numerator), str(value.number.denominator)]
    return value.terms
