"""What a release costs analysts, beside Mondrian: the tables of docs/quality.md.

    python -m benchmarks.quality DATA amherst twitch-en --set privacy.structure=edit --keys 3

DATA holds a folder with a job.toml for each name. The real stages run in this process, and igraph measures the result.
"""

import argparse
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case, Released, release
from benchmarks.mondrian import mondrian_ncp
from kmfc_spark.arrays.adjacency import undirected_keys

LOUVAIN_RUNS, PATH_SOURCES = 3, 200


def ncp(case: Case, released: Released) -> float:
    def numbers(cells: pa.Array) -> np.ndarray:
        return np.asarray((cells.cast(pa.int32()) if pa.types.is_date(cells.type) else cells).cast(pa.float64()))

    losses, nodes = [], released.draft.nodes
    for name, kind in case.job.nodes.quasi_identifiers.items():
        if kind == "categorical":
            widths, whole = pc.list_value_length(nodes[name]).to_numpy() - 1, len(case.columns[name].unique()) - 1
        else:
            widths = np.nan_to_num(numbers(nodes[f"{name}_max"]) - numbers(nodes[f"{name}_min"]))
            whole = np.nanmax(numbers(case.columns[name])) - np.nanmin(numbers(case.columns[name]))
        losses.append(widths.mean() / whole if whole else 0.0)
    return float(np.mean(losses))


def structure(edges: np.ndarray, nodes: int, quick: bool) -> dict[str, float]:
    runs = 1 if quick else LOUVAIN_RUNS
    found = {
        "clustering": igraph_measures.clustering(edges, nodes),
        "modularity": max(igraph_measures.modularity(edges, nodes, seed) for seed in range(runs)),
    }
    if not quick:
        found["path length"] = igraph_measures.path_length(edges, nodes, PATH_SOURCES)
        found["link AUC"] = igraph_measures.link_auc(edges, nodes)
    return found


def losses(case: Case, released: Released, source: dict[str, float], quick: bool) -> dict[str, float]:
    found = {"cluster size": case.node_count / released.draft.figures["counts"]["clusters"]}
    if case.job.nodes:
        found |= {"NCP": ncp(case, released), "cells edited": released.draft.figures["counts"]["edited_cells"]}
    if case.edges is not None:
        real = np.unique(undirected_keys(case.edges[case.edges[:, 0] != case.edges[:, 1]]))
        kept, count = len(np.intersect1d(real, undirected_keys(released.edges))), len(released.edges)
        found |= {"edges %": 100 * (count / len(real) - 1), "real %": 100 * kept / count}
        found["edits"] = len(real) + count - 2 * kept
        for name, value in structure(released.edges, case.node_count, quick).items():
            relative = name != "link AUC"
            found[f"{name} %" if relative else name] = (
                100 * (value / source[name] - 1) if relative else value - source[name]
            )
    if case.weights is not None:
        edges, weights = released.draft.edges, np.abs(released.draft.weights["weight"].to_numpy())
        ranges = edges["weight_max"].to_numpy() - edges["weight_min"].to_numpy()
        found["SErr"] = np.divide(0.4 * weights, ranges, out=np.ones(len(ranges)), where=ranges > 0).clip(max=1).mean()
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    parser.add_argument("--keys", type=int, default=3, help="runs, each under another key")
    parser.add_argument("--quick", action="store_true", help="one Louvain run, and no paths or link prediction")
    arguments = parser.parse_args()
    for name in arguments.names:
        job = arguments.data / name / "job.toml"
        case = load_case(job, arguments.overrides)
        source = {} if case.edges is None else structure(case.edges, case.node_count, arguments.quick)
        runs = [losses(case, release(case, bytes([key])), source, arguments.quick) for key in range(arguments.keys)]
        baseline = f", Mondrian's NCP {mondrian_ncp(job):.4f}" if case.job.nodes and not arguments.quick else ""
        print(f"\n{name}, {case.job.privacy.structure}{baseline}: median (lowest, highest)", flush=True)
        for measure in runs[0]:
            low, middle, high = np.quantile([run[measure] for run in runs], [0, 0.5, 1])
            print(f"  {measure:14} {middle:.4g} ({low:.4g}, {high:.4g})", flush=True)


if __name__ == "__main__":
    main()
