"""Tells a response's thinking from its answer, in the conventions of today's models."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from c3.verifiers.tags import Tag, find_tags


@dataclass(frozen=True)
class Parts:
    thinking: str
    answer: str
    """What follows the thinking. `marked_answer` narrows it to what `<answer>` tags hold."""
    cut_off: bool = False
    """The thinking never ends, so the answer is empty."""
    head: str = ""
    """All that comes before the answer, tags included."""


class _Convention:
    def __init__(self, opening: str, closing: str, ending: str = "") -> None:
        opens = rf"[\s\ufeff]*+(?:{opening})(?!{_DESCRIBED})"
        self.opening, self.closing = re.compile(opens), re.compile(closing)
        self.bare_opening = re.compile(opening)
        closings = rf"(?:{closing})(?:\s*+(?:{closing}))*+"
        # A block that opens as soon as the last one closes only goes on with the thinking.
        self.tags = re.compile(rf"(?P<seam>{closings}{opens})|(?P<closing>{closings})|{opening}")
        self.ending = re.compile(ending) if ending else None


# As in "<think> is the tag that..." or "<think> opens a block".
_DESCRIBED = r" (?:is (?:\w++ ){1,3}(?:tag|token)|tags? (?:is|are)|(?:tag )?(?:opens|marks) (?:a|the))\b| and [<\[]/"
_HEADER = r"[ \w=.]{0,80}+(?:<\|constrain\|>\w{0,20})?"
_NO_NAME = r"(?!\w*+(?:[(\[]|(?:[:,] \w++)*+ ?=))"  # A program may start with a name such as finalSum.
_CONVENTIONS = (
    _Convention("<think>", "</think>"),
    _Convention(r"\[THINK\]", r"\[/THINK\]"),  # Magistral
    _Convention(r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    # gpt-oss. Decoded without its special tokens, it reads "analysis...assistantfinal...".
    _Convention(
        rf"(?:<\|start\|>assistant)?(?:to=[\w.]{{1,80}})?<\|channel\|>(?!final)(?:{_HEADER}<\|message\|>)?"
        rf"|\A(?:analysis|commentary)(?=[^\W_]{_NO_NAME}|[\"“$\\]|(?s:.*)assistantfinal)",
        rf"<\|channel\|>final{_HEADER}(?:<\|message\|>|\Z)|assistantfinal|\Afinal(?=[A-Z\d\\`{{*#\"]){_NO_NAME}",
        r"<\|(?:return|end|call)\|>",
    ),
)
_CHANNEL_TOKENS = frozenset(
    {*(f"<|{name}|>" for name in "start channel constrain message end call return".split()), "<|channel>", "<channel|>"}
)
_TAGS = frozenset({"<think>", "</think>", "[THINK]", "[/THINK]", "<answer>", "</answer>"})
_ANSWER_TAG = re.compile("<(/?)answer>")
_END_OF_PARENT = re.compile(r"\s*+</\w")  # The tag is an element of some XML.
_SENTENCE_GOES_ON = re.compile(" [a-z]")
_ENDS_SENTENCE = re.compile(r"[^\w\s:,]\s*\n\Z|(?<=[^\d.][^\s.])(?<!\n\d)(?<!\.\w)[.!?。] ?\Z")
_WORD = re.compile(r"(?<!\bis)(?<=[a-z]) \Z")
_ENDS_LINE = re.compile(r"\w\s*\n\Z")
_GAP = re.compile(r"\s*\n| (?! )|")  # Deeper indentation may belong to code.
_NAMES_THE_TAG = re.compile(r"(?i)(?<!assistant)(?<!answer)(?<!response)(?<!\ba)(?<=[^\W\d]):? \Z")
_STARTS_TURN = re.compile(r"(?i)(?:\A|[\n>\]]|assistant:?) ?\Z")
_PROMPT_END = 200
_THINKING_FIELDS = ("reasoning_content", "reasoning", "thinking")


def split_thinking(response: str, prompt: str = "", special_tokens: Collection[str] = ()) -> Parts:
    """`prompt` is the text that the model saw, if known: its end shows whether the template opened or closed a block.

    `special_tokens` are left out of both parts, unless they are tags of thinking or of an answer.
    """
    if not special_tokens:
        return _split(response, prompt)
    parts = _split(without_markup(response, set(special_tokens) - _CHANNEL_TOKENS), prompt)
    thinking, answer = (without_markup(text, special_tokens) for text in (parts.thinking, parts.answer))
    return Parts(thinking, answer, parts.cut_off, parts.head)


def marked_answer(text: str) -> str:
    """What the last `<answer>` tags hold, or the whole text if it marks nothing."""
    if "<answer>" not in text:
        return text
    opening, marked = None, text
    for tag in find_tags(_ANSWER_TAG, text):
        if tag.is_code:
            continue
        if tag.match[1] and opening:
            held = text[_past_gap(text, opening.match.end()) : tag.match.start()].rstrip()
            explains_code = "```" in text and "```" not in held and opening.follows(_WORD)
            is_prose = (opening.is_in_sentence or explains_code) and _SENTENCE_GOES_ON.match(text, tag.match.end())
            if not (
                is_prose or held in ("...", "…") or tag.is_called_a_tag or _END_OF_PARENT.match(text, tag.match.end())
            ):
                marked = held
        opening = None if tag.match[1] else tag
    # A server that stops at the closing tag removes it.
    if opening and text[: opening.match.start()].rstrip(" ")[-1:] in ("", "\n"):
        return text[_past_gap(text, opening.match.end()) :]
    return marked


def without_markup(text: str, special_tokens: Collection[str]) -> str:
    """The text without these tokens, apart from the tags of thinking and of an answer."""
    # Taking one out may join the halves of another, so the second pass leaves a space.
    for filler in ("", " "):
        present = [token for token in special_tokens if token.strip() and token in text and token not in _TAGS]
        for token in sorted(present, key=lambda token: (-len(token), token)):
            text = text.replace(token, filler)
        if not present:
            break
    return text


def ends_in_tag(prompt: str) -> bool:
    """Whether a chat template has opened or closed a block of thinking at the end of this prompt."""
    return _last_tag(prompt) is not None


def with_thinking_opened(prompt: str) -> str:
    """For a prompt that is known without its chat template, when that template opens a block."""
    return prompt if ends_in_tag(prompt) else f"{prompt}\n<think>\n"


def parsed_thinking(message: Mapping[str, object]) -> list[str]:
    return [text.strip() for name in _THINKING_FIELDS if isinstance(text := message.get(name), str)]


def message_text(message: Mapping[str, object], *, is_cut_off: bool = False, is_opened: bool = False) -> str:
    """A chat message as one response, with any thinking that a parser moved to a field of its own back in tags."""
    content = str(message.get("content") or "")
    fields = parsed_thinking(message)
    if not (fields if is_opened else any(fields)):
        return content
    opened = "<think>\n" + max(fields, key=len).replace("</think>", "< /think>")
    return opened if is_cut_off and not content else f"{opened}\n</think>\n\n{content}"


def _split(response: str, prompt: str) -> Parts:
    parts = _first_block(response, prompt)
    for convention in _CONVENTIONS:
        if not convention.ending and convention.bare_opening.search(parts.answer):
            parts = _without_later_blocks(response, parts, convention)
    return parts


def _without_later_blocks(response: str, parts: Parts, convention: _Convention) -> Parts:
    """A model may think after a greeting, or think again. No sentence leads into such a block."""
    text, thinking, answer = parts.answer, [parts.thinking], []
    position, opening = 0, None
    for tag in find_tags(convention.tags, text):
        start, end = tag.match.span()
        if tag.is_mention or tag.match["seam"]:
            continue
        if opening and tag.match["closing"]:
            answer.append(text[position : opening.match.start()])
            thinking.append(text[opening.match.end() : start].strip())
            position, opening = _past_gap(text, end), None
        elif not (opening or tag.match["closing"] or _SENTENCE_GOES_ON.match(text, end)):
            opening = tag if tag.follows(_ENDS_SENTENCE) or tag.follows(_ENDS_LINE) else None
    # After a line with no full stop, only its closing tag shows that a block was meant.
    if opening and opening.follows(_ENDS_SENTENCE):
        thinking.append(text[opening.match.end() :].strip())
        return Parts("\n\n".join(thinking).strip(), "", cut_off=True, head=response)
    return Parts("\n\n".join(thinking).strip(), "".join([*answer, text[position:]]), head=parts.head)


def _first_block(response: str, prompt: str) -> Parts:
    last_tag = _last_tag(prompt)
    for convention in _CONVENTIONS:
        if opening := convention.opening.match(response):
            return _after_opening(response, opening.end(), convention)
    if last_tag:
        convention, is_open = last_tag
        return _after_opening(response, 0, convention) if is_open else _parts(response, 0, None, convention)
    for convention in _CONVENTIONS:
        if convention.closing.search(response):
            for tag, is_doubtful in _closing_tags(response, 0, convention):
                if not is_doubtful:
                    return _parts(response, 0, tag.match, convention)
    return Parts("", response)


def _after_opening(response: str, start: int, convention: _Convention) -> Parts:
    """A block is known to be open, so a doubtful tag closes it if no other does."""
    fallback = None
    for tag, is_doubtful in _closing_tags(response, start, convention):
        if not is_doubtful:
            return _parts(response, start, tag.match, convention)
        if fallback is None and not _is_surely_literal(tag):
            fallback = tag.match
    if fallback is None:
        return Parts(response[start:].strip(), "", cut_off=True, head=response)
    return _parts(response, start, fallback, convention)


def _closing_tags(text: str, start: int, convention: _Convention) -> Iterator[tuple[Tag, bool]]:
    """Each closing tag, and whether it looks literal: it is mentioned, or it closes an example of a block."""
    example: Tag | None = None
    for tag in find_tags(convention.tags, text, start):
        if tag.match["closing"]:
            is_paired = example is not None and (
                not example.is_mention or text.find("\n", example.match.end(), tag.match.start()) < 0
            )
            yield tag, is_paired or tag.is_mention
            example = None
        else:
            example = None if tag.match["seam"] or tag.is_code else tag


def _is_surely_literal(tag: Tag) -> bool:
    """It is called a tag, a program holds it, or a quotation ends with it. Otherwise a stray mark may be at fault."""
    if not tag.quotation:
        return tag.is_in_sentence and (tag.is_called_a_tag or tag.is_fenced)
    after = tag.match.string[tag.match.end() : tag.match.end() + 2]
    return tag.is_fenced or (after[0] == tag.quotation[-1] and after[1:] in " \n.,;:!?)]")


def _parts(response: str, start: int, closing: re.Match[str] | None, convention: _Convention) -> Parts:
    thinking = response[start : closing.start()] if closing else ""
    first, last = _past_gap(response, closing.end()) if closing else 0, len(response)
    if convention.ending:
        thinking = thinking.removesuffix("<|start|>assistant").removesuffix("<|end|>")
        endings = find_tags(convention.ending, response, first)
        last = next((tag.match.start() for tag in endings if tag.match.end() == last or not tag.is_mention), last)
    return Parts(thinking.strip(), response[first:last], head=response[:first])


def _past_gap(text: str, position: int) -> int:
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def _last_tag(prompt: str) -> tuple[_Convention, bool] | None:
    """The convention of the tag that ends the prompt, and whether that tag opens a block."""
    end = prompt[-_PROMPT_END:].rstrip()
    if not end.endswith((">", "]", "thought")):
        return None
    for convention in _CONVENTIONS:
        *earlier, tag = [None, *convention.tags.finditer(end)]
        if tag is None or tag.end() < len(end):
            continue
        # A question may end with a tag too, as in "Reason inside <think></think>".
        if tag["closing"]:
            first = earlier[-1] if earlier[-1] and not earlier[-1]["closing"] else tag
            return (convention, False) if _STARTS_TURN.search(end, 0, first.start()) else None
        if not (prompt.endswith(tag[0]) and _NAMES_THE_TAG.search(end, 0, tag.start())):
            return convention, True
    return None
