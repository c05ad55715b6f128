"""What the verifier sees of a release without Spark: its files, their physical schemas and its README."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kmfc_spark import audit
from kmfc_spark.audit import files, verifier
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.cli import summary
from kmfc_spark.release import readme
from kmfc_spark.release.advice import advise
from kmfc_spark.release.manifest import Manifest
from kmfc_spark.storage.files import folder
from tests.handmade import Case, assert_fails

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.fixture
def case(tmp_path):
    return Case(None, tmp_path)


def strangers(case, release, is_staged=False):
    faults = Faults()
    files.check_contents(release, case.promise(), faults, is_staged=is_staged)
    return [line.split("'")[1] for line in faults.lines()]


def test_only_the_formats_own_files_are_allowed(case):
    release = case.publish()
    root, names = Path(release.path), ["mapping/part-0.parquet", "nodes/_raw.csv", "nodes/.x.crc", "edges/_SUCCESS"]
    (root / "nodes/_SUCCESS").touch()
    (root / ".manifest.json.crc").write_bytes(bytes(8 + 4 * -(-(root / "manifest.json").stat().st_size // 512)))
    assert strangers(case, release) == []
    for name in [*names, "people.csv", "nodes/.part-00000.parquet.crc", "nodes/day=1/part-0.parquet"]:
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text("Ann" * 100)
    hidden = ["edges/_SUCCESS", "nodes/.part-00000.parquet.crc", "nodes/.x.crc", "nodes/_raw.csv"]
    assert strangers(case, release) == sorted([*hidden, "mapping", "nodes/day=1", "people.csv"])
    assert strangers(case, release, is_staged=True) == ["mapping", "nodes/day=1", "people.csv"]


def test_a_column_that_sparks_note_in_the_footer_omits_is_seen(tmp_path):
    stored = FIXTURES / "format1/series/release1"
    (tmp_path / "nodes").mkdir()
    table = pq.read_table(stored / "nodes/part-00000.parquet")
    assert b"org.apache.spark.sql.parquet.row.metadata" in table.schema.metadata
    pq.write_table(table, tmp_path / "nodes/part-00000.parquet")
    pq.write_table(table.append_column("source_id", pa.array(["Ann"] * 120)), tmp_path / "nodes/part-00001.parquet")
    (tmp_path / "manifest.json").write_bytes((stored / "manifest.json").read_bytes())
    verdict = audit.verify_release(folder(None, tmp_path))
    assert_fails(verdict, "nodes has an extra column, 'source_id'", "edges has no Parquet file")


def test_the_schema_must_be_exact(case):
    case.nodes["pay"] = [{"pay": 1, "name": "Ann"}] * 24
    case.nodes["job"] = [[{"name": "Ann"}]] * 24
    case.nodes["ID"] = case.nodes["id"]
    del case.nodes["town"]
    case.edges = {"dst": case.edges["dst"], "src": case.edges["src"]}
    assert_fails(
        case.verify(),
        "'pay' in nodes is not bigint or double",
        "'job' in nodes is not array<string>",
        "extra column, 'ID'",
        "two columns of one name",
        "lacks the column 'town'",
        "columns of edges are out of order",
    )


def test_each_file_must_be_parquet_with_the_schema_of_the_others(case):
    release = case.publish()
    part = Path(release.path, "nodes/part-00001.parquet")
    table = pq.read_table(part)
    pq.write_table(table.set_column(2, "age_min", table["age_min"].cast(pa.float64())), part)
    (release / "edges").write("part-00002.parquet", b"Ann")
    verdict = audit.verify_release(release)
    assert_fails(verdict, "nodes has files whose columns differ", "'edges/part-00002.parquet' cannot be read")


def readme_findings(release, manifest):
    faults = Faults()
    return len(verifier.check_readme(release, manifest, faults)), len(faults.lines())


def test_a_readme_in_another_versions_words_passes_with_a_note_and_a_changed_one_fails(case, monkeypatch):
    release, manifest = case.publish(), case.manifest()
    assert readme_findings(release, manifest) == (0, 0)
    monkeypatch.setattr(readme, "promise_rows", lambda *_: [])
    assert readme_findings(release, manifest) == (1, 0)
    assert readme_findings(release, manifest.asking(k=3)) == (0, 1)
    release.write(readme.README, release.read(readme.README).replace(b"24 nodes", b"25 nodes"))
    assert readme_findings(release, manifest) == (0, 1)
    release.remove(readme.README)
    assert readme_findings(release, manifest) == (0, 1)


def test_the_checksum_of_published_readmes_never_changes():
    stored = FIXTURES / "readme"
    manifest = Manifest.parse(json.loads((stored / "manifest.json").read_text()))
    assert readme.is_sealed((stored / "README.md").read_bytes(), manifest)


def test_a_columns_name_stays_text_in_the_readme(case):
    manifest = case.manifest().to_json()
    manifest["columns"]["synthetic"][0]["name"] = "<script>|\n# _a_b"
    assert "| \\<script\\>\\| # \\_a_b_synthetic | One made-up value. |" in readme.render(Manifest.parse(manifest))


def test_warnings_name_what_is_lost_and_say_what_to_do():
    assert summary.of_advice(advise(6, 30, {"age": 0.69}, 0.29, "resample")) == ""
    cluster, columns, degrees = advise(6, 951, {"age": 0.1, "born": 0.7, "zip": 0.95}, 0.25, "edit")
    assert "951" in cluster.problem and "max_gain" in cluster.remedy
    assert "`zip`, `born` say" in columns.problem and "[nodes.synthetic]" in columns.remedy
    assert "25%" in degrees.problem and "graph_weight" in degrees.remedy
