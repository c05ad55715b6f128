"""Attacks that say whether a person is in the data. A success is a "yes", which is wrong for those held out."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import cross_val_predict

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.attacks.control import Experiment
from kmfc_spark.evaluation.attacks.rows import NO_ROW, range_ends
from kmfc_spark.evaluation.attacks.scene import Scene
from kmfc_spark.evaluation.attacks.success import Attempts, against_held_out
from kmfc_spark.report.metrics import Attack

# Rows hold their members' true sensitive values, so knowing those always helps, and presence is all that is left to
# learn. The first page states this attack's success in any case, and warns once it is right three times in four.
MOST_ADDED_IF_INFORMED = 0.5


def attack_membership(scene: Scene) -> Iterator[tuple[str, Attack]]:
    odds = scene.row_odds
    row_clues = [odds.max(axis=1), np.isfinite(odds).sum(axis=1)]
    if scene.known:
        before, after = scene.nearest(scene.known)
        yield "membership", _learned(scene, [before.distances], [after.distances, *row_clues])
    if scene.sensitive:
        before, after = scene.nearest(slice(None))
        fitting = np.logical_and.reduce([column.bags[:, column.true].T.toarray() > 0 for column in scene.sensitive])
        clues = [after.distances, np.where(fitting, odds, -np.inf).max(axis=1), *row_clues]
        attack = _learned(scene, [before.distances], clues)
        attack["alarming"] &= (attack["added"] or 0) > MOST_ADDED_IF_INFORMED
        yield "informed_membership", attack


def attack_range_ends(experiment: Experiment) -> Iterator[tuple[str, Attack]]:
    """Once for each column that is published in ranges."""
    for place in experiment.aligned.places("quasi-identifier"):
        scale = experiment.aligned.scales[place]
        if scale.ordered:
            inside, outside = experiment.inside[:, place], experiment.outside[:, place]
            ends = np.concatenate(range_ends(experiment.nodes, scale))
            attack = against_held_out(
                "inference", ~np.isnan(inside), Attempts(np.isin(inside, ends)), np.isin(outside, ends)
            )
            attack["column"] = scale.name
            yield "range_ends", attack


def _learned(scene: Scene, source_clues: list[Array], release_clues: list[Array]) -> Attack:
    """A model weighs the clues. It learns from other targets, about whom the attacker is told the truth."""

    def chances(clues: list[Array]) -> Array:
        # Small, as it has a handful of clues and may have few targets.
        model = HistGradientBoostingClassifier(max_iter=40, max_depth=3, min_samples_leaf=10, random_state=0)
        features = np.column_stack(clues).clip(NO_ROW)
        return np.asarray(cross_val_predict(model, features, scene.is_inside, cv=3, method="predict_proba")[:, 1])

    before, after = chances(source_clues), chances(release_clues)
    attack = scene.attack("inference", before > 0.5, Attempts(after > 0.5))
    attack["worst_off"] = Attempts(scene.is_inside, after).worst_off()
    return attack
