"""Least squares of each sensitive column on the others, from sums that the shards add up."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64Matrix
from kmfc_spark.evaluation.alignment import Aligned
from kmfc_spark.evaluation.answers.verdicts import judge
from kmfc_spark.evaluation.scales import Scale
from kmfc_spark.report.metrics import Coefficient, Regression

# A table that a paper would print: this many columns, with a few categories each against the rest.
MOST_PREDICTORS, MOST_CATEGORIES, MOST_OUTCOMES = 12, 3, 20
# An effect is clear beyond this many standard errors, and shown beyond the usual two. With the gap between them,
# a second sample would seldom lose a clear effect or make one up.
CLEAR, SHOWN = 4, 2
# The share of conclusions that may differ.
TOLERANCE = 0.1


class Term(NamedTuple):
    """A category's indicator, or a number less `centre` and over `spread`."""

    name: str
    place: int
    category: int | None = None
    centre: float = 0.0
    spread: float = 1.0


class _Fit(NamedTuple):
    coefficients: Array
    errors: Array

    @property
    def scores(self) -> Array:
        return np.divide(self.coefficients, self.errors, out=np.zeros(len(self.errors)), where=self.errors > 0)


def regressions(aligned: Aligned) -> dict[str, Regression]:
    places = aligned.places("sensitive")[:MOST_OUTCOMES]
    others = [*aligned.places("quasi-identifier", "synthetic")[:MOST_PREDICTORS], *aligned.places("degree")]
    if not (places and others):
        return {}
    columns = zip([*places, *others], aligned.source.columns([*places, *others]), strict=True)
    terms = [terms_of(aligned.scales[place], place, values) for place, values in columns]
    outcomes = [own[0] for own in terms[: len(places)] if own]
    predictors = [term for own in terms[len(places) :] for term in own]
    count = partial(_products, aligned.scales, predictors, outcomes)
    source, release = (np.sum(side.values.collect(count), axis=0) for side in aligned.sides) if outcomes else ([], [])
    return {
        aligned.scales[outcome.place].name: _compare(outcome, predictors, _fit(before), _fit(after))
        for outcome, before, after in zip(outcomes, source, release, strict=True)
    }


def terms_of(scale: Scale, place: int, values: Array) -> list[Term]:
    """The commonest category is left out, to be what the others are compared with."""
    if not scale.ordered:
        categories = range(1, min(scale.missing, MOST_CATEGORIES + 1))
        return [Term(f"{scale.name} = {scale.label(category)}", place, category) for category in categories]
    known = _numbers(scale, values)[~np.isnan(values)]
    with np.errstate(over="ignore", invalid="ignore"):
        centre, spread = (float(known.mean()), float(known.std())) if len(known) else (0.0, 0.0)
    name = f"log of the {scale.name}" if scale.role == "degree" else scale.name
    return [Term(name, place, None, centre, spread)] if 0 < spread < np.inf else []


def _numbers(scale: Scale, values: Array) -> Array:
    return np.log1p(values) if scale.role == "degree" else values


def _term_values(scale: Scale, term: Term, values: Array) -> Array:
    """A missing number counts as the mean."""
    if term.category is not None:
        return (scale.classes(values) == term.category).astype(float)
    return np.nan_to_num((_numbers(scale, values) - term.centre) / term.spread)


def _products(
    scales: list[Scale], predictors: list[Term], outcomes: list[Term], _: int, values: Array
) -> list[Float64Matrix]:
    """For each outcome, the products of a constant, the predictors and itself, over those for whom it is known."""

    def column(term: Term) -> Array:
        return _term_values(scales[term.place], term, values[:, term.place])

    design = np.column_stack([np.ones(len(values)), *map(column, predictors)])
    known = (np.column_stack((design, column(outcome)))[~np.isnan(values[:, outcome.place])] for outcome in outcomes)
    return [rows.T @ rows for rows in known]


def _fit(products: Array) -> _Fit:
    # Sums of products carry rounding of about 1e-16 a row, which must not pass for a direction of the data.
    inverse = np.linalg.pinv(products[:-1, :-1], 1e-10, hermitian=True)
    coefficients = inverse @ products[:-1, -1]
    freedom = max(products[0, 0] - round(np.trace(inverse @ products[:-1, :-1])), 1)
    variance = max(products[-1, -1] - coefficients @ products[:-1, -1], 0) / freedom
    return _Fit(coefficients[1:], np.sqrt(variance * np.diag(inverse).clip(0))[1:])


def _compare(outcome: Term, predictors: list[Term], source: _Fit, release: _Fit) -> Regression:
    def shown_in(scores: Array, by: Array) -> Array:
        return np.asarray(np.sign(by) * scores >= SHOWN)

    is_clear = abs(source.scores) >= CLEAR
    clear, kept = int(is_clear.sum()), int((is_clear & shown_in(release.scores, source.scores)).sum())
    false = int(((abs(release.scores) >= CLEAR) & ~shown_in(source.scores, release.scores)).sum())
    figures = np.column_stack((source.coefficients, release.coefficients, source.errors, release.errors)).tolist()
    coefficients = [
        Coefficient(term=term.name, source=before, release=after, source_error=error, release_error=other_error)
        for term, (before, after, error, other_error) in zip(predictors, figures, strict=True)
    ]
    verdict = judge((clear - kept + false) / max(clear + false, 1), TOLERANCE)
    return Regression(
        outcome=outcome.name, coefficients=coefficients, clear=clear, kept=kept, false=false, verdict=verdict
    )
