"""Writes a synthetic social graph, or its next snapshot, with a job file."""

import json
import os
import re
import tomllib
import zlib
from collections.abc import Callable, Iterable, Iterator

import pandas as pd
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from kmfc_spark.errors import JobError
from kmfc_spark.generate import churn
from kmfc_spark.generate.model import Model, draw_edges, draw_people
from kmfc_spark.job.locations import is_local
from kmfc_spark.storage import files
from kmfc_spark.storage.release import read_table

# The product of two positions must fit 64 bits.
MOST_NODES = 3_000_000_000
# A task holds one block's edges.
LARGEST_MEAN_DEGREE = 500
BLOCKS_PER_FILE = 4
DONORS = 1_000
EDGES_PER_GROUP = 500_000
_CONTENTS = {"nodes", "edges", "job.toml"}

PEOPLE_SCHEMA = "id long, age long, joined date, region string, gender string, condition string"
EDGE_SCHEMA = "src long, dst long"

JOB_FILE = """\
# A synthetic graph of {nodes} nodes with a mean degree of {mean_degree:g}, from seed {seed}.

[nodes]
path = "nodes"
format = "parquet"
id = "id"

[nodes.quasi_identifiers]
age = "numeric"
joined = "date"
region = "categorical"
gender = "categorical"

[nodes.sensitive]
condition = "categorical"

[edges]
path = "edges"
format = "parquet"
source = "src"
target = "dst"

[privacy]
k = 6
l = 4
t = 0.5

[output]
path = "release"
private = "private"
"""


def generate(spark: SparkSession, directory: str, nodes: int, mean_degree: float = 20, seed: int = 0) -> str:
    """Write `nodes/`, `edges/` and `job.toml` under `directory`, and return the job file's path.

    The graph is simple, has nodes x mean_degree / 2 edges, and depends on the three numbers alone.
    """
    if not 4 <= nodes <= MOST_NODES:
        raise JobError(f"The number of nodes must be from 4 to {MOST_NODES:,}.")
    if not 0 < mean_degree <= min(nodes / 4, LARGEST_MEAN_DEGREE):
        raise JobError(
            f"The mean degree must be above 0, at most a quarter of the nodes ({nodes / 4:g}) "
            f"and at most {LARGEST_MEAN_DEGREE}."
        )
    if seed < 0:
        raise JobError("The seed must not be negative.")
    folder = _unused_folder(spark, directory)
    model = Model(nodes, mean_degree, seed)
    _drawn(spark, model, draw_people, PEOPLE_SCHEMA).write.parquet((folder / "nodes").uri)
    _drawn(spark, model, draw_edges, EDGE_SCHEMA).write.parquet((folder / "edges").uri)
    folder.write("job.toml", JOB_FILE.format(nodes=nodes, mean_degree=mean_degree, seed=seed).encode())
    return str(folder / "job.toml")


def generate_next(spark: SparkSession, directory: str, previous: str, seed: int = 0) -> str:
    """Write the next snapshot of the generated graph in `previous`, and a job that continues that one's series."""
    source, folder = files.folder(spark, previous), _unused_folder(spark, directory)
    if not source.entries().keys() >= _CONTENTS:
        raise JobError(f"{source} is not a folder that generate wrote: it needs nodes, edges and job.toml.")
    job_text = source.read("job.toml").decode()
    private = tomllib.loads(job_text)["output"]["private"]
    if is_local(private) and not os.path.isabs(private.removeprefix("file:")):
        private = str(source / private)
    # The first line names the last salt, so that the same seed changes other people each time.
    history, _, job_text = job_text.partition("\n") if job_text.startswith("#") else ("", "", job_text)
    salt = zlib.crc32(f"{seed} {history}".encode())
    people = read_table(source / "nodes")
    donors = pa.Table.from_pylist(
        [row.asDict() for row in people.orderBy(F.xxhash64("id")).limit(DONORS).collect()],
        to_arrow_schema(people.schema),
    )

    def change_people(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield from churn.next_people(pa.Table.from_batches([batch]), donors, salt).to_batches()

    def change_edges(group: pd.DataFrame) -> pd.DataFrame:
        return pd.DataFrame(churn.next_edges(group[["src", "dst"]].to_numpy(), salt), columns=["src", "dst"])

    edges = read_table(source / "edges")
    groups = edges.groupBy(F.pmod(F.xxhash64("dst"), F.lit(edges.count() // EDGES_PER_GROUP + 1)))
    people.mapInArrow(change_people, people.schema).write.parquet((folder / "nodes").uri)
    groups.applyInPandas(change_edges, EDGE_SCHEMA).distinct().write.parquet((folder / "edges").uri)
    line = f"private = {json.dumps(private, ensure_ascii=False)}"
    job_text = re.sub(r"(?m)^private *=.*$", lambda _: line, job_text)
    folder.write("job.toml", f"# A later snapshot of a synthetic graph, from salt {salt}.\n{job_text}".encode())
    return str(folder / "job.toml")


def _unused_folder(spark: SparkSession, directory: str) -> files.Folder:
    folder = files.folder(spark, directory)
    if taken := sorted(_CONTENTS & folder.entries().keys()):
        raise JobError(f"{folder}/{taken[0]} exists already, and is never overwritten: name another folder.")
    return folder


def _drawn(spark: SparkSession, model: Model, draw: Callable[[Model, int], pa.Table], schema: str) -> DataFrame:
    def draw_blocks(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            for number in batch["id"].to_pylist():
                yield from draw(model, number).to_batches()

    return spark.range(model.blocks, numPartitions=-(-model.blocks // BLOCKS_PER_FILE)).mapInArrow(draw_blocks, schema)
