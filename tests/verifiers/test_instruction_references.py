"""Compares our checks with their makers' code, on real responses and on near misses. `-s` prints the counts.

C3_IF_REFERENCE names a folder that holds the makers' packages `ifbench` and `open_instruct`. They need nltk, emoji and
immutabledict, and NLTK's data in NLTK_DATA, or they download it.
"""

import functools
import importlib
import json
import os
import random
import re
import unicodedata
from collections import Counter

import pytest

from c3.verifiers.ifeval import IFEvalVerifier, tokens
from c3.verifiers.ifeval.arguments import read_instructions
from c3.verifiers.ifeval.ifbench import custom, sentences, verbs
from support.instruction_examples import IF_RLVR, IFBENCH, TULU

pytestmark = pytest.mark.slow

# The reference's language detection is random, it pays for hedging, and it has a tagger.
DIFFER = {"validate_response_language", "validate_choice", "words:start_verb"}
PIECES = [*" \n\t.,!?;:'\"*-()[]{}<>/`“”’—…é😀7", "\n\n", "...", "***", "******", " the ", "The ", "n't", "'s", "<em>"]
PIECES += ["</em>", "</i>", "<<", ">>", " U.S. ", " Inc. He ", " J. ", "e.g. ", "3.5", "a.com", "Ph.D.", "cannot", "\r"]


@pytest.fixture
def reference(monkeypatch):
    if not (folder := os.environ.get("C3_IF_REFERENCE")):
        pytest.skip("C3_IF_REFERENCE is not set")
    monkeypatch.syspath_prepend(folder)
    functions = importlib.import_module("open_instruct.if_functions").IF_FUNCTIONS_MAP
    training = importlib.import_module("open_instruct.IFEvalG.instructions_registry").INSTRUCTION_DICT
    classes = training | importlib.import_module("ifbench.instructions_registry").INSTRUCTION_DICT

    def build(example):
        if example.name in functions:
            return lambda text: functions[example.name](text.strip(), **example.arguments)
        checker = classes[example.name](example.name)
        checker.build_description(**example.arguments)
        return lambda text: checker.check_following(text.strip() if example in IF_RLVR else text)

    return build


@pytest.fixture
def responses(shared):
    files = sorted((shared / "data/ifeval").glob("responses_*.jsonl"))
    return [json.loads(line)["response"] for file in files for line in file.open()]


def near_misses(example, count=400):
    draw = random.Random(example.name)
    for _ in range(count):
        parts = re.findall(r"\w+|\W", draw.choice([example.good, example.good, example.bad]))
        for _ in range(draw.randint(1, 3)):
            at = draw.randint(0, len(parts))
            word = draw.choice(parts or PIECES)
            parts[at : at + draw.randint(0, 1)] = [draw.choice(["", word, word.swapcase(), *draw.sample(PIECES, 3)])]
        yield "".join(parts)


def compare(reference, examples, texts_of):
    """How many verdicts were compared, passed and lost to a crash of the reference, and the disagreements."""
    counts, differences = Counter(), {}
    for example in examples:
        theirs, ((_, ours),) = reference(example), read_instructions(example.row())
        for text in filter(str.strip, texts_of(example)):
            try:
                expected = bool(theirs(text))
            except Exception:  # noqa: BLE001
                counts["crashed"] += 1
                continue
            counts.update(compared=1, passed=expected)
            if ours(text) != expected:
                differences.setdefault(example.name, []).append(text)
    print(dict(counts), {name: (len(texts), min(texts, key=len)[:90]) for name, texts in differences.items()})
    return counts, differences


@pytest.mark.parametrize("examples", [TULU, IF_RLVR, IFBENCH], ids=["RLVR-IFeval", "IF-RLVR", "IFBench"])
def test_the_same_verdicts(reference, responses, examples, monkeypatch):
    import nltk

    for name in ("sent_tokenize", "word_tokenize"):
        monkeypatch.setattr(nltk, name, functools.cache(getattr(nltk, name)))
    same = [example for example in examples if example.name not in DIFFER]

    def all_texts(example):
        return [example.good, example.bad, *responses, *near_misses(example)]

    for texts_of in (lambda _: responses, near_misses):
        counts, differences = compare(reference, same, texts_of)
        assert sum(map(len, differences.values())) <= counts["compared"] / 200
    # Given NLTK's sentences, no difference is left.
    for module in (tokens, sentences, custom):
        monkeypatch.setattr(module, "split_sentences", nltk.sent_tokenize)
    differences = compare(reference, same, all_texts)[1]
    # Since 3.10, NLTK also takes the vowel signs of scripts such as Thai for parts of a word.
    for text in differences.pop("count:word_count_range", []):
        assert any(unicodedata.category(letter).startswith("M") for letter in text)
    assert not differences


def test_sentences_and_tokens(reference, responses):
    import nltk

    from_google = importlib.import_module("open_instruct.IFEvalG.instructions_util").split_into_sentences
    draw = random.Random(0)
    noise = ["".join(draw.choices([*PIECES, "A.", "b", "Mr.", " "], k=8)) for _ in range(20_000)]
    assert [text for text in responses + noise if tokens.split_at_stops(text) != from_google(text)] == []
    equal = Counter()
    for text in responses:
        equal["sentences"] += tokens.split_sentences(text) == list(map(str.strip, nltk.sent_tokenize(text)))
        equal["tokens"] += tokens.treebank_tokens(text) == nltk.word_tokenize(text)
    print(dict(equal), "of", len(responses))
    assert min(equal.values()) > 0.97 * len(responses)


def test_emoji(reference):
    from emoji import is_emoji

    known = sentences.emoji_pattern().match
    assert [code for code in range(0x20000) if bool(known(chr(code))) != is_emoji(chr(code))] == []


def test_verbs(reference, responses):
    (example,) = (example for example in IFBENCH if example.name == "words:start_verb")
    theirs, tagged = reference(example), IFEvalVerifier(nltk_tagger=True, all_or_nothing=True)
    openings = [text[:200] for text in responses if text[:200].strip()]
    expected = list(map(theirs, openings))
    assert [tagged.verify(example.row(), text).reward == 1 for text in openings] == expected
    print("(list, tagger):", Counter(zip(map(verbs.starts_with_verb, openings), expected, strict=True)))
