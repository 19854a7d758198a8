"""Finds subcommands, and turns our errors into a message and an exit status."""

from __future__ import annotations

import importlib
import sys
from functools import partial
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from c3.errors import C3Error, InputError, full_disk_message
from c3.install import has_trainer, require_trainer

COMMANDS = (
    "init",
    "data",
    "probe",
    "score",
    "sweep",
    "runs",
    "eval",
    "export",
    "report",
    "compare",
    "diagnose",
    "reproduce",
    "serve",
    "router",
    "doctor",
)
WITHOUT_TRAINER = ("init", "data", "probe", "score", "serve", "router", "doctor")


class LazyCommands(TyperGroup):
    """Imports only the subcommand that is run. Each module has a Typer `app`."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        if cmd_name not in WITHOUT_TRAINER and not has_trainer():
            return TyperCommand(
                cmd_name,
                callback=partial(require_trainer, f"c3 {cmd_name}"),
                help="Needs the trainer, which is not installed.",
                add_help_option=False,
                context_settings={"ignore_unknown_options": True, "allow_extra_args": True},
                rich_markup_mode=None,
            )
        command = typer.main.get_command(importlib.import_module(f"c3.cli.{cmd_name}").app)
        command.name = cmd_name
        return command


app = typer.Typer(
    cls=LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would double the time of `c3 --help`
    context_settings={"max_content_width": 120},
)


@app.callback()
def describe() -> None:
    """Tools around training with verifiable rewards. To train: python -m openrlhf.cli.train_ppo_ray --task FILE"""


def main() -> None:
    try:
        app(prog_name="c3")
    except C3Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:
        if (message := full_disk_message(error)) is None:
            raise
        sys.exit(f"error: {message}")
