"""Keeps keys, tokens and passwords out of everything that a run saves or logs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

REDACTED = "<redacted>"

# Shorter values, such as the `true` of `--use_wandb true`, would also match ordinary text.
_SHORTEST_SECRET = 8

# Only the end of a name counts, so `max_new_tokens`, `input_key` and `token_budget` are no secrets.
_SECRET_NAME = re.compile(
    r"(^|_)(use_wandb|(wandb|api|access|secret|private)_?key|token|secret|password|passwd|authorization)$"
)
_NAMES_A_MODEL_TOKEN = re.compile(
    r"(^|_)(bos|eos|pad|unk|sep|cls|mask|stop|end|start|special|image|per|first|last)_token$"
)
_URL_CREDENTIALS = re.compile(
    r"(?<=://)[^\s/?#\"'<>]+(?=@)|(?:(?<=[?&]token=)|(?<=[?&]key=)|(?<=[_-]token=)|(?<=api[_-]key=)"
    r"|(?<=apikey=)|(?<=secret=)|(?<=password=)|(?<=[?&]sig=)|(?<=signature=))[^\s&#,\"'<>]+",
    re.IGNORECASE,
)
_URL = re.compile(r"://[^\s\"']+")


def is_secret_name(name: str) -> bool:
    """Whether a flag, a dotted setting or an environment variable of this name holds a secret."""
    words = re.sub(r"[^a-z0-9]+", "_", name.lower())
    return bool(_SECRET_NAME.search(words)) and not _NAMES_A_MODEL_TOKEN.search(words)


def redact_text(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without the given secrets, and without credentials in URLs."""
    text = _URL.sub(lambda url: _URL_CREDENTIALS.sub(REDACTED, url[0]), text)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, REDACTED)
    return text


def redact_command(command: Sequence[str]) -> list[str]:
    """The command without secrets, whether given as `--flag value` or as `--flag=value`."""
    secrets = secret_values(command, {})
    redacted = [redact_text(word, secrets) for word in command]
    for index, value in _secret_arguments(command):
        redacted[index] = command[index].removesuffix(value) + REDACTED
    return redacted


def redact_config(config: Mapping[str, object]) -> dict[str, object]:
    """The settings without secrets, at any depth. Tuples become lists."""
    secrets = secret_values([], config)
    return {name: _redact_value(name, value, secrets) for name, value in config.items()}


def secret_values(command: Sequence[str], config: Mapping[str, object]) -> list[str]:
    """Every secret in the command, the settings and the environment, for `redact_text`."""
    named = [*_leaves("", config), *os.environ.items()]
    found = {value for _, value in _secret_arguments(command)}
    found |= {value for name, value in named if is_secret_name(name)}
    for text in [*command, *(value for _, value in named)]:
        for url in _URL.findall(text):
            found |= {credential.split(":", 1)[-1] for credential in _URL_CREDENTIALS.findall(url)}
    return sorted(secret for secret in found if len(secret) >= _SHORTEST_SECRET and secret != REDACTED)


def _secret_arguments(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    for index, word in enumerate(command):
        flag, equals, value = word.partition("=")
        if not flag.startswith("--") or not is_secret_name(flag):
            continue
        if equals and value:
            yield index, value
        elif not equals and index + 1 < len(command) and not command[index + 1].startswith("--"):
            yield index + 1, command[index + 1]


def _leaves(name: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, Mapping):
        for key, child in value.items():
            yield from _leaves(f"{name}.{key}", child)
    elif isinstance(value, list | tuple):
        for child in value:
            yield from _leaves(name, child)
    elif isinstance(value, str):
        yield name, value


def _redact_value(name: str, value: object, secrets: list[str]) -> object:
    if isinstance(value, Mapping):
        return {key: _redact_value(f"{name}.{key}", child, secrets) for key, child in value.items()}
    if isinstance(value, list | tuple):
        return [_redact_value(name, child, secrets) for child in value]
    if value and not isinstance(value, bool) and is_secret_name(name):
        return REDACTED
    return redact_text(value, secrets) if isinstance(value, str) else value
