"""What the command answers before it needs Java."""

import json
import os
import subprocess
import sys

import pytest

JOB = '[edges]\npath = "edges.csv"\n[output]\npath = "release"\nprivate = "private"\n'


@pytest.fixture
def kmfc(tmp_path):
    (tmp_path / "job.toml").write_text(JOB)
    (tmp_path / "edges.csv").write_text("src,dst\n1,2\n")

    def run(*arguments, python_options=()):
        environment = {**os.environ, "JAVA_HOME": str(tmp_path / "no java")}
        command = [sys.executable, *python_options, "-m", "kmfc_spark", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["anonymize", "job.toml", "--set", "privacy.kk=2"], 2),
        (["verify", "nowhere"], 2),
        (["verify", "job.toml"], 2),
        (["erase", "nowhere", "7"], 2),
    ],
)
def test_quick_answers_import_nothing_heavy(kmfc, arguments, status):
    done = kmfc(*arguments, python_options=["-X", "importtime"])
    assert done.returncode == status
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "kmfc_spark.cli.main" in imported
    assert not imported & {"pyspark", "numba", "numpy", "pandas", "pyarrow"}


def test_a_bad_job_gets_all_its_problems_and_no_traceback(kmfc, tmp_path):
    done = kmfc("anonymize", "job.toml", "--set", "privacy.kk=2", "--set", "privacy.structure=keep")
    first, second = done.stderr.splitlines()
    assert (done.returncode, done.stdout) == (2, "")
    assert "kk" in first
    assert "structure" in second
    assert not (tmp_path / "private").exists()


def test_missing_java_is_one_line(kmfc):
    done = kmfc("anonymize", "job.toml")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "install Java 17" in line


def test_the_outcome_is_left_in_the_status_file(kmfc, tmp_path):
    done = kmfc("anonymize", "absent.toml", "--status-file", "status.json")
    left = json.loads((tmp_path / "status.json").read_text())
    assert (left["status"], left["message"]) == (2, done.stderr.strip())


def test_verbose_shows_the_traceback(kmfc):
    assert "Traceback" in kmfc("anonymize", "absent.toml", "--verbose").stderr


def test_a_private_folder_that_cannot_be_made_is_found_before_spark_starts(kmfc, tmp_path):
    (tmp_path / "file").touch()
    done = kmfc("anonymize", "job.toml", "--private", "file/private")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "Cannot write to" in line
