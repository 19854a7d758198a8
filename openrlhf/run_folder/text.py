"""Turns the bytes of a user's task, role or template file into text, as `c3.data.text` does, for a run's copies."""

from __future__ import annotations

import io
import json


def text_stream(stream: io.BufferedReader) -> io.TextIOWrapper:
    """UTF-8, UTF-16 or UTF-32, with plain newlines. The first bytes tell which, so no language is ever guessed at."""
    return io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)))
