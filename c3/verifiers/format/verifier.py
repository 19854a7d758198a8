"""Judges the form of a response, and nothing of what it says."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

from c3.errors import InputError
from c3.verifiers.base import (
    FEEDBACK,
    SPECIAL_TOKENS,
    Message,
    Row,
    Verdict,
    Verifier,
    cut_off_verdict,
    response_parts,
)
from c3.verifiers.format.patterns import PATTERN_SECONDS, compiled
from c3.verifiers.format.schemas import schema_fault, schema_text
from c3.verifiers.row_fields import folded_names, nested
from c3.verifiers.thinking import Parts, ends_in_tag, marked_answer, without_markup

_THINK = "think"
_TAG_NAME = re.compile(r"[^\s<>/]+")
# Data sets use the plain names for other things too, so those are read only where the task gives no form.
_COLUMNS: dict[str, tuple[str, ...]] = {"tags": ("formattags",), "regex": ("formatregex",), "schema": ("formatschema",)}
_PLAIN_COLUMNS = {"tags": (), "regex": ("regex", "pattern"), "schema": ("jsonschema", "schema")}


@dataclass(frozen=True)
class Form:
    tags: tuple[str, ...] = ()
    regex: str | None = None
    schema: str | None = None

    def given(self, part: str, value: object, field: str) -> Form:
        """With that part set, once it is checked."""
        if part == "tags":
            return replace(self, tags=_tag_names(value, field))
        if part == "schema":
            return replace(self, schema=schema_text(value, field))
        if not isinstance(value, str) or not value:
            raise InputError(f"expected a regular expression, not {value!r:.80}", field=field)
        compiled(value, field, dot_matches_newline=True)
        return replace(self, regex=value)


class FormatVerifier(Verifier):
    """1 if the response has every part of the form, else 0. docs/short-answers.md describes the options."""

    client_options = frozenset({"tags", "text_outside"})

    def __init__(
        self,
        tags: list[str] | str | None = None,
        regex: str | None = None,
        schema: dict[str, object] | str | None = None,
        text_outside: bool | None = None,
        instruction: str | None = None,
    ) -> None:
        self._form = Form()
        for part, value in (("tags", tags), ("regex", regex), ("schema", schema)):
            if value is not None:
                self._form = self._form.given(part, value, f"verifier.{part}")
        self._text_outside, self.instruction = text_outside, instruction

    def form(self, row: Row) -> Form:
        """The task's, with the parts that the row sets. If neither sets any, thinking and then an answer in tags."""
        form, names = self._form, folded_names(row)
        for part, columns in _COLUMNS.items():
            columns += _PLAIN_COLUMNS[part] if self._form == Form() else ()
            if column := next((names[one] for one in columns if one in names and row[names[one]]), None):
                form = form.given(part, row[column], column)
        return Form((_THINK, "answer")) if form == Form() else form

    def check(self, row: Row) -> None:
        self.form(row)

    def prompt(self, row: Row, question: str | None) -> list[Message] | None:
        """A model cannot guess a row's own schema."""
        is_own = self.instruction or self._schema_request(row, question or "")
        return self.with_request(question, self.further_request(row, question)) if question and is_own else None

    def further_request(self, row: Row, prompt: str) -> str:
        """Worded so that a box or a last line, which another verifier asks for, can stand inside the tags."""
        if self.instruction is not None:
            return self.instruction
        if request := self._schema_request(row, prompt):
            return request
        tags = self.form(row).tags
        pairs = {name: f"between <{name}> and </{name}>" for name in tags if f"<{name}>" not in prompt}
        contents = {_THINK: "your thinking"}
        if tags == (_THINK, "answer") and not self._text_outside:
            contents["answer"] = "all that follows your thinking"
        parts = [f"{contents.get(name, f'your {name}')} {pair}" for name, pair in pairs.items()]
        return f"Put {', and then '.join(parts)}." if parts else ""

    def _schema_request(self, row: Row, prompt: str) -> str:
        schema = self.form(row).schema
        is_hidden = schema != self._form.schema and not re.search(r"""["'](?:type|properties)["']""", prompt)
        return f"Reply with only JSON that follows this JSON Schema:\n{schema}" if is_hidden else ""

    def verify(self, row: Row, response: str) -> Verdict:
        return self.verify_with_prompt(row, response, "")

    def verify_with_prompt(self, row: Row, response: str, prompt: str) -> Verdict:
        form = self.form(row)
        # A tag of the form may be a special token, which is then no mere markup.
        named = {f"<{slash}{name}>" for name in form.tags for slash in ("", "/")}
        tokens = [one for one in row.get(SPECIAL_TOKENS) or () if one not in named and one not in (form.regex or "")]
        row = {**row, SPECIAL_TOKENS: tokens}
        parts = response_parts(row, response, prompt)
        if parts.cut_off:
            return cut_off_verdict()
        is_opened = response_parts(row, "", prompt).cut_off
        whole = _with_think_tags(without_markup(response, tokens), parts, is_opened)
        is_closed = not is_opened and ends_in_tag(prompt)  # The template turned thinking off.
        try:
            fault = self._fault(form, whole, parts.answer.strip(), is_closed)
        except TimeoutError:
            return Verdict(0.0, "timeout", "the regular expression took too long on this response")
        if fault is None:
            return Verdict(1.0, "correct")
        return Verdict(0.0, "incorrect", fault, {FEEDBACK: f"Your response is not in the required form: {fault}."})

    def _fault(self, form: Form, whole: str, answer: str, is_closed: bool) -> str | None:
        if not answer:
            return "it has no answer"
        names = [name for name in form.tags if name != _THINK or not is_closed]
        text_outside = len(form.tags) == 1 if self._text_outside is None else self._text_outside
        if names and (fault := _tag_fault(names, whole if _THINK in names else answer, text_outside)):
            return fault
        if form.regex:
            text = answer if "answer>" in form.regex or "answer" not in names else marked_answer(answer)
            pattern = compiled(form.regex, "regex", dot_matches_newline=True)
            if not pattern.fullmatch((whole if "think>" in form.regex else text).strip(), timeout=PATTERN_SECONDS):
                return "it does not match the regular expression"
        return form.schema and schema_fault(form.schema, marked_answer(answer).strip())


def _tag_names(value: object, field: str) -> tuple[str, ...]:
    listed = nested(value)
    listed = listed.replace(",", " ").split() if isinstance(listed, str) else listed
    names = tuple(str(name).strip().strip("<>") for name in listed) if isinstance(listed, list) else ()
    if not names or len(set(names)) < len(names) or not all(map(_TAG_NAME.fullmatch, names)):
        raise InputError(f"expected different names, such as [think, answer], not {value!r:.80}", field=field)
    return names


def _with_think_tags(response: str, parts: Parts, is_opened: bool) -> str:
    """The response as if the model had written both `<think>` tags itself, whatever its template and its own tags."""
    if parts.head and "</think>" not in parts.head:
        return f"<think>\n{parts.thinking}\n</think>\n{parts.answer}"
    return f"<think>\n{response}" if is_opened and not response.lstrip().startswith("<think>") else response


def _tag_fault(names: list[str], text: str, text_outside: bool) -> str | None:
    if _THINK in names and (end := text.find("</think>")) >= 0:
        # Thinking may speak of the tags that are to follow it.
        later = "|".join(re.escape(name) for name in names[names.index(_THINK) + 1 :])
        start = max(text.find("<think>", 0, end), 0)
        text = text[:start] + re.sub(f"</?(?:{later})>", "", text[start:end]) + text[end:]
    position, outside = 0, ""
    for name in names:
        opening, closing = f"<{name}>", f"</{name}>"
        for tag in (opening, closing):
            if (count := text.count(tag)) != 1:
                return f"{tag} appears {count} times, not once"
        start, end = text.index(opening), text.index(closing)
        if not position <= start < end:
            return f"the tags of {name} are out of order"
        if not text[start + len(opening) : end].strip():
            return f"{opening} is empty"
        position, outside = end + len(closing), outside + text[position:start]
    return "there is text outside the tags" if not text_outside and (outside + text[position:]).strip() else None
