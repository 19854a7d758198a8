"""IFBench's instructions about words."""

from __future__ import annotations

import re
import string
from collections import Counter
from collections.abc import Callable
from itertools import pairwise

from c3.verifiers.ifeval.ifbench.verbs import starts_with_verb
from c3.verifiers.ifeval.ifbench.vocabulary import CONJUNCTIONS, NAMES, PRONOUNS, STOP_WORDS
from c3.verifiers.ifeval.kinds import Position, Verbatim
from c3.verifiers.ifeval.tokens import WORD, bare_words, treebank_tokens, trimmed, unpunctuated

_CLUSTER = re.compile("[b-df-hj-np-tv-z]{2}")
_JAPANESE = re.compile("[\u3040-\u30ff\u4e00-\u9fff]")
_PRIMES = frozenset(number for number in range(2, 100) if all(number % factor for factor in range(2, number)))


def has_words_between(text: str, min_words: int, max_words: int) -> bool:
    return min_words <= len(WORD.findall(text)) <= max_words


def has_unique_words(text: str, N: int) -> bool:
    return len(set(map(trimmed, text.lower().split()))) >= N


def has_few_stop_words(text: str, percentage: float) -> bool:
    words = WORD.findall(text)
    return bool(words) and sum(word.lower() in STOP_WORDS for word in words) / len(words) * 100 <= percentage


def has_conjunctions(text: str, small_n: int) -> bool:
    """`And`, `and` and `and,` are three."""
    return sum(trimmed(word).lower() in CONJUNCTIONS for word in set(text.split())) >= small_n


def has_names(text: str, N: int) -> bool:
    return len(NAMES.intersection(WORD.findall(text))) >= N


def has_pronouns(text: str, N: int) -> bool:
    return sum(token in PRONOUNS for token in treebank_tokens(text.replace("/", " ").lower())) >= N


def has_numbers(text: str, N: int) -> bool:
    return len(re.findall(r"\d+", unpunctuated(text))) == N


def has_japanese_words(text: str, N: Position) -> bool:
    return all(not word or word.isdigit() or _JAPANESE.search(word) for word in map(trimmed, text.split()[N - 1 :: N]))


def has_five_keywords(text: str, keyword1: str, keyword2: str, keyword3: str, keyword4: str, keyword5: str) -> bool:
    text = text.lower()
    counts = [text.count(keyword.lower()) for keyword in (keyword1, keyword2, keyword3, keyword4, keyword5)]
    return counts == [1, 2, 3, 5, 7]


def _trigrams(text: str) -> set[str]:
    return {text[start : start + 3] for start in range(len(text) - 2)}


def overlaps(text: str, reference_text: Verbatim, percentage: float) -> bool:
    """Trigrams are of characters."""
    own = _trigrams(text)
    return bool(own) and percentage - 2 <= len(own & _trigrams(reference_text)) / len(own) * 100 <= percentage + 2


def cycles_through_alphabet(text: str) -> bool:
    places = [string.ascii_lowercase.find(word[0].lower()) for word in bare_words(text)]
    return bool(places) and places[0] >= 0 and all(two == (one + 1) % 26 for one, two in pairwise(places))


def has_three_vowels(text: str) -> bool:
    return "\n" not in text.strip() and len(set("aeiou").intersection(text.lower())) <= 3


def has_consonant_clusters(text: str) -> bool:
    return all(map(_CLUSTER.search, text.lower().split()))


def has_ten_palindromes(text: str) -> bool:
    return sum(len(word) >= 5 and word == word[::-1] for word in bare_words(text.lower())) >= 10


def has_prime_lengths(text: str) -> bool:
    return _PRIMES.issuperset(map(len, bare_words(text)))


def repeats_words_at_most(text: str, small_n: int) -> bool:
    return max(Counter(bare_words(text.lower())).values(), default=0) <= small_n


def alternates_syllables(text: str) -> bool:
    import syllapy

    parities = (syllapy.count(word) % 2 for word in bare_words(text.lower()))
    return all(one != two for one, two in pairwise(parities))


def varies_initials(text: str) -> bool:
    return all(one[0] != two[0] for one, two in pairwise(bare_words(text.lower())))


def ends_paragraphs_as_they_start(text: str) -> bool:
    paragraphs = (trimmed(line.strip()).split() for line in text.lower().split("\n"))
    return all(words[:1] == words[-1:] for words in paragraphs)


def has_keyword_second_from_both_ends(text: str, keyword: str) -> bool:
    tokens = treebank_tokens(text)
    body = tokens[:-1] if tokens and tokens[-1] in string.punctuation else tokens
    return len(body) > 1 and body[1].lower() == body[-2].lower() == keyword.lower()


def is_title_case(text: str) -> bool:
    """Minor words need a capital too. A word of mixed case, such as iPhone, passes."""
    return not any(
        token[0].isalpha() and token[0].islower() and (len(token) == 1 or token[1:].islower() or token[1:].isupper())
        for token in treebank_tokens(text)
    )


CHECKS: dict[str, Callable[..., bool]] = {
    "count:word_count_range": has_words_between,
    "count:unique_word_count": has_unique_words,
    "count:conjunctions": has_conjunctions,
    "count:person_names": has_names,
    "count:pronouns": has_pronouns,
    "count:numbers": has_numbers,
    "count:words_japanese": has_japanese_words,
    "count:keywords_multiple": has_five_keywords,
    "ratio:stop_words": has_few_stop_words,
    "ratio:overlap": overlaps,
    "words:alphabet": cycles_through_alphabet,
    "words:vowel": has_three_vowels,
    "words:consonants": has_consonant_clusters,
    "words:palindrome": has_ten_palindromes,
    "words:prime_lengths": has_prime_lengths,
    "words:start_verb": starts_with_verb,
    "words:repeats": repeats_words_at_most,
    "words:odd_even_syllables": alternates_syllables,
    "words:no_consecutive": varies_initials,
    "words:paragraph_last_first": ends_paragraphs_as_they_start,
    "words:words_position": has_keyword_second_from_both_ends,
    "format:title_case": is_title_case,
}
