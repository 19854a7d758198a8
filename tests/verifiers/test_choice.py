import random
from collections import Counter

import pytest

from c3.errors import InputError
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import build_verifier, detect_verifier
from support.task_files import load_data, write_jsonl

CITIES = ["Rome", "Paris", "New York", "Oslo"]
ROW = {"question": "Which city is the capital of France?", "choices": CITIES, "answer": 1}
TEN = {"question": "Pick one.", "options": [f"thing {word}" for word in "qrstuvwxyz"], "answer": "I"}
LISTING = "A. Rome\nB. Paris\nC. New York\nD. Oslo"

# `@` is the chosen letter, `%` its text, and `^` another letter.
COMMITTED = [
    *("@", "@.", "(@)", "@)", "[@]", "**@**", "@. %", "(@) %", "@: %", "@ - %", "%", "%.", "**%**", "**@. %**"),
    *("Answer: @", "ANSWER: @", "Answer:@", "**Answer:** @", "**Answer: @**", "**Answer**: (@)", "Answer: $@$"),
    *("Answer:\n@", "### Answer\n\n**@. %**", "Final Answer: @. %", "Answer: Option @", "Answer: %", "#### @"),
    *("The answer is (@).", "the answer is @", "The answer is: @", "The correct option is @.", "The answer is %."),
    *(
        "\\boxed{@}",
        "$\\boxed{\\text{@}}$",
        "\\boxed{\\textbf{(@)}\\ \\text{%}}",
        "\\[\n\\boxed{(@)}\n\\]",
        "\\boxed{%}",
    ),
    *("<answer>@</answer>", "<answer>\n@. %\n</answer>", "<answer>\\boxed{@}</answer>", "<answer>It is @.</answer>"),
    *('{"answer": "@"}', '```json\n{"reason": "a guess", "answer": "@"}\n```', "答案是@。", "答案：@"),
    *("I choose @.", "I'll go with (@).", "Option @ is correct.", "@ is the correct answer.", "So it must be @."),
    *("The capital is %.", "The capital is **@. %**, which lies on a river.", "It is %. It has been for long."),
    *("The answer is @ because ^ is too far north.", "The answer is @, not ^.", "Answer: @. ^ is wrong."),
    *("The answer is @, and ^ is a distractor.", "Not ^. The answer is @.", "The answer is not ^; it is @."),
    "A capital is a seat of government. I think the answer is @. A good question, I must say.",
    "If the answer is ^, the map is wrong. The answer is @.",
    "@\n\nThe others lie in other countries.",
    "@. %\n\nIt is the seat of government.",
    f"The options are:\n{LISTING}\n\n@",
    f"{LISTING}\n\nOnly one fits, so the answer is @.",
    f"Answer: @\n\n{LISTING}",
    "A. Rome is in Italy.\nB. Paris is in France.\nC. New York is not.\nD. Oslo is in Norway.\n\nTherefore, @.",
    "**Answer:**\nA. Rome is old.\nB. Paris is large.\nC. New York is new.\nD. Oslo is cold.\n\nThat leaves option @.",
    "Answer: @\n\nWhy not the others?\n- Option ^: this is incorrect.",
    "Answer: @\n\n^. That one lies elsewhere. This is wrong.",
    "The answer is ^. Wait, that is wrong. The answer is @.",
    "\\boxed{^}\nActually, I misread the question. \\boxed{@}",
    "Answer: ^. No, wait, it's @.",
    "I first thought the answer is ^, but that fails.\n\nFinal answer: @",
    "The answer is @. Wait, let me check. Yes, @ is correct.",
    *("% is the capital.", "@) % is the capital.", "_@_", "<choice>@</choice>", "Of these, only @ fits."),
    *("The answer is ^. Correction: @.", "Answer: ^. I change my answer to @."),
    "The answer is @. If the question were about another country, the answer would be ^.",
    "<think>The answer is ^ or maybe not.</think>@",
    "We get \\boxed{42} on the way.\nAnswer: @",
]
HEDGED = [
    *("Answer: @ or none of them", "Answer: @ vs ^", "The answer is @ unless it is ^.", "% is not the capital."),
    *("@ or ^", "^ or @", "@/^", "@, ^", "@ and ^", "@\n^", "@ ^", "A B C D", "A\nB\nC\nD", LISTING, "ABCD"),
    *("Answer: @ or ^", "Answer: @, ^", "Answer: @ and ^", "Answer: (@) or (^)", "Answer: @\nAnswer: ^", "Answer: @/^"),
    *("Answer: ^\nAnswer: @", "The answer is either @ or ^.", "The answer is @ (or ^).", "Answer: @. Or maybe ^."),
    *("\\boxed{@} \\boxed{^}", "\\boxed{^} or \\boxed{@}", "\\boxed{@, ^}", "\\boxed{@^}", "^ or \\boxed{@}"),
    *("\\boxed{@} or ^", "<answer>@ or ^</answer>", "<answer>^</answer><answer>@</answer>", "\\boxed{@}\nAnswer: ^"),
    *("The answer is @, but it could also be ^.", "The answer is @, though ^ is also possible.", "Answer: @, maybe ^"),
    *(
        "Maybe the answer is ^. Maybe the answer is @.",
        "@ is correct. ^ is correct.",
        "Answer: ^. %",
        "Answer: **@** or **^**",
    ),
    *("The answer is @ if we count suburbs, and ^ if we do not.", "Both @ and ^ are correct.", "Answer: @\n^"),
    *("The answer is not @.", "It is not %.", "Is the answer @?", "@ is wrong.", "The answer is @. No, that is wrong."),
    *(
        "Rome or Paris or New York or Oslo",
        "Rome, Paris, New York, Oslo",
        "Answer: A. Rome B. Paris C. New York D. Oslo",
    ),
    *("<think>The answer is @.</think>", "<think>The answer is @", "", "I don't know.", "Answer: @. Wait, it's not @."),
]


def choice(**options):
    return build_verifier(VerifierSpec("choice", options))


def paid_options(template, letter):
    """The gold answers under which the response is paid."""
    text, other = CITIES["ABCD".index(letter)], "ABCD"["ABCD".index(letter) - 1]
    response = template.replace("@", letter).replace("^", other).replace("%", text)
    return "".join(gold for gold in "ABCD" if choice().verify({**ROW, "answer": gold}, response).reward)


@pytest.mark.parametrize("template", COMMITTED)
def test_the_option_that_a_response_commits_to_is_paid_and_no_other(template):
    assert [paid_options(template, letter) for letter in "ABCD"] == list("ABCD")


@pytest.mark.parametrize("template", HEDGED)
def test_a_hedge_or_a_denial_is_paid_under_no_gold_answer(template):
    assert [paid_options(template, letter) for letter in "ABCD"] == [""] * 4


@pytest.mark.parametrize(
    "response",
    [
        *("A good question.", "The answer is a city.", "Answer: A city in Europe", "I think so.", "I", "I'm unsure."),
        *("Answer: I am not sure.", "The answer is I don't know", "A", "Answer: I", "A\u00a0thing like that"),
    ],
)
def test_the_article_and_the_pronoun_are_no_answers(response):
    paid = [gold for gold in "AI" if choice().verify({**TEN, "answer": gold}, response).reward]
    assert paid == [letter for letter in "AI" if response in (letter, f"Answer: {letter}")]


@pytest.mark.parametrize(
    ("options", "response", "chosen"),
    [
        (["7", "7.5", "75", "-7"], "The answer is 7.5", "B"),
        (["7", "7.5", "75", "-7"], "So 2 + 5 = 7.", "A"),
        (["7", "7.5", "75", "-7"], "Answer: -7", "D"),
        (["7", "7.5", "75", "-7"], "Answer: 7/2", None),
        (["7", "7.5", "75", "-7"], "Answer: 7 or 75", None),
        (["7", "7.5", "75", "-7"], "First x = 7.\nThen we need to", None),
        (["$\\frac{1}{2}$", "$\\frac{1}{3}$"], "\\boxed{\\dfrac{1}{3}}", "B"),
        (["Heat", "Light", "Both A and B"], "The answer is both A and B.", "C"),
        (["Heat", "Light", "A and B"], "Answer: C. A and B", "C"),
        (["T cells", "A cell wall", "B cells"], "Answer: B cells", "C"),
        (["T cells", "A cell wall", "B cells"], "The answer is a cell wall.", "B"),
        (["O", "A", "B", "AB"], "Answer: B", "B"),
        (["O", "A", "B", "AB"], "Answer: C. B", "C"),
        (["AA", "Aa", "aa"], "The answer is Aa.", "B"),
        (["I only", "II only", "I and II"], "Answer: I and II", "C"),
        (["Paris", "Paris, Texas"], "Answer: Paris, Texas", "B"),
        (["True", "False"], "False", "B"),
        (["Yes", "No"], "No, it does not.", "B"),
        (["Yes", "No"], "No idea.", None),
        (["Rome", "Paris"], "answer: b", "B"),
        (["Rome", "Paris"], "Answer: C", None),
    ],
)
def test_options_are_told_apart_by_their_whole_text(options, response, chosen):
    verdict = choice().verify({"question": "Which?", "choices": options, "answer": 0}, response)
    assert verdict.info.get("answer") == chosen


@pytest.mark.parametrize(
    "fields",
    [
        *({"choices": CITIES, "answer": gold} for gold in (1, 1.0, "1", "B", "b", "(B)", "B. Paris", "Paris", ["B"])),
        {"options": CITIES, "answer": "B", "answer_index": 1},
        {"choices": '["Rome", "Paris", "New York", "Oslo"]', "answer": "1"},
        {"choices": "['Rome' 'Paris'\n 'New York' 'Oslo']", "label": 1},
        {"choices": {"text": CITIES, "label": list("ABCD")}, "answerKey": "B"},
        {"choices": {"text": CITIES, "label": list("1234")}, "answerKey": "2"},
        {
            "choices": f"{{'text': array({CITIES}, dtype=object), 'label': array({list('ABCD')}, dtype=object)}}",
            "answerKey": "B",
        },
        {
            "choices": [{"text": city, "label": label} for label, city in zip("ABCD", CITIES, strict=True)],
            "answerKey": "B",
        },
        {"options": {**dict(zip("ABCD", CITIES, strict=True)), "E": None}, "answer": "Paris", "answer_idx": "B"},
        {"options": ["A)Rome", "B)Paris", "C)New York", "D)Oslo"], "correct": "B"},
        {**dict(zip("ABCD", CITIES, strict=True)), "E": "", "answer": "B"},
        {**dict(zip("abcd", CITIES, strict=True)), "answer": "b"},
        {**{f"Option {n}": city for n, city in enumerate(CITIES, 1)}, "answer": 2},
    ],
)
def test_each_layout_gives_the_same_question(fields):
    row = {"question": ROW["question"], **fields}
    assert detect_verifier(row) == "choice"
    assert f"France?\n\n{LISTING}\n\nReason" in choice().prompt(row, row["question"])[0]["content"]
    assert [choice().verify(row, f"Answer: {letter}").reward for letter in "ABCD"] == [0, 1, 0, 0]


@pytest.mark.parametrize("fields", [{"a": 2, "b": 5}, {"A": "2", "B": "5", "C": "0"}, {"options": {"seed": 1}}, {}])
def test_a_math_row_is_left_to_math(fields):
    assert detect_verifier({"question": "2+5?", "answer": "7", **fields}) == "math"


@pytest.mark.parametrize(
    ("fields", "message", "answer_as", "right"),
    [
        ({"choices": ["1", "2", "3"], "answer": "2"}, "ambiguous.*answer_as: index.*answer_as: text", "text", "B"),
        ({"choices": ["O", "A", "B"], "answer": "A"}, "ambiguous.*answer_as: letter", "letter", "A"),
        ({"choices": CITIES, "answer": 4}, "none of the 4 options.*answer_as: number", "number", "D"),
        ({"choices": ["6", "7"], "answer": 7}, "answer_as: text", "text", "B"),
        ({"choices": CITIES, "answer": "B", "answer_index": 2}, "name different options", "letter", "B"),
    ],
)
def test_an_unclear_gold_answer_is_refused_until_the_task_says_how_to_read_it(fields, message, answer_as, right):
    row = {"question": "Which?", **fields}
    with pytest.raises(InputError, match=message):
        choice().check(row)
    assert choice(answer_as=answer_as).verify(row, f"Answer: {right}").reward == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"choices": ["Rome"]}, "choices.*2 to 26"),
        ({"choices": ["Rome", None, "Oslo"]}, "option 2 is empty"),
        ({"choices": "Rome, Paris"}, "expected a list"),
        ({"answer": "Lyon"}, "answer.*none of the 4"),
        ({"answer": -1}, "none of the 4"),
        ({"answer": ["A", "B"]}, "several options"),
        ({"answer": None}, "answer.*missing"),
    ],
)
def test_a_bad_row_is_refused(fields, message):
    with pytest.raises(InputError, match=message):
        choice().check({**ROW, **fields})


def test_an_integer_is_an_index_and_a_repeated_option_is_right_in_both_places():
    row = {"question": "Which?", "choices": ["1", "4", "2", "4"], "answer": 1}
    assert [choice().verify(row, f"Answer: {letter}").reward for letter in "ABCD"] == [0, 1, 0, 1]


def test_the_shuffle_is_fixed_by_the_row_and_spreads_the_right_option():
    def right(number):
        wrong = {f"Incorrect Answer {n}": city for n, city in enumerate(CITIES[1:], 1)}
        row = {"question": f"Riddle {number}?", "Correct Answer": "Rome\n", **wrong}
        [letter] = [letter for letter in "ABCD" if choice().verify(row, letter).reward]
        assert f"\n{letter}. Rome\n" in choice().prompt(row, row["question"])[0]["content"]
        return letter

    letters = "".join(map(right, range(200)))
    assert letters[:12] == "DAACDBACDDBA"  # Saved responses are judged by this order.
    assert min(Counter(letters).values()) > 30


@pytest.mark.parametrize(
    ("listing", "right"),
    [
        (LISTING, "B"),
        ("(A) Rome (B) Paris (C) New York (D) Oslo", "B"),
        ("a) Rome\nb) Paris\nc) New York\nd) Oslo\nThink well.", "B"),
        ("1. Rome\n2. Paris\n3. New York\n4. Oslo", "2"),
        ("A: Oslo\nB: Rome\nC: Paris\nD: New York", "C"),
    ],
)
@pytest.mark.parametrize("fields", [{"choices": CITIES}, {}])
def test_options_that_the_question_lists_are_not_posed_twice(listing, right, fields):
    row = {"question": f"Which is in France?\n{listing}", "answer": "Paris", **fields}
    assert choice().prompt(row, row["question"])[0]["content"].count("Paris") == 1
    assert choice().verify(row, f"Answer: {right}").reward == choice().verify(row, "Answer: Paris").reward == 1
    assert choice().verify(row, "Answer: Rome").reward == 0


def test_a_list_of_something_else_does_not_hide_the_options():
    row = {"question": "Which hold?\nA. Ice floats.\nB. Ice sinks.", "choices": ["Neither", "The first"], "answer": 1}
    assert "A. Neither\nB. The first" in choice().prompt(row, row["question"])[0]["content"]


def test_a_chat_gets_the_options_and_no_second_request(tmp_path):
    chat = [{"role": "system", "content": "Use \\boxed{}."}, {"role": "user", "content": "Which is in France?"}]
    write_jsonl(tmp_path / "rows.jsonl", [{"messages": chat, "choices": CITIES, "answer": 1}])
    [question] = load_data(tmp_path, {"train_datasets": ["rows.jsonl"]}).train["rows"]
    assert question.messages[-1]["content"] == f"Which is in France?\n\n{LISTING}"


def test_an_example_in_a_copied_question_is_no_answer():
    row = {**ROW, "question": f'{ROW["question"]} Show your choice in the answer field, as in "answer": "B".'}
    assert choice().verify(row, choice().prompt(row, row["question"])[0]["content"]).reward == 0


def test_no_text_makes_it_fail():
    draws = random.Random(0)
    pieces = [*"ABCD()*$\n.,{}\ud800", " or ", "Answer: ", "\\boxed{", "<answer>", "</answer>", "Paris", " is ", "wait"]
    for _ in range(1500):
        assert choice().verify(ROW, "".join(draws.choices(pieces, k=draws.randint(1, 25)))).reward in (0, 1)
