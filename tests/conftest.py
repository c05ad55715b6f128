import pytest


@pytest.fixture(scope="session")
def spark():
    """One session for the whole run. A test leaves its settings and cache as it found them."""
    from kmfc_spark.evaluation import jar
    from kmfc_spark.spark.session import start_session

    session = start_session({"spark.driver.memory": "3g", **jar.spark_settings()}, master="local[2]")
    yield session
    session.stop()
