import json

import pytest

from kmfc_spark.errors import JobError
from kmfc_spark.release.manifest import Promise, Role

PROMISE = Promise(
    quasi_identifiers=(Role("age", "numeric"), Role("zip", "categorical", hierarchy=True)),
    sensitive=(Role("pay", "numeric"),),
    edges=True,
    weights=False,
    k=6,
    l=4,
    diversity="entropy",
    c=3.0,
    t={"pay": 0.2},
    structure="resample",
    weight_l=6,
    max_edited=0.02,
)


def test_a_promise_survives_json():
    assert Promise.from_manifest(json.loads(json.dumps(PROMISE.to_json()))) == PROMISE


def test_asking_changes_only_what_is_asked():
    asked = PROMISE.asking(k=9, t=0.0)
    assert (asked.k, asked.l, asked.t) == (9, 4, {"pay": 0.0})
    with pytest.raises(JobError, match="at least 1"):
        PROMISE.asking(k=0)


@pytest.mark.parametrize(
    "change",
    [{"k": "6"}, {"t": {}}, {"t": {"pay": float("nan")}}, {"t": 0.2}, {"structure": "Resample"}, {"diversity": None}],
)
def test_a_setting_that_would_switch_a_check_off_is_refused(change):
    written = PROMISE.to_json()
    written["asked"] |= change
    with pytest.raises(JobError, match=r"manifest\.json"):
        Promise.from_manifest(written)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ([], "malformed"),
        ({}, "lacks the key 'format_version'"),
        (PROMISE.to_json() | {"format_version": 2}, "format version 2"),
        (PROMISE.to_json() | {"run_id": "ab12"}, "lacks the key 'counts'"),
    ],
)
def test_a_malformed_manifest_is_a_clear_error(written, message):
    with pytest.raises(JobError, match=message):
        Promise.from_manifest(written)
