"""What a release starts from: nothing, or the state that the series' last release left."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from kmfc_spark.columns.domains import Columns, columns_of
from kmfc_spark.counting.lists.tastes import Split
from kmfc_spark.errors import JobError
from kmfc_spark.facts.clusters import ClusterRows
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.diversity import Rules
from kmfc_spark.rules.feasibility import needed_cluster_size, rules_for
from kmfc_spark.secret import Secret
from kmfc_spark.series.entries import Recalled, recall_entries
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
    # Both None in a first release.
    ledger: Recalled | None = None
    rows: Shards[ClusterRows] | None = None
    prices: Any = None

    @property
    def is_first(self) -> bool:
        return self.rows is None


def tastes_of(state: State | Format1State | None) -> dict[str, list[Split]]:
    """By list: the tree that the series sorts its people with."""
    return Memory.model_validate(state.memory).tastes if isinstance(state, State) else {}


def recall(state: State | Format1State | None, graph: PackedGraph, privacy: Privacy, secret: Secret) -> Past:
    """Raises PromiseError if a first release cannot keep the promise, and JobError if a snapshot looks half loaded."""
    if state is None:
        columns = columns_of(graph.profile, privacy.k)
        rules = rules_for(columns, privacy)
        needed_cluster_size(columns, rules, privacy, graph.node_count)
        return Past(columns, rules)
    if isinstance(state, Format1State):
        columns, rules, people, rows = migrate(state, graph, privacy, secret)
        prices = None
    else:
        memory = Memory.model_validate(state.memory)
        columns, prices = columns_as_before(graph.profile, privacy.k, memory), memory.prices
        counts = [reference_counts(domain, memory) for domain in columns.sensitive]
        rules = rules_for(columns, privacy, {name: own.l for name, own in memory.sensitive.items()}, counts)
        people, rows = state.people, read_rows(graph.engine, state.nodes, state.names, columns, graph.people.count)
    ledger = recall_entries(graph, people, secret.tokens)
    _refuse_churn(ledger, graph.node_count, privacy)
    return Past(columns, rules, ledger, rows, prices)


def count_churn(ledger: Recalled, people: int) -> dict[str, int]:
    """One who waits was in the last snapshot, and so is not new again."""
    return {"left": ledger.present_before - ledger.stayed, "joined": people - ledger.stayed}


def _refuse_churn(ledger: Recalled, people: int, privacy: Privacy) -> None:
    before, churn = ledger.present_before, count_churn(ledger, people)
    if max(churn.values()) > privacy.max_churn * before:
        raise JobError(
            f"{churn['left']:,} of the last snapshot's {before:,} people are gone and {churn['joined']:,} are new, "
            f"which is more than max_churn = {privacy.max_churn}. If the snapshot is whole, raise max_churn under "
            "[privacy]."
        )
