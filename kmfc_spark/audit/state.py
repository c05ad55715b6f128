"""The state that a run leaves for the series' next release must say what this release is, and forget nobody."""

from __future__ import annotations

import numpy as np
import pandas as pd

from kmfc_spark.audit.files import open_table
from kmfc_spark.audit.series import NO_ROW, Earlier, read_people
from kmfc_spark.audit.verdict import Faults
from kmfc_spark.storage.files import Folder

_NEEDED = {"person", "cluster", "present", "waiting", "values", "degree", "group", "community", "node_group"}


def check_copy(nodes: Folder, state: Folder, faults: Faults) -> None:
    """The state's nodes are the release's, byte for byte."""
    copy = state / "nodes"
    if open_table(copy, None, faults):
        files = [nodes.spark.read.format("binaryFile").load(folder.pattern) for folder in (nodes, copy)]
        hashes = files[0].selectExpr("xxhash64(content)", "1").union(files[1].selectExpr("xxhash64(content)", "-1"))
        balance = pd.DataFrame(hashes.collect(), columns=["hash", "side"]).groupby("hash")["side"].sum()
        faults.add("State: files of nodes that differ from the release's", balance.abs().sum())


def check_people(
    state: Folder,
    cluster_of: pd.Series,
    present: np.ndarray,
    clusters: pd.DataFrame,
    earlier: Earlier | None,
    faults: Faults,
) -> None:
    """`cluster_of` is by person, for those in today's rows, and `present` is everyone of the snapshot."""
    table = open_table(state / "people", None, faults)
    if table is None or not _NEEDED.issubset(table.frame.columns):
        faults.add("State: tables of people that lack a column")
        return
    rows = read_people(table.frame)
    nodes = rows[rows["cluster"] != NO_ROW]
    sizes = nodes["cluster"].value_counts().sub(clusters["size"], fill_value=0)
    faults.add("State: clusters whose size is not the release's", (sizes != 0).sum())
    degrees = clusters["degree"].reindex(nodes["cluster"]).to_numpy()
    faults.add("State: nodes whose degree is not the release's", (nodes["degree"].clip(lower=0) != degrees).sum())

    people = rows[rows["is_known"]].set_index("person")
    if not people.index.is_unique:
        faults.add("State: people who are listed twice", people.index.duplicated().sum())
        return
    here = people[people["present"]]
    faults.add("State: people who are wrongly present or absent", len(here.index.symmetric_difference(present)))
    expected = cluster_of.reindex(here.index, fill_value=NO_ROW)
    faults.add("State: people whose cluster is not the mapping's", (here["cluster"] != expected).sum())
    had_a_row = cluster_of.index if earlier is None else cluster_of.index.union(earlier.cluster_of.index, sort=False)
    mistaken = people.index[~people["waiting"]].symmetric_difference(had_a_row, sort=False)
    faults.add("State: people of whom it is forgotten, or made up, that they had a row", len(mistaken))

    if earlier is not None and earlier.signatures is not None:
        # The absent too are in their earlier cluster or in none.
        kept = pd.concat({"before": earlier.cluster_of, "now": people["cluster"]}, axis=1, join="inner")
        kept = kept[kept["now"] != NO_ROW]
        before = earlier.signatures.reindex(kept["before"], fill_value=0).to_numpy()
        now = clusters["signature"].reindex(kept["now"], fill_value=0).to_numpy()
        faults.add("State: people who are moved to another cluster", (before != now).sum())
