"""One run at a time in a folder, without a dead run ever blocking the next."""

import fcntl
import os
import random
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from kmfc_spark.errors import KmfcError
from kmfc_spark.storage.files import Folder, HadoopFolder

LOCK = "_lock"
LEASE_SECONDS = 60.0
RENEWALS_A_LEASE = 20

# Raises unless the lock is still held. Call it before a step that must not be taken twice.
Confirm = Callable[[], None]


def locked(folder: Folder) -> AbstractContextManager[Confirm]:
    return _leased(folder) if isinstance(folder, HadoopFolder) else _locked_by_kernel(folder)


def _busy(folder: Folder) -> KmfcError:
    return KmfcError(f"Another run is working in {folder}, so this one published nothing. Try again when it has ended.")


@contextmanager
def _locked_by_kernel(folder: Folder) -> Iterator[Confirm]:
    """The kernel frees this lock when its process dies."""
    path = Path(folder.path, LOCK)
    with open(path, "ab") as file:

        def confirm() -> None:
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), path.stat()):
                    return
            raise _busy(folder)

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(folder) from None
        # The last holder may have removed the file between our opening and locking it.
        confirm()
        try:
            yield confirm
        finally:
            with suppress(KmfcError):
                confirm()
                path.unlink()


@contextmanager
def _leased(folder: HadoopFolder) -> Iterator[Confirm]:
    """A file that its holder keeps rewriting. It needs only that a listing shows every finished write."""
    name = _claim(folder)
    renewed_at = time.time()
    done = threading.Event()

    def confirm() -> None:
        # The margin is for the write that follows this check.
        if time.time() - renewed_at > LEASE_SECONDS * 0.75 or name not in folder.entries():
            raise KmfcError(f"This run lost its lock on {folder} while it was stalled, and stopped. Run it again.")

    def renew() -> None:
        nonlocal renewed_at
        while not done.wait(LEASE_SECONDS / RENEWALS_A_LEASE):
            # A renewal that fails is tried again. Once the lease has lapsed, confirm fails for good.
            with suppress(Exception):
                started = time.time()
                confirm()
                folder.write_in_place(name, b"held")
                confirm()
                renewed_at = started

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield confirm
    finally:
        done.set()
        renewer.join()
        # If the store is out of reach, the lease lapses by itself.
        with suppress(Exception):
            folder.remove(name)


def _claim(folder: HadoopFolder) -> str:
    """Write a claim, then list: of two runs that overlap, at least one sees the other and steps back."""
    first_seen: dict[str, int] = {}
    while True:
        name = f"{LOCK}-{secrets.token_hex(8)}"
        folder.write_in_place(name, b"held")
        rivals = {other: entry.modified for other, entry in folder.entries().items() if other.startswith(LOCK)}
        now = rivals.pop(name)
        if not rivals:
            return name
        folder.remove(name)
        for rival, modified in rivals.items():
            if now - modified > LEASE_SECONDS * 1000:
                folder.remove(rival)
            elif modified - first_seen.setdefault(rival, modified) > 2000 * LEASE_SECONDS / RENEWALS_A_LEASE:
                # Only a live holder renews. One write alone can move the time, as it opens and closes the file.
                raise _busy(folder)
        time.sleep(random.uniform(0, LEASE_SECONDS / RENEWALS_A_LEASE))
