"""A text file as blocks of whole lines."""

from __future__ import annotations

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, cast

from partialcp._errors import InputError

MAX_LINE = 1 << 25
BLOCK = 1 << 22


def at_line(path: Path, line: int) -> str:
    return f"{path}, line {line}"


def too_long(path: Path, line: int) -> InputError:
    problem = f"a row is longer than {MAX_LINE:,} characters; check its quotes, or use Parquet"
    return InputError(problem, place=at_line(path, line))


def blocks(path: Path, encoding: str | None) -> Iterator[tuple[int, str]]:
    """Each block with the number of its first line. Every line ends in a plain newline."""
    line = 1
    try:
        encoding = encoding or _encoding(path)
        # Bad bytes become lone surrogates, so that their line can be named.
        with _open(path) as binary, io.TextIOWrapper(binary, encoding, "surrogateescape") as file:
            while text := file.read(BLOCK):
                text += (rest := file.readline(MAX_LINE))
                if len(rest) == MAX_LINE:
                    raise too_long(path, line + text.count("\n", 0, -1))
                _require_decoded(text, encoding, path, line)
                text = text.removeprefix("\ufeff") if line == 1 else text
                yield line, text if text.endswith("\n") else f"{text}\n"
                line += text.count("\n")
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
        problem = f"the file is damaged or cut short ({error}); write it again"
        raise InputError(problem, place=str(path)) from None
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}; try utf-8 or cp1252") from None


def _open(path: Path) -> BinaryIO:
    return cast(BinaryIO, gzip.open(path)) if path.suffix.lower() == ".gz" else path.open("rb")


def _encoding(path: Path) -> str:
    """A Unicode form if the first block is one, else Windows-1252.

    Statistical detectors take short UTF-8 tables for Windows-1252, and garble class names.
    """
    with _open(path) as file:
        head = file.read(BLOCK)
    try:
        codecs.getincrementaldecoder(unicode := json.detect_encoding(head))().decode(head)
    except UnicodeDecodeError:
        return "cp1252" if unicode == "utf-8" else unicode
    return unicode


def _require_decoded(text: str, encoding: str, path: Path, line: int) -> None:
    try:
        if not text.isascii():
            text.encode()
    except UnicodeEncodeError as error:
        problem = f'this is not {encoding} text; name its encoding, such as encoding="cp1252"'
        line += text.count("\n", 0, error.start)
        raise InputError(problem, place=at_line(path, line)) from None
