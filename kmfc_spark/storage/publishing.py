"""Puts a verified release in its place: tables first, manifest last, and nothing overwritten."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kmfc_spark.errors import JobError
from kmfc_spark.spark.failures import writing_to
from kmfc_spark.storage.files import PARTIAL, Folder
from kmfc_spark.storage.lock import LOCK, Confirm, locked
from kmfc_spark.storage.paths import refuse_on_databricks
from kmfc_spark.storage.release import MANIFEST, README, TABLES, copy_table

# Says that the tables beside it are ours and not yet a release, so that they may be removed.
UNFINISHED = "_unfinished"


@dataclass(frozen=True)
class Destination:
    folder: Folder
    confirm_lock: Confirm

    def publish(self, staged: Folder, manifest: Mapping[str, Any]) -> None:
        self.confirm_lock()
        try:
            for table in staged.entries().keys() & TABLES:
                copy_table(staged / table, self.folder / table)
            if README in staged.entries():
                self.folder.write(README, staged.read(README))
            self.confirm_lock()
            self.folder.write_json(MANIFEST, manifest)
        except BaseException:
            # The series still counts the tables as seen.
            with suppress(Exception):
                self.confirm_lock()
                _withdraw(self.folder)
            raise


@contextmanager
def reserve(folder: Folder) -> Iterator[Destination | None]:
    """Hold the output folder for a run, and prove that it can be written. Gives None where a release stands."""
    refuse_on_databricks(folder)
    with ExitStack() as stack:
        with writing_to(folder):
            destination = _reserve(folder, stack)
        yield destination


def is_unfinished(folder: Folder) -> bool:
    names = folder.entries()
    return UNFINISHED in names and MANIFEST not in names


def has_tables(folder: Folder) -> bool:
    return any((folder / table).entries() for table in TABLES)


def _reserve(folder: Folder, stack: ExitStack) -> Destination | None:
    # Some object stores list a folder for a while after its last file has gone.
    names = {name for name in folder.entries() if name not in TABLES or (folder / name).entries()}
    if MANIFEST in names and not any(map(_is_bookkeeping, names)):
        return None
    if not names & {MANIFEST, UNFINISHED} and not all(map(_is_bookkeeping, names)):
        raise JobError(f"{folder} is not empty and holds no release. Give output.path a new or empty folder.")
    folder.create()
    confirm = stack.enter_context(locked(folder))
    _tidy(folder)
    if MANIFEST in folder.entries():
        return None

    @stack.callback
    def tidy_up() -> None:
        # What cannot be removed now is removed by the next run.
        with suppress(Exception):
            confirm()
            _tidy(folder)

    folder.write(UNFINISHED, b"")
    return Destination(folder, confirm)


def _withdraw(folder: Folder) -> None:
    if is_unfinished(folder):
        for name in (README, *TABLES):
            folder.remove(name)


def _tidy(folder: Folder) -> None:
    _withdraw(folder)
    for name in folder.entries():
        if name == UNFINISHED or name.startswith(PARTIAL):
            folder.remove(name)


def _is_bookkeeping(name: str) -> bool:
    return name.startswith((LOCK, PARTIAL, UNFINISHED))
