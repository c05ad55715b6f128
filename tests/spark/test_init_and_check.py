import random
import re
import tomllib
from collections import Counter

import pytest

from kmfc_spark.cli import check, init
from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.job import job_from_dict
from kmfc_spark.job.settings import Privacy
from tests.reading import contents, job_of, write

PEOPLE = 200


def csv_of(columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    return "".join(";".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture(scope="module")
def proposed(spark, tmp_path_factory):
    folder, people = tmp_path_factory.mktemp("init"), range(PEOPLE)
    columns = {
        "old_id": [5000 + person for person in people],
        "member no": list(people),
        "Full Name": [f"MARKER {person % 9}" for person in people],
        "contact": [f"marker{person % 9}@example.org" for person in people],
        "motto": [f"MARKER {person}" for person in people],
        "views": [person * 37 for person in people],
        "age": [20 + person % 50 if person % 20 else "n/a" for person in people],
        "born": [f"{1 + person % 28}/02/1990" for person in people],
        "seen": [f"0{1 + person % 9}/11/2020" for person in people],
        "height": [150 + person % 30 if person else "MARKER" for person in people],
        "area": [f"0{person % 7}" for person in people],
        'the "team".x': [f"t{person % 3}" for person in people],
        "cluster": [f"c{person % 3}" for person in people],
        "diagnosis": [f"d{person % 5}" for person in people],
        "hiv": [person % 2 for person in people],
        "hobby": [f"h{person % 6}" for person in people],
        "club": [f"c{person % 70}" for person in people],
        "spent": [person * 1.5 for person in people],
        "dorm": [300 + person % 8 for person in people],
    }
    edges = {"Weight": [1] * 9, "To": range(9), "From": range(1, 10)}
    write(folder, {"n.csv": csv_of(columns), "e.csv": csv_of(edges)})
    return init.run(spark, str(folder / "n.csv"), str(folder / "e.csv"), sensitive=["HOBBY"])


def test_init_proposes_kinds_and_roles(proposed):
    job = tomllib.loads(proposed)
    assert job["nodes"]["id"] == "member no"
    assert job["nodes"]["quasi_identifiers"] == {
        "age": "numeric",
        "born": "date",
        "area": "categorical",
        'the "team".x': "categorical",
        "dorm": "categorical",
    }
    assert job["nodes"]["sensitive"] == dict.fromkeys(("diagnosis", "hiv", "hobby"), "categorical")
    assert job["nodes"]["synthetic"] == {"club": "categorical", "spent": "numeric"}
    assert (job["nodes"]["missing"], "l" in job["privacy"]) == ({"age": ["n/a"]}, False)
    assert (job["edges"]["source"], job["edges"]["target"], job["edges"].get("weight")) == ("From", "To", None)


def test_init_says_why_it_leaves_a_column_out_and_shows_no_value(proposed):
    reasons = dict(re.findall(r'^# "?([\w ]+)"? = "\w+"  # (.*)', proposed.partition("[edges]")[0], re.MULTILINE))
    expected = {
        "old_id": "direct identifier",
        "Full Name": "direct identifier",
        "contact": "email",
        "motto": "point at a person",
        "views": "point at a person",
        "seen": "date_order",
        "height": "1 value not readable",
        "cluster": "release uses this name",
    }
    assert {name: part for name, part in expected.items() if part in reasons[name]} == expected
    assert "marker" not in proposed.lower()


def test_the_proposed_job_reads_and_keeps_the_safe_defaults(spark, proposed, tmp_path):
    job = job_from_dict(tomllib.loads(proposed), tmp_path)
    assert (job.privacy, job.edges.dangling) == (Privacy(), "error")
    assert len(contents(spark, job).nodes) == PEOPLE


def test_init_takes_a_csv_without_a_header_for_an_edge_list(spark, tmp_path):
    write(tmp_path, {"e.csv": "1,2\n2,3\n"})
    job = job_from_dict(tomllib.loads(init.run(spark, None, str(tmp_path / "e.csv"))), tmp_path)
    assert contents(spark, job).edges == [("1", "2"), ("2", "3")]


def test_init_makes_most_of_a_wide_table_synthetic(spark, tmp_path):
    write(tmp_path, {"n.csv": csv_of({f"f{number}": [0, 1, 1] for number in range(20)} | {"sex": "mfm"})})
    nodes = tomllib.loads(init.run(spark, str(tmp_path / "n.csv"), None))["nodes"]
    assert (nodes["id"], len(nodes["synthetic"]), "sex" in nodes["quasi_identifiers"]) == (False, 13, True)


def test_init_writes_every_guess(spark, tmp_path):
    links = "".join(f"{number};{500 + number % 20};{500 + number * 7 % 20}\n" for number in range(60))
    rows = "".join(f'"{number + 1}"\t{500 + number}\tx\n' for number in range(20)).replace('"', "")
    late = "#\n" * 1000 + '7;501;"a \\" b"\n'
    write(tmp_path, {"e.dat": "Contacts\n" + links + late, "n.tsv": "member\ttown\n" + rows})
    job = tomllib.loads(init.run(spark, str(tmp_path / "n.tsv"), str(tmp_path / "e.dat")))
    guesses = {"format": "edgelist", "separator": ";", "escape": "\\", "skip": 1, "header": False}
    assert job["edges"] == {
        "path": str(tmp_path / "e.dat"),
        "source": 2,
        "target": 3,
        "direction": "directed",
        **guesses,
    }
    assert (job["nodes"]["id"], job["nodes"]["columns"]) == ("member", ["", "member", "town"])


def test_init_asks_for_the_encoding_and_keeps_it(spark, tmp_path):
    write(tmp_path, {"n.csv": "id,town\n1,Tromsø\n2,Tromsø\n".encode("cp1252")})
    with pytest.raises(JobError, match="Set `encoding`"):
        init.run(spark, str(tmp_path / "n.csv"), None)
    assert 'encoding = "cp1252"' in init.run(spark, str(tmp_path / "n.csv"), None, overrides=["nodes.encoding=cp1252"])


def test_check_agrees_with_a_count_by_hand_and_writes_nothing(spark, tmp_path):
    rng = random.Random(0)
    traits = [(rng.choice([*range(12), ""]), rng.choice([*range(12), ""])) for _ in range(PEOPLE)]
    links = {tuple(sorted((rng.randrange(150), int(150 * rng.random() ** 3)))) for _ in range(500)}
    degrees = Counter(end for link in links if link[0] != link[1] for end in link)
    x, y = zip(*traits, strict=True)
    ills = [["flu", "Flu", "cold", "n/a"][person % 4] for person in range(PEOPLE)]
    files = {
        "n.csv": csv_of({"id": range(PEOPLE), "x": x, "y": y, "ill": ills, "email": ills}),
        "e.txt": "".join(f"{a} {b}\n" for a, b in links),
    }
    write(tmp_path, files)
    nodes = {
        "path": "n.csv",
        "quasi_identifiers": {"x": "numeric", "y": "numeric"},
        "sensitive": {"ill": "categorical"},
    }
    report = check.run(spark, job_of(tmp_path, nodes, {"path": "e.txt"}, privacy={"k": 5}))

    degree = [degrees[person] for person in range(PEOPLE)]
    both = list(zip(traits, degree, strict=True))
    for name, known in (("quasi-identifiers", traits), ("degree", degree), ("both", both)):
        unique, few = (sum(known.count(facts) < bound for facts in known) / PEOPLE for bound in (2, 5))
        assert 0 < unique < few
        assert f"by {name}: {unique:.1%} of people are unique, and {few:.1%} are among fewer than 5" in report
    assert f"loops, dropped: {sum(a == b for a, b in links)}\n" in report
    for part in (
        "does not list them: `email`",
        "only in case",
        "a value like n/a",
        "l = 4, t = 0.5 and max_gain = 0.25 can be met",
    ):
        assert part in report
    assert {path.name for path in tmp_path.iterdir()} == set(files)

    with pytest.raises(PromiseError, match=r"(?s)of people are unique.*l can be at most 4"):
        check.run(spark, job_of(tmp_path, nodes, privacy={"l": 5}))
