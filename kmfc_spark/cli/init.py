"""`kmfc init`: a commented job file for tables that have none yet."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import MISSING, fields, replace
from pathlib import Path
from typing import Any

import tomlkit
from pyspark.sql import SparkSession

from kmfc_spark.cli.guesses import WEIGHT_WORDS, ends_and_id, name_of, opened, returned_share
from kmfc_spark.cli.proposals import Proposal, id_candidates, propose
from kmfc_spark.errors import JobError
from kmfc_spark.input.column_profiles import profile_columns
from kmfc_spark.input.columns import find_columns
from kmfc_spark.input.documents import GRAPH_FORMATS
from kmfc_spark.input.evidence import Overlaps, Place
from kmfc_spark.input.opening import explained, format_at
from kmfc_spark.input.source import Source
from kmfc_spark.input.things import Things, find_things
from kmfc_spark.job import job_from_dict
from kmfc_spark.job.names import by_position, position_of, words_of
from kmfc_spark.job.settings import MAX_COLUMNS, ROW_COUNT, Edges, ListTable, Nodes, Table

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
    "synthetic": (
        "[nodes.synthetic]",
        "# Published only as made-up values that fit what many people share. They cost the other columns nothing.",
    ),
    "left out": ("# Left out, like every column that is not listed above:",),
}
_PRIVACY_NOTES = {
    "k": "the fewest people in a cluster",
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
    if (
        not job.nodes
        and job.edges
        and job.edges.path
        and format_at(spark, job.edges.path, job.edges.format) in GRAPH_FORMATS
    ):
        # Such a file has the nodes too, also those without an edge.
        job = replace(job, nodes=Nodes(path=job.edges.path, format=job.edges.format))
    if sensitive and not job.nodes:
        raise JobError("--sensitive names a column of the nodes table: pass --nodes too.")

    lines = ["# Proposed by `kmfc init`. Review the roles, then run `kmfc check` on this file."]
    has_edges = job.edges is not None and (job.edges.path or job.edges.table or not job.nodes)
    may_direct = job.privacy.structure != "edit" and not any(own.startswith("edges.direction") for own in overrides)
    with ExitStack() as cleanup:
        lines += _tables(spark, job.nodes, job.edges if has_edges else None, sensitive, may_direct, cleanup)
    lines += ["", "[privacy]", *_settings(job.privacy, _PRIVACY_NOTES)]
    lines.append("# l, the fewest different sensitive values in a cluster, is as large as each column allows, up to 4.")
    if job.privacy.t is None:
        lines.append(
            "# t, how far a cluster's sensitive values may be from everyone's, is 0.5 for categories, else 0.2."
        )
    if search := list(_settings(job.search, {})):
        lines += ["", "[search]", *search]
    output = replace(job.output, path=job.output.path or "release", private=job.output.private or "private")
    notes = {"path": "what is published; relative to this file", "private": "the key and the mapping: never share it"}
    return "\n".join([*lines, "", "[output]", *_settings(output, notes), ""])


def _tables(
    spark: SparkSession,
    nodes: Nodes | None,
    edges: Edges | None,
    sensitive: Sequence[str],
    may_direct: bool,
    cleanup: ExitStack,
) -> Iterator[str]:
    node_source, candidates, profiles, chosen = None, [], [], []
    if nodes:
        if nodes.listed:
            raise JobError("`kmfc init` proposes the columns itself: name a sensitive one with --sensitive.")
        named_id = [nodes.id] if nodes.id and nodes.id != Nodes.id else []
        nodes, node_source = opened(spark, nodes, [*named_id, *sensitive], cleanup)
        if len(node_source.columns) > MAX_COLUMNS + 1:
            raise JobError(
                f"{node_source.label} has {len(node_source.columns):,} columns, and the limit is {MAX_COLUMNS:,}."
            )
        chosen = find_columns(node_source, sensitive)
        with explained(node_source.label):
            profiles = profile_columns(node_source, cleanup)
        candidates = find_columns(node_source, named_id) or [profile.pick for profile in id_candidates(profiles)]
        candidates = [pick for pick in candidates if pick not in chosen and nodes.id]
        if edges and not candidates:
            raise JobError(f"No column of {node_source.label} looks like an id: name it with --set nodes.id=NAME.")
    id_pick, edge_lines = next(iter(candidates), None), []
    if edges:
        named_ends = [edges.source, edges.target] * ((edges.source, edges.target) != (Edges.source, Edges.target))
        edges, source = opened(spark, edges, named_ends, cleanup)
        ends, id_pick, reason = ends_and_id(source, find_columns(source, named_ends), node_source, candidates)
        names = [name_of(source, end) for end in ends]
        with explained(source.label):
            pairs = source.rows(ends).where("fault = 0").selectExpr("string(c0) AS src", "string(c1) AS dst")
            things = find_things(pairs, names)
            if things and not things.share_ids and node_source and id_pick is not None:
                places = Place(False, ends[1 - things.person]), Place(True, id_pick)
                things = None if Overlaps(source, node_source, places).known_share(*places) else things
            returned = returned_share(pairs) if may_direct and not things else 0
        notes = {"source": reason, "target": ""}
        if 0 < returned < 1:
            edges = replace(edges, direction="directed")
            notes["direction"] = f'{returned:.1%} of links are listed both ways; "either" would drop the directions'
        edge_lines = list(_list_lines(edges, names, things) if things else _edge_lines(edges, source, ends, notes))
    if nodes and node_source:
        nodes = replace(nodes, id=False if id_pick is None else name_of(node_source, id_pick))
        yield from _node_lines(nodes, propose([profile for profile in profiles if profile.pick != id_pick], chosen))
    yield from edge_lines


def _list_lines(edges: Edges, names: Sequence[str], things: Things) -> Iterator[str]:
    person, item = names[things.person], names[1 - things.person]
    table = ListTable(**{key.name: getattr(edges, key.name) for key in fields(Table)}, person=person, item=item)
    name = re.sub(r"[_ ]+(id|ID)$|Id$", "", item) if position_of(item) is None else ""
    yield from ("", f"[lists.{_key(name or 'items')}]")
    yield f"# These seem to be people and things: {things.reason}. Items that k people hold are published by name."
    yield "# If both are people, this section must be [edges], with `source` and `target` for `person` and `item`."
    yield from _settings(table, {"person": "", "item": ""})


def _edge_lines(edges: Edges, source: Source, ends: Sequence[int], notes: Mapping[str, str]) -> Iterator[str]:
    edges = replace(edges, source=name_of(source, ends[0]), target=name_of(source, ends[1]))
    yield from ("", "[edges]", *_settings(edges, notes))
    used = [*ends, *source.places(edges.weight or "")]
    others = [name_of(source, pick) for pick in range(len(source.columns)) if pick not in used]
    if not edges.weight:
        third = [by_position(2)] if by_position(2) in others and max(ends) == 1 else []
        weight = next(iter([name for name in others if words_of(name) & WEIGHT_WORDS] + third), ROW_COUNT)
        what = "how often each edge is listed" if weight == ROW_COUNT else "this column"
        yield f"# weight = {_toml(_as_written(weight))}  # would publish {what}, generalized"
    if others:
        yield f"# Left out: {', '.join(map(_toml, others))}"


def _node_lines(nodes: Nodes, proposals: Sequence[Proposal]) -> Iterator[str]:
    given = nodes.missing if isinstance(nodes.missing, Mapping) else {"*": nodes.missing} if nodes.missing else {}
    found = {
        proposal.name: (*given.get(proposal.name, given.get("*", ())), *proposal.missing)
        for proposal in proposals
        if proposal.missing and proposal.role != "left out"
    }
    notes = {"id": "never published" if nodes.id else "each row is another person; a series would need an id"}
    yield from ("", "[nodes]", *_settings(replace(nodes, missing={**given, **found}) if found else nodes, notes))
    if nodes.header is False and not nodes.columns:
        yield '# columns = ["age", "sex"]  # would name column1, column2, ...: then use those names below'
    for role, opening in _ROLE_SECTIONS.items():
        listed = [_column_line(proposal) for proposal in proposals if proposal.role == role]
        if listed or role in ("quasi-identifier", "sensitive"):
            yield from ("", *opening, *listed)


def _as_written(column: str) -> str | int:
    """`column2` reads better as 2."""
    position = position_of(column)
    return position + 1 if position is not None and column == by_position(position) else column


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
            value = (
                _as_written(value) if value and setting.name in ("id", "source", "target", "person", "item") else value
            )
            yield f"{setting.name} = {_toml(value)}" + (f"  # {note}" if note else "")


def _key(name: str) -> str:
    return tomlkit.key(name).as_string()


def _toml(value: Any) -> str:
    item = tomlkit.inline_table() if isinstance(value, Mapping) else tomlkit.item(value)
    if isinstance(item, dict):
        item.update(value)
    return item.as_string()
