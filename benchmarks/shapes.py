"""Jobs of different shapes, all made from one generated graph."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

FEATURES = (
    "default",
    "edit",
    "table",
    "edges",
    "weighted",
    "directed",
    "hub",
    "long-ids",
    "many-values",
    "k100",
    "k1000",
)
# With 1,000 more columns, as synthetic ones or as quasi-identifiers.
WIDE_FEATURES = ("wide-synthetic", "wide")
WIDE_COLUMNS, MANY_VALUES = 1000, 1000


def generated(work: Path, nodes: int, mean_degree: int = 20) -> Path:
    folder = work / f"{nodes}-{mean_degree}"
    if not (folder / "job.toml").exists():
        size = ["--nodes", str(nodes), "--mean-degree", str(mean_degree)]
        subprocess.run([sys.executable, "-m", "kmfc_spark", "generate", folder, *size], check=True)
    return folder


def _replaced(table: pa.Table, **columns: pa.Array) -> pa.Table:
    return pa.table({**dict(zip(table.column_names, table.columns, strict=True)), **columns})


def _tables(graph: Path, feature: str) -> dict[str, pa.Table]:
    """The tables that the feature changes."""
    if feature not in (*WIDE_FEATURES, "weighted", "hub", "long-ids", "many-values"):
        return {}
    nodes, edges, generator = pq.read_table(graph / "nodes"), pq.read_table(graph / "edges"), np.random.default_rng(0)

    def long_ids(cells: pa.Array) -> pa.Array:
        return pc.utf8_lpad(cells.cast(pa.string()), 64, "x")

    if feature == "weighted":
        return {"edges": _replaced(edges, weight=generator.zipf(2.0, len(edges)).astype(float))}
    if feature in WIDE_FEATURES:
        shares = generator.random(WIDE_COLUMNS) ** 4
        flags = {f"flag{at}": (generator.random(len(nodes)) < share).astype(np.int8) for at, share in enumerate(shares)}
        return {"nodes": _replaced(nodes, **flags)}
    if feature == "hub":
        ids = nodes["id"].to_numpy()
        spokes = pa.table({"src": np.full(len(ids) // 2, ids[0]), "dst": generator.permutation(ids)[: len(ids) // 2]})
        return {"edges": pa.concat_tables([edges, spokes.cast(edges.schema)])}
    if feature == "long-ids":
        ends = {end: long_ids(edges[end]) for end in ("src", "dst")}
        return {"nodes": _replaced(nodes, id=long_ids(nodes["id"])), "edges": pa.table(ends)}
    return {"nodes": _replaced(nodes, condition=(generator.zipf(1.3, len(nodes)) % MANY_VALUES).astype(str))}


def job_for(graph: Path, feature: str) -> Path:
    """The feature's job file, beside the graph's own."""
    job = graph / f"{feature}.toml"
    if job.exists():
        return job
    text = (graph / "job.toml").read_text()
    for name, table in _tables(graph, feature).items():
        pq.write_table(table, graph / f"{feature}-{name}", row_group_size=1 << 19)
        text = text.replace(f'path = "{name}"', f'path = "{feature}-{name}"')
    nodes, edges, privacy = (text.index(f"[{section}]") for section in ("nodes", "edges", "privacy"))
    variants = {
        "edit": text.replace("[privacy]", '[privacy]\nstructure = "edit"'),
        "table": text[:edges] + text[privacy:],
        "edges": text[:nodes] + text[edges:privacy] + '[privacy]\nk = 10\nstructure = "edit"\n',
        "weighted": text.replace("[edges]", '[edges]\nweight = "weight"'),
        "wide": text.replace("[nodes.quasi_identifiers]", '[nodes.quasi_identifiers]\n"flag*" = "categorical"'),
        "wide-synthetic": text.replace("[edges]", '[nodes.synthetic]\n"flag*" = "categorical"\n\n[edges]'),
        "directed": text.replace("[edges]", '[edges]\ndirection = "directed"'),
        "k100": text.replace("k = 6", "k = 100"),
        "k1000": text.replace("k = 6", "k = 1000"),
    }
    job.write_text(variants.get(feature, text))
    return job
