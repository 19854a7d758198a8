"""The frozen model of settings, and its border with upstream's parser and namespace."""

import pickle

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from c3.errors import InputError
from c3.tasks.loading import load_task
from c3.tasks.recorded_settings import kept_defaults
from c3.tasks.settings import normalize_settings, resolve_args, trainer_flags
from openrlhf.cli import upstream_train_ppo_ray
from openrlhf.settings import Settings, flat, updated
from openrlhf.settings.catalog import ENTRIES
from openrlhf.settings.schema import settings_schema
from openrlhf.utils.flag_values import public_config, upstream_namespace
from support.training import write_task

CHOSEN_FOR_TASKS = {
    "algo.advantage.estimator",
    "algo.kl.init_coef",
    "rollout.batch_size",
    "rollout.n_samples_per_prompt",
    *(f"{model}.{name}" for model in ("actor", "critic") for name in ("lr_scheduler", "lr_warmup_ratio")),
    "eval.n_samples_per_prompt",
    "ckpt.save_steps",
    "vllm.enable_prefix_caching",
}
RANGED = sorted(name for name, entry in ENTRIES.items() if entry.usage.within.words)
PLUGIN = """
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

class Mine(TrainerPlugin):
    def add_arguments(self, parser):
        parser.add_argument("--mine.deep.sizes", type=int, nargs="+", default=[1])
        parser.add_argument("--rollout.bonus", type=float, default=0.5)
        parser.add_argument("--schema", default="plain")
        parser.add_argument("--temperature", type=int, default=3)
"""


def shape(action):
    return action.dest, action.nargs, action.const, action.type or str, bool(action.choices)


def test_the_model_knows_every_flag_of_upstreams_parser_and_reads_it_alike():
    theirs = {
        flag[2:]: action for action in upstream_train_ppo_ray.build_parser()._actions for flag in action.option_strings
    }
    ours = trainer_flags().actions
    assert len(theirs) > 150
    assert theirs.keys() - ours.keys() == set(), "declare each in openrlhf/settings, with `refused` if tasks ignore it"
    assert {name: shape(ours[name]) for name in theirs} == {name: shape(action) for name, action in theirs.items()}
    assert [name for name in theirs if set(theirs[name].choices or ()) - set(ours[name].choices or ())] == []


def test_a_default_is_upstreams_unless_it_is_derived_or_chosen_for_tasks():
    theirs, ours = vars(upstream_train_ppo_ray.build_parser().parse_args([])), flat(Settings())
    theirs = {name: tuple(value) if isinstance(value, list) else value for name, value in theirs.items()}
    assert {name for name, value in theirs.items() if ours[name] not in (None, value)} == CHOSEN_FOR_TASKS


def test_every_default_is_of_its_fields_type_and_in_its_range():
    assert flat(Settings.model_validate(Settings().model_dump(), strict=True)) == trainer_flags().defaults()


def test_settings_are_changed_only_by_copying():
    args = Settings()
    with pytest.raises(ValidationError, match="frozen"):
        args.actor.adam.lr = 1.0
    changed = updated(args, {"actor.adam.lr": 1.0, "reward.clip_range": [0, 1]})
    assert dict(flat(changed).items() - flat(args).items()) == {"actor.adam.lr": 1.0, "reward.clip_range": (0, 1)}
    with pytest.raises(AssertionError, match="actor.adam.rate"):
        updated(args, {"actor.adam.rate": 1.0})


def test_what_upstream_does_to_its_namespace_stays_there():
    args = updated(Settings(), {"algo.advantage.is_correction_threshold": [2.0], "logger.wandb.key": "a-secret-key"})
    namespace = upstream_namespace(args)
    namespace.algo.advantage.is_correction_threshold.insert(0, 0.0)
    assert args.algo.advantage.is_correction_threshold == (2.0,)
    assert public_config(namespace).keys() == flat(args).keys()
    assert "a-secret-key" not in f"{args!r} {public_config(namespace)}"


def test_a_plugins_flags_are_settings_under_any_name(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    task = load_task(write_task(tmp_path, "model", plugins=["mine.py:Mine"], mine__deep__sizes=[2, 3]))
    args = pickle.loads(pickle.dumps(updated(resolve_args(task, ["--temperature", "0"]), {"device": "cpu"})))
    for form in (args, upstream_namespace(args)):
        assert (form.mine.deep.sizes, form.rollout.bonus, form.schema, form.temperature) == ([2, 3], 0.5, "plain", 0)
        assert form.rollout.temperature == 1
    with pytest.raises(ValidationError, match="frozen"):
        args.mine.deep.sizes = []


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.sampled_from(RANGED), st.integers(-2, 5))
def test_the_schema_and_the_trainer_agree_on_ranges(name, value):
    try:
        is_taken = normalize_settings({name: value}, "task.yaml") == {name: value}
    except InputError as error:
        assert f"it must be {ENTRIES[name].usage.within.words}, not {value}" in str(error)
        is_taken = False
    assert jsonschema.Draft202012Validator(settings_schema()["properties"][name]).is_valid(value) == is_taken


@pytest.mark.parametrize("value", ["nan", "inf"])
def test_a_number_with_a_range_is_finite(value):
    for name in (name for name in RANGED if ENTRIES[name].value_type is float):
        with pytest.raises(InputError, match="it must be"):
            normalize_settings({name: value}, "task.yaml")


def test_a_recorded_whole_number_is_the_same_as_its_float():
    todays = {"algo.advantage.gamma": 1.0, "reward.clip_range": (-10.0, 10.0)}
    assert kept_defaults(todays, {"algo.advantage.gamma": 1, "reward.clip_range": [-10, 10]}) == []
