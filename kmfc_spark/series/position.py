"""Where a run stands among the releases that share its private folder."""

from __future__ import annotations

import hmac
import secrets
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from kmfc_spark.errors import JobError
from kmfc_spark.storage.private import KEY, PrivateFolder, Run
from kmfc_spark.storage.release import read_table

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_RISK = (
    "A release that does not continue the series can be combined with the earlier ones to learn sensitive values. "
    "If nobody can get both, start again with --new-series; to try settings, add --trial as well."
)


class Position(NamedTuple):
    # For the run's record. None without a sensitive column, as such releases hand nothing on.
    series: dict[str, Any] | None
    # The run id of the release that this one follows, its verdict, and the state that it left.
    previous: str | None = None
    verdict: Mapping[str, Any] | None = None
    state: DataFrame | None = None


def next_position(private: PrivateFolder, promise: Mapping[str, Any], *, new_series: bool) -> Position:
    """`promise` is the job's columns and settings, as a manifest gives them."""
    terms = _terms(promise)
    key_check = hmac.digest(private.key(), b"key check", "sha256")[:8].hex()
    latest = None if new_series else next(private.releases(), None)
    if latest is None or latest[1]["series"] is None:
        first = {"id": secrets.token_hex(8), "number": 1, "key_check": key_check}
        return Position(first if terms["sensitive columns"] else None)

    run, record = latest
    series, earlier_terms = record["series"], _terms(record["manifest"])
    if changed := [name for name in terms if terms[name] != earlier_terms[name]]:
        raise JobError(f"This job differs from the series in {private.folder} in: {', '.join(changed)}.\n{_RISK}")
    if series["key_check"] != key_check:
        raise JobError(f"{private.folder}/{KEY} is not the series' key. Restore it from a backup.\n{_RISK}")
    state = _read_state(run, list(earlier_terms["sensitive columns"]), list(terms["sensitive columns"]))
    return Position(series | {"number": series["number"] + 1}, record["run_id"], record["verdict"], state)


def _terms(promise: Mapping[str, Any]) -> dict[str, Any]:
    """What all releases of a series have in common. The order of columns and their hierarchies may change."""
    columns = promise["columns"]
    return {
        "quasi-identifiers": {column["name"]: column["kind"] for column in columns["quasi_identifiers"]},
        "sensitive columns": {column["name"]: column["kind"] for column in columns["sensitive"]},
        "edges": columns["edges"],
        "weights": columns["weights"],
        **promise["asked"],
    }


def _read_state(run: Run, stored: list[str], wanted: list[str]) -> DataFrame:
    """The state numbers its sensitive columns, and today's snapshot may list them in another order."""
    if not run.state.entries():
        raise JobError(f"The series' state at {run.state} is missing. Restore it from a backup.\n{_RISK}")
    state = read_table(run.state)
    renamed = {f"s{stored.index(name)}": f"s{position}" for position, name in enumerate(wanted)}
    bookkeeping = [name for name in state.columns if name not in renamed]
    return state.selectExpr(
        *(f"`{name}`" for name in bookkeeping), *(f"{old} AS {new}" for old, new in renamed.items())
    )
