"""The report's last part: how the searches went."""

from collections.abc import Iterator
from typing import NamedTuple

from kmfc_spark.report.charts import BLUE, Chart, axis, figure, ranking
from kmfc_spark.report.words import percent
from kmfc_spark.storage.record import Record


class _Search(NamedTuple):
    title: str
    unit: str
    meaning: str


_SEARCHES = {
    "partition": _Search(
        "Fuzzy c-means over all people", "iteration", "Distance of people from their blocks' centres."
    ),
    "wolves": _Search("Grey wolves on the prices", "iteration", "Loss of a sample under the best prices found."),
    "fcm": _Search("Fuzzy c-means", "iteration", "Distance of people from their centres as the clusters form."),
    "annealing": _Search(
        "Annealing", "stage", "Cost of the clusters as members are exchanged. An early rise is normal."
    ),
    "edits": _Search("Grey wolves on the edits", "iteration", "Cost of the best edits of sensitive values found."),
}


def what_wolves_gained(record: Record) -> Iterator[str]:
    packs = record["figures"].get("wolves") or {}
    if pack := packs.get("prices"):
        where = "For everyone" if pack["on_everyone"] else f"On their sample of {pack['sampled_people']:,} people"
        yield (
            f"{pack['wolves']} grey wolves searched the columns' prices for {pack['iterations']} iterations. "
            f"{where} they lowered the loss by {percent(pack['gain'])}."
        )
    if pack := packs.get("edits"):
        yield (
            f"{pack['wolves']} grey wolves searched the edits of {pack['clusters']:,} clusters, and lowered their cost "
            f"by {percent(pack['gain'])} from the greedy choice."
        )
    if not any(packs.values()):
        yield "No pack of grey wolves had to search in this run."


def progress_charts(record: Record) -> Iterator[Chart]:
    for name, search in _SEARCHES.items():
        if costs := record["figures"].get("convergence", {}).get(name):
            line = figure(
                [{"mode": "lines+markers", "y": costs, "marker": {"color": BLUE, "size": 4}}],
                axis(search.unit),
                axis("cost"),
            )
            advice = "Lower is better, and a flat end means that the search had settled."
            yield Chart(search.title, f"{search.meaning} {advice}", line)
    yield Chart(
        "Time by step",
        "Seconds on the clock, in running order, until the release was verified. Spark works lazily, so a step can "
        "include work that the one before it set up.",
        ranking(record["seconds"], axis("seconds")),
    )
