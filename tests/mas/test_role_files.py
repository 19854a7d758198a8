import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from c3.errors import InputError
from c3.mas.cleaning import clean_math
from c3.mas.fanout import parse_fanout, resolve_fanout
from c3.mas.prompts import role_messages
from c3.mas.team import load_roles, load_team
from c3.mas.template import parse_template
from c3.tasks.loading import load_task
from support.scripted_team import DUO, make_question, make_team

SHIPPED = sorted((Path(__file__).parents[2] / "configs" / "roles").glob("*.json"))


def role(name, *depends_on, prompt="Go.", **more):
    return {"role": name, "prompt": prompt, "depends_on": depends_on, **more}


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_in_every_shipped_file_the_last_role_answers_and_sees_all_others(path):
    *others, last = load_roles(path)
    assert last.with_answer
    assert last.ancestors == tuple(other.name for other in others)


def test_roles_speak_first_in_first_out(tmp_path):
    roles = [role("d", "b", "c"), role("c", "a"), role("a"), role("b", "a"), role("e")]
    assert make_team(tmp_path, roles).names == ("a", "e", "c", "b", "d")


def test_a_role_sees_its_ancestors_and_no_others(tmp_path):
    last = role("d", "b", "c", prompt="{a} and {b_output} on {question}")
    _, _, c, d = make_team(tmp_path, [role("a"), role("b", "a"), role("c", "a"), last]).roles
    outputs = {"a": "A {question}", "b": "B", "c": " "}
    assert role_messages(c, make_question(), outputs)[1]["content"] == "Problem:\nQ1\n\nContext:\nA {question}"
    assert role_messages(d, make_question(), outputs) == [
        {"role": "system", "content": "A {question} and B on Q1"},
        {"role": "user", "content": "Problem:\nQ1\n\nContext:\nA {question}\n\nB"},
    ]


@pytest.mark.parametrize(
    ("prompt", "expected"),
    [
        ("<|im_start|>system: Use \\boxed{{}}.<|im_end|>\n", "Use \\boxed{}."),
        ("<|im_start|>SYSTEM\nNo \\boxed{}: {question}<|im_end|>", "No \\boxed{}: Q"),
        ("Systematic work", "Systematic work"),
        ("\\frac{a}{b} in \\boxed{answer}, \\text{question}", "\\frac{a}{b} in \\boxed{answer}, \\textQ"),
        ("\\frac{{a+b}^2}{2}", "\\frac{{a+b}^2}{2}"),
        ('{"a": {"b": 1}} {1, 2} {0} } {', '{"a": {"b": 1}} {1, 2} {0} } {'),
        ('{{"a": {{"b": "{question}"}}}}', '{"a": {"b": "Q"}}'),
        ("{{question}} {{{question}}} { question }", "{question} {Q} Q"),
    ],
)
def test_placeholders_are_filled_and_other_braces_are_text(prompt, expected):
    assert parse_template(prompt, ["question"]).fill({"question": "Q"}) == expected


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.recursive(
        st.sampled_from(["", "x", " ", "{question}"]),
        lambda inner: st.tuples(inner, inner).map("".join) | inner.map(lambda text: "{{" + text + "}}"),
    )
)
def test_a_balanced_python_format_string_reads_as_in_python(prompt):
    assert parse_template(prompt, ["question"]).fill({"question": "{Q}"}) == prompt.format(question="{Q}").strip()


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        ([], "list of one or more roles"),
        (["actor"], "row 1: a role is a mapping"),
        ([{"role": "a"}], "row 1, field 'prompt'"),
        ([role("a", prompt=" ")], "row 1, field 'prompt'"),
        ([role("a"), role("A")], "row 2, field 'role': two roles"),
        ([role("../a")], "field 'role': a role's name"),
        ([role("context")], "is a placeholder"),
        ([{**role("a"), "name": "b"}], "second, different value"),
        ([role("a", with_answer="perhaps")], "field 'with_answer'"),
        ([role("a", with_anser=True)], "field 'with_anser': unknown key. Did you mean 'with_answer'"),
        ([role("actor"), role("b", "acter")], "row 2, field 'depends_on'.*Did you mean 'actor'"),
        ([role("a", "b"), role("b", "a"), role("c")], "cycle keeps a, b from"),
        ([role("a", "a")], "cycle"),
        ([role("a", prompt="{questoin}")], "row 1, field 'prompt': unknown placeholder.*Did you mean 'question'"),
        ([role("a"), role("b", prompt="{a}")], "row 2, field 'prompt': unknown placeholder {a}"),
    ],
)
def test_a_mistake_names_file_row_and_field(tmp_path, roles, message):
    with pytest.raises(InputError, match=f"roles.json.*{message}"):
        make_team(tmp_path, roles)


def test_other_spellings_give_the_same_team(tmp_path):
    spelled = [
        {"name": "reasoner", "Prompt": "Plan.\r\n", "with_answer": None, "depends_on": None},
        {"Role": " actor ", "prompt": "Act.", "depends-on": "Reasoner", "withAnswer": "true"},
    ]
    assert make_team(tmp_path, spelled) == make_team(tmp_path, DUO)


@pytest.mark.parametrize(
    ("environment", "judged", "cleans"),
    [
        ({"verifier": "math"}, ("b",), False),
        ({"env_name": "CodeEnv"}, ("b",), False),
        ({"env_name": "MathEnv"}, ("a",), True),
        ({"verifier": "math", "reward_mode": "vote_binary"}, ("a", "b"), False),
    ],
)
def test_the_task_says_whose_answers_are_judged(tmp_path, environment, judged, cleans):
    make_team(tmp_path, [role("a", with_answer=True), role("b", with_answer=True), role("c")])
    (tmp_path / "rows.jsonl").write_text('{"question": "1+1", "answer": "2"}\n')
    environment = {**environment, "train_datasets": [{"path": "rows.jsonl"}]}
    (tmp_path / "task.yaml").write_text(json.dumps({"mas": {"roles_path": "roles.json"}, "environment": environment}))
    team = load_team(load_task(tmp_path / "task.yaml"))
    assert (team.judged, team.cleans_math) == (judged, cleans)


def test_math_cleaning_keeps_the_mathematics():
    text = (
        "**Actor**: add them<|im_end|>\n```python\nprint(\\boxed{7})\n```\nNameError: x\n```\n2+1\n```\n"
        "The standard Error is \\boxed{3}\nactor: Final Answer: 3"
    )
    assert clean_math(text, ["actor"]) == "add them \n\n```\n2+1\n```\nThe standard Error is \\boxed{3}\n3"


@pytest.mark.parametrize("value", ["2,4", " 2, 4 ", "[2, 4]", "2 4", "2x4", [2, 4], ("2", "4")])
def test_fanout_spellings(value):
    assert parse_fanout(value) == (2, 4)


@pytest.mark.parametrize(
    ("value", "roles", "budget", "replay", "expected"),
    [
        (None, 2, 8, True, (2, 4)),
        (None, 1, 5, True, (5,)),
        ("2,4", 2, 8, False, (8, 1)),
        ("3,1,2", 3, 6, True, (3, 1, 2)),
    ],
)
def test_fanout_defaults(value, roles, budget, replay, expected):
    assert resolve_fanout(value, roles=roles, budget=budget, replay=replay) == expected


@pytest.mark.parametrize("value", [None, "", "0,4", "-2,-2", "2.2", "2,,2", "4", "2,3", [True, 4]])
def test_a_wrong_fanout_is_refused(value):
    with pytest.raises(InputError, match="c3_fanout"):
        resolve_fanout(value, roles=2, budget=4, replay=True)
