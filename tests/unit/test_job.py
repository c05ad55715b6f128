import pickle
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.job import job_from_dict, load_job
from kmfc_spark.job.loading import KEYS
from kmfc_spark.job.settings import MAX_COLUMNS, MAX_K, Edges, Job, Nodes, Output, Privacy, Search

JOB = """\
[nodes]
path = "people.parquet"
id = "user_id"

[nodes.quasi_identifiers]
age = "numeric"
zip = "categorical"

[nodes.sensitive]
diagnosis = "categorical"

[nodes.hierarchies]
zip = "zip.csv"

[edges]
path = "s3a://lake/friends/"
source = "a"
target = "b"
weight = "messages"

[privacy]
k = 8
t = { diagnosis = 0.4 }

[output]
path = "release"
private = "private"
"""


@pytest.fixture
def load(tmp_path):
    def load(text=JOB, *overrides, **options):
        (tmp_path / "job.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_job(tmp_path / "job.toml", overrides=overrides, **options)

    return load


def problems(load, *arguments, **options):
    with pytest.raises(JobError) as caught:
        load(*arguments, **options)
    return str(caught.value).splitlines()


def test_a_job_file_becomes_settings_with_paths_relative_to_it(load, tmp_path):
    assert load() == Job(
        nodes=Nodes(
            path=f"{tmp_path}/people.parquet",
            id="user_id",
            quasi_identifiers={"age": "numeric", "zip": "categorical"},
            sensitive={"diagnosis": "categorical"},
            hierarchies={"zip": f"{tmp_path}/zip.csv"},
        ),
        edges=Edges(path="s3a://lake/friends", source="a", target="b", weight="messages"),
        privacy=Privacy(k=8, t={"diagnosis": 0.4}),
        output=Output(path=f"{tmp_path}/release", private=f"{tmp_path}/private"),
    )


def test_every_setting_is_documented():
    page = (Path(__file__).parents[2] / "docs/job-file.md").read_text()
    for section in KEYS:
        assert [key for key in KEYS[section] if f"`{key}`" not in page and f".{key}]" not in page] == []


def test_settings_made_in_code_check_themselves_and_travel(load):
    job = load()
    assert pickle.loads(pickle.dumps(job)) == job == replace(job, nodes=replace(job.nodes), search=Search())
    assert [Privacy(k=2).gain_limit, Privacy().gain_limit, Privacy(max_gain=1).gain_limit] == [0.5, 0.25, 1]
    with pytest.raises(ValueError, match="whole number"):
        replace(job.privacy, k=1)


def test_a_file_saved_on_windows_is_the_same_job(load):
    assert load(b"\xef\xbb\xbf" + JOB.replace("\n", "\r\n").encode()) == load()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (JOB.encode("utf-16"), "save it as UTF-8"),
        (JOB.replace("people.parquet", r"C:\Users\people.parquet"), "backslashes"),
        (JOB.replace("people.parquet", r"data\tuesday.parquet"), "backslashes"),
        (JOB.replace('"user_id"', "\u201cuser_id\u201d"), "line 3"),
        (JOB.replace("age =", "home.city ="), "name that has a dot in quotes"),
        ("k = 3\n" + JOB, "It belongs under [privacy]"),
        (JOB.replace("[privacy]", "[[privacy]]"), "must be a section"),
        ("", "names no input"),
    ],
)
def test_files_as_people_get_them_wrong(load, text, expected):
    assert expected in problems(load, text)[0]


def test_all_problems_come_at_once_with_suggestions(load):
    text = JOB.replace("k = 8", "k = 1\nstucture = 'edit'").replace('"numeric"', '"numerical"') + "[serach]\n"
    found = problems(load, text.replace('private = "private"', ""))
    expected = ["mean `numeric`", "k must be a whole", "mean `structure`", "mean `search`", "pass --private"]
    assert len(found) == len(expected)
    assert all(part in line for part, line in zip(expected, found, strict=True))


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        (f"privacy.k={MAX_K + 1}", f"limit of {MAX_K:,}"),
        ("privacy.k=true", "whole number"),
        ("privacy.t=nan", "must be a number"),
        ("privacy.weight_l=9", "at most k"),
        ("privacy.t.diagnosys=0.3", "Did you mean `diagnosis`"),
        ("privacy.k", "section.key=value"),
        ("edges.target=A", "different columns"),
        ("nodes.encoding=klingon", "must name an encoding"),
        ("nodes.encoding=base64", "must name an encoding"),
        ("nodes.as_of=yesterday", "must be a time"),
        ("nodes.format=edgelist", "that format is for [edges]"),
        ("nodes.hierarchies.age=age.csv", '"categorical" quasi-identifier'),
        ("nodes.sensitive.user_id=categorical", "never published"),
        ("nodes.sensitive.age=numeric", "both a quasi-identifier and sensitive"),
        ("nodes.sensitive.id=categorical", "two columns named `id`"),
        ("nodes.quasi_identifiers.Cluster=categorical", "two columns named `cluster`"),
        ("nodes.quasi_identifiers.age_min=categorical", "two columns named `age_min`"),
        ("nodes.sensitive.zip_synthetic=categorical", "two columns named `zip_synthetic`"),
        ("nodes.sensitive={diagnosis='numeric', diagnosis_max='categorical'}", "two columns named `diagnosis_max`"),
        ("nodes.synthetic.Age=numeric", "two columns named `age_synthetic`"),
        ("nodes.synthetic.diagnosis=categorical", "both sensitive and synthetic"),
        ("privacy.max_gain=0", "above 0 and at most 1"),
        ("privacy.t.diagnosis=2", "[privacy] t `diagnosis` must be a number"),
        ("search.column_weights.agee=2", "Did you mean `age`"),
    ],
)
def test_a_bad_setting_is_one_line(load, override, expected):
    (line,) = problems(load, JOB, override)
    assert expected in line


def test_too_many_columns_are_refused(tmp_path):
    listed = {f"f{number}": "categorical" for number in range(MAX_COLUMNS + 1)}
    with pytest.raises(JobError, match=f"limit is {MAX_COLUMNS:,}"):
        job_from_dict({"nodes": {"path": "n.csv", "quasi_identifiers": listed}}, tmp_path, needs_output=False)


def test_overrides_are_typed_by_their_key_and_relative_to_the_working_directory(load):
    job = load(
        JOB.replace("k = 8", "k = 0"),
        "privacy.k=12",
        "privacy.structure=edit",
        "nodes.id=1",
        "nodes.where=day = '2024-05-31'",
        "nodes.table=lake.people",
        "nodes.as_of=2024-05-31",
        "nodes.quasi_identifiers.a.b=date",
        "edges.path=today.csv",
        "edges.separator=;",
        'edges.missing=["n/a", "?"]',
        output="elsewhere",
    )
    assert (job.privacy.k, job.privacy.structure) == (12, "edit")
    assert (job.nodes.id, job.nodes.where) == ("1", "day = '2024-05-31'")
    assert (job.nodes.path, job.nodes.table, job.nodes.as_of) == (None, "lake.people", "2024-05-31 00:00:00")
    assert job.nodes.quasi_identifiers == {"age": "numeric", "zip": "categorical", "a.b": "date"}
    assert (job.edges.path, job.edges.separator, job.edges.missing) == (f"{Path.cwd()}/today.csv", ";", ("n/a", "?"))
    assert job.output.path == f"{Path.cwd()}/elsewhere"


@pytest.mark.parametrize(
    ("edges", "output", "private", "overlaps"),
    [
        ("in/e.csv", "out", "out", True),
        ("in/e.csv", "out", "out/private", True),
        ("in/e.csv", "private/out", "private", True),
        ("in/e.csv", "out", "link/private", True),
        ("in/e.csv", "out", "other/../out/private", True),
        ("in/e.csv", "in", "private", True),
        ("in", "in/out", "private", True),
        ("in/*", "in/out", "private", True),
        ("in/*.csv", "in/out", "in/private", False),
        ("in/e.csv", "out", "out-private", False),
        ("s3a://lake/in", "s3://lake/in/out", "private", True),
        ("s3a://lake/in", "s3a://other/in", "s3a://lake/in2", False),
    ],
)
def test_folders_may_not_overlap(tmp_path, edges, output, private, overlaps):
    (tmp_path / "link").symlink_to(tmp_path / "out")
    mapping = {"edges": {"path": edges}, "output": {"path": output, "private": private}}
    if overlaps:
        with pytest.raises(JobError, match="overlap"):
            job_from_dict(mapping, tmp_path)
    else:
        assert job_from_dict(mapping, tmp_path).output.path.endswith(output)


def test_a_table_that_comes_as_a_dataframe_needs_no_path(tmp_path):
    assert job_from_dict({}, tmp_path, supplied=["edges"], needs_output=False).edges == Edges()
    with pytest.raises(JobError, match="needs a `path` or a `table`"):
        job_from_dict({"edges": {}}, tmp_path, needs_output=False)


def test_reading_a_job_imports_neither_spark_nor_numba():
    code = "import sys, kmfc_spark.job; print(sorted({'pyspark', 'numba', 'pyarrow'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"


VALUES = [
    *("0", "-1", "7", "2.5", "1e999", "nan", "9" * 400, "true", "2024-05-31", "07:00:00", "[]", "[1]", "['a']", "{}"),
    *("{ a = 1 }", "{ age = 'date' }", "{ a.b = 'x' }", "''", "'é'", "'~nobody/x'", "'['", "'*'", '"\\u0000"', "'\\'"),
    *("'file:'", "'s3a://'", "'idna'", "'utf-16'", "'undefined'", "'csv'", "'delta'", "[" * 2000),
]


def test_any_job_ends_in_settings_or_a_clear_error(load):
    rng = random.Random(0)
    outcomes = {Job: 0, JobError: 0}
    keys = [(section, key) for section in KEYS for key in KEYS[section]]
    for _ in range(3000):
        text, overrides = JOB, []
        for _ in range(rng.randint(1, 2)):
            (section, key), value, place = rng.choice(keys), rng.choice(VALUES), rng.randrange(len(text))
            match rng.randrange(4):
                case 0:
                    overrides.append(f"{section}.{key}{rng.choice(['', '', '.age', '.'])}={value}")
                case 1:
                    text = text.replace(f"\n{key} = ", "\n# ").replace(f"[{section}]", f"[{section}]\n{key} = {value}")
                case 2:
                    text = text[:place] + rng.choice("\"'[]=.#\n\\ \0é") + text[place + rng.randrange(2) :]
                case 3:
                    text = text.replace(rng.choice(text.splitlines()), "", 1)
        try:
            outcomes[type(load(text, *overrides))] += 1
        except JobError as error:
            assert all(line.endswith((".", "?")) for line in str(error).split("\n") if "\n" not in "".join(overrides))
            outcomes[JobError] += 1
    assert min(outcomes.values()) > 300
