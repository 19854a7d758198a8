"""Checks an answer against a JSON Schema, with no network."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from c3.data.strict_json import parse_json
from c3.errors import InputError
from c3.verifiers.format.patterns import PATTERN_SECONDS, compiled
from c3.verifiers.row_fields import nested

if TYPE_CHECKING:
    from jsonschema import ValidationError
    from jsonschema.protocols import Validator
    from referencing._core import Resolver, Resource

_FENCED = re.compile(r"```(?:json)?\s*+(.*)```", re.DOTALL | re.IGNORECASE)


def schema_text(value: object, field: str) -> str:
    """The schema as JSON, once it is known to be usable. `value` is a mapping, or the text of one."""
    schema = nested(value)
    if not isinstance(schema, dict):
        raise InputError(f"expected a JSON Schema, as a mapping or as JSON text, not {value!r:.80}", field=field)
    if isinstance(schema.get("schema"), dict) and "name" in schema:  # as in OpenAI's `response_format`
        schema = schema["schema"]
    text = json.dumps(schema if isinstance(value, str) else _without_padding(schema), ensure_ascii=False, default=str)
    try:
        _validator(text)
    except InputError as error:
        raise InputError(error.message, field=field) from None
    return text


def schema_fault(schema: str, answer: str) -> str | None:
    """Why the answer, bare or in one fence, is not JSON of this schema. May raise `TimeoutError`."""
    fenced = _FENCED.fullmatch(answer)
    try:
        value = parse_json(fenced[1] if fenced else answer)
        if not _is_finite(value):
            return "JSON has no NaN or infinite numbers"
        error = next(_validator(schema).iter_errors(value), None)
    except InputError as unreadable:
        return unreadable.message
    except (RecursionError, OverflowError):
        return "the JSON is nested too deeply, or holds too large a number"
    return error and f"{error.json_path}: {error.message}"[:300]


def _is_finite(value: object) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_finite, value.values() if isinstance(value, dict) else value))
    return not isinstance(value, float) or math.isfinite(value)


def _without_padding(value: object) -> object:
    """Parquet gives every row's struct the keys of all rows, as nulls."""
    if isinstance(value, dict):
        kept = {name: item for name, item in value.items() if item is not None or value.keys() == {"const"}}
        return {name: _without_padding(item) for name, item in kept.items()}
    return [_without_padding(item) for item in value] if isinstance(value, list) else value


@lru_cache(maxsize=4096)
def _validator(text: str) -> Validator:
    from jsonschema import Draft202012Validator, SchemaError, validators
    from jsonschema_specifications import REGISTRY
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    schema = json.loads(text)
    dialect = str(schema.get("$schema", ""))
    draft = validators.validator_for({"$schema": dialect}, Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
        resource = specification_with(dialect, DRAFT202012).create_resource(schema)
        _check_parts(resource, REGISTRY.resolver_with_root(resource))
        # The registry holds only the drafts' own schemas, and fetches nothing.
        validator: Validator = validators.extend(draft, {"pattern": _pattern})(schema, registry=REGISTRY)
        validator.is_valid(None)
    except SchemaError as error:
        raise InputError(f"it is not a valid JSON Schema: {error.json_path}: {error.message:.200}") from None
    except Unresolvable as error:
        raise InputError(f"the $ref '{error.ref}' is not inside the schema, and nothing is downloaded") from None
    except RecursionError:
        raise InputError("the schema refers to itself without end") from None
    return validator


def _check_parts(resource: Resource[object], resolver: Resolver[object]) -> None:
    """A bad reference or pattern would otherwise show only when some answer reaches it."""
    if isinstance(schema := resource.contents, dict):
        for keyword in ("$ref", "$dynamicRef"):
            if isinstance(schema.get(keyword), str):
                resolver.lookup(schema[keyword])
        if isinstance(schema.get("pattern"), str):
            compiled(schema["pattern"], "pattern")
        for pattern in schema.get("patternProperties", ()):
            try:
                re.compile(pattern)
            except re.error as error:
                raise InputError(f"{pattern!r:.80} is not a regular expression: {error}") from None
    for part in resource.subresources():
        _check_parts(part, resolver.in_subresource(part))


def _pattern(validator: Validator, pattern: str, instance: object, schema: object) -> Iterator[ValidationError]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not compiled(pattern, "pattern").search(instance, timeout=PATTERN_SECONDS):
        yield ValidationError(f"{instance!r:.80} does not match {pattern!r}")
