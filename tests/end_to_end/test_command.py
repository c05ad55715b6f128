"""What `kmfc` prints and leaves behind, when it succeeds and when it fails."""

import fnmatch
import os
import re
import shutil
import signal
import subprocess

import pytest

from benchmarks.processes import KMFC, TIMEOUT, run, started
from tests.tiny_graph import MARKER, file_bytes, files_that_leak


def test_a_run_prints_its_steps_and_a_summary_and_none_of_sparks_noise(undisturbed):
    progress, summary = (undisturbed.root / "output.log").read_text().split("Verified and published: 120 nodes")
    progress = progress.replace("Saving Spark's classes, once, so that later runs start faster\n", "")
    steps = [line for line in progress.splitlines() if line != "Not listed in the job, so not published: email"]
    assert len(steps) == len(progress.splitlines()) - 1
    assert all(
        re.fullmatch(r"[\d:]{8} \[\d+/\d+\] \w+(: this pass is \d+% done, about \d+ \w+ left)?", line) for line in steps
    )
    assert re.search(rf"\(k\) +at least 4 +{undisturbed.release[0]['reached']['k']}\n", summary)
    assert str(undisturbed.root / "release") in summary


def test_only_the_key_file_and_the_mappings_hold_the_key_or_the_marker(undisturbed):
    assert any(b"SparkListenerSQLExecutionStart" in log for log in file_bytes(undisturbed.root / "events").values())
    leaking = files_that_leak(undisturbed.root)
    mappings = fnmatch.filter(leaking, "private/*mapping/part-*.parquet")
    assert mappings
    assert leaking == {"private/key", *mappings}


def test_no_scratch_file_outlives_a_run(undisturbed):
    assert list(file_bytes(undisturbed.root / "private/scratch")) == ["_lock"]
    # The JVM unpacks its native libraries there, and removes them only as it exits.
    assert not [name for name in file_bytes(undisturbed.root / "tmp") if not re.search(r"\.(so|dylib)(\.lck)?$", name)]


def test_a_spark_error_that_quotes_a_value_is_not_repeated(arguments):
    command = [*KMFC, *arguments, "--set", "nodes.where=CAST(email AS int) > 0"]
    with started(command) as process:
        output = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode in (1, 2)
    assert MARKER not in output
    assert len(output.splitlines()) == 2, output


def test_a_comma_in_the_private_folders_path_sends_no_data_elsewhere(undisturbed, tmp_path):
    home, temporary = tmp_path / "home", tmp_path / "tmp"
    for folder in (home, temporary):
        folder.mkdir()
    command = [*KMFC, "anonymize", undisturbed.job, "--trial", "--private", "Acme, Inc/%p", "--output", "release"]
    with started(command, cwd=home, TMPDIR=temporary) as process:
        next(line for line in process.stdout if line.endswith("] stage\n"))
    assert os.listdir(home) == ["Acme, Inc"]
    assert list(home.glob("Acme, Inc/%p/scratch/*/blockmgr-*/*/*"))
    assert not files_that_leak(temporary)


def test_a_terminated_run_tidies_up(arguments, tmp_path):
    with started([*KMFC, *arguments]) as process:
        next(line for line in process.stdout if line.endswith("] verify\n"))
        process.send_signal(signal.SIGTERM)
        output = process.communicate(timeout=TIMEOUT)[0]
    assert (process.returncode, output) == (1, "kmfc: Interrupted. Run the same command again to finish.\n")
    assert set(file_bytes(tmp_path)) == {"private/key", "private/format.json", "private/scratch/_lock"}


@pytest.mark.parametrize(("folder", "size"), [("release", "4k"), ("private", "32k")])
def test_a_full_disk_is_one_clear_error(arguments, tmp_path, folder, size):
    # The tiny file system exists only for the command, in a mount namespace of its own.
    script = 'mkdir -p "$1" && mount -t tmpfs -o "size=$2" tmpfs "$1" && shift 2 && exec "$@"'
    on_tiny_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", tmp_path / folder, size]
    if not shutil.which("unshare") or subprocess.run([*on_tiny_disk, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not let a test mount a tiny file system")
    output = run([*on_tiny_disk, *KMFC, *arguments], status=1)
    (error,) = [line for line in output.splitlines() if not re.match(r"[\d:]{8} |Not listed", line)]
    assert "disk or quota is full" in error
    # Tables that reached the output may have been fetched, so the series keeps to them.
    assert [path.name for path in tmp_path.glob("private/runs/*/interrupted")] == ["interrupted"] * (
        folder == "release"
    )
    assert not list(tmp_path.glob("private/runs/*/scratch"))
