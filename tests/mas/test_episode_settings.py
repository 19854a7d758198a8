"""Mistakes in the keys for rounds, tools and untrained roles are refused before any model loads."""

import json

import pytest
import yaml

from c3.errors import InputError
from c3.training.job import build_job

A, B = {"role": "a", "prompt": "A."}, {"role": "b", "prompt": "B.", "depends_on": "a"}
SERVED = {"model": "m", "endpoint": "http://127.0.0.1:1/v1"}


def job(folder, roles=None, rounds=1, c3=None, **environment):
    (folder / "rows.jsonl").write_text(
        '{"problem": "1+1?", "answer": 2, "clue": "x"}\n{"problem": "2+2?", "answer": 4}\n'
    )
    task = {"model": "org/model", "environment": {"train_datasets": "rows.jsonl", **environment}, "c3": c3}
    if roles:
        (folder / "roles.json").write_text(json.dumps(roles))
        task["mas"] = {"roles_path": "roles.json", "rounds": rounds}
    (folder / "task.yaml").write_text(yaml.safe_dump(task))
    return build_job(str(folder / "task.yaml"), ["--run_dir", str(folder / "run")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"roles": [A | {"tools": "retry"}, B]}, "retry has no effect for 'a'"),
        ({"max_turns": 3}, "task.yaml, field 'max_turns': it has no effect"),
        ({"roles": [A], "rounds": 2}, "field 'mas.rounds': rounds are for two or more roles"),
        ({"roles": [A | {"private": "clue"}, B]}, "field 'private': role 'a' is shown 'clue', but question rows:2"),
        ({"roles": [A | {"private": "problem"}, B]}, "row 1, field 'private': 'problem' names the prompt"),
        ({"roles": [A | {"private": "answer"}, B | {"prompt": "{answer}"}]}, "row 2, field 'prompt': unknown placeh"),
        ({"roles": [A, B | {"listens_to": ["c"]}]}, "row 2, field 'listens_to': there is no role 'c'"),
        ({"roles": [A, B | {"model": "m"}]}, "row 2, field 'model': add 'frozen'"),
        ({"roles": [A, B | {"endpoint": SERVED["endpoint"]}]}, "a served role needs its 'model'"),
        ({"roles": [A, B | SERVED | {"endpoint": "nowhere"}]}, "role 'b' must start with http"),
        ({"roles": [A, B | SERVED | {"api_key_env": "C3_NO_SUCH_KEY"}]}, "C3_NO_SUCH_KEY, which is not set"),
        ({"roles": [A | {"frozen": True}, B | SERVED]}, "none is left to train"),
        ({"roles": [A | {"temperature": 0}, B]}, "row 1, field 'temperature': a trained role must sample"),
        (
            {"tools": "retry", "max_turns": 2, "c3": {"algorithm": "c3", "fanout": "2,2,2"}},
            "an episode has 2 decisions",
        ),
    ],
)
def test_a_mistake_names_its_place(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        job(tmp_path, **options)


def test_a_leading_fan_out_of_one_draws_a_warning_and_a_later_one_does_not(tmp_path):
    method = job(tmp_path, tools="retry", c3={"algorithm": "c3", "fanout": "1,2,1,4"}).plugins[0].method
    assert [warning[:22] for warning in method.warnings()] == ["turn 1 has a fan-out o"]
