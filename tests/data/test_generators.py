import pytest

from c3.data.generators import GENERATORS, generate_rows
from c3.data.generators.instructions import KINDS
from c3.data.generators.topics import REQUESTS, TOPICS
from c3.data.prompts import question_text
from c3.errors import InputError
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import build_verifier, detect_verifier

SENTENCE = "Many people enjoy learning more about this subject every single day."
DISOBEDIENT = "Well, the sky is blue and the grass is green. People know that very well."
OBEDIENT = {
    "no_comma": lambda _: SENTENCE,
    "lowercase": lambda _: SENTENCE.lower(),
    "capitals": lambda _: "THE THING THAT THEY THINK WITH THE OTHERS IS THAT THE WEATHER WAS WARM.",
    "quotation": lambda _: f'"{SENTENCE}"',
    "keyword": lambda arguments: f"{SENTENCE} {arguments['keywords'][0]}",
    "forbidden_word": lambda _: SENTENCE,
    "end_phrase": lambda arguments: f"{SENTENCE} {arguments['end_phrase']}",
    "postscript": lambda _: f"{SENTENCE}\nP.S. So do I.",
    "title": lambda _: f"<<Learning>>\n{SENTENCE}",
    "highlight": lambda _: SENTENCE.replace("enjoy", "*enjoy*"),
    "bullet": lambda _: f"* {SENTENCE}",
    "one_sentence": lambda _: SENTENCE,
}


def rows(name, count=40, seed=0, split="train", **options):
    return list(generate_rows(name, count=count, seed=seed, split=split, options=options))


@pytest.mark.parametrize("name", GENERATORS)
def test_a_seed_fixes_the_rows_and_the_splits_share_no_prompt(name):
    assert rows(name) == rows(name) != rows(name, seed=1)
    assert len(rows(name)) == 40
    assert {detect_verifier(row) for row in rows(name)} == {GENERATORS[name].verifier}
    train, test = (
        {(question_text(row), row.get("clue")) for row in own}
        for own in (rows(name, 200), rows(name, seed=1, split="test"))
    )
    assert not train & test


@pytest.mark.parametrize("kind", KINDS)
def test_each_instruction_can_be_followed_and_broken(kind):
    verifier = build_verifier(VerifierSpec("ifeval"))
    for row in rows("instructions", 6, kinds=[kind], min_words=8):
        verifier.check(row)
        assert verifier.verify(row, OBEDIENT[kind](row["kwargs"][0])).info["strict"] == [True, True]
        assert verifier.verify(row, DISOBEDIENT).info["strict"] == [False, True]
        assert verifier.verify(row, "yes").info["strict"][1] is False
        assert "at least 8 words" in row["prompt"]


def test_instruction_splits_use_every_topic_and_share_none():
    topic_of = {request.format(topic=topic): topic for topic in TOPICS for request in REQUESTS}

    def topics(split):
        prompts = [row["prompt"] for row in rows("instructions", 800, split=split, kinds=["no_comma"])]
        return {topic_of[prompt[: min(prompt.find(mark) % 999 for mark in ".?") + 1]] for prompt in prompts}

    assert sorted([*topics("train"), *topics("test")]) == sorted(TOPICS)


def test_arithmetic_answers_are_right():
    for row in rows("arithmetic", 100, max_number=50):
        small, large = sorted(int(word.strip(".,")) for word in row["problem"].split() if word[0].isdigit())
        is_difference = "left" in row["problem"] or "many more" in row["problem"]
        expected = large * small if "each" in row["problem"] else large - small if is_difference else large + small
        assert int(row["answer"]) == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("instruction", {}, "Did you mean 'instructions'"),
        ("instructions", {"kinds": ["no_commas"]}, "options.kinds.*Did you mean 'no_comma'"),
        ("instructions", {"min_word": 3}, "Did you mean 'min_words'"),
        ("instructions", {"split": "dev"}, "train and test"),
        ("countdown", {"level": 2}, "options.level.*unknown key"),
    ],
)
def test_a_mistake_is_named(name, options, message):
    with pytest.raises(InputError, match=message):
        rows(name, **options)
