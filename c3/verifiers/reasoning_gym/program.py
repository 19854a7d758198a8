"""Runs as a script, with reasoning-gym and without c3: it generates entries, or scores an answer in the sandbox."""

import ast
import contextlib
import dataclasses
import datetime
import enum
import importlib
import importlib.util
import itertools
import json
import random
import sys
import types
import typing
from collections.abc import Mapping

READY = "ready"
_ENTRIES_PER_SEED = 1000


def generate(name: str, options: Mapping[str, object], seed: str) -> None:
    """Print entries until nobody reads them. A line with `refused` or `failed` says why there is none."""
    from reasoning_gym.factory import DATASETS

    kind, config = DATASETS[name]
    out, sys.stdout = sys.stdout, sys.stderr  # Some generators print.
    for batch in itertools.count():
        # An entry's seed is the set's plus its index, so sets with neighbouring seeds would overlap.
        first = random.Random(f"{seed}/{batch}").getrandbits(31)
        random.seed(first)  # Some generators draw from the global one.
        try:
            dataset = kind(_configured(config, {**options, "seed": first, "size": _ENTRIES_PER_SEED}))
        except (AssertionError, ValueError, TypeError) as error:
            print(json.dumps({"refused": str(error) or type(error).__name__}), file=out, flush=True)
            return
        for index in range(_ENTRIES_PER_SEED):
            try:
                line = json.dumps(dataset[index], default=_plain)
            except Exception as error:  # noqa: BLE001 - a generator may give up on one draw; the reader reports many
                line = json.dumps({"failed": f"{type(error).__name__}: {error}"})
            print(line, file=out, flush=True)


def score() -> None:
    """Print `READY`, and then the score. What goes wrong before the first line is no fault of the answer."""
    job = json.load(sys.stdin)
    with contextlib.redirect_stdout(sys.stderr):
        module = _imported_alone(job["module"])
        # Some scorers pass the answer to `eval`, to read a list. A program there could print its own score.
        # One evaluates the row's own problem.
        problem = job["entries"][0]["metadata"].get("problem")
        vars(module)["eval"] = lambda text: eval(text, {}) if text is problem else ast.literal_eval(text)
        kind = getattr(module, job["class"])
        dataset = kind(_configured(getattr(module, job["config"]), job["options"]))
    print(READY, flush=True)
    with contextlib.redirect_stdout(sys.stderr):
        scores = [float(dataset.score_answer(job["answer"], entry)) for entry in job["entries"]]
    print(json.dumps(scores))


def _imported_alone(name: str) -> types.ModuleType:
    """Without the packages' own `__init__`, which import every generator and matplotlib."""
    for package in ("reasoning_gym", name.rpartition(".")[0]):
        spec = importlib.util.find_spec(package)
        assert spec is not None, f"{package} is not in the sandbox"
        sys.modules[package] = importlib.util.module_from_spec(spec)
    sys.modules["cellpylib"] = types.ModuleType("cellpylib")  # It draws plots, and no scorer calls it.
    importlib.import_module("reasoning_gym.coaching")  # It and the factory import each other, and it must be first.
    return importlib.import_module(name)


def _configured(config: type, options: Mapping[str, object]) -> object:
    hints = typing.get_type_hints(config)
    settings = config(**{name: _typed(value, hints.get(name)) for name, value in options.items()})
    if hasattr(settings, "validate"):
        settings.validate()
    return settings


def _typed(value: object, hint: object) -> object:
    """A value from a task file, as the type that the generator's settings declare."""
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if isinstance(value, list) and origin in (list, tuple):
        items = [_typed(item, arguments[0] if arguments else None) for item in value]
        return tuple(items) if origin is tuple else items
    if isinstance(hint, type) and issubclass(hint, enum.Enum):
        return hint(value)
    if isinstance(hint, type) and dataclasses.is_dataclass(hint) and isinstance(value, dict):
        return hint(**value)
    if hint in (datetime.date, datetime.time) and isinstance(value, str):
        return (datetime.date if hint is datetime.date else datetime.time).fromisoformat(value)
    if hint is int and isinstance(value, float) and value.is_integer():
        return int(value)
    if hint is bool and not isinstance(value, bool):
        raise TypeError(f"expected true or false, not {value!r}")
    return value


def _plain(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    return sorted(value) if isinstance(value, set | frozenset) else str(value)


if __name__ == "__main__":
    if sys.argv[1:]:
        generate(**json.loads(sys.argv[1]))
    else:
        score()
