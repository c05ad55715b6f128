"""What `kmfc init` guesses about how to read a table. Each guess becomes a setting, so that a run guesses nothing."""

from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.forms import Form
from kmfc_spark.input.evidence import Overlaps, Place
from kmfc_spark.input.opening import explained, open_source
from kmfc_spark.input.source import Source
from kmfc_spark.input.text.layout import Row, named_ends, sample
from kmfc_spark.input.text.source import TextSource
from kmfc_spark.job.names import by_position, fold, words_of
from kmfc_spark.job.settings import Edges, Table
from kmfc_spark.job.values import WHITE_SPACE

WEIGHT_WORDS = {"weight", "count", "score", "rating", "strength", "amount", "messages", "value"}
_NO_END_WORDS = WEIGHT_WORDS | {"date", "time", "timestamp", "type"}

AnyTable = TypeVar("AnyTable", bound=Table)


def opened(
    spark: SparkSession, table: AnyTable, wanted: Collection[str], cleanup: ExitStack
) -> tuple[AnyTable, Source]:
    """The table with all that its text left open filled in, and opened so."""
    source = open_source(spark, table, wanted, cleanup)
    if not isinstance(source, TextSource) or source.format == "json":
        return table, source
    table = _with_layout(table, source)
    source = open_source(spark, table, wanted, cleanup)
    with explained(source.label):
        # The first backslash may stand below the lines that showed the layout.
        if not table.escape and (broken := _broken_quotes(source)):
            escaped = replace(table, escape="\\")
            if _broken_quotes(other := open_source(spark, escaped, wanted, cleanup)) < broken:
                return escaped, other
    return table, source


def _broken_quotes(source: Source) -> int:
    return source.rows([0]).where(f"fault = {Form.BAD_QUOTE}").count()


def _with_layout(table: AnyTable, source: TextSource) -> AnyTable:
    layout, dialect = source.layout, source.layout.dialect
    has_header = bool(layout.header) or source.is_header_unclear
    skip = source.table.skip if has_header else source.table.skip or layout.title_lines or None
    is_bare = not has_header or dialect.separator == WHITE_SPACE or Form.COMMENT in layout.preamble
    is_list = isinstance(table, Edges) and is_bare and (source.format == "edgelist" or not has_header)
    table = replace(
        table,
        format=table.format or ("edgelist" if is_list else "csv"),
        separator=dialect.separator,
        escape=table.escape or (None if dialect.escape == '"' else "\\"),
        skip=skip,
        header=has_header,
    )
    if table.columns or source.table.header is not None:
        return table
    top, *below = sample(source.head, dialect, 0) or [Row(0, [], False)]
    is_numbered = all(row.fields[:1] == [str(number)] for number, row in enumerate(below, start=1))
    if len(below) > 2 and is_numbered and {len(row.fields) for row in below} == {len(top.fields) + 1}:
        # R numbers its rows, and gives that column no name.
        return (
            table
            if layout.header[1:] == tuple(top.fields)
            else replace(table, header=False, skip=top.line + 1, columns=("", *top.fields))
        )
    if not has_header and layout.preamble[-1:] == (Form.COMMENT,) and dialect.separator != WHITE_SPACE:
        names = source.head[len(layout.preamble) - 1].lstrip("#% ").split(dialect.separator)
        return replace(table, columns=tuple(names)) if len(names) == layout.width else table
    return table


def ends_and_id(
    edges: Source, given_ends: Sequence[int], nodes: Source | None, id_candidates: Sequence[int]
) -> tuple[Sequence[int], int | None, str]:
    """The places of the ends and of the nodes' id, and what speaks for those ends."""
    ends = given_ends or named_ends(edges.columns) or _first_two(edges)
    if len(ends) < 2:
        raise JobError(f"{edges.label} needs two columns for an edge's ends: try --set edges.separator=...")
    pair = (Place(False, ends[0]), Place(False, ends[1]))
    ids = [Place(True, pick) for pick in id_candidates]
    with explained(edges.label):
        overlaps = Overlaps(edges, nodes, [*pair, *ids])
    node_id = max(ids, key=lambda place: sorted(overlaps.shared(end, place) for end in overlaps.ends)[-2], default=None)
    best = None if given_ends else overlaps.likeliest_ends(node_id)
    # A third column may hold people too, so the usual place yields only to clear evidence, and a name only to none.
    fit = overlaps.fit(pair, node_id)
    if best and (not fit if named_ends(edges.columns) else overlaps.fit(best, node_id) > 2 * fit):
        pair = best
    shared = overlaps.shared(*pair)
    reason = f"the ends share {shared:,} values" if shared else "CHECK: the ends share no value. Are both people?"
    if node_id:
        reason += f"; {min(overlaps.known_share(end, node_id) for end in pair):.0%} are ids of nodes"
    return [end.pick for end in pair], node_id.pick if node_id else None, reason


def returned_share(pairs: DataFrame) -> float:
    """Of the links among `src` and `dst`, those that are listed both ways."""
    links = pairs.where("src != dst").groupBy(F.least("src", "dst"), F.greatest("src", "dst"))
    both_ways = links.agg(F.expr("int(bool_or(src < dst) AND bool_or(src > dst)) AS both_ways"))
    return float(both_ways.selectExpr("coalesce(avg(both_ways), 0d)").collect()[0][0])


def _first_two(edges: Source) -> list[int]:
    def is_unlikely(pick: int) -> bool:
        name = edges.columns[pick]
        return not name or fold(name) == "id" or bool(words_of(name) & _NO_END_WORDS)

    return sorted(sorted(range(len(edges.columns)), key=is_unlikely)[:2])


def name_of(source: Source, pick: int) -> str:
    """The column's own name, if that finds it and no other; else its position."""
    name = source.columns[pick].strip()
    return name if name and source.places(name) == [pick] else by_position(pick)
