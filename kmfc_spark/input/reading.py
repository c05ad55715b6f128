"""Reads a job's tables into a Snapshot, or says all that is wrong with them."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, reduce
from string import digits

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from kmfc_spark.errors import JobError
from kmfc_spark.input import lists
from kmfc_spark.input.cells.survey import Finding, whereabouts
from kmfc_spark.input.columns import edge_columns, header_names, list_columns, node_columns, unlisted
from kmfc_spark.input.evidence import refuse_wrong_columns
from kmfc_spark.input.hierarchies import Hierarchy, check_coverage, read_hierarchy
from kmfc_spark.input.opening import explained, open_source
from kmfc_spark.input.snapshot import Column, ItemList, Snapshot
from kmfc_spark.input.source import cached
from kmfc_spark.input.tables import OpenTable, Typed
from kmfc_spark.input.things import find_things, person_by_name
from kmfc_spark.job.names import some
from kmfc_spark.job.settings import ROW_COUNT, Job


class _Problems(list[str]):
    """Lets one table's problems wait for the other's."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        try:
            yield
        except JobError as error:
            self.append(str(error))


@contextmanager
def read_snapshot(
    spark: SparkSession, job: Job, nodes: DataFrame | None = None, edges: DataFrame | None = None
) -> Iterator[Snapshot]:
    """DataFrames replace the job's paths. The snapshot is valid until the context ends, which frees its cache."""
    for section, frame, table in (("nodes", nodes, job.nodes), ("edges", edges, job.edges)):
        if frame is not None and table is None:
            raise JobError(f"A DataFrame of {section} was passed, but the job has no [{section}] to name its columns.")
    with ExitStack() as cleanup:
        yield _read(spark, job, nodes, edges, cleanup)


def _read(
    spark: SparkSession, job: Job, node_frame: DataFrame | None, edge_frame: DataFrame | None, cleanup: ExitStack
) -> Snapshot:
    problems = _Problems()
    node_input = edge_input = nodes = edges = None
    hierarchies: dict[str, Hierarchy] = {}
    list_inputs: dict[str, OpenTable] = {}
    # All tables are opened before any is read, so that their versions are of one moment.
    if job.nodes:
        with problems.noted():
            source = open_source(spark, job.nodes, header_names(job.nodes), cleanup, node_frame)
            with explained(source.label):
                node_input = OpenTable(spark, source, node_columns(source, job.nodes, job), cleanup)
    if job.edges:
        with problems.noted():
            source = open_source(spark, job.edges, header_names(job.edges), cleanup, edge_frame)
            with explained(source.label):
                edge_input = OpenTable(spark, source, edge_columns(source, job.edges), cleanup)
    for name, pairs in job.lists.items():
        with problems.noted():
            source = open_source(spark, pairs, header_names(pairs), cleanup)
            with explained(source.label):
                list_inputs[name] = OpenTable(spark, source, list_columns(source, pairs), cleanup)
    hierarchy_files = job.nodes.hierarchies if job.nodes else {}
    for name, path in hierarchy_files.items():
        with problems.noted():
            hierarchies[name] = read_hierarchy(spark, path)

    counts: dict[str, int] = {}
    has_ids = not node_input or node_input.wanted[0].role == "node id"
    quasi_identifiers, sensitive, synthetic = (_columns(node_input, prefix, hierarchies) for prefix in "qsy")
    in_columns: list[ItemList] = []
    if node_input and job.nodes:
        with problems.noted(), explained(node_input.source.label):
            rows = node_input.read()
            with problems.noted():
                check_coverage(rows.frame, quasi_identifiers, hierarchy_files)
            nodes = _one_row_each(rows, node_input, cleanup) if has_ids else _numbered(rows, cleanup)
            counts |= {"merged_node_rows": rows.rows - nodes.rows, "nan_as_missing": rows.nan_cells}
            counts |= {f"node_{name}": count for name, count in rows.other_lines.items()}
            listed = [column for column in node_input.wanted if column.role == "list"]
            in_columns = [lists.from_column(nodes.frame, column, node_input.source, job.nodes) for column in listed]
            nodes = nodes._replace(frame=nodes.frame.drop(*(column.alias for column in listed)))
    entries: dict[str, Typed] = {}
    for name, list_input in list_inputs.items():
        with problems.noted(), explained(list_input.source.label):
            entries[name] = list_input.read()
    if edge_input:
        with problems.noted(), explained(edge_input.source.label):
            edges = edge_input.read()
            counts |= {f"edge_{name}": count for name, count in edges.other_lines.items()}
            if job.edges and job.edges.weight == ROW_COUNT:
                edges = edges._replace(frame=edges.frame.selectExpr("*", "1d as weight"))
            if person_by_name([column.name for column in edge_input.wanted[:2]]) is not None:
                _refuse_things(edge_input, edges.frame)
    if problems:
        raise JobError("\n".join(problems))

    left_out = None
    if nodes is None:
        named = [own.frame.select("source_id") for own in entries.values()] + ([_ends(edges.frame)] if edges else [])
        ends = cached(reduce(DataFrame.union, named).distinct(), cleanup)
        nodes = Typed(ends, ends.count())
    elif edges and node_input and node_input.source.table.where:
        with explained(node_input.source.label):
            left_out = _left_out(node_input, nodes.frame, _ends(edges.frame), cleanup)
        kept = edges if left_out is None else _without(edges, left_out, cleanup)
        counts["edges_outside_where"], edges = edges.rows - kept.rows, kept
    inputs = [table for table in (node_input, edge_input, *list_inputs.values()) if table]
    if not nodes.rows:
        empty = inputs[0]
        raise JobError(f"{empty.source.label} has no rows{' that `where` keeps' * bool(empty.source.table.where)}.")

    if node_input and edge_input and job.edges and job.edges.dangling == "drop":
        _refuse_wrong_columns(node_input, edge_input)
    for name, own in entries.items() if node_input else ():
        entries[name] = _of_nodes(own, name, job, node_input, nodes.frame, cleanup)
        counts[f"{name}_entries_of_other_people"] = own.rows - entries[name].rows
    in_tables = [ItemList(name, own.frame.where("item IS NOT NULL"), own.rows) for name, own in entries.items()]

    return Snapshot(
        nodes=nodes.frame,
        node_count=nodes.rows,
        quasi_identifiers=quasi_identifiers,
        sensitive=sensitive,
        synthetic=synthetic,
        lists=(*in_columns, *in_tables),
        edges=edges.frame if edges else None,
        edge_rows=edges.rows if edges else 0,
        locate_dangling=partial(_locate_dangling, node_input, edge_input, nodes.frame, left_out),
        dropped_columns=tuple(name for table in inputs for name in unlisted(table.source, table.wanted)),
        counts={name: count for name, count in counts.items() if count},
        has_ids=has_ids,
        confirm_unchanged=partial(_confirm_unchanged, inputs),
    )


def _columns(nodes: OpenTable | None, prefix: str, hierarchies: dict[str, Hierarchy]) -> tuple[Column, ...]:
    return tuple(
        Column(column.name, column.role, hierarchies.get(column.name))  # type: ignore[arg-type]
        for column in (nodes.wanted if nodes else ())
        if column.alias.rstrip(digits) == prefix
    )


def _confirm_unchanged(tables: list[OpenTable]) -> None:
    for table in tables:
        table.stamps.confirm()


def _numbered(rows: Typed, cleanup: ExitStack) -> Typed:
    """Ids for a table that has none. They follow from the rows' values, whatever their order and partitions."""
    columns = ", ".join(rows.frame.columns)
    # xxhash64 skips nulls, so each cell is followed by whether it is one.
    cells = ", ".join(f"{name}, isnull({name})" for name in rows.frame.columns)
    number = f"row_number() over (partition by digest order by struct({columns}))"
    hashed = rows.frame.selectExpr("*", f"hex(xxhash64({cells})) as digest")
    numbered = hashed.selectExpr(f"concat(digest, '-', {number}) as source_id", *rows.frame.columns)
    return rows._replace(frame=cached(numbered, cleanup))


def _one_row_each(rows: Typed, nodes: OpenTable, cleanup: ExitStack) -> Typed:
    if not rows.has_repeats:
        return rows
    merged = cached(rows.frame.distinct(), cleanup)
    count, ids = merged.selectExpr("count(*)", "count(distinct source_id)").collect()[0]
    if count == ids:
        return rows._replace(frame=merged, rows=count)
    repeated = merged.groupBy("source_id").count().where("count > 1").select("source_id")
    hashes = ", ".join(f"xxhash64({column.alias}, {column.alias} is null)" for column in nodes.wanted[1:])
    cells = merged.join(repeated, "source_id", "left_semi").selectExpr("source_id", f"posexplode(array({hashes}))")
    differing = cells.groupBy("source_id", "pos").agg(F.countDistinct("col").alias("values")).where("values > 1")
    names = [nodes.wanted[position + 1].name for (position,) in sorted(differing.select("pos").distinct().collect())]
    raise JobError(
        f"{nodes.source.label}, column `{nodes.wanted[0].name}`: {repeated.count():,} of the ids have rows that "
        f"disagree in {some(names)}. Keep one row for each, or pick one with `where`."
    )


def _ends(edges: DataFrame) -> DataFrame:
    return edges.selectExpr("explode(array(src, dst)) as source_id")


def _left_out(nodes: OpenTable, kept: DataFrame, named: DataFrame, cleanup: ExitStack) -> DataFrame | None:
    """Those of the `named` people that are in the nodes table, but only in rows that `where` leaves out."""
    unknown = cached(named.join(kept, "source_id", "left_anti").distinct(), cleanup)
    if not unknown.count():
        # So the table's other partitions, which may hold years of snapshots, are never read.
        return None
    # Only a located read of a text file is sure to be whole without a survey.
    every_id = nodes.ids(located=nodes.source.is_text, filtered=False)
    return cached(unknown.join(every_id, "source_id", "left_semi"), cleanup)


def _of_nodes(
    entries: Typed, name: str, job: Job, table: OpenTable | None, nodes: DataFrame, cleanup: ExitStack
) -> Typed:
    """A list's rows, less those of people whom the job leaves out. Packing finds any other unknown people."""
    if job.lists[name].dangling == "drop":
        kept = lists.without(entries, nodes, cleanup, others=True)
        if entries.rows and not kept.rows:
            raise JobError(f"No `person` of [lists.{name}] is an id of [nodes]: see that both name the right column.")
        return kept
    left_out = None
    if table and table.source.table.where:
        with explained(table.source.label):
            left_out = _left_out(table, nodes, entries.frame.select("source_id"), cleanup)
    return entries if left_out is None else lists.without(entries, left_out, cleanup)


def _without(edges: Typed, left_out: DataFrame, cleanup: ExitStack) -> Typed:
    kept = cached(_edges_without(edges.frame, left_out), cleanup)
    return edges._replace(frame=kept, rows=kept.count())


def _edges_without(edges: DataFrame, left_out: DataFrame) -> DataFrame:
    by_source = edges.join(left_out.toDF("src"), "src", "left_anti")
    return by_source.join(left_out.toDF("dst"), "dst", "left_anti").select(*edges.columns)


def _refuse_things(edges: OpenTable, pairs: DataFrame) -> None:
    """As a graph, such a table would publish film 242 as person 242."""
    names = [column.name for column in edges.wanted[:2]]
    if (things := find_things(pairs, names)) and things.share_ids:
        raise JobError(f"{edges.source.label}: {things.advice(names)}")


def _refuse_wrong_columns(nodes: OpenTable, edges: OpenTable) -> None:
    ends = {column.name: column.pick for column in edges.wanted[:2]}
    with explained(edges.source.label):
        _refuse_things(edges, edges.ids(located=edges.source.is_text, filtered=True))
        refuse_wrong_columns(edges.source, ends, nodes.source, nodes.wanted[0].name, nodes.wanted[0].pick)


def _locate_dangling(
    node_table: OpenTable | None, edges: OpenTable | None, nodes: DataFrame, left_out: DataFrame | None
) -> str:
    if node_table is None or edges is None:
        return ""
    _refuse_wrong_columns(node_table, edges)
    rows = edges.ids(located=True, filtered=True)
    ends = (rows if left_out is None else _edges_without(rows, left_out)).selectExpr(
        "posexplode(array(src, dst)) as (side, source_id)", "file", "line"
    )
    measures = map(F.expr, ("count(*)", "min(struct(file, line))", "size(collect_set(file))"))
    sides = ends.join(nodes, "source_id", "left_anti").groupBy("side").agg(*measures).collect()
    places = [
        f"{count:,} in column `{edges.wanted[side].name}`"
        + whereabouts(Finding(count, first.file, first.line, file_count), edges.source)
        for side, count, first, file_count in sorted(sides)
    ]
    return f"{edges.source.label} has {' and '.join(places)}"
