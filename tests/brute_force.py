"""The promise by its definitions, slowly, for releases made in memory."""

import datetime
import math
from collections import Counter, defaultdict

import numpy as np


def distance(cells, whole, ordered):
    here, there = Counter(cells), Counter(whole)
    if not ordered:
        return sum(abs(here[value] / len(cells) - there[value] / len(whole)) for value in here | there) / 2
    missing = abs(here.pop(None, 0) / len(cells) - there.pop(None, 0) / len(whole))
    values = sorted(there)
    if not here or len(values) < 2:
        return missing
    differences = [here[value] / here.total() - there[value] / there.total() for value in values]
    return max(missing, np.abs(np.cumsum(differences)).sum() / (len(values) - 1))


def is_diverse(cells, privacy, l):
    counts = sorted(Counter(cell for cell in cells if cell is not None).values(), reverse=True)
    if len(counts) < l:
        return False
    if privacy.diversity == "entropy":
        return -sum(n / sum(counts) * math.log(n / sum(counts)) for n in counts) >= math.log(l) - 1e-9
    return privacy.diversity == "distinct" or counts[0] < privacy.c * sum(counts[l - 1 :])


def gain(cells, whole):
    here, there = Counter(cells), Counter(whole)
    return max((here[value] / len(cells) - there[value] / len(whole) for value in here if value is not None), default=0)


def clusters_of(released):
    members = defaultdict(list)
    for node, cluster in enumerate(released.nodes["cluster"].to_pylist()):
        members[cluster].append(node)
    return list(members.values())


def degrees_of(edges, node_count):
    return np.bincount(edges.ravel(), minlength=node_count)


def pooled(cells, k):
    holders = Counter(cells)
    return [cell if cell is None or holders[cell] >= k else "*" for cell in cells]


def as_number(value):
    return value.toordinal() if isinstance(value, datetime.date) else value


def within(value, low, high):
    return (low is None or low <= value) and (high is None or value <= high)


def _check_range(true, cells, low, high, made_up, k):
    known = sorted(cell for cell in true if cell is not None)
    assert all(within(value, low, high) for value in [*cells, *made_up] if value is not None)
    assert all(known[k - 1] <= end <= known[-k] for end in (low, high) if end is not None)
    assert (low, high) == (None, None) or sum(within(value, low, high) for value in known) >= k


def _check_set(true, cells, shown, made_up, k):
    holders = Counter(true)
    names = {cell if holders[cell] >= k else "*" for cell in cells}
    expected = sorted(names - {None}) + [None] * (None in names)
    assert shown == (expected if len(names) <= 64 else ["*"])
    assert "*" in shown or set(made_up) <= names


def _check_label(paths, cells, shown, made_up):
    known = [paths[cell] for cell in cells if cell is not None]
    shared = [labels[0] for labels in zip(*known, strict=True) if len(set(labels)) == 1]
    assert shown == (shared[-1 if None in cells else 0] if known else None)
    assert all(shown in paths[value] for value in made_up if value not in (None, "*"))


def check_rows(case, released, clusters):
    """That these clusters' rows cover their members, and name nothing rare."""
    k = case.job.privacy.k
    for name, kind in case.job.nodes.quasi_identifiers.items():
        true, made_up = case.columns[name].to_pylist(), released.nodes[f"{name}_synthetic"].to_pylist()
        columns = [name] if kind == "categorical" else [f"{name}_min", f"{name}_max"]
        published = list(zip(*(released.nodes[column].to_pylist() for column in columns), strict=True))
        assert kind != "categorical" or set(made_up) <= {*pooled(true, k), "*", None}
        for members in clusters:
            row, cells, own = published[members[0]], [true[m] for m in members], [made_up[m] for m in members]
            assert all(published[node] == row for node in members)
            if name in (case.hierarchies or {}):
                _check_label(case.hierarchies[name], cells, *row, own)
            elif kind == "categorical":
                _check_set(true, cells, *row, own, k)
            else:
                _check_range(true, cells, *row, own, k)


def sensitive_cells(nodes, name):
    """Each node's category, or where its band starts."""
    values = nodes[name].to_pylist()
    if f"{name}_min" not in nodes.column_names:
        return values
    lows, highs = (nodes[f"{name}_{end}"].to_pylist() for end in ("min", "max"))
    assert all(value is None or within(value, *band) for value, *band in zip(values, lows, highs, strict=True))
    return [
        None if value is None else -math.inf if low is None else as_number(low)
        for value, low in zip(values, lows, strict=True)
    ]


def true_cells(case, name, published):
    cells = case.columns[name].to_pylist()
    if case.job.nodes.sensitive[name] == "categorical":
        return pooled(cells, case.job.privacy.k)
    starts = {-math.inf, *published} - {None}
    return [None if cell is None else max(start for start in starts if start <= as_number(cell)) for cell in cells]


def _check_sensitive(case, released, clusters):
    privacy = case.job.privacy
    for name, kind in case.job.nodes.sensitive.items():
        published, edited = sensitive_cells(released.nodes, name), 0
        true, l = true_cells(case, name, published), privacy.l or released.draft.terms.l[name]
        holders = Counter(true)
        assert all(holders[cell] >= min(privacy.k, len(true) - holders[None]) for cell in set(published) - {None, "*"})
        for members in clusters:
            cells, own = [published[node] for node in members], [true[node] for node in members]
            assert is_diverse(cells, privacy, l)
            for whole in (published, true):
                assert distance(cells, whole, kind != "categorical") <= privacy.t_for(name, kind) + 1e-9
                assert gain(cells, whole) <= (privacy.max_gain or max(0.25, 1 / privacy.k)) + 1e-9
            edits = (Counter(cells) - Counter(own)).total()
            edited += edits
            if privacy.max_edited < 1 and edits:
                assert edits == 1
                assert len(set(own) - {None}) > 1
        assert edited <= privacy.max_edited * case.node_count


def check_promise(case, released):
    privacy, clusters = case.job.privacy, clusters_of(released)
    assert sorted(released.nodes["id"].to_pylist()) == list(range(case.node_count))
    assert set(released.nodes["cluster"].to_pylist()) == set(range(len(clusters)))
    assert min(map(len, clusters)) >= privacy.k
    check_rows(case, released, clusters)
    _check_sensitive(case, released, clusters)
    if case.edges is None:
        return
    edges, degrees = released.edges, degrees_of(released.edges, case.node_count)
    assert len({frozenset(edge) for edge in edges.tolist() if edge[0] != edge[1]}) == len(edges)
    assert all(len(set(degrees[members])) == 1 for members in clusters)
