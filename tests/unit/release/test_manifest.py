import json
from pathlib import Path

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Manifest

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "format1"
BANDS = [[None, 2000], [2000, None]]


def written():
    return {
        "format_version": 2,
        "directed": False,
        "columns": {
            "quasi_identifiers": [{"name": "zip", "kind": "categorical", "hierarchy": True}],
            "sensitive": [{"name": "pay", "kind": "numeric"}],
            "synthetic": [{"name": "born", "kind": "date"}],
            "lists": ["films"],
            "edges": False,
            "weights": False,
        },
        "asked": {"k": 6, "l": 2, "l_by_column": {"pay": 2}, "diversity": "entropy", "c": 3.0, "t": {"pay": 0.2}}
        | {"max_gain": 0.25, "structure": "resample", "weight_l": 6, "max_edited": 0.02},
        "shares": {"pay": {"values": BANDS, "shares": [0.5, 0.5], "missing": 0.0}},
        "series": {"id": "cd34", "number": 2, "max_stale": 1.0, "stand_ins": 0, "stale": 10, "held_back": 0}
        | {"unlisted": 0, "reference": {"pay": {"values": BANDS, "counts": [6, 6], "missing": 0}}},
        "run_id": "ab12",
        "reached": {"k": 6, "largest_cluster": 6, "l": {"pay": 2}, "t": {"pay": 0.0}, "gain": {"pay": 0.0}},
        "counts": {"nodes": 12, "edges": 0, "clusters": 2},
    }


def test_a_manifest_is_written_as_it_was_read():
    assert Manifest.parse(written()).to_json() == written()


@pytest.mark.parametrize(("release", "is_later"), [("series/release1", False), ("series/release2", True)])
def test_format_1_is_read(release, is_later):
    manifest = Manifest.parse(json.loads((FORMAT_1 / release / "manifest.json").read_text()))
    assert (manifest.format_version, manifest.asked.l_of("condition"), manifest.asked.max_gain) == (1, 2, 1)
    assert manifest.is_later == bool(manifest.reference) == is_later


def test_asking_changes_only_what_is_asked():
    manifest = Manifest.parse(written())
    asked = manifest.asking(k=9, t=0.0).asked
    assert (asked.k, asked.l_of("pay"), asked.t) == (9, 2, {"pay": 0.0})
    assert manifest.asking(l=1).asked.l_of("pay") == 1
    with pytest.raises(JobError, match="k Input should be greater than or equal to 1"):
        manifest.asking(k=0)


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("asked", {"k": "6"}),
        ("asked", {"t": {}}),
        ("asked", {"t": {"pay": float("nan")}}),
        ("asked", {"t": 0.2}),
        ("asked", {"max_gain": 2}),
        ("asked", {"structure": "Resample"}),
        ("asked", {"names": ["Ann"]}),
        ("series", {"reference": {}}),
        ("series", {"stale": None}),
        ("series", {"reference": {"pay": {"values": ["high"], "counts": [12], "missing": 0}}}),
        ("shares", {"pay": {"values": BANDS, "shares": [1.0], "missing": 0.0}}),
        ("shares", {"name": {"values": ["Ann"], "shares": [1.0], "missing": 0.0}}),
    ],
)
def test_what_would_switch_a_check_off_or_hold_more_is_refused(part, change):
    manifest = written()
    manifest[part] |= change
    with pytest.raises(JobError, match=r"manifest\.json is malformed"):
        Manifest.parse(manifest)


@pytest.mark.parametrize(
    ("content", "message"),
    [([], "malformed"), ({}, "format_version Field required"), (written() | {"format_version": 3}, "format version 3")],
)
def test_a_malformed_manifest_is_a_clear_error(content, message):
    with pytest.raises(JobError, match=message):
        Manifest.parse(content)
