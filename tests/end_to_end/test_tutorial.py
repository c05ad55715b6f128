"""The tutorial's commands, as they are written."""

import json
import re
import sys

from benchmarks.processes import ROOT, run

# One process runs them all, which saves starting and warming a JVM for each. It needs evaluate's jar from its start.
FOLLOWER = """
import contextlib, os, shlex, sys
from kmfc_spark.cli.main import main
from kmfc_spark.evaluation.jar import coordinate

for line in sys.argv[1:]:
    print(f"release exists: {os.path.exists('release')}")
    command, _, file = line.partition(" > ")
    program, *arguments = shlex.split(command)
    with open(file, "w") if file else contextlib.nullcontext(sys.stdout) as out, contextlib.redirect_stdout(out):
        assert (program, main([*arguments, "--packages", coordinate()])) == ("kmfc", 0), line
"""


def test_the_tutorial_ends_in_one_release(tmp_path):
    commands = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)).splitlines()
    output = run([sys.executable, "-c", FOLLOWER, *commands], cwd=tmp_path)

    assert "of people are unique" in output
    assert "The promise holds: 1,000 nodes" in output
    # Only the last command, verify, finds a release: no trial published one.
    assert output.count("release exists: True") == 1
    assert (tmp_path / "private/report.html").exists()
    asked = json.loads((tmp_path / "release/manifest.json").read_text())["asked"]
    assert (asked["k"], asked["max_edited"], list(asked["t"])) == (10, 0, ["condition"])
