"""People's lists as rows of a person and an item, from a column of the nodes or from a table of their own."""

from contextlib import ExitStack

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.columns import Wanted
from kmfc_spark.input.snapshot import ItemList
from kmfc_spark.input.source import Source, cached
from kmfc_spark.input.tables import Typed
from kmfc_spark.job.settings import MAX_FIELD_LENGTH, Nodes

_SEPARATORS = "|;,"
# JSON's and Python's lists, and PostgreSQL's arrays.
_IN_BRACKETS = r"(?s)^[\[{](.*)[\]}]$"


def from_column(rows: DataFrame, column: Wanted, source: Source, nodes: Nodes) -> ItemList:
    """`rows` has `source_id` and the column, as arrays of strings or as text."""
    items = F.col(column.alias)
    if dict(rows.dtypes)[column.alias] == "string":
        parsed = F.when(items.startswith("["), F.from_json(items, "array<string>"))
        bare = F.regexp_replace(items, _IN_BRACKETS, "$1")
        separator = nodes.item_separator or _separator(rows.where(parsed.isNull()), column, source)
        pattern = r"\s+" if separator.isspace() else f"\\x{{{ord(separator):x}}}"
        quoted = r"""^\s*(["'])(.*)\1\s*$"""
        items = F.coalesce(
            parsed, F.transform(F.split(bare, pattern), lambda item: F.regexp_replace(item, quoted, "$2"))
        )
    entries = rows.select("source_id", F.explode(items).alias("item")).selectExpr("source_id", "trim(item) AS item")
    entries = entries.where("item != ''")
    count, too_long = entries.selectExpr("count(*)", f"count_if(length(item) > {MAX_FIELD_LENGTH})").collect()[0]
    if too_long:
        raise JobError(
            f"{source.label}, column `{column.name}`: {too_long:,} of its items have over {MAX_FIELD_LENGTH:,} "
            "characters. Set `item_separator` under [nodes]."
        )
    return ItemList(column.name, entries, count)


def _separator(rows: DataFrame, column: Wanted, source: Source) -> str:
    counts = rows.selectExpr(*(f"count_if(instr({column.alias}, '{mark}') > 0)" for mark in _SEPARATORS)).collect()[0]
    found = [mark for mark, count in zip(_SEPARATORS, counts, strict=True) if count]
    if len(found) > 1:
        options = " or ".join(f'"{mark}"' for mark in found)
        raise JobError(
            f"{source.label}, column `{column.name}`: it is not clear what parts its items. "
            f"Set item_separator = {options} under [nodes]."
        )
    return [*found, ","][0]


def without(entries: Typed, people: DataFrame, cleanup: ExitStack, *, others: bool = False) -> Typed:
    """Without the rows of these people, or of all `others`."""
    how = "left_semi" if others else "left_anti"
    kept = cached(entries.frame.join(people.select("source_id"), "source_id", how), cleanup)
    return entries._replace(frame=kept, rows=kept.count())
