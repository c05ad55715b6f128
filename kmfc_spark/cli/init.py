"""`kmfc init`: a commented job file for tables that have none yet."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

import tomlkit
from pyspark.sql import DataFrame, SparkSession

from kmfc_spark.cli.proposals import Proposal, edge_ends, id_candidates, propose, weight_among
from kmfc_spark.errors import JobError
from kmfc_spark.input.column_profiles import ColumnProfile, profile_columns
from kmfc_spark.input.columns import find_columns
from kmfc_spark.input.opening import explained, open_source
from kmfc_spark.input.source import Source
from kmfc_spark.input.survey import cached
from kmfc_spark.job import job_from_dict
from kmfc_spark.job.settings import MAX_COLUMNS, Edges, Job, Nodes

_ROLE_SECTIONS = {
    "quasi-identifier": (
        "[nodes.quasi_identifiers]",
        "# What others may know of a person. Each is published as a range or a set that at least k people share.",
        '# The kinds are "numeric", "date" and "categorical"; numbers that are only codes are "categorical".',
    ),
    "sensitive": (
        "[nodes.sensitive]",
        "# What nobody should learn of a person. Move such a column's line here: l and t protect only these.",
    ),
    "left out": ("# Left out, like every column that is not listed above:",),
}
_PRIVACY_NOTES = {
    "k": "the fewest people in a cluster",
    "l": "the fewest different values of each sensitive column in a cluster",
    "structure": '"resample" draws the edges afresh; "edit" keeps real ones, which one who knows friends can match',
    "max_edited": "the share of sensitive cells that may be falsified; 0 publishes only true values",
}


def run(
    spark: SparkSession,
    nodes: str | None,
    edges: str | None,
    *,
    sensitive: Sequence[str] = (),
    overrides: Sequence[str] = (),
) -> str:
    """`overrides` are settings needed to read the tables, such as nodes.encoding=cp1252; the job file keeps them."""
    paths = {section: {"path": path} for section, path in (("nodes", nodes), ("edges", edges)) if path is not None}
    if not paths and not overrides:
        raise JobError("Name a table with --nodes, --edges or both.")
    # With edges taken as given, a job that lists no column yet is not refused for publishing nothing.
    job = job_from_dict(paths, Path.cwd(), overrides=overrides, supplied=["edges"], needs_output=False)
    if sensitive and not job.nodes:
        raise JobError("--sensitive names a column of the nodes table: pass --nodes too.")

    lines = ["# Proposed by `kmfc init`. Review the roles, then run `kmfc check` on this file."]
    has_edges = job.edges is not None and (job.edges.path or job.edges.table or not job.nodes)
    opened = _open_edges(spark, job.edges) if job.edges and has_edges else None
    if job.nodes:
        lines += _node_lines(spark, job.nodes, job, sensitive, opened)
    if opened:
        lines += _edge_lines(*opened)
    lines += ["", "[privacy]", *_settings(job.privacy, _PRIVACY_NOTES)]
    if job.privacy.t is None:
        lines.append(
            "# t, how far a cluster's sensitive values may be from everyone's, is 0.5 for categories, else 0.2."
        )
    if search := list(_settings(job.search, {})):
        lines += ["", "[search]", *search]
    output = replace(job.output, path=job.output.path or "release", private=job.output.private or "private")
    notes = {"path": "what is published; relative to this file", "private": "the key and the mapping: never share it"}
    return "\n".join([*lines, "", "[output]", *_settings(output, notes), ""])


def _open_edges(spark: SparkSession, edges: Edges) -> tuple[Edges, Source]:
    is_named = (edges.source, edges.target) != (Edges.source, Edges.target)
    source = open_source(spark, edges, [edges.source, edges.target] if is_named else [])
    if source.format == "csv" and not is_named and all(name.isdigit() for name in source.columns[:2]):
        edges = replace(edges, format="edgelist")
        source = open_source(spark, edges, [])
    if source.format == "edgelist":
        return replace(edges, format="edgelist"), source
    ends = [edges.source, edges.target] if is_named else edge_ends(source.columns)
    if len(ends) < 2:
        raise JobError(f"{source.label} needs two columns for an edge's ends: name them with --set edges.source=NAME.")
    find_columns(source, ends)
    return replace(edges, source=ends[0], target=ends[1]), source


def _edge_lines(edges: Edges, source: Source) -> Iterator[str]:
    is_list = edges.format == "edgelist"
    yield from ("", "[edges]", *_settings(edges, {} if is_list else {"source": "", "target": ""}))
    others = [name for name in source.columns if name not in (edges.source, edges.target, edges.weight)]
    if others and not edges.weight and (weight := "weight" if is_list else weight_among(others)):
        yield f"# weight = {_toml(weight)}  # would publish {'the third' if is_list else 'this'} column, generalized"
    elif others and not is_list:
        yield f"# Left out: {', '.join(map(_toml, others))}"


def _node_lines(
    spark: SparkSession, nodes: Nodes, job: Job, sensitive: Sequence[str], edges: tuple[Edges, Source] | None
) -> Iterator[str]:
    if nodes.listed:
        raise JobError("`kmfc init` proposes the columns itself: name a sensitive one with --sensitive.")
    named_id = [nodes.id] if nodes.id != Nodes.id else []
    source = open_source(spark, nodes, [*named_id, *sensitive])
    if len(source.columns) > MAX_COLUMNS + 1:
        raise JobError(f"{source.label} has {len(source.columns):,} columns, and the limit is {MAX_COLUMNS:,}.")
    if source.format == "csv" and source.columns and source.columns[0].isdigit():
        raise JobError(f"{source.label} has no header: add a first line that names its columns.")
    chosen = find_columns(source, sensitive)
    with ExitStack() as cleanup, explained(source.label):
        rows = cached(source.rows(range(len(source.columns)), located=True), cleanup)
        profiles = profile_columns(source, rows)
        candidates = [profiles[pick] for pick in find_columns(source, named_id)] or id_candidates(profiles)
        candidates = [profile for profile in candidates if profile.pick not in chosen]
        if not candidates:
            raise JobError(f"No column of {source.label} looks like an id: name it with --set nodes.id=NAME.")
        id_column = _most_linked(candidates, rows, *edges) if edges and candidates[1:] else candidates[0]
    proposals = propose([profile for profile in profiles if profile is not id_column], chosen, job.privacy.l)

    missing = dict.fromkeys([*nodes.missing, *(word for proposal in proposals for word in proposal.missing)])
    notes = {"id": "never published"} | ({"missing": "in every listed column"} if missing else {})
    yield from ("", "[nodes]", *_settings(replace(nodes, id=id_column.name.strip(), missing=tuple(missing)), notes))
    for role, opening in _ROLE_SECTIONS.items():
        listed = [_column_line(proposal) for proposal in proposals if proposal.role == role]
        if listed or role != "left out":
            yield from ("", *opening, *listed)


def _most_linked(candidates: Sequence[ColumnProfile], rows: DataFrame, edges: Edges, source: Source) -> ColumnProfile:
    """Of several columns that could be the id, the one that the edges refer to."""
    ends = source.rows(find_columns(source, [edges.source, edges.target]), located=source.is_text)
    ids = rows.selectExpr(f"posexplode(array({', '.join(f'string(c{profile.pick})' for profile in candidates)}))")
    linked = ids.join(ends.selectExpr("explode(array(string(c0), string(c1)))"), "col", "left_semi")
    counts = {row[0]: row[1] for row in linked.groupBy("pos").count().collect()}
    return candidates[max(range(len(candidates)), key=lambda position: counts.get(position, 0))]


def _column_line(proposal: Proposal) -> str:
    reason = " ".join(proposal.reason.split())
    return f"{'# ' * (proposal.role == 'left out')}{_key(proposal.name)} = {_toml(proposal.kind)}  # {reason}"


def _settings(section: Any, notes: Mapping[str, str]) -> Iterator[str]:
    """A line for each setting that has a note or differs from its default."""
    for setting in fields(section):
        value = getattr(section, setting.name)
        default = {} if setting.default is MISSING else setting.default
        if setting.name in notes or value != default:
            note = notes.get(setting.name)
            yield f"{setting.name} = {_toml(value)}" + (f"  # {note}" if note else "")


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _toml(value: Any) -> str:
    item = tomlkit.inline_table() if isinstance(value, Mapping) else tomlkit.item(value)
    if isinstance(item, dict):
        item.update(value)
    return item.as_string()
