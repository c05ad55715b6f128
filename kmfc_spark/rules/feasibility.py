"""A job's rules, whether they can be met at all, and by clusters of what size."""

from collections.abc import Mapping, Sequence

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.columns.domains import Columns
from kmfc_spark.errors import PromiseError
from kmfc_spark.facts.clusters import POOLED
from kmfc_spark.job.settings import Privacy
from kmfc_spark.rules.cluster_size import diverse_cluster_count, workable_size
from kmfc_spark.rules.diversity import Rules, breaches, column_counts, diversity_gap, make_rules

LARGEST_CLUSTER = 20_000
# The papers' l.
LARGEST_UNSET_L = 4


def _evenly_dealt(counts: Array, k: int) -> Array:
    """The kinds of cluster of k, as (kinds, k) codes, when people are dealt round in order of their values.

    With the commonest value first, no deal gives the poorest cluster more values.
    """
    order = np.append(np.argsort(-counts[:-1], kind="stable"), len(counts) - 1)
    starts, cluster_count = offsets_of(counts[order]), max(int(counts.sum()) // k, 1)
    # Two neighbouring clusters differ only where a value's run ends.
    kinds = np.unique(starts % cluster_count)
    places = kinds[:, None] + cluster_count * np.arange(min(k, counts.sum()))
    return np.asarray(order[np.searchsorted(starts, places, side="right") - 1])


def unset_l(counts: Array, privacy: Privacy) -> int:
    """The largest l, up to 4, that a column with these counts by code can give to every cluster of k."""
    clusters = _evenly_dealt(counts, privacy.k)
    sizes = np.full(len(clusters), clusters.shape[1])
    for l in range(LARGEST_UNSET_L, 1, -1):
        diversity_alone = make_rules([counts], [False], [1.0], [l], 1.0, privacy.diversity, privacy.c)
        if not breaches(diversity_alone, clusters.reshape(1, -1), sizes).any():
            return l
    return 1


def rules_for(
    columns: Columns, privacy: Privacy, l: Mapping[str, int] | None = None, counts: Sequence[Array] | None = None
) -> Rules:
    """The job's rules. A series gives each column's `l`, and its first release's `counts` by today's codes."""
    domains = columns.sensitive
    counts = [domain.counts for domain in domains] if counts is None else counts
    asked = [privacy.l if l is None else l[domain.name] for domain in domains]
    return make_rules(
        counts,
        [domain.ordered for domain in domains],
        [privacy.t_for(domain.name, domain.column.kind) for domain in domains],
        [given or unset_l(run, privacy) for given, run in zip(asked, counts, strict=True)],
        privacy.gain_limit,
        privacy.diversity,
        privacy.c,
    )


def _largest_l(rules: Rules, asked: int, known_counts: Array) -> int:
    """The highest l, up to the one asked for, that everyone as one cluster would meet."""
    l = min(asked, len(known_counts))
    while l > 0 and diversity_gap(rules, l, known_counts.astype(np.int32)) > 0:
        l -= 1
    return l


def _refuse_impossible(columns: Columns, rules: Rules, privacy: Privacy, people: int) -> None:
    problems = []
    if people < privacy.k:
        problems.append(f"k = {privacy.k} cannot be met: the input has {people} nodes, so k can be at most {people}")
    for domain, counts, l in zip(columns.sensitive, column_counts(rules), rules.l.tolist(), strict=True):
        known_counts = counts[:-1][counts[:-1] > 0]
        if (largest := _largest_l(rules, l, known_counts)) < l:
            distinct = np.count_nonzero(domain.values.counts[:-1])
            pooling = f"which make {len(known_counts):,} " + (
                f"bands of at least {privacy.k} people"
                if domain.ordered
                else f"once those with under {privacy.k} holders are pooled"
            )
            problems.append(
                f"l = {l} ({privacy.diversity}) cannot be met: {domain.name!r} has {distinct:,} distinct values in "
                f"the whole input, {pooling + ', ' if len(known_counts) < distinct else ''}"
                f"and with their counts l can be at most {largest}"
            )
    if problems:
        raise PromiseError("\n".join(problems))


def sizes_by_column(rules: Rules, privacy: Privacy, people: int) -> list[int]:
    """The typical size of a cluster that meets each sensitive column's rules."""
    sizes, editing = [], privacy.max_edited >= 1
    for column, counts in enumerate(column_counts(rules)):
        for_l = 0 if editing else int(counts.sum() // diverse_cluster_count(counts[:-1], int(rules.l[column])))
        sizes.append(workable_size(rules, column, max(privacy.k, for_l), min(people, LARGEST_CLUSTER + 1), editing))
    return sizes


def needed_cluster_size(columns: Columns, rules: Rules, privacy: Privacy, people: int) -> int:
    """The typical size of a cluster that keeps the promise. Raises PromiseError if there can be none."""
    _refuse_impossible(columns, rules, privacy, people)
    sizes = sizes_by_column(rules, privacy, people)
    if max(sizes, default=0) > LARGEST_CLUSTER:
        raise PromiseError(
            f"{columns.sensitive[int(np.argmax(sizes))].name!r} would need clusters of over {LARGEST_CLUSTER:,} "
            "nodes: lower l, or raise t or max_gain"
        )
    return max(sizes, default=privacy.k)


def refuse_all_pooled(columns: Columns, privacy: Privacy, people: int) -> None:
    """A sensitive column that would be `*` for everyone tells nothing. Under 2k people, little else is possible."""
    for domain in columns.sensitive:
        if people >= 2 * privacy.k and not domain.ordered and domain.labels.to_pylist() == [POOLED]:
            raise PromiseError(
                f"no value of {domain.name!r} has {privacy.k} holders, so it would be `*` for everyone and tell "
                "nothing: merge its values into broader ones, or leave it out"
            )


def single_cluster_error(columns: Columns, rules: Rules, privacy: Privacy, people: int) -> PromiseError:
    """Names the column that needs the largest clusters."""
    column = int(np.argmax(sizes_by_column(rules, privacy, people)))
    return PromiseError(
        f"to keep l = {rules.l[column]}, t = {rules.t[column]:g} and max_gain = {rules.gain:g} for "
        f"{columns.sensitive[column].name!r}, all {people:,} nodes would form one cluster, which tells nothing: "
        "lower l, raise t or max_gain, or leave the column out"
    )
