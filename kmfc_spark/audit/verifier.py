"""What a release's files show by themselves. The gate takes the same steps, with the input beside them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from kmfc_spark.audit import files, format1, weights
from kmfc_spark.audit.batches import totals
from kmfc_spark.audit.columns import domains, lists, ranges, sets, synthetic
from kmfc_spark.audit.columns.domains import Domain
from kmfc_spark.audit.columns.holders import Holders
from kmfc_spark.audit.columns.sensitive import Measures, check_sensitive
from kmfc_spark.audit.files import Table
from kmfc_spark.audit.ids import check_order, count_ends
from kmfc_spark.audit.members import Layout, clusters_of, name_what_differs, published_cells, with_degrees, with_nobody
from kmfc_spark.audit.verdict import TOLERANCE, Faults, Verdict, not_checked
from kmfc_spark.release import readme
from kmfc_spark.release.manifest import Counts, Manifest, Promise, Reached
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.release import MANIFEST, read_manifest

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Release(NamedTuple):
    promise: Promise
    layout: Layout
    nodes: Table
    edges: Table | None

    @property
    def tasks(self) -> int:
        """For the members, among whose columns the synthetic ones are not."""
        cells = self.nodes.rows * (len(self.nodes.frame.columns) - len(self.layout.synthetic))
        return math.ceil(cells / files.CELLS_A_TASK)

    def members(self) -> DataFrame:
        """Partitioned by id where that is needed for the degrees, which also serves the gate's join."""
        cells, tasks = published_cells(self.nodes.frame, self.layout), self.tasks
        if self.edges is None:
            return with_degrees(cells, None)
        return with_degrees(files.by_key(cells, "id", tasks), count_ends(self.edges, self.promise.directed), tasks)


class Clusters(NamedTuple):
    frame: DataFrame  # as `clusters_of` gives it
    total: int
    nodes: int
    people: int
    smallest: int
    largest: int
    fewest_people: int


class Tallies(NamedTuple):
    """By position in the layout; the domains by sensitive column."""

    ranges: Sequence[Sequence[ranges.Range]]
    sets: Sequence[Sequence[sets.Cell]]
    domains: Sequence[Domain]


def verify_release(
    folder: Folder,
    *,
    k: int | None = None,
    l: int | None = None,
    t: float | None = None,
    manifest: Manifest | None = None,
) -> Verdict:
    """Check a release of either format against its manifest, or against the k, l and t that are given.

    `manifest` is for a staged folder that has none yet. The verdict's `not_checked` lists what the files cannot show.
    """
    stated, faults = manifest or Manifest.parse(read_manifest(folder)), Faults()
    promise = stated.asking(k, l, t)
    is_staged = MANIFEST not in folder.entries()
    release = open_release(folder, promise, faults, is_staged=is_staged)
    if release is None:
        return faults.stopped()
    edges = release.edges
    synthetic.check_synthetic(release.nodes, release.layout.synthetic, None, promise.asked.k, faults)
    with by_cluster(with_nobody(release.members()), release) as members:
        clusters = check_clusters(members, release, faults)
        members = members.selectExpr("*", "false AS is_new", "false AS is_newcomers")
        tallies = check_columns(members, release, None, faults)
        measures = check_sensitive(members, tallies.domains, promise, None, faults)
        verdict = measured(release, clusters, measures)
        if edges and promise.format_version == 1:
            format1.check_edges(edges.frame, members, promise, verdict.reached, faults)
        elif edges and promise.columns.weights:
            weights.check_form(edges.frame, promise, faults)
    if promise.series and promise.is_later:
        check_stale((promise.series.stand_ins or 0) + (promise.series.stale or 0), release, faults)
    lines = [*not_checked(promise, saw_input=False)]
    if verdict.reached.get("link_limit") == "waived":
        lines.append("The link limit: it is waived, because the graph is over 50% dense.")
    if promise.format_version > 1 and (not is_staged or readme.README in folder.entries()):
        lines += check_readme(folder, stated, faults)
    failures = (*faults.lines(), *_misstatements(stated, verdict))
    return replace(verdict, failures=failures, not_checked=tuple(lines), manifest=promise)


def open_release(folder: Folder, promise: Promise, faults: Faults, *, is_staged: bool) -> Release | None:
    """None where the tables are so malformed that nothing more can be checked."""
    files.check_contents(folder, promise, faults, is_staged=is_staged)
    nodes = files.open_table(folder / "nodes", files.node_columns(promise), faults)
    edges = files.open_table(folder / "edges", files.edge_columns(promise), faults) if promise.columns.edges else None
    if nodes is None or (edges is None and promise.columns.edges):
        return None
    check_order(nodes, edges, faults, has_dense_ids=promise.format_version > 1, directed=promise.directed)
    for name in promise.columns.lists:
        lists.check_form(nodes.frame, name, faults)
    return Release(promise, Layout.of(promise), nodes, edges) if nodes.rows else None


@contextmanager
def by_cluster(members: DataFrame, release: Release) -> Iterator[DataFrame]:
    """Each cluster in one partition, and cached, so that no later check joins or shuffles the nodes again."""
    cached = files.by_key(members, "cluster", release.tasks).persist()
    try:
        yield cached
    finally:
        cached.unpersist()


def check_clusters(members: DataFrame, release: Release, faults: Faults) -> Clusters:
    """K."""
    frame, k = clusters_of(members), release.promise.asked.k
    sizes = ["count(*)", "sum(size)", "sum(people)", "min(size)", "max(size)", "min(people)"]
    numbers = ["min(coalesce(cluster, -1))", "max(cluster)", "sum(ends)"]
    breaches = [f"count_if(size < {k})", "count_if(NOT has_one_degree)", "count_if(NOT has_one_row)"]
    *found, first, last, ends, small, uneven, differing = totals(frame, *sizes, *numbers, *breaches)
    clusters = Clusters(frame, *found)
    if first < 0 or (last != clusters.total - 1 and release.promise.format_version > 1):
        faults.add("Format: cluster numbers that are missing, negative or beyond the number of clusters")
    faults.add(f"K: clusters with fewer than {k} nodes", small)
    faults.add("K: clusters whose members differ in degree", uneven)
    if differing:
        faults.add("K: clusters whose members differ in their quasi-identifiers", differing)
        name_what_differs(members, release.layout, faults)
    if release.edges:
        faults.add("Format: ends of edges that are no node", max(2 * release.edges.rows - ends, 0))
    return clusters


def check_columns(members: DataFrame, release: Release, holders: Holders | None, faults: Faults) -> Tallies:
    """The form of every range, set and band. With the input's `holders`, also that no sensitive value is rare."""
    promise, layout = release.promise, release.layout
    of_numbers, of_texts, found = ranges.tally_ranges(members, layout), sets.tally_sets(members, layout), []
    for at, (column, own) in enumerate(zip(layout.numbers, of_numbers, strict=True)):
        faults.add(f"Format: nodes whose made-up {column.role.name!r} is not finite", sum(r.made_unsound for r in own))
        if column.part == "row":
            ranges.check_form(column.role, own, promise, faults)
        elif column.part == "sensitive":
            found.append(domains.of_bands(column, at, own, promise, holders, faults))
    for at, (column, cells) in enumerate(zip(layout.texts, of_texts, strict=True)):
        if column.part == "row":
            sets.check_form(column.role, cells, promise, faults)
        elif column.part == "sensitive":
            found.append(domains.of_texts(column, at, cells, promise, holders, faults))
    return Tallies(
        of_numbers, of_texts, sorted(found, key=lambda own: promise.columns.sensitive.index(own.column.role))
    )


def check_stale(nodes: int, release: Release, faults: Faults) -> None:
    series = release.promise.series
    allowed = int(((series and series.max_stale) or 0) * release.nodes.rows + TOLERANCE)
    faults.add(f"Series: stand-ins and stale values, where max_stale allows {allowed:,}", (nodes > allowed) * nodes)


def measured(release: Release, clusters: Clusters, measures: Measures) -> Verdict:
    """A verdict with its counts and what is reached, and no failures yet."""
    promise, nodes, edges = release.promise, release.nodes.rows, release.edges.rows if release.edges else 0
    reached = Reached(
        k=clusters.smallest,
        largest_cluster=clusters.largest,
        l={name: int(count) for name, count in measures["l"].items()},
        t=measures["t"],
    )
    if promise.format_version > 1:
        reached["gain"] = measures["gain"]
    if promise.asked.diversity == "entropy":
        reached["entropy_l"] = measures["entropy_l"]
    if promise.asked.diversity == "recursive":
        reached["c"] = measures["c"]
    if release.edges:
        reached["density"] = edges / max(1, math.comb(nodes, 2) * (1 + promise.directed))
    return Verdict(failures=(), reached=reached, counts=Counts(nodes=nodes, edges=edges, clusters=clusters.total))


def check_readme(folder: Folder, manifest: Manifest, faults: Faults) -> list[str]:
    """Gives what is not checked."""
    content = folder.read(readme.README) if readme.README in folder.entries() else b""
    if content == readme.render(manifest).encode():
        return []
    if readme.is_sealed(content, manifest):
        return ["The words of README.md: they are not this version's, though its checksum is right. Read them."]
    faults.add("Files: README.md is missing, or is not the one that was made from this manifest")
    return []


def _misstatements(manifest: Manifest, verdict: Verdict) -> Iterator[str]:
    for name, count in verdict.counts.items():
        if (stated := manifest.counts.get(name)) != count:
            yield f"Manifest: it states {stated} {name}, and the tables hold {count}"
    # c is left out: it depends on l, and the caller may ask about another l than the manifest's.
    names = [n for n, found in verdict.reached.items() if n != "c" and not _agree(manifest.reached.get(n), found)]
    if names:
        yield f"Manifest: what it states as reached is not what the tables show: {', '.join(names)}"


def _agree(stated: object, found: object) -> bool:
    if isinstance(found, Mapping) and isinstance(stated, Mapping):
        return stated.keys() == found.keys() and all(_agree(stated[name], found[name]) for name in found)
    if isinstance(found, float) and isinstance(stated, float):
        return abs(stated - found) <= TOLERANCE
    return stated == found
