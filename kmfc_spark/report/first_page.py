"""The page that a privacy officer reads, prints and files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kmfc_spark.release.advice import Advice, advise_on
from kmfc_spark.release.manifest import Manifest, Role
from kmfc_spark.release.promise_table import PromiseRow, promise_rows
from kmfc_spark.report import evidence
from kmfc_spark.report.metrics import Metrics
from kmfc_spark.report.words import listing, percent
from kmfc_spark.storage.record import Record

# The default of max_gain, or 1/k if that is more.
_USUAL_GAIN = 0.25


class Fact(NamedTuple):
    name: str
    text: str


class FirstPage(NamedTuple):
    tone: str
    headline: str
    warnings: list[str]
    costs: list[Advice]
    published: list[Fact]
    promise: list[PromiseRow]
    usefulness: str
    remains: list[str]
    settings: list[Fact]


def first_page(record: Record, metrics: Metrics | None) -> FirstPage:
    manifest, loss = Manifest.parse(record["manifest"]), record["verdict"]["loss"]
    warnings = [*_weak_settings(manifest), *(evidence.warnings(metrics) if metrics else ())]
    if warnings:
        tone, outcome = "caution", ", but read the warnings."
    elif metrics:
        tone, outcome = "good", ", and no attack raised an alarm."
    else:
        tone, outcome = "open", ". No attack has been tried yet."
    return FirstPage(
        tone=tone,
        headline=f"This {'trial' if record['trial'] else 'release'} keeps its promise{outcome}",
        warnings=warnings,
        costs=list(advise_on(manifest, loss)),
        published=list(_published(record, manifest)),
        promise=list(promise_rows(manifest.asked, manifest.reached, loss["true_l"], loss["true_t"])),
        usefulness=_usefulness(metrics) if metrics else "",
        remains=list(_remains(manifest, metrics)),
        settings=list(_settings(record, manifest)),
    )


def _weak_settings(manifest: Manifest) -> Iterator[str]:
    if manifest.columns.edges and manifest.asked.structure == "edit":
        yield (
            'With structure = "edit" the edges are real. Someone who knows a person\'s friends can usually find '
            'their node and read their links. The default, "resample", prevents that.'
        )
    for column, gain in manifest.reached.get("gain", {}).items():
        if round(gain - max(_USUAL_GAIN, 1 / manifest.asked.k), 6) > 0:
            yield (
                f"In the worst cluster, a value of {column} is {100 * gain:.0f} points commoner than among everyone, "
                "so knowing someone's row tells much about them. The default max_gain prevents that."
            )


def _published(record: Record, manifest: Manifest) -> Iterator[Fact]:
    columns, counts = manifest.columns, manifest.counts

    def names(roles: Sequence[Role]) -> str:
        return listing([role.name for role in roles])

    place = "A trial: nothing has been published." if record["trial"] else f"At {record['output']}"
    yield Fact("People", f"{counts['nodes']:,} nodes with new ids, in {counts['clusters']:,} clusters. {place}")
    if columns.quasi_identifiers:
        shown = "as a range or set for each cluster, and a made-up value"
        yield Fact("Quasi-identifiers", f"{names(columns.quasi_identifiers)}: {shown}")
    if columns.sensitive:
        changed = sum(record["verdict"]["loss"]["edited_cells"].values())
        cells = f"Cells falsified{' or out of date' if manifest.is_later else ''}: {changed:,}"
        yield Fact("Sensitive", f"{names(columns.sensitive)}: shuffled within each cluster. {cells}")
    if columns.synthetic:
        yield Fact("Made up only", names(columns.synthetic))
    if columns.lists:
        yield Fact(
            "Lists", f"{listing(list(columns.lists))}: made up, of items that {manifest.asked.k} people or more hold"
        )
    if columns.edges:
        origin = "real, with some edited" if manifest.asked.structure == "edit" else "drawn afresh from group counts"
        yield Fact("Links", f"{counts['edges']:,}, {origin}{'; weights as ranges' if columns.weights else ''}")
    if dropped := record["input"]["dropped_columns"]:
        yield Fact("Left out", listing(dropped))
    if manifest.series and manifest.is_later:
        exact = record["figures"]["counts"]
        in_no_row = exact["held_back"] + exact.get("unlisted", 0)
        yield Fact(
            "Series",
            f"This is release {manifest.series.number:,} of a series. Nodes that stand in for leavers, and count "
            f"toward k: {exact['stand_ins']:,}. People in no row: {in_no_row:,}; out of date: {exact['stale']:,}",
        )


def _usefulness(metrics: Metrics) -> str:
    verdicts = Counter(row.verdict for row in evidence.answer_rows(metrics) if row.verdict)
    if not verdicts:
        return ""
    return (
        f"Of {verdicts.total()} answers that analysts may seek, the release gets {verdicts['holds']} right and "
        f"{verdicts['roughly']} roughly right, and would mislead on {verdicts['misleads']}."
    )


def _remains(manifest: Manifest, metrics: Metrics | None) -> Iterator[str]:
    if manifest.columns.edges and manifest.asked.structure == "edit":
        yield "One who knows a person's friends can usually find their node."
    else:
        yield "One who knows a person well may find their cluster, but not which of its nodes is theirs."
    if gains := manifest.reached.get("gain"):
        yield (
            "A cluster shows which sensitive values its people may have: one can be up to "
            f"{100 * max(gains.values()):.0f} points likelier than among everyone, and others are ruled out."
        )
    yield "What is true of many people shows, by design, as when nearly all of a kind share a value or a link."
    presence = "This is not differential privacy, and does not promise to hide that someone is in the data."
    if metrics and (attack := metrics["attacks"].get("informed_membership")):
        right = percent((1 + (attack["added"] or 0)) / 2)
        presence += f" One who knows all of a person's values can tell {right} of the time, where a coin gets 50%."
    yield presence
    yield "Releases of the same people from another private folder, or another series, can be combined with this one."
    yield "Whoever holds the private folder can undo the release, so for its holder this is still personal data."


def _settings(record: Record, manifest: Manifest) -> Iterator[Fact]:
    asked = manifest.asked
    settings = [f"k = {asked.k}"]
    if manifest.columns.sensitive:
        diversity = f"diversity = {asked.diversity}"
        settings += [
            f"l = {asked.l}",
            diversity,
            f"max_gain = {asked.max_gain:.3g}",
            f"max_edited = {asked.max_edited:g}",
        ]
    if manifest.columns.edges:
        settings.append(f"structure = {asked.structure}")
    yield Fact("Run", f"{manifest.run_id}, format {manifest.format_version}")
    yield Fact("Settings", ", ".join(settings))
    if versions := record.get("versions"):
        yield Fact("Made with", ", ".join(f"{name} {version}" for name, version in versions.items()))
