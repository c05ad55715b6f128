from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.release.plain import plain_values
from tests.handmade import ILL, Case

COUNT = 3000
ROLES = [
    ("id", "numeric", False),
    ("first.seen", "date", False),
    ("job", "categorical", False),
    ("pet", "categorical", False),
    ("town", "categorical", True),
]
MANIFEST = {
    "format_version": 1,
    "columns": {
        "quasi_identifiers": [dict(zip(("name", "kind", "hierarchy"), role, strict=True)) for role in ROLES],
        "sensitive": [{"name": "pay_min", "kind": "numeric"}, {"name": "pay_max", "kind": "numeric"}],
        "edges": True,
        "weights": True,
    },
    "asked": {"k": 3, "l": 1, "diversity": "distinct", "c": 3, "t": {"pay_min": 1, "pay_max": 1}}
    | {"structure": "edit", "weight_l": 3, "max_edited": 0},
    "run_id": "ab12",
    "reached": {"k": 3, "largest_cluster": 3, "l": {}, "t": {}},
    "counts": {"nodes": 0, "edges": 0, "clusters": 0},
}


@pytest.fixture
def nodes(tmp_path):
    halves = {
        "id_min": [20, None],
        "id_max": [23, None],
        "first.seen_min": [date(1969, 12, 1), None],
        "first.seen_max": [date(1969, 12, 4), None],
        "job": [["cook", "vet", None], ["vet"]],
        "pet": [["cat", "dog", "eel"], [None]],
        "town": ["north", None],
        "pay_min": [1, 2],
        "pay_max": [5, 6],
    }
    table = {"id": [2**60 + i for i in range(2 * COUNT)]} | {name: cells * COUNT for name, cells in halves.items()}
    pq.write_table(pa.table(table), tmp_path / "nodes.parquet")
    return str(tmp_path / "nodes.parquet")


def test_in_format_1_ranges_become_middles_and_sets_become_members(nodes):
    plain = plain_values(pd.read_parquet(nodes), MANIFEST)
    assert list(plain) == ["id", "id_middle", "first.seen", "job", "pet", "town", "pay_min", "pay_max"]
    wide, narrow = plain[::2], plain[1::2]
    assert wide.iloc[1][["id", "id_middle", "first.seen", "town"]].tolist() == [
        2**60 + 2,
        21.5,
        date(1969, 12, 2),
        "north",
    ]
    assert narrow[["id_middle", "first.seen", "pet", "town"]].isna().all(axis=None)
    assert set(narrow["job"]) == {"vet"}
    # Each member is as likely as another, and the columns are drawn apart.
    assert wide.value_counts(["job", "pet"], dropna=False).tolist() == pytest.approx([COUNT / 9] * 9, rel=0.2)
    assert not plain_values(pd.read_parquet(nodes), MANIFEST, seed=1)["job"].equals(plain["job"])


def test_spark_gives_what_pandas_gives(spark, nodes):
    expected = pa.Table.from_pandas(plain_values(pd.read_parquet(nodes), MANIFEST)).to_pylist()
    found = plain_values(spark.read.parquet(nodes).repartition(3), MANIFEST).sort("id").collect()
    assert [row.asDict() for row in found] == expected


def test_edges_get_one_weight():
    edges = pd.DataFrame({"src": [1], "dst": [2], "weight_min": [-1.0], "weight_max": [4.0]})
    assert plain_values(edges, MANIFEST).to_dict("records") == [{"src": 1, "dst": 2, "weight": 1.5}]


def test_a_selection_of_rows_and_columns_works_but_sets_need_the_id(nodes):
    table = pd.read_parquet(nodes)
    whole = plain_values(table, MANIFEST)
    for rows in (slice(1, None, 2), slice(0)):
        part = plain_values(table[rows][["id", "job", "first.seen_min", "first.seen_max"]], MANIFEST)
        assert part["job"].equals(whole[rows]["job"])
    with pytest.raises(JobError, match="`id`"):
        plain_values(table[["job"]], MANIFEST)


def test_format_2_gives_its_synthetic_values_under_the_plain_names(spark, tmp_path):
    case = Case(spark, tmp_path)
    case.weigh("resample")
    release, manifest = case.publish().path, case.manifest().to_json()
    plain = plain_values(pd.read_parquet(f"{release}/nodes"), manifest)
    assert list(plain) == ["id", "cluster", "age", "first.seen", "job", "town", ILL, "pay", "genre", "height"]
    assert (plain["job"].tolist(), plain["pay"].tolist()) == (case.nodes["job_synthetic"], case.nodes["pay"])
    in_spark = plain_values(spark.read.parquet(f"{release}/nodes"), manifest).sort("id").collect()
    assert [row.asDict() for row in in_spark] == plain.to_dict("records")
    assert list(plain_values(pd.read_parquet(f"{release}/edges"), manifest)) == ["src", "dst", "weight"]


def test_a_plain_name_that_is_taken_stays_synthetic():
    nodes = pd.DataFrame({"id": [0], "id_min": [2], "id_max": [4], "id_synthetic": [3]})
    manifest = MANIFEST | {"format_version": 2}
    assert plain_values(nodes, manifest).to_dict("records") == [{"id": 0, "id_synthetic": 3}]
