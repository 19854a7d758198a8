"""Short prompts in IFEval's format, each with one instruction that a very small model can learn."""

from __future__ import annotations

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle, islice, product
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator

from c3.data.generators.topics import REQUESTS, TOPICS
from c3.errors import nearest

_HELD_OUT_EVERY = 5
_FULL_SENTENCE: list[tuple[str, dict[str, object]]] = [
    ("length_constraints:number_sentences", {"num_sentences": 2, "relation": "less than"}),
    ("startend:end_checker", {"end_phrase": "."}),
]


@dataclass(frozen=True)
class _Kind:
    instruction_id: str
    wordings: tuple[str, ...]
    """`{}` stands for the first argument."""
    arguments: Sequence[Mapping[str, object]] = field(default=({},))


KINDS = {
    "no_comma": _Kind("punctuation:no_comma", ("Do not use any commas.", "Answer without commas.")),
    "lowercase": _Kind(
        "change_case:english_lowercase", ("Use only lowercase letters.", "Write your whole answer in lowercase.")
    ),
    "capitals": _Kind(
        "change_case:english_capital", ("Use only CAPITAL LETTERS.", "Write your whole answer in ALL CAPS.")
    ),
    "quotation": _Kind(
        "startend:quotation",
        ("Wrap your whole answer in double quotation marks.", "Put your whole answer in double quotes."),
    ),
    "keyword": _Kind(
        "keywords:existence",
        ('Include the word "{}".', 'Use the word "{}" in your answer.'),
        [{"keywords": [word]} for word in ("wonderful", "always", "simple", "today", "special", "really", "happy")],
    ),
    "forbidden_word": _Kind(
        "keywords:forbidden_words",
        ('Do not use the word "{}".', 'Avoid the word "{}".'),
        [{"forbidden_words": [word]} for word in ("the", "and")],
    ),
    "end_phrase": _Kind(
        "startend:end_checker",
        ('End your answer with the exact phrase "{}"', 'Finish with the exact words "{}"'),
        [{"end_phrase": phrase} for phrase in ("Thank you.", "That is all.", "The end.")],
    ),
    "postscript": _Kind(
        "detectable_content:postscript",
        ("Add a postscript that starts with {}", "End with a note that starts with {}"),
        [{"postscript_marker": "P.S."}],
    ),
    "title": _Kind(
        "detectable_format:title",
        ("Start with a title in double angle brackets like <<My Title>>.", "Include a title written like <<Title>>."),
    ),
    "highlight": _Kind(
        "detectable_format:number_highlighted_sections",
        ("Highlight a word with asterisks like *this*.", "Mark one word with asterisks like *this*."),
        [{"num_highlights": 1}],
    ),
    "bullet": _Kind(
        "detectable_format:number_bullet_lists",
        ('Answer with exactly one bullet point that starts with "* ".', 'Give exactly one bullet point using "* ".'),
        [{"num_bullets": 1}],
    ),
    "one_sentence": _Kind(
        "length_constraints:number_sentences",
        ("Use only one sentence.", "Answer in a single sentence."),
        [{"num_sentences": 2, "relation": "less than"}],
    ),
}


class InstructionOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    kinds: Annotated[list[str], Field(min_length=1)] = list(KINDS)
    """The instructions to draw from, in equal shares."""
    min_words: Annotated[int, Field(ge=0)] = 0
    """If set, each prompt also asks for this many words, so that an empty or one-word answer does not win."""
    full_sentence: bool = False
    """If set, each prompt also asks for one sentence with a full stop, so that a list of words does not win."""

    @field_validator("kinds", mode="before")
    @classmethod
    def _known(cls, kinds: object) -> object:
        kinds = [kind.strip() for kind in kinds.split(",")] if isinstance(kinds, str) else kinds
        for kind in map(str, kinds if isinstance(kinds, list) else ()):
            if kind not in KINDS:
                raise ValueError(f"'{kind}' is not one of {', '.join(KINDS)}. {nearest(kind, KINDS)}")
        return kinds


def instruction_rows(count: int, seed: int, split: str, options: InstructionOptions) -> Iterator[dict[str, object]]:
    """The splits share no topic, and a prompt recurs only once its kind has used every request."""
    rng = random.Random(f"instructions/{split}/{seed}")
    topics = [topic for index, topic in enumerate(TOPICS) if (index % _HELD_OUT_EVERY == 0) == (split == "test")]
    requests = [request.format(topic=topic) for topic, request in product(topics, REQUESTS)]
    decks = {name: cycle(rng.sample(requests, len(requests))) for name in options.kinds}
    for key, name in enumerate(islice(cycle(options.kinds), count)):
        kind = KINDS[name]
        arguments = dict(rng.choice(kind.arguments))
        shown = next(iter(arguments.values()), "")
        sentences = [
            next(decks[name]),
            rng.choice(kind.wordings).format(shown[0] if isinstance(shown, list) else shown),
        ]
        instructions = [(kind.instruction_id, arguments)]
        if options.min_words:
            sentences.insert(1, f"Write at least {options.min_words} words.")
            length = {"num_words": options.min_words, "relation": "at least"}
            instructions.append(("length_constraints:number_words", length))
        if options.full_sentence:
            sentences.append("Give one sentence that ends with a period.")
            instructions += _FULL_SENTENCE
        yield {
            "key": key,
            "prompt": " ".join(sentences),
            "instruction_id_list": [instruction_id for instruction_id, _ in instructions],
            "kwargs": [kwargs for _, kwargs in instructions],
        }
