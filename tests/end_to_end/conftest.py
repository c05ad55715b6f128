from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.processes import KMFC, conf, run
from tests import tiny_graph


class Undisturbed(NamedTuple):
    job: Path
    # Holds release/, private/, events/, tmp/ and output.log.
    root: Path
    release: tuple


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """One plain run of the command on the tiny graph, for other runs under the same key to match."""
    job = tiny_graph.write_input(tmp_path_factory.mktemp("input"))
    root = tmp_path_factory.mktemp("undisturbed")
    tiny_graph.private_with_key(root / "private")
    for name in ("events", "tmp"):
        (root / name).mkdir()
    events = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": root / "events",
        "spark.eventLog.compress": "false",
    }
    command = [*KMFC, "anonymize", job, "--output", "release", "--private", "private", *conf(events)]
    output = run(command, cwd=root, TMPDIR=root / "tmp", SPARK_SUBMIT_OPTS=f"-Djava.io.tmpdir={root / 'tmp'}")
    (root / "output.log").write_text(output)
    return Undisturbed(job, root, tiny_graph.release_contents(root / "release"))


@pytest.fixture
def arguments(undisturbed, tmp_path):
    """Those of the undisturbed run, for new folders under tmp_path."""
    private = tiny_graph.private_with_key(tmp_path / "private")
    return ["anonymize", undisturbed.job, "--output", tmp_path / "release", "--private", private]
