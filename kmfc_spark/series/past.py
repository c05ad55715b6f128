"""What a release starts from: nothing, or the state that the series' last release left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.columns.domains import Columns, columns_of
from kmfc_spark.counting.lists.tastes import Split
from kmfc_spark.errors import JobError
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules
from kmfc_spark.rules.feasibility import needed_cluster_size, rules_for
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import NONE, Ledger, new_entries, people_of, read_ledger
from kmfc_spark.series.memory import Memory, columns_as_before, reference_counts
from kmfc_spark.series.migration import Format1State, migrate
from kmfc_spark.series.old_rows import read_rows
from kmfc_spark.spark.shards import Shards

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class State(NamedTuple):
    """As stored. `names` are those of the columns of `nodes`."""

    nodes: DataFrame
    names: list[str]
    people: DataFrame
    memory: Mapping[str, Any]


class Past(NamedTuple):
    columns: Columns
    rules: Rules  # in a later release, against the first one's distribution
    ledger: Ledger
    people: Array  # by entry: the number of its person in today's snapshot, or NONE
    rows: Shards[ClusterRows] | None  # None in a first release
    prices: Any = None

    @property
    def is_first(self) -> bool:
        return self.rows is None

    def newcomers(self, people: int) -> Array:
        """Those of today's people who have never been in a row."""
        is_new = np.ones(people, bool)
        is_new[self.people[(self.people != NONE) & ~self.ledger.waiting]] = False
        return np.flatnonzero(is_new)


def tastes_of(state: State | Format1State | None) -> dict[str, list[Split]]:
    """By list: the tree that the series sorts its people with."""
    return Memory.model_validate(state.memory).tastes if isinstance(state, State) else {}


def recall(state: State | Format1State | None, graph: PackedGraph, privacy: Privacy, secret: Secret) -> Past:
    """Raises PromiseError if a first release cannot keep the promise, and JobError if a snapshot looks half loaded."""
    nobody = np.zeros(0, np.int64)
    if state is None:
        columns = columns_of(graph.profile, privacy.k)
        rules = rules_for(columns, privacy)
        needed_cluster_size(columns, rules, privacy, graph.node_count)
        return Past(columns, rules, new_entries(nobody, nobody, nobody), nobody, None)
    if isinstance(state, Format1State):
        columns, rules, ledger, rows = migrate(state, graph, privacy, secret)
        prices = None
    else:
        memory = Memory.model_validate(state.memory)
        columns, prices = columns_as_before(graph.profile, privacy.k, memory), memory.prices
        counts = [reference_counts(domain, memory) for domain in columns.sensitive]
        rules = rules_for(columns, privacy, {name: own.l for name, own in memory.sensitive.items()}, counts)
        ledger = read_ledger(graph.engine, state.people, graph.node_count)
        rows = read_rows(graph.engine, state.nodes, state.names, columns, graph.people.count)
    past = Past(columns, rules, ledger, people_of(ledger.person, secret.tokens(graph.hashes)), rows, prices)
    _refuse_churn(past, graph.node_count, privacy)
    return past


def count_churn(past: Past, people: int) -> dict[str, int]:
    """One who waits was in the last snapshot, and so is not new again."""
    stayed = int((past.ledger.present & (past.people != NONE)).sum())
    return {"left": int(past.ledger.present.sum()) - stayed, "joined": people - stayed}


def _refuse_churn(past: Past, people: int, privacy: Privacy) -> None:
    before, churn = int(past.ledger.present.sum()), count_churn(past, people)
    if max(churn.values()) > privacy.max_churn * before:
        raise JobError(
            f"{churn['left']:,} of the last snapshot's {before:,} people are gone and {churn['joined']:,} are new, "
            f"which is more than max_churn = {privacy.max_churn}. If the snapshot is whole, raise max_churn under "
            "[privacy]."
        )
