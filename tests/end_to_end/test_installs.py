"""The package as users install it, away from the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from benchmarks.processes import ROOT, run
from tests.tiny_graph import file_bytes, release_contents

pytestmark = pytest.mark.platforms


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's package as a new repository, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("repository")
    shutil.copytree(ROOT / "kmfc_spark", folder / "kmfc_spark", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Copy the package"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    return folder


def install(source, folder):
    """Into a new environment that borrows this one's dependencies. Returns the installed package's folder."""
    venv.create(folder)
    run([sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", source])
    (packages,) = folder.glob("lib/python*/site-packages")
    # Python does not read the .pth files of a folder named in one, so the checkout stays out of sight.
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return packages / "kmfc_spark"


def sources(package):
    return {name: content for name, content in file_bytes(package).items() if "__pycache__" not in name}


def test_a_wheel_makes_the_same_release(repository, undisturbed, arguments, tmp_path):
    run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, repository])
    package = install(next(tmp_path.glob("*.whl")), tmp_path / "environment")
    assert sources(package) == sources(ROOT / "kmfc_spark")
    # The checkout's kernels serve any copy of the same sources, so this one compiles none and writes nothing.
    command = [tmp_path / "environment/bin/kmfc", *arguments, "--verbose"]
    output = run(command, cwd=tmp_path, PYTHONPATH="", NUMBA_DEBUG_CACHE="1", PYTHONUNBUFFERED="1")
    assert "[cache] data loaded" in output
    assert "[cache] data saved" not in output
    assert not list(package.rglob("*.nb[ic]"))
    assert release_contents(tmp_path / "release") == undisturbed.release


def test_a_git_url_installs_the_same_files_and_the_command(repository, tmp_path):
    package = install(f"git+{Path(repository).as_uri()}", tmp_path / "environment")
    assert sources(package) == sources(ROOT / "kmfc_spark")
    assert run([tmp_path / "environment/bin/kmfc", "--version"], cwd=tmp_path, PYTHONPATH="").startswith("kmfc-spark ")
