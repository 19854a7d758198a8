"""Judges a short answer against a row's aliases, by exact match or by F1."""

from __future__ import annotations

import re
import string
import unicodedata
from collections import Counter
from typing import Literal

from c3.data.names import ANSWER_COLUMNS
from c3.data.published import is_for_a_trainer
from c3.errors import InputError
from c3.verifiers.base import Message, Row, Verdict, Verifier
from c3.verifiers.marked_text import REQUEST_FOR_TAGS, final_text, no_answer, not_one_answer
from c3.verifiers.requests import says_how_to_answer
from c3.verifiers.row_fields import asked, folded_names, nested, scalar_text, without_question

_ALIAS_COLUMNS = ("goldenanswers", "goldanswers", "answers", "possibleanswers", "answeraliases", "aliases")
# The fields of verl's, TriviaQA's and SQuAD's structs.
_ALIAS_FIELDS = ("target", "value", "aliases", "normalized_aliases", "text")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation + "\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u3002")
_ARTICLE = re.compile(r"\b(?:a|an|the)\b")
_WORDS = re.compile(r"[^\\$^=]*?[^\W\d]{3}[^\\$^=]*")
_OR = re.compile(r"(?i)\s(?:or|maybe|perhaps)[\s:]")
_SEPARATOR = re.compile(r"[,;](?!\d{3})|[/|\n]|\sand\s")
_EXPLANATION = re.compile(r"(?:\. (?=[A-Z]\w* [a-z]+ \S+ \S)|,? (?:because|since) |, (?:which|who|as) )")
_DOUBT = re.compile(r"(?i)\b(?:or|maybe|perhaps|possibly|could|might|may|alternative\w*|wrong|actually|wait)\b")
_LONGEST_ANSWER = 1000


class MatchVerifier(Verifier):
    """Compares text as SQuAD and Search-R1 do. docs/short-answers.md describes the options."""

    client_options = frozenset({"metric", "require_tags"})

    def __init__(self, metric: Literal["exact", "f1"] = "exact", require_tags: bool = False) -> None:
        self._metric, self._require_tags = metric, require_tags

    @classmethod
    def matches(cls, row: Row) -> bool:
        names = folded_names(row)
        lists = (nested(row[names[name]]) for name in _ALIAS_COLUMNS if name in names)
        if any(isinstance(value, list | dict) and _texts(value) for value in lists):
            return True
        gold = row.get("answer", row.get("ground_truth"))
        if isinstance(gold, str) and gold.startswith(("{", '["', "['")):
            gold = nested(gold)
        if isinstance(gold, dict):
            return bool(gold.get("aliases")) or ("ground_truth" in row and bool(gold.get("target")))
        # Natural Questions lists its aliases under `answer`, where other sets list numbers or formulas.
        is_list = "answer" in row and isinstance(gold, list)
        return is_list and any(isinstance(one, str) and _WORDS.fullmatch(one[:200]) for one in _texts(gold))

    def check(self, row: Row) -> None:
        aliases(row)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        if question is None:
            return None
        is_said = "<answer>" in question if self._require_tags else says_how_to_answer(question)
        return self.with_request(question, "" if is_said else f"Give a short answer. {REQUEST_FOR_TAGS}")

    def further_request(self, row: Row, prompt: str) -> str:
        is_unsaid = self._require_tags and self.instruction is None and "<answer>" not in prompt
        return REQUEST_FOR_TAGS if is_unsaid else self.instruction or ""

    def verify(self, row: Row, response: str) -> Verdict:
        golds = aliases(row)
        answer = final_text(without_question(response, asked(row)), normalised, only_tags=self._require_tags)
        if answer is None:
            return not_one_answer()
        if not answer or len(answer) > max(_LONGEST_ANSWER, 2 * max(map(len, golds))):
            return no_answer()
        info = {"answer": answer}
        if not {normalised(answer), normalised(_without_explanation(answer))}.isdisjoint(map(normalised, golds)):
            return Verdict(1.0, "correct", info=info)
        if self._metric == "exact":
            return Verdict(0.0, "incorrect", info=info)
        # F1 would pay a list of guesses more, on average, than one of them.
        if not (comparable := [gold for gold in golds if not _lists_more(answer, gold)]):
            return not_one_answer()
        score = max(_f1(answer, gold) for gold in comparable)
        return Verdict(score, "correct" if score == 1 else "incorrect", info=info)


def aliases(row: Row) -> list[str]:
    """Every accepted answer: those of the alias columns, and the row's own answer."""
    names = folded_names(row)
    columns = [names[name] for name in _ALIAS_COLUMNS if name in names]
    # Beside aliases, a `label` or a `solution` is something else.
    others: tuple[str, ...] = ("answer", "ground_truth") if columns else ANSWER_COLUMNS
    others = ("ground_truth", *others) if is_for_a_trainer(row) else others
    columns += [column for column in others if row.get(column) is not None][:1]
    found = [text for column in columns for text in _texts(_decoded(row[column]))]
    if not found:
        message = "it needs an answer, or a list of accepted answers, with text in it"
        raise InputError(message, field=columns[0] if columns else "golden_answers")
    return list(dict.fromkeys(found))


def normalised(text: str) -> str:
    """In lower case, without punctuation and articles. What has nothing else, such as "A" or "?", keeps them."""
    lowered = unicodedata.normalize("NFKC", text).lower()
    words = lowered.translate(_NO_PUNCTUATION)
    return " ".join(_ARTICLE.sub(" ", words).split() or words.split() or lowered.split())


def _decoded(value: object) -> object:
    """Text such as "[1, 2]" is one answer, and not two aliases."""
    decoded = nested(value)
    is_numbers = isinstance(decoded, list) and any(isinstance(item, int | float) for item in decoded)
    return value if is_numbers or (isinstance(decoded, dict) and not _texts(decoded)) else decoded


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        return [text for name in _ALIAS_FIELDS for text in _texts(value.get(name))]
    if isinstance(value, list | tuple):
        return [text for item in value for text in _texts(item)]
    return [text] if (text := scalar_text(value)) else []


def _without_explanation(answer: str) -> str:
    """As in "Paris. It has been the capital for centuries"."""
    explanation = _EXPLANATION.search(answer)
    return answer[: explanation.start()] if explanation and not _DOUBT.search(answer, explanation.start()) else answer


def _lists_more(answer: str, gold: str) -> bool:
    """One further comma is allowed, as in "Paris, France"."""
    if len(_OR.findall(answer)) > len(_OR.findall(gold)):
        return True
    return len(_SEPARATOR.findall(answer)) > len(_SEPARATOR.findall(gold)) + 1


def _f1(answer: str, gold: str) -> float:
    given, wanted = normalised(answer).split(), normalised(gold).split()
    return 2 * (Counter(given) & Counter(wanted)).total() / (len(given) + len(wanted))
