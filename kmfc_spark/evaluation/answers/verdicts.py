"""Whether a gap between the input and the release would change a conclusion."""

import math

from kmfc_spark.evaluation.estimates import EXACT, Estimate, side_by_side
from kmfc_spark.report.metrics import Answer, Verdict

# Up to this many tolerances, the direction and the rough size of a finding still come out right.
_ROUGHLY = 3


def judge(gap: float, tolerance: float) -> Verdict:
    return "holds" if gap <= tolerance else "roughly" if gap <= _ROUGHLY * tolerance else "misleads"


def answer(source: Estimate, release: Estimate, *, share: float = 0, least: float = 0, method: str = EXACT) -> Answer:
    """The tolerance is a `share` of the input's figure, and at `least` so much. Two standard errors are forgiven."""
    verdict: Verdict | None = None
    if source.value is not None and release.value is None:
        verdict = "misleads"
    elif source.value is not None and release.value is not None:
        gap = abs(release.value - source.value) - 2 * math.hypot(source.error or 0, release.error or 0)
        verdict = judge(gap, max(share * abs(source.value), least))
    return Answer(**side_by_side(source, release, method), verdict=verdict)
