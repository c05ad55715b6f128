"""Small files and folders on any Hadoop file system, behind the few operations that all of them have.

Nothing here renames a folder, and nothing counts on a rename being atomic. A path without a scheme is local.
"""

from __future__ import annotations

import errno
import json
import os
import re
import secrets
import shutil
import stat
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.job.locations import is_local, local_path
from kmfc_spark.spark import bridge

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# Starts the name of a file that is still being written. Spark's readers skip names with a leading underscore.
PARTIAL = "_partial-"
# Starts the name of a file that has stepped aside for its replacement. It counts until the replacement is there.
_REPLACED = "_replaced-"


class Entry(NamedTuple):
    size: int
    # Milliseconds, by the file system's clock.
    modified: int


class Access(NamedTuple):
    mode: int
    is_mine: bool
    # Someone has named users or groups for this very folder. An ACL that may have been inherited does not count.
    has_acl: bool


def uri(path: str) -> str:
    """The path for Spark, which takes one without a scheme to be on the cluster's default file system."""
    return f"file://{local_path(path)}" if is_local(path) else path.rstrip("/")


def folder(spark: SparkSession | None, path: str | os.PathLike[str]) -> Folder:
    """A handle on a folder that need not exist. A local one needs no session."""
    path = os.fspath(path)
    if is_local(path):
        return LocalFolder(str(local_path(path)), spark)
    if not bridge.has_jvm(spark):
        raise JobError(f"Spark Connect cannot manage files at {path}: use a folder that client and server both mount.")
    return HadoopFolder(uri(path), spark)


class Folder(ABC):
    def __init__(self, path: str, spark: Any) -> None:
        self.path = path
        self.spark = spark

    def __truediv__(self, name: str) -> Folder:
        return type(self)(f"{self.path}/{name}", self.spark)

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def uri(self) -> str:
        return uri(self.path)

    @property
    def pattern(self) -> str:
        """The URI for Spark's readers, which expand globs."""
        return re.sub(r"([\\*?\[\]{}])", r"\\\1", self.uri)

    @abstractmethod
    def entries(self) -> dict[str, Entry]:
        """What the folder holds, by name; nothing if it does not exist."""

    @abstractmethod
    def create(self, *, owner_only: bool = False) -> None:
        """Make the folder and its parents, unless it is there. Object stores ignore `owner_only`."""

    @abstractmethod
    def access(self) -> Access | None:
        """None on a store without permissions."""

    @abstractmethod
    def set_mode(self, mode: int) -> None: ...

    @abstractmethod
    def read(self, name: str) -> bytes: ...

    @abstractmethod
    def read_end(self, name: str, size: int) -> bytes:
        """The last `size` bytes, or all of a shorter file."""

    @abstractmethod
    def write(self, name: str, content: bytes) -> None:
        """Write a file. Wherever this is stopped, a reader gets the whole of the old content or of the new."""

    @abstractmethod
    def remove(self, name: str) -> None:
        """Remove a file or a whole folder, if it is there."""

    def settle(self) -> None:
        """Clear away what writes that were cut short have left. No other may be under way."""
        for name in self.entries():
            if name.startswith(PARTIAL):
                self.remove(name)

    def read_json(self, name: str) -> Any:
        try:
            return json.loads(self.read(name))
        except ValueError:
            raise JobError(f"{self}/{name} is not valid JSON.") from None

    def write_json(self, name: str, value: Mapping[str, Any]) -> None:
        self.write(name, json.dumps(value, indent=2, allow_nan=False).encode() + b"\n")

    def copy(self, name: str, target: Folder, new_name: str) -> None:
        bridge.copy(self.spark, hadoop_path(self / name), hadoop_path(target / new_name))


class LocalFolder(Folder):
    def entries(self) -> dict[str, Entry]:
        found = {}
        with suppress(FileNotFoundError):
            for name in os.listdir(self.path):
                with suppress(FileNotFoundError):
                    status = os.lstat(Path(self.path, name))
                    found[name] = Entry(status.st_size, status.st_mtime_ns // 1_000_000)
        return found

    def create(self, *, owner_only: bool = False) -> None:
        Path(self.path).mkdir(0o700 if owner_only else 0o777, parents=True, exist_ok=True)

    def access(self) -> Access:
        status = os.stat(self.path)
        has_acl = False
        with suppress(AttributeError, OSError):  # only Linux tells, and not on every file system
            has_acl = "system.posix_acl_access" in os.listxattr(self.path) and (
                "system.posix_acl_default" not in os.listxattr(os.path.dirname(self.path))
            )
        return Access(stat.S_IMODE(status.st_mode), status.st_uid == os.geteuid(), has_acl)

    def set_mode(self, mode: int) -> None:
        os.chmod(self.path, mode)

    def read(self, name: str) -> bytes:
        return Path(self.path, name).read_bytes()

    def read_end(self, name: str, size: int) -> bytes:
        with open(Path(self.path, name), "rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        partial = Path(self.path, PARTIAL + secrets.token_hex(8))
        try:
            partial.write_bytes(content)
            _flush_to_disk(partial)
            partial.replace(Path(self.path, name))
            _flush_to_disk(partial.parent)
        finally:
            partial.unlink(missing_ok=True)

    def remove(self, name: str) -> None:
        path = Path(self.path, name)
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def copy(self, name: str, target: Folder, new_name: str) -> None:
        if isinstance(target, LocalFolder):
            _flush_to_disk(shutil.copyfile(Path(self.path, name), Path(target.path, new_name)))
        else:
            super().copy(name, target, new_name)


class HadoopFolder(Folder):
    def entries(self) -> dict[str, Entry]:
        found = self._listing()
        aside = {name.removeprefix(_REPLACED): found.pop(name) for name in list(found) if name.startswith(_REPLACED)}
        return aside | found

    def _listing(self) -> dict[str, Entry]:
        system, path = hadoop_path(self)
        try:
            listing = system.listStatus(path)
        except Exception:
            # Asked only now, as some stores remove an empty folder in their own time.
            if system.exists(path):
                raise
            return {}
        found = {status.getPath().getName(): Entry(status.getLen(), status.getModificationTime()) for status in listing}
        # Hadoop lists a file as itself.
        if list(found) == [self.name] and system.getFileStatus(path).isFile():
            raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR))
        return found

    def settle(self) -> None:
        super().settle()
        names = self._listing()
        for aside in (name for name in names if name.startswith(_REPLACED)):
            if (name := aside.removeprefix(_REPLACED)) in names:
                self._delete(aside)
            else:
                self._rename(aside, name)

    def create(self, *, owner_only: bool = False) -> None:
        system, path = hadoop_path(self)
        if not owner_only:
            system.mkdirs(path)
        elif not system.exists(path):
            system.mkdirs(path, bridge.permission(self.spark, 0o700))

    def access(self) -> Access | None:
        system, path = hadoop_path(self)
        if not system.hasPathCapability(path, "fs.capability.paths.permissions"):
            return None
        status = system.getFileStatus(path)
        is_mine = status.getOwner() == bridge.user_name(self.spark)
        has_acl = status.hasAcl() and not system.getFileStatus(path.getParent() or path).hasAcl()
        return Access(status.getPermission().toShort() & 0o777, is_mine, has_acl)

    def set_mode(self, mode: int) -> None:
        system, path = hadoop_path(self)
        system.setPermission(path, bridge.permission(self.spark, mode))

    def read(self, name: str) -> bytes:
        system, path = hadoop_path(self / name)
        aside = hadoop_path(self / (_REPLACED + name)).path
        with closing(system.open(aside if not system.exists(path) and system.exists(aside) else path)) as stream:
            return bridge.read_all(self.spark, stream)

    def read_end(self, name: str, size: int) -> bytes:
        system, path = hadoop_path(self / name)
        with closing(system.open(path)) as stream:
            stream.seek(max(0, system.getFileStatus(path).getLen() - size))
            return bridge.read_all(self.spark, stream)

    def write(self, name: str, content: bytes) -> None:
        # HDFS shows a file while it is written. An object store renames by copying, but shows the copy only whole.
        partial = PARTIAL + secrets.token_hex(8)
        self.write_in_place(partial, content)
        system, path = hadoop_path(self / name)
        # Not every store can rename over a file, and to delete it first would lose it in a kill.
        if system.exists(path):
            self._delete(_REPLACED + name)
            self._rename(name, _REPLACED + name)
        self._rename(partial, name)
        self._delete(_REPLACED + name)

    def write_in_place(self, name: str, content: bytes) -> None:
        system, path = hadoop_path(self / name)
        with closing(system.create(path, True)) as stream:
            stream.write(content)

    def remove(self, name: str) -> None:
        self._delete(_REPLACED + name)
        self._delete(name)

    def _rename(self, name: str, new_name: str) -> None:
        system, path = hadoop_path(self / name)
        if not system.rename(path, hadoop_path(self / new_name).path):
            raise OSError(f"could not put {self}/{new_name} in place")

    def _delete(self, name: str) -> None:
        system, path = hadoop_path(self / name)
        if not system.delete(path, True) and system.exists(path):
            raise OSError(f"could not remove {self}/{name}")


def hadoop_path(place: Folder) -> bridge.HadoopPath:
    return bridge.hadoop_path(place.spark, place.uri)


def _flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
