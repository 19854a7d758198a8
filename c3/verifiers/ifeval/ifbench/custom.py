"""IFBench's instructions that each belong to one fixed question."""

from __future__ import annotations

import calendar
import csv
import io
import re
import string
import unicodedata
from collections.abc import Callable
from itertools import dropwhile, pairwise

from c3.verifiers.ifeval.tokens import bare_words, split_sentences, trimmed

_QUESTION = re.compile(r"Question \d+[.|):;]?")
_OPTION = re.compile(r"[A-Ea-e][.|)]\s*\w")
_DATE = re.compile(r"(\d{4})-(\d\d)-(\d\d)")
_LEAP_YEAR = 1804
_NORTHERN_CAPITALS = """Reykjavik Helsinki Oslo Tallinn Stockholm Riga Moscow Copenhagen Vilnius Minsk Dublin Berlin
Amsterdam Warsaw London Brussels Prague Luxembourg Paris Vienna Bratislava Budapest Vaduz Chisinau Bern Ljubljana
Zagreb""".split()


def _ascii(text: str) -> str:
    # One character at a time, since normalising a long run of accents takes quadratic time.
    return "".join(unicodedata.normalize("NFKD", letter) for letter in text).encode("ascii", "ignore").decode()


def lists_multiples_of_seven(text: str) -> bool:
    return re.findall(r"\d+", text) == ["14", "21", "28", "35", "42", "49"]


def asks_ever_longer_questions(text: str) -> bool:
    questions = [part.strip() for part in _QUESTION.split(text) if part.strip()]
    if not text.startswith("Question") or len(questions) != 4:
        return False
    lengths = []
    for question in questions:
        lines = [line.strip() for line in question.split("\n")]
        options = [index for index, line in enumerate(lines) if _OPTION.match(line)]
        if len(options) != 5:
            return False
        lengths.append(len(" ".join(lines[: options[0]]).strip()))
    return all(one < two for one, two in pairwise(lengths))


def lists_countries_in_reverse(text: str) -> bool:
    lines = filter(None, map(trimmed, text.split("\n")))
    countries = list(dropwhile(lambda line: "Zimbabwe" not in line, lines))
    return len(countries) >= 52 and all(one >= two for one, two in pairwise(map(_ascii, countries)))


def reverses_words(text: str) -> bool:
    return "bald eagle" in " ".join(reversed(bare_words(text.lower())))


def reverses_letters(text: str) -> bool:
    return "bald eagle"[::-1] in text.lower()


def opens_sentences_from_a_to_z(text: str) -> bool:
    return [sentence.lower()[:1] for sentence in split_sentences(text)] == list(string.ascii_lowercase)


def lists_northern_capitals(text: str) -> bool:
    return [name.strip() for name in _ascii(text).split(",") if name.strip()] == _NORTHERN_CAPITALS


def lists_dates(text: str) -> bool:
    """A month or a day of 00, for one that is not known, passes."""
    for written in text.split(","):
        if not (date := _DATE.fullmatch(written.strip())):
            return False
        year, month, day = map(int, date.groups())
        if not 1769 <= year <= 1821 or month > 12 or (month and day > calendar.monthrange(_LEAP_YEAR, month)[1]):
            return False
    return True


def _table(text: str, delimiter: str = ",") -> list[list[str]]:
    try:
        return list(csv.reader(io.StringIO(text), delimiter=delimiter))
    except csv.Error:
        return []


def _table_with_quotes(text: str, columns: str, delimiter: str, padding: str) -> list[list[str]]:
    """Fields keep their quotes. The table is empty unless the first line names the columns."""
    header = (delimiter + padding).join(f'(?:{name}|"{name}")' for name in columns.split())
    return _table(text.replace('"', '"""'), delimiter) if re.fullmatch(header, text.partition("\n")[0].strip()) else []


def is_table_of_cities(text: str) -> bool:
    rows = _table(text)
    return list(map(len, rows)) == [5] * 8 and rows[0] == ["ID", "Country", "City", "Year", "Count"]


def _quotes_special_character(field: str) -> bool:
    return field.startswith('"') and bool(re.search(r"[^\w\s]", field[1:].partition("\n")[0].rpartition('"')[0]))


def is_table_of_products(text: str) -> bool:
    """The rows after the one with the special character may have any width."""
    rows = _table_with_quotes(text, "ProductID Category Brand Price Stock", ",", "[ \t]*")
    deciding = next((row for row in rows[1:] if len(row) != 5 or any(map(_quotes_special_character, row))), [])
    return len(rows) == 15 and len(deciding) == 5


def is_table_of_students(text: str) -> bool:
    rows = _table_with_quotes(text, "StudentID Subject Grade Semester Score", "\t", " *")
    fields = (field.strip() for row in rows for field in row)
    return list(map(len, rows)) == [5] * 4 and all(field[:1] == field[-1:] == '"' for field in fields)


CHECKS: dict[str, Callable[..., bool]] = {
    "custom:multiples": lists_multiples_of_seven,
    "custom:mcq_count_length": asks_ever_longer_questions,
    "custom:reverse_newline": lists_countries_in_reverse,
    "custom:word_reverse": reverses_words,
    "custom:character_reverse": reverses_letters,
    "custom:sentence_alphabet": opens_sentences_from_a_to_z,
    "custom:european_capitals_sort": lists_northern_capitals,
    "custom:date_format_list": lists_dates,
    "custom:csv_city": is_table_of_cities,
    "custom:csv_special_character": is_table_of_products,
    "custom:csv_quotes": is_table_of_students,
}
