"""What made-up lists keep and show: `python -m benchmarks.lists DATA [--ratings PAIRS.csv]`. It needs no JVM.

DATA holds deezer-ro. PAIRS.csv has a person and an item in its first two columns.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array
from scipy.stats import mannwhitneyu

from benchmarks.cases import load_case
from benchmarks.in_memory import make_case, release

HELD_OUT, RECOMMENDED, MOST_JUDGED = 0.2, 10, 3000


def matrix(lists, items):
    """(people, items) of zeros and ones."""
    cells = np.asarray(pc.list_parent_indices(lists)), np.asarray(pc.index_in(lists.flatten(), items))
    return csr_array((np.ones(len(cells[0]), np.float32), cells), (len(lists), len(items))).sign()


def published(case, name, key):
    made = release(case, key)
    return made.nodes[f"{name}_synthetic"].combine_chunks(), made.edges


def overlap(held, edges):
    """The mean Jaccard index of linked people's lists."""
    both, lengths = held[edges[:, 0]].multiply(held[edges[:, 1]]).sum(axis=1), held.sum(axis=1)
    return (both / np.maximum(lengths[edges].sum(axis=1) - both, 1)).mean()


def correlation_error(true, made):
    common = np.argsort(-true.sum(axis=0))[:30]
    one, other = (np.corrcoef(side[:, common].toarray().T) for side in (true, made))
    return np.abs(one - other)[np.triu_indices(len(common), 1)].mean()


def nearest(known, made):
    """For each known list, the largest Jaccard index with a made-up one."""
    found, lengths = [], made.sum(axis=1)
    for start in range(0, known.shape[0], 500):
        own = known[start : start + 500]
        both = (made @ own.toarray().T).T
        found.append((both / np.maximum(own.sum(axis=1)[:, None] + lengths - both, 1)).max(axis=1))
    return np.concatenate(found)


def membership_auc(lists, edges, key, random):
    """How well closeness to a published list tells members from people who were held out."""
    inside, items = random.random(len(lists)) >= HELD_OUT, lists.flatten().unique()
    edges = None if edges is None else (np.cumsum(inside) - 1)[edges[inside[edges].all(axis=1)]]
    made, _ = published(make_case(int(inside.sum()), edges, synthetic={"items": lists.filter(inside)}), "items", key)
    true, made = matrix(lists, items), matrix(made, items)
    members, others = (
        nearest(true[random.permutation(np.flatnonzero(side))[:MOST_JUDGED]], made) for side in (inside, ~inside)
    )
    return mannwhitneyu(members, others).statistic / len(members) / len(others)


def recall(scores, known, hidden):
    best = np.argsort(-np.where(known, -np.inf, scores), axis=1, kind="stable")[:, :RECOMMENDED]
    return (np.take_along_axis(hidden, best, axis=1).sum(axis=1) / np.minimum(hidden.sum(axis=1), RECOMMENDED)).mean()


def item_based(training, known):
    """Each item's summed cosine with the known ones."""
    scaled = training.multiply(1 / np.sqrt(np.maximum(training.sum(axis=0), 1))).tocsr()
    return (scaled.T @ (scaled @ known.T.astype(np.float32))).T


def recalls(lists, key, random):
    """By popularity, trained on the input, and trained on the release; for people who are in neither."""
    inside, items = random.random(len(lists)) >= HELD_OUT, lists.flatten().unique()
    made, _ = published(make_case(int(inside.sum()), synthetic={"items": lists.filter(inside)}), "items", key)
    true = matrix(lists, items)
    training, judged = true[np.flatnonzero(inside)], true[np.flatnonzero(~inside)[:MOST_JUDGED]].toarray() > 0
    hidden = judged & (random.random(judged.shape) < HELD_OUT)
    usable = hidden.any(axis=1) & (judged & ~hidden).any(axis=1)
    known, hidden = (judged & ~hidden)[usable], hidden[usable]
    scores = training.sum(axis=0), item_based(training, known), item_based(matrix(made, items), known)
    return [recall(own, known, hidden) for own in scores]


def report_table(title, lists, runs):
    popular, true, made = np.mean(
        [recalls(lists, bytes([run]), np.random.default_rng(run)) for run in range(runs)], axis=0
    )
    print(
        f"{title}: recall of {RECOMMENDED} by popularity {popular:.3f}, from the input {true:.3f}, "
        f"from the release {made:.3f}, which keeps {(made - popular) / (true - popular):.0%} of the gap"
    )


def report_deezer(data):
    case, started = load_case(data / "deezer-ro/job.toml"), time.process_time()
    lists = case.columns["genres"]
    made, edges = published(case, "genres", b"key")
    print(f"deezer-ro: {time.process_time() - started:.1f} CPU seconds")
    true, made = (matrix(side, lists.flatten().unique()) for side in (lists, made))
    print(f"  worst share {100 * np.abs(true.mean(axis=0) - made.mean(axis=0)).max():.2f} points off")
    print(f"  correlations of the 30 commonest {correlation_error(true, made):.4f} off on average")
    print(f"  friends' overlap {overlap(true, case.edges):.4f} in the input, {overlap(made, edges):.4f} in the release")
    print(f"  membership AUC {membership_auc(lists, case.edges, b'key', np.random.default_rng(0)):.3f}")
    report_table("  as a table", lists, 1)


def report_ratings(path, runs=5):
    pairs = pd.read_csv(path, dtype=str)
    lists = pa.array(pairs.groupby(pairs.columns[0])[pairs.columns[1]].agg(list))
    report_table(path.name, lists, runs)
    aucs = [membership_auc(lists, None, bytes([run]), np.random.default_rng(run)) for run in range(runs)]
    print(f"  membership AUC {np.mean(aucs):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--ratings", type=Path)
    options = parser.parse_args()
    report_deezer(options.data)
    if options.ratings:
        report_ratings(options.ratings)


if __name__ == "__main__":
    main()
