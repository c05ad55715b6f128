import pytest

# These need no kernel, so one process runs them while the other compiles.
WITHOUT_KERNELS = ("test_reading_", "test_where", "test_lake_files", "test_gate", "test_verify")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file stays in one process. So do all runs of the command, which share the run that they are compared with."""
    for item in items:
        shares_a_run = item.path.parent.name == "end_to_end" and not item.get_closest_marker("platforms")
        item.add_marker(pytest.mark.xdist_group("command" if shares_a_run else item.path.stem))
    items.sort(
        key=lambda item: item.path.parent.name != "end_to_end" and not item.path.name.startswith(WITHOUT_KERNELS)
    )


@pytest.fixture(scope="session")
def spark():
    """One session for the whole run. A test leaves its settings and cache as it found them."""
    from kmfc_spark.evaluation import jar
    from kmfc_spark.spark.jvm import SMALL_INPUT_BYTES
    from kmfc_spark.spark.session import start_session

    # The files in conf/ turn encryption on, and PySpark then broadcasts in another way.
    settings = {"spark.driver.memory": "3g", "spark.io.encryption.enabled": "true", **jar.spark_settings()}
    # Java is tuned as for a small input, and Spark's expressions are compiled as for a large one.
    session = start_session(settings, master="local[2]", input_bytes=SMALL_INPUT_BYTES)
    yield session
    session.stop()


@pytest.fixture
def many_shards(monkeypatch):
    """Cuts some hundred nodes into many shards, tasks, blocks and regions, so that FCM runs as map-reduce."""
    from kmfc_spark.clustering import plan
    from kmfc_spark.spark import sizing

    for name, value in {"SHARD_ENDS": 1000, "SHARD_GROWTH": 0, "SHARD_CELLS": 3000}.items():
        monkeypatch.setattr(sizing, name, value)
    for name, value in {"TASK_PEOPLE": 1, "SMALL_BLOCK": 1, "LARGE_BLOCK": 1, "CLUSTERS_IN_BLOCK": 2}.items():
        monkeypatch.setattr(plan, name, value)
