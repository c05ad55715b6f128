"""Typed inputs: Parquet, ORC, catalog tables and DataFrames."""

from datetime import date, datetime
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import AnalysisException

from kmfc_spark.errors import JobError, KmfcError
from kmfc_spark.input import listing, opening
from kmfc_spark.input.reading import read_snapshot
from tests.reading import contents, job_of, sorted_rows, write


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


def cached_count(spark):
    return spark.sparkContext._jsc.getPersistentRDDs().size()


def test_ids_match_across_types(spark, tmp_path):
    parquet(tmp_path / "n.parquet", id=pa.array([1, 2], pa.int32()))
    parquet(tmp_path / "e.parquet", src=pa.array([1], pa.int64()), dst=["2"], by_pandas=[2.0])
    for target in ("dst", "by_pandas"):
        found = contents(spark, job_of(tmp_path, {"path": "n.parquet"}, {"path": "e.parquet", "target": target}))
        assert (found.nodes, found.edges) == ([("1",), ("2",)], [("1", "2")])


def test_each_stored_type_becomes_its_kind(spark, tmp_path):
    frame = spark.sql(
        """select * from values
        (x'00ff', 1Y, 1.5BD, float('nan'), timestamp'2020-01-31 23:00:00', 20200131, true, ' flu ', ' 12 ', null),
        (x'0100', null, 2BD, 0.5F, null, null, null, '', 'n/a', null)
        as people(id, tiny, exact, real, seen, day, flag, padded, text, nothing)"""
    )
    kinds = dict.fromkeys(("tiny", "exact", "real", "text"), "numeric") | dict.fromkeys(("seen", "day"), "date")
    kinds |= dict.fromkeys(("flag", "padded", "nothing"), "categorical")
    job = job_of(tmp_path, {"quasi_identifiers": kinds, "missing": ["n/a"]}, supplied=["nodes"])
    found = contents(spark, job, nodes=frame)
    assert found.nodes == [
        ("00FF", 1, 1.5, None, 12, date(2020, 1, 31), date(2020, 1, 31), "true", "flu", None),
        ("0100", None, 2.0, 0.5, None, None, None, None, None, None),
    ]
    assert found.types == ["bigint", "double", "double", "bigint", "date", "date", "string", "string", "string"]
    assert found.counts == {"nan_as_missing": 1}


def test_bad_typed_values_are_named_with_their_file(spark, tmp_path):
    parquet(tmp_path / "e/good.parquet", src=[1.0], dst=["a"], w=[1.0])
    parquet(tmp_path / "e/bad.parquet", src=[2.0**53, 1.5], dst=["", None], w=[float("inf"), float("nan")])
    parquet(tmp_path / "n.parquet", id=[1], tags=[["a"]], born=[date(2000, 1, 1)])
    nodes = {"path": "n.parquet", "quasi_identifiers": {"tags": "categorical", "born": "numeric"}}
    with pytest.raises(JobError) as caught:
        contents(spark, job_of(tmp_path, nodes, {"path": "e", "weight": "w"}))
    expected = [
        "stores `tags` as array",
        "stores `born` as date",
        "`src`: 2 values with a fraction, or too large to be exact (first in bad.parquet)",
        "`dst`: 2 values missing",
        "`w`: 1 value missing",
        "`w`: 1 value not readable",
    ]
    assert all(part in line for part, line in zip(expected, str(caught.value).splitlines(), strict=True))


def test_awkward_column_names_work(spark, tmp_path):
    names = ["a.b", "first name", "src", "age_min", "<script>", "back`tick", "${env:HOME}", "c0", "file", "why?"]
    parquet(tmp_path / "n.parquet", key=[1], id=[5], cluster=[6], **{name: [name] for name in names})
    write(tmp_path, {"n.csv": ",".join(["key", "id", "cluster", *names]) + "\n" + ",".join(["1", "5", "6", *names])})
    kinds = {"id": "numeric", "cluster": "numeric"} | dict.fromkeys(names, "categorical")
    for path in ("n.parquet", "n.csv"):
        found = contents(spark, job_of(tmp_path, {"path": path, "id": "key", "quasi_identifiers": kinds}))
        assert (found.names, found.nodes) == (list(kinds), [("1", 5, 6, *names)])


def test_where_drops_the_edges_of_left_out_nodes_but_not_those_of_unknown_ones(spark, tmp_path):
    parquet(tmp_path / "n/day=2024-05-30/zip=01234/part.parquet", id=[1, 2, 3])
    parquet(tmp_path / "n/day=2024-05-31/zip=01234/part.parquet", id=[1, 2])
    parquet(tmp_path / "e.parquet", src=[1, 3, 2, 1, 3], dst=[2, 1, 3, 9, 9])
    nodes = {"path": "n", "where": "day = '2024-05-31'", "quasi_identifiers": {"zip": "categorical"}}
    with read_snapshot(spark, job_of(tmp_path, nodes, {"path": "e.parquet"})) as snapshot:
        assert sorted_rows(snapshot.nodes) == [("1", "01234"), ("2", "01234")]
        assert sorted_rows(snapshot.edges) == [("1", "2"), ("1", "9")]
        assert (snapshot.edge_rows, snapshot.counts) == (2, {"edges_outside_where": 3})
        assert snapshot.locate_dangling() == f"{tmp_path}/e.parquet has 1 in column `dst`"


def test_parts_must_agree_on_the_columns_in_use_and_on_no_others(spark, tmp_path):
    parquet(tmp_path / "n/a.parquet", id=[1], age=[30], left=[True], seen=[date(2020, 1, 1)], note=["x"])
    parquet(
        tmp_path / "n/b.parquet", id=[2], age=pa.array([None], pa.int64()), seen=pa.array([7], pa.int32()), note=[5]
    )
    nodes = {"path": "n", "quasi_identifiers": {"age": "numeric"}}
    assert contents(spark, job_of(tmp_path, nodes)).nodes == [("1", 30), ("2", None)]
    for change, expected in (
        ({"where": "left is null"}, "b.parquet lacks `left`"),
        ({"sensitive": {"seen": "date"}}, "b.parquet stores `seen` in another type"),
    ):
        with pytest.raises(JobError, match=expected):
            contents(spark, job_of(tmp_path, nodes | change))


def test_types_that_spark_lacks_do_no_harm_and_nanoseconds_are_dates(spark, tmp_path):
    nanos = pa.array([datetime(1969, 12, 31, 23, 59), datetime(2020, 1, 31)], pa.timestamp("ns"))
    others = {"at": pa.array([1, 2], pa.time64("ns")), "small": pa.array([200, 1], pa.uint8()), "tags": [["a"], []]}
    parquet(tmp_path / "n/zip=01/part.parquet", id=[1, 2], seen=nanos, **others)
    nodes = {"path": "n", "quasi_identifiers": {"seen": "date", "small": "numeric", "zip": "categorical"}}
    found = contents(spark, job_of(tmp_path, nodes))
    assert found.nodes == [("1", date(1969, 12, 31), 200, "01"), ("2", date(2020, 1, 31), 1, "01")]
    assert spark.conf.get("spark.sql.legacy.parquet.nanosAsLong") == "false"


def test_orc_and_catalog_tables(spark, tmp_path):
    spark.sql("select 1 as src, 2 as dst").write.orc(str(tmp_path / "e"))
    spark.sql(f"create table reading_friends using orc location '{tmp_path / 'e'}'")
    try:
        for table in ({"path": "e"}, {"table": "default.reading_friends"}):
            assert contents(spark, job_of(tmp_path, edges=table)).edges == [("1", "2")]
        for table, expected in (
            ({"table": "reading_friends", "version": 1}, "not a Delta or Iceberg table"),
            ({"table": "reading_foes"}, "cannot be found"),
            ({"table": "reading_friends; drop table x"}, "cannot be read"),
        ):
            with pytest.raises(JobError, match=expected):
                contents(spark, job_of(tmp_path, edges=table))
    finally:
        spark.sql("drop table reading_friends")


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json"])
def test_a_lake_table_is_never_read_as_plain_parquet(spark, tmp_path, marker):
    parquet(tmp_path / "e/deleted.parquet", src=[1], dst=[2])
    write(tmp_path / "e", {marker: "{}"})
    for table, expected in (({}, "start Spark with --packages"), ({"format": "parquet"}, "remove `format`")):
        with pytest.raises(JobError, match=expected):
            contents(spark, job_of(tmp_path, edges={"path": "e", **table}))


@pytest.mark.parametrize("marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"])
@pytest.mark.parametrize("is_remote", [False, True])
def test_no_part_of_a_lake_table_is_read_as_plain_parquet(spark, tmp_path, monkeypatch, marker, is_remote):
    parquet(tmp_path / "lake [1]/e/data/day=a/deleted.parquet", src=[1], dst=[2])
    paths = ["lake [1]/e/data/day=a", "lake [1]/*/data/day=*/*.parquet"]
    if is_remote:
        # Then only Spark is asked, as for an object store or over Spark Connect.
        monkeypatch.setattr(listing, "on_this_disk", lambda uri: None)
    else:
        (tmp_path / "link").symlink_to(tmp_path / paths[0])
        paths += ["link", "lake [1]/e/data/day=a/deleted.parquet"]
    assert contents(spark, job_of(tmp_path, edges={"path": paths[0]})).edges == [("1", "2")]
    write(tmp_path / "lake [1]/e", {marker: "{}"})
    for path in paths:
        with pytest.raises(JobError, match=r"table .*/e, which may hold deleted rows"):
            contents(spark, job_of(tmp_path, edges={"path": path}))


def test_a_table_with_a_row_filter_is_read_as_it_is_now(spark, tmp_path, monkeypatch):
    spark.sql("select 1 as src, 2 as dst").createOrReplaceTempView("filtered")
    refusal = AnalysisException("[ROW_LEVEL_SECURITY_FEATURE_NOT_SUPPORTED.TIME_TRAVEL] Time travel is not supported.")
    monkeypatch.setattr(opening, "provider_of", lambda *_: "delta")
    with mock.patch.object(spark, "sql", side_effect=refusal):
        assert contents(spark, job_of(tmp_path, edges={"table": "filtered"})).edges == [("1", "2")]
        with pytest.raises(JobError, match="has a row filter or a mask"):
            contents(spark, job_of(tmp_path, edges={"table": "filtered", "version": 3}))
    spark.catalog.dropTempView("filtered")


@pytest.mark.parametrize("is_remote", [False, True])
def test_an_overwritten_input_is_noticed_but_not_another_partition(spark, tmp_path, monkeypatch, is_remote):
    if is_remote:
        monkeypatch.setattr(listing, "on_this_disk", lambda uri: None)
    for day in (1, 2):
        parquet(tmp_path / f"my e/day={day}/part.parquet", src=[1], dst=[2])
    used = tmp_path / "my e/day=1/part.parquet"
    with read_snapshot(spark, job_of(tmp_path, edges={"path": "my e", "where": "day = 1"})) as snapshot:
        parquet(tmp_path / "my e/day=2/part.parquet", src=[3], dst=[4])
        snapshot.confirm_unchanged()
        for change in (lambda: parquet(used, src=[3], dst=[4]), used.unlink):
            change()
            with pytest.raises(KmfcError, match="overwritten during the run"):
                snapshot.confirm_unchanged()


def test_later_passes_see_what_was_validated(spark, tmp_path):
    parquet(tmp_path / "n/first.parquet", id=[1, 2])
    write(tmp_path, {"e.csv": "src,dst\n1,2\n"})
    with read_snapshot(spark, job_of(tmp_path, {"path": "n"}, {"path": "e.csv"})) as snapshot:
        parquet(tmp_path / "n/late.parquet", id=[3])
        write(tmp_path, {"e.csv": "src,dst\n7,8\n"})
        assert (sorted_rows(snapshot.nodes), sorted_rows(snapshot.edges)) == ([("1",), ("2",)], [("1", "2")])


def test_a_dataframe_is_evaluated_once_and_the_callers_cache_is_left_alone(spark, tmp_path):
    calls = spark.sparkContext.accumulator(0)

    def counted(batches):
        for batch in batches:
            calls.add(len(batch))
            yield batch

    nodes = spark.range(4, numPartitions=1).mapInArrow(counted, "id long")
    edges = spark.sql("select '0' as src, '1' as dst").persist()
    edges.count()
    before = cached_count(spark)
    assert len(contents(spark, job_of(tmp_path, supplied=["nodes", "edges"]), nodes=nodes, edges=edges).nodes) == 4
    assert (calls.value, cached_count(spark), edges.storageLevel.useMemory) == (4, before, True)
    with pytest.raises(JobError, match="missing"):
        contents(spark, job_of(tmp_path, supplied=["edges"]), edges=edges.selectExpr("src", "null as dst"))
    assert cached_count(spark) == before
    edges.unpersist()


def test_clean_parquet_is_scanned_by_one_query_a_table(spark, tmp_path):
    parquet(tmp_path / "n.parquet", id=[1, 2], age=[30.5, None], town=["Oslo", "Lima"])
    parquet(tmp_path / "e.parquet", src=[1], dst=[2])
    nodes = {"path": "n.parquet", "quasi_identifiers": {"age": "numeric", "town": "categorical"}}
    context, before = spark.sparkContext, cached_count(spark)
    context.setLocalProperty("spark.jobGroup.id", "clean parquet")
    try:
        with read_snapshot(spark, job_of(tmp_path, nodes, {"path": "e.parquet"})):
            assert cached_count(spark) == before
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    # A footer for each schema, and one job for each stage of the two surveys.
    assert 0 < len(context.statusTracker().getJobIdsForGroup("clean parquet")) <= 2 + 3 + 2
