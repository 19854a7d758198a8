"""Rewrites the many ways of typing mathematics, in Unicode, LaTeX, Markdown or plain text, as one."""

from __future__ import annotations

import re
import unicodedata

UPRIGHT = "\u00a0"
"""The space left before what `\\text{}` held, which tells the unit m from the variable."""
NUMERAL = r"(?:\d+(?:\.\d+)?|\.\d+)"
FUNCTIONS = "sqrt|arcsin|arccos|arctan|sinh|cosh|tanh|sin|cos|tan|cot|csc|log|ln|exp"
TRIGONOMETRY = re.compile(r"\\(?:sin|cos|tan|cot|sec|csc)")

_SIGNS = str.maketrans(
    {
        **dict.fromkeys("−–‐‑﹣", "-"),
        **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff`", ""),
        **{
            "—": " — ",
            "⁄": "/",
            "∕": "/",
            "÷": "/",
            "∶": ":",
            "’": "'",
            "。": ". ",
            "、": ", ",
            "∛": "√[3]",
            "∜": "√[4]",
        },
        **{
            sign: f"\\{name} "
            for sign, name in zip(
                "×·⋅π∞±∓≤≥≠≈∪∩∈∅θαβ",
                "times cdot cdot pi infty pm mp le ge ne approx cup cap in emptyset theta alpha beta".split(),
                strict=True,
            )
        },
    }
)
_RAISED, _LOWERED = re.compile("[⁰¹²³⁴-⁹⁺⁻ⁿ]+"), re.compile("[₀-₉]+")
_VULGAR = re.compile("[¼-¾⅐-⅞]")
_OVERLINED = re.compile("(?:\\d[\u0305\u0304])+")
_GROUP = r"\{((?:[^{}]|\{[^{}]*+\})*+)\}"
_BRACKETED = r"\(((?:[^()]|\([^()]*+\))*+)\)"
_FONT = r"\\(?:text(?:bf|it|rm|normal|sf|tt)?|math(?:rm|it|sf)|mbox|operatorname)\s*"
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<<[^<>\n]{0,80}>>", ""),  # GSM8K's calculator
        (r"(?<=[\da-z)])\*\*(?=[\d(])", "^"),
        (r"\*\*+|__+|(?<![\w)}*])\*(?=\w)(?![^*\n]{0,40}+(?!\*))|(?<=\w)\*(?=[.,]|$)", ""),
        (r"\\(?:begin|end)\{(?:align|equation|gather)\w*\*?\}|&(?= ?(?:=|\\approx))", " "),
        (r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|rm|bf|euro|pounds)(?![a-zA-Z])|\\color\{\w+\}|\\! ?", ""),
        (r"(?<!\\)\\[()\[\]]|\\?\$|[€£¥₹]", ""),
        (r"(?<!\\)\\[,;: ]|\\q?quad|~|[\t\r]", " "),
        (r"\\[dtc](frac|binom)", r"\\\1"),
        (r"\\([lgn]e)q(?:slant)?(?![a-z])", r"\\\1"),
        (r"\\(?:mathbf|boldsymbol|bm|underline)\s*" + _GROUP, r"\1"),
        *[(_FONT + _GROUP, UPRIGHT + r"\1")] * 2,  # twice, for one inside another
        (r"\^ ?(?:\{ ?\\circ ?\}|\\circ)|\\(?:text)?degree(?![a-z])", "°"),
        (r"\\%|(?i:\bper ?cent\b)", "%"),
        (r"\{([,:.])\}", r"\1"),
        (r"\\colon", ":"),
        (r"\\varnothing", r"\\emptyset"),
        (r"(\\(?:cdot|times|div|pm|approx|[lgn]e))(?=\d)", r"\1 "),
        (r"(?<![\\a-zA-Z])(" + FUNCTIONS + r"|pi)(?![a-zA-Z])", r"\\\1"),
        (r"(?i)(?<![\\a-z])infinity\b", r"\\infty"),
        (r"\b(?:[Nn]egative|(?<=is )minus) (?=\d)", "-"),
        ("√", r"\\sqrt "),
        *[(r"\\sqrt *+(\[\d\])?+ *+(?:" + _BRACKETED + rf"|({NUMERAL}|\\pi|[a-z]))", r"\\sqrt\1{\2\3}")] * 2,
        (r"\\frac *+(\d) *+(?=[\d{])", r"\\frac{\1}"),
        (r"(\\frac\{[^{}]*+\}) *+(\d)", r"\1{\2}"),
        (r"\^\((-?\d+)\)|\^(-\d+|\d\d+)", r"^{\1\2}"),
        (r"  +", " "),
    )
]
_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:(?:,\d{3})+|(?: \d{3})+)(?![\d/]|,\d)")


def tidy(text: str) -> str:
    """LaTeX without its delimiters, spacing, fonts and currency signs. It serves for an answer and for prose."""
    if not text.isascii():
        text = _from_unicode(text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text.strip()


def without_thousands(text: str) -> str:
    return _THOUSANDS.sub(lambda match: re.sub("[, ]", "", match[0]), text)


def compact(text: str) -> str:
    """Tidy text as a key. A space stays where it tells "1 2" and "1, 234" from one number."""
    text = re.sub(r"\s+", " ", text).strip().removesuffix(".")
    text = re.sub(r"([\^_])\{(\w)\}", r"\1\2", text)
    return re.sub(r"(?<=\d) (?=\d)|(?<=\d,) (?=\d{3})", "~", text).replace(" ", "")


def split_outside_brackets(text: str, separator: str) -> list[str]:
    parts, depth, start = [], 0, 0
    for match in re.finditer(rf"([(\[{{])|([)\]}}])|{separator}", text):
        if match[1] or match[2]:
            depth += 1 if match[1] else -1
        elif depth == 0:
            parts.append(text[start : match.start()].strip())
            start = match.end()
    return [*parts, text[start:].strip()]


def _from_unicode(text: str) -> str:
    # Left to itself, NFKC would turn 2³ into 23 and 1½ into 11/2.
    text = _RAISED.sub(lambda match: f"^{{{match[0]}}}", text)
    text = _LOWERED.sub(lambda match: f"_{{{match[0]}}}", text)
    text = _VULGAR.sub(lambda match: "\\frac{" + unicodedata.normalize("NFKC", match[0]).replace("⁄", "}{") + "}", text)
    text = _OVERLINED.sub(lambda match: f"\\overline{{{match[0][::2]}}}", text)
    text = unicodedata.normalize("NFKC", text.replace("º", "°").replace("˚", "°").replace("，", ", ")).translate(_SIGNS)
    return re.sub(r"(?![0-9])\d", lambda match: str(int(match[0])), text)
