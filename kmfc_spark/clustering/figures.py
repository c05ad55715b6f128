"""What a search tells the summary and the report about itself, as JSON."""

from typing import TypedDict

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.clustering.cluster_block import Curves
from kmfc_spark.clustering.plan import Plan
from kmfc_spark.clustering.prices import StoredPrices
from kmfc_spark.clustering.wolves import edit_pack
from kmfc_spark.clustering.wolves.contest import Contest
from kmfc_spark.columns.domains import Columns


class Losses(TypedDict):
    """As the verifier defines them, but before ranges are rounded and before degrees are made to add up."""

    columns: dict[str, float]
    degree: float
    search: float


class PricePackFigures(TypedDict):
    wolves: int
    iterations: int
    sampled_people: int
    # The goal under the fixed prices and those used, and the share by which it fell: for everyone, or on the sample.
    on_everyone: bool
    fixed_loss: float
    best_loss: float
    gain: float
    prices: StoredPrices


class EditPackFigures(TypedDict):
    wolves: int
    iterations: int  # at most
    clusters: int  # in which the greedy wolf was not known to be the best
    gain: float  # the share by which Eq. 7's loss fell below the greedy wolves'


class WolfFigures(TypedDict):
    """None for a pack that did not run."""

    prices: PricePackFigures | None
    edits: EditPackFigures | None


class SearchFigures(TypedDict):
    loss: Losses
    # Costs over time: "partition" (map-reduce FCM), "wolves" (the pack over prices), "fcm", "annealing" and "edits".
    convergence: dict[str, list[float]]
    wolves: WolfFigures


def losses_of(by_term: Array, columns: Columns, plan: Plan) -> Losses:
    *searched, degree = by_term.tolist()
    by_name = dict.fromkeys((domain.name for domain in columns.quasi_identifiers), 0.0)
    by_name.update(zip(plan.scales.names, searched, strict=True))
    terms = len(by_name) + bool(plan.goal.counts[-1])
    return Losses(columns=by_name, degree=degree, search=float(np.sqrt(np.square(by_term).sum() / max(terms, 1))))


def _fall(before: float, after: float) -> float:
    return float(1 - after / before) if before else 0.0


def search_figures(
    loss: Losses,
    partition: list[float],
    curves: Curves,
    contest: Contest | None,
    edit_hunts: int,
    prices: StoredPrices,
) -> SearchFigures:
    wolves = WolfFigures(prices=None, edits=None)
    if contest is not None:
        wolves["prices"] = PricePackFigures(
            wolves=contest.found.size.wolves,
            iterations=contest.found.size.iterations,
            sampled_people=int(contest.found.size.people),
            on_everyone=contest.on_everyone,
            fixed_loss=contest.fixed_score,
            best_loss=contest.winning_score,
            gain=_fall(contest.fixed_score, contest.winning_score),
            prices=prices,
        )
    if edit_hunts:
        gain = _fall(curves.edits[0], curves.edits[-1])
        wolves["edits"] = EditPackFigures(
            wolves=edit_pack.WOLVES, iterations=edit_pack.ITERATIONS, clusters=edit_hunts, gain=gain
        )
    convergence = {
        "partition": partition,
        "wolves": contest.found.scores if contest else [],
        "fcm": curves.fcm.tolist(),
        "annealing": curves.annealing.tolist(),
        "edits": curves.edits.tolist() if edit_hunts else [],
    }
    return SearchFigures(loss=loss, convergence=convergence, wolves=wolves)
