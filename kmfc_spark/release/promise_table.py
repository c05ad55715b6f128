"""The promise beside what was reached, in the words that the summary, the report and a release's README share."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kmfc_spark.release.manifest import Asked, Reached


class PromiseRow(NamedTuple):
    meaning: str
    asked: str
    reached: str
    # The same measure over the people's true values. It is private, and empty where it is not given.
    over_true_values: str = ""


def promise_rows(
    asked: Asked, reached: Reached, true_l: Mapping[str, int] | None = None, true_t: Mapping[str, float] | None = None
) -> Iterator[PromiseRow]:
    """For either format. `true_l` and `true_t` are from the gate's loss."""
    yield PromiseRow("Smallest cluster (k)", f"at least {asked.k}", _number(reached["k"]))
    for name, distinct in reached["l"].items():
        least = f"at least {asked.l_of(name)}"
        true = _number((true_l or {}).get(name))
        yield PromiseRow(f"{name}: fewest different values in a cluster (l)", least, _number(distinct), true)
        if (effective := reached.get("entropy_l", {}).get(name)) is not None:
            yield PromiseRow(f"{name}: the same, counting rare ones less (entropy l)", least, _number(effective))
        if (ratio := reached.get("c", {}).get(name)) is not None:
            yield PromiseRow(f"{name}: commonest value over the rarest ones (c)", f"below {asked.c:g}", _number(ratio))
        distance, true = _number(reached["t"].get(name)), _number((true_t or {}).get(name))
        yield PromiseRow(f"{name}: most that a cluster differs from everyone (t)", _most(asked.t[name]), distance, true)
        if (gain := reached.get("gain", {}).get(name)) is not None:
            meaning = f"{name}: most that a cluster raises a value's share (gain)"
            yield PromiseRow(meaning, _most(asked.max_gain), _number(gain))
    if status := reached.get("link_limit"):
        limit = _most(0.75) if status == "applies" else status
        yield PromiseRow("Most densely linked pair of clusters", limit, _number(reached.get("link_density")))


def _most(limit: float) -> str:
    return "no limit" if limit >= 1 else f"at most {limit:.3g}"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"
