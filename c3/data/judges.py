"""Decides which verifiers judge a row: its own column, its source's, its set's, the task's, or its fields'."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from c3.data.paths import resolve_code, resolve_model
from c3.data.routing import AUTO, by_source, fill_auto, refuse_misfit, verifier_made_for
from c3.errors import InputError, nearest
from c3.tasks.schema import DatasetSpec, Environment
from c3.verifiers.base import Row, VerifierSpec
from c3.verifiers.hooks import has_group_rewards
from c3.verifiers.registry import (
    BUILT_IN,
    build_verifier,
    find_verifier,
    parse_verifiers,
    reward_label,
)
from c3.verifiers.user import entry_point_names

Specs = tuple[VerifierSpec, ...]

_ENV_VERIFIERS = {"MathEnv": "math", "CodeEnv": "code"}
_BY_KIND_OF_ROW = {"ifeval", "modebench", "code", "math", "reasoning_gym"}
_KEYS_FOR_VERIFIER = {"math_backend": "math", "use_math_verify": "math", "code_timeout": "code"}


class Judges:
    """The verifiers of one task."""

    def __init__(self, environment: Environment, task_folder: Path, has_agent_file: bool = False) -> None:
        self.rows_need_prompts = not environment.poses_prompts
        self._guesses = not (environment.poses_prompts or environment.reward_funcs or has_agent_file)
        self._environment = environment
        self._folder = task_folder
        self._declared: list[VerifierSpec] = []
        self._by_name: dict[str, Specs] = {}
        self._default = self.declare(environment.verifier or _ENV_VERIFIERS.get(environment.env_name or ""))
        self._by_source = {
            pattern: self._of_source(pattern, value) for pattern, value in environment.data_sources.items()
        }
        self._filled: dict[tuple[int, int], tuple[Specs, Specs]] = {}

    def declare(self, value: object) -> Specs:
        """Check verifiers that the task names, and let rows name them too."""
        specs = self._parse(value)
        for spec in specs:
            if spec.name != AUTO:
                build_verifier(spec)
                self._declared.append(spec)
            elif spec.options:
                raise InputError("auto takes no options; give them under `data_sources`", field="verifier")
        return specs

    def for_set(self, dataset: DatasetSpec, made_for: str | None) -> Specs:
        """Empty if each row is to decide. `made_for` is the verifier of a generated set."""
        if dataset.verifier:
            return self._parse(dataset.verifier)
        built_ins = {spec.name for spec in self._default} & _BY_KIND_OF_ROW
        if made_for and (not self._default or (built_ins and made_for not in built_ins)):
            return self._named(made_for)
        return self._default

    def needs_keys(self, of_set: Specs) -> bool:
        """Whether rows are judged by their published answers and tests, and not by a reward that may need neither."""
        return any(spec.name in (AUTO, "math", "code") for spec in of_set) if of_set else self._guesses

    def for_row(self, row: Row, of_set: Specs, *, is_generated: bool = False) -> Specs:
        name = None if is_generated else row.get("verifier")
        if name is None:
            return self._unnamed(row, of_set)
        if not isinstance(name, str):
            raise InputError("a row names one verifier; its options belong in the task file", field="verifier")
        name = name.strip()
        if any(spec.name == AUTO for spec in of_set):
            return self._fill(of_set, self._named(name))
        return of_set if any(name in (spec.name, spec.label) for spec in of_set) else self._named(name)

    def refuse_idle_keys(self, used: list[VerifierSpec]) -> None:
        """Refuse the environment's keys for a verifier that judges nothing."""
        names = {spec.name for spec in used}
        for key, name in _KEYS_FOR_VERIFIER.items():
            if key in self._environment.given() and name not in names:
                raise InputError(f"it has no effect, as no row has the {name} verifier", field=key)
        decider = self._environment.accuracy_from
        if decider not in (None, AUTO, *(labels := [reward_label(spec) for spec in used])):
            raise InputError(f"no reward has this label. {nearest(decider or '', labels)}", field="accuracy_from")
        if "diversity_bonus" in self._environment.given() and not any(map(has_group_rewards, used)):
            message = "it has no effect, as no row has a verifier with a group reward, such as modebench"
            raise InputError(message, field="diversity_bonus")

    def idle_sources(self, used: list[VerifierSpec]) -> list[str]:
        """A warning for each key of `data_sources` whose verifier judges nothing, as after a slip in its name."""
        keys = {spec.key for spec in used}
        idle = [pattern for pattern, specs in self._by_source.items() if specs[0].key not in keys]
        return [f"`data_sources` has '{pattern}', but no row is judged by it" for pattern in idle]

    def _unnamed(self, row: Row, of_set: Specs) -> Specs:
        mapped = by_source(self._by_source, row)
        if any(spec.name == AUTO for spec in of_set):
            return self._fill(of_set, mapped or self._detected(row))
        refuse_misfit(row, () if mapped else of_set)
        return mapped or of_set or (self._detected(row) if self._guesses else ())

    def _of_source(self, pattern: str, value: object) -> Specs:
        try:
            specs = self.declare(value)
            if not specs or any(spec.name == AUTO for spec in specs):
                raise InputError("name a verifier, such as math")
        except InputError as error:
            raise InputError(error.message, file=error.file, field=f"data_sources.{pattern}") from None
        return specs

    def _fill(self, of_set: Specs, own: Specs) -> Specs:
        """Rows of one kind share one tuple."""
        key = id(of_set), id(own)
        if key not in self._filled:
            # `of_set` is kept, so that its id is not used again.
            self._filled[key] = self._decider_first(fill_auto(of_set, own)), of_set
        return self._filled[key][0]

    def _detected(self, row: Row) -> Specs:
        name = verifier_made_for(row)
        if name is None:
            raise InputError(
                f"it has no answer, tests or instructions to judge by; its fields with a value are {', '.join(row)}. "
                "Map the column of right answers with `columns: {answer: NAME}`, or set `verifier` in the task"
            )
        return self._named(name)

    def _named(self, name: str) -> Specs:
        """With the options that the task gives that verifier. Data never gets to name code that the task does not."""
        if name not in self._by_name:
            # A source's options are for its own rows.
            of_sources = [id(spec) for specs in self._by_source.values() for spec in specs if spec.name in BUILT_IN]
            spec = find_verifier(name, [spec for spec in self._declared if id(spec) not in of_sources])
            if spec and spec in self._declared:
                self._by_name[name] = (replace(spec, weight=1.0),)
            elif spec or name in entry_point_names():
                self._by_name[name] = self._parse(spec.name if spec else name)
            else:
                known = [*BUILT_IN, *map(reward_label, self._declared)]
                message = f"'{name}' is not built in, installed or named in the task. {nearest(name, known)}"
                raise InputError(message, field="verifier")
        return self._by_name[name]

    def _parse(self, value: object) -> Specs:
        if value is None:
            return ()
        entries = [self._located(entry) for entry in (value if isinstance(value, list) else [value])]
        specs = [self._with_environment_options(spec) for spec in parse_verifiers(entries, self._folder)]
        return self._decider_first(specs)

    def _decider_first(self, specs: Sequence[VerifierSpec]) -> Specs:
        """The first decides accuracy."""
        return tuple(sorted(specs, key=lambda spec: reward_label(spec) != self._environment.accuracy_from))

    def _located(self, entry: object) -> object:
        if isinstance(entry, dict) and isinstance(entry.get("name"), str):
            name, model, cache = entry["name"], entry.get("model"), entry.get("cache")
            if name == "reward_model" and isinstance(model, str):
                entry = {**entry, "model": resolve_model(model, self._folder)}
            if name == "judge" and isinstance(cache, str) and cache.strip():
                entry = {**entry, "cache": str(self._folder / os.path.expanduser(cache))}
            return {**entry, "name": self._located(name)}
        return resolve_code(entry, self._folder, "verifier") if isinstance(entry, str) else entry

    def _with_environment_options(self, spec: VerifierSpec) -> VerifierSpec:
        environment = self._environment
        options: dict[str, object] = {}
        if spec.name == "code" and environment.code_timeout:
            options["time_limit"] = environment.code_timeout
        if spec.name == "math":
            chosen = environment.math_backend or environment.use_math_verify is not None
            symbolic = environment.use_math_verify or environment.math_backend == "marft"
            if chosen:
                options["backend"] = "symbolic" if symbolic else "simple"
            elif environment.env_name == "MathEnv" and not environment.verifier:
                options["backend"] = "simple"  # the paper's default
        for option, value in options.items():
            if spec.options.get(option, value) != value:
                raise InputError(
                    f"it contradicts the environment's own key for it ({value})", field=f"verifier.{option}"
                )
        return replace(spec, options=options | spec.options)
