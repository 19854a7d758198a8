"""Where the judge is, from a task's options or else from the environment."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from c3.errors import InputError, SetupError

URL_VARIABLE, MODEL_VARIABLE, KEY_VARIABLE = "C3_JUDGE_BASE_URL", "C3_JUDGE_MODEL", "C3_JUDGE_API_KEY"
_URL_FORM = "expected a URL such as http://localhost:8000/v1"
_SHORTEST_SECRET = 8


@dataclass(frozen=True)
class Address:
    url: str = field(repr=False)
    name: str
    """The URL without the parts that may hold a secret."""
    model: str
    authorization: str = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def redacted(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[key]").replace(secret.replace("/", "\\/"), "[key]")
        return text


def check_options(base_url: str | None, key_variable: str | None) -> None:
    """Neither value is repeated, as a user may have put a key there."""
    if base_url is not None and _split(base_url) is None:
        raise InputError(_URL_FORM, field="verifier.base_url")
    if key_variable is not None and not re.fullmatch(r"[A-Z_][A-Z\d_]*|[a-z_]+", key_variable):
        message = "expected the name of an environment variable, such as OPENAI_API_KEY, and not the key itself"
        raise InputError(message, field="verifier.api_key_env")


def find_address(base_url: str | None, model: str | None, key_variable: str | None) -> Address:
    base_url, model = base_url or _variable(URL_VARIABLE), model or _variable(MODEL_VARIABLE)
    wanted = {
        f"{URL_VARIABLE} (or the option `base_url`) to an endpoint such as http://localhost:8000/v1": base_url,
        f"{MODEL_VARIABLE} (or the option `model`) to the name of the model that is to judge": model,
    }
    if missing := [what for what, value in wanted.items() if not value]:
        raise SetupError(f"set {', and '.join(missing)}")
    if (url := _split(base_url)) is None:
        raise SetupError(f"{URL_VARIABLE}: {_URL_FORM}")
    key = _variable(key_variable or KEY_VARIABLE)
    if key_variable and not key:
        raise SetupError(f"the variable {key_variable}, which `api_key_env` names, is not set")
    if not re.fullmatch(r"[ -~]*", key):
        raise SetupError(f"the variable {key_variable or KEY_VARIABLE} holds characters that no key has")
    login, _, host = url.netloc.rpartition("@")
    basic = base64.b64encode(unquote(login).encode()).decode()
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    route = url._replace(netloc=host, path=f"{path}/chat/completions", fragment="")
    in_query = (value for _, value in parse_qsl(url.query) if len(value) >= _SHORTEST_SECRET)
    secrets = tuple(filter(None, [key, basic, unquote(url.password or ""), *in_query]))
    authorization = f"Bearer {key}" if key else f"Basic {basic}" if login else ""
    return Address(route.geturl(), route._replace(query="").geturl(), model, authorization, secrets)


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text.strip())
        return url if url.scheme in ("http", "https") and url.hostname and url.port != 0 else None
    except ValueError:
        return None
