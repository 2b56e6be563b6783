"""A text file as blocks of whole lines, in UTF-8."""

from __future__ import annotations

import codecs
import gzip
import json
import zlib
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from partialcp._errors import InputError, Keyword, Message, warn
from partialcp.io._files import File

MAX_LINE = 1 << 25
BLOCK = 1 << 22


class Block(NamedTuple):
    #: The number of its first line.
    line: int
    #: It ends with a line break.
    data: bytes


def at_line(source: object, line: int) -> str:
    return f"{source}, line {line}"


def require_short(data: bytes, source: object, line: int) -> None:
    if len(data) > MAX_LINE and len(data.decode(errors="ignore")) > MAX_LINE:
        problem = f"a row is longer than {MAX_LINE:,} characters; check its quotes, or use Parquet"
        raise InputError(problem, place=at_line(source, line))


def blocks(file: File, encoding: str | None) -> Iterator[Block]:
    line, held = 1, b""
    for data, following in pairwise(chain(filter(None, utf8_chunks(file, encoding)), [b""])):
        if len(held) + len(data) > MAX_LINE:
            require_short((held + data).splitlines()[0], file, line)
        if not following and not data.endswith(b"\n"):
            data += b"\n"
        # A last CR may be half of a CRLF.
        if not (end := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1):
            held += data
            continue
        whole, held = b"".join((held, memoryview(data)[:end])), data[end:]
        yield Block(line, whole)
        line += _count_lines(whole)


def merged(blocks: Iterable[Block], least_bytes: int) -> Iterator[Block]:
    held: list[Block] = []
    for block in blocks:
        held.append(block)
        if sum(len(each.data) for each in held) >= least_bytes:
            yield Block(held[0].line, b"".join(each.data for each in held))
            held = []
    if held:
        yield Block(held[0].line, b"".join(each.data for each in held))


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        returns = codes == ord("\r")
        return int(np.count_nonzero(returns) + np.count_nonzero(ends[1:] > returns[:-1]) + ends[0])
    return int(np.count_nonzero(ends))


def utf8_chunks(file: File, encoding: str | None) -> Iterator[bytes]:
    """The text, cut anywhere, without a byte-order mark."""
    chunks = _chunks(file)
    head = next(chunks, b"")
    encoding = encoding or _encoding(head, file)
    try:
        converted = _as_utf8(chain([head], chunks), encoding)
        yield next(converted, b"").removeprefix(codecs.BOM_UTF8)
        yield from converted
    except LookupError:
        raise InputError(f"there is no encoding {encoding!r}; try utf-8 or cp1252") from None
    except UnicodeError:
        mend = Keyword("encoding", "cp1252")
        problem = Message(f"this is not {encoding} text; name its encoding, such as ", mend)
        raise InputError(problem, place=at_line(file, _undecodable_line(file, encoding))) from None


def _chunks(file: File) -> Iterator[bytes]:
    try:
        with file.open() as stored:
            stream = gzip.open(stored) if file.suffix.endswith(".gz") else stored  # noqa: SIM115
            yield from iter(partial(stream.read, BLOCK), b"")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        problem = f"the file is damaged or cut short ({error}); write it again"
        raise InputError(problem, place=file.name) from None


def _encoding(head: bytes, file: File) -> str:
    if head.isascii() and b"\0" not in head:
        return "utf-8"  # Loading the detector takes longer than reading most files.
    import chardet

    # Offered more encodings, it mistakes short tables: it even swaps the byte orders of UTF-16.
    known = (unicode := json.detect_encoding(head)), "cp1252"
    text = head.replace(b"\0", b"") if unicode == "utf-8" else head
    found = chardet.detect(text, include_encodings=known, max_bytes=len(head))["encoding"]
    if found != "Windows-1252" or unicode != "utf-8" or text.isascii():
        return unicode
    taken = (
        f"{file} is not Unicode, and was read as Windows-1252; confirm that, or name another, with "
    )
    warn(Message(taken, Keyword("encoding", "cp1252")))
    return "cp1252"


def _as_utf8(chunks: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    "".encode(encoding)  # Refuses the codecs that are not for text.
    decoder = codecs.getincrementaldecoder(encoding)()
    is_utf8 = codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")
    for data in chunks:
        if not is_utf8:
            data = decoder.decode(data).encode()
        elif not data.isascii() or decoder.getstate()[0]:
            decoder.decode(data)
        yield data
    decoder.decode(b"", final=True)


def _undecodable_line(file: File, encoding: str) -> int:
    line = 1
    try:
        for text in codecs.iterdecode(_chunks(file), encoding, "replace"):
            before, found, _ = text.partition("\ufffd")
            line += before.count("\n")
            if found:
                break
    except UnicodeError:  # UTF-16 that lacks its mark fails as a whole.
        pass
    return line
