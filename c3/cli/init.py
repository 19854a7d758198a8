"""`c3 init`: write a task for a data file."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from c3.cli.pairs import parse_pairs, with_flags
from c3.cli.score import Sources
from c3.errors import InputError
from c3.install import has_trainer

app = typer.Typer(add_completion=False)

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@app.command()
def init(
    data: Annotated[str, typer.Argument(help="A data file, a save_to_disk folder or a Hub id.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The task file to write.")] = Path("task.yaml"),
    model: Annotated[str, typer.Option(help="A Hub id or a folder.")] = DEFAULT_MODEL,
    verifier: Annotated[str | None, typer.Option(help="Default: detected from the columns.")] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="An option of --verifier, such as answer_as=number.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(metavar="OURS=YOURS", help="Map a column, as in prompt=Frage or answer=Antwort.")
    ] = None,
    source: Sources = None,
    config: Annotated[str | None, typer.Option(help="The configuration of a Hub data set.")] = None,
    split: Annotated[str | None, typer.Option(help="The split of a Hub data set or folder. Default: train.")] = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Leave out the rows that cannot be posed or judged.")
    ] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the task file if it exists.")] = False,
) -> None:
    """Write a commented task for a data file. Every row is checked, and its verifier is detected."""
    from c3.data.overlap import fingerprint
    from c3.data.published import is_for_a_trainer
    from c3.data.task_data import load_task_data
    from c3.data.whole_sets import BETTER_THAN_MATH, kind_of_answers, verifier_for_words
    from c3.data.writing import write_lines
    from c3.rewards.catalog import json_or_text
    from c3.tasks.scaffold import task_text
    from c3.tasks.schema import Environment
    from c3.tasks.task import Task
    from c3.tasks.validation import validated

    if out.suffix.lower() not in (".yaml", ".yml"):
        raise InputError("the name of a task file ends in .yaml", file=out)
    if out.exists() and not force:
        raise InputError("it exists; pass --force to replace it, or --out for another name", file=out)
    columns, sources = parse_pairs(column, "--column"), parse_pairs(source, "--source")
    options = {key: json_or_text(value) for key, value in parse_pairs(option, "--option").items()}
    if options and not verifier:
        raise InputError("--option needs --verifier, as in --verifier choice --option answer_as=number")
    of_set = {key: value for key, value in dict(config=config, split=split, skip_invalid=skip_invalid).items() if value}
    try:
        keys = {"columns": columns, "data_sources": sources, "train_datasets": [{"path": data, **of_set}]}
        keys |= {"verifier": {"name": verifier, **options} if options else verifier} if verifier else {}
        environment = validated(Environment, keys)
        loaded = load_task_data(Task(Path(out.name).absolute(), out.stem, model, [], None, environment, {}))
    except InputError as error:
        raise _for_command_line(error, out) from None
    [(name, questions)] = loaded.train.items()
    verifiers = [verifier] if verifier else [spec.name for spec in loaded.verifiers]
    if not verifier and verifiers == ["math"] and (better := verifier_for_words(questions)):
        verifiers = [better]
        kind = kind_of_answers(better)
        print(
            f"note: most answers are {kind}, so {better} judges them. For math, pass --verifier math.", file=sys.stderr
        )
    prompts = len({fingerprint(question) for question in questions})
    text = task_text(
        name=name,
        data=_seen_from(out, data),
        model=_seen_from(out, model),
        verifiers=[_seen_from(out, name) if ".py" in name else name for name in verifiers],
        options=options,
        columns=columns,
        data_sources={name: _seen_from(out, one) if ".py" in one else one for name, one in sources.items()},
        of_set=of_set,
        names_verifier=bool(verifier) or not any(is_for_a_trainer(question.row) for question in questions),
        prompts=prompts,
    )
    write_lines([text], out)
    for warning in loaded.warnings:
        if BETTER_THAN_MATH not in warning:
            print(f"warning: {warning}", file=sys.stderr)
    step, command = ("Train", "python -m openrlhf.cli.train_ppo_ray") if has_trainer() else ("Test it", "c3 probe")
    print(f"Wrote {out}: {len(questions)} rows, judged by {' and '.join(verifiers)}. {step} with:")
    print(f"  {command} --task {shlex.quote(str(out))}")


def _seen_from(task_file: Path, name: str) -> str:
    """A relative path as the task file must spell it. Absolute paths and Hub ids stay as they are."""
    if os.path.isabs(name) or not (os.path.exists(name) or ".py:" in name):
        return name
    return os.path.relpath(os.path.realpath(name), os.path.realpath(task_file.parent))


def _for_command_line(error: InputError, out: Path) -> InputError:
    """The task file does not exist yet, so the fix is a flag and not a key."""
    error = with_flags(error)
    if error.row is None and error.file and Path(error.file).name == out.name:
        return InputError(error.message, field="--option" if "verifier." in (error.field or "") else None)
    return error
