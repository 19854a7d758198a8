"""The trainer's command. With `--task` it runs a task file; without, upstream's own launcher."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from c3.errors import C3Error, InputError, full_disk_message
from c3.tasks.loading import load_task
from c3.tasks.settings import trainer_flags
from openrlhf.cli.train_ppo_ray_tooling import split_flags
from openrlhf.run_folder.metadata import redact_text, secret_values
from openrlhf.settings import flat
from openrlhf.settings.help import help_text
from openrlhf.terminal.stop_signals import StopSignals
from openrlhf.utils.errors import RunError, UsageError


def main(argv: Sequence[str]) -> int:
    """The exit status: 0 done, 1 failed, 2 bad input, 75 or 130 stopped by a signal."""
    secrets = secret_values(argv, {})
    try:
        if not argv or any(word == "-h" or word.partition("=")[0] == "--help" for word in argv):
            print(_help(argv))
            return 0 if argv else 2
        tasks = [words for name, words in split_flags(argv) if name in ("task", "c3_task")]
        if not tasks:
            from openrlhf.cli.without_task import train_without_task

            train_without_task(trainer_flags(), argv)
            return 0
        if len(tasks[-1]) != 1:
            raise UsageError("--task takes one task file")
        return _run_task(tasks[-1][0], argv, secrets)
    except (C3Error, UsageError, RunError) as error:
        print(f"error: {redact_text(str(error), secrets)}", file=sys.stderr)
        return 2 if isinstance(error, InputError | UsageError) else 1
    except OSError as error:
        if (message := full_disk_message(error)) is None:
            raise
        print(f"error: {message}", file=sys.stderr)
        return 1


def _help(argv: Sequence[str]) -> str:
    """With the flags of the plugins that the command line or its task names."""
    # The first flag takes any stray words, which are no reason to refuse help.
    flags = split_flags(["--", *("--help" if word == "-h" else word for word in argv)])
    plugins = [word for name, words in flags if name == "plugin" for word in words]
    for task in [word for name, words in flags if name in ("task", "c3_task") for word in words][-1:]:
        try:
            plugins = [*load_task(task).plugins, *plugins]
        except InputError as error:
            print(f"warning: {error}", file=sys.stderr)
    return help_text(trainer_flags(tuple(plugins)).parser, dict(flags).get("help", []))


def _run_task(name: str, argv: Sequence[str], secrets: list[str]) -> int:
    signals = StopSignals()
    task = load_task(name)  # A mistake in it is reported before the slower imports.
    from c3.training.job import build_job, plan_lines
    from openrlhf.trainer.launch import run_job

    job = build_job(task, argv)
    secrets += secret_values(argv, flat(job.args))
    if job.args.dry_run:
        print("\n".join(plan_lines(job)))
        return 0
    return run_job(job, signals, secrets)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
