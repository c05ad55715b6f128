"""A place for Spark's own shuffle and cache files, which hold personal data too."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from kmfc_spark.errors import KmfcError
from kmfc_spark.storage.files import Folder, LocalFolder
from kmfc_spark.storage.lock import LOCK
from kmfc_spark.storage.paths import is_plain


@contextmanager
def spill_folder(parent: Folder | None = None) -> Iterator[str]:
    """A new folder under a local one, by default the user's temporary one, and a plain path to it for Spark."""
    with _new_folder(parent or _users_folder()) as path:
        if is_plain(path):
            yield path
        else:
            with _new_folder(_users_folder()) as holder:
                Path(holder, "spill").symlink_to(path)
                yield f"{holder}/spill"


def _users_folder() -> Folder:
    root = tempfile.gettempdir()
    folder = LocalFolder(f"{root if is_plain(root) else '/tmp'}/kmfc-{os.getuid()}", None)
    folder.create(owner_only=True)
    if os.path.islink(folder.path) or not folder.access().is_mine:
        raise KmfcError(f"{folder} is a link or another user's, so it cannot hold this run's scratch files. Remove it.")
    folder.set_mode(0o700)
    return folder


@contextmanager
def _new_folder(parent: Folder) -> Iterator[str]:
    """Its owner's alone, and removed on exit. Those of dead processes are removed first."""
    if os.path.islink(parent.path):
        raise KmfcError(f"{parent} is a link, so it cannot hold this run's scratch files. Remove it.")
    parent.create()
    remove_abandoned(parent)
    with open(Path(parent.path, LOCK), "a+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_SH)
        with tempfile.TemporaryDirectory(dir=parent.path, ignore_cleanup_errors=True) as path:
            yield path


def remove_abandoned(parent: Folder) -> None:
    # Every live process shares the lock, so if it can be had alone, all that is here is from dead ones.
    with suppress(BlockingIOError, FileNotFoundError, PermissionError), open(Path(parent.path, LOCK), "r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for name in parent.entries().keys() - {LOCK}:
            shutil.rmtree(Path(parent.path, name), ignore_errors=True)
