"""The closing lines of a command: what was asked, what was reached, what it cost and where the files are."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from kmfc_spark.release.advice import Advice, advise_on
from kmfc_spark.release.manifest import Counts, Manifest, count_step
from kmfc_spark.release.promise_table import promise_rows
from kmfc_spark.storage.private import REPORT

if TYPE_CHECKING:
    from kmfc_spark.audit.verdict import Loss, Verdict
    from kmfc_spark.result import Result

Row = Sequence[str]
INPUT_LABELS = {
    "nodes": "people",
    "edges": "links",
    "merged_node_rows": "repeated rows of people, merged",
    "merged_repeats": "repeated or reversed links, merged",
    "one_way": "links listed one way only",
    "loops": "links of a person to themselves, dropped",
    "dangling": "links to unknown people, dropped",
}
SERIES_LABELS = {
    "joined": "people who joined",
    "left": "people who left",
    "held_back": "newcomers who wait for a cluster",
    "unlisted": "people whose cluster was retired",
    "stand_ins": "nodes whose person has left",
    "stale": "people whose row is out of date",
}
# A wide table's summary names only the columns that lose most.
_COLUMNS_SHOWN = 8
_WIDTH = 100


def of_run(result: Result, private: str) -> str:
    record, manifest = result.record, Manifest.parse(result.manifest)
    size = _size(manifest.counts)
    if result.reused:
        return f"This job has already published {result.path} ({size}). It still verifies, and nothing was changed."
    loss: Loss = record["verdict"]["loss"]
    places = [("release", result.path), ("mapping", f"{private}/mapping (secret)"), ("report", f"{private}/{REPORT}")]
    if record["trial"]:
        places = [("trial", result.path), places[2], ("next", "kmfc evaluate, with the same arguments")]
    elif result.evaluated:
        places.append(("evaluation", "made, and in the report"))
    else:
        places.append(("evaluation", "not made yet: run kmfc evaluate, with the same arguments"))
    opening = "Verified a trial, and published nothing" if record["trial"] else "Verified and published"
    promise = promise_rows(manifest.asked, manifest.reached, loss.get("true_l"), loss.get("true_t"))
    given = {"nodes": record["input"]["nodes"], "edges": record["input"]["edges"], **record["input"]["counts"]}
    advice = advise_on(manifest, loss)
    return _joined(
        f"{opening}: {size}, in {sum(record['seconds'].values()):.0f} s.",
        _table(("Promise", "asked", "reached", "over true values"), promise),
        _table(("Cost",), _cost(manifest, loss)),
        _table(("Input",), [(INPUT_LABELS.get(n, n.replace("_", " ")), f"{c:,}") for n, c in given.items() if c]),
        _table(("Series",), _series(manifest, record["figures"]["counts"], loss.get("fewest_real_members"))),
        of_advice(advice),
        _table(("Files",), places),
    )


def of_verdict(verdict: Verdict) -> str:
    """For a verdict of `verify_release` that holds."""
    manifest = verdict.manifest
    assert manifest is not None
    stated = manifest.series.model_dump(exclude_none=True) if manifest.series else {}
    series = list(_series(manifest, stated, stated.get("fewest_real_members")))
    if manifest.is_later and manifest.format_version > 1:
        series.append(("counts are rounded down to a multiple of", f"{count_step(manifest.asked.k):,}"))
    return _joined(
        f"The promise holds: {_size(verdict.counts)}.",
        _table(("Promise", "asked", "reached"), promise_rows(manifest.asked, verdict.reached)),
        _table(("Series, as the manifest states it",), series),
        _table(("The published files cannot show",), [(line,) for line in verdict.not_checked]),
    )


def of_advice(advice: Iterable[Advice]) -> str:
    """A section of warnings, or nothing."""
    lines = [textwrap.fill(" ".join(own), _WIDTH, initial_indent="  - ", subsequent_indent="    ") for own in advice]
    return "\n".join(["Warnings", *lines]) if lines else ""


def _cost(manifest: Manifest, loss: Loss) -> Iterator[Row]:
    yield "largest cluster", f"{manifest.reached['largest_cluster']:,} nodes"
    by_loss = sorted(loss.get("columns", {}).items(), key=lambda column: -column[1])
    yield from ((f"detail lost in {name}", f"{share:.0%}") for name, share in by_loss[:_COLUMNS_SHOWN])
    if others := by_loss[_COLUMNS_SHOWN:]:
        yield f"detail lost in {len(others):,} other columns", f"at most {others[0][1]:.0%}"
    if "degree" in loss:
        yield "change in people's numbers of links", f"{loss['degree']:.1%}"
    if edited := loss.get("edited_cells"):
        cells = f"{sum(edited.values()):,} ({loss['edited']:.2%}"
        if manifest.is_later:
            yield "sensitive values false or out of date", f"{cells})"
        else:
            yield "sensitive values falsified", f"{cells}; at most {manifest.asked.max_edited:.2%})"


def _series(manifest: Manifest, counts: Mapping[str, int], fewest_people: int | None) -> Iterator[Row]:
    if manifest.series:
        yield "release number", f"{manifest.series.number:,}"
    if manifest.is_later:
        yield from ((label, f"{counts[name]:,}") for name, label in SERIES_LABELS.items() if name in counts)
        if fewest_people is not None:
            yield "fewest people still in a cluster", f"{fewest_people:,}"


def _size(counts: Counts) -> str:
    edges = f" and {counts['edges']:,} edges" if counts["edges"] else ""
    return f"{counts['nodes']:,} nodes{edges} in {counts['clusters']:,} clusters"


def _joined(*sections: str) -> str:
    return "\n\n".join(filter(None, sections))


def _table(header: Row, rows: Iterable[Row]) -> str:
    """Aligned columns under a header, or nothing if there are no rows."""
    body = [(f"  {row[0]}", *row[1:]) for row in rows]
    if not body:
        return ""
    filled = max(column for row in body for column, cell in enumerate(row) if cell) + 1
    lines = [[*row, *[""] * filled][:filled] for row in (header, *body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
