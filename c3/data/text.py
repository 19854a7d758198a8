"""Turns a file into lines of text, whatever its compression, byte-order mark and line ends."""

from __future__ import annotations

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from c3.data import limits
from c3.data.limits import too_large
from c3.errors import InputError

STDIN = Path("-")

_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or an Excel workbook; unpack it, or save the sheet as 'CSV UTF-8'",
    b"\xd0\xcf\x11\xe0": "an old Excel workbook; save the sheet as 'CSV UTF-8'",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"BZh91AY": "compressed with bzip2; unpack it, or use gzip",
    b"PAR1": "a Parquet file; give it uncompressed, under a name that ends in .parquet",
    b"version https://git-lfs": "a Git LFS pointer, not the data; run 'git lfs pull'",
}
_UNDECODED_BYTE = re.compile("[\udc80-\udcff]")


def read_lines(path: Path, max_line_chars: int) -> Iterator[str]:
    """The file's lines, each ending in a plain newline. Errors name the line but leave the file to the caller."""
    with _expanded(path) as stream:
        text = io.TextIOWrapper(stream, json.detect_encoding(stream.peek(4)), "surrogateescape")
        chars = 0
        try:
            for number, line in enumerate(iter(partial(text.readline, max_line_chars + 1), ""), 1):
                chars += len(line)
                if len(line) > max_line_chars:
                    raise too_large(max_line_chars).at(None, number)
                if chars > limits.MAX_FILE_BYTES:
                    raise limits.file_too_large()
                yield line if line.isascii() else _valid(line, number)
        except UnicodeDecodeError as error:
            raise InputError(f"it is not valid {error.encoding} ({error.reason}); save it as UTF-8") from None
        finally:
            text.detach()


def count_lines(path: Path, max_line_chars: int) -> int:
    """Refuses a file over the limits at the speed of the disk. It gives up where only `read_lines` can tell."""
    if path.stat().st_size > limits.MAX_FILE_BYTES:
        raise limits.file_too_large()
    lines = size = unbroken = 0
    with _expanded(path) as stream:
        while block := stream.read(2**20):
            found = block.count(b"\n")
            lines, size, unbroken = lines + found, size + len(block), 0 if found else unbroken + len(block)
            if size > limits.MAX_FILE_BYTES:
                raise limits.file_too_large()
            if lines > limits.MAX_LINES:
                raise InputError(f"it has more than {limits.MAX_LINES:,} lines, which is the limit")
            if unbroken > max_line_chars or (lines > limits.MAX_ROWS and size > 2 * limits.MAX_LINES):
                break
    return lines


def refuse_code_fence(first_line: str) -> None:
    if first_line.lstrip().startswith("```"):
        raise InputError("it starts with a Markdown code fence; remove the ``` lines")


@contextmanager
def _expanded(path: Path) -> Iterator[io.BufferedReader]:
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if not hasattr(stream, "peek"):
                stream = io.BufferedReader(stream)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            for magic, description in _OTHER_FORMATS.items():
                if stream.peek(32).startswith(magic):
                    raise InputError(f"it is {description}")
            yield stream
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"the gzip stream is damaged or cut short ({error})") from None
    except FileNotFoundError:
        raise InputError("there is no such file") from None
    except OSError as error:
        raise InputError(f"cannot read it: {error.strerror}") from None


def _valid(line: str, number: int) -> str:
    if found := _UNDECODED_BYTE.search(line):
        byte = ord(found.group()) - 0xDC00
        raise InputError(
            f"line {number} is not UTF-8 (byte 0x{byte:02x}); save the file with UTF-8 encoding ('CSV UTF-8' in Excel)"
        )
    # Files joined with `cat` have a mark on later lines too.
    return line.removeprefix("\ufeff")
