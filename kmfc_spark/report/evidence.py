"""An evaluation's figures as rows and warnings, for the report and for the command's closing lines."""

from collections.abc import Iterator
from typing import NamedTuple, cast

from kmfc_spark.report import words
from kmfc_spark.report.metrics import Answer, Answers, Attack, Metrics, Verdict
from kmfc_spark.report.words import number, percent

_FINDS_NODES = ("degree", "neighbourhood", "weights", "friends", "seeds")
_FOR_EDGES = 'With structure = "edit", choose "resample"; otherwise raise k.'


class RiskRow(NamedTuple):
    """A risk, with the attack to which the release surely adds the most, or else the first."""

    risk: words.Risk
    attack_name: str
    attack: Attack
    alarming: bool


class AnswerRow(NamedTuple):
    question: str
    source: str
    release: str
    verdict: Verdict | None
    note: str = ""


def risk_rows(metrics: Metrics) -> Iterator[RiskRow]:
    attacks = metrics["attacks"]

    def strength(name: str) -> tuple[bool, bool, float]:
        attack = attacks[name]
        beyond_chance = max((attack["added"] or 0) - 2 * (attack["added_error"] or 0), 0)
        # The control of `attribute` is a blind guess, so what it adds includes what is true of everyone.
        return attack["alarming"], name != "attribute", beyond_chance

    for risk in words.RISKS:
        if tried := [name for name in risk.attacks if name in attacks]:
            name = max(tried, key=strength)
            exposes_rare_values = "attribute" in tried and any(_rare_values(metrics))
            yield RiskRow(risk, name, attacks[name], attacks[name]["alarming"] or exposes_rare_values)


def warnings(metrics: Metrics) -> Iterator[str]:
    yield from _rare_values(metrics)
    for row in risk_rows(metrics):
        if row.attack["alarming"]:
            yield _alarm(row)
    if (series := metrics.get("series")) and series["below_l"]:
        yield (
            f"Combining {series['releases_attacked']} releases leaves {series['below_l']:,} of {series['targets']:,} "
            "people with fewer than l possible sensitive values."
        )
    if problem := metrics["control"]["problem"]:
        yield f"The attacks that need people held out were not tried: {problem.removesuffix('.')}."


def _rare_values(metrics: Metrics) -> Iterator[str]:
    for column, exposure in metrics["exposure"].items():
        if exposed := [value for value in exposure["rare_values"] if value["in_half"]]:
            worst = exposed[0]
            # The value itself is named in the report alone, as these lines also go to logs.
            yield (
                f"{worst['in_half']:,} of the {worst['people']:,} people with a rare value of {column} "
                f"({percent(worst['share'])} of everyone) are in clusters where at least half have it. "
                "Lower max_gain, or raise k."
            )


def _alarm(row: RiskRow) -> str:
    attack, name = row.attack, row.attack_name
    if name in _FINDS_NODES:
        against, advice = "by a guess within the cluster", _FOR_EDGES
    elif name in ("link", "any_link"):
        against, advice = "for links that were held out", _FOR_EDGES
    elif name == "nearest_list":
        against, advice = "for people who were held out", "Raise k, or make the items coarser."
    else:
        against, advice = "for people who were held out", "Raise k, or move columns to [nodes.synthetic]."
    column = f" ({attack['column']})" if "column" in attack else ""
    return (
        f"{row.risk.name}{column}: an attacker {words.ATTACKS[name]}. That happens "
        f"{percent(attack['release'])} of the time, against {percent(attack['control'])} {against}. {advice}"
    )


def answer_rows(metrics: Metrics) -> Iterator[AnswerRow]:
    answers = metrics["answers"]
    yield from _about_columns(answers)
    yield from _about_lists(answers)
    for column, answer in answers.get("homophily", {}).items():
        yield _row(f"Whether friends are alike in {column} (homophily)", answer)
    found: dict[str, object] = {**metrics["utility"], **answers}
    for name, question in words.NETWORK.items():
        if name in found:
            yield _row(question, cast(Answer, found[name]))
    if communities := answers.get("communities"):
        note = (
            f"Mutual information. A perfect copy would reach {number(communities['perfect_copy'])} in these clusters."
        )
        agreement = number(communities["agreement"])
        yield AnswerRow("Whether communities hold the same clusters", "", agreement, communities["verdict"], note)
    for r0, answer in answers.get("epidemic", {}).items():
        yield _row(f"Share of people whom an epidemic reaches at R0 = {r0}", answer)


def _about_columns(answers: Answers) -> Iterator[AnswerRow]:
    for column, shares in answers.get("shares", {}).items():
        gap = f"{100 * shares['largest_gap']:.1f} points off"
        yield AnswerRow(f"Shares of the values of {column}, at worst", "", gap, shares["verdict"])
    if tables := answers.get("two_way"):
        note = f"A second sample of the same people would be {percent(tables['second_sample'])} off."
        yield AnswerRow("Tables of two columns", "", f"{percent(tables['release'])} off", tables["verdict"], note)
    for column, fit in answers.get("regression", {}).items():
        found = f"kept: {fit['kept']}, false: {fit['false']}"
        yield AnswerRow(f"Regression of {column}", f"clear effects: {fit['clear']}", found, fit["verdict"])


def _about_lists(answers: Answers) -> Iterator[AnswerRow]:
    for name, found in answers.get("lists", {}).items():
        gap = f"{100 * found['shares']['largest_gap']:.1f} points off"
        yield AnswerRow(f"Shares of the commonest items of {name}, at worst", "", gap, found["shares"]["verdict"])
        yield _row(f"Mean number of items of {name}", found["length"])
        if pairs := found.get("correlations"):
            gap = f"{number(pairs['mean_gap'])} off"
            yield AnswerRow(f"Which items of {name} go together (correlations)", "", gap, pairs["verdict"])
        if overlap := found.get("overlap"):
            yield _row(f"How much friends' {name} overlap", overlap)


def _row(question: str, answer: Answer) -> AnswerRow:
    def shown(value: float | None, error: float | None) -> str:
        return number(value) + (f" ± {number(error)}" if error else "")

    source, release = shown(answer["source"], answer["source_error"]), shown(answer["release"], answer["release_error"])
    return AnswerRow(question, source, release, answer["verdict"], answer["method"].removeprefix("Exact."))
