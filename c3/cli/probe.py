"""`c3 probe`: test a task's rewards without a model."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated

import typer

app = typer.Typer(add_completion=False)


@app.command()
def probe(
    task_file: Annotated[str, typer.Option("--task", help="A task file, or a shipped task's name.")],
    dataset: Annotated[str | None, typer.Option(help="Data files to use instead of the task's sets.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="Rows to draw from each set.")] = 64,
    every_row: Annotated[bool, typer.Option("--all", help="Probe every row.")] = False,
    seed: Annotated[int, typer.Option(help="Seeds the draw.")] = 0,
    reference: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that holds a right answer.")
    ] = None,
    form: Annotated[
        str | None, typer.Option("--format", metavar="TEXT", help="How your reward wants an answer: 'Result = {}'.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Count partial credit and luck as findings too.")] = False,
    allow: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="Excuse a kind of answer: 'near miss'. Repeatable.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with whole examples.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Worker processes. Default: one a core.")] = None,
) -> None:
    """Send a task's rewards worthless answers and the references. Exits 0, 1 on a finding or error, 2 on bad input."""
    from c3.cli.task_questions import load_questions, open_scorer
    from c3.errors import InputError
    from c3.install import has_trainer
    from c3.mas.team import load_team
    from c3.probe.battery import kind_named
    from c3.probe.findings import tally_rewards
    from c3.probe.report import Report
    from c3.probe.trials import Prober
    from c3.tasks.loading import load_task
    from c3.tasks.reward_settings import RewardSettings

    allowed = [kind_named(name) for name in allow or ()]
    with redirect_stdout(sys.stderr):  # A user's reward may print when it is imported.
        task = load_task(task_file)
        settings = RewardSettings.of_task(task)
        if not has_trainer():
            print("note: without the trainer, the task's training settings and plugins are not checked")
        if workers:
            settings = settings.model_copy(update={"workers": workers})
        if dataset:
            settings = settings.model_copy(update={"prompt_dataset": dataset, "eval_dataset": None})
            task = replace(task, environment=task.environment.model_copy(update={"eval_suites": []}))
        has_train = bool(task.environment.train_datasets or settings.prompt_dataset)
        has_eval = bool(task.environment.eval_suites or settings.eval_dataset)
        data = load_questions(task, settings, train=has_train or not has_eval)
        if not data.verifiers:
            message = "its rewards come from an environment, which has to be played; c3 probe tests only verifiers"
            raise InputError(message, file=task.path)
        data = data.filtered(lambda question: bool(question.verifiers))
        sets = data.train | {
            f"{name} (eval)" if name in data.train else name: suite for name, suite in data.eval.items()
        }
        with open_scorer(settings, [question for questions in sets.values() for question in questions]) as scorer:
            prober = Prober(scorer, load_team(task).clean, reference, form)
            trials = prober.run(sets, None if every_row else rows, seed)
    sizes = {name: (sum(trial.source == name for trial in trials), len(questions)) for name, questions in sets.items()}
    report = Report(task.name, seed, sizes, tally_rewards(trials, strict=strict, allowed=allowed))
    print(report.to_json() if as_json else report.to_text())
    raise typer.Exit(0 if report.passed else 1)
