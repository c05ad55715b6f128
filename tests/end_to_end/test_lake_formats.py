"""Real Delta and Iceberg, whose jars a JVM must have from its start."""

import json
import os
import sys
from pathlib import Path

import pytest

from benchmarks.processes import ROOT, run
from tests.end_to_end.servers import needs

pytestmark = pytest.mark.platforms


@pytest.fixture(params=["delta", "iceberg"])
def found(request, all_found):
    return all_found[request.param]


@pytest.fixture(scope="module", params=["spark 4.1", "spark 3.5"])
def all_found(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lake")
    older = [str(needs(Path(sys.prefix, "spark35"), "make test-platforms"))] if "3.5" in request.param else []
    search_path = os.pathsep.join([*older, str(ROOT)])
    run([sys.executable, "-m", "tests.end_to_end.lake_formats"], cwd=folder, PYTHONPATH=search_path)
    return json.loads((folder / "found.json").read_text())


def test_a_table_is_read_at_a_version_or_a_time(found):
    assert (found["version"], found["as_of"], found["after the last commit"]) == (["1"], ["1"], ["2"])


def test_a_version_that_the_table_lacks_is_one_line(found):
    assert found["before the first commit"].endswith("has no version from 1999-01-01 00:00:00 or earlier.")
    assert found["no such version"].endswith("has no such version, or no longer keeps it.")


def test_a_concurrent_writer_does_not_change_the_snapshot(found):
    assert (found["written meanwhile, by name"], found["written meanwhile, by path"]) == (["2"], ["3"])
