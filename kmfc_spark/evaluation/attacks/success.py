"""How often an attack succeeds, beside its control, and whether that is alarming."""

import math
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.evaluation.estimates import Estimate, sample_mean, side_by_side
from kmfc_spark.report.metrics import Attack, Test

# Chance alone beats a limit now and then. An attack counts as above it beyond this many standard errors.
ERRORS_ALLOWED = 3
# Being in a row of six adds up to a sixth to any guess at one's own values, so an alarm starts above that.
MOST_ADDED = 0.2
WORST_OFF = 0.1
ON_THE_CONTROL = "On the control's release."


class Attempts(NamedTuple):
    """By target: the chance of success, and what ranks the targets, with the most exposed highest."""

    successes: Array
    exposure: Array | None = None

    def worst_off(self) -> float | None:
        if self.exposure is None:
            return None
        return float(self.successes[self.exposure >= np.quantile(self.exposure, 1 - WORST_OFF)].mean())


def against_held_out(test: Test, source: Array, inside: Attempts, outside: Array) -> Attack:
    """`source` and `inside` are for those who were anonymized: against the input, and against its release."""
    added = float(inside.successes.mean() - outside.mean())
    # Pooled, since a handful of failures alone would have no spread at all.
    error = float(np.append(inside.successes, outside).std()) * math.sqrt(1 / len(inside.successes) + 1 / len(outside))
    return Attack(
        **side_by_side(sample_mean(source), sample_mean(inside.successes), ON_THE_CONTROL),
        test=test,
        targets=len(inside.successes),
        control=float(outside.mean()),
        added=added,
        added_error=error,
        worst_off=inside.worst_off(),
        # One error of margin, or a default release with few targets would raise the alarm every few runs.
        alarming=added > max(MOST_ADDED + error, ERRORS_ALLOWED * error),
    )


def against_blind_guess(
    test: Test, source: Array, found: Attempts, blind: float, k: int, population: int, method: str
) -> Attack:
    """For an attack that looks for a node. One who is held out has none, so the control is a guess in the cluster."""
    release, targets = sample_mean(found.successes, population), len(found.successes)
    success = float(found.successes.mean())
    return Attack(
        **side_by_side(sample_mean(source, population), release, method),
        test=test,
        targets=targets,
        control=blind,
        added=success - blind,
        added_error=release.error,
        worst_off=found.worst_off(),
        alarming=success > 1 / k + ERRORS_ALLOWED * math.sqrt(1 / k * (1 - 1 / k) / targets),
    )


def exact(test: Test, source: float, release: float, control: float | None, targets: int, method: str) -> Attack:
    """For an attack whose alarms are raised elsewhere."""
    return Attack(
        **side_by_side(Estimate(source), Estimate(release), method),
        test=test,
        targets=targets,
        control=control,
        added=None if control is None else release - control,
        added_error=None if control is None else 0.0,
        worst_off=None,
        alarming=False,
    )
