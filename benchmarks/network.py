"""What the drawn edges keep of a network, and what they show of a link: the tables of docs/edges.md.

    python -m benchmarks.network DATA/amherst DATA/twitch-en --also edit links epidemic
    python -m benchmarks.network DATA/school --set edges.weight=contacts
    python -m benchmarks.network 1000000 --keys 1

Each argument is a folder with a job.toml, or the number of nodes of a generated graph. The real steps run in this
process, and igraph measures the result. Each figure is the median over the keys.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import igraph
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.sparse import csr_array

from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, make_case, release
from kmfc_spark.arrays.adjacency import undirected_keys
from kmfc_spark.generate import model

# Louvain's result varies by a few percent, so small graphs get the best of several runs; large ones fewer paths too.
LARGE_EDGES, LOUVAIN_RUNS, PATH_SOURCES, FEW_PATH_SOURCES = 2_000_000, 3, 300, 30
LEFT_OUT, OUTBREAKS = 0.05, 300
RELATIVE = ("number of edges", "clustering", "modularity", "path length", "transitivity", "epidemic")


def generated(nodes: int) -> Case:
    shape = model.Model(nodes, 20, 0)
    people = pa.concat_tables(model.draw_people(shape, block) for block in range(shape.blocks)).sort_by("id")
    edges = pa.concat_tables(model.draw_edges(shape, block) for block in range(shape.blocks))
    columns = {name: people[name].combine_chunks() for name in people.column_names[1:]}
    sensitive = {"condition": columns.pop("condition")}
    return make_case(nodes, np.column_stack((edges["src"], edges["dst"])), columns, sensitive)


def simple_edges(case: Case) -> np.ndarray:
    keys = np.unique(undirected_keys(case.edges[case.edges[:, 0] != case.edges[:, 1]]))
    return np.column_stack(np.divmod(keys, 1 << 32))


def categories(case: Case, released: Released | None) -> dict[str, np.ndarray]:
    """Each column's codes, with numbers in the input's twelfths; 0 is missing."""
    found = {}
    for name, source in case.columns.items():
        cells = source
        if released is not None:
            cells = released.nodes[name if name in case.job.nodes.sensitive else f"{name}_synthetic"]
        if pa.types.is_string(source.type):
            found[name] = pd.factorize(cells.to_pandas())[0] + 1
            continue
        source, cells = (
            np.asarray((part.cast(pa.int32()) if pa.types.is_date(part.type) else part).cast(pa.float64()))
            for part in (source, cells)
        )
        cuts = np.unique(np.nanquantile(source, np.arange(1, 12) / 12, method="lower"))
        found[name] = np.where(np.isnan(cells), 0, 1 + np.searchsorted(cuts, cells))
    return found


def epidemic(edges: np.ndarray, nodes: int, chance: float) -> float:
    """The mean share that an SIR outbreak from one random node reaches, if each edge passes it on with this chance."""
    generator, sizes = np.random.default_rng(0), []
    for _ in range(OUTBREAKS):
        open_edges = igraph.Graph(nodes, edges[generator.random(len(edges)) < chance])
        sizes.append((np.square(open_edges.connected_components().sizes(), dtype=float)).sum() / nodes**2)
    return float(np.mean(sizes))


def measures(case: Case, edges: np.ndarray, released: Released | None, also: list[str]) -> dict[str, float]:
    nodes, large = case.node_count, len(edges) > LARGE_EDGES
    graph, runs = igraph.Graph(nodes, edges), 1 if large else LOUVAIN_RUNS
    found = {
        "number of edges": len(edges),
        "clustering": graph.transitivity_avglocal_undirected(mode="zero"),
        "modularity": max(igraph_measures.modularity(edges, nodes, seed) for seed in range(runs)),
        "link AUC": igraph_measures.link_auc(edges, nodes),
        "path length": igraph_measures.path_length(
            edges, nodes, min(nodes, FEW_PATH_SOURCES if large else PATH_SOURCES)
        ),
        "transitivity": graph.transitivity_undirected(),
        "assortativity": graph.assortativity_degree(),
    }
    for name, codes in categories(case, released).items():
        found[f"homophily of {name}"] = graph.assortativity_nominal(codes.tolist())
        if found[f"homophily of {name}"] > 0.99:
            found[f"edges in 10,000 across {name}"] = 10_000 * np.not_equal(*codes[edges.T]).mean()
        if case.weights is not None:
            ends, weights = (case.edges, case.weights) if released is None else (edges, released.draft.edges["weight"])
            found[f"share of weight within {name}"] = np.average(np.equal(*codes[ends.T]), weights=np.asarray(weights))
    if "epidemic" in also:
        degrees = np.bincount(simple_edges(case).ravel()).astype(float)
        onward = (degrees**2).sum() / degrees.sum() - 1
        found |= {f"epidemic at R0 = {r0}": epidemic(edges, nodes, r0 / onward) for r0 in (1.5, 3)}
    return found


def links_shown(case: Case, key: bytes) -> dict[str, float]:
    """What one learns who is told everyone's cluster: of whether two are linked, and of which node is a target's."""
    edges = simple_edges(case)
    out = np.random.default_rng(list(key)).random(len(edges)) < LEFT_OUT
    released = release(case._replace(edges=edges[~out], weights=None, job=unweighted(case)), key)
    clusters, nodes = released.nodes["cluster"].to_numpy(), case.node_count
    unlinked = ~np.isin(undirected_keys(clusters[edges]), undirected_keys(clusters[released.edges]))

    def friends_by_cluster(links: np.ndarray) -> csr_array:
        ends = np.concatenate((links, links[:, ::-1]))
        return csr_array((np.ones(len(ends)), (ends[:, 0], clusters[ends[:, 1]])), (nodes, clusters.max() + 1))

    known, seen, hits = friends_by_cluster(edges[~out]), friends_by_cluster(released.edges), []
    for members in list(pd.Series(clusters).groupby(clusters).indices.values())[:2000]:
        overlaps = (known[members] @ seen[members].T).toarray()
        best = overlaps == overlaps.max(axis=1, keepdims=True)
        hits.extend(best.diagonal() / best.sum(axis=1))
    return {
        "no link shown, edges left in %": 100 * unlinked[~out].mean(),
        "no link shown, edges left out %": 100 * unlinked[out].mean(),
        "found by their friends %": 100 * np.mean(hits),
    }


def unweighted(case: Case):
    return replace(case.job, edges=replace(case.job.edges, weight=None))


def report(case: Case, keys: int, also: list[str]) -> None:
    source, runs = measures(case, simple_edges(case), None, also), []
    for key in range(keys):
        released = release(case, bytes([key]))
        runs.append(measures(case, released.edges, released, also))
    edited = {}
    if "edit" in also:
        job = replace(unweighted(case), privacy=replace(case.job.privacy, structure="edit"))
        graph = igraph.Graph(case.node_count, release(case._replace(job=job, weights=None)).edges)
        edited = {"transitivity": graph.transitivity_undirected(), "assortativity": graph.assortativity_degree()}
    for name, before in source.items():

        def change(after: float, name: str = name, before: float = before) -> str:
            return f"{after / before - 1:+.1%}" if name.startswith(RELATIVE) and before else f"{after - before:+.3f}"

        low, middle, high = map(change, np.quantile([run.get(name, np.nan) for run in runs], [0, 0.5, 1]))
        with_edit = f'   "edit": {change(edited[name])}' if name in edited else ""
        print(f"  {name:32} {before:9.4g} {middle:>7} ({low}, {high}){with_edit}", flush=True)
    if "links" in also:
        shown = pd.DataFrame(links_shown(case, bytes([key])) for key in range(keys)).median()
        print(*(f"  {name:32} {value:9.1f}" for name, value in shown.items()), sep="\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--keys", type=int, default=3, help="runs, each under another key")
    parser.add_argument("--also", nargs="+", default=[], choices=["edit", "links", "epidemic"])
    arguments = parser.parse_args()
    overrides = ["privacy.structure=resample", "edges.direction=either", *arguments.overrides]
    for name in arguments.graphs:
        print(f"{Path(name).name}: the input, and the change's median (lowest, highest)", flush=True)
        case = generated(int(name)) if name.isdigit() else load_case(Path(name, "job.toml"), overrides)
        report(case, arguments.keys, arguments.also)


if __name__ == "__main__":
    main()
