"""The Spark that will run the job, and the settings that it will be given."""

import os
import re
import shutil
from argparse import ArgumentParser
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from kmfc_spark.errors import JobError, KmfcError

# The options that the script reads, and the settings that they stand for.
OPTIONS = {
    "--master": "spark.master",
    "--deploy-mode": "spark.submit.deployMode",
    "--archives": "spark.archives",
    "--packages": "spark.jars.packages",
}
# As Spark's own spark.redaction.regex.
_SECRET = re.compile(r"secret|password|token|access[.]?key", re.IGNORECASE)

Settings = dict[str, str]


class Spark(NamedTuple):
    submit: Path

    @property
    def home(self) -> Path:
        return self.submit.parents[1]

    @property
    def version(self) -> str | None:
        """None where spark-submit is a vendor's wrapper, whose Spark and settings lie elsewhere."""
        core = next(self.home.glob("jars/spark-core_*.jar"), None)
        return core.stem.split("-")[2] if core else None

    @property
    def site_file(self) -> Path:
        return Path(os.environ.get("SPARK_CONF_DIR", self.home / "conf"), "spark-defaults.conf")


def find_spark() -> Spark:
    """The cluster's own if this machine has it, else the one in the pyspark package."""
    if home := os.environ.get("SPARK_HOME"):
        return Spark(Path(home, "bin", "spark-submit"))
    # pip's spark-submit, beside its Python, only starts the one in the package.
    if (found := shutil.which("spark-submit")) and not Path(found).with_name("find_spark_home.py").exists():
        return Spark(Path(found).resolve())
    package = find_spec("pyspark")
    if package is None or package.origin is None:
        raise KmfcError("spark-submit was not found: set SPARK_HOME, or run `make install`.")
    return Spark(Path(package.origin).parent / "bin" / "spark-submit")


def given_settings(spark_options: list[str], spark: Spark) -> Settings:
    """Ranked as spark-submit ranks them: options, then --conf, then the properties file, then the site's."""
    parser = _parser()
    parser.add_argument("--conf", "-c", action="append", default=[])
    for option, setting in OPTIONS.items():
        parser.add_argument(option, dest=setting)
    parsed = vars(parser.parse_known_args(spark_options)[0])
    settings = _read(spark.site_file) | _read(Path(parsed["properties_file"] or os.devnull))
    settings |= {name: value for name, _, value in (text.partition("=") for text in parsed["conf"])}
    return settings | {key: parsed[key] for key in OPTIONS.values() if parsed[key]}


def keeping_site_settings(spark_options: list[str], spark: Spark) -> list[str]:
    """Left alone, --properties-file replaces spark-defaults.conf, with the site's class paths and catalogs."""
    parsed, others = _parser().parse_known_args(spark_options)
    if parsed.properties_file is None or (spark.version and not spark.site_file.is_file()):
        return spark_options
    if spark.version and not spark.version.startswith("3."):
        return [*spark_options, "--load-spark-defaults"]
    if not Path(parsed.properties_file).is_file():
        raise JobError(f"There is no properties file at {parsed.properties_file}.")
    settings = _read(Path(parsed.properties_file))
    if secrets := list(filter(_SECRET.search, settings)):
        raise JobError(
            f"With this Spark, the properties file must be passed as --conf options, which other users can see. "
            f"Move {', '.join(secrets)} to spark-defaults.conf, or to a Hadoop credential provider."
        )
    return [*as_options(settings), *others]


def as_options(settings: Settings) -> list[str]:
    return [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]


def _parser() -> ArgumentParser:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--properties-file")
    return parser


def _read(file: Path) -> Settings:
    """Java's properties, but for escapes by number."""
    text = re.sub(r"\\\n[ \t]*", "", file.read_text(encoding="utf-8")) if file.is_file() else ""
    pairs = re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t]*[=:]?[ \t]*(.*?)[ \t]*$", text, re.MULTILINE)
    return {name: re.sub(r"\\(.)", r"\1", value) for name, value in pairs}
