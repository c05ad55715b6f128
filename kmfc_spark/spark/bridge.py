"""The one file that uses PySpark's private names: Hadoop's FileSystem has no public door in Python."""

from typing import Any, NamedTuple


class HadoopPath(NamedTuple):
    # org.apache.hadoop.fs.FileSystem and Path.
    system: Any
    path: Any


def has_jvm(spark: object) -> bool:
    """False over Spark Connect, where asking for the attribute may raise an error of PySpark's own."""
    return "_jsc" in getattr(spark, "__dict__", {})


def start_jvm(context_class: Any, conf: Any = None) -> None:
    """Start or join the JVM without a session, so that `SparkConf()` shows what the launcher was told."""
    context_class._ensure_initialized(conf=conf)


def hadoop_path(spark: Any, uri: str) -> HadoopPath:
    """With the settings that the session's own readers get."""
    path = _hadoop(spark).fs.Path(uri)
    system = path.getFileSystem(spark._jsparkSession.sessionState().newHadoopConf())
    # The raw local file system writes no checksum file beside each file.
    return HadoopPath(system.getRawFileSystem() if system.getScheme() == "file" else system, path)


def copy(spark: Any, source: HadoopPath, target: HadoopPath) -> None:
    _hadoop(spark).fs.FileUtil.copy(*source, *target, False, source.system.getConf())


def read_all(spark: Any, stream: Any) -> bytes:
    return bytes(spark._jvm.org.apache.commons.io.IOUtils.toByteArray(stream))


def permission(spark: Any, mode: int) -> Any:
    return _hadoop(spark).fs.permission.FsPermission(f"{mode:03o}")


def user_name(spark: Any) -> str:
    return str(_hadoop(spark).security.UserGroupInformation.getCurrentUser().getShortUserName())


def _hadoop(spark: Any) -> Any:
    return spark._jvm.org.apache.hadoop
