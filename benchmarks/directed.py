"""What directed releases keep, measured with igraph: `python -m benchmarks.directed DATA`. It needs no JVM."""

import argparse
import time
from pathlib import Path

import igraph
import numpy as np

from benchmarks.cases import load_case
from benchmarks.in_memory import release

GRAPHS = ("email-eu", "wiki-vote", "bitcoin-otc")
SETTINGS = ("edges.direction=directed", "privacy.structure=resample", "privacy.k=6")


def measures(nodes, arcs, departments):
    graph = igraph.Graph(nodes, arcs, directed=True).simplify()
    found = {
        "arcs": graph.ecount(),
        "reciprocity": graph.reciprocity(),
        "clustering": graph.as_undirected().transitivity_avglocal_undirected(mode="zero"),
        "largest strong component": max(graph.connected_components("strong").sizes()) / nodes,
        "receive nothing": np.mean(np.array(graph.indegree()) == 0),
        "correlation of in and out": np.corrcoef(graph.indegree(), graph.outdegree())[0, 1],
    }
    if departments is not None:
        codes = np.unique(departments.to_pylist(), return_inverse=True)[1]
        found["department homophily"] = graph.assortativity_nominal(codes.tolist())
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", action="append", choices=GRAPHS)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    for name in options.only or GRAPHS:
        case, runs, started = load_case(options.data / name / "job.toml", SETTINGS), [], time.process_time()
        for run in range(options.runs):
            made = release(case, bytes([run]))
            departments = made.nodes["department_synthetic"] if "department" in case.columns else None
            runs.append(measures(case.node_count, made.edges, departments))
        print(f"{name}: {(time.process_time() - started) / options.runs:.1f} CPU seconds a run")
        for measure, true in measures(case.node_count, case.edges, case.columns.get("department")).items():
            print(f"  {measure:<26}{true:>10.6g} |", *(f"{run[measure]:>10.6g}" for run in runs))


if __name__ == "__main__":
    main()
