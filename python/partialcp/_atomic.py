"""Writes a file, here or in an object store, or a local folder: whole or not at all."""

from __future__ import annotations

import errno
import os
import re
import secrets
import shutil
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, cast
from urllib.parse import quote

from partialcp._errors import InputError
from partialcp._expert_files import ANSWERS_FILE, HEAD_BYTES, is_for_the_expert, why_keep

#: A local path, or a URI that `pyarrow.fs` knows.
Location: TypeAlias = str | os.PathLike[str]

_URI = re.compile(r"(\w[\w+]+://)([^/]*@)?([^/?]*)([^?]*)(\?.*)?", re.DOTALL)
# `Path` leaves one slash of the two. A secret may hold slashes, but then follows a colon.
_KEYS = re.compile(r"(\w[\w+]+:/+)(?:[^/?]*:[^@]*@|[^/?]*@)(?:[^?/]*@)?", re.DOTALL)
_OPTIONS = re.compile(r"(\w[\w+]+:/.*?)\?[^/]*=.*", re.DOTALL)
_ENDINGS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
_ONLY_IN_WRITING = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db")


def is_remote(path: Location) -> bool:
    return isinstance(path, str) and _URI.fullmatch(path) is not None


def is_folder(path: Location) -> bool:
    """Returns whether an output ends in a slash, or is a folder already."""
    return shown(path).endswith(("/", os.sep)) or (not is_remote(path) and Path(path).is_dir())


def shown(path: Location) -> str:
    """Returns a path for messages: a URI loses its keys and options."""
    text = _OPTIONS.sub(r"\1", _KEYS.sub(r"\1", os.fspath(path)))
    return _URI.sub(r"\1\3\4", text) if is_remote(text) else text


def redacted(message: str) -> str:
    """Returns any text with each URI in it as `shown` gives it."""
    return re.sub(r"\w[\w+]+:/\S*[^\s'\"),.:;]", lambda uri: shown(uri[0]), message)


def locate(path: Location) -> tuple[Any, str]:
    """Returns a `pyarrow.fs.FileSystem`, and the path in it from any working folder."""
    from pyarrow import fs

    if not is_remote(path):
        return fs.LocalFileSystem(), Path(path).absolute().as_posix()
    parts = _URI.split(str(path))
    if re.search(r":\d*\D", parts[3]) and "@" in parts[4]:
        raise InputError("write each / in the secret as %2F", place=shown(path))
    # Spaces and wildcards may be typed as they are, and what is encoded already stays so.
    parts[4] = re.sub(r"%(?![0-9a-fA-F]{2})", "%25", quote(parts[4], safe="/%"))
    uri = "".join(filter(None, parts))
    try:
        system, inside = fs.FileSystem.from_uri(uri)
    except (ValueError, NotImplementedError, OSError) as error:
        reason = redacted(str(error).replace(uri, shown(path)))
        raise InputError(f"PyArrow cannot reach this ({reason})", place=shown(path)) from None
    return system, inside.rstrip("/")


def opened(path: Location) -> BinaryIO:
    if not is_remote(path):
        try:
            return Path(path).open("rb")
        except OSError as error:
            raise type(error)(error.errno, error.strerror, shown(path)) from None
    system, inside = locate(path)
    return cast(BinaryIO, system.open_input_file(inside))


def head_of(path: Location) -> bytes:
    """Returns the start of a file, or nothing if there is no file that can be read."""
    try:
        if not is_remote(path) and not Path(path).is_file():
            return b""
        with opened(path) as file:
            return file.read(HEAD_BYTES)
    except OSError:
        return b""


def refuse_replacing_answers(path: Location) -> None:
    reason = why_keep(shown(path), head_of(path))
    if not is_remote(path):
        folder = Path(path).parent
        is_of_job = is_for_the_expert(Path(path).name) and (folder / "job" / ANSWERS_FILE).exists()
        if is_of_job or (folder / ANSWERS_FILE).exists():
            reason = "this is among a job's own files"
    if reason:
        raise InputError(f"{reason}; name another output", place=shown(path))


@contextmanager
def replacing(path: Location, *, checked: bool = False) -> Iterator[Path]:
    """Yields a temporary local path, which replaces `path` if the block ends without an error.

    It refuses a file that may hold an expert's answers, unless the caller has `checked` that.
    """
    if is_folder(path):
        raise IsADirectoryError(errno.EISDIR, "this is a folder; name a file", shown(path))
    if not checked:
        refuse_replacing_answers(path)
    writing = _uploading(path) if is_remote(path) else _renaming(Path(path))
    with _named_in_errors(path), writing as temporary:
        yield temporary


@contextmanager
def replacing_folder(path: Location, may_go: Callable[[Path], bool]) -> Iterator[Path]:
    """As `replacing`, for a folder. One that exists must hold only files that `may_go`."""
    if is_remote(path):
        problem = "an object store cannot take a folder whole or not at all; name one .parquet file"
        raise InputError(problem, place=shown(path))
    refuse_replacing_answers(path)
    target = Path(os.path.realpath(path))
    _require_replaceable(target, may_go, shown(path))
    temporary = _hidden_beside(target)
    earlier = temporary.with_suffix(".old")
    try:
        temporary.mkdir(target.stat().st_mode & 0o777 | 0o700 if target.exists() else 0o777)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, shown(path)) from None

    def tidy() -> None:
        if earlier.exists() and not target.exists():
            earlier.rename(target)
        _remove(temporary)
        _remove(earlier)

    with _named_in_errors(path), _afterwards(tidy):
        yield temporary
        _sync_folder(temporary)
        _require_replaceable(target, may_go, shown(path))  # A file may have come since.
        if target.exists():
            shutil.copymode(target, temporary)
            target.rename(earlier)  # No rename replaces a folder that has files.
        temporary.rename(target)
    _sync_folder(target.parent)


def _require_replaceable(folder: Path, may_go: Callable[[Path], bool], name: str) -> None:
    if not os.path.lexists(folder):
        return
    if not folder.is_dir():
        raise InputError("this is a file, and no folder; name another output", place=name)
    if folder == Path.cwd() or os.path.ismount(folder):
        problem = "this folder is in use, and cannot be replaced whole; name a new one inside it"
        raise InputError(problem, place=name)
    for entry in sorted(folder.iterdir()):
        is_litter = entry.name in _LEFT_BY_FILE_BROWSERS and entry.is_file()
        if not (is_litter or may_go(entry)):
            problem = f"this folder holds {entry.name!r}, which is no earlier result"
            raise InputError(f"{problem}; name a new folder", place=name)


def _hidden_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


@contextmanager
def _named_in_errors(path: Location) -> Iterator[None]:
    try:
        yield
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
    with removed_afterwards(Path(name)):
        yield Path(name)
        fs.copy_files(name, inside, destination_filesystem=system)


@contextmanager
def _renaming(given: Path) -> Iterator[Path]:
    if given.exists() and not given.is_file():
        yield given  # A pipe or a device can be written to, but must not be replaced.
        return
    target = given.resolve()
    temporary = _hidden_beside(target)
    try:
        # From the start, nobody may read it who may not read the target.
        mode = target.stat().st_mode & 0o777 | 0o600 if target.exists() else 0o666
        temporary.touch(mode, exist_ok=False)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, shown(given)) from None
    with removed_afterwards(temporary):
        yield temporary
        sync_file(temporary)
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    _sync_folder(target.parent)


def sync_file(path: Path) -> None:
    """Waits until a file is on the disk."""
    _sync(path, os.O_RDWR)


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Not every system can sync a folder.
        _sync(folder, os.O_RDONLY)


def _sync(path: Path, access: int) -> None:
    handle = os.open(path, access)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


def removed_afterwards(path: Path) -> AbstractContextManager[None]:
    """Removes a file or a folder, however the block ends."""
    return _afterwards(partial(_remove, path))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def _afterwards(tidy: Callable[[], None]) -> Iterator[None]:
    """Tidies up: also after SIGTERM and SIGHUP, which skip `finally`."""

    def terminate(number: int, _: object) -> None:
        tidy()
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    unhandled = []
    if threading.current_thread() is threading.main_thread():
        unhandled = [number for number in _ENDINGS if signal.getsignal(number) == signal.SIG_DFL]
    for number in unhandled:
        signal.signal(number, terminate)
    try:
        yield
    finally:
        tidy()
        for number in unhandled:
            signal.signal(number, signal.SIG_DFL)
