"""Runs `kmfc`, and kills it with its JVM at a chosen point: python doomed_run.py POINT ARGUMENTS...

A point is `step:NAME`, just after that step has started, or `OPERATION:GLOB`, just before the first write, copy or
remove whose path matches.
"""

import fnmatch
import os
import signal
import sys
import threading

from kmfc_spark.cli import main as cli
from kmfc_spark.spark.progress import Progress
from kmfc_spark.storage.files import HadoopFolder, LocalFolder


def die():
    os.killpg(0, signal.SIGKILL)


def doom_step(wanted, original=Progress.step):
    def step(progress, name):
        if name == wanted:
            threading.Timer(0.1, die).start()
        return original(progress, name)

    Progress.step = step


def doom_operation(kind, operation, glob):
    original = getattr(kind, operation)

    def doomed(folder, name, *rest):
        path = rest[0] / rest[1] if operation == "copy" else folder / name
        if fnmatch.fnmatch(path.path, glob):
            die()
        return original(folder, name, *rest)

    setattr(kind, operation, doomed)


if __name__ == "__main__":
    what, _, where = sys.argv[1].partition(":")
    if what == "step":
        doom_step(where)
    else:
        for kind in (LocalFolder, HadoopFolder):
            doom_operation(kind, what, where)
    sys.exit(cli.main(sys.argv[2:]))
