import subprocess
import sys

from kmfc_spark.evaluation import jar

WITHOUT_THE_JAR = """
from kmfc_spark import KmfcError
from kmfc_spark.evaluation import jar
from kmfc_spark.spark.session import start_session

try:
    jar.require(start_session(master="local[1]"))
except KmfcError as error:
    print(error)
"""


def test_a_session_without_graphframes_is_told_in_one_line_what_to_add():
    finished = subprocess.run([sys.executable, "-c", WITHOUT_THE_JAR], capture_output=True, text=True, check=True)
    (line,) = finished.stdout.splitlines()
    assert f"--packages {jar.coordinate()}" in line
