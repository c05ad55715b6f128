"""Starting and ending the processes of a test or a benchmark. Every server listens on loopback only."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KMFC = [sys.executable, "-m", "kmfc_spark"]
SUBMIT = [ROOT / "scripts/submit.sh", "--conf", "spark.ui.enabled=false"]
TIMEOUT = 900


def environment(**changes):
    """This process's variables, without its own Spark or any cloud credentials."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SPARK_", "PYSPARK_", "AWS_"))}
    fixed = {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_DRIVER_MEMORY": "2g",
        # These JVMs live for seconds, which is too short for the optimizing compiler to pay.
        "JAVA_TOOL_OPTIONS": f"-XX:TieredStopAtLevel=1 {os.environ.get('JAVA_TOOL_OPTIONS', '')}",
        "KMFC_PYTHON": sys.executable,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    return kept | fixed | {name: str(value) for name, value in changes.items()}


@contextmanager
def started(command, *, cwd=None, log=None, **variables):
    """A process in a group of its own, which is killed on exit. Its output goes to `log`, or else to a pipe."""
    with ExitStack() as stack:
        process = stack.enter_context(
            subprocess.Popen(
                list(map(str, command)),
                cwd=cwd,
                env=environment(**variables),
                stdin=subprocess.DEVNULL,
                stdout=stack.enter_context(open(log, "w")) if log else subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                start_new_session=True,
            )
        )
        try:
            yield process
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)


def run(command, *, status=0, **options):
    """All that a command printed, once it has ended with the status given."""
    with started(command, **options) as process:
        output = process.communicate(timeout=TIMEOUT)[0]
    assert process.returncode == status, output
    return output


def group_members(process, word):
    """The ids of the processes in a started process's group whose command line has the word."""
    listing = subprocess.run(["ps", "-A", "-ww", "-o", "pgid=,pid=,args="], capture_output=True, text=True, check=True)
    rows = [line.split(None, 2) for line in listing.stdout.splitlines()]
    return [int(row[1]) for row in rows if int(row[0]) == process.pid and word in row[-1]]


def conf(settings):
    return [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def wait_until(condition, what):
    deadline = time.monotonic() + TIMEOUT
    while True:
        with suppress(OSError):
            if condition():
                return
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)


def wait_for_port(port):
    wait_until(lambda: socket.create_connection(("127.0.0.1", port)).close() is None, f"port {port}")
