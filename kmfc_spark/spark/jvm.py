"""Java's options. Loading and compiling Spark's classes is most of what a small job costs."""

import hashlib
import logging
import math
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import pyspark

from kmfc_spark.cache import cache_folder
from kmfc_spark.errors import KmfcError
from kmfc_spark.job.locations import is_local, local_path

SMALL_INPUT_BYTES = 32 << 20
QUICK_COMPILER = ["-XX:TieredStopAtLevel=1", "-XX:ReservedCodeCacheSize=240m"]
# With less, Java collects the whole heap several times as it loads Spark.
_ROOM_FOR_CLASSES = "-XX:MetaspaceSize=256m"
# Java's quick compiler alone, the serial collector unless the user names another, and room to start without it.
_FOR_SMALL_INPUT = [
    "-XX:+NeverActAsServerClassMachine",
    *QUICK_COMPILER,
    "-XX:NewSize=300m",
    _ROOM_FOR_CLASSES,
]
FOR_LARGE_INPUT = [
    _ROOM_FOR_CLASSES,
    # Arrow would check its bounds, and for a null, at every cell that Spark copies. Spark has done both.
    "-Darrow.enable_unsafe_memory_access=true",
    "-Darrow.enable_null_check_for_get=false",
    # A heap of gigabytes is slow to touch in small pages.
    *["-XX:+UseTransparentHugePages"] * (sys.platform == "linux"),
    # The optimizing compiler is kept for loops over rows. Spark's many warm methods cost it more than they give back.
    "-XX:Tier4InvocationThreshold=200000",
    "-XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=500000",
    "-XX:Tier4BackEdgeThreshold=1000000",
]
# From 32 GB on, Java's pointers take twice the room.
_LARGEST_HEAP_MB = 31 << 10
_SPARK_HOME = Path(pyspark.__file__).parent
_OPTION_VARIABLES = ("SPARK_SUBMIT_OPTS", "JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_CLASS_LIST = "classes.txt"
# An archive is 200 MB, and another installation may still want its own.
_UNUSED_ARCHIVE_SECONDS = 40 * 24 * 3600
# By Spark's major version, as its documentation lists them. Later Javas start, and then fail in Hadoop or Arrow.
JAVA_VERSIONS = {"3": (8, 11, 17), "4": (17, 21)}


def java() -> Path:
    home = os.environ.get("JAVA_HOME")
    if found := shutil.which(os.path.join(home, "bin", "java") if home else "java"):
        return Path(found).resolve()
    raise KmfcError("Java was not found: install Java 17, or point JAVA_HOME at it.")


@cache
def java_version(program: Path) -> int | None:
    """The major version, from the installation's own note where it has one, which saves starting it."""
    note = program.parents[1] / "release"
    text = (
        note.read_text()
        if note.is_file()
        else subprocess.run([program, "-version"], capture_output=True, text=True).stderr
    )
    found = re.search(r'(?:JAVA_VERSION=| version )"(?:1\.)?(\d+)', text)
    return int(found[1]) if found else None


def check_java(spark_version: str = pyspark.__version__) -> None:
    version, supported = java_version(java()), JAVA_VERSIONS[spark_version.partition(".")[0]]
    if version is not None and not supported[0] <= version <= supported[-1]:
        raise KmfcError(
            f"Spark {spark_version} runs on Java {' or '.join(map(str, supported))}, and {java()} is Java {version}. "
            "Point JAVA_HOME at one of those."
        )


def is_local_master(master: str) -> bool:
    return master.partition("[")[0] == "local"


def heap_size() -> str:
    """Two fifths of the machine or container; the Python workers and the page cache need the rest."""
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    for limit in (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")):
        if limit.exists() and (text := limit.read_text().strip()).isdigit():
            memory = min(memory, int(text))
    return f"{min(max(1024, memory * 2 // 5 >> 20), _LARGEST_HEAP_MB)}m"


def input_size(paths: Sequence[str | None]) -> float:
    """The bytes in these files and folders; infinite unless they are local and small."""
    total = 0
    for path in paths or [None]:
        if not (path and is_local(path) and os.path.exists(place := local_path(path))):
            return math.inf
        for file in place.rglob("*") if place.is_dir() else [place]:
            with suppress(OSError):
                total += 0 if file.is_dir() else file.stat().st_size
            if total > SMALL_INPUT_BYTES:
                return math.inf
    return total


def options(input_bytes: float, settings: Iterable[str], spill: str | None = None) -> list[str]:
    """`settings` are the user's, in any form.

    With `spill`, a JVM that has no class archive yet lists its classes there, for `save_classes`.
    """
    given = " ".join([*settings, *(os.environ.get(name, "") for name in _OPTION_VARIABLES)])
    small = input_bytes <= SMALL_INPUT_BYTES
    chosen = list(_FOR_SMALL_INPUT if small else FOR_LARGE_INPUT)
    # Java refuses to start with two collectors.
    if not small and _is_plain_spark() and not re.search(r"Use\w+GC", given):
        chosen.append("-XX:+UseParallelGC")
    if spill:
        # A crash report quotes memory.
        chosen.append(f"-XX:ErrorFile={Path(spill, 'crash.log')}")
    # Java 17 can crash where an agent or the flight recorder rewrites archived classes.
    if (archive := _class_archive()) and not re.search(r"-(java)?agent|FlightRecording", given):
        if archive.exists():
            chosen.append(f"-XX:SharedArchiveFile={archive}")
            with suppress(OSError):
                os.utime(archive)
        elif spill:
            chosen.append(f"-XX:DumpLoadedClassList={Path(spill, _CLASS_LIST)}")
    return chosen


def save_classes(spark: Any, spill: str) -> None:
    """Have Java parse the listed classes into an archive that later JVMs map. Without it they only start slower."""
    archive, listed = _class_archive(), Path(spill, _CLASS_LIST)
    if archive is None or not listed.exists() or not is_local_master(spark.conf.get("spark.master")):
        return
    class_path = spark.sql("SELECT reflect('java.lang.System', 'getProperty', 'java.class.path')").first()[0]
    if not all(Path(entry).is_relative_to(_SPARK_HOME) for entry in class_path.split(os.pathsep)):
        return
    logging.getLogger("kmfc_spark").info("Saving Spark's classes, once, so that later runs start faster")
    partial = archive.with_suffix(f".{os.getpid()}")
    command = [str(java()), "-Xshare:dump", "-Xmx1g", "-cp", class_path]
    command += [f"-XX:SharedClassListFile={listed}", f"-XX:SharedArchiveFile={partial}"]
    with suppress(OSError):
        for other in archive.parent.glob("classes-*"):
            if time.time() - other.stat().st_mtime > _UNUSED_ARCHIVE_SECONDS:
                other.unlink()
        if subprocess.run(command, capture_output=True, cwd=spill).returncode:
            # An empty archive is ignored, and keeps each later run from trying again.
            partial.unlink(missing_ok=True)
            partial.touch()
        partial.replace(archive)


def _is_plain_spark() -> bool:
    """Whether Spark is the pyspark package's own, with no file of settings that could hold further options."""
    is_configured = os.environ.keys() & {"SPARK_HOME", "SPARK_CONF_DIR"} or (_SPARK_HOME / "conf").exists()
    return not is_configured and (_SPARK_HOME / "jars").is_dir()


def _class_archive() -> Path | None:
    """It holds for one Java and one class path."""
    if not _is_plain_spark() or (folder := cache_folder()) is None or (java_version(java()) or 0) < 17:
        return None
    versions = repr([(str(path), path.stat().st_mtime) for path in (java(), _SPARK_HOME / "jars")])
    return folder / f"classes-{hashlib.sha256(versions.encode()).hexdigest()[:16]}.jsa"
