"""Refuses folders that a run cannot work in, and keeps the characters of a path from changing where data goes.

Spark splits some settings at commas and expands ${...} in them, Java expands %p in its options, and a Java whose
locale lacks a letter writes ? in its place.
"""

import locale
import os
import re
import sys

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.job.locations import is_local
from kmfc_spark.spark.bridge import has_jvm
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.release import read_table, write_table


def is_plain(path: str) -> bool:
    return re.fullmatch(r"[\w./=-]+", path, re.ASCII) is not None


def refuse_unfit(folder: Folder) -> None:
    refuse_on_databricks(folder)
    if is_local(folder.path) and not all(map(_java_can_spell, (folder.path, os.path.realpath(folder.path)))):
        raise JobError(f"Java cannot spell {folder} in this locale. Set LC_ALL=C.UTF-8, or rename the folder.")


def refuse_on_databricks(folder: Folder) -> None:
    """Its Spark Connect clusters reach no Hadoop file system, and its mounted folders take no lock file."""
    if "DATABRICKS_RUNTIME_VERSION" not in os.environ and "databricks.connect" not in sys.modules:
        return
    is_mounted = re.match(r"(dbfs:)?/Volumes/|/dbfs/|/Workspace/", folder.path)
    if is_mounted or (folder.spark is not None and not has_jvm(folder.spark)):
        raise JobError(
            "On Databricks, run on a cluster in dedicated access mode, not a standard (shared) or serverless one. Give "
            "output.path and output.private as s3://, abfss:// or gs:// URIs, not as volumes or mounted folders."
        )


def confirm_reach(scratch: Folder) -> None:
    """Have Spark write one harmless row, to see that the executors mean the same folder as the driver."""
    if is_plain(scratch.path) and re.match(r"local(\[|$)", scratch.spark.conf.get("spark.master", "")):
        return
    probe = scratch / "probe"
    try:
        write_table(scratch.spark.range(1, numPartitions=1), probe)
    except KmfcError:
        raise JobError(
            f"The executors do not write to the same {scratch} as the driver sees. "
            "Give output.private a folder that all machines share, with a plain name."
        ) from None
    read_table(probe)


def _java_can_spell(path: str) -> bool:
    try:
        return path.encode(locale.getencoding()) == os.fsencode(path)
    except UnicodeEncodeError:
        return False
