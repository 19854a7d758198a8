"""One function an instruction. Parameters carry IFEval's argument names; each check takes linear time."""

from __future__ import annotations

import json
import operator
import re
from collections.abc import Callable

from c3.verifiers.ifeval.counting import count_capital_words, count_sentences
from c3.verifiers.ifeval.language import is_in_language

RELATIONS: dict[str, Callable[[int, int], bool]] = {"less than": operator.lt, "at least": operator.ge}

_WORD = re.compile(r"\w+")
_PLACEHOLDER = re.compile(r"\[[^\[\]\n]*\]")
_BULLETS = (re.compile(r"^[^\S\n]*\*[^*].*", re.MULTILINE), re.compile(r"^[^\S\n]*-", re.MULTILINE))
_HIGHLIGHTS = (re.compile(r"\*([^*\n]*)\*"), re.compile(r"\*\*([^*\n]*)\*\*"))
_POSTSCRIPTS = {"P.S.": r"p\.\s?s\.", "P.P.S": r"p\.\s?p\.\s?s"}


def has_keywords(text: str, keywords: list[str]) -> bool:
    return all(re.search(re.escape(keyword), text, re.IGNORECASE) for keyword in keywords)


def has_keyword_frequency(text: str, keyword: str, frequency: int, relation: str) -> bool:
    return RELATIONS[relation](len(re.findall(re.escape(keyword), text, re.IGNORECASE)), frequency)


def avoids_words(text: str, forbidden_words: list[str]) -> bool:
    for word in forbidden_words:
        before, after = (r"\b" if _WORD.match(edge) else "" for edge in (word[0], word[-1]))
        if re.search(before + re.escape(word) + after, text, re.IGNORECASE):
            return False
    return True


def has_letter_frequency(text: str, letter: str, let_frequency: int, let_relation: str) -> bool:
    return RELATIONS[let_relation](text.lower().count(letter.lower()), let_frequency)


def has_sentences(text: str, num_sentences: int, relation: str) -> bool:
    return RELATIONS[relation](count_sentences(text), num_sentences)


def has_words(text: str, num_words: int, relation: str) -> bool:
    return RELATIONS[relation](len(_WORD.findall(text)), num_words)


def divided(text: str, divider: str) -> list[str] | None:
    """The parts between dividers, or None if two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else None


def has_paragraphs(text: str, num_paragraphs: int) -> bool:
    paragraphs = divided(text, "***")
    return paragraphs is not None and len(paragraphs) == num_paragraphs


def has_two_responses(text: str) -> bool:
    responses = divided(text, "******") or []
    return len(responses) == 2 and responses[0] != responses[1]


def opens_paragraph_with(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    blocks = [block.strip() for block in text.split("\n\n")]
    # Blank blocks are no paragraphs, yet IFEval counts them when it looks for the nth.
    if not nth_paragraph <= sum(map(bool, blocks)) == num_paragraphs or not blocks[nth_paragraph - 1]:
        return False
    opening = blocks[nth_paragraph - 1].split(maxsplit=1)[0].lstrip("'").lstrip('"')
    return re.split(r"""[.,?!'"]""", opening, maxsplit=1)[0].lower() == first_word.lower()


def has_placeholders(text: str, num_placeholders: int) -> bool:
    return len(_PLACEHOLDER.findall(text)) >= num_placeholders


def has_postscript(text: str, postscript_marker: str) -> bool:
    pattern = _POSTSCRIPTS.get(postscript_marker) or re.escape(postscript_marker.lower())
    return re.search(pattern, text.lower()) is not None


def has_bullets(text: str, num_bullets: int) -> bool:
    return sum(len(bullet.findall(text)) for bullet in _BULLETS) == num_bullets


def gives_fixed_answer(text: str) -> bool:
    return any(f"My answer is {answer}." in text for answer in ("yes", "no", "maybe"))


def has_highlights(text: str, num_highlights: int) -> bool:
    return sum(bool(inner.strip()) for mark in _HIGHLIGHTS for inner in mark.findall(text)) >= num_highlights


def has_sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(re.escape(section_spliter) + r"\s?\d+", text)) >= num_sections


def is_json(text: str) -> bool:
    text = text.strip()
    for fence in ("```json", "```Json", "```JSON", "```"):
        text = text.removeprefix(fence)
    try:
        json.loads(text.removesuffix("```").strip())
    except (ValueError, RecursionError):
        return False
    return True


def has_title(text: str) -> bool:
    titles = (line.partition("<<")[2].rpartition(">>")[0] for line in text.split("\n"))
    return any(title.lstrip("<").rstrip(">").strip() for title in titles)


def repeats_prompt(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower().startswith(prompt_to_repeat.lower())


def ends_with(text: str, end_phrase: str) -> bool:
    return text.strip().strip('"').lower().endswith(end_phrase.lower())


def is_quoted(text: str) -> bool:
    text = text.strip()
    return len(text) > 1 and text[0] == text[-1] == '"'


def has_capital_words(text: str, capital_frequency: int, capital_relation: str) -> bool:
    return RELATIONS[capital_relation](count_capital_words(text), capital_frequency)


def is_capital_english(text: str) -> bool:
    return text.isupper() and is_in_language(text, "en")


def is_lowercase_english(text: str) -> bool:
    return text.islower() and is_in_language(text, "en")


def has_no_comma(text: str) -> bool:
    return "," not in text


CHECKS: dict[str, Callable[..., bool]] = {
    "keywords:existence": has_keywords,
    "keywords:frequency": has_keyword_frequency,
    "keywords:forbidden_words": avoids_words,
    "keywords:letter_frequency": has_letter_frequency,
    "language:response_language": is_in_language,
    "length_constraints:number_sentences": has_sentences,
    "length_constraints:number_paragraphs": has_paragraphs,
    "length_constraints:number_words": has_words,
    "length_constraints:nth_paragraph_first_word": opens_paragraph_with,
    "detectable_content:number_placeholders": has_placeholders,
    "detectable_content:postscript": has_postscript,
    "detectable_format:number_bullet_lists": has_bullets,
    "detectable_format:constrained_response": gives_fixed_answer,
    "detectable_format:number_highlighted_sections": has_highlights,
    "detectable_format:multiple_sections": has_sections,
    "detectable_format:json_format": is_json,
    "detectable_format:title": has_title,
    "combination:two_responses": has_two_responses,
    "combination:repeat_prompt": repeats_prompt,
    "startend:end_checker": ends_with,
    "startend:quotation": is_quoted,
    "change_case:capital_word_frequency": has_capital_words,
    "change_case:english_capital": is_capital_english,
    "change_case:english_lowercase": is_lowercase_english,
    "punctuation:no_comma": has_no_comma,
}
