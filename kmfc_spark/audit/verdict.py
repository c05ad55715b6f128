"""What an audit finds. Its lines name columns and counts, never values."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import JsonValue, TypeAdapter
from typing_extensions import TypedDict

from kmfc_spark.release.manifest import Counts, Manifest, Promise, Reached

# Rounding error counts in the release's favour.
TOLERANCE = 1e-9


class Loss(TypedDict, total=False):
    """What the release costs, by column where it is a mapping. It describes the input, and is never published."""

    columns: dict[str, float]
    degree: float
    search: float
    ncp: float
    ncp_by_column: dict[str, float]
    # Sensitive cells that are falsified or, in a later release, out of date.
    edited: float
    edited_cells: dict[str, int]
    true_l: dict[str, int]
    true_t: dict[str, float]
    t_against_input: dict[str, float]
    fewest_real_members: int


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Whether a release keeps its promise. Of malformed tables nothing is measured, and all else is zero or empty."""

    failures: tuple[str, ...]
    reached: Reached = field(default_factory=lambda: Reached(k=0, largest_cluster=0, l={}, t={}))
    counts: Counts = field(default_factory=lambda: Counts(nodes=0, edges=0, clusters=0))
    not_checked: tuple[str, ...] = ()
    # From the gate alone.
    loss: Loss = field(default_factory=lambda: Loss())
    # From `verify_release` alone: the manifest, with the k, l and t that the release was held to.
    manifest: Manifest | None = None

    @property
    def holds(self) -> bool:
        return not self.failures

    def to_json(self) -> dict[str, JsonValue]:
        return {"holds": self.holds, **TypeAdapter(Verdict).dump_python(self, mode="json", exclude={"manifest"})}


class Faults:
    """The number of offenders against each rule."""

    def __init__(self) -> None:
        self._offenders: Counter[str] = Counter()

    def add(self, what: str, offenders: float = 1) -> None:
        if offenders:
            self._offenders[what] += int(offenders)

    def __bool__(self) -> bool:
        return bool(self._offenders)

    def lines(self) -> tuple[str, ...]:
        return tuple(f"{what}: {count:,}" for what, count in sorted(self._offenders.items()))

    def stopped(self) -> Verdict:
        return Verdict(failures=self.lines(), not_checked=("Everything else, because the release is malformed.",))


def not_checked(promise: Promise, saw_input: bool) -> Iterator[str]:
    columns, asked, is_format_1 = promise.columns, promise.asked, promise.format_version == 1
    if columns.edges and asked.structure == "edit":
        yield 'Links: structure = "edit" publishes real edges, so one who knows a person\'s friends can find them.'
    elif columns.edges and not is_format_1:
        yield "That edges were drawn from noisy counts between groups alone (holds by construction)."
    if not saw_input:
        yield from _needs_the_input(promise)
    elif promise.is_later:
        yield "That the count of people with out-of-date rows is right (needs the earlier inputs)."
    yield "That ids and the matching of people to their cluster's nodes are random (holds by construction)."


def _needs_the_input(promise: Promise) -> Iterator[str]:
    columns, asked = promise.columns, promise.asked
    if promise.is_later:
        yield "That the counts of stand-ins, out-of-date rows and people in no row are right (needs the input)."
        yield "That each person's cluster has the same values as before (needs the private state)."
        yield "That the manifest's reference is the first release's distribution (needs that release)."
    else:
        yield "That each node stands for one person of the input (needs the input)."
    if columns.quasi_identifiers:
        yield "That ranges, sets and labels covered their people's true values when written (needs the input)."
    if promise.format_version > 1:
        yield f"That every named value, range and band rests on {asked.k} people or more (needs the input)."
    if columns.lists:
        yield f"That every item of a list has {asked.k} holders, and no list is unusually long (needs the input)."
    if columns.sensitive and not promise.is_later:
        yield "How close the clusters' true sensitive values are, and the limits on edits (need the input)."
    if columns.weights and asked.structure == "edit":
        yield f"That each node's true weights fit {asked.weight_l} nodes of its cluster (needs the input)."
    elif columns.weights and promise.format_version == 1:
        yield f"That each weight was dealt from a pool of {asked.weight_l} distinct ones (needs the input)."
