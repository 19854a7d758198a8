"""Finds verifiers by name, import path or entry point, and reads the ways in which users name them."""

from __future__ import annotations

import functools
import importlib
import inspect
import itertools
import math
import os
import re
import threading
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from c3.errors import InputError, nearest
from c3.user_code import split_file_name
from c3.verifiers.base import INSTRUCTION, WHOLE_TEXT, Row, Verifier, VerifierSpec
from c3.verifiers.row_fields import folded_names
from c3.verifiers.user import ENTRY_POINT_GROUP, entry_point_names, load_user_object, wrap_function

BUILT_IN = {
    "ifeval": "c3.verifiers.ifeval:IFEvalVerifier",
    "modebench": "c3.verifiers.modebench:ModeBenchVerifier",
    "code": "c3.verifiers.code:CodeVerifier",
    "math": "c3.verifiers.math:MathVerifier",
    "choice": "c3.verifiers.choice:ChoiceVerifier",
    "match": "c3.verifiers.match:MatchVerifier",
    "format": "c3.verifiers.format:FormatVerifier",
    "length": "c3.verifiers.length:LengthVerifier",
    "reasoning_gym": "c3.verifiers.reasoning_gym:ReasoningGymVerifier",
    "judge": "c3.verifiers.judge:JudgeVerifier",
    "reward_model": "c3.verifiers.reward_model:RewardModelVerifier",
}
# A user's entry point of another built-in's name keeps that name.
_RESERVED = ("ifeval", "modebench", "code", "math")
# A math row is any row with an answer, so it comes last.
_DETECTED = ("ifeval", "modebench", "code", "reasoning_gym", "choice", "match", "judge", "math")
# A row can only match if a column has such a name, in lower case and without separators. That saves asking each row.
_TELLING_COLUMNS = {
    "ifeval": "instructionidlist|groundtruth",
    "reasoning_gym": "metadata",
    "choice": ".*(?:choice|option).*|correctanswer|(?:answer|op)?[a1]",
    "judge": "rubrics?|groundtruth",
}

_built: dict[str, Verifier] = {}
_building = threading.RLock()


@functools.cache
def built_in_class(name: str) -> type[Verifier]:
    module, _, attribute = BUILT_IN[name].partition(":")
    return typing.cast("type[Verifier]", getattr(importlib.import_module(module), attribute))


def build_verifier(spec: VerifierSpec) -> Verifier:
    """The verifier that a spec names, built once a process. A bad name or option is an `InputError`."""
    key = spec.key
    if key not in _built:
        with _building:
            if key not in _built:
                _built[key] = _build(spec)
    return _built[key]


def close_verifiers() -> None:
    """Close and forget every verifier that this process built."""
    while _built:
        _built.popitem()[1].close()


def detect_verifier(row: Row) -> str | None:
    """The first built-in verifier whose fields the row has. `c3.data.routing` also refuses ambiguous rows."""
    return next(iter(matching_verifiers(row)), None)


def matching_verifiers(row: Row) -> list[str]:
    return [name for name, matches in _candidates(tuple(row)) if matches(row)]


@functools.lru_cache(maxsize=256)
def _candidates(columns: tuple[str, ...]) -> list[tuple[str, Callable[[Row], bool]]]:
    folded = folded_names(dict.fromkeys(columns))
    names = [name for name in _DETECTED if any(re.fullmatch(_TELLING_COLUMNS.get(name, ".*"), one) for one in folded)]
    return [(name, built_in_class(name).matches) for name in names]


def find_verifier(name: str, declared: Sequence[VerifierSpec]) -> VerifierSpec | None:
    """The declared or built-in verifier that a row or a request names. So data never names code of its own choice.

    Whoever wrote the name may have other folders than we do, so a file is known by its last part too.
    """
    last = os.path.basename(name)
    matches = itertools.chain(
        (spec for spec in declared if spec.name == name),
        (spec for spec in declared if os.path.basename(spec.name) == last),
        (spec for label in (name, last, last.casefold()) for spec in declared if reward_label(spec) == label),
        (spec for spec in declared if spec.name == last.casefold()),
        (VerifierSpec(built_in) for built_in in BUILT_IN if built_in == last.casefold()),
    )
    return next(matches, None)


def parse_verifiers(value: object, base_dir: str | os.PathLike[str] | None = None) -> tuple[VerifierSpec, ...]:
    """Read a name, a mapping of `name`, `weight`, `label` and options, or a list of those. Imports nothing."""
    entries = value if isinstance(value, list | tuple) else [value]
    if not entries:
        raise InputError("the list of verifiers is empty", field="verifier")
    specs = tuple(_parse_one(entry, base_dir) for entry in entries)
    labels = [reward_label(spec) for spec in specs]
    for label in labels:
        if labels.count(label) > 1:
            raise InputError(f"two rewards are called '{label}'; give each its own `label`", field="verifier")
    return specs


def verifiers_to_json(specs: tuple[VerifierSpec, ...]) -> list[dict[str, object]]:
    """The inverse of `parse_verifiers`."""
    return [{"name": spec.name, "weight": spec.weight, "label": spec.label, **spec.options} for spec in specs]


def reward_label(spec: VerifierSpec) -> str:
    """The name under which a reward is logged. Folders are left out, so that it is the same on every machine."""
    return spec.label or os.path.basename(spec.name)


def _parse_one(entry: object, base_dir: str | os.PathLike[str] | None) -> VerifierSpec:
    if isinstance(entry, VerifierSpec):
        return entry
    if not isinstance(entry, str | Mapping):
        raise InputError(f"expected a name, or a mapping with a `name`, not {entry!r}", field="verifier")
    options = {"name": entry} if isinstance(entry, str) else dict(entry)
    name, weight, label = options.pop("name", None), options.pop("weight", 1.0), options.pop("label", None)
    if not isinstance(name, str) or not name.strip():
        raise InputError(f"a verifier needs a name, such as {', '.join(BUILT_IN)}", field="verifier")
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not abs(weight) < 1e300:
        raise InputError(f"expected a finite number, not {weight!r}", field="verifier.weight")
    if label is not None and (not isinstance(label, str) or not label):
        raise InputError(f"expected a name, not {label!r}", field="verifier.label")
    if not all(isinstance(option, str) for option in options):
        raise InputError("the names of options must be text", field="verifier")
    name = name.strip()
    if file_name := split_file_name(name):
        file, function = file_name
        path = os.path.abspath(Path(base_dir or ".") / os.path.expanduser(file))
        name = f"{path}:{function}" if function else path
    return VerifierSpec(name, options, float(weight), label)


def _build(spec: VerifierSpec) -> Verifier:
    if spec.name in BUILT_IN and (spec.name in _RESERVED or spec.name not in entry_point_names()):
        return _construct(spec, built_in_class(spec.name))
    target = load_user_object(spec.name)
    if target is None:
        known = [*BUILT_IN, *entry_point_names()]
        raise InputError(
            f"unknown verifier '{spec.name}'. {nearest(spec.name, known)} Name your own as module:function, "
            f"as file.py:function, or by an entry point in the group {ENTRY_POINT_GROUP}.",
            field="verifier",
        )
    if inspect.isclass(target) and issubclass(target, Verifier):
        return _construct(spec, target)
    return wrap_function(spec, target)


def option_defaults(verifier_class: type[Verifier]) -> dict[str, object]:
    """The constructor's options, and those that the built-in verifiers share."""
    own = {name: parameter.default for name, parameter in inspect.signature(verifier_class).parameters.items()}
    return {WHOLE_TEXT: False, INSTRUCTION: None, **own} if verifier_class.judges_answer else own


def _construct(spec: VerifierSpec, verifier_class: type[Verifier]) -> Verifier:
    options = dict(spec.options)
    whole_text = options.pop(WHOLE_TEXT, False) if verifier_class.judges_answer else False
    if not isinstance(whole_text, bool):
        raise InputError(f"expected true or false, not {whole_text!r}", field=f"verifier.{WHOLE_TEXT}")
    takes_instruction = verifier_class.judges_answer and INSTRUCTION not in inspect.signature(verifier_class).parameters
    instruction = options.pop(INSTRUCTION, None) if takes_instruction else None
    if not isinstance(instruction, str | None):
        raise InputError(f'expected text, or "" for none, not {instruction!r}', field=f"verifier.{INSTRUCTION}")
    spec = replace(spec, options=options)
    _check_option_names(spec, verifier_class)
    is_ours = spec.name in BUILT_IN and verifier_class is built_in_class(spec.name)
    verifier = verifier_class(**(_typed_options(spec, verifier_class) if is_ours else options))
    if whole_text:
        verifier.whole_text = True
    if instruction is not None:
        verifier.instruction = instruction.strip()
    return verifier


def _check_option_names(spec: VerifierSpec, verifier_class: type[Verifier]) -> None:
    signature = inspect.signature(verifier_class)
    try:
        signature.bind(**spec.options)
    except TypeError as error:
        unknown = next((option for option in spec.options if option not in signature.parameters), None)
        if unknown is None:
            raise InputError(f"{spec.name}: {error}", field="verifier") from None
        message = f"{spec.name} has no such option. {nearest(unknown, option_defaults(verifier_class))}"
        raise InputError(message.strip(), field=f"verifier.{unknown}") from None


def _typed_options(spec: VerifierSpec, verifier_class: type[Verifier]) -> dict[str, object]:
    """The options, checked against the constructor's annotations."""
    if not spec.options:
        return {}
    from pydantic import TypeAdapter, ValidationError

    hints = typing.get_type_hints(verifier_class.__init__)
    typed = {}
    for option, value in spec.options.items():
        try:
            typed[option] = TypeAdapter(hints.get(option, object)).validate_python(value)
        except ValidationError as error:
            raise InputError(f"{error.errors()[0]['msg']}, not {value!r}", field=f"verifier.{option}") from None
        if isinstance(typed[option], float) and not math.isfinite(typed[option]):
            raise InputError(f"expected a finite number, not {value!r}", field=f"verifier.{option}")
    return typed
