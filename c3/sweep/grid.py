"""Reads `--set` and `--seeds`, and checks every cell's settings without loading data or torch."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import yaml
import yamlcore

from c3.errors import InputError
from c3.sweep.plan import Cell, Sweep, Value, cells, label_of
from c3.tasks.loading import load_task
from c3.tasks.settings import resolve_args, trainer_flags
from openrlhf.cli.train_ppo_ray_tooling import Flags, split_flags
from openrlhf.run_folder.redaction import REDACTED, redact_command
from openrlhf.settings import Settings
from openrlhf.utils.errors import UsageError

_OWN_FOLDER = "each run gets a folder of its own in the sweep's"
_NOT_FOR_RUNS = {
    "train.seed": "use --seeds",
    "run_dir": _OWN_FOLDER,
    "run_id": _OWN_FOLDER,
    "dry_run": "give --dry-run before the --",
    "plan_for": "give it to the trainer itself",
    "help": "ask the trainer itself",
}
_UNSET = "default"


def parse_seeds(text: str) -> list[int]:
    words = [word.strip() for word in text.split(",")]
    if not all(word.isdecimal() for word in words):
        raise InputError(f"--seeds takes whole numbers with commas between them, such as 0,1,2, not '{text}'")
    if len(set(seeds := [int(word) for word in words])) < len(seeds):
        raise InputError(f"--seeds names a seed twice: {text}")
    return seeds


def with_grid(sweep: Sweep, axes: Sequence[str]) -> Sweep:
    """The sweep with the values of each `KEY=VALUES`, in place of those that the key had."""
    given = [_split_axis(axis) for axis in axes]
    tasks = [sweep.task, *(words[0] for key, values in given if key == "task" for words in values if words)]
    tasks += [value.flags[0].partition("=")[2] for value in sweep.grid.get("task", []) if value.flags]
    if not (task := next(filter(None, tasks), None)):
        raise InputError("a new sweep needs --task")
    plugins = [word for name, words in split_flags(sweep.flags) if name == "plugin" for word in words]
    flags = trainer_flags((*load_task(task).plugins, *plugins))
    grid: dict[str, list[Value]] = {}
    for key, values in given:
        name, read = _read_axis(flags, key, values)
        if grid.setdefault(name, read) is not read:
            raise InputError(f"--set gives {name} twice; put all of its values in one, with commas between them")
    grid = sweep.grid | grid
    shared = flags.from_command_line(sweep.flags)
    for name in (*grid, *shared):
        if name in _NOT_FOR_RUNS:
            raise InputError(f"a sweep does not take {name}: {_NOT_FOR_RUNS[name]}")
        if name in shared and (name in grid or name == "task"):
            raise InputError(f"leave {name} out after the --, as {'--set' if name in grid else '--task'} gives it")
    return sweep.model_copy(update={"grid": grid})


def checked_settings(sweep: Sweep, folder: Path) -> Sweep:
    """Raises the first mistake in any cell's settings. Without seeds, the sweep gets its task's."""
    resolved = [_resolve(cell) for cell in cells(sweep.model_copy(update={"seeds": [0]}), folder)]
    return sweep.model_copy(update={"seeds": sweep.seeds or [resolved[0].train.seed]})


def task_of(cell: Cell) -> str:
    tasks = [word for name, words in split_flags(cell.settings) if name == "task" for word in words]
    if not tasks:
        raise InputError("a run has no task; give --task")
    return tasks[-1]


def _resolve(cell: Cell) -> Settings:
    task = load_task(task_of(cell))
    try:
        args = resolve_args(task, cell.settings)
    except (InputError, UsageError) as error:
        settings = cell.name.removesuffix("seed=0").rstrip("_")
        raise InputError(f"{settings}: {error}" if settings else str(error)) from None
    if args.eval.dump_path and not (cell.folder / Path(args.eval.dump_path).expanduser()).resolve().is_relative_to(
        cell.folder.resolve()
    ):
        raise InputError("the runs would overwrite each other's answers there; leave it unset", field="eval.dump_path")
    return args


def _split_axis(axis: str) -> tuple[str, list[list[str] | None]]:
    """The key, and each value as the words that follow its flag."""
    key, _, text = (part.strip() for part in axis.partition("="))
    if not key or not text:
        raise InputError(f"--set takes KEY=VALUE,VALUE, such as actor.adam.lr=1e-6,3e-6, not '{key}'")
    key, source = key.removeprefix("--"), f"[{text}]"
    with suppress(yaml.YAMLError):
        if isinstance(values := yaml.compose(source, yaml.BaseLoader), yaml.SequenceNode):
            return key, [_words(node, source) for node in values.value]
    raise InputError(
        f"--set {key}: the values cannot be read. Write a list as [2,4], a mapping as {{key: value}}, "
        "and put quotes around text that holds commas, brackets or ': '"
    )


def _words(node: yaml.Node, source: str) -> list[str] | None:
    if isinstance(node, yaml.SequenceNode):
        return [word for item in node.value for word in _words(item, source) or []]
    if isinstance(node, yaml.MappingNode):
        text = source[node.start_mark.index : node.end_mark.index]
        return [json.dumps(yaml.load(text, yamlcore.CoreLoader))]
    assert isinstance(node, yaml.ScalarNode)
    return None if node.value == "null" and not node.style else [node.value]


def _read_axis(flags: Flags, key: str, values: Sequence[list[str] | None]) -> tuple[str, list[Value]]:
    name = flags.targets(key)[0].dest
    key = name if name == "task" else key
    read: dict[str, Value] = {}
    for words in values:
        argv = [] if words is None else [f"--{key}={words[0]}"] if len(words) == 1 else [f"--{key}", *words]
        if any(REDACTED in word for word in redact_command(argv)):
            raise InputError(f"--set {key}: a value holds a secret, which would show in its run folder's name")
        label = _label(flags.from_command_line(argv), name)
        if label in read:
            raise InputError(f"--set {key} gives the value {label} twice")
        read[label] = Value(label=label, flags=argv)
    return name, list(read.values())


def _label(typed: Mapping[str, object], name: str) -> str:
    return label_of(typed[name]) if typed else _UNSET
