"""The one place where a user's bytes become text: data, task, role and template files, and a run's copies of them."""

from __future__ import annotations

import io
import json


def text_stream(stream: io.BufferedReader, errors: str = "strict") -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, with plain newlines. The first bytes tell which, so no language is ever guessed at."""
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), errors)
