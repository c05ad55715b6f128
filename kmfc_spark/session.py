"""The command's Spark session, for programs that want the same."""

from kmfc_spark.spark.session import start_session

__all__ = ["start_session"]
