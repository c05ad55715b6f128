"""Compiled kernels are kept in the user's cache, serve any copy of their source, and are never stale."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import kmfc_spark
from kmfc_spark.cache import cache_folder

HEADER = "from kmfc_spark.arrays.compiled import kernel\n"
FILES = {
    "numbers.py": "STEP = 1\n",
    "callee.py": HEADER + "from kmfc_spark.numbers import STEP\n@kernel\ndef step(x):\n    return x + STEP\n",
    "caller.py": HEADER + "from kmfc_spark import callee\n@kernel\ndef twice(x):\n    return 2 * callee.step(x)\n",
}
CALL = "from kmfc_spark.caller import twice; print(twice(1), 'loaded' if twice.stats.cache_hits else 'compiled')"


def test_a_kernel_is_compiled_again_only_when_source_behind_it_changes(tmp_path):
    package = tmp_path / "first/kmfc_spark"
    shutil.copytree(Path(kmfc_spark.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for name, text in FILES.items():
        (package / name).write_text(text)

    def call():
        variables = os.environ | {"KMFC_CACHE": str(tmp_path / "cache"), "PYTHONPATH": str(package.parent)}
        return subprocess.check_output([sys.executable, "-Bc", CALL], cwd=tmp_path, env=variables, text=True).strip()

    assert call() == "4 compiled"
    package = package.parent.rename(tmp_path / "moved") / "kmfc_spark"
    (package / "pipeline.py").write_text("# No kernel imports this file.")
    assert call() == "4 loaded"
    (package / "numbers.py").write_text("STEP = 2\n")
    assert call() == "6 compiled"
    assert not list(package.rglob("*.nb[ic]"))


def test_a_user_without_a_home_gets_a_temporary_cache_but_none_that_is_open_to_others(tmp_path, monkeypatch):
    monkeypatch.delenv("KMFC_CACHE", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    folder = cache_folder.__wrapped__()
    assert folder.parent == tmp_path
    folder.chmod(0o777)
    assert cache_folder.__wrapped__() is None
