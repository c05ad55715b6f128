"""What `structure = "edit"` costs a graph: a table of docs/quality.md.

    python -m benchmarks.edited DATA/amherst DATA/facebook --keys 3

Each argument is a folder with a job.toml. The real steps run in this process, and igraph measures the result.
"""

import argparse
from pathlib import Path

import numpy as np

from benchmarks import igraph_measures
from benchmarks.cases import load_case
from benchmarks.in_memory import Case, release
from benchmarks.network import simple_edges
from benchmarks.variants import print_table
from kmfc_spark.arrays.adjacency import undirected_keys

PATH_SOURCES = 200


def structure(edges: np.ndarray, nodes: int) -> np.ndarray:
    measures = igraph_measures.clustering, igraph_measures.modularity
    return np.array(
        [*(measure(edges, nodes) for measure in measures), igraph_measures.path_length(edges, nodes, PATH_SOURCES)]
    )


def costs(case: Case, keys: int) -> list[str]:
    """Medians over the keys."""
    real, runs = simple_edges(case), []
    source = structure(real, case.node_count)
    for key in range(keys):
        edges = release(case, bytes([key])).edges
        kept = len(np.intersect1d(undirected_keys(real), undirected_keys(edges)))
        runs.append(
            [len(real) + len(edges) - 2 * kept, kept / len(edges), *(structure(edges, case.node_count) / source - 1)]
        )
    edits, share, *changes = np.median(runs, axis=0)
    return [f"{edits:,.0f}", f"{share:.1%}", *(f"{change:+.1%}" for change in changes)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("graphs", nargs="+", type=Path)
    parser.add_argument("--keys", type=int, default=3, help="runs, each under another key")
    parser.add_argument("--set", action="append", default=["privacy.structure=edit"], dest="overrides")
    arguments = parser.parse_args()
    cases = ((path.name, load_case(path / "job.toml", arguments.overrides)) for path in arguments.graphs)
    header = ["data set", "edits", "real edges", "clustering", "modularity", "path length"]
    print_table("Edited edges", header, ([name, *costs(case, arguments.keys)] for name, case in cases))
