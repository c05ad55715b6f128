"""`where` picks the people that it seems to, or refuses, and never makes a task fail."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmfc_spark.errors import JobError
from tests.reading import contents, job_of, write

PEOPLE = {
    "id": ["1", "2", "3", "4"],
    "joined": ["31/01/2019", "02/01/2020", "2020-01-01T13:00:00", None],
    "age": ["9", "18", "30.5", "100"],
    "min_age": ["18", "18", "30", "21"],
    "consent": ["yes", "no", "TRUE", "0"],
    "zip": ["01234", "1234", "99999", "01299"],
    "note": ["7", "MARKER", "0", "3"],
}


IN_BOTH_MODES = pytest.mark.parametrize("kept", ["n.csv, not ansi", "n.parquet, ansi"], indirect=True)


@pytest.fixture
def kept(request, spark, tmp_path):
    path, mode = getattr(request, "param", "n.parquet, not ansi").split(", ")
    pq.write_table(pa.table(PEOPLE), tmp_path / "n.parquet")
    rows = [PEOPLE, *zip(*PEOPLE.values(), strict=True)]
    write(tmp_path, {"n.csv": "".join(",".join(cell or "" for cell in row) + "\n" for row in rows)})

    def kept(where, **settings):
        nodes = {"path": path, "where": where, "quasi_identifiers": {"age": "numeric"}, **settings}
        return "".join(row[0] for row in contents(spark, job_of(tmp_path, nodes)).nodes)

    spark.conf.set("spark.sql.ansi.enabled", mode == "ansi")
    yield kept
    spark.conf.unset("spark.sql.ansi.enabled")


@IN_BOTH_MODES
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("joined >= '2020-01-01'", "23"),
        ("year(joined) = 2019 or joined between '2020-01-01 12:00' and '2020-01-01 14:00'", "13"),
        ("age >= min_age and consent = false -- adults", "24"),
        ("coalesce(age, 0) > 30 and zip like '01%' or min_age + 1 = 31", "34"),
        ("zip in ('01234', '99999') and try_cast(note as int) < 5 and md5(note) != ''", "3"),
    ],
)
def test_text_is_compared_as_what_it_stands_for(kept, where, expected):
    assert kept(where, date_order="dmy") == expected


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("zip >= min_age", "letter by letter"),
        ("age >= '18'", "letter by letter"),
        ("trim(joined) >= '01/01/2020'", "letter by letter"),
        ("zip > 100 and zip like '0%'", "`zip` as two kinds of thing"),
        ("age >= (", "not a Spark SQL condition"),
        ("cast(note as int) > 1", "`note`: 1 value not readable as a finite number"),
    ],
)
def test_what_could_pick_the_wrong_people_is_refused(kept, where, expected):
    with pytest.raises(JobError, match=expected):
        kept(where)


@pytest.mark.parametrize(
    "where",
    ["to_number(note, '9') between 1 and 5 or to_number(note, '9') = 7", "assert_true(id != '2', note) is null"],
)
def test_no_cell_makes_a_task_fail(spark, kept, where):
    """Spark writes a failed task's error, with the value, to the executor's log and the event log."""
    context = spark.sparkContext
    context.setLocalProperty("spark.jobGroup.id", where)
    try:
        with pytest.raises(JobError, match="1 row on which `where` fails") as caught:
            kept(where)
    finally:
        context.setLocalProperty("spark.jobGroup.id", None)
    tracker = context.statusTracker()
    assert {tracker.getJobInfo(job).status for job in tracker.getJobIdsForGroup(where)} == {"SUCCEEDED"}
    assert "MARKER" not in str(caught.value)


def test_other_partitions_are_not_read(spark, tmp_path):
    (tmp_path / "n/day=2024-05-31").mkdir(parents=True)
    (tmp_path / "n/day=2024-05-30").mkdir()
    pq.write_table(pa.table(PEOPLE), tmp_path / "n/day=2024-05-31/part.parquet")
    pq.write_table(pa.table({"id": ["5"], "age": ["n/a"]}), tmp_path / "n/day=2024-05-30/part.parquet")
    where = "day = '2024-05-31' and age > 10 and length(zip) = 5"
    job = job_of(tmp_path, {"path": "n", "where": where, "quasi_identifiers": {"zip": "categorical"}})
    assert contents(spark, job).nodes == [("3", "99999"), ("4", "01299")]
