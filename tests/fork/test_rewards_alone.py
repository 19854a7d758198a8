"""What the rewards do without the trainer, and that their distribution declares all that they import."""

import ast
import sys
import tomllib
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from typer.testing import CliRunner

from c3.cli.main import COMMANDS, WITHOUT_TRAINER, app
from c3.data.paths import packaged_presets, packaged_tasks
from c3.data.readers import read_rows
from c3.errors import InputError, SetupError
from c3.install import has_trainer
from c3.rewards.pool import VerifierPool
from c3.rewards.scorer import ScoreRequest
from c3.tasks.documents import read_document
from c3.tasks.loading import load_task
from c3.tasks.reward_settings import FLAGS, OLD_NAMES, RewardSettings, pick_reward_settings
from c3.verifiers.base import VerifierSpec
from c3.verifiers.registry import build_verifier
from openrlhf.settings import Settings
from openrlhf.settings.catalog import ENTRIES
from support.fork_checkout import ROOT
from support.task_files import load_data, sums, write_jsonl, write_task

TRAINER, REWARDS = (tomllib.loads((ROOT / at / "pyproject.toml").read_text())["project"] for at in (".", "rewards"))

# The imports inside functions that the rewards alone never reach, or reach after a check that names the install.
GUARDED = {
    "c3.data.arrow_rows": {"datasets", "pyarrow"},
    "c3.sandbox.e2b": {"e2b", "e2b_code_interpreter"},
    "c3.sandbox.morph": {"morphcloud"},
    "c3.tasks.loading": {"c3.tasks.recipes", "c3.tasks.settings", "openrlhf"},
    "c3.tasks.reward_settings": {"c3.tasks.settings", "openrlhf"},
    "c3.verifiers.code.codeforces": {"pyarrow"},
    "c3.verifiers.code.ioi": {"datasets"},
    "c3.verifiers.ifeval.ifbench.verbs": {"nltk"},
    "c3.verifiers.reasoning_gym.library": {"reasoning_gym"},
    "c3.verifiers.reasoning_gym.program": {"reasoning_gym"},
    "c3.verifiers.reward_model.loading": {"safetensors", "torch", "transformers"},
    "c3.verifiers.reward_model.network": {"jinja2", "torch"},
}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "c3").rglob("*.py")
}


def imports(node, guarded, in_function=False):
    """The modules of `c3` and the other packages that running this code may import."""
    if isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
        for alias in node.names:
            name = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
            while name not in MODULES and "." in name:
                name = name.rpartition(".")[0]
            if not (in_function and name in guarded):
                yield name
    elif not (isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"):
        for child in ast.iter_child_nodes(node):
            yield from imports(child, guarded, in_function or isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))


def test_the_rewards_import_only_what_their_distribution_declares():
    declared = {canonicalize_name(Requirement(line).name) for line in REWARDS["dependencies"]}
    providers = metadata.packages_distributions()
    libraries = ("c3.credit", "c3.rewards", "c3.sandbox", "c3.verifiers", "c3.integration.marl_specs")
    pending = [name for name in MODULES if name.startswith(libraries) and not name.startswith("c3.rewards.ray_")]
    pending += [f"c3.cli.{name}" for name in ("main", *WITHOUT_TRAINER)]
    undeclared = set()
    for module in pending:
        source = ast.parse(MODULES[module].read_text())
        for name in {*imports(source, GUARDED.get(module, ())), module.rpartition(".")[0] or module}:
            if name in MODULES:
                pending += [name] * (name not in pending)
            elif name not in sys.stdlib_module_names:
                if not declared & set(map(canonicalize_name, providers.get(name, ()))):
                    undeclared.add(f"{module} imports {name}")
    assert not undeclared
    assert GUARDED.keys() <= set(pending)


def test_both_distributions_agree_on_what_they_share():
    for key in ("version", "requires-python", "scripts", "license"):
        assert REWARDS[key] == TRAINER[key]
    assert set(REWARDS["dependencies"]) <= set(TRAINER["dependencies"])
    for extra, lines in REWARDS["optional-dependencies"].items():
        assert set(lines) <= set(TRAINER["optional-dependencies"].get(extra, TRAINER["dependencies"]))


@pytest.fixture
def remove_trainer(monkeypatch):
    def remove():
        for name in ("openrlhf_upstream", "datasets", "pyarrow", "torch"):
            monkeypatch.setitem(sys.modules, name, None)
        has_trainer.cache_clear()

    yield remove
    has_trainer.cache_clear()


def test_reward_settings_have_the_trainers_spellings_and_defaults():
    entries = [ENTRIES[flag] for flag in FLAGS.values()]
    spellings = {name: entry.name for entry in entries for name in (*entry.old_names, entry.usage.alias) if name}
    assert spellings == OLD_NAMES
    assert RewardSettings.of(Settings()) == RewardSettings()
    assert not any(pick_reward_settings(read_document(path)) for path in packaged_presets().values())


def test_a_task_reads_alike_without_the_trainer(tmp_path, remove_trainer):
    write_jsonl(tmp_path / "0/other.jsonl", sums(2))
    sections = [
        {"data": {"prompt_dataset": "other.jsonl", "max_len": 99}, "eval_dataset": "other.jsonl"},
        {"reward": {"remote_url": "http://127.0.0.1:1", "patience": "1e1"}, "reward.workers": 3, "preset": "one_gpu"},
        {"remote_rm_url": None, "max_steps": 2},
    ]
    environment = {"train_datasets": "rows.jsonl", "c3_credit_variant": "reward_only"}
    paths = [write_task(tmp_path / str(n), environment, trainer=one, recipe="rloo") for n, one in enumerate(sections)]

    def read():
        tasks = map(load_task, [*paths, *packaged_tasks().values()])
        return [(task.environment, task.roles_path, RewardSettings.of_task(task)) for task in tasks]

    expected = read()
    remove_trainer()
    assert read() == expected
    assert expected[0][2].eval_dataset == str(tmp_path / "0/other.jsonl") and expected[1][2].workers == 3


@pytest.mark.parametrize(
    ("trainer", "error", "message"),
    [
        ({"reward": {"workers": 0}}, InputError, "task.yaml, field 'reward.workers': it should be greater than 0"),
        ({"prompt_data": "a", "data.prompt_dataset": "b"}, InputError, "data.prompt_dataset is set twice"),
        ({"preset": "mine.yaml"}, SetupError, "reading the preset 'mine.yaml' needs the trainer"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_refused(tmp_path, remove_trainer, trainer, error, message):
    remove_trainer()
    with pytest.raises(error, match=message):
        RewardSettings.of_task(load_task(write_task(tmp_path, {"train_datasets": "rows.jsonl"}, trainer=trainer)))


def test_the_trainers_commands_are_listed_and_name_their_install(remove_trainer):
    remove_trainer()
    others = [name for name in COMMANDS if name not in WITHOUT_TRAINER]
    assert CliRunner().invoke(app, ["--help"]).output.count("Needs the trainer") == len(others)
    for command in (*([name, "run", "--out", "x", "--help"] for name in others), ["data", "schema"]):
        with pytest.raises(SetupError, match=r"needs the trainer.*`pip install \.`"):
            CliRunner().invoke(app, command, catch_exceptions=False)


def test_a_feature_without_its_package_names_the_extra(tmp_path, remove_trainer):
    (tmp_path / "rows.parquet").write_bytes(b"PAR1")
    (tmp_path / "state.json").write_text("{}")
    remove_trainer()
    for path in (tmp_path / "rows.parquet", tmp_path):
        with pytest.raises(SetupError, match=r"pip install '\./rewards\[data\]'"):
            list(read_rows(path))
    for source in ("someone/set", {"modebench": "level1_countdown"}):
        with pytest.raises(SetupError, match=r"needs datasets.*\./rewards\[data\]"):
            load_data(tmp_path, {"train_datasets": [source]})
    with pytest.raises(SetupError, match=r"needs torch.*\./rewards\[reward-model\]"):
        build_verifier(VerifierSpec("reward_model", {"model": "someone/model"})).preflight()


def test_a_package_that_the_sandbox_lacks_is_an_error_and_not_a_zero():
    spec = VerifierSpec("code", {"packages": ["not_installed"]})
    answer = "```python\nimport not_installed\ndef f(): return 1\n```"
    with VerifierPool(1) as pool:
        [verdict] = pool.score([ScoreRequest((spec,), {"test_list": ["assert f() == 1"]}, answer, "")])
        assert (verdict.status, verdict.reward) == ("error", None)
        assert "not installed here: not_installed" in verdict.detail
        with pytest.raises(SetupError, match="not_installed"):
            pool.preflight([spec])
