"""The closing lines of each command: what was asked, what was reached, what it cost and where the files are."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from kmfc_spark.job.settings import LINK_LIMIT
from kmfc_spark.storage.private import REPORT

if TYPE_CHECKING:
    from kmfc_spark.audit import Verdict
    from kmfc_spark.result import Result

Row = Sequence[str]
LABELS = {"one_way": "links listed one way only", "loops": "loops dropped", "dangling": "edges to unknown nodes"}
LINKAGE_LABELS = {
    "releases_attacked": "releases combined",
    "targets": "people attacked",
    "below_l": "of them, left with fewer than l values",
}
SERIES_LABELS = {
    "joined": "people who joined",
    "left": "people who left",
    "held_back": "people held back",
    "stand_ins": "stand-in nodes",
    "stale": "stale values",
    "fewest_real_members": "fewest real members of a cluster",
}


def of_run(result: Result, private: str) -> str:
    record = result.record
    size = _size(result.manifest["counts"])
    if result.reused:
        return f"This job has already published {result.path} ({size}). It still verifies, and nothing was changed."
    verdict, asked = record["verdict"], result.manifest["asked"]
    places = [("release", result.path), ("mapping", f"{private}/mapping (secret)"), ("report", f"{private}/{REPORT}")]
    if record["trial"]:
        places = [("trial", result.path), places[2], ("next", "kmfc evaluate, with the same arguments")]
    opening = "Verified a trial, and published nothing" if record["trial"] else "Verified and published"
    sections = [
        f"{opening}: {size}, in {sum(record['seconds'].values()):.0f} s.",
        _table(("Promise", "asked", "reached", "over true values"), _promise(asked, verdict)),
        _table(("Cost",), _cost(asked, verdict["loss"], record["figures"].get("counts", {}))),
        _table(
            ("Input",),
            _counts({name: record["input"][name] for name in ("nodes", "edges")} | record["input"]["counts"]),
        ),
        _table(("Series",), _series(record["series"], record["figures"]["counts"])),
        _table(("Files",), places),
    ]
    return "\n\n".join(filter(None, sections))


def of_verdict(verdict: Verdict) -> str:
    reached = [(name, value) for name, _, value, _ in _promise({}, verdict.to_json())]
    sections = [
        f"The promise holds: {_size(verdict.counts)}.",
        _table(("Reached",), reached),
        _table(("Series, as the manifest states it",), _series(verdict.series, verdict.series)),
        _table(("The published files cannot show",), [(line,) for line in verdict.not_checked]),
    ]
    return "\n\n".join(filter(None, sections))


def of_metrics(metrics: Mapping[str, Any], paths: Sequence[str]) -> str:
    loss = [(name, _number(value)) for name, value in metrics["loss"].items() if isinstance(value, int | float)]
    sections = [_table(("Loss",), loss)]
    for group in ("attacks", "utility"):
        rows = [
            (name, _number(pair.get("source")), _number(pair.get("release")))
            for name, pair in metrics.get(group, {}).items()
            if isinstance(pair, Mapping)
        ]
        sections.append(_table((group.capitalize(), "source", "release"), rows))
    if series := metrics.get("series"):
        linkage = [(label, _number(series[name])) for name, label in LINKAGE_LABELS.items() if name in series]
        sections.append(_table(("Series",), linkage))
    return "\n\n".join(filter(None, [*sections, _table(("Files",), [(path,) for path in paths])]))


def _promise(asked: Mapping[str, Any], verdict: Mapping[str, Any]) -> Iterator[Row]:
    reached, loss = verdict["reached"], verdict.get("loss") or {}
    yield "k", _number(asked.get("k")), _number(reached["k"]), ""
    for column, value in reached.get("l", {}).items():
        yield f"l of {column}", _number(asked.get("l")), _number(value), _number(loss.get("true_l", {}).get(column))
    for key, label, limit in (("entropy_l", "entropy l", "l"), ("c", "recursive c", "c")):
        for column, value in reached.get(key, {}).items():
            yield f"{label} of {column}", _number(asked.get(limit)), _number(value), ""
    for column, value in reached.get("t", {}).items():
        limit, true = asked.get("t", {}).get(column), loss.get("true_t", {}).get(column)
        yield f"t of {column}", _number(limit), _number(value), _number(true)
    if status := reached.get("link_limit"):
        caveat = {"applies": "", "waived": " (no limit: the whole graph is over 50% dense)"}.get(status, " (no limit)")
        yield "densest pair", "" if caveat else _number(LINK_LIMIT), _number(reached["link_density"]) + caveat, ""


def _cost(asked: Mapping[str, Any], loss: Mapping[str, Any], counts: Mapping[str, int]) -> Iterator[Row]:
    if loss["ncp_by_column"]:
        yield "generalization (NCP)", f"{loss['ncp']:.3f}, where 0 is exact and 1 tells nothing"
    if loss["edited_cells"]:
        cells = sum(loss["edited_cells"].values())
        if "stale" in counts:
            yield "sensitive cells falsified or stale", f"{cells:,} ({loss['edited']:.2%})"
        else:
            yield "sensitive cells falsified", f"{cells:,} ({loss['edited']:.2%}; at most {asked['max_edited']:.2%})"
    if counts.get("degree_l1"):
        yield "sum of degree changes", _number(counts["degree_l1"])


def _series(series: Mapping[str, Any] | None, counts: Mapping[str, int]) -> Iterator[Row]:
    if series:
        yield "release number", _number(series["number"])
        yield from ((label, _number(counts[name])) for name, label in SERIES_LABELS.items() if name in counts)


def _counts(counts: Mapping[str, int]) -> list[Row]:
    return [(LABELS.get(name, name.replace("_", " ")), _number(count)) for name, count in counts.items() if count]


def _size(counts: Mapping[str, int]) -> str:
    edges = f" and {counts['edges']:,} edges" if counts.get("edges") else ""
    return f"{counts['nodes']:,} nodes{edges} in {counts['clusters']:,} clusters"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,}" if isinstance(value, int) else f"{value:.3f}"


def _table(header: Row, rows: Iterable[Row]) -> str:
    """Aligned columns under a header, or nothing if there are no rows."""
    body = [(f"  {row[0]}", *row[1:]) for row in rows]
    if not body:
        return ""
    filled = max(column for row in body for column, cell in enumerate(row) if cell) + 1
    lines = [[*row, *[""] * filled][:filled] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
