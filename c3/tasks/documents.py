"""The one reader of task and role files."""

from __future__ import annotations

import re
from collections.abc import Hashable
from contextlib import suppress
from os import PathLike
from pathlib import Path

import yaml
import yamlcore

from c3.data.limits import MAX_DOCUMENT_CHARS, TOO_DEEP, check_size, too_large
from c3.data.strict_json import parse_json
from c3.data.text import read_lines, refuse_code_fence
from c3.errors import InputError

_TAG = "tag:yaml.org,2002:"
# Names and revisions such as 007 and 0x1f would lose their spelling as numbers.
_NOT_A_NUMBER = re.compile(r"[-+]?(0[0-9]+|0[ox].*|[0-9]{101,}|\.(?i:nan))")


class _Loader(yamlcore.CoreLoader):
    """YAML 1.2, with merge keys and 10_000. In PyYAML's own 1.1, 1e-6 is text, `no` is false and 1:30 is 90."""

    flatten_mapping = yaml.SafeLoader.flatten_mapping

    def construct_object(self, node: yaml.Node, deep: bool = False) -> object:
        if node.tag in (_TAG + "int", _TAG + "float") and _NOT_A_NUMBER.fullmatch(str(node.value)):
            return node.value
        if node.tag in self.yaml_constructors:
            with suppress(ValueError, KeyError, IndexError):
                return super().construct_object(node, deep)
        raise yaml.MarkedYAMLError(
            problem=f"remove the tag {node.tag.replace(_TAG, '!!')}", problem_mark=node.start_mark
        )

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, object]:
        lines: dict[str, int] = {}
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG + "merge":
                line = key.start_mark.line + 1
                if key.value in lines:
                    raise InputError(f"the key '{key.value}' appears twice, on lines {lines[key.value]} and {line}")
                lines[key.value] = line
        self.flatten_mapping(node)
        return yaml.BaseLoader.construct_mapping(self, node, deep)  # Here a merged key may be overridden.


_Loader.add_implicit_resolver(_TAG + "merge", re.compile("<<$"), ["<"])
_Loader.add_implicit_resolver(_TAG + "int", re.compile("[-+]?[1-9](_?[0-9]){0,99}$"), list("-+123456789"))


def read_document(path: str | PathLike[str]) -> object:
    """The value in a JSON file (named .json) or a YAML file. A repeated key is an error."""
    path = Path(path)
    try:
        text = ""
        for line in read_lines(path, MAX_DOCUMENT_CHARS):
            text += line
            if len(text) > MAX_DOCUMENT_CHARS:
                raise too_large(MAX_DOCUMENT_CHARS)
        refuse_code_fence(text)
        value = parse_json(text) if path.suffix.lower() == ".json" and text.strip() else _parse_yaml(text)
        if value is None:
            raise InputError("the file is empty")
        check_size(value, MAX_DOCUMENT_CHARS)
    except InputError as error:
        raise error.at(path) from None
    return value


def _parse_yaml(text: str) -> object:
    if found := re.search("^[ -]*([\\w.]+: ?)?[\xa0\u3000]", text, re.MULTILINE):
        line = text.count("\n", 0, found.start()) + 1
        raise InputError(f"line {line} has a no-break or wide space where YAML needs a plain one; retype it")
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(_explain(error, text)) from None
    except yaml.YAMLError as error:
        raise InputError(f"not valid YAML: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise InputError(TOO_DEEP) from None


def _explain(error: yaml.MarkedYAMLError, text: str) -> str:
    mark = error.problem_mark or error.context_mark
    if mark is None:
        return f"not valid YAML: {error.problem}"
    if text[mark.index :].startswith("\t"):
        cause = "YAML takes spaces here, not a tab"
    elif error.problem == "mapping values are not allowed here":
        cause = "check the indentation, and put a value that holds ': ' in quotes"
    else:
        cause = ", ".join(part for part in (error.context, error.problem) if part)
    return f"not valid YAML at line {mark.line + 1}, column {mark.column + 1}: {cause}"
