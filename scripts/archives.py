"""Packs what a cluster lacks into archives for spark-submit. Each is built once and named after its contents."""

import hashlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

from kmfc_spark.cache import cache_folder
from kmfc_spark.errors import JobError

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "kmfc_spark"
CACHE = Path(os.environ.get("KMFC_ARCHIVES", ROOT / "build" / "archives"))
# The cluster brings its own, which must match its jars.
LEFT_TO_THE_CLUSTER = {"pyspark", "py4j"}

# An archive's members: a file to copy, or the content of one.
Members = Mapping[str, Path | bytes]


def libraries() -> Path:
    """The dependencies, copied from this environment."""
    needed = _dependencies()

    def members() -> Members:
        return {
            str(file): path
            for library in needed.values()
            for file in library.files or ()
            if not {"..", "tests"} & set(file.parts) and (path := Path(str(file.locate()))).is_file()
        }

    return _archive("libraries", _versions(needed), members)


def code() -> Path:
    """The package with its compiled kernels, and the script that stands in for Python."""
    helpers = {"python": ROOT / "scripts" / "executor_python.sh"}
    sources = [path for path in sorted(PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts]

    def members() -> Members:
        print("kmfc: Compiling the kernels for the cluster, once for this version.", file=sys.stderr)
        subprocess.run([sys.executable, ROOT / "scripts" / "warm_kernels.py"], check=True)
        packed = {str(path.relative_to(ROOT)): path for path in sources} | dict(_kernels(sources))
        version = _project()["version"]
        metadata = f"Metadata-Version: 2.1\nName: kmfc-spark\nVersion: {version}\n".encode()
        return {**packed, **helpers, f"kmfc_spark-{version}.dist-info/METADATA": metadata}

    return _archive(
        "code", [*_versions(_dependencies()), *map(Path.read_bytes, [*helpers.values(), *sources])], members
    )


def _kernels(sources: list[Path]) -> Iterator[tuple[str, Path]]:
    """What the user's cache holds for these very sources."""
    from kmfc_spark.arrays.kernel_cache import source_digest

    if folder := cache_folder():
        for digest in (source_digest(source) for source in sources if source.suffix == ".py"):
            for file in folder.glob(f"kernels/*-{digest}/*.nb[ic]"):
                yield str(file.relative_to(folder)), file


def job_files(files: Mapping[str, Path]) -> Path:
    identity = [part for name, path in files.items() for part in (name.encode(), path.read_bytes())]
    return _archive("job", identity, lambda: files)


def _archive(kind: str, identity: Iterable[bytes], members: Callable[[], Members]) -> Path:
    digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in identity)).hexdigest()
    path = CACHE / f"kmfc-{kind}-{digest[:16]}.tar.gz"
    if re.search(r"[^\w./=-]", str(CACHE)):
        # spark-submit splits its list of archives at commas, and reads each as a URI.
        raise JobError(f"spark-submit would misread {CACHE}. Set KMFC_ARCHIVES to a folder with a plain name.")
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True, mode=0o700)
        with tempfile.TemporaryDirectory(dir=CACHE) as workshop:
            partial = Path(workshop, path.name)
            with tarfile.open(partial, "w:gz", compresslevel=1, dereference=True) as archive:
                for name, source in members().items():
                    _add(archive, name, source)
            partial.replace(path)
    return path


def _add(archive: tarfile.TarFile, name: str, source: Path | bytes) -> None:
    if isinstance(source, Path):
        archive.add(source, name)
    else:
        member = tarfile.TarInfo(name)
        member.size = len(source)
        archive.addfile(member, io.BytesIO(source))


def _project() -> dict:
    return tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def _dependencies() -> dict[str, Distribution]:
    found: dict[str, Distribution] = {}
    waiting = list(_project()["dependencies"])
    while waiting:
        requirement = Requirement(waiting.pop())
        applies = requirement.marker is None or requirement.marker.evaluate({"extra": ""})
        if applies and requirement.name not in LEFT_TO_THE_CLUSTER:
            library = distribution(requirement.name)
            if library.name not in found:
                found[library.name] = library
                waiting += library.requires or []
    return found


def _versions(libraries: Mapping[str, Distribution]) -> list[bytes]:
    return [sys.version.encode(), *(f"{name} {libraries[name].version}".encode() for name in sorted(libraries))]
