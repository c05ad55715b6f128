"""The splitting of text files, which needs no Spark."""

import csv
import io
import random
from itertools import chain

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.input.cells.forms import PROBLEMS, Form
from kmfc_spark.input.hierarchies import parse_hierarchy
from kmfc_spark.input.text import records
from kmfc_spark.input.text.layout import Layout, find_layout
from kmfc_spark.input.text.pitfalls import counts_line, refuse_other_things
from kmfc_spark.input.text.records import Dialect, decode_lines
from kmfc_spark.input.text.source import read_part
from kmfc_spark.job.names import matching
from kmfc_spark.job.settings import Edges, Table


def read(content, wanted=None, encoding=None, piece=7, **settings):
    """The good rows and the (line, fault) pairs of a CSV file with the `wanted` columns, or else of an edge list."""
    content = content if isinstance(content, bytes) else content.encode()
    pieces = (content[at : at + piece] for at in range(0, len(content), piece))
    lines, table = list(decode_lines(chain(pieces, [b"\n"]), encoding)), Table(**settings)
    layout = find_layout(lines, not wanted, table, wanted or [])
    picks = [places[0] for places in matching(wanted, layout.header) if places] if wanted else range(layout.width)
    return collect(read_part(iter(lines), layout, table, picks, from_start=True, to_end=True))


def collect(batches):
    rows, faults = [], []
    for batch in batches:
        for *row, form, line in zip(*(column.to_pylist() for column in batch), strict=True):
            if not form:
                rows.append(tuple(row))
            elif form in PROBLEMS:
                faults.append((line, form))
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
        'user_id,city,age,note\n1,Oslo,30,"said \\"hi\\", twice"\n2,Lima,,"C:\\\\"\n3,Pune,41,x\n',
        'user_id,city,age,note\n1,Oslo,30,"C:\\"\n2,Lima,,x\n3,Pune,41,x\n',
        '"user_id" "city" "age"\n"7" 1 "Oslo" 30\n"8" 2 "Lima" ""\n"9" 3 "Pune" 41\n',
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


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("Ann Lee\tBo Li\nBo Li\tCy Wu\n", ("Ann Lee", "Bo Li")),
        ("Ann Lee,Bo Li\nBo Li,Cy Wu\n", ("Ann Lee", "Bo Li")),
        ('"Ann Lee" "Bo Li"\n"Bo Li" Cy\n', ("Ann Lee", "Bo Li")),
        ("1 2\t1 1500\n2 3\t1 1501\n", ("1", "2", "1", "1500")),
        ("1 2 0,5\n2 3 1,5\n", ("1", "2", "0,5")),
        ("1;2;0,5\n2;3;1,5\n", ("1", "2", "0,5")),
        ("1,2,2020-01-01 10:00\n2,3,2020-01-01 11:00\n", ("1", "2", "2020-01-01 10:00")),
        ("1 2 NA\n2 3 1\n3 4 1\n4 5 1\n", ("1", "2", "NA")),
        ("0 1 {'kind': 'a, b', 'weight': 2.5}\n1 2 {}\n2 3 {'weight': 1, 'x': 2}\n", ("0", "1", "2.5")),
    ],
)
def test_an_edge_list_is_split_where_its_fields_part(content, first):
    rows, faults = read(content)
    assert (rows[0], len(rows), faults) == (first, content.count("\n"), [])


def test_a_part_of_a_file_with_another_header_is_a_fault():
    first = Layout(Dialect(","), 2, ("a", "b"), (Form.HEADER,))
    whole, part = (
        collect(read_part(iter(["b,a", "2,1"]), first, Table(), (0, 1), from_start=True, to_end=end)) for end in (1, 0)
    )
    assert whole == ([("1", "2")], [])
    assert part == ([], [(1, Form.OTHER_HEADER)])


def test_json_lines_keep_their_digits():
    lines = ['{"id": 9007199254740993, "x": 1.10}', "", '{"x": true, "y": []}', '{"id": 1}{"id": 2}', '{"x": []}', "[]"]
    layout = Layout(Dialect(",", keys=("id", "x")), 2)
    batches = read_part(iter([*lines, '{"y": 1}']), layout, Table(), (0, 1), from_start=True, to_end=True)
    good = [("9007199254740993", "1.10"), (None, "true"), (None, None)]
    assert collect(batches) == (good, [(n, Form.BAD_JSON) for n in (4, 5, 6)])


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
        text = "x y\n" + "".join(rng.choices(["1", "é", "#", "%", ",", " ", "\t", "\n", "\r\n", "\r"], k=40))
        numbered = [(number, line.split()) for number, line in enumerate(text.splitlines(), start=1)]
        numbered = [(number, fields) for number, fields in numbered if fields and fields[0][0] not in "#%"]
        rows, faults = read(text, separator="whitespace", header=False)
        width = len(rows[0])
        assert rows == [tuple(fields) for _, fields in numbered if len(fields) == width]
        assert [line for line, _ in faults] == [number for number, fields in numbered if len(fields) != width]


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
    ("content", "expected"),
    [
        ("4 9\n2 3 4\n1\n1 4 5 6\n1 3 5 6 7\n", "lists of neighbours"),
        ("%%MatrixMarket matrix coordinate pattern general\n3 9 2\n1 9\n2 8\n", "two kinds of thing"),
        ("0 1 0 0 1 0 0 1\n" * 8, "is a matrix"),
    ],
)
def test_what_is_no_list_of_edges_is_named(content, expected):
    head = content.splitlines()
    with pytest.raises(JobError, match=expected):
        refuse_other_things(head, find_layout(head, True, Edges(), []), Edges(), [], "e.txt")


def test_a_matrix_market_file_loses_only_a_line_of_sizes():
    for sizes, skip in (("9 9 2", 2), ("%9 9 2", None)):
        head = ["%%MatrixMarket matrix coordinate pattern symmetric", sizes, "9 8", "7 1", "3 2"]
        assert counts_line(head, find_layout(head, True, Edges(), []), Edges(), None) == skip
