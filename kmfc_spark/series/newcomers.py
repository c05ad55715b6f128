"""Newcomers form new clusters among themselves, or wait. In a first release everyone is new, and nobody waits."""

from functools import partial

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Int32Matrix
from kmfc_spark.clustering.find import Clustering, Step, find_clusters
from kmfc_spark.columns.domains import Columns
from kmfc_spark.errors import PromiseError
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.graph.people import People
from kmfc_spark.job.settings import Job
from kmfc_spark.rules.diversity import Rules, column_counts, gap, make_scratch
from kmfc_spark.secret import Secret
from kmfc_spark.series.entries import HAD_A_ROW, WAITED
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shared

# Newcomers who only just meet t and gain together would have to stay together, in one wide cluster.
# So they are first held to this share of both limits.
_LIMIT_SHARES = (0.8, 1.0)
# Small steps hold back few more than need be, and still end within some hundred rounds.
_DROPPED_AT_ONCE = 0.02


def _trim(codes: Array, rules: Rules, least: int) -> Array:
    kept, scratch = np.arange(codes.shape[1]), make_scratch(rules, codes.shape[1])
    shares = [counts / counts.sum() for counts in column_counts(rules)]
    while len(kept) >= least:
        broken = [column for column in range(len(codes)) if gap(rules, column, codes[column][kept], scratch) > 0]
        if not broken:
            return kept
        excess = np.zeros(len(kept))
        for column in broken:
            own = codes[column][kept]
            excess += np.bincount(own)[own] / len(kept) - shares[column][own]
        kept = np.delete(kept, np.argsort(-excess, kind="stable")[: 1 + int(_DROPPED_AT_ONCE * len(kept))])
    return kept[:0]


def clusterable(codes: Array, rules: Rules, least: int) -> Array:
    """Newcomers who together meet the rules: all, less some with the values that are most in excess.

    `codes` is (sensitive columns, newcomers).
    """
    for share in _LIMIT_SHARES:
        kept = _trim(codes, rules._replace(t=share * rules.t, ceilings=rules.shares + share * rules.gain), least)
        if len(kept):
            break
    return kept


def _sensitive_codes(columns: Columns, wanted: Shared, _: int, people: People) -> Int32Matrix:
    first, last = np.searchsorted(wanted.value, [people.first, people.first + len(people.codes)])
    return columns.sensitive_codes(people.codes[wanted.value[first:last] - people.first])


def ready_newcomers(graph: PackedGraph, past: Past, standings: Array, k: int, secret: Secret) -> Array:
    """The sorted people who can be clustered now."""
    newcomers = np.flatnonzero(standings != HAD_A_ROW)
    if len(newcomers) < k or not past.columns.sensitive:
        return newcomers if len(newcomers) >= k else newcomers[:0]
    codes = np.hstack(graph.people.collect(partial(_sensitive_codes, past.columns, graph.engine.share(newcomers))))
    # Of those with one value, the ones who have waited are the last to be held back.
    has_waited = standings[newcomers] == WAITED
    order = secret.shuffled_within(has_waited, "waiting")
    return np.sort(newcomers[order[clusterable(codes.take(order, axis=1), past.rules, k)]])


def cluster_newcomers(graph: PackedGraph, past: Past, job: Job, secret: Secret, step: Step) -> Clustering | None:
    if past.ledger is None:
        return find_clusters(graph, past.columns, past.rules, job, secret, step)
    ready = ready_newcomers(graph, past, past.ledger.standings, job.privacy.k, secret)
    if len(ready) == 0:
        return None
    try:
        return find_clusters(graph, past.columns, past.rules, job, secret, step, among=ready, prices=past.prices)
    except PromiseError:  # they wait, and the summary counts them
        return None
