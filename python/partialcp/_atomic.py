"""Writing a file whole or not at all, on this machine or in an object store."""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, cast
from urllib.parse import quote

from partialcp._errors import InputError

#: A local path, or a URI that `pyarrow.fs` knows.
Location: TypeAlias = str | os.PathLike[str]

_URI = re.compile(r"(\w[\w+]+://)([^/]*@)?([^/?]*)([^?]*)(\?.*)?", re.DOTALL)
_ONLY_IN_WRITING = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


def is_remote(path: Location) -> bool:
    return isinstance(path, str) and _URI.fullmatch(path) is not None


def shown(path: Location) -> str:
    """For messages: a URI without its keys and options."""
    return _URI.sub(r"\1\3\4", str(path)) if is_remote(path) else os.fspath(path)


def locate(path: Location) -> tuple[Any, str]:
    """A `pyarrow.fs.FileSystem`, and the path in it from any working folder."""
    from pyarrow import fs

    if not is_remote(path):
        return fs.LocalFileSystem(), Path(path).absolute().as_posix()
    uri = _URI.sub(lambda m: f"{m[1]}{m[2] or ''}{m[3]}{quote(m[4])}{m[5] or ''}", str(path))
    try:
        system, inside = fs.FileSystem.from_uri(uri)
    except (ValueError, NotImplementedError) as error:
        reason = str(error).replace(uri, shown(path))
        raise InputError(f"PyArrow cannot reach this ({reason})", place=shown(path)) from None
    return system, inside.rstrip("/")


def opened(path: Location) -> BinaryIO:
    if not is_remote(path):
        return Path(path).open("rb")
    system, inside = locate(path)
    return cast(BinaryIO, system.open_input_file(inside))


@contextmanager
def replacing(path: Location) -> Iterator[Path]:
    """Yields a temporary local path, which replaces `path` if the block ends without an error."""
    try:
        with _uploading(path) if is_remote(path) else _renaming(Path(path)) as temporary:
            yield temporary
    except OSError as error:
        if error.errno in _ONLY_IN_WRITING:
            error.filename = shown(path)
        raise


@contextmanager
def _uploading(uri: Location) -> Iterator[Path]:
    """An object appears only once its upload is complete."""
    from pyarrow import fs

    system, inside = locate(uri)
    handle, name = tempfile.mkstemp(".tmp", "partialcp.")
    os.close(handle)
    with _removed_afterwards(Path(name)):
        yield Path(name)
        fs.copy_files(name, inside, destination_filesystem=system)


@contextmanager
def _renaming(given: Path) -> Iterator[Path]:
    if given.is_dir():
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file", str(given))
    if given.exists() and not given.is_file():
        yield given  # A pipe or a device can be written to, but must not be replaced.
        return
    target = given.resolve()
    temporary = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        # From the start, nobody may read it who may not read the target.
        mode = target.stat().st_mode & 0o777 | 0o600 if target.exists() else 0o666
        temporary.touch(mode, exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, str(given)) from None
    with _removed_afterwards(temporary):
        yield temporary
        _sync(temporary, os.O_RDWR)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    with suppress(OSError):  # Not every system can sync a folder.
        _sync(target.parent, os.O_RDONLY)


def _sync(path: Path, access: int) -> None:
    handle = os.open(path, access)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def _removed_afterwards(path: Path) -> Iterator[None]:
    """Also after SIGTERM, which by default ends Python without running `finally`."""

    def terminate(number: int, _: object) -> None:
        path.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    is_main = threading.current_thread() is threading.main_thread()
    if unhandled := is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminate)
    try:
        yield
    finally:
        path.unlink(missing_ok=True)
        if unhandled:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
