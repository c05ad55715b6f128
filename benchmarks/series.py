"""Years of snapshots as one series: whether they publish, what the last is worth, and what their differences show.

    python -m benchmarks.series JOB_OR_NODES [lasting worth edges differences] [--snapshots 36]

Give a job file with edges and one sensitive column, or a number of nodes to generate. In each snapshot 3% of people
join, 1% leave, 1% draw an attribute afresh and 5% of edges move. The steps run in this process.
"""

import argparse
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import coo_array

from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.network import generated, simple_edges
from benchmarks.variants import print_table
from kmfc_spark.columns.profile import as_numbers
from kmfc_spark.generate.churn import Rates, next_edges, next_people
from kmfc_spark.job.settings import Privacy

GROWING, SHRINKING = Rates(leaving=0.01, joining=0.03), Rates(leaving=0.02, joining=0.0)
RELEASES_COMBINED, PRECISION, VICTIMS, FEW_PEOPLE = 10, 0.9, 200, 1000


def snapshots(case: Case, rates: Rates, count: int) -> Iterator[Case]:
    people, edges = (
        pa.table({"id": np.arange(case.node_count), **case.columns}),
        simple_edges(case)[: None if case.job.edges else 0],
    )
    # Far from the ids, as new ids are hashes of both.
    for salt in range(10**9, 10**9 + count):
        ids, columns = people["id"].to_numpy(), {name: people[name].combine_chunks() for name in case.columns}
        rows = pd.Index(ids).get_indexer(edges.ravel()).reshape(-1, 2)
        yield case._replace(node_count=len(ids), ids=ids, columns=columns, edges=case.job.edges and rows)
        people, edges = next_people(people, people, salt, rates), np.unique(next_edges(edges, salt, rates), axis=0)


def series(case: Case, rates: Rates, count: int) -> Iterator[tuple[Case, Released]]:
    released = None
    for snapshot in snapshots(case, rates, count):
        released = release(snapshot, earlier=released)
        yield snapshot, released


def with_sensitive(case: Case, names: list[str]) -> Case:
    """With some of: the job's own column, a long-tailed `pay`, and a rare `flag`. Rows need no edges drawn."""
    generator, own = np.random.default_rng(0), case.job.nodes.sensitive
    added = {
        "pay": generator.lognormal(10, 0.6, case.node_count).round(),
        "flag": generator.random(case.node_count) < 0.1,
    }
    columns = case.columns | {"pay": pa.array(added["pay"]), "flag": pa.array(added["flag"].astype(str))}
    kinds = {name: ({"pay": "numeric", "flag": "categorical"} | own)[name] for name in names}
    job = replace(case.job, nodes=replace(case.job.nodes, sensitive=kinds), edges=None, privacy=Privacy())
    return case._replace(columns=columns, job=job)


def rows_of(case: Case, released: Released) -> pd.Series:
    """By person in a row: all that is published of their cluster, as text."""
    nodes, sensitive = released.nodes.to_pandas(), case.job.nodes.sensitive
    dealt = [f"{name}_min" if f"{name}_min" in nodes else name for name in sensitive]
    fixed = [name for name in nodes if not name.startswith(("id", "cluster", *sensitive)) and "_synthetic" not in name]
    clusters = nodes.groupby("cluster")
    rows = clusters.head(1).set_index("cluster")[fixed].astype(str).agg(" ".join, axis=1)
    for name in dealt:
        rows += nodes.astype({name: str}).sort_values(name).groupby("cluster")[name].agg(" ".join)
    return pd.Series(nodes["cluster"][: case.node_count].map(rows).to_numpy(), case.ids).dropna()


def lasting(case: Case, count: int) -> None:
    (own,), table = case.job.nodes.sensitive, []
    for names, rates in (
        ([own], GROWING),
        (["pay"], GROWING),
        ([own, "pay", "flag"], GROWING),
        ([], GROWING),
        ([own], SHRINKING),
    ):
        variant, waiting, off, changed, before = with_sensitive(case, names), 0.0, 0.0, 0, pd.Series()
        for snapshot, released in series(variant, rates, count):
            counts, nodes, rows = (
                released.draft.figures["counts"],
                len(released.draft.nodes),
                rows_of(snapshot, released),
            )
            waiting = max(waiting, counts.get("held_back", 0) / snapshot.node_count)
            off, both = max(off, abs(nodes / snapshot.node_count - 1)), rows.index.intersection(before.index)
            changed, before = changed + int((rows[both] != before[both]).sum()), rows.combine_first(before)
        shares = (
            waiting,
            off,
            counts["stand_ins"] / nodes,
            counts["stale"] / nodes,
            counts["unlisted"] / snapshot.node_count,
        )
        table.append(
            [", ".join(names) or "none", f"{rates.joining:.0%}", *(f"{share:.1%}" for share in shares), str(changed)]
        )
    header = [
        "sensitive",
        "joins",
        "most waiting",
        "nodes off, at most",
        "stand-ins",
        "stale",
        "in no row",
        "rows changed",
    ]
    print_table(f"{count} snapshots; the last three shares are of the last", header, table)


def classes(case: Case, released: Released | None) -> tuple[pd.DataFrame, np.ndarray]:
    """Each column and the degree as codes, with numbers in the input's twelfths; and the edges."""
    found, true_edges = {}, simple_edges(case)
    for name, kind in {**case.job.nodes.quasi_identifiers, **case.job.nodes.sensitive}.items():
        cells = true = case.columns[name]
        if released is not None:
            cells = released.draft.nodes[name if name in case.job.nodes.sensitive else f"{name}_synthetic"]
        found[name] = (
            pd.Index(true.unique().to_pylist()).get_indexer(cells.to_pylist())
            if kind == "categorical"
            else twelfths(as_numbers(cells), as_numbers(true))
        )
    edges = true_edges if released is None else np.column_stack([released.draft.edges[end] for end in ("src", "dst")])
    table = pd.DataFrame(found)
    degrees = (
        np.bincount(edges.ravel(), minlength=len(table)),
        np.bincount(true_edges.ravel(), minlength=case.node_count),
    )
    return table.assign(degree=twelfths(*degrees)), edges


def homophily(edges: np.ndarray, codes: np.ndarray) -> float:
    return igraph_measures.simple_graph(edges, len(codes)).assortativity_nominal((codes + 1).tolist())


def twelfths(numbers: np.ndarray, true: np.ndarray) -> np.ndarray:
    return np.searchsorted(np.nanquantile(true, np.arange(1, 12) / 12), numbers, "right")


def two_way(table: pd.DataFrame, true: pd.DataFrame) -> float:
    def shares(frame: pd.DataFrame, pair: tuple[str, ...]) -> pd.Series:
        return frame.value_counts(list(pair), normalize=True)

    pairs = combinations(true.columns, 2)
    return float(np.mean([shares(table, p).sub(shares(true, p), fill_value=0).abs().sum() / 2 for p in pairs]))


def worth(case: Case, count: int) -> None:
    rows = []
    for rates in (GROWING, SHRINKING):
        ((last, released),) = deque(series(case, rates, count), maxlen=1)
        (true, true_edges), fresh = classes(last, None), release(last)
        measures = igraph_measures.clustering, igraph_measures.modularity
        source = [measure(true_edges, len(true)) for measure in measures]
        for way, own in (("last of the series", released), ("afresh", fresh)):
            table, edges = classes(last, own)
            mixing = [
                homophily(edges, table[name].to_numpy()) - homophily(true_edges, true[name].to_numpy())
                for name in true.columns[:-1]
            ]
            changes = [
                f"{measure(edges, len(table)) / value - 1:+.1%}"
                for measure, value in zip(measures, source, strict=True)
            ]
            rows.append(
                [f"{rates.joining:.0%}", way, f"{two_way(table, true):.4f}", f"{np.abs(mixing).max():.3f}", *changes]
            )
    print_table(
        "The last snapshot", ["joins", "released", "two-way error", "homophily off", "clustering", "modularity"], rows
    )


def edges_named(case: Case, _: int) -> None:
    """One who is told everyone's clusters ranks pairs of clusters by how densely the releases link them."""
    total, rows = None, []
    for number, (snapshot, released) in enumerate(series(case, GROWING, RELEASES_COMBINED), 1):
        now = released.nodes["cluster"].fill_null(-1).to_numpy()
        if total is None:
            first, sizes = now[: case.node_count], np.bincount(now)
            total, shape = 0, (len(sizes), len(sizes))
            real = coo_array((np.ones(len(snapshot.edges)), np.sort(first[snapshot.edges]).T), shape).tocsr()
        # Clusters last, so each of today's that was in the first release is known by any member.
        as_first, stayed = np.full(now.max() + 2, -1), np.flatnonzero(snapshot.ids < case.node_count)
        as_first[now[stayed]], as_first[-1] = first[snapshot.ids[stayed]], -1
        pairs = np.sort(as_first[now[released.edges]])
        total = total + coo_array((np.ones((pairs[:, 0] >= 0).sum()), pairs[pairs[:, 0] >= 0].T), shape).tocsr()
        if number in (1, RELEASES_COMBINED):
            seen = total.tocoo()
            room = np.where(
                seen.row == seen.col, sizes[seen.row] * (sizes[seen.row] - 1) / 2, sizes[seen.row] * sizes[seen.col]
            )
            order = np.argsort(-seen.data / room, kind="stable")
            right = np.cumsum(real[seen.row[order], seen.col[order]])
            named = right[right >= PRECISION * np.cumsum(room[order])].max(initial=0)
            rows.append([str(number), f"{named / real.sum():.2%}"])
    print_table("The first snapshot's edges that are named at 90% precision", ["releases", "edges"], rows)


def differences(case: Case, _: int) -> None:
    """The worst case: between two releases one known person leaves, joins or changes, and nothing else happens.

    The guess is the category whose made-up count, or stated share, moves most in the right direction.
    """
    job = replace(case.job, edges=None, search=replace(case.job.search, effort=0.1, wolves=1))
    kinds = {**job.nodes.quasi_identifiers, **job.nodes.sensitive}
    names, generator = [name for name, kind in kinds.items() if kind == "categorical"], np.random.default_rng(0)

    def among(rows: np.ndarray, ids: np.ndarray) -> Case:
        return Case(job, len(rows), {name: cells.take(rows) for name, cells in case.columns.items()}, None, ids=ids)

    def counts(released: Released, name: str) -> pd.Series:
        if shares := released.draft.terms.shares.get(name):
            return pd.Series(shares.shares, shares.values)
        return released.draft.nodes[f"{name}_synthetic"].to_pandas().value_counts()

    people, right = np.arange(FEW_PEOPLE), Counter()
    for victim in generator.choice(people, VICTIMS, replace=False):
        key = str(victim).encode()
        first = release(among(people, people), key)
        other, stayed = FEW_PEOPLE + victim, np.delete(people, victim)
        for event, rows, ids, row, sign in (
            ("leaves", stayed, stayed, victim, -1),
            ("joins", np.append(people, other), np.append(people, other), other, 1),
            ("changes", np.append(stayed, other), np.append(stayed, victim), other, 1),
        ):
            second = release(among(rows, ids), key, earlier=first)
            for name in names:
                before, truth = counts(first, name), case.columns[name][row].as_py()
                right[event, name, "difference"] += (sign * (counts(second, name) - before)).idxmax() == truth
                right[event, name, "one release"] += before.idxmax() == truth
    rows = [
        [event, name, *(f"{right[event, name, way] / VICTIMS:.1%}" for way in ("difference", "one release"))]
        for event in ("leaves", "joins", "changes")
        for name in names
    ]
    print_table(
        f"Right guesses of {VICTIMS} victims' values",
        ["one person", "column", "by difference", "commonest value"],
        rows,
    )


PARTS = {"lasting": lasting, "worth": worth, "edges": edges_named, "differences": differences}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job")
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--snapshots", type=int, default=36)
    arguments = parser.parse_args()
    start = generated(int(arguments.job)) if arguments.job.isdigit() else load_case(arguments.job)
    for part in arguments.parts:
        PARTS[part](start, arguments.snapshots)
