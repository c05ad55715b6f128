"""The spark-submit command that scripts/submit.sh builds."""

import importlib
import os
import tarfile
from pathlib import Path

import pytest

from kmfc_spark.cli.arguments import build_parser
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation import jar
from kmfc_spark.job import load_job
from tests import tiny_graph

ROOT = Path(__file__).resolve().parents[3]
REMOTE = ["--output", "hdfs://lake/release", "--private", "hdfs://lake/private"]


@pytest.fixture
def command_line(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    submit = importlib.import_module("submit")
    # tests/end_to_end builds these two, and runs on them.
    monkeypatch.setattr(submit.archives, "libraries", lambda: "libraries.tar.gz")
    monkeypatch.setattr(submit.archives, "code", lambda: "code.tar.gz")
    monkeypatch.setattr(submit.archives, "CACHE", tmp_path / "archives")
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    monkeypatch.delenv("SPARK_CONF_DIR", raising=False)
    monkeypatch.chdir(tmp_path)
    tiny_graph.write_input(tmp_path / "input")
    return lambda *options, job=REMOTE: submit.submission([*options, "--", "anonymize", "input/job.toml", *job]).command


def last(command, option):
    return [command[position + 1] for position, word in enumerate(command) if word == option][-1]


def test_options_pass_through_and_lists_are_extended(command_line):
    options = ["--master=yarn", "--queue", "a b;$c", "--archives", "mine.zip", "-c", "spark.pyspark.python=/opt/python"]
    command = command_line(*options)
    assert command[1:8] == options
    assert last(command, "--archives") == "mine.zip,libraries.tar.gz#kmfc_libraries,code.tar.gz#kmfc_code"
    assert "spark.executorEnv.KMFC_CLUSTER_PYTHON=/opt/python" in command


def test_the_sites_default_master_counts_and_local_mode_ships_nothing(command_line, tmp_path):
    assert "--archives" not in command_line()
    (tmp_path / "conf").mkdir()
    (tmp_path / "conf/spark-defaults.conf").write_text("# spark.master local\nspark.master   yarn\n")
    assert "--archives" in command_line()
    assert "--archives" not in command_line("--master", "local[4]")


def test_a_driver_elsewhere_gets_the_same_job(command_line, tmp_path, monkeypatch):
    command = command_line("--properties-file", str(ROOT / "conf/yarn.conf"), "--deploy-mode", "cluster")
    archive, _, name = last(command, "--archives").split(",")[0].partition("#")
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path / "container" / name, filter="data")
    here = load_job("input/job.toml", output=REMOTE[1], private=REMOTE[3])
    monkeypatch.chdir(tmp_path / "container")
    options = build_parser().parse_args(command[command.index("anonymize") :])
    there = load_job(options.job, output=options.output, private=options.private, overrides=options.overrides)
    assert (there.nodes.path, there.edges, there.output) == (here.nodes.path, here.edges, here.output)
    shipped = Path(there.nodes.hierarchies["town"])
    assert shipped.is_relative_to(os.getcwd())
    assert shipped.read_text() == (tmp_path / "input/towns.csv").read_text()


def test_a_driver_elsewhere_may_not_keep_the_key_in_its_container(command_line):
    with pytest.raises(JobError, match="must be URIs"):
        command_line("--master", "yarn", "--deploy-mode", "cluster", job=[*REMOTE[:3], "private"])


def site(home, version, text):
    for name in ("conf", "jars"):
        (home / name).mkdir()
    (home / f"jars/spark-core_{version}.jar").touch()
    (home / "conf/spark-defaults.conf").write_text(text)


def test_a_properties_file_goes_on_top_of_the_sites_settings(command_line, tmp_path):
    site(tmp_path, "2.13-4.1.0", "spark.executor.defaultJavaOptions -XX:+UseG1GC \\\n  -Dsite=1\n")
    command = command_line("--properties-file", str(ROOT / "conf/yarn.conf"))
    assert "--load-spark-defaults" in command
    (java,) = [word for word in command if word.startswith("spark.executor.defaultJavaOptions=")]
    assert java.endswith(" -XX:+UseG1GC -Dsite=1")
    assert "UseParallelGC" not in " ".join(command)


def test_spark_35_gets_a_properties_file_as_options_unless_it_holds_a_secret(command_line, tmp_path):
    site(tmp_path, "2.12-3.5.6", "spark.executor.extraClassPath /opt/site/*\n")
    command = command_line("-c", "spark.executor.cores=1", "--properties-file", str(ROOT / "conf/yarn.conf"))
    assert "--properties-file" not in command
    assert command.index("spark.executor.cores=2") < command.index("spark.executor.cores=1")
    (tmp_path / "mine.conf").write_text("spark.hadoop.fs.s3a.secret.key made-up\n")
    with pytest.raises(JobError, match=r"Move spark\.hadoop\.fs\.s3a\.secret\.key"):
        command_line("--properties-file", "mine.conf")


def test_the_example_job_is_valid():
    assert load_job(ROOT / "conf/lake-job.toml", overrides=["nodes.version=412"]).nodes.version == 412


@pytest.mark.parametrize(("built", "artifact"), [("2.12-3.5.6", "spark3_2.12"), ("2.13-3.5.6", "spark3_2.13")])
def test_graphframes_is_fetched_for_the_scala_of_the_spark_in_use(tmp_path, built, artifact):
    site(tmp_path, built, "")
    assert f":graphframes-{artifact}:" in jar.coordinate(spark_home=tmp_path)
