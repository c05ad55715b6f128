"""The grammar of the command line."""

from argparse import ArgumentParser, ArgumentTypeError
from importlib.metadata import version


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="kmfc",
        description="Publish a social graph with a checkable k-anonymity, l-diversity and t-closeness promise.",
        epilog="Exit status: 0 done, 2 bad job or input, 3 the promise cannot be met or does not hold, 1 otherwise.",
    )
    parser.add_argument("--version", action="version", version=f"kmfc-spark {version('kmfc-spark')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, purpose: str) -> ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")
        _add_spark_options(added)
        return added

    init = command("init", "print a commented job file with proposed column roles")
    init.add_argument("--nodes", metavar="PATH", help="the table of people")
    init.add_argument("--edges", metavar="PATH", help="the table of links")
    init.add_argument("--sensitive", metavar="COLUMN", action="append", default=[], help="a column to protect")
    _add_overrides(init)

    check = command("check", "report the input's problems, today's risk and what to expect, and write nothing")
    _add_job(check)
    check.add_argument("--private", metavar="DIR", help="the folder of the series to judge the snapshot against")

    anonymize = command("anonymize", "anonymize the input, verify the result and publish it")
    _add_job_and_folders(anonymize)
    anonymize.add_argument("--trial", action="store_true", help="keep the result in the private folder, for evaluate")
    anonymize.add_argument(
        "--new-series", action="store_true", help="start afresh; old and new releases can be combined against people"
    )

    verify = command("verify", "check a release from its files alone, and list what they cannot show")
    verify.add_argument("release", metavar="RELEASE", help="the release's folder")
    verify.add_argument("-k", type=int, help="the smallest cluster to accept (default: the manifest's)")
    verify.add_argument("-l", type=int, help="the least diversity to accept (default: the manifest's)")
    verify.add_argument("-t", type=float, help="the largest distance to accept (default: the manifest's)")

    export = command("export", "write a release's plain values as CSV or GraphML")
    export.add_argument("release", metavar="RELEASE", help="the release's folder")
    export.add_argument(
        "out", metavar="OUT", help="a new folder for CSV, or a .graphml file (up to 5,000,000 nodes and edges)"
    )

    _add_job_and_folders(command("evaluate", "measure loss, attacks and utility of the latest trial or release"))

    erase = command("erase", "remove people from a private folder's mappings and series")
    erase.add_argument("private", metavar="PRIVATE", help="the private folder")
    erase.add_argument("ids", metavar="ID", nargs="*", help="an id, as in the mapping's source_id")
    erase.add_argument(
        "--ids-from",
        dest="id_files",
        metavar="FILE",
        action="append",
        default=[],
        help="a local file of ids, one a line",
    )

    generate = command("generate", "write a synthetic social graph with its job file")
    generate.add_argument("directory", metavar="DIR", help="a new or empty folder")
    origin = generate.add_mutually_exclusive_group(required=True)
    origin.add_argument("--nodes", type=int, metavar="N", help="how many people")
    origin.add_argument("--next-of", metavar="PREVIOUS", help="make the next snapshot of the graph in this folder")
    generate.add_argument("--mean-degree", type=float, default=20, metavar="D", help="with --nodes (default: 20)")
    generate.add_argument("--seed", type=int, default=0, help="the same seed gives the same graph (default: 0)")
    return parser


def _add_job(parser: ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="the job file")
    _add_overrides(parser)


def _add_job_and_folders(parser: ArgumentParser) -> None:
    _add_job(parser)
    parser.add_argument("--output", metavar="DIR", help="the release's folder, in place of output.path")
    parser.add_argument("--private", metavar="DIR", help="the folder of key and mappings, in place of output.private")


def _add_overrides(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--set", dest="overrides", metavar="SECTION.KEY=VALUE", action="append", default=[], help="change a job setting"
    )


def _add_spark_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("Spark")
    group.add_argument(
        "--conf", metavar="NAME=VALUE", type=_setting, action="append", default=[], help="a Spark setting"
    )
    group.add_argument(
        "--packages", metavar="GROUP:NAME:VERSION", action="append", default=[], help="jars from Maven, such as Delta's"
    )
    group.add_argument("--status-file", metavar="PATH", help="also write the exit status and message there, as JSON")
    group.add_argument(
        "--verbose", action="store_true", help="show Spark's log and tracebacks, which can quote values from the input"
    )


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError("write it as NAME=VALUE")
    return name, value
