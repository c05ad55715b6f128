"""A release's files: reading them, and writing a draft in their form."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NamedTuple

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.storage import files
from kmfc_spark.storage.files import Folder

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession

MANIFEST, README = "manifest.json", "README.md"
TABLES = ("nodes", "edges")


class Release(NamedTuple):
    nodes: DataFrame
    edges: DataFrame | None
    manifest: dict[str, Any]


def read_release(spark: SparkSession, path: str | os.PathLike[str]) -> Release:
    folder = files.folder(spark, path)
    manifest = read_manifest(folder)
    return Release(*read_tables(folder), manifest)


def read_manifest(folder: Folder) -> dict[str, Any]:
    try:
        if MANIFEST not in folder.entries():
            raise JobError(f"There is no release at {folder}: it has no {MANIFEST}.")
        manifest = folder.read_json(MANIFEST)
    except NotADirectoryError:
        raise JobError(
            f"There is no release at {folder}: it is a file. Give the folder that holds {MANIFEST}."
        ) from None
    except (PermissionError, IsADirectoryError) as error:
        raise JobError(f"The release at {folder} cannot be read: {error.strerror}.") from None
    if not isinstance(manifest, dict):
        raise JobError(f"{folder}/{MANIFEST} is not a release's manifest.")
    return manifest


def read_tables(folder: Folder) -> tuple[DataFrame, DataFrame | None]:
    edges = folder / "edges"
    return read_table(folder / "nodes"), read_table(edges) if edges.entries() else None


def read_table(folder: Folder) -> DataFrame:
    if not data_files(folder):
        raise JobError(f"{folder} holds no Parquet files.")
    # Without merging, a column that only one file has would go unseen.
    return folder.spark.read.options(mergeSchema=True, ignoreCorruptFiles=False).parquet(folder.pattern)


def write_table(table: DataFrame, folder: Folder) -> None:
    """One file for each partition, with the rows in their order, whatever the session's settings."""
    table.write.options(compression="snappy", maxRecordsPerFile=0).parquet(folder.uri)
    if not data_files(folder):
        raise KmfcError(f"The driver does not see what the executors wrote to {folder}. Use storage that all share.")


def copy_table(source: Folder, target: Folder) -> None:
    """Copy a table's files under plain names. Unlike moved files, copies take the target's permissions."""
    target.create()
    sizes = {}
    for number, (name, size) in enumerate(sorted(data_files(source).items())):
        new_name = f"part-{number:05}.parquet"
        source.copy(name, target, new_name)
        sizes[new_name] = size
    if not sizes or data_files(target) != sizes:
        raise KmfcError(f"The files in {target} differ from those that were copied there.")


def data_files(folder: Folder) -> dict[str, int]:
    return {name: entry.size for name, entry in folder.entries().items() if not name.startswith(("_", "."))}
