"""Reading small inputs into plain Python values."""

from types import SimpleNamespace

from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job import job_from_dict


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def job_of(folder, nodes=None, edges=None, supplied=(), **sections):
    tables = {name: table for name, table in (("nodes", nodes), ("edges", edges)) if table is not None}
    return job_from_dict(tables | sections, folder, supplied=supplied, needs_output=False)


def sorted_rows(frame):
    return sorted(map(tuple, frame.collect()), key=lambda row: [(cell is None, cell) for cell in row])


def contents(spark, job, **frames):
    with read_snapshot(spark, job, **frames) as snapshot:
        nodes = sorted_rows(snapshot.nodes)
        edges = [] if snapshot.edges is None else sorted_rows(snapshot.edges)
        assert (snapshot.node_count, snapshot.edge_rows) == (len(nodes), len(edges))
        return SimpleNamespace(
            nodes=nodes,
            edges=edges,
            types=[data_type for _, data_type in snapshot.nodes.dtypes[1:]],
            names=[column.name for column in snapshot.quasi_identifiers + snapshot.sensitive + snapshot.synthetic],
            dropped=snapshot.dropped_columns,
            counts=snapshot.counts,
        )
