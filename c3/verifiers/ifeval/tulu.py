"""The 25 functions of Tulu 3's RLVR-IFeval rows. They share IFEval's topics, but few of its rules."""

from __future__ import annotations

import json
import re
from collections.abc import Callable

from c3.verifiers.ifeval.checks import has_no_comma, has_placeholders
from c3.verifiers.ifeval.kinds import Options, Verbatim
from c3.verifiers.ifeval.language import is_in_language
from c3.verifiers.ifeval.tokens import WORD, trimmed

QUANTIFIERS = ("at least", "at most", "around")

# A stop that follows something like "e.g" or "Mr" ends no sentence.
_SENTENCE_GAP = re.compile(r"(?<=[.?!])(?<![A-Z][a-z]\.)(?<!\w\.\w.)\s+")
_CAPITAL_WORD = re.compile(r"\b[A-Z]+\b")


def _is_about(count: int, quantifier: str, wanted: int, tolerance: int | None = None) -> bool:
    if quantifier == "around":
        return abs(count - wanted) <= (tolerance or max(round(wanted * 0.1), 1))
    return count >= wanted if quantifier == "at least" else count <= wanted


def has_keywords(text: str, keyword_list: list[str]) -> bool:
    text = text.lower()
    return all(keyword.lower() in text for keyword in keyword_list)


def has_word_exactly(text: str, word: str, N: int) -> bool:
    return WORD.findall(text.lower()).count(word.lower()) == N


def avoids_words(text: str, forbidden_words: list[str]) -> bool:
    """Even inside another word."""
    text = text.lower()
    return not any(word.lower() in text for word in forbidden_words)


def has_letter_exactly(text: str, letter: str, N: int) -> bool:
    return text.count(letter) == N


def has_paragraphs(text: str, N: int) -> bool:
    paragraphs = text.split("* * *")
    return len(paragraphs) == N and all(map(str.strip, paragraphs))


def has_words(text: str, N: int, quantifier: str) -> bool:
    return _is_about(len(text.split()), quantifier, N)


def has_sentences(text: str, N: int, quantifier: str) -> bool:
    return _is_about(len(_SENTENCE_GAP.split(text.strip())), quantifier, N, tolerance=1)


def opens_paragraph_with(text: str, N: int, first_word: str, i: int) -> bool:
    paragraphs = text.split("\n\n")
    return i <= len(paragraphs) == N and paragraphs[i - 1].lstrip().startswith(first_word)


def has_postscript(text: str, postscript_marker: str) -> bool:
    return bool(text.partition(postscript_marker)[2].strip())


def has_enough_placeholders(text: str, N: int) -> bool:
    return has_placeholders(text, N)


def has_bullets(text: str, N: int) -> bool:
    return sum(line.lstrip().startswith(("*", "-")) for line in text.split("\n")) == N


def has_title(text: str) -> bool:
    return any(">>" in line.partition("<<")[2] for line in text.split("\n"))


def names_one_option(text: str, options: Options) -> bool:
    """Tulu's own function also pays for naming every option, and for the "no" in "know"."""
    if (bare := trimmed(text).lower()) and bare in (trimmed(option).lower() for option in options):
        return True
    longest_first = "|".join(map(re.escape, sorted(options, key=len, reverse=True)))
    return len(set(re.findall(rf"(?<!\w)(?:{longest_first})(?!\w)", text))) == 1


def has_highlights(text: str, N: int) -> bool:
    return sum(line.count("*") // 2 for line in text.split("\n")) >= N


def has_sections(text: str, N: int, section_splitter: Verbatim) -> bool:
    """Text before the first splitter is a section too."""
    return text.count(section_splitter) + (not text.startswith(section_splitter)) == N


def is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def repeats_prompt(text: str, original_prompt: str) -> bool:
    return text.startswith(original_prompt)


def has_two_responses(text: str) -> bool:
    responses = [response.strip() for response in text.split("******")]
    return len(responses) == 2 and responses[0] != responses[1]


def has_no_small_letter(text: str) -> bool:
    return text == text.upper()


def has_no_capital(text: str) -> bool:
    return text == text.lower()


def has_capital_words(text: str, N: int, quantifier: str) -> bool:
    return _is_about(len(_CAPITAL_WORD.findall(text)), quantifier, N)


def ends_with(text: str, end_phrase: str) -> bool:
    return text.endswith(end_phrase)


def is_quoted(text: str) -> bool:
    return text[0] == text[-1] == '"'


CHECKS: dict[str, Callable[..., bool]] = {
    "verify_keywords": has_keywords,
    "verify_keyword_frequency": has_word_exactly,
    "validate_forbidden_words": avoids_words,
    "verify_letter_frequency": has_letter_exactly,
    "validate_response_language": is_in_language,
    "verify_paragraph_count": has_paragraphs,
    "validate_word_constraint": has_words,
    "verify_sentence_constraint": has_sentences,
    "validate_paragraphs": opens_paragraph_with,
    "verify_postscript": has_postscript,
    "validate_placeholders": has_enough_placeholders,
    "verify_bullet_points": has_bullets,
    "validate_title": has_title,
    "validate_choice": names_one_option,
    "validate_highlighted_sections": has_highlights,
    "validate_sections": has_sections,
    "validate_json_format": is_json,
    "validate_repeat_prompt": repeats_prompt,
    "validate_two_responses": has_two_responses,
    "validate_uppercase": has_no_small_letter,
    "validate_lowercase": has_no_capital,
    "validate_frequency_capital_words": has_capital_words,
    "validate_end": ends_with,
    "validate_quotation": is_quoted,
    "validate_no_commas": has_no_comma,
}
