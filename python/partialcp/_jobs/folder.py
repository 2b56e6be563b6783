"""A job's folder. docs/formats.md describes it.

What the job needs of its data is written once. Answers are only ever added, to a database whose
transactions keep them through a crash, and make several writers take turns.
"""

from __future__ import annotations

import hashlib
import secrets
import shutil
import sqlite3
import threading
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from partialcp._atomic import Location, is_remote, removed_afterwards, replacing, shown
from partialcp._errors import InputError, Message, Wording
from partialcp._expert_files import ANSWERS_FILE, CONFIGURATION, SHEET, TASKS, is_for_the_expert
from partialcp._jobs.items import ID, SHOWN, Items
from partialcp._jobs.job import Frozen, Job
from partialcp._native import Array
from partialcp._predict import saved
from partialcp._predict.calibration import Calibration
from partialcp._predict.sealed import Format

#: What is noted under the digest of a sheet.
WRITTEN = "written"
ANSWERED = "answered"
UNANSWERED = "unanswered"

_SHEET_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_FORMAT = Format("partialcp.job", 2, "job", "restore the folder")
_TABLES = """
    CREATE TABLE answers (number INTEGER PRIMARY KEY, row INTEGER, class INTEGER, source TEXT);
    CREATE INDEX answers_by_row ON answers (row);
    CREATE TABLE marks (event TEXT PRIMARY KEY);
    CREATE TABLE notes (name TEXT PRIMARY KEY, value);
"""
_CHOICES = ("error", "alpha", "budget", "delta", "seed", "trust_candidates")
_SECONDS_TO_WAIT = 600
#: Threads that share one job take turns too.
_TURN = threading.RLock()
_START = Wording("Audit or Verification, with folder=", "audit or verify, with the data and --job")


@contextmanager
def starting(path: Location) -> Iterator[Path]:
    """Yields a place inside a folder, for `Folder.start`. A failure leaves nothing behind."""
    if is_remote(path):
        raise InputError("a job's folder must be on this machine; name one", place=shown(path))
    folder = Path(path).absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError("this is a file; name a folder for the job", place=shown(path))
    is_new = not folder.exists()
    names = [file.name for file in folder.glob("*")]
    taken = [name for name in names if name == "job" or is_for_the_expert(name)]
    if taken and not Folder.is_at(folder):
        problem = f"a job would use this folder's {taken[0]!r}; move that, or name another folder"
        raise InputError(problem, place=shown(path))
    draft = folder / f".starting-{secrets.token_hex(4)}"
    draft.mkdir(parents=True)
    try:
        with removed_afterwards(draft):
            yield draft
    finally:
        if is_new:
            with suppress(OSError):  # It is not empty if a job has started.
                folder.rmdir()


class Folder:
    """Reads a job's files, and adds to its answers."""

    def __init__(self, path: Location) -> None:
        self.name = shown(path)
        self.path = Path(path).absolute()
        self._own = self.path / "job"
        if not self._own.is_dir():
            raise InputError(
                Message("there is no job here; start one by ", _START), place=self.name
            )
        self.description = _FORMAT.read(self._own / "job.json", _FORMAT.parse)
        self._n_read = 0
        self._transaction: sqlite3.Connection | None = None

    @classmethod
    def start(cls, path: Location, draft: Path, job: Job, encoding: str | None) -> Folder:
        """Completes a draft that holds the job's items, and makes it its folder's job.

        If the folder has the very same job already, that one goes on.
        """
        ids = job.items.names_of(ID)
        for name in (*ids, *job.items.names_of(SHOWN)):
            is_in_result = name in ids and name in job.result_columns
            if is_in_result or name.casefold() in job.sheet_columns:
                raise InputError(f"a job writes its own column {name!r}; rename the table's")
        frozen = job.frozen()
        saved.require_savable(frozen.calibration)
        identity = {
            "kind": job.file_format.noun,
            "job": job.identities()[-1],
            "rows_hash": job.rows_hash(),
            "model_tag": job.model_tag,
            "item_columns": job.items.names,
            "settings": frozen.settings,
        }
        with replacing(draft / "sample.npz") as temporary, temporary.open("wb") as file:
            np.savez(file, **frozen.arrays)  # type: ignore[arg-type]
        token = secrets.token_hex(8)
        description = {
            "format": _FORMAT.name,
            "version": _FORMAT.version,
            **identity,
            "part_starts": job.items.starts,
            "encoding": encoding,
            "token": token,
            "calibration": saved.to_state(frozen.calibration),
        }
        _FORMAT.write(draft / "job.json", description)
        with closing(sqlite3.connect(draft / ANSWERS_FILE)) as database, database:
            database.executescript(_TABLES)
            database.execute("INSERT INTO notes VALUES ('token', ?)", [token])
        own = draft.with_name("job")
        try:
            draft.rename(own)  # Of two who start at once, one succeeds.
        except OSError:
            if not own.is_dir():
                raise
        folder = cls(path)
        if any(folder.description[name] != value for name, value in identity.items()):
            theirs = folder.description["settings"] | folder.description["job"]
            ours = frozen.settings | job.identities()[-1]
            differing = [name for name in _CHOICES if theirs.get(name) != ours.get(name)]
            how = ", ".join(f"{name} {theirs.get(name)}" for name in differing)
            go_on = Wording("partialcp.load", "--job without the data and its flags")
            carry = Wording("read_answers", "--answers")
            problem = Message(
                f"this folder has another job, with {how or 'other data or settings'}. Go on with ",
                "it by ",
                go_on,
                "; or name a new folder, and give this one to ",
                carry,
                " to keep its answers",
            )
            raise InputError(problem, place=folder.name)
        return folder

    def discard_unanswered(self, job: Job) -> None:
        """Removes the job, so that another can start here. It must have no answer."""
        with self.writing(job):
            if len(job.answered()) or self.unread_sheets():
                problem = "this job has begun on another sample; name a new folder"
                raise InputError(problem, place=self.name)
            for name in (SHEET, TASKS, CONFIGURATION):
                (self.path / name).unlink(missing_ok=True)
        shutil.rmtree(self._own)

    @staticmethod
    def is_at(path: Location) -> bool:
        """Returns whether a path names a job's folder."""
        return not is_remote(path) and (Path(path) / "job" / "job.json").is_file()

    @classmethod
    def has_other_rows(cls, path: Location, job: Job) -> bool:
        """Returns whether a path holds a job whose rows or guesses are not this one's."""
        return cls.is_at(path) and cls(path).description["rows_hash"] != job.rows_hash()

    def items(self) -> Items:
        return Items(self.description["part_starts"], self.description["item_columns"], self._own)

    def frozen(self) -> Frozen:
        path = self._own / "sample.npz"
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file) as stored:
                arrays = dict(stored)
        except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile) as error:
            raise InputError(_FORMAT.damaged(str(error)).problem, place=str(path)) from None
        calibration = Calibration._from_state(self.description["calibration"])
        return Frozen(calibration, self.description["settings"], arrays)

    @contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        path = self._own / ANSWERS_FILE
        address = f"{path.as_uri()}?mode=rw"  # A file that is gone must not be made anew.
        with _TURN:
            if self._transaction is not None:
                yield self._transaction
                return
            try:
                with closing(sqlite3.connect(address, _SECONDS_TO_WAIT, uri=True)) as database:
                    token = database.execute("SELECT value FROM notes WHERE name = 'token'")
                    if token.fetchall() != [(self.description["token"],)]:
                        problem = "another job has taken this one's place; load the one you mean"
                        raise InputError(problem, place=self.name)
                    yield database
            except sqlite3.Error as error:
                problem = f"the job's answers cannot be used ({error}); check or restore this file"
                raise InputError(problem, place=str(path)) from None

    @contextmanager
    def writing(self, job: Job) -> Iterator[dict[int, int]]:
        """Keeps other writers out, and saves all that the block adds, or nothing.

        It yields the answers that others have added since the job was last brought up to date.
        """
        with self._database() as database, database:
            database.execute("BEGIN IMMEDIATE")
            self._transaction = database
            try:
                yield self.update(job)
            finally:
                self._transaction = None
        self.update(job)

    def update(self, job: Job) -> dict[int, int]:
        """Gives the job all that was added since the last call. Returns those answers by row."""
        with self._database() as database:
            query = "SELECT row, class, number FROM answers WHERE number > ? ORDER BY number"
            rows = database.execute(query, [self._n_read]).fetchall()
            answers = {row: column for row, column, _ in rows}
            if answers:
                columns = np.fromiter(answers.values(), np.int32)
                job.set_answers(np.fromiter(answers, np.int64), columns)
                self._n_read = rows[-1][-1]
            for (event,) in database.execute("SELECT event FROM marks").fetchall():
                if event not in job.marks:
                    job.mark(event)
        return answers

    def add(self, positions: Array, columns: Array, sources: list[str]) -> None:
        """Adds answers, each with where it came from. Call it while `writing`."""
        assert self._transaction is not None
        rows = zip(positions.tolist(), columns.tolist(), sources, strict=True)
        self._transaction.executemany("INSERT INTO answers VALUES (NULL, ?, ?, ?)", rows)

    def mark(self, event: str) -> None:
        """Adds a mark. Call it while `writing`."""
        assert self._transaction is not None
        self._transaction.execute("INSERT OR IGNORE INTO marks VALUES (?)", [event])

    def sources_of(self, position: int, column: int) -> list[str]:
        """Returns where an answer came from each time that it was given, the latest first."""
        with self._database() as database:
            query = "SELECT source FROM answers WHERE row = ? AND class = ? ORDER BY number DESC"
            return [source for (source,) in database.execute(query, [position, column])]

    def unread_sheets(self, again: bool = False) -> list[Path]:
        """Returns the sheet, also as saved in another format, if it has changed unseen.

        With `again`, also if it seemed to have no answers.
        """
        files = sorted(file for file in self.path.glob("*") if is_for_the_expert(file.name))
        sheets = [file for file in files if file.suffix.lower() in _SHEET_SUFFIXES]
        unread = (None, UNANSWERED) if again else (None,)
        return [sheet for sheet in sheets if self.state_of(sheet) in unread]

    def state_of(self, sheet: Path) -> Any:
        """Returns what is noted under a file's digest, or None. No file is as a blank sheet."""
        try:
            data = sheet.read_bytes()
        except FileNotFoundError:
            return WRITTEN
        return self.noted(digest(data)) if data else WRITTEN

    def noted(self, name: str) -> Any:
        """Returns the value of a note, or None."""
        with self._database() as database:
            found = database.execute("SELECT value FROM notes WHERE name = ?", [name]).fetchone()
        return found and found[0]

    def note(self, name: str, value: str | int) -> None:
        """Keeps a value under a name. Call it while `writing`."""
        assert self._transaction is not None
        self._transaction.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", [name, value])

    def keep_copy(self, name: str, data: bytes) -> str:
        """Keeps a file of answers as it came. Returns its path within the folder."""
        path = self.path / "returned" / f"{digest(data)[:12]}-{name[-100:]}"
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with replacing(path, checked=True) as temporary:
                temporary.write_bytes(data)
        return f"returned/{path.name}"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
