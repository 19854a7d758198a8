import json
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from c3.data.paths import packaged_tasks
from c3.data.task_data import load_task_data
from c3.errors import InputError
from c3.mas.team import load_team
from c3.tasks.documents import read_document
from c3.tasks.loading import load_task, task_schema
from c3.tasks.settings import resolve_args
from c3.training.method import settle_method
from support.task_files import sums, write_jsonl, write_task

SCHEMA = Path(__file__).parents[2] / "configs" / "task.schema.json"
ROLES = '[{"role": "reasoner", "prompt": "Plan."}, {"role": "actor", "prompt": "Go.", "depends_on": ["reasoner"]}]'

PLUGIN = """
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

class Hook(TrainerPlugin):
    def add_arguments(self, parser):
        parser.add_argument("--flavour")
"""

# The keys and layout of the C3 paper's task files.
PAPER_STYLE = """
experiment_name: "sums"
mas:
  roles_path: "../roles/math/two.json"
environment:
  env_name: "MathEnv"
  train_datasets:
    - {name: "first", path: "data/A/train.jsonl", weight: 1.0, limit: null, split: train}
    - {name: "second", path: "data/B/train.jsonl", weight: 1.0, limit: 2}
  eval_suites:
    - {name: "A+", path: "data/A/test.jsonl", limit: null}
  sampling_mode: merge_epoch
  mix_seed: 42
  reshuffle_each_epoch: true
  math_backend: marft
  use_math_verify: true
  reward_mode: vote_binary
  episode_length: 1
  c3_credit_variant: value_only
c3:
  c3_fanout: "2,4"
"""


def load(tmp_path, text):
    (tmp_path / "t.yaml").write_text(text)
    return load_task(tmp_path / "t.yaml")


def test_a_task_in_the_papers_layout_loads_from_another_directory(tmp_path, monkeypatch):
    root = tmp_path / "project"
    write_jsonl(root / "data/A/train.jsonl", sums(4))
    write_jsonl(root / "data/B/train.jsonl", sums(4, 10))
    write_jsonl(root / "data/A/test.jsonl", sums(3, 20))
    for name, text in {"tasks/math.yaml": PAPER_STYLE, "roles/math/two.json": ROLES}.items():
        (root / "configs" / name).parent.mkdir(parents=True)
        (root / "configs" / name).write_text(text)
    monkeypatch.chdir(tmp_path)

    task = load_task("project/configs/tasks/math.yaml")
    data = load_task_data(task)

    assert (task.name, task.model, load_team(task).names) == ("sums", None, ("reasoner", "actor"))
    assert task.settings == {"c3.credit_variant": "value_only", "c3.fanout": "2,4"}
    assert sorted(question.source for question in data.epoch(0, 0)) == ["first"] * 4 + ["second"] * 4
    assert [question.id for question in data.eval["A+"]] == ["A+:1", "A+:2", "A+:3"]
    assert [(spec.name, spec.options) for spec in data.verifiers] == [("math", {"backend": "symbolic"})]


def test_paths_are_found_beside_the_task_first_and_hub_ids_stay(tmp_path, monkeypatch):
    for folder in ("task", "cwd"):
        (tmp_path / folder / "model").mkdir(parents=True)
        (tmp_path / folder / "hooks.py").write_text(PLUGIN)
    (tmp_path / "cwd/roles.json").write_text(ROLES)
    monkeypatch.chdir(tmp_path / "cwd")
    trainer = {"critic.model_name_or_path": "./model", "actor.model_name_or_path": "org/name", "flavour": "mint"}
    keys = {"model": "model", "plugins": ["hooks.py:Hook"], "mas": {"roles_path": "roles.json"}}
    task = load_task(write_task(tmp_path / "task", {}, trainer=trainer, **keys))
    assert task.model == task.settings["critic.model_name_or_path"] == str(tmp_path / "task/model")
    assert task.settings["actor.model_name_or_path"] == "org/name"
    assert task.plugins == [f"{tmp_path}/task/hooks.py:Hook"]
    assert task.settings["flavour"] == "mint"
    assert task.roles_path == tmp_path / "cwd/roles.json"


def test_settings_are_nested_dotted_or_old(tmp_path):
    task = load(tmp_path, "environment: {}\ntrainer: {actor_learning_rate: 1e-6, rollout: {batch_size: 8}}\n")
    assert task.settings == {"actor.adam.lr": 1e-6, "rollout.batch_size": 8}


def with_set(entry):
    return f"environment: {{train_datasets: [{entry}]}}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("- a", "a task file is a mapping"),
        ("model: x", "'environment': this key is required"),
        ("enviroment: {}", "'enviroment': unknown key. Did you mean 'environment'"),
        ("environment: {Verifier: math}", "'environment.Verifier'.*Did you mean 'verifier'"),
        ("environment: {}\nverifier: math", "belongs under 'environment'"),
        ("environment: {}\nmax_steps: 3", "belongs under 'trainer'"),
        ("environment: {}\nversion: 2", "'version': it should be 1, not 2"),
        ("environment: {}\n3: x", "3"),
        ("environment: {verifier: }", "'environment.verifier': it has no value"),
        ("environment: {}\nmas: {roles_path: gone.json}", "'mas.roles_path': there is no 'gone.json' in"),
        ("environment: {}\nmas: {roles: a.json}", "Did you mean 'roles_path'"),
        ("environment: {}\nplugins: [gone.py:A]", "'plugins': there is no 'gone.py'"),
        ("environment: {}\ntrainer: {actor.adam.rl: 1}", "actor.adam.lr"),
        ("environment: {c3_fanout: '2,4'}\nc3: {c3_fanout: '4,2'}", "under both 'environment' and 'c3'"),
        ("environment: {episode_length: 2}", "episode_length': it should be 1"),
        ("environment: {sampling_mode: mix}", "'concat', 'interleave' or 'merge_epoch', not 'mix'"),
        ("environment: {eval_suites: [{path: a, weight: 2}]}", "no effect on an eval suite"),
        (with_set("{path: a, limt: 2}"), r"train_datasets\[0\].limt'.*Did you mean 'limit'"),
        (with_set("{path: a, limit: 2.5}"), "limit': it should be a valid integer"),
        (with_set("{path: a, limit: true}"), "limit': it should be a number"),
        (with_set("{path: a, weight: 0}"), "weight': it should be greater than 0"),
        (with_set("{path: a, data_files: [[a]]}"), "data_files"),
        (with_set("{name: a}"), "needs one of the keys"),
        (with_set("{path: a, count: 512}"), "'count' has no effect beside 'path'"),
        (with_set("{path: a, generate: instructions}"), "'path' has no effect beside 'generate'"),
        (with_set("{holdout: 3}"), "belongs under eval_suites"),
        (with_set("{path: a, weight: 2}, b"), "no effect under sampling_mode concat"),
        (with_set("{path: a, name: x}, {path: b, name: x}"), "are named 'x'"),
        (with_set("{path: a, name: x/y}"), "name': it labels metrics"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_fix(tmp_path, text, message):
    with pytest.raises(InputError, match=message) as refusal:
        load(tmp_path, text)
    assert refusal.value.file == str(tmp_path / "t.yaml")


def test_a_missing_task_lists_the_shipped_ones():
    with pytest.raises(InputError, match=r"no such task file.*ifeval"):
        load_task("ifval")


@pytest.mark.parametrize("name", packaged_tasks())
def test_every_shipped_task_loads_by_name_and_fits_the_schema(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    task = load_task(name)
    data = load_task_data(task, download=False)
    assert task.model
    assert settle_method(resolve_args(task), load_team(task)).policies
    environment = task.environment
    assert len(data.files) + len(data.skipped) == len(environment.train_datasets) + len(environment.eval_suites)
    assert not data.warnings
    if name in ("demo", "modebench", "mixed"):
        assert not data.skipped
    jsonschema.validate(read_document(task.path), json.loads(SCHEMA.read_text()))


@pytest.mark.parametrize(
    ("name", "file", "rows"),
    [("ifeval", "ifeval/prompts.jsonl", 541), ("math", "math/math500.jsonl", 500), ("code", "code/mbpp.jsonl", 974)],
)
def test_shipped_tasks_need_no_download_with_a_local_file(shared, name, file, rows):
    data = load_task_data(load_task(name), prompt_dataset=str(shared / "data" / file), download=False)
    assert not data.skipped
    assert not data.warnings
    assert data.files[0]["rows"] == rows
    assert len(data.eval["heldout"]) == 32


def test_the_published_schema_is_current():
    assert json.loads(SCHEMA.read_text()) == task_schema(), "run: c3 data schema > configs/task.schema.json"


@pytest.mark.parametrize(
    "document",
    [
        {"environment": {"verifer": "math"}},
        {"environment": {"train_datasets": [{"path": "a", "limit": 0}]}},
        {"environment": {}, "trainer": {"c3.algorithm": "ppo"}},
    ],
)
def test_the_schema_refuses_mistakes(document):
    assert not jsonschema.Draft202012Validator(task_schema()).is_valid(document)


def test_loading_a_task_imports_nothing_heavy():
    code = (
        "import sys; from c3.integration import marl_specs; from c3.data import task_data;"
        "task_data.load_task_data(marl_specs.load_task('paper_math'), download=False);"
        "print({'torch', 'ray', 'transformers', 'datasets', 'pyarrow', 'sympy'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
