"""JSON files with a format, a version and a checksum."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple, TypeVar

from partialcp._atomic import opened, replacing, shown
from partialcp._errors import InputError, brief

MAX_BYTES = 1 << 30
#: Spaces, and what Unicode encodings put before a first character.
_BEFORE_JSON = b" \t\r\n\0\xef\xbb\xbf\xfe\xff"

_T = TypeVar("_T")


class Format(NamedTuple):
    name: str
    #: The newest that this release reads.
    version: int
    noun: str
    #: What to do about a damaged file.
    fix: str
    #: What to do about a file of another kind.
    where: str = "give the file that save wrote"

    def write(
        self, path: str | os.PathLike[str], state: dict[str, Any], *, checked: bool = False
    ) -> None:
        """`checked` is as in `replacing`."""
        text = json.dumps(state | {"sha256": checksum(state)}, indent=2, ensure_ascii=False)
        data = f"{text}\n".encode(errors="backslashreplace")
        if len(data) > MAX_BYTES:
            raise InputError(f"a saved {self.noun} is limited to 1 GiB")
        with replacing(path, checked=checked) as temporary:
            temporary.write_bytes(data)

    def read(self, path: str | os.PathLike[str], use: Callable[[bytes], _T]) -> _T:
        """Errors from `use` get the file as their place."""
        try:
            with opened(path) as file:
                size = _size(file)
                if size > MAX_BYTES:
                    problem = f"this is larger than any saved {self.noun} (1 GiB); check the path"
                    raise InputError(problem)
                return use(file.read(size))
        except InputError as error:
            raise InputError(error.problem, place=shown(path)) from None

    def parse(self, data: bytes) -> dict[str, Any]:
        try:
            state: dict[str, Any] = json.loads(data)
        except (ValueError, RecursionError) as error:
            if data.strip() and not data.lstrip(_BEFORE_JSON).startswith((b"{", b"[")):
                raise InputError(
                    f"this is no saved {self.noun}, which is JSON; {self.where}"
                ) from None
            raise self.damaged(f"it is not JSON: {error}") from None
        self.check_version(state)
        if state.pop("sha256", None) != checksum(state):
            raise self.damaged("its contents do not match its checksum")
        return state

    def check_version(self, state: Any) -> None:
        if not isinstance(state, dict) or state.get("format") != self.name:
            raise self.damaged(f'it lacks "format": "{self.name}"')
        version = state.get("version")
        if type(version) is not int or version < 1:
            raise self.damaged(f"its version is {brief(version)}")
        if version > self.version:
            raise InputError(
                f"this {self.noun} has format version {version}, from a newer release, and this "
                f"one reads up to {self.version}; upgrade partialcp"
            )

    def damaged(self, reason: str) -> InputError:
        return InputError(f"this is not a whole saved {self.noun} ({reason}); {self.fix}")


def _size(file: BinaryIO) -> int:
    if not file.seekable():
        return MAX_BYTES
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return size


def checksum(state: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(state, sort_keys=True).encode()).hexdigest()
