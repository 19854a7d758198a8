import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from c3.errors import InputError
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.verifiers.base import VerifierSpec
from c3.verifiers.ifeval import IFEvalVerifier
from c3.verifiers.ifeval.checks import CHECKS, has_bullets, has_placeholders, has_title
from c3.verifiers.ifeval.counting import count_capital_words, count_sentences

ENGLISH = "the weather is lovely this morning and we are going for a walk along the river"
# Instruction, arguments, a response that follows it, and one that does not.
EXAMPLES = [
    ("keywords:existence", {"keywords": ["C++", "f("]}, "c++ has f(x)", "C has f(x)"),
    ("keywords:frequency", {"keyword": "a.", "frequency": 2, "relation": "at least"}, "a. A.", "ab ac a."),
    ("keywords:forbidden_words", {"forbidden_words": ["cat", "C++"]}, "cats and C", "I like C++ a lot"),
    ("keywords:letter_frequency", {"letter": "#", "let_frequency": 2, "let_relation": "less than"}, "#a", "#a #b"),
    ("language:response_language", {"language": "de"}, "Das Wetter ist heute wirklich sehr schön.", "12345"),
    ("length_constraints:number_sentences", {"num_sentences": 2, "relation": "less than"}, "Dr. Li left.", "Go. Now."),
    ("length_constraints:number_paragraphs", {"num_paragraphs": 2}, "a\n***\nb", "a *** *** b"),
    ("length_constraints:number_words", {"num_words": 3, "relation": "at least"}, "it's here", "two words"),
    (
        "length_constraints:nth_paragraph_first_word",
        {"num_paragraphs": 2.0, "nth_paragraph": 2.0, "first_word": "later"},
        'Now.\n\n"Later," he said.',
        "Later.\n\nNow.",
    ),
    ("detectable_content:number_placeholders", {"num_placeholders": 2}, "[a] and [b]", "[a] and [b\n]"),
    ("detectable_content:postscript", {"postscript_marker": "P.S."}, "Bye.\np. s. call", "Bye. PS call"),
    ("detectable_format:number_bullet_lists", {"num_bullets": 0}, "**No** list", "  * one"),
    ("detectable_format:constrained_response", {}, "My answer is no.", "My answer is never."),
    ("detectable_format:number_highlighted_sections", {"num_highlights": 2}, "*a* **b**", "*a* * *"),
    ("detectable_format:multiple_sections", {"section_spliter": "Day", "num_sections": 2}, "Day 1 Day 2", "Day 1 Day"),
    ("detectable_format:json_format", {}, '```json\n{"a": 1}\n```', "[" * 5000),
    ("detectable_format:title", {}, "<<Rain>>", "<< >>"),
    ("combination:two_responses", {}, "a ****** b", "a ****** a"),
    ("combination:repeat_prompt", {"prompt_to_repeat": "Say hi."}, "say hi. Hi!", "Hi! Say hi."),
    ("startend:end_checker", {"end_phrase": "Any questions?"}, '"Done. any questions?"', "Any questions? No."),
    ("startend:quotation", {}, ' "Hello" ', '"'),
    ("change_case:capital_word_frequency", {"capital_frequency": 2, "capital_relation": "at least"}, "A, B", "A-B c"),
    ("change_case:english_capital", {}, ENGLISH.upper(), ENGLISH.title()),
    ("change_case:english_lowercase", {}, ENGLISH, "il fait très beau ce matin et nous allons nous promener"),
    ("punctuation:no_comma", {}, "tea", "tea, please"),
]
EVERY_INSTRUCTION = {"instruction_id_list": [e[0] for e in EXAMPLES], "kwargs": [e[1] for e in EXAMPLES]}


def row_of(name, arguments):
    return {"instruction_id_list": [name], "kwargs": [arguments]}


def test_the_examples_cover_all_25_instructions():
    assert [example[0] for example in EXAMPLES] == list(CHECKS)
    assert len(CHECKS) == 25


@pytest.mark.parametrize(("name", "arguments", "good", "bad"), EXAMPLES, ids=[example[0] for example in EXAMPLES])
def test_each_instruction(name, arguments, good, bad):
    rewards = [IFEvalVerifier().verify(row_of(name, arguments), response).reward for response in (good, bad, " \n")]
    assert rewards == [1, 0, 0]


def test_options_choose_the_reward():
    row = {"instruction_id_list": ["startend:quotation", "punctuation:no_comma"], "kwargs": [{}, {"keyword": None}]}
    response = 'Here it is:\n"Tea"'
    verdict = IFEvalVerifier().verify(row, response)
    assert (verdict.reward, verdict.status) == (0.5, "incorrect")
    assert (verdict.info["strict"], verdict.info["loose"]) == ([False, True], [True, True])
    assert IFEvalVerifier(all_or_nothing=True).verify(row, response).reward == 0
    assert IFEvalVerifier(mode="loose").verify(row, response).status == "correct"


@pytest.mark.parametrize(
    ("row", "field", "words"),
    [
        (row_of("punctuation:no_commas", {}), "instruction_id_list[0]", "punctuation:no_comma'"),
        (row_of("detectable_format:number_bullet_lists", {"bullets": 2}), "kwargs[0].bullets", "num_bullets"),
        (row_of("detectable_format:number_bullet_lists", {"num_bullets": 2.5}), "kwargs[0].num_bullets", "whole"),
        (row_of("detectable_format:number_bullet_lists", {"num_bullets": True}), "kwargs[0].num_bullets", "whole"),
        (row_of("detectable_format:number_bullet_lists", {}), "kwargs[0].num_bullets", "needs"),
        (row_of("keywords:existence", {"keywords": "cat"}), "kwargs[0].keywords", "list"),
        (row_of("language:response_language", {"language": "German"}), "kwargs[0].language", "de, el"),
        (row_of(EXAMPLES[7][0], {"num_words": 3, "relation": "at most"}), "kwargs[0].relation", "less than"),
        (row_of(EXAMPLES[8][0], {**EXAMPLES[8][1], "nth_paragraph": 3}), "kwargs[0].nth_paragraph", "between"),
        ({"instruction_id_list": ["startend:quotation"], "kwargs": []}, "kwargs", "0 sets"),
        ({"instruction_id_list": [], "kwargs": []}, "instruction_id_list", "at least one"),
    ],
)
def test_bad_references_are_refused_by_field(row, field, words):
    with pytest.raises(InputError, match=words) as refusal:
        IFEvalVerifier().check(row)
    assert refusal.value.field == field


@pytest.mark.parametrize(
    ("text", "sentences"),
    [
        ("It cost 3.50 in the U.S. last year. Really?! Yes.", 3),
        ('He said "Stop." Then he left.', 2),
        ("Well... maybe. John F. Kennedy spoke.", 2),
        ("1. Wash\n2. Dry", 3),
    ],
)
def test_sentences(text, sentences):
    assert count_sentences(text) == sentences


def test_capital_words_split_like_the_reference():
    assert count_capital_words("I DON'T like the U.S.A's X-RAY, (OK)?") == 6


@given(st.text("[]<>*- \na", max_size=30))
def test_linear_checks_agree_with_the_backtracking_patterns_that_define_them(text):
    placeholders = len(re.findall(r"\[.*?\]", text))
    assert has_placeholders(text, placeholders)
    assert not has_placeholders(text, placeholders + 1)
    assert has_bullets(text, sum(len(re.findall(rf"(?m)^\s*{mark}.*$", text)) for mark in (r"\*[^*]", "-")))
    assert has_title(text) == any(title.lstrip("<").rstrip(">").strip() for title in re.findall("<<.+>>", text))


@given(st.text(max_size=60))
def test_any_text_gets_a_verdict_and_strict_implies_loose(text):
    info = IFEvalVerifier().verify(EVERY_INSTRUCTION, text).info
    assert all(loose for strict, loose in zip(info["strict"], info["loose"], strict=True) if strict)


def test_hostile_responses_stay_within_the_deadline():
    # A quadratic check would need minutes of CPU time for any of these.
    responses = [f"x{unit * (100_000 // len(unit))}x" for unit in ("\n", " ", "[", "<", "*", ".", "A", "a.", ".)", "1")]
    with VerifierPool(1) as pool:
        verdicts = pool.score([ScoreRequest((VerifierSpec("ifeval"),), EVERY_INSTRUCTION, text) for text in responses])
    assert {verdict.status for verdict in verdicts} == {"incorrect"}


@pytest.mark.parametrize("model", ["gpt4", "qwen2.5-0.5b"])
def test_the_reference_verdict_on_every_stable_instruction(shared, model):
    rows = [json.loads(line) for line in (shared / f"data/ifeval/responses_{model}.jsonl").open()]
    assert len(rows) > 500
    for row in rows:
        info, expected = IFEvalVerifier().verify(row, row["response"]).info, row["expect"]
        for index, name in enumerate(row["instruction_id_list"]):
            if index not in expected["unstable"] and name not in expected["unstable"]:
                for mode in ("strict", "loose"):
                    assert info[mode][index] == expected[mode][index], (row["key"], name, mode)
