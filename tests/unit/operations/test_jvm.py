"""Java's options. No JVM starts here; the end-to-end tests run the command with them."""

import math
from contextlib import nullcontext

import pytest

from kmfc_spark.errors import KmfcError
from kmfc_spark.spark import jvm


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """The place of the class archive, in a stand-in for the pyspark package."""
    for name in ("SPARK_HOME", "SPARK_CONF_DIR", *jvm._OPTION_VARIABLES):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "jars").mkdir()
    monkeypatch.setattr(jvm, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(jvm, "java_version", lambda java: 17)
    monkeypatch.setattr(jvm, "_SPARK_HOME", tmp_path)
    monkeypatch.setattr(jvm, "java", lambda: tmp_path / "jars")
    return jvm._class_archive()


def names(options):
    return {option.partition("=")[0] for option in options}


def test_only_local_input_of_known_size_is_small(tmp_path, monkeypatch):
    monkeypatch.setattr(jvm, "SMALL_INPUT_BYTES", 10)
    (tmp_path / "edges/day=1").mkdir(parents=True)
    (tmp_path / "edges/day=1/part").write_bytes(b"123456")
    (tmp_path / "nodes.csv").write_bytes(b"12345")
    edges, nodes = str(tmp_path / "edges"), f"file://{tmp_path}/nodes.csv"
    assert (jvm.input_size([edges]), jvm.input_size([nodes])) == (6, 5)
    for paths in ([], [edges, nodes], [nodes, None], ["s3a://lake/nodes"], [f"{tmp_path}/*.csv"]):
        assert jvm.input_size(paths) == math.inf


def test_classes_are_listed_until_there_is_an_archive(archive, tmp_path):
    assert "-XX:DumpLoadedClassList" in names(jvm.options(0, [], str(tmp_path)))
    archive.touch()
    options = jvm.options(0, [], str(tmp_path))
    assert f"-XX:SharedArchiveFile={archive}" in options
    assert "-XX:DumpLoadedClassList" not in names(options)


@pytest.mark.parametrize(
    ("given", "left_out"),
    [
        ("-XX:+UseG1GC", "-XX:+UseParallelGC"),
        ("-javaagent:/opt/tracer.jar", "-XX:SharedArchiveFile"),
        ("-XX:StartFlightRecording", "-XX:SharedArchiveFile"),
    ],
)
def test_options_that_would_stop_or_crash_the_users_java_are_left_out(archive, monkeypatch, given, left_out):
    archive.touch()
    assert left_out in names(jvm.options(math.inf, []))
    assert left_out not in names(jvm.options(math.inf, [given]))
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", given)
    assert left_out not in names(jvm.options(math.inf, []))


def test_a_spark_with_its_own_settings_gets_no_collector_and_no_archive(archive, monkeypatch):
    archive.touch()
    monkeypatch.setenv("SPARK_CONF_DIR", "/etc/spark")
    assert jvm.options(math.inf, []) == jvm.FOR_LARGE_INPUT


@pytest.mark.parametrize(
    ("spark", "java", "runs"),
    [
        ("4.1.0", "17.0.15", True),
        ("4.1.0", "21", True),
        ("4.1.0", "25.0.1", False),
        ("4.1.0", "11.0.2", False),
        ("3.5.6", "1.8.0_402", True),
        ("3.5.6", "21.0.4", False),
    ],
)
def test_java_is_checked_against_the_spark_in_use(tmp_path, monkeypatch, spark, java, runs):
    (tmp_path / "release").write_text(f'IMPLEMENTOR="Someone"\nJAVA_VERSION="{java}"\n')
    monkeypatch.setattr(jvm, "java", lambda: tmp_path / "bin/java")
    with nullcontext() if runs else pytest.raises(KmfcError, match=f"Spark {spark} runs on Java .*17"):
        jvm.check_java(spark)
