"""The trainer's help, the page that is made from it, and the help of every `c3` command."""

import runpy
from pathlib import Path

import pytest
import typer

from c3.cli.main import app
from c3.tasks.settings import trainer_flags
from c3.training.plugin import TaskPlugin
from openrlhf.cli.train_ppo_ray import main
from openrlhf.settings.catalog import ENTRIES
from openrlhf.settings.parser import build_parser
from support.training import write_task

ROOT = Path(__file__).parents[2]
PLUGIN = """
from openrlhf.trainer.ppo_trainer_plugins import TrainerPlugin

class Mine(TrainerPlugin):
    def add_arguments(self, parser):
        parser.add_argument("--mine.cost", type=float, default=0.25, help="the cost of 100%% of a token")
        parser.add_argument("--mine.bare")
"""


@pytest.fixture
def shown(capsys, monkeypatch):
    def show(*argv, columns=400):
        monkeypatch.setenv("COLUMNS", str(columns))
        assert main(argv) == 0
        return capsys.readouterr().out

    return show


def flags_in(text):
    return [line.split()[0][2:] for line in text.splitlines() if line.startswith("  --")]


def test_the_usual_flags_fit_one_screen(shown):
    text = shown("--help", columns=120)
    assert 20 <= len(flags_in(text)) <= 30 and {"from", "ckpt.best_metric_key"} <= set(flags_in(text))
    assert len(text.splitlines()) <= 40 and max(map(len, text.splitlines())) <= 120
    assert "--help all" in text and shown("-h", columns=120) == text


def test_all_gives_every_setting_with_its_range_and_default(shown):
    text = shown("--help", "all")
    assert ENTRIES.keys() <= set(flags_in(text))
    assert [name for name, entry in ENTRIES.items() if entry.description not in text] == []
    entries = text.split("\n  --")[1:]
    assert [entry for entry in entries if "default: " not in entry and "unset, " not in entry] == []
    assert "prompts per step (at least 1; default: 8)" in text
    assert shown("--help=all") == text


@pytest.mark.parametrize(
    ("words", "found", "absent"),
    [
        (["LoRA"], "ds.lora.rank", "rollout.top_p"),
        (["learning", "rate"], "actor.adam.lr", "actor.muon.momentum"),
        (["actor_learning_rate"], "actor.adam.lr", "critic.adam.lr"),
        (["max-steps"], "max_steps", "eval.steps"),
        (["dapo"], "recipe", "preset"),
        (["rate"], "actor.adam.lr", "rollout.engine"),
    ],
)
def test_words_find_flags_by_name_old_name_description_or_choice(shown, words, found, absent):
    flags = flags_in(shown("--help", *words))
    assert found in flags and absent not in flags


def test_a_word_that_no_flag_mentions_is_an_error_with_a_hint(capsys):
    assert main(["--help", "temprature"]) == 2
    assert "no flag mentions 'temprature'. Did you mean 'temperature'?" in capsys.readouterr().err


def test_help_knows_the_plugins_of_the_task_and_of_the_command_line(shown, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    text = shown("--task", str(write_task(tmp_path, "model", plugins=["mine.py:Mine"])), "--help", "mine")
    assert flags_in(text) == ["mine.cost", "mine.bare"]
    assert "the cost of 100% of a token (default: 0.25)" in text
    assert shown("--help", "mine", "--plugin", f"{tmp_path}/mine.py:Mine") == text


def test_a_broken_command_line_still_gets_help(shown):
    assert shown("stray", "--task", "missing.yaml", "--nonsense", "--help") == shown("--help")


def test_no_flag_of_the_trainer_or_its_own_plugin_lacks_a_description():
    parser = build_parser()
    TaskPlugin.add_arguments(object.__new__(TaskPlugin), parser)
    actions = [*parser._actions, *trainer_flags().actions.values()]
    assert [action.option_strings for action in actions if not (action.help or "").strip()] == []


def undescribed(command, name):
    yield from [] if command.help else [name]
    yield from (f"{name} {parameter.name}" for parameter in command.params if not parameter.help)
    for inner in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from undescribed(command.get_command(None, inner), f"{name} {inner}")


def test_no_command_or_option_of_c3_lacks_a_description():
    assert list(undescribed(typer.main.get_command(app), "c3")) == []


def test_the_reference_page_is_current_and_names_every_setting():
    page = (ROOT / "docs/settings.md").read_text()
    assert page == runpy.run_path(str(ROOT / "scripts/settings_page.py"))["settings_page"]() + "\n", "run: make format"
    assert [name for name in ENTRIES if f"`{name}`" not in page] == []
