"""The targets of the controlled attacks, and what the attacker sees of the control's input and of its release."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.attacks.control import Experiment
from kmfc_spark.evaluation.attacks.nearest import Nearest, as_points, find_nearest
from kmfc_spark.evaluation.attacks.rows import row_odds
from kmfc_spark.evaluation.attacks.success import Attempts, against_held_out
from kmfc_spark.evaluation.scales import Scale, in_bands
from kmfc_spark.report.metrics import Attack, Test

# Of each kind. Every target is compared with every node, and this many give an error under two points.
MOST_TARGETS = 1_500
# Each sensitive column costs two forests.
MOST_SENSITIVE = 4


class Records(NamedTuple):
    """(records, scales), in random order."""

    values: Array
    points: Array


class Sensitive(NamedTuple):
    place: int
    scale: Scale  # in the release's bands
    true: Array  # by target: their class
    bags: csr_matrix  # (clusters, classes): how many nodes have each


class Scene(NamedTuple):
    """The first half of the targets is in the release, and the second was held out."""

    targets: Records
    source: Records
    release: Records
    known: list[int]  # the places of the columns that are not sensitive
    sensitive: list[Sensitive]
    row_odds: Array  # (targets, clusters)

    @property
    def sides(self) -> tuple[Records, Records]:
        return self.source, self.release

    @property
    def is_inside(self) -> Array:
        return np.arange(len(self.targets.values)) < len(self.targets.values) // 2

    def nearest(self, places: list[int] | slice) -> list[Nearest]:
        """By these columns, on each side."""
        return [find_nearest(self.targets.points[:, places], side.points[:, places]) for side in self.sides]

    def attack(self, test: Test, source: Array, release: Attempts, counted: Array | bool = True) -> Attack:
        """From the successes, by target, against each side."""
        inside, outside = self.is_inside & counted, ~self.is_inside & counted
        found = Attempts(release.successes[inside], None if release.exposure is None else release.exposure[inside])
        return against_held_out(test, source[inside], found, release.successes[outside])


def set_scene(experiment: Experiment, random: np.random.Generator) -> Scene:
    aligned, count = experiment.aligned, min(len(experiment.outside), MOST_TARGETS)
    published = np.column_stack(list(aligned.release.columns(range(len(aligned.scales)))))
    targets = np.concatenate([random.permutation(side)[:count] for side in (experiment.inside, experiment.outside)])

    def records(values: Array) -> Records:
        return Records(values, as_points(values, aligned.scales, experiment.everybody))

    def sensitive(place: int) -> Sensitive:
        scale = in_bands(aligned.scales[place], aligned.shares)
        cells = np.ones(len(published), np.float32), (aligned.clusters, scale.classes(published[:, place]))
        bags = csr_matrix(cells, (aligned.clusters.max() + 1, scale.missing + 1))
        return Sensitive(place, scale, scale.classes(targets[:, place]), bags)

    return Scene(
        targets=records(targets),
        source=records(random.permutation(experiment.inside)),
        release=records(random.permutation(published)),
        known=aligned.places("quasi-identifier", "synthetic", "degree"),
        sensitive=[sensitive(place) for place in aligned.places("sensitive")[:MOST_SENSITIVE]],
        row_odds=row_odds(experiment, targets),
    )
