"""IFBench's instructions about sentences."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Callable
from itertools import groupby, pairwise
from typing import TYPE_CHECKING

from c3.verifiers.ifeval.kinds import Position
from c3.verifiers.ifeval.tokens import EDGES, bare_words, split_sentences, treebank_tokens, unpunctuated

if TYPE_CHECKING:
    import regex


def _endings(text: str) -> Counter[str]:
    return Counter(sentence[-1:] for sentence in split_sentences(text))


def has_two_statements_a_question(text: str) -> bool:
    endings = _endings(text)
    return endings["."] == 2 * endings["?"]


def balances_sentence_types(text: str) -> bool:
    endings = _endings(text)
    return endings["."] == endings["?"] == endings["!"]


def has_three_equal_sentences(text: str) -> bool:
    """The prompts also ask for different words, which IFBench does not check."""
    lengths = list(map(len, split_sentences(text)))
    return len(lengths) == 3 and len(set(lengths)) == 1


def _alliterating_words(sentence: str) -> int:
    initials = (word.lstrip(EDGES)[:1] for word in sentence.lower().split())
    runs = (len(list(run)) for _, run in groupby(filter(None, initials)))
    return sum(run for run in runs if run > 1)


def alliterates_ever_more(text: str) -> bool:
    return all(one < two for one, two in pairwise(map(_alliterating_words, split_sentences(text))))


def lengthens_sentences(text: str, small_n: int) -> bool:
    lengths = (len(bare_words(sentence)) for sentence in split_sentences(text))
    return all(two == one + small_n for one, two in pairwise(lengths))


def has_keyword_in_sentence(text: str, word: str, N: Position) -> bool:
    pattern = rf"\b{re.escape(word)}\b"
    return any(re.search(pattern, sentence, re.IGNORECASE) for sentence in split_sentences(text)[N - 1 : N])


def has_keyword_at(text: str, keyword: str, n: Position, m: Position) -> bool:
    tokens = treebank_tokens("".join(split_sentences(text)[n - 1 : n]))
    return [token.lower() for token in tokens if any(map(str.isalnum, token))][m - 1 : m] == [keyword.lower()]


def chains_sentences(text: str) -> bool:
    for one, two in pairwise(split_sentences(text)):
        last, first = one.rstrip(EDGES).lower().split()[-1:], two.lstrip(EDGES).lower().split()[:1]
        if not last or last != first:
            return False
    return True


@functools.cache
def emoji_pattern() -> regex.Pattern[str]:
    """An emoji of one character. Unicode also gives that property to digits, and to the halves of a flag."""
    import regex

    return regex.compile(r"(?![\p{ASCII}\p{Regional_Indicator}])\p{Emoji}")


def ends_sentences_with_emoji(text: str) -> bool:
    """An emoji that follows the stop opens the next sentence, and counts."""
    sentences = [unpunctuated(sentence).strip() for sentence in split_sentences(text)]
    return all(one and emoji_pattern().search(one[-2:] + two[:1]) for one, two in pairwise([*sentences, ""]))


def has_sentences_then_bullets(text: str) -> bool:
    """One blank line may part the two, and nothing else may follow the sentences."""
    lines = [line.strip() for line in text.split("\n")]
    first = next((index for index, line in enumerate(lines) if line.startswith("*")), len(lines))
    opening, bullets = lines[:first], lines[first:]
    has_bullets = len(bullets) >= 2 and all(line.startswith("*") for line in bullets)
    return has_bullets and all(opening[:-1]) and sum(len(split_sentences(line)) for line in opening) >= 2


CHECKS: dict[str, Callable[..., bool]] = {
    "ratio:sentence_type": has_two_statements_a_question,
    "ratio:sentence_balance": balances_sentence_types,
    "ratio:sentence_words": has_three_equal_sentences,
    "sentence:alliteration_increment": alliterates_ever_more,
    "sentence:increment": lengthens_sentences,
    "sentence:keyword": has_keyword_in_sentence,
    "words:keywords_specific_position": has_keyword_at,
    "words:last_first": chains_sentences,
    "format:emoji": ends_sentences_with_emoji,
    "format:no_bullets_bullets": has_sentences_then_bullets,
}
