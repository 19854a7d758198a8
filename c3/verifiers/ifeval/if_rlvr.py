"""The 29 instructions that IF-RLVR adds to IFEval's for training (Pyatkin et al., 2025)."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from itertools import pairwise

from c3.verifiers.ifeval import checks
from c3.verifiers.ifeval.kinds import Position, Verbatim
from c3.verifiers.ifeval.tokens import WORD, split_at_stops, treebank_tokens

_LOWERCASE_WORD = re.compile(r"\b[a-z]+\b")
_LETTER = re.compile("[A-Za-z]")


def _spans(text: str, opening: str, closing: str) -> Iterator[str]:
    """The shortest stretches of a line that run from `opening` to `closing`."""
    for line in text.split("\n"):
        end = 0
        while (start := line.find(opening, end)) >= 0 and (end := line.find(closing, start + len(opening))) >= 0:
            end += len(closing)
            yield line[start:end]


def varies_phrase(text: str, phrase: str, small_n: Position) -> bool:
    """No copy may change more than one word, and the last must change one."""
    words = phrase.split()
    copies = [span.split() for span in _spans(text, f"{words[0]} ", f" {words[-1]}")]
    if len(copies) != small_n or any(len(copy) != len(words) for copy in copies):
        return False
    changes = [sum(map(str.__ne__, copy, words)) for copy in copies]
    return max(changes) == changes[-1] == 1


def is_copy(text: str, prompt_to_repeat: str) -> bool:
    return text.strip().lower() == prompt_to_repeat.strip().lower()


def is_copied_span(text: str, prompt_to_repeat: Verbatim, n_start: int, n_end: int) -> bool:
    return is_copy(text, prompt_to_repeat[n_start:n_end])


def is_copies(text: str, prompt_to_repeat: str, N: int) -> bool:
    copies = text.split("******")
    return len(copies) == N and all(is_copy(copy, prompt_to_repeat) for copy in copies)


def joins_sentences_by_hyphens(text: str) -> bool:
    return all(map(str.__eq__, text.split("-"), split_at_stops(text.replace("-", " "))))


def avoids_consecutive_initials(text: str) -> bool:
    initials = [word[0].lower() for word in text.split()]
    return all(len(one + two) == 2 and ord(two) != ord(one) + 1 for one, two in pairwise(initials))


def brackets_every_word(text: str) -> bool:
    return all(word[0] + word[-1] == "[]" for word in text.split())


def wraps_bigrams(text: str) -> bool:
    words = text.split()
    return all(one.startswith("<<") and two.endswith(">>") for one, two in zip(words[::2], words[1::2], strict=False))


def _occurrences(text: str, keyword: str) -> int:
    return len(re.findall(re.escape(keyword), text, re.IGNORECASE))


def has_keyword_once(text: str, keyword: str) -> bool:
    return _occurrences(text, keyword) == 1


def has_keywords_once_and_twice(text: str, keyword1: str, keyword2: str) -> bool:
    return _occurrences(text, keyword1) == 1 and _occurrences(text, keyword2) == 2


def avoids_spaced_word(text: str, keyword: str) -> bool:
    return f" {keyword} " not in text


def has_two_divided_paragraphs(text: str) -> bool:
    return checks.has_paragraphs(text, 2)


def has_two_paragraphs(text: str) -> bool:
    return len(checks.divided(text, "\n\n") or []) == 2


def opens_with(text: str, first_word: str) -> bool:
    return text.lower().split(maxsplit=1)[:1] == [first_word.lower()]


def closes_with(text: str, last_word: str) -> bool:
    last = "".join(text.rsplit(maxsplit=1)[-1:])
    return "".join(WORD.findall(last)).lower() == last_word.lower()


def opens_sentences_with(text: str, first_word: str) -> bool:
    return all(opens_with(sentence, first_word) for sentence in split_at_stops(text))


def closes_sentences_with(text: str, last_word: str) -> bool:
    return all(closes_with(sentence, last_word) for sentence in split_at_stops(text))


def has_no_dot(text: str) -> bool:
    return "." not in text


def has_no_exclamation(text: str) -> bool:
    return "!" not in text


def has_few_lowercase_words(text: str, N: int) -> bool:
    return len(_LOWERCASE_WORD.findall(text)) <= N


def has_letters(text: str, N: int, relation: str) -> bool:
    return checks.RELATIONS[relation](len(_LETTER.findall(text)), N)


def has_composition(text: str, n_sent: Position, n_words: Position) -> bool:
    """The divider is `***` and a stop counts as a word, whatever the published prompts say."""
    paragraphs = text.split("***")
    return len(paragraphs) == 3 and all(
        len(sentences) == n_sent and all(len(treebank_tokens(sentence)) == n_words for sentence in sentences)
        for sentences in map(split_at_stops, paragraphs)
    )


def repeats_no_token(text: str) -> bool:
    tokens = treebank_tokens(text)
    return len(set(tokens)) == len(tokens)


def has_palindrome(text: str) -> bool:
    return any(word == word[::-1] for word in text.split())


def has_keyword_at(text: str, keyword: str, n: Position, m: Position) -> bool:
    return any(treebank_tokens(sentence)[m - 1 : m] == [keyword] for sentence in split_at_stops(text)[n - 1 : n])


def ends_as_it_starts(text: str) -> bool:
    tokens = treebank_tokens(text)
    return len(tokens) > 1 and tokens[0].lower() == tokens[-1].lower()


CHECKS: dict[str, Callable[..., bool]] = {
    "copy:repeat_phrase": varies_phrase,
    "copy:copy": is_copy,
    "copy:copying_simple": is_copy,
    "copy:copying_multiple": is_copies,
    "new:copy_span_idx": is_copied_span,
    "detectable_format:sentence_hyphens": joins_sentences_by_hyphens,
    "detectable_format:square_brackets": brackets_every_word,
    "detectable_format:bigram_wrapping": wraps_bigrams,
    "keywords:no_adjacent_consecutive": avoids_consecutive_initials,
    "keywords:word_once": has_keyword_once,
    "keywords:word_count_different_numbers": checks.has_keyword_frequency,
    "keywords:exclude_word_harder": avoids_spaced_word,
    "keywords:palindrome": has_palindrome,
    "keywords:keyword_specific_position": has_keyword_at,
    "keywords:start_end": ends_as_it_starts,
    "paragraphs:paragraphs": has_two_divided_paragraphs,
    "paragraphs:paragraphs2": has_two_paragraphs,
    "first_word:first_word_sent": opens_sentences_with,
    "first_word:first_word_answer": opens_with,
    "last_word:last_word_sent": closes_sentences_with,
    "last_word:last_word_answer": closes_with,
    "punctuation:punctuation_dot": has_no_dot,
    "punctuation:punctuation_exclamation": has_no_exclamation,
    "letters:letter_counting": has_letters,
    "letters:letter_counting2": checks.has_letter_frequency,
    "count:lowercase_counting": has_few_lowercase_words,
    "count:counting_composition": has_composition,
    "count:count_unique": repeats_no_token,
    "count:count_increment_word": has_keywords_once_and_twice,
}
