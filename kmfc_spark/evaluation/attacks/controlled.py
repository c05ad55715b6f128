"""The attacks that are tried both on people and edges in the control's release and on those held out of it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from kmfc_spark.arrays.adjacency import edges_once, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.attacks.control import Experiment
from kmfc_spark.evaluation.attacks.nearest import find_nearest
from kmfc_spark.evaluation.attacks.presence import attack_membership, attack_range_ends
from kmfc_spark.evaluation.attacks.rows import NO_ROW
from kmfc_spark.evaluation.attacks.scene import Records, Scene, Sensitive, set_scene
from kmfc_spark.evaluation.attacks.success import Attempts, against_held_out, exact
from kmfc_spark.evaluation.estimates import EXACT
from kmfc_spark.evaluation.loss import link_shares
from kmfc_spark.report.metrics import Attack

# A forest's memory grows with its classes. Fully grown trees remember their records, which is the attack.
MOST_CLASSES, TREES = 50, 30


def attack_people(experiment: Experiment, random: np.random.Generator) -> dict[str, Attack]:
    if not experiment.aligned.scales:
        return {}
    scene = set_scene(experiment, random)
    before, after = (_singled_out(scene.targets.values, experiment.everybody, side.values) for side in scene.sides)
    tried = [("unique_values", scene.attack("singling out", before, Attempts(after)))]
    if len(experiment.aligned.scales) > 1:
        before, after = (found.halves_agree for found in scene.nearest(slice(None)))
        tried.append(("two_lists", scene.attack("linkability", before, Attempts(after))))
    tried += [*attack_membership(scene), *attack_range_ends(experiment)]
    for column in scene.sensitive:
        tried += _infer(scene, column)
    # An attack that was tried on several columns keeps the one to which the release adds the most.
    return dict(sorted(tried, key=lambda named: named[1]["added"] or 0))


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
        against_held_out("inference", np.ones(len(inside)), Attempts(inside > limit), outside > limit)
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


def _infer(scene: Scene, column: Sensitive) -> Iterator[tuple[str, Attack]]:
    """Three ways to guess a sensitive column from the others."""
    counted = column.true != column.scale.missing
    if not (scene.known and counted[scene.is_inside].any() and counted[~scene.is_inside].any()):
        return
    if not column.bags[:, : min(column.scale.missing, MOST_CLASSES)].nnz:
        return
    nearest = [_read_off_nearest(scene, column, side) for side in scene.sides]
    model = [_predict(scene, column, side) for side in scene.sides]
    # In the input, a person's row is their nearest record.
    rows = [nearest[0], _vote_by_rows(scene, column)]
    for name, (before, after) in {"rows": rows, "nearest": nearest, "model": model}.items():
        attack = scene.attack("inference", before.successes, after, counted)
        attack["column"] = column.scale.name
        yield name, attack


def _read_off_nearest(scene: Scene, column: Sensitive, side: Records) -> Attempts:
    classes = column.scale.classes(side.values[:, column.place])
    has_value = classes != column.scale.missing
    found = find_nearest(scene.targets.points[:, scene.known], side.points[has_value][:, scene.known])
    return Attempts(classes[has_value][found.nodes] == column.true, -found.distances)


def _predict(scene: Scene, column: Sensitive, side: Records) -> Attempts:
    classes = column.scale.classes(side.values[:, column.place])
    usable = classes < min(column.scale.missing, MOST_CLASSES)
    forest = RandomForestClassifier(TREES, random_state=0).fit(side.points[usable][:, scene.known], classes[usable])
    votes = forest.predict_proba(scene.targets.points[:, scene.known])
    return Attempts(forest.classes_[votes.argmax(axis=1)] == column.true, votes.max(axis=1))


def _vote_by_rows(scene: Scene, column: Sensitive) -> Attempts:
    """Each cluster votes for its values, by the odds that it is the target's."""
    weights = np.exp(scene.row_odds - scene.row_odds.max(axis=1, initial=NO_ROW, keepdims=True))
    votes = weights @ column.bags[:, :-1]
    return Attempts(votes.argmax(axis=1) == column.true, votes.max(axis=1) / votes.sum(axis=1).clip(1e-9))
