"""Naming a run's step as a model, and exporting it. The checkpoints are written here, as ZeRO-2 lays them out."""

import json
import math
import re
import shutil

import pytest
import torch
import yaml
from markdown_it import MarkdownIt
from transformers import AutoModelForCausalLM
from typer.testing import CliRunner

from c3.cli.main import app
from c3.errors import InputError
from c3.evaluation.models import find_models
from c3.training.job import build_job
from openrlhf.run_folder.files import StepFile
from openrlhf.run_folder.metadata import write_run
from openrlhf.run_folder.saved_models import find_saved
from openrlhf.trainer.checkpoints import Checkpoints
from openrlhf.utils.errors import UsageError
from support.tiny_model import make_tiny_model
from support.training import weights, write_task

HARDWARE = {"placement": {"ds.param_dtype": "fp32"}}
SCORE = "eval/heldout/accuracy"


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return make_tiny_model(tmp_path_factory.mktemp("private") / "model")


def begin(folder, model, *flags, **task):
    """The job of a run in `folder/run`, whose run.json is written."""
    flags = ["--run_dir", str(folder / "run"), *flags]
    job = build_job(str(write_task(folder, model, **task)), flags)
    write_run(job.run_dir, job.describe(HARDWARE))
    (job.run_dir / "metrics.jsonl").touch()
    return job


def save_step(job, step, keep=9, value=None):
    """Every weight of the first policy is the step's number, and of the second twice that."""

    def write(folder):
        for factor, (name, spec) in enumerate(job.policies.items(), 1):
            state = AutoModelForCausalLM.from_pretrained(spec.model).state_dict()
            module = {key: torch.full_like(weight, factor * (value or step)) for key, weight in state.items()}
            (folder / "deepspeed" / name).mkdir(parents=True)
            torch.save({"module": module}, folder / "deepspeed" / name / "mp_rank_00_model_states.pt")

    StepFile(job.run_dir / "metrics.jsonl").append({"step": step, SCORE: step / 10, "eval/heldout/questions": 2})
    return Checkpoints(job.run_dir, keep, math.inf).save(step, {}, write)


def value_of(folder):
    (value,) = torch.cat([weight.flatten() for weight in weights(folder).values()]).unique().tolist()
    return value


def export(*words):
    result = CliRunner().invoke(app, ["export", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture
def job(tmp_path, model):
    job = begin(tmp_path / "me@lab", model)
    for step in (2, 4):
        save_step(job, step)
    return job


def test_a_run_stands_for_its_newest_checkpoint_until_it_has_finished(job, model):
    run = job.run_dir
    for name, step in {run: 4, f"{run}@2": 2, f"{run}/@02": 2, run / "checkpoints" / "step_000002": 2}.items():
        assert value_of(find_models(str(name), ["any"])["any"]) == step
    StepFile(run / "metrics.jsonl").append({"step": 5})
    shutil.copytree(model, run / "final")
    assert find_models(str(run), "a") == find_models(f"{run}@5", "a") == {"a": str(run / "final")}


@pytest.mark.parametrize(
    ("suffix", "message"),
    [
        ("@3", "no model of step 3; it has the steps 2, 4"),
        ("@", "needs a step or 'best'"),
        ("@-1", "needs a step or 'best'"),
        ("@best", "takes ckpt.best_metric_key"),
        ("@2/actor", "no policy 'actor', only policy"),
        ("x@2", "there is no run folder"),
        ("/checkpoints@2", "it has no run.json"),
    ],
)
def test_a_wrong_name_is_explained(job, suffix, message):
    with pytest.raises(UsageError, match=message):
        find_saved(f"{job.run_dir}{suffix}")


def test_a_step_that_is_made_again_is_converted_again(job):
    assert value_of(find_saved(f"{job.run_dir}@4").folder("policy")) == 4
    save_step(job, 4, value=7)
    assert value_of(find_saved(f"{job.run_dir}@4").folder("policy")) == 7


def test_a_damaged_checkpoint_gives_no_model(job, tmp_path):
    (file,) = job.run_dir.glob("checkpoints/step_000004/deepspeed/policy/*")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(InputError, match="is damaged: the content of deepspeed/policy/"):
        export(job.run_dir, "--out", tmp_path / "exports" / "out")
    assert list((tmp_path / "exports").iterdir()) == []


def test_a_run_keeps_the_model_that_it_began_with_while_its_source_goes_on(job, tmp_path):
    flags = ["--algo.advantage.estimator", "gae"]
    first = begin(tmp_path / "child", "../me@lab/run", *flags)
    save_step(job, 6, keep=1)
    again = build_job(first.args.task, ["--run_dir", str(first.run_dir), *flags])
    assert again.models == first.models == [again.args.actor.model_name_or_path] and value_of(*again.models) == 4
    assert value_of(*begin(tmp_path / "other", "../me@lab/run@4").models) == 4
    assert value_of(*begin(tmp_path / "third", "../me@lab/run").models) == 6


def test_each_role_gets_its_own_policy(tmp_path, model):
    options = {"roles": "duo", "c3__policy_sharing": "per_role"}
    save_step(team := begin(tmp_path, model, **options), 3)
    child = begin(tmp_path / "child", f"{team.run_dir}@3", **options)
    assert {role: value_of(spec.model) for role, spec in child.policies.items()} == {"reasoner": 3, "actor": 6}
    with pytest.raises(UsageError, match="name one, as in .*run@3/reasoner"):
        begin(tmp_path / "alone", team.run_dir)
    assert value_of(*begin(tmp_path / "alone", "../run@3/actor").models) == 6

    helper = {"role": "helper", "prompt": "Help.", "model": "../run@3/actor", "frozen": True}
    roles = [helper, {"role": "solver", "prompt": "Solve.", "with_answer": True}]
    (tmp_path / "child" / "mixed.json").write_text(json.dumps(roles))
    mixed = begin(tmp_path / "mixed", model, roles="duo", mas={"roles_path": str(tmp_path / "child" / "mixed.json")})
    assert value_of(mixed.frozen["helper.frozen"].model) == 6

    export(team.run_dir, "--out", tmp_path / "both")
    export(f"{team.run_dir}@3/actor", "--out", tmp_path / "one")
    assert [value_of(tmp_path / name) for name in ("both/reasoner", "both/actor", "one")] == [3, 6, 6]


def test_an_export_overwrites_nothing(job, tmp_path):
    (out := tmp_path / "out").mkdir()
    export(f"{job.run_dir}@2", "--out", out)
    for taken in (out, out / "README.md"):
        with pytest.raises(InputError, match="overwrites nothing"):
            export(job.run_dir, "--out", taken)
    assert value_of(out) == 2 and not any(out.glob(".*")) and not (job.run_dir / "models").exists()


def test_the_card_gives_the_step_s_scores_and_no_secret_path_or_markup(tmp_path, model):
    name = "a`|<img src=x> [b](c)\n# d"
    sets = {"train_datasets": [{"name": name, "path": "prompts.jsonl"}]}
    flags = ["--logger.wandb.org", "hidden-org", "--reward.remote_url", "http://u:hidden-word@127.0.0.1:1/score"]
    save_step(job := begin(tmp_path, model, *flags, environment=sets, actor__eps_clip=0.3), 2)
    save_step(job, 4)
    export(f"{job.run_dir}@2", "--out", out := tmp_path / "out", "--base-model", "org/tiny")

    for file in out.iterdir():
        assert not re.search(rb"hidden-|127\.0|" + re.escape(bytes(tmp_path.parent)), file.read_bytes()), file
    _, header, body = (out / "README.md").read_text().split("---\n", 2)
    assert yaml.safe_load(header)["base_model"] == "org/tiny"
    assert "| `heldout` | `accuracy` | `2` |  | `0.2` |" in body and "| `actor.eps_clip` | `0.3` |" in body
    page = MarkdownIt().enable("table").render(body)
    assert "<td><code>a`|&lt;img src=x&gt; [b](c) # d</code></td>" in page
