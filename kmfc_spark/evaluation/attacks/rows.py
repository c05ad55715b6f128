"""Which published rows could be a target's, for an attacker who is not told."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.columns.profile import as_numbers
from kmfc_spark.evaluation.attacks.control import Experiment
from kmfc_spark.evaluation.scales import Scale
from kmfc_spark.input.snapshot import Column
from kmfc_spark.release.manifest import POOLED

# A row loses a factor of e for each this much between the logarithms of its degree and the target's.
_DEGREE_SPREAD = 0.15
# A finite stand-in for the log odds of a row that does not cover the target.
NO_ROW = -1_000.0


def row_odds(experiment: Experiment, targets: Array) -> Array:
    """(targets, clusters): the log odds that a row is a target's own. A narrow one that covers them is likeliest."""
    aligned = experiment.aligned
    firsts = np.unique(aligned.clusters, return_index=True)[1]
    rows, odds = experiment.nodes.take(firsts), np.zeros((len(targets), len(firsts)), np.float32)
    for place in aligned.places("quasi-identifier"):
        scale = aligned.scales[place]
        values, places, counts = np.unique(targets[:, place], return_inverse=True, return_counts=True)
        covered = covers(rows, scale, aligned.source.graph.profile.listed[scale.position].column, values)
        breadth = np.average(covered, axis=0, weights=counts).clip(1 / len(targets))
        odds += np.where(covered, -np.log(breadth), -np.inf).astype(np.float32)[places]
    for place in aligned.places("degree"):
        degrees = aligned.release.graph.degrees[firsts]
        odds -= (
            abs(np.log1p(targets[:, [place]], dtype=np.float32) - np.log1p(degrees, dtype=np.float32)) / _DEGREE_SPREAD
        )
    return odds


def range_ends(nodes: pa.Table, scale: Scale) -> tuple[Array, Array]:
    """NaN where a range is open."""
    return as_numbers(nodes[f"{scale.name}_min"]), as_numbers(nodes[f"{scale.name}_max"])


def covers(rows: pa.Table, scale: Scale, column: Column, values: Array) -> Array:
    """(values, rows): whether a row's range, set or label allows a plain value."""
    if scale.ordered:
        lows, highs = range_ends(rows, scale)
        return ~((values[:, None] < lows) | (values[:, None] > highs))
    cells = rows[scale.name].combine_chunks()
    texts = scale.texts.take(pa.array(np.nan_to_num(values).astype(np.int64), mask=np.isnan(values))).to_pylist()
    if column.hierarchy:
        root = next(iter(column.hierarchy.values()))[-1]
        labels = cells.dictionary_encode(null_encoding="encode")
        paths = [(None, root) if text is None else column.hierarchy[text] for text in texts]
        names = labels.dictionary.to_pylist()
        return np.array([[name in path for name in names] for path in paths])[:, np.asarray(labels.indices)]
    members, owners = cells.flatten(), np.asarray(pc.list_parent_indices(cells))
    places = np.asarray(pc.index_in(members, pa.array(texts, pa.string())).fill_null(-1))
    covered = np.zeros((len(values), len(rows)), bool)
    covered[places[places >= 0], owners[places >= 0]] = True
    covered[:, owners[np.asarray(pc.equal(members, POOLED).fill_null(False))]] = True
    return covered
