"""A tiny input with a marker planted in every id and in a column that no job lists, and what tests ask of its runs."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

MARKER = "Zq7MarkerZq7"
KEY = "5e" * 8 + "0123456789abcdef" * 3
PEOPLE = 120

JOB = """
[nodes]
path = "nodes.parquet"

[nodes.quasi_identifiers]
age = "numeric"
town = "categorical"

[nodes.hierarchies]
town = "towns.csv"

[nodes.sensitive]
condition = "categorical"

[edges]
path = "edges.parquet"

[privacy]
k = 4
l = 2
"""


def write_input(folder, seed=0):
    """Returns the job file."""
    random = np.random.default_rng(seed)
    ids = np.array([f"{MARKER}-{number}" for number in range(PEOPLE)])
    nodes = {
        "id": ids,
        "age": random.integers(18, 80, PEOPLE),
        "town": [f"town {number}" for number in random.integers(0, 6, PEOPLE)],
        "condition": random.choice(["well", "flu", "gout"], PEOPLE),
        "email": [f"{name}@example.org" for name in ids],
    }
    sources = random.integers(0, PEOPLE, 4 * PEOPLE)
    targets = (sources + random.integers(1, 12, len(sources))) % PEOPLE
    folder.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(nodes), folder / "nodes.parquet")
    pq.write_table(pa.table({"src": ids[sources], "dst": ids[targets]}), folder / "edges.parquet")
    (folder / "towns.csv").write_text("".join(f"town {number};county {number // 2};*\n" for number in range(6)))
    (folder / "job.toml").write_text(JOB)
    return folder / "job.toml"


def remove_people(folder, count):
    """Make the input a later snapshot, without its first people and their edges."""
    nodes, edges = (pq.read_table(folder / f"{name}.parquet") for name in ("nodes", "edges"))
    stayed = nodes.slice(count)
    pq.write_table(stayed, folder / "nodes.parquet")
    among_them = pc.and_(*(pc.is_in(edges[end], stayed["id"]) for end in ("src", "dst")))
    pq.write_table(edges.filter(among_them), folder / "edges.parquet")


def add_people(folder, count):
    """Make the input a later snapshot, with newcomers who are like its last people and have no edges yet."""
    nodes = pq.read_table(folder / "nodes.parquet")
    ids = pa.array([f"{MARKER}-new-{number}" for number in range(count)])
    newcomers = nodes.slice(len(nodes) - count).set_column(0, "id", ids)
    pq.write_table(pa.concat_tables([nodes, newcomers]), folder / "nodes.parquet")


def private_with_key(folder):
    folder.mkdir(parents=True)
    (folder / "key").write_text(KEY)
    return folder


def release_contents(folder):
    """The manifest, and each file's rows in their order."""
    tables = {str(path.relative_to(folder)): pq.read_table(path).to_pylist() for path in folder.glob("*/*.parquet")}
    assert tables
    return json.loads((folder / "manifest.json").read_text()), tables


def file_bytes(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def files_that_leak(folder):
    """The files that hold the marker or the key, be it as text, inside a Parquet file's pages or in a file's name."""

    def leaks(path, content):
        if path.endswith(".parquet"):
            content += str(pq.read_table(folder / path).to_pylist()).encode()
        return any(secret in content + path.encode() for secret in (MARKER.encode(), KEY.encode(), bytes.fromhex(KEY)))

    return {path for path, content in file_bytes(folder).items() if leaks(path, content)}
