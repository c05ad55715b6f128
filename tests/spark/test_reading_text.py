"""Text files as people really save them. Layouts of a single file are in tests/unit/test_text_records.py."""

import gzip
from datetime import date

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.graph.pack import pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job.settings import MAX_COLUMNS, MAX_FIELD_LENGTH
from tests.reading import contents, job_of, write


@pytest.fixture
def read(spark, tmp_path):
    def read(files, nodes=None, edges=None):
        write(tmp_path, files)
        return contents(spark, job_of(tmp_path, nodes, edges))

    return read


@pytest.fixture
def refusal(read):
    def refusal(*arguments, **tables):
        with pytest.raises(JobError) as caught:
            read(*arguments, **tables)
        return str(caught.value)

    return refusal


def people(path="n.csv", **kinds):
    return {"path": path, "quasi_identifiers": kinds}


def table(columns, separator=","):
    """A CSV file of the given columns, with ids 0, 1, ..."""
    rows = [("id", *columns), *((number, *row) for number, row in enumerate(zip(*columns.values(), strict=True)))]
    return "".join(separator.join(f'"{cell}"' for cell in row) + "\n" for row in rows)


def test_ids_are_distinct_as_written(read):
    ids = ["007", "7", str(2**53), str(2**53 + 1), "5f0c9f0e-9b1d-4c59-8d0e-3f6f1b1c2a77", "张伟", "王芳", "404647567"]
    found = read({"e.csv": "src,dst\n" + "".join(f"{a},hub\n" for a in ids)}, edges={"path": "e.csv"})
    assert found.nodes == [(name,) for name in sorted([*ids, "hub"])]


def test_ends_that_pandas_wrote_unlike_are_refused(refusal):
    assert "`dst`: every id ends in .0" in refusal({"e.csv": "src,dst\n1,2.0\n2,3.0\n"}, edges={"path": "e.csv"})


def test_categories_are_kept_as_written(read):
    cells = ["01234", "NA", "null", "", "<script>", "caf\u00e9", "cafe\u0301", "\ufffd\u00a0a"]
    found = read({"n.csv": table({"c": cells})}, people(c="categorical"))
    assert [row[1] for row in found.nodes] == ["01234", "NA", "null", None, "<script>", "café", "café", "\ufffd a"]


def test_a_spreadsheets_file_reads_like_the_clean_one(read):
    content = '\ufeffPeople;;\r\n\r\n AGE ;Home Town;ID;Note\r\n30; Oslo ;1;"two\r\nlines"\r\n;;;\r\n;Lima;2;\r\n'
    found = read({"my files [2]/N.CSV": content}, people("my files [2]/N.CSV", age="numeric", home_town="categorical"))
    assert found.nodes == [("1", 30, "Oslo"), ("2", None, "Lima")]
    assert (found.names, found.dropped) == (["age", "home_town"], ("Note",))


def test_an_edge_list_with_comments_crlf_and_gzip(read):
    content = gzip.compress(b"# SNAP\r\n% KONECT\r\na#1\ta#2\t2\r\na#2    b  -0.5\r\n")
    found = read({"e.txt.gz": content}, edges={"path": "e.txt.gz", "weight": "w"})
    assert found.edges == [("a#1", "a#2", 2.0), ("a#2", "b", -0.5)]


def test_repeats_merge_and_loops_drop_and_a_row_that_looks_like_the_header_stays(spark, tmp_path):
    write(tmp_path, {"e.csv": "a,b,1\na,b,1\nb,a,5\na,a,2\n"})
    job = job_of(tmp_path, edges={"path": "e.csv", "source": "a", "target": "b", "weight": "1", "header": True})
    with read_snapshot(spark, job) as snapshot, pack(snapshot, job) as graph:
        assert [edge.weight for edge in graph.simple_edges().collect()] == [6.0]
        assert (graph.counts["merged_repeats"], graph.counts["loops"]) == (1, 1)


def test_edges_to_unknown_nodes_are_located_or_dropped(spark, tmp_path):
    write(tmp_path, {"n.csv": "id\n1\n2\n", "e/a.csv": "src,dst\n1,2\n", "e/b.csv": "src,dst\n2,1\n1,8\n2,9\n"})
    strict, lenient = (job_of(tmp_path, people(), {"path": "e", "dangling": way}) for way in ("error", "drop"))
    with read_snapshot(spark, strict) as snapshot:
        with pytest.raises(JobError, match=r"2 in column `dst` \(first on line 3 in b.csv\)"), pack(snapshot, strict):
            pass
        with pack(snapshot, lenient) as graph:
            assert (graph.edge_count, graph.counts["dangling"]) == (1, 2)


def test_a_repeated_node_row_is_merged_if_the_listed_columns_agree(read, refusal):
    files = {"n.csv": "id,age,town,seen\n1,30,,mon\n1,30.0,,tue\n2,40,Oslo,mon\n"}
    found = read(files, people(age="numeric", town="categorical"))
    assert (found.nodes, found.counts["merged_node_rows"]) == ([("1", 30, None), ("2", 40, "Oslo")], 1)
    assert "1 of the ids have rows that disagree in `seen`." in refusal(
        files, people(age="numeric", seen="categorical")
    )


def test_every_problem_of_both_tables_is_named_without_a_value(refusal, tmp_path):
    nodes = (
        f'id,age,town\n,30,x\n2,n/a,x\n3,n/a,x\n4,30,x,MARKER\n5,30,{"x" * (MAX_FIELD_LENGTH + 1)}\n6,30,"MARKER\n7,3,x'
    )
    edges = "src,dst,w\n2,3,MARKER\n2,3,\n2,3,NaN\n2,3,1e999\n2\n"
    message = refusal(
        {"n.csv": nodes, "e.csv": edges}, people(age="numeric", town="categorical"), {"path": "e.csv", "weight": "w"}
    )
    assert [line.removeprefix(f"{tmp_path}/").partition("). ")[0] for line in message.splitlines()] == [
        "n.csv: 1 row with too many fields (on line 5",
        "n.csv: 1 row with an unclosed or misplaced quote (on line 7",
        "n.csv, column `id`: 1 value missing (on line 2",
        "n.csv, column `age`: 2 values not readable as a finite number (first on line 3",
        f"n.csv, column `town`: 1 value past the limit of {MAX_FIELD_LENGTH:,} characters (on line 6",
        "e.csv: 1 row with too few fields (on line 6",
        "e.csv, column `w`: 1 value missing (on line 3",
        "e.csv, column `w`: 3 values not readable as a finite number (first on line 2",
    ]
    assert "MARKER" not in message


def test_a_folder_is_read_by_column_name(read, refusal):
    files = {"n/a.csv": "id,x,y\n1,10,20\n", "n/b.csv": "Y;id;X\n21;2;11\n", "n/empty.csv": "", "n/_SUCCESS": ""}
    assert read(files, people("n", x="numeric", y="numeric")).nodes == [("1", 10, 20), ("2", 11, 21)]
    assert "header with the job's columns (on line 1 in c.csv)" in refusal(
        {"n/c.csv": "id,x\n3,1\n"}, people("n", x="numeric", y="numeric")
    )


def test_a_file_that_spark_splits_is_read_whole(spark, read):
    rows = [(str(number), "line\n" * 20 + "end" if number > 150 else "one line") for number in range(200)]
    plain = "src,dst\n" + "".join(f"{number},{number + 1}\n" for number in range(900))
    files = {"n.csv": "id,note\n" + "".join(f'{a},"{b}"\n' for a, b in rows), "e.csv": plain}
    small = {"spark.sql.files.maxPartitionBytes": "2000", "spark.sql.execution.arrow.maxRecordsPerBatch": "7"}
    try:
        for name, value in small.items():
            spark.conf.set(name, value)
        found = read(files, people(note="categorical"), {"path": "e.csv"})
    finally:
        for name in small:
            spark.conf.unset(name)
    assert found.nodes == sorted(rows)
    assert found.edges == sorted((str(number), str(number + 1)) for number in range(900))


def test_bytes_that_are_not_utf8(read, refusal):
    text = "id,age,town\n1,30,Tromsø\n2,40,Tromsö\n"
    files = {"n.csv": text.encode("cp1252"), "wide.csv": text.encode("utf-16")}
    assert read(files, people(age="numeric")).nodes == [("1", 30), ("2", 40)]
    assert "`town`: 2 values with bytes that are not text (first on line 2). Set `encoding`" in refusal(
        {}, people(town="categorical")
    )
    assert "set `encoding`" in refusal({}, people("wide.csv", town="categorical"))
    for path, encoding in (("n.csv", "windows-1252"), ("wide.csv", "UTF-16")):
        found = read({}, people(path, town="categorical") | {"encoding": encoding})
        assert found.nodes == [("1", "Tromsø"), ("2", "Tromsö")]


NUMBERS = {
    "whole": (["\u22125", "+7", str(2**63 - 1)], [-5, 7, 2**63 - 1]),
    "pandas": (["12.0", "1.2E+3", ""], [12, 1200, None]),
    "point": (["1.234", ".5", "3"], [1.234, 0.5, 3.0]),
    "american": (["1,234", "1,234,567", "12"], [1234, 1234567, 12]),
    "european": (["1.234", "1,234", "1\u00a0234,5"], [1234.0, 1.234, 1234.5]),
}
DATES = {
    "iso": ["2020-04-03", "2020-1-31", "2020-12-12"],
    "stamps": ["2020-04-03T23:30:00-05:00", "2020/01/31 08:00", "20201212"],
    "zones": ["2020-04-03T23:30:00.602+0000", "2020-01-31 08:00:00 UTC", "2020-12-12 8:00Z"],
    "day": ["03/04/2020", "31/01/2020", "12/12/2020"],
    "month": ["4/3/2020", "1/31/2020 1:05 PM", "12-12-2020"],
    "dots": ["03.04.2020", "31.01.2020", "12.12.2020"],
    "names": ["3 April 2020", "Jan 31, 2020", "12-DEC-2020"],
}


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_numbers_and_dates_are_read_where_the_column_leaves_no_doubt(spark, read, ansi):
    cells = {name: written for name, (written, _) in NUMBERS.items()} | DATES
    kinds = dict.fromkeys(NUMBERS, "numeric") | dict.fromkeys(DATES, "date")
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    try:
        found = read({"n.csv": table(cells)}, people(**kinds))
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")
    days = [date(2020, 4, 3), date(2020, 1, 31), date(2020, 12, 12)]
    columns = [list(column) for column in zip(*found.nodes, strict=True)]
    assert columns[1:] == [values for _, values in NUMBERS.values()] + [days] * len(DATES)
    assert found.types[:5] == ["bigint", "bigint", "double", "bigint", "double"]


def test_a_doubtful_spelling_names_the_setting_that_resolves_it(read, refusal):
    cells = {"born": ["03/04/2020", "05/05/2020"], "pay": ["1,234", "12"], "rent": ["1.234", "?"]}
    files, job = {"n.csv": table(cells, ";")}, people(born="date", pay="numeric", rent="numeric")
    message = refusal(files, job)
    assert [message.count(setting) for setting in ("Set date_order", "Set decimal", "missing = [")] == [1, 2, 1]
    european = read({}, job | {"date_order": "dmy", "decimal": ",", "missing": ["?", "it's ${x}"]})
    assert european.nodes == [("0", date(2020, 4, 3), 1.234, 1234), ("1", date(2020, 5, 5), 12.0, None)]
    american = read({}, job | {"date_order": "mdy", "decimal": ".", "missing": ["?"]})
    assert american.nodes[0] == ("0", date(2020, 3, 4), 1234, 1.234)


def test_spellings_that_no_setting_resolves(refusal):
    cells = {
        "leap": ["2021-02-29", "2020-02-29"],
        "short": ["31/02/2020", "13/02/2020"],
        "mixed": ["13/01/2020", "01/13/2020"],
        "year": ["13/01/20", "2020-01-13"],
        "marks": ["1.5", "1,5"],
        "groups": ["12,34,5", "1,234,567"],
        "java": ["1d", "1"],
    }
    kinds = {name: "date" if slot < 4 else "numeric" for slot, name in enumerate(cells)}
    lines = refusal({"n.csv": table(cells) + "Total,,,,,,,1\n"}, people(**kinds)).splitlines()
    assert [line.split("`")[1] for line in lines if ": 1 value " in line] == ["id", *cells]


def test_globs_take_the_columns_that_nothing_names(read, refusal):
    files = {"n.csv": "f10,fid,f2,F1,fate,cluster\n1,7,2,3,x,c\n"}
    job = people(**{"f*": "numeric"}) | {"id": "fid", "sensitive": {"fate": "categorical"}}
    found = read(files, job)
    assert (found.names, found.nodes) == (["F1", "f2", "f10", "fate"], [("7", 3, 2, 1, "x")])
    for glob, expected in (("g*", "`g*` matches"), ("c*", "two columns named `cluster`"), ("*1", "both match `F1`")):
        assert expected in refusal({}, job | {"sensitive": {glob: "categorical"}})


def test_synthetic_columns_follow_the_sensitive_ones(spark, tmp_path):
    write(tmp_path, {"n.csv": "id,g2,g1,age,ill\n7,2,1,30,flu\n"})
    job = people(age="numeric") | {"synthetic": {"g*": "numeric"}, "sensitive": {"ill": "categorical"}}
    with read_snapshot(spark, job_of(tmp_path, job)) as snapshot:
        assert snapshot.nodes.first().asDict() == {"source_id": "7", "q0": 30, "s0": "flu", "y0": 1, "y1": 2}
        assert [column.name for column in snapshot.synthetic] == ["g1", "g2"]


def test_too_many_columns_are_refused(refusal):
    files = {"n.csv": table({f"f{number}": [0] for number in range(MAX_COLUMNS + 1)})}
    assert f"the limit is {MAX_COLUMNS:,}" in refusal(files, people(**{"f*": "categorical"}))


def test_a_wide_table_keeps_each_column_apart(read):
    cells = {f"f{number}": [number, number + 0.5 * (number == 17)] for number in range(40)}
    found = read({"n.csv": table(cells)}, people(**{"f*": "numeric"}))
    assert [list(row[1:]) for row in found.nodes] == [list(row) for row in zip(*cells.values(), strict=True)]
    assert [slot for slot, data_type in enumerate(found.types) if data_type == "double"] == [17]


@pytest.mark.parametrize(
    ("files", "path", "expected"),
    [
        ({"n.csv": "id,agee\n1,2\n"}, "n.csv", "no column `age`. Did you mean `agee`?"),
        ({"n.csv": "id,Age,AGE\n1,2,3\n"}, "n.csv", "2 columns that `age` could mean"),
        ({"n.csv": "id,age\n"}, "n.csv", "has no rows"),
        ({"n.csv": ""}, "n.csv", "is empty"),
        ({"people.csv": ""}, "peple.csv", "does not exist. Did you mean `people.csv`?"),
        ({"n.xlsx": "PK"}, "n.xlsx", "is damaged, or not in the format excel"),
        ({"n.zip": "PK"}, "n.zip", "unpack it"),
        ({"n 12:00.csv": "id,age\n1,2\n"}, "n 12:00.csv", "no colon"),
        ({"n/12:00.csv": "id,age\n1,2\n"}, "n", "no colon"),
        ({"_n.csv": "id,age\n1,2\n"}, "_n.csv", "rename it"),
        ({"n/a.csv": "", "n/b.json": ""}, "n", "files of several kinds"),
        ({"n.csv.gz": gzip.compress(b"id,age\n" + b"1,2\n" * 9000)[:-20]}, "n.csv.gz", "damaged, cut short"),
        ({"n.parquet": "id,age\n1,2\n3,4\n"}, "n.parquet", "damaged, cut short"),
        ({"n.json": '[\n{\n"id": 1\n}\n]'}, "n.json", "not JSON Lines"),
    ],
)
def test_a_file_that_cannot_serve_gets_one_line(refusal, files, path, expected):
    (line,) = refusal(files, people(path, age="numeric")).splitlines()
    assert expected in line


def test_a_hierarchy_must_cover_every_value(spark, tmp_path, refusal):
    write(tmp_path, {"n.csv": table({"zip": ["01234", "01235", ""]}), "h.csv": "01234;012*;*\n01235;012*;*\n"})
    job = people(zip="categorical") | {"hierarchies": {"zip": "h.csv"}}
    with read_snapshot(spark, job_of(tmp_path, job)) as snapshot:
        assert snapshot.quasi_identifiers[0].hierarchy["01235"] == ("01235", "012*", "*")
    assert "lacks 1 of the values of `zip`, held by 1 of" in refusal({"h.csv": "01234;012*;*\n1235;012*;*\n"}, job)


def test_where_compares_text_with_a_number_as_a_number(read, refusal):
    files = {"n.csv": "id,Age,note\n1,30.5,age > 9\n2,30,age > 9\n3,n/a,age > 9\n4,,age > 9\n5,100,\n"}
    job = people(note="categorical") | {"where": "30 < age and (note = 'age > 9' or `AGE` in (100)) -- adults"}
    assert "`age`: 1 value not readable as a finite number (on line 4)" in refusal(files, job)
    assert read({}, job | {"missing": ["n/a"]}).nodes == [("1", "age > 9"), ("5", None)]


def test_where_on_text_files_and_their_folders(read, refusal):
    files = {
        "n/zip=01234/part.csv": "id,Home Town,age\n1,Oslo,30\n2,Lima,MARKER\n",
        "n/zip=99999/part.csv": "id,Home Town,age\n3,Oslo,50\n",
        "e.jsonl": '{"src": 1, "dst": 2}\n{"src": 1, "dst": 3, "kind": "x"}\n{"src": 3, "dst": 1}\n',
    }
    job = people("n", zip="categorical", age="numeric")
    found = read(files, job | {"where": "home_town = 'Oslo'"}, {"path": "e.jsonl", "where": "kind is null"})
    assert (found.nodes, found.edges) == ([("1", "01234", 30), ("3", "99999", 50)], [("3", "1")])
    assert found.counts == {
        "node_header_lines": 2,
        "node_rows_outside_where": 1,
        "edge_rows_outside_where": 1,
        "edges_outside_where": 1,
    }
    assert "`town`" in refusal({}, job | {"where": "town = 'Oslo'"})


def test_missing_matches_by_value_and_by_column(read, refusal):
    cells = {"age": ["-99.0", "-99,00", "7,5"], "born": ["1/1/1900", "NA", "31/1/2020"], "land": ["NA", "-99", "-99.0"]}
    job = people(age="numeric", born="date", land="categorical")
    found = read({"n.csv": table(cells)}, job | {"missing": {"*": [-99], "born": ["NA", date(1900, 1, 1)]}})
    assert found.nodes == [("0", None, None, "NA"), ("1", None, None, None), ("2", 7.5, date(2020, 1, 31), None)]
    assert "`missing` names `agee`" in refusal({}, job | {"missing": {"agee": ["?"]}})


def test_dates_are_epoch_numbers_only_where_the_job_says_so(read, refusal):
    files = {"n.csv": table({"s": ["1580515199", "-1"], "ms": ["1580515200000", ""], "d": ["18292.0", "0"]})}
    job = people(s="date", ms="date", d="date")
    assert "set `epoch`" in refusal(files, job)
    assert read({}, job | {"epoch": {"s": "seconds", "ms": "milliseconds", "d": "days"}}).nodes == [
        ("0", date(2020, 1, 31), date(2020, 2, 1), date(2020, 1, 31)),
        ("1", date(1969, 12, 31), None, date(1970, 1, 1)),
    ]
    assert "`ms`: 1 value not readable" in refusal({}, job | {"epoch": {"*": "seconds"}})


def test_columns_go_by_position_and_a_weight_may_count_the_rows(read, refusal):
    files = {"n.data": "39, a, 7\n50, b, 8\n", "e.csv": "Person.id|Person.id|when\n7|8|2010\n7|8|2011\n8|7|2011\n"}
    nodes = people("n.data", age="numeric") | {"columns": ["age"], "id": 3}
    edges = {"path": "e.csv", "source": 1, "target": 2, "weight": "count(*)"}
    found = read(files, nodes, edges)
    assert (found.nodes, found.edges) == ([("7", 39), ("8", 50)], [("7", "8", 1.0)] * 2 + [("8", "7", 1.0)])
    assert "set header = true or false" in refusal({"e.csv": "ann,bo\ncy,di\n"}, edges=edges)


def test_a_table_without_an_id_has_one_person_a_row(read, refusal):
    found = read({"n.csv": "age,town\n30,a\n30,a\n,a\n"}, people(age="numeric", town="categorical"))
    assert len({row[0] for row in found.nodes}) == 3
    assert (
        sorted(read({"n.csv": "age,town\n,a\n30,a\n30,a\n"}, people(age="numeric", town="categorical")).nodes)
        == found.nodes
    )
    files = {"n.csv": "user_id,age\n1,30\n1,30\n"}
    assert 'set id = "user_id", or id = false' in refusal(files, people(age="numeric"))
    assert len(read({}, people(age="numeric") | {"id": False}).nodes) == 2


def test_every_line_is_accounted_for(spark, tmp_path):
    lines = ["# title", "", "from to day", "1 2 1", "2 1 1", "% aside", "3 3 1", "", "2 3 1", "3 4 2", "from to day"]
    write(tmp_path, {"e.txt": "\n".join(lines)})
    job = job_of(tmp_path, edges={"path": "e.txt", "where": "day = 1"})
    with read_snapshot(spark, job) as snapshot, pack(snapshot, job) as graph:
        kinds = {"header_lines": 2, "comment_lines": 2, "blank_lines": 2, "rows_outside_where": 1}
        assert snapshot.counts == {f"edge_{kind}": count for kind, count in kinds.items()}
        records = graph.edge_count + graph.counts["merged_repeats"] + graph.counts["loops"]
        assert records + sum(kinds.values()) == len(lines)


def test_dropping_is_neither_advised_nor_done_for_a_wrong_column(spark, tmp_path, read, refusal):
    people_rows = "".join(f"{number},{number + 25}\n" for number in range(30))
    links = "".join(f"{25 + number},{25 + (number + 1) % 30},{1000 + number}\n" for number in range(30))
    files = {"n.csv": "id,member\n" + people_rows, "e.csv": "src,dst,time\n" + links}
    edges = {"path": "e.csv", "dangling": "drop"}
    assert "match column 2 of" in refusal(files, people(), edges)
    assert "its column 2 matches them" in refusal({}, people() | {"id": "member"}, edges | {"target": "time"})
    with read_snapshot(spark, job_of(tmp_path, people(), {"path": "e.csv"})) as snapshot:
        assert snapshot.edge_rows == 30
        with pytest.raises(JobError, match="name the right columns"):
            snapshot.locate_dangling()
    # A few of the people are a subgraph, and no mistake.
    assert len(read({"n.csv": "id\n25\n26\n27\n"}, people(), edges).nodes) == 3
