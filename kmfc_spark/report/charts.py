"""The report's charts, as plotly.js figures, each with a note on how to read it."""

import html
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, islice
from typing import NamedTuple

from kmfc_spark.report.metrics import Distribution, Histogram, Metrics, Side
from kmfc_spark.storage.record import Record

Settings = dict[str, object]

# Orange and blue stay apart under the common kinds of colour blindness.
BLUE = "#1f6fb2"
_SIDES: Mapping[Side, Settings] = {
    "source": {"name": "input", "marker": {"color": "#d98324"}},
    "release": {"name": "release", "marker": {"color": BLUE}},
}
# metrics.json has them all; a browser stalls on hundreds of charts.
MOST_COLUMNS = 20
_HEIGHT = 280


class Chart(NamedTuple):
    title: str
    how_to_read: str
    figure: Settings


def distributions(metrics: Metrics) -> Iterator[Chart]:
    if degrees := metrics["distributions"].get("degrees"):
        yield _degrees(degrees)
    for name, column in islice(metrics["distributions"]["sensitive"].items(), MOST_COLUMNS):
        yield _sensitive(name, column)


def losses(record: Record, metrics: Metrics | None) -> Iterator[Chart]:
    if by_column := record["verdict"]["loss"].get("columns"):
        yield _loss_by_column(by_column)
    if metrics:
        yield _cluster_sizes(metrics["distributions"]["cluster_sizes"])


def _degrees(degrees: Mapping[Side, Histogram]) -> Chart:
    traces = []
    for side, style in _SIDES.items():
        at_least = list(accumulate(reversed(degrees[side]["counts"])))[::-1]
        traces.append(style | {"mode": "lines", "line": {"shape": "vh"}, "x": degrees[side]["values"], "y": at_least})
    return Chart(
        "Numbers of friends",
        "How many people have at least so many friends. Where the lines agree, degrees survive. They part at the "
        "right, because the best-connected people must share a degree. A lower k keeps more of that end.",
        figure(traces, axis("friends", type="log", dtick=1), axis("people", type="log", dtick=1)),
    )


def _sensitive(name: str, column: Distribution) -> Chart:
    if column["kind"] == "categorical":
        places = list(range(len(column["values"])))
        traces = [style | {"type": "bar", "x": places, "y": column[side]} for side, style in _SIDES.items()]
        labels = _labels(column["values"]) | {"tickangle": -35, "ticklabeloverflow": "allow"}
        drawn = figure(traces, labels, axis("people"))
        meaning = "How many people have each of the commonest values. Values that few hold are pooled as *."
    else:
        traces = [style | {"mode": "lines", "x": column["shares"], "y": column[side]} for side, style in _SIDES.items()]
        drawn = figure(traces, axis("share of known values", tickformat=".0%"), {})
        meaning = "The value that a given share of people do not exceed. The release's are made up within bands."
    return Chart(f"Sensitive column: {name}", f"{meaning} max_edited = 0 allows no falsified cells.", drawn)


def _loss_by_column(by_column: Mapping[str, float]) -> Chart:
    worst = dict(sorted(by_column.items(), key=lambda item: -item[1])[:MOST_COLUMNS])
    shown = f" These are the {len(worst)} worst of {len(by_column):,}." if len(worst) < len(by_column) else ""
    return Chart(
        "Loss by column",
        f"How much a cluster's range or set blurs a person's value: 0 is exact, 1 tells nothing.{shown} "
        "To sharpen the rest, move a column to [nodes.synthetic], or lower k.",
        ranking(worst, axis("loss", range=[0, 1])),
    )


def _cluster_sizes(sizes: Histogram) -> Chart:
    trace: Settings = {"type": "bar", "x": sizes["values"], "y": sizes["counts"], "marker": {"color": BLUE}}
    return Chart(
        "Cluster sizes",
        "None is below k. Larger clusters hide people better and blur them more. If most are far above k, "
        "l, t or max_gain needed the room: relax those, or raise max_edited.",
        figure([trace], axis("people in the cluster"), axis("clusters")),
    )


def ranking(values: Mapping[str, float], across: Settings) -> Settings:
    bars: Settings = {"type": "bar", "orientation": "h", "x": list(values.values()), "marker": {"color": BLUE}}
    names = _labels(list(values)) | {"autorange": "reversed", "zeroline": False}
    return figure([bars], across, names, max(_HEIGHT, 70 + 22 * len(values)))


def axis(title: str, **settings: object) -> Settings:
    return {"title": {"text": title, "standoff": 8}, **settings}


def figure(traces: Sequence[Settings], across: Settings, up: Settings, height: int = _HEIGHT) -> Settings:
    fixed: Settings = {"automargin": True, "fixedrange": True}
    layout = {
        "height": height,
        "margin": {"l": 10, "r": 10, "t": 25, "b": 10},
        "font": {"family": "Helvetica, Arial, sans-serif", "size": 13},
        "legend": {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"},
        "xaxis": fixed | across,
        "yaxis": fixed | up,
    }
    return {"data": traces, "layout": layout}


def _labels(names: Sequence[str]) -> Settings:
    shortened = (name if len(name) <= 30 else f"{name[:29]}\N{HORIZONTAL ELLIPSIS}" for name in names)
    # plotly.js reads tags, links among them, in any label.
    return {"tickvals": list(range(len(names))), "ticktext": [html.escape(name, quote=False) for name in shortened]}
