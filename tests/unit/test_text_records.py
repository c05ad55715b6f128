"""The splitting of text files, which needs no Spark."""

import csv
import io
import random

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.input.forms import Form
from kmfc_spark.input.hierarchies import parse_hierarchy
from kmfc_spark.input.text import records
from kmfc_spark.input.text.conditions import condition_for
from kmfc_spark.input.text.layout import Layout, csv_layout, edge_list_layout
from kmfc_spark.input.text.records import Recipe, decode_lines, read_records
from kmfc_spark.job.names import matching
from kmfc_spark.job.settings import Table


def read(content, wanted=None, encoding=None, piece=7):
    """The good rows and the (line, fault) pairs of a CSV file with the `wanted` columns, or else of an edge list."""
    content = content if isinstance(content, bytes) else content.encode()
    lines = list(decode_lines((content[at : at + piece] for at in range(0, len(content), piece)), encoding))
    if wanted:
        layout = csv_layout(lines, wanted, None)
        recipe = Recipe("csv", layout, tuple(places[0] for places in matching(wanted, layout.columns) if places))
    else:
        layout = edge_list_layout(lines, None)
        recipe = Recipe("edgelist", layout, tuple(range(layout.width)))
    return collect(read_records(iter(lines), recipe, from_start=True, to_end=True))


def collect(batches):
    rows, faults = [], []
    for cells, codes, lines in batches:
        for code, line, *row in zip(codes, lines, *(column.to_pylist() for column in cells), strict=True):
            faults.append((line, code)) if code else rows.append(tuple(row))
    return rows, faults


CLEAN = "user_id,city,age\n1,Oslo,30\n2,Lima,\n3,Pune,41\n"
ROWS = [("1", "Oslo", "30"), ("2", "Lima", None), ("3", "Pune", "41")]
WANTED = ["user_id", "city", "age"]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", ", ", " ,")),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", "\n  \n", "\n,,\n", ",\n")),
        CLEAN.rstrip(),
        CLEAN.replace("\n3,", "\nuser_id,city,age\n3,"),
        CLEAN.replace("age", "age,"),
        CLEAN.replace("\n", ",\n").replace("age,", "age"),
        "People of 2024\n\n" + CLEAN,
        "People of 2024,,\n,,\n" + CLEAN,
        "# exported: today, 9:00, by job\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("user_id,city,age", " User ID ,CITY,Age\u00a0"),
        '"user_id","city","age"\n"1","Oslo","30"\n"2","Lima",""\n"3","Pune","41"\n',
        'age,"note\n(free)",city,user_id\n30,"a, ""b""\n\n# c",Oslo,1\n,5" disk,Lima,2\n41,,Pune,3\n',
    ],
)
def test_csv_as_people_save_it(content):
    assert read(content, WANTED) == (ROWS, [])


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-32"])
def test_an_encoding_is_used_when_it_is_named(encoding):
    content = CLEAN.replace("Oslo", "Tromsø").encode(encoding)
    assert read(content, WANTED, encoding)[0] == [("1", "Tromsø", "30"), *ROWS[1:]]


@pytest.mark.parametrize(
    ("content", "faults"),
    [
        (CLEAN + "4,Washington, DC,50\n", [(5, Form.TOO_MANY_FIELDS)]),
        (CLEAN + "4,Washington, DC,\n", [(5, Form.TOO_MANY_FIELDS)]),
        (CLEAN + "4,Ro", [(5, Form.TOO_FEW_FIELDS)]),
        (CLEAN + '4,Rome,"50\n5,Bern,51\n', [(5, Form.BAD_QUOTE)]),
        (CLEAN + '4,"Rome,50\n5,"Bern",51\n', [(5, Form.BAD_QUOTE)]),
        ("0,Bern,51\n" + CLEAN, [(1, Form.ABOVE_HEADER)]),
    ],
)
def test_a_broken_row_is_a_fault_on_its_line(content, faults):
    assert read(content, WANTED) == (ROWS, faults)


@pytest.mark.parametrize(
    "content",
    [
        "# Nodes: 3\r\n% more\r\na#1\ta#2\r\n\r\n  a#2    b%  \r\n",
        "a#1,a#2\n  # between\na#2,b%",
        "a#1, a#2\na#2, b%\n",
        "Source Target\na#1 a#2\na#2 b%\n",
    ],
)
def test_only_whole_lines_are_comments_in_an_edge_list(content):
    assert read(content) == ([("a#1", "a#2"), ("a#2", "b%")], [])


def test_words_above_numeric_ids_are_a_header():
    assert read("user friend\n1 2\n2 3\n3 4\n") == ([("1", "2"), ("2", "3"), ("3", "4")], [])


def test_a_part_of_a_file_with_another_header_is_a_fault():
    recipe = Recipe("csv", Layout(("a", "b"), ",", 2, 1), (0, 1))
    whole, part = (collect(read_records(iter(["b,a", "2,1"]), recipe, from_start=True, to_end=end)) for end in (1, 0))
    assert whole == ([("1", "2")], [])
    assert part == ([], [(1, Form.OTHER_HEADER)])


def test_json_lines_keep_their_digits():
    lines = ['{"id": 9007199254740993, "x": 1.10}', "", '{"x": true, "y": []}', '{"id": 1}{"id": 2}', '{"x": []}', "[]"]
    batches = read_records(iter(lines), Recipe("json", Layout(("id", "x"), None, 2), (0, 1)), from_start=1, to_end=1)
    assert collect(batches) == ([("9007199254740993", "1.10"), (None, "true")], [(n, Form.BAD_JSON) for n in (4, 5, 6)])


def test_whatever_the_csv_module_writes_is_read_back(monkeypatch):
    monkeypatch.setattr(records, "_CELLS_IN_A_BATCH", 6)
    rng = random.Random(1)
    for _ in range(300):
        rows = [
            (str(number), *("".join(rng.choices('ab ,;"\n#é\t', k=rng.randrange(5))) for _ in range(2)))
            for number in range(rng.randint(1, 12))
        ]
        text = io.StringIO()
        writer = csv.writer(text, delimiter=rng.choice(",;\t"), quoting=rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
        writer.writerows([WANTED, *rows])
        expected = [tuple(cell.strip() or None for cell in row) for row in rows]
        assert read(text.getvalue(), WANTED, piece=rng.randint(1, 50)) == (expected, [])


def test_any_edge_list_is_read_or_faulted_line_by_line(monkeypatch):
    monkeypatch.setattr(records, "_CELLS_IN_A_BATCH", 6)
    rng = random.Random(2)
    for _ in range(500):
        text = "x y\n" + "".join(rng.choices(["1", "é", "#", "%", '"', ",", " ", "\t", "\n", "\r\n", "\r"], k=40))
        numbered = [(number, line.split()) for number, line in enumerate(text.splitlines(), start=1)]
        numbered = [(number, fields) for number, fields in numbered if fields and fields[0][0] not in "#%"]
        rows, faults = read(text)
        assert rows == [tuple(fields) for _, fields in numbered if len(fields) == 2]
        assert [line for line, _ in faults] == [number for number, fields in numbered if len(fields) != 2]


def test_random_bytes_crash_no_reader():
    rng = random.Random(3)
    found = set()
    for _ in range(1000):
        content = bytes(rng.choices(b'ab1,;"\n\r\t #\0\xff\xc3\xa9', k=rng.randrange(60)))
        for wanted in (None, ["a", "b"]):
            found |= {fault for _, fault in read(content, wanted, rng.choice([None, None, "utf-16", "cp1252"]))[1]}
    assert found >= {Form.TOO_MANY_FIELDS, Form.TOO_FEW_FIELDS, Form.BAD_QUOTE}


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff1;[0, 5[;*\r\n\r\n7; [5, 9[ ;*;", {"1": ("1", "[0, 5[", "*"), "7": ("7", "[5, 9[", "*")}),
        ("Oslo,Europe\nLima,America\n", {"Oslo": ("Oslo", "Europe", "*"), "Lima": ("Lima", "America", "*")}),
    ],
)
def test_a_hierarchy_has_one_root(content, expected):
    assert parse_hierarchy(content.encode(), "h.csv") == expected


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"a;x;*\nb;x;*\nc;*\n", "3 labels on line 3"),
        (b"a;x;*\na;y;*\n", "other labels on line 2"),
        (b"\xe9;*\n", "not UTF-8"),
        (b'a;"x;*\n', "quote"),
        (b"\n", "empty"),
    ],
)
def test_a_bad_hierarchy_is_refused(content, expected):
    with pytest.raises(JobError, match=expected):
        parse_hierarchy(content, "h.csv")


@pytest.mark.parametrize(
    ("where", "numbers"),
    [
        ("f1 >= 18 and -1.5 < f2", 2),
        ("f1 not between 1 and 5 or f2 IN (1, 2)", 2),
        ("f1 % 2 = 0", 1),
        ("f1 = f2 -- 1", 0),
        ("f1 in ('1', 'f2 > 1') and length(f2) > 1", 0),
    ],
)
def test_where_converts_only_the_columns_that_meet_a_number(where, numbers):
    assert condition_for(Table(where=where), ["f1", "f2"]).sql.count("try_cast") == numbers
