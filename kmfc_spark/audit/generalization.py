"""The quasi-identifiers of one bucket: the same within a cluster, well formed, and true of every member.

Columns of one type are checked together, as a matrix of columns by rows, so that a thousand columns cost little
more than one long one.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.audit.arrays import Clusters, numbers, pair, unpair
from kmfc_spark.audit.findings import Findings
from kmfc_spark.release.manifest import Role

Hierarchy = Mapping[str, tuple[str, ...]]

# Widths are summed in this unit, so that ranges as wide as a double's do not overflow.
_WIDTH_UNIT = 2.0**40
_DIFFERENT = "K: clusters whose members differ in {!r}"
_UNCOVERED = "Truth: nodes whose true {!r} is outside what is published"


class _Column(NamedTuple):
    name: str
    published: list[pa.ChunkedArray]
    true: pa.ChunkedArray | None


def check_quasi_identifiers(
    roles: Sequence[Role],
    hierarchies: Mapping[str, Hierarchy],
    published: pa.Table,
    true: pa.Table | None,
    clusters: Clusters,
    findings: Findings,
) -> None:
    """`true` holds the input's rows, in the order of `published`."""
    sets = []
    ranges = defaultdict(list)
    for number, role in enumerate(roles):
        cells = [published[name] for name in role.published_names]
        column = _Column(role.name, cells, None if true is None else true[f"q{number}"])
        if role.hierarchy:
            _check_labels(column, hierarchies.get(role.name, {}), clusters, findings)
        elif role.is_range:
            ranges[cells[0].type, cells[1].type, None if column.true is None else column.true.type].append(column)
        else:
            sets.append(column)
    for columns in ranges.values():
        _check_ranges(columns, clusters, findings)
    if sets:
        _check_sets(sets, clusters, findings)


def _check_ranges(columns: Sequence[_Column], clusters: Clusters, findings: Findings) -> None:
    def matrix(cells: list[pa.ChunkedArray]) -> list[np.ndarray]:
        return [array.reshape(len(columns), -1) for array in numbers(_stack(cells))]

    low, has_low = matrix([column.published[0] for column in columns])
    high, has_high = matrix([column.published[1] for column in columns])
    differs = np.any([array != array[:, clusters.first_row] for array in (low, high, has_low, has_high)], axis=0)
    _report(findings, _DIFFERENT, columns, clusters.any(differs))
    # A NaN or an infinity is not null, and would tell its node from the others.
    null = [np.asarray(_stack([c.published[end] for c in columns]).is_null()).reshape(low.shape) for end in (0, 1)]
    sound = (has_low & has_high & (low <= high)) | (null[0] & null[1])
    _report(findings, "Format: nodes whose {!r} is not a range", columns, ~sound)
    if columns[0].true is None:
        return

    value, known = matrix([column.true for column in columns])
    _report(findings, _UNCOVERED, columns, known & ~(has_low & has_high & (low <= value) & (value <= high)))
    for number, column in enumerate(columns):
        findings.note_least(("value", column.name), value[number, known[number]])
        findings.note_most(("value", column.name), value[number, known[number]])
        findings.totals["width", column.name] += _width(low[number], high[number]).sum()


def _width(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    if low.dtype == high.dtype == np.int64:
        # Exact where doubles are not, and it cannot overflow.
        return (high.view(np.uint64) - low.view(np.uint64)) / _WIDTH_UNIT
    return high / _WIDTH_UNIT - low / _WIDTH_UNIT


def _check_sets(columns: Sequence[_Column], clusters: Clusters, findings: Findings) -> None:
    shape = (len(columns), len(clusters.of_row))
    sets = _stack([column.published[0] for column in columns])
    sizes = np.asarray(pc.list_value_length(sets).fill_null(0))
    members = pc.list_flatten(sets)
    true = None if columns[0].true is None else _stack([column.true for column in columns])
    alphabet = pc.unique(pa.concat_arrays([members] if true is None else [members, true])).sort()

    def ranks(cells: pa.Array) -> np.ndarray:
        return np.asarray(pc.index_in(cells, alphabet, skip_nulls=False))

    rank = ranks(members)
    cell = np.repeat(np.arange(len(sizes)), sizes)
    offsets = np.cumsum(sizes) - sizes

    def cells_with(flagged_members: np.ndarray) -> np.ndarray:
        flags = np.zeros(len(sizes), bool)
        flags[cell[flagged_members]] = True
        return flags.reshape(shape)

    first = (np.arange(shape[0])[:, None] * shape[1] + clusters.first_row).ravel()
    same_size = sizes == sizes[first]
    counterpart = np.arange(len(rank)) + np.where(same_size, offsets[first] - offsets, 0)[cell]
    differs = ~same_size.reshape(shape) | cells_with(rank != rank[counterpart])
    _report(findings, _DIFFERENT, columns, clusters.any(differs))
    # An unsorted set could carry the input's order.
    unsorted = cells_with(np.flatnonzero((cell[1:] == cell[:-1]) & (rank[1:] <= rank[:-1])))
    _report(findings, "Format: nodes whose {!r} is not a sorted set", columns, unsorted | (sizes == 0).reshape(shape))
    if true is None:
        return

    true_rank = ranks(true)
    _report(findings, _UNCOVERED, columns, ~cells_with(rank == true_rank[cell]))
    for column, extra in zip(columns, (sizes.reshape(shape) - 1).sum(axis=1), strict=True):
        findings.totals["width", column.name] += extra
    values = alphabet.to_pylist()
    seen = np.unique(pair(np.repeat(np.arange(shape[0]), shape[1]), true_rank))
    for number, place in zip(*unpair(seen), strict=True):
        findings.tallies["values", columns[number].name][values[place]] += 1


def _check_labels(column: _Column, hierarchy: Hierarchy, clusters: Clusters, findings: Findings) -> None:
    labels = pc.dictionary_encode(column.published[0].combine_chunks(), null_encoding="encode")
    label = np.asarray(labels.indices)
    findings.fault(_DIFFERENT.format(column.name), clusters.any(label != label[clusters.first_row]))
    if column.true is None:
        return

    values = pc.dictionary_encode(column.true.combine_chunks().cast(pa.string()), null_encoding="encode")
    label_names, value_names = labels.dictionary.to_pylist(), values.dictionary.to_pylist()
    combinations, times = np.unique(pair(label, np.asarray(values.indices)), return_counts=True)
    for label_place, value_place, count in zip(*unpair(combinations), times.tolist(), strict=True):
        label_name, value = label_names[label_place], value_names[value_place]
        if label_name not in labels_over(value, hierarchy):
            findings.fault(_UNCOVERED.format(column.name), count)
        findings.tallies["labels", column.name][label_name] += count
        findings.tallies["values", column.name][value] += count


def labels_over(value: str | None, hierarchy: Hierarchy) -> set[str | None]:
    """The labels that cover a value. Only null and the root cover a missing one."""
    root = next(iter(hierarchy.values()))[-1]
    return {None, root} if value is None else {*hierarchy.get(value, ()), root}


def information_loss(role: Role, hierarchy: Hierarchy | None, findings: Findings, node_count: int) -> float:
    """A column's NCP, from the findings of all buckets."""
    name = role.name
    width = findings.totals["width", name]
    values = findings.tallies["values", name]
    if role.is_range:
        low, high = (np.array([ends.get(("value", name), 0)]) for ends in (findings.least, findings.most))
        whole = _width(low, high)[0]
    else:
        whole = len(values) - 1
    if hierarchy is not None:
        under = Counter(label for value in values for label in labels_over(value, hierarchy))
        width = sum(count * max(under[label] - 1, 0) for label, count in findings.tallies["labels", name].items())
    return float(width / whole / node_count) if whole > 0 else 0.0


def _stack(columns: Sequence[pa.ChunkedArray]) -> pa.Array:
    return pa.concat_arrays([chunk for column in columns for chunk in column.chunks])


def _report(findings: Findings, what: str, columns: Sequence[_Column], offenders: np.ndarray) -> None:
    for number in np.flatnonzero(offenders.any(axis=1)).tolist():
        findings.fault(what.format(columns[number].name), offenders[number])
