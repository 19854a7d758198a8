"""Words and sentences as IF-RLVR's and IFBench's checkers see them, in linear time and with no download."""

from __future__ import annotations

import re
import string
from itertools import pairwise

from c3.verifiers.ifeval.counting import sentence_ends

WORD = re.compile(r"\w+")
EDGES = string.punctuation + " "
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def trimmed(text: str) -> str:
    return text.strip(EDGES)


def unpunctuated(text: str) -> str:
    return text.translate(_NO_PUNCTUATION)


def bare_words(text: str) -> list[str]:
    return unpunctuated(text).split()


_STRAIGHT_QUOTES = str.maketrans("“”«»‘’", '""""\'\'')


def split_sentences(text: str) -> list[str]:
    """Like `sent_tokenize` in NLTK 3.10, which also ends a sentence inside curly quotes."""
    return [text[start:end].strip() for start, end in pairwise([0, *sentence_ends(text.translate(_STRAIGHT_QUOTES))])]


_OPENING_QUOTE = re.compile(r"""\A"|(?<=[ (\[{<«“‘„`])(?:"|'')""")
_OPENING_APOSTROPHE = re.compile(r"(?<!\w)'(?=\w)(?!(?:[dmnst]|ll|re|ve)\b)", re.IGNORECASE)
_PAUSE = re.compile(r"([:,])(\D|\Z)")
_MARK = re.compile(r"""(``?|\.{2,}|--|''|[«“‘„»”’;@#$%&?!*()\[\]{}<>\u2012-\u2015])""")
_CLITICS = (
    re.compile(r"(?<=[^'\s])(?='[sSmMdD]?(?!\S))"),
    re.compile(r"(?<=[^'\s])(?=(?:'ll|'LL|'re|'RE|'ve|'VE|n't|N'T)(?!\S))"),
)
_CLOSING_APOSTROPHE = re.compile(r"(?<=[^'])'(?= )")
_FUSED = re.compile(r"\b(?:cannot|gimme|lemme|gonna|gotta|wanna(?!\S))\b", re.IGNORECASE)


def treebank_tokens(text: str) -> list[str]:
    """Like NLTK's `word_tokenize`: marks and clitics such as n't are tokens, and quotes become `` and ''."""
    text = " ".join(map(_with_final_stop_apart, split_sentences(text)))
    text = _PAUSE.sub(r" \1 \2", _OPENING_APOSTROPHE.sub("' ", text))
    text = " ".join(_MARK.split(_CLOSING_APOSTROPHE.sub(" '", text))).replace('"', " '' ")
    for clitic in _CLITICS:
        text = clitic.sub(" ", text)
    return _FUSED.sub(lambda fused: f" {fused[0][:3]} {fused[0][3:]} ", text).split()


def _with_final_stop_apart(sentence: str) -> str:
    sentence = _OPENING_QUOTE.sub(" `` ", sentence)
    body = sentence.rstrip("])}>\"'»”’ ")
    if body.endswith(".") and not body.endswith(".."):
        return f"{body[:-1]} . {sentence[len(body) :]}"
    return sentence


# These two characters stand for a dot that ends nothing, and for the end of a sentence.
_DOT, _END = "\0", "\1"
_FLATTENED = str.maketrans({"\n": " ", _DOT: "\2", _END: "\2"})
_OPENER = r"(?= (?:Mr|Ms|Dr|Prof|Capt|Cpt|Lt|Wherever|(?:He|She|It|They|Their|Our|We|But|However|That|This)\s))"
_COMPANY = r"( (?:Inc|Ltd|Jr|Sr|Co))\."
# In this order, since each rule hides dots from the later ones.
_DOT_RULES = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(Mrs?|Ms|St|Dr)\.", rf"\1{_DOT}"),
        (r"\.(?=com|net|org|io|gov|edu|me)", _DOT),
        (r"([0-9])\.([0-9])", rf"\1{_DOT}\2"),
        (r"\.\.(?!\.)", f"..{_END}"),
        (rf"\.(?=[.{_END}])", _DOT),
        (r"Ph\.D\.", f"Ph{_DOT}D{_DOT}"),
        (r"\s([A-Za-z])\. ", rf" \1{_DOT} "),
        (rf"((?:[A-Z]\.){{2,3}}){_OPENER}", rf"\1{_END}"),
        (r"([A-Za-z])\.([A-Za-z])\.([A-Za-z])\.", rf"\1{_DOT}\2{_DOT}\3{_DOT}"),
        (r"([A-Za-z])\.([A-Za-z])\.", rf"\1{_DOT}\2{_DOT}"),
        (_COMPANY + _OPENER, rf"\1{_END}"),
        (rf"{_COMPANY}|( [A-Za-z])\.", rf"\1\2{_DOT}"),
        (r"\.”", "”."),
        (r'([.!?])"', r'"\1'),
        (r"[.!?]", rf"\g<0>{_END}"),
    )
)


def split_at_stops(text: str) -> list[str]:
    """IF-RLVR's sentences: nearly every stop ends one, so "What?!" is two, and "1. Wash" is too."""
    text = f" {text.translate(_FLATTENED)}  "
    for pattern, replacement in _DOT_RULES:
        text = pattern.sub(replacement, text)
    *sentences, rest = (sentence.strip() for sentence in text.replace(_DOT, ".").split(_END))
    return [*sentences, rest] if rest else sentences
