"""One job under one key gives one release, on Spark and in memory, with many shards, tasks and regions."""

from contextlib import closing, nullcontext

import numpy as np
import pyarrow as pa
import pytest
from pyspark.sql.pandas.types import from_arrow_schema

from benchmarks.in_memory import hashed_tables, make_case, release
from kmfc_spark.graph.pack import pack_hashed
from kmfc_spark.job.settings import Search
from kmfc_spark.pipeline import draft_release
from kmfc_spark.secret import Secret
from kmfc_spark.series.past import State
from kmfc_spark.spark import sizing
from kmfc_spark.spark.engine import SparkEngine


def snapshot(first, last, structure):
    generator = np.random.default_rng(0)
    ages, towns, illnesses = (generator.integers(bound, size=700)[first:last] for bound in (60, 5, 6))
    starts = generator.integers(700, size=2000)
    edges = np.column_stack((starts, starts // 50 * 50 + generator.integers(60, size=2000))) - first
    edges = edges[((edges >= 0) & (edges < last - first)).all(axis=1)]
    quasi, sensitive = {"age": ages, "town": towns.astype(str)}, {"illness": illnesses.astype(str)}
    weights, search = edges.sum(axis=1) % 9, Search(effort=0.05, wolves=3, iterations=1)
    case = make_case(last - first, edges, quasi, sensitive, weights, search=search, structure=structure)
    return case._replace(ids=np.arange(first, last))


def as_frame(spark, table):
    rows = list(zip(*(column.to_pylist() for column in table.columns), strict=True))
    return spark.createDataFrame(rows, from_arrow_schema(table.schema))


@pytest.mark.parametrize(("structure", "releases"), [("resample", 2), ("edit", 1)])
def test_the_same_release(spark, many_shards, monkeypatch, tmp_path, structure, releases):
    monkeypatch.setattr(sizing, "SHARD_CELLS", 4000)
    earlier = None
    for case in [snapshot(0, 600, structure), snapshot(40, 660, structure)][:releases]:
        expected, (nodes, edges, read) = release(case, earlier=earlier), hashed_tables(case)
        with closing(SparkEngine(spark, tmp_path.as_uri())) as engine:
            graph = pack_hashed(engine, as_frame(spark, nodes), nodes.schema, as_frame(spark, edges), read, case.job)
            secret, state = Secret(b"key", case.job, graph.fingerprint, earlier and earlier.run_id), None
            if last := earlier and earlier.draft:
                state = State(
                    as_frame(spark, last.nodes), last.nodes.column_names, as_frame(spark, last.people), last.memory
                )
            draft = draft_release(graph, case.job, secret, lambda _: nullcontext(), state)
            assert graph.people.count == 4
            assert earlier or draft.figures["convergence"]["partition"]
            for name in ("nodes", "edges", "mapping", "people"):
                table: pa.Table = getattr(expected.draft, name)
                assert [row.asDict() for row in getattr(draft, name).collect()] == table.to_pylist(), name
            assert (draft.figures, draft.memory) == (expected.draft.figures, expected.draft.memory)
        earlier = expected
