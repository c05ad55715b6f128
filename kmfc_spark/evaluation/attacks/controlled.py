"""The attacks that are tried both on people and edges in the control's release and on those held out of it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import cross_val_predict

from kmfc_spark.arrays.adjacency import edges_once, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.attacks.control import Experiment
from kmfc_spark.evaluation.attacks.nearest import as_points, find_nearest
from kmfc_spark.evaluation.attacks.rows import range_ends, row_odds
from kmfc_spark.evaluation.attacks.success import Attempts, against_held_out, exact
from kmfc_spark.evaluation.estimates import EXACT
from kmfc_spark.evaluation.loss import link_shares
from kmfc_spark.evaluation.scales import Scale, in_bands
from kmfc_spark.report.metrics import Attack, Test

# Of each kind. Every target is compared with every node, and this many give an error under two points.
MOST_TARGETS = 1_500
# Each sensitive column costs two forests, and a forest's memory grows with its classes.
MOST_SENSITIVE, MOST_CLASSES, TREES = 4, 50, 30
# Stands for the log odds of a row that does not cover the target.
_NO_ROW = -1_000.0
_METHOD = "On the control's release."


class _View(NamedTuple):
    """The records that an attacker gets to see, in random order: the input's, or the release's."""

    values: Array
    points: Array


class _Scene(NamedTuple):
    """The first half of the targets is in the release, and the second was held out."""

    targets: _View
    source: _View
    release: _View

    @property
    def is_inside(self) -> Array:
        return np.arange(len(self.targets.values)) < len(self.targets.values) // 2

    def attack(self, test: Test, source: Array, release: Attempts, counted: Array | bool = True) -> Attack:
        inside, outside = self.is_inside & counted, ~self.is_inside & counted
        found = Attempts(release.successes[inside], None if release.exposure is None else release.exposure[inside])
        return against_held_out(test, source[inside], found, release.successes[outside], _METHOD)


def attack_people(experiment: Experiment, random: np.random.Generator) -> dict[str, Attack]:
    aligned, count = experiment.aligned, min(len(experiment.outside), MOST_TARGETS)
    if not aligned.scales:
        return {}
    everybody = np.concatenate((experiment.inside, experiment.outside))

    def view(values: Array) -> _View:
        return _View(values, as_points(values, aligned.scales, everybody))

    published = np.column_stack(list(aligned.release.columns(range(len(aligned.scales)))))
    targets = np.concatenate([random.permutation(side)[:count] for side in (experiment.inside, experiment.outside)])
    scene = _Scene(view(targets), view(random.permutation(experiment.inside)), view(random.permutation(published)))
    before, after = (find_nearest(scene.targets.points, side.points) for side in (scene.source, scene.release))
    odds = row_odds(experiment, targets)

    alone = (_singled_out(targets, everybody, side.values) for side in (scene.source, scene.release))
    attacks = {"unique_values": scene.attack("singling out", next(alone), Attempts(next(alone)))}
    if len(aligned.scales) > 1:
        attacks["two_lists"] = scene.attack("linkability", before.halves_agree, Attempts(after.halves_agree))
    clues = [after.distances, odds.max(axis=1), np.isfinite(odds).sum(axis=1)]
    tried = list(attack_range_ends(experiment))
    known = aligned.places("quasi-identifier", "synthetic", "degree")
    for place in aligned.places("sensitive")[:MOST_SENSITIVE]:
        scale = in_bands(aligned.scales[place], aligned.shares)
        bags = _bags(aligned.clusters, scale.classes(published[:, place]), scale)
        clues.append(np.where(bags[:, scale.classes(targets[:, place])].T.toarray() > 0, odds, -np.inf).max(axis=1))
        if known:
            tried += _infer(
                scene, scale, place, known, np.exp(odds - odds.max(axis=1, initial=_NO_ROW)[:, None]) @ bags
            )
    attacks["membership"] = _membership(scene, [before.distances], clues)
    # Each attack is reported on the column where the release adds the most.
    return attacks | dict(sorted(tried, key=lambda named: named[1]["added"] or 0))


def attack_range_ends(experiment: Experiment) -> Iterator[tuple[str, Attack]]:
    for place in experiment.aligned.places("quasi-identifier"):
        scale = experiment.aligned.scales[place]
        if scale.ordered:
            inside, outside = experiment.inside[:, place], experiment.outside[:, place]
            ends = np.concatenate(range_ends(experiment.nodes, scale))
            found = Attempts(np.isin(inside, ends))
            attack = against_held_out("inference", ~np.isnan(inside), found, np.isin(outside, ends), _METHOD)
            attack["column"] = scale.name
            yield "range_ends", attack


def attack_links(inferable: float, edge_count: int, experiment: Experiment | None) -> dict[str, Attack]:
    """`inferable` is the share of real edges between clusters that the release itself shows over half linked."""
    # The input publishes every edge outright.
    link = exact("inference", 1.0, inferable, None, edge_count, EXACT)
    if experiment is None or not (len(experiment.edges_inside) and len(experiment.edges_outside)):
        return {"link": link}
    aligned = experiment.aligned
    published = undirected_keys(edges_once(aligned.release.links_of(np.arange(len(aligned.clusters))).rows)[0])
    inside, outside = (
        link_shares(aligned.clusters, published, undirected_keys(aligned.counterparts[edges]))
        for edges in (experiment.edges_inside, experiment.edges_outside)
    )
    dense, linked = (
        against_held_out("inference", np.ones(len(inside)), Attempts(inside > limit), outside > limit, _METHOD)
        for limit in (0.5, 0)
    )
    link["control"], link["added"], link["added_error"] = dense["control"], dense["added"], dense["added_error"]
    link["alarming"], link["method"] = dense["alarming"], "Exact. The control, and what is added, are the control's."
    return {"link": link, "any_link": linked}


def _singled_out(targets: Array, everybody: Array, seen: Array) -> Array:
    """Whether "has exactly these values", copied from a record that is unique, fits the target and nobody else."""

    def unique_rows(values: Array) -> Array:
        hashes, counts = np.unique(hashed(values), return_counts=True)
        return hashes[counts == 1]

    def hashed(values: Array) -> Array:
        return np.asarray(pd.util.hash_pandas_object(pd.DataFrame(np.nan_to_num(values, nan=np.inf)), index=False))

    return np.isin(hashed(targets), np.intersect1d(unique_rows(everybody), unique_rows(seen)))


def _bags(clusters: Array, classes: Array, scale: Scale) -> csr_matrix:
    """(clusters, classes): how many nodes have each."""
    return csr_matrix((np.ones(len(classes), np.float32), (clusters, classes)), (clusters.max() + 1, scale.missing + 1))


def _infer(scene: _Scene, scale: Scale, place: int, known: list[int], row_votes: Array) -> list[tuple[str, Attack]]:
    """Three ways to guess a sensitive column from the `known` ones. `row_votes` is (targets, classes)."""
    true, targets = scale.classes(scene.targets.values[:, place]), scene.targets.points[:, known]
    counted, nearest, model = true != scale.missing, [], []
    for side in (scene.source, scene.release):
        classes = scale.classes(side.values[:, place])
        usable = classes < min(scale.missing, MOST_CLASSES)
        if not (usable.any() and counted[scene.is_inside].any() and counted[~scene.is_inside].any()):
            return []
        points = side.points[:, known]
        found = find_nearest(targets, points[classes != scale.missing])
        nearest.append(Attempts(classes[classes != scale.missing][found.nodes] == true, -found.distances))
        forest = RandomForestClassifier(TREES, random_state=0).fit(points[usable], classes[usable])
        votes = forest.predict_proba(targets)
        model.append(Attempts(forest.classes_[votes.argmax(axis=1)] == true, votes.max(axis=1)))
    votes = row_votes[:, :-1]
    rows = Attempts(votes.argmax(axis=1) == true, votes.max(axis=1) / votes.sum(axis=1).clip(1e-9))
    # In the input, a person's row is their nearest record.
    ways = {"rows": [nearest[0], rows], "nearest": nearest, "model": model}
    attacks = [
        (name, scene.attack("inference", before.successes, after, counted)) for name, (before, after) in ways.items()
    ]
    for _, attack in attacks:
        attack["column"] = scale.name
    return attacks


def _membership(scene: _Scene, source_clues: list[Array], release_clues: list[Array]) -> Attack:
    """A model says who is in the data. It learns from other targets, about whom the attacker is told the truth."""

    def chances(clues: list[Array]) -> Array:
        model = HistGradientBoostingClassifier(max_iter=40, max_depth=3, min_samples_leaf=10, random_state=0)
        features = np.column_stack(clues).clip(_NO_ROW)
        return np.asarray(cross_val_predict(model, features, scene.is_inside, cv=3, method="predict_proba")[:, 1])

    before, after = chances(source_clues), chances(release_clues)
    attack = scene.attack("inference", before > 0.5, Attempts(after > 0.5))
    attack["worst_off"] = Attempts(scene.is_inside, after).worst_off()
    return attack
