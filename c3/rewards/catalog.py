"""The verifiers that a command offers: the built-in ones, and those on its command line. Data never names code."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace

from c3.data.routing import AUTO, by_source, fill_auto, refuse_misfit, verifier_made_for
from c3.errors import InputError, nearest
from c3.verifiers.base import WHOLE_TEXT, Row, VerifierSpec
from c3.verifiers.registry import (
    BUILT_IN,
    build_verifier,
    built_in_class,
    find_verifier,
    option_defaults,
    parse_verifiers,
    reward_label,
)

_MOST_VARIANTS = 256


class Catalog:
    """`verifiers` are names or JSON objects. An option `key` goes to each verifier that has it, `name.key` to one."""

    def __init__(
        self,
        verifiers: Sequence[str] = (),
        options: Mapping[str, str] | None = None,
        data_sources: Mapping[str, str] | None = None,
    ) -> None:
        listed = parse_verifiers([json_or_text(entry) for entry in verifiers]) if verifiers else ()
        self.given = tuple(spec for spec in listed if spec.name != AUTO)
        self._offered = {name: VerifierSpec(name) for name in BUILT_IN}
        self._offered |= {reward_label(spec): spec for spec in self.given}
        for key, value in (options or {}).items():
            self._set_option(key, json_or_text(value))
        self.given = tuple(self._offered[reward_label(spec)] for spec in self.given)
        for spec in self._offered.values():
            if spec.options or spec in self.given:
                build_verifier(spec)
        self._variants: set[str] = set()
        self._listed = tuple(spec if spec.name == AUTO else self._offered[reward_label(spec)] for spec in listed)
        self._by_source = {
            source: self._offered.get(name) or parse_verifiers(json_or_text(name))[0]
            for source, name in (data_sources or {}).items()
        }

    @property
    def names(self) -> list[str]:
        return list(self._offered)

    def for_row(self, row: Row) -> tuple[VerifierSpec, ...]:
        """Those that the row's `verifier` names, or else those given, or else the one that its fields suggest."""
        named = row.get("verifier")
        if isinstance(named, str):
            named = json_or_text(named) if named.strip() else None
        has_auto = len(self._listed) > len(self.given)
        if named is not None:
            own = self.resolve(named)
        elif mapped := by_source(self._by_source, row):
            own = (mapped,)
        elif self.given and not has_auto:
            refuse_misfit(row, self.given)
            return self.given
        elif name := verifier_made_for(row):
            own = self.resolve(name)
        else:
            message = "none is named, and the row has no answer, tests or instructions that suggest one"
            raise InputError(message, field="verifier")
        return fill_auto(self._listed, own) if has_auto else own

    def resolve(self, named: object) -> tuple[VerifierSpec, ...]:
        """The verifiers that a row or a request names, with the options that it may set."""
        return tuple(self._resolve_one(spec) for spec in parse_verifiers(named))

    def _resolve_one(self, asked: VerifierSpec) -> VerifierSpec:
        name = os.path.basename(asked.name)
        offered = find_verifier(asked.name, [*self.given, *self._offered.values()])
        if offered is None:
            raise InputError(
                f"'{name}' is neither built in nor given with --verifier. {nearest(name, self._offered)}",
                field="verifier",
            )
        spec = replace(offered, weight=asked.weight, label=asked.label or offered.label)
        return self._with_options(spec, asked.options) if asked.options else spec

    def _with_options(self, spec: VerifierSpec, asked: Mapping[str, object]) -> VerifierSpec:
        verifier_class = type(build_verifier(spec))
        current = {**option_defaults(verifier_class), **spec.options}
        client_options = verifier_class.client_options | ({WHOLE_TEXT} if verifier_class.judges_answer else set())
        changes = {key: value for key, value in asked.items() if key not in current or current[key] != value}
        for key in changes.keys() - client_options:
            allowed = ", ".join(sorted(client_options)) or "none"
            raise InputError(
                f"only the command line may set this option of {reward_label(spec)}. Rows may set: {allowed}",
                field=f"verifier.{key}",
            )
        spec = replace(spec, options={**spec.options, **changes})
        if spec.key not in self._variants and len(self._variants) >= _MOST_VARIANTS:
            raise InputError(f"over {_MOST_VARIANTS} different sets of options were asked for", field="verifier")
        build_verifier(spec)
        self._variants.add(spec.key)
        return spec

    def _set_option(self, key: str, value: object) -> None:
        owner, _, option = key.rpartition(".")
        if owner and owner not in self._offered:
            raise InputError(f"no verifier is called '{owner}'. {nearest(owner, self._offered)}", field="--option")
        candidates = [reward_label(spec) for spec in self.given] or list(self._offered)
        owners = [owner] if owner else [name for name in candidates if self._may_take(name, option)]
        if not owners:
            known = [known for name in candidates for known in _built_in_options(self._offered[name].name)]
            raise InputError(f"no verifier has the option '{option}'. {nearest(option, known)}", field="--option")
        for name in owners:
            self._offered[name] = replace(self._offered[name], options={**self._offered[name].options, option: value})

    def _may_take(self, label: str, option: str) -> bool:
        name = self._offered[label].name
        return name not in BUILT_IN or option in _built_in_options(name)


def _built_in_options(name: str) -> list[str]:
    return list(option_defaults(built_in_class(name)))


def json_or_text(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
