"""What the report says in words."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from kmfc_spark.job.settings import LINK_LIMIT

Json = Mapping[str, Any]

REIDENTIFICATION = ("degree", "neighbourhood", "friends", "weights")
# Blind guesses beat 1/k now and then. An attack counts as better than they are beyond this many standard errors.
ERRORS_ALLOWED = 3

MEANINGS = {
    "degree": "Finds a person's node, knowing how many friends they have",
    "neighbourhood": "Finds a person's node, knowing how many friends each of their friends has",
    "friends": "Finds a person's node, knowing the quasi-identifiers of the person and of their friends",
    "weights": "Finds a person's node, knowing the weights of their edges",
    "attribute": "Guesses a person's sensitive value, knowing their quasi-identifiers and degree",
    "link": "Infers a real friendship, because the two people's clusters are over 50% linked",
    "intersection": "Guesses a person's sensitive value from what all their clusters have in common",
    "difference": "Guesses a newcomer's sensitive value from what their cluster has gained",
    "clustering": "How often two friends of a person are friends",
    "modularity": "How clearly the graph falls into communities",
    "path_length": "Mean number of steps between two connected people",
    "diameter": "Most steps between two connected people",
    "components": "Separate pieces of the graph, lone nodes included",
    "link_auc": "How well common friends predict a hidden edge (0.5 is chance)",
    "ncp": "Width of the published ranges and sets: 0 is exact, 1 tells nothing",
    "edited": "Share of sensitive cells that were falsified",
    "edges_kept": "Share of published edges that are real (AErr)",
    "edge_edits": "Edges added plus edges removed",
    "degree_l1": "Sum of all changes of degree",
    "degree_nmi": "Agreement of old and new degrees: 1 is full (NMI)",
    "clustering_error": "Spread of degrees within clusters, over that between them (CE)",
    "weight_accuracy": "Narrowness of real edges' weight ranges: 1 is best (SErr)",
    "ila": "Falsified cells over all cells. It ignores generalization: read it with ncp",
    "ilg": "Changed cells of the adjacency matrix. Tiny on any sparse graph: read it with edges_kept",
    "objective": "The weighted sum of ila and ilg",
    "cavg": "Mean cluster size over k",
}


class Finding(NamedTuple):
    is_warning: bool
    text: str


class Verdict(NamedTuple):
    tone: str
    headline: str
    findings: list[Finding]


class PromiseRow(NamedTuple):
    meaning: str
    asked: str
    reached: float
    over_true_values: float | None = None


def number(value: float | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def verdict(record: Json, metrics: Json | None) -> Verdict:
    checked = record["verdict"]
    subject = "This trial" if record["trial"] else "This release"
    if not checked["holds"]:
        return Verdict("bad", f"{subject} breaks its promise.", [Finding(True, line) for line in checked["failures"]])
    found = [
        *_protection(record),
        *_series(record, metrics),
        *(_attacks(record, metrics) if metrics else ()),
        *_cost(record, metrics),
    ]
    if any(finding.is_warning for finding in found):
        return Verdict("caution", f"{subject} keeps its promise, but read the warnings.", found)
    return Verdict("good", f"{subject} keeps its promise.", found)


def promise_rows(record: Json) -> Iterator[PromiseRow]:
    asked, reached, loss = record["manifest"]["asked"], record["verdict"]["reached"], record["verdict"]["loss"]
    yield PromiseRow("k: nodes in the smallest cluster", f"at least {asked['k']}", reached["k"])
    for name, value in reached["l"].items():
        meaning = f"l: fewest distinct values of {name} in a cluster"
        yield PromiseRow(meaning, f"at least {asked['l']}", value, loss["true_l"].get(name))
    for name, value in reached.get("entropy_l", {}).items():
        yield PromiseRow(f"Entropy l: fewest effective values of {name} in a cluster", f"at least {asked['l']}", value)
    for name, value in reached.get("c", {}).items():
        yield PromiseRow(f"Recursive c: commonest value of {name} over the rarest ones", f"below {asked['c']:g}", value)
    for name, value in reached["t"].items():
        meaning = f"t: farthest that a cluster's {name} is from everyone's"
        yield PromiseRow(meaning, f"at most {asked['t'][name]:g}", value, loss["true_t"].get(name))
    if status := reached.get("link_limit"):
        limit = f"at most {LINK_LIMIT:g}" if status == "applies" else status
        yield PromiseRow("Links: how fully the densest pair of clusters is linked", limit, reached["link_density"])


def _protection(record: Json) -> Iterator[Finding]:
    reached = record["verdict"]["reached"]
    yield Finding(False, f"Each person is one of at least {reached['k']:,} nodes that are published alike.")
    if reached.get("link_limit") == "not promised":
        yield Finding(
            True,
            'With structure = "edit" the edges are real. Someone who knows a person\'s friends can usually find '
            'their node and read their links. The default, "resample", prevents that.',
        )
    elif reached.get("link_limit") == "waived":
        yield Finding(True, "The graph is over 50% dense, so the limit on links is waived: some links may be certain.")


def _series(record: Json, metrics: Json | None) -> Iterator[Finding]:
    if series := record["verdict"].get("series"):
        yield Finding(
            False,
            f"This is release {series['number']:,} of a series. Stand-in nodes: {series['stand_ins']:,}. "
            f"Stale values: {series['stale']:,}. People held back: {series['held_back']:,}. Stand-ins count toward k: "
            f"the fewest real members of a cluster are {series['fewest_real_members']:,}.",
        )
    if metrics and (attack := metrics.get("series")):
        yield Finding(
            attack["below_l"] > 0,
            f"Combining {attack['releases_attacked']} releases leaves {attack['below_l']:,} of {attack['targets']:,} "
            f"people with fewer than {record['manifest']['asked']['l']} possible sensitive values.",
        )


def _attacks(record: Json, metrics: Json) -> Iterator[Finding]:
    k = record["manifest"]["asked"]["k"]
    tried = {name: attack for name, attack in metrics["attacks"].items() if name in REIDENTIFICATION}
    above = [
        name
        for name, attack in tried.items()
        if attack["release"] > 1 / k + ERRORS_ALLOWED * math.sqrt(1 / k * (1 - 1 / k) / attack["targets"])
    ]
    for name in above:
        yield Finding(True, f"The {name} attack finds {tried[name]['release']:.0%} of people, more than 1 in {k}.")
    if tried and not above:
        before, after = (max(attack[side] for attack in tried.values()) for side in ("source", "release"))
        yield Finding(
            False,
            f"The best attack tried finds {after:.0%} of people's nodes, against {before:.0%} in the input. "
            f"A guess among {k} finds {1 / k:.0%}.",
        )
    if guess := metrics["attacks"].get("attribute"):
        chances = f"{guess['release']:.0%} of the time, against {guess['source']:.0%} in the input"
        yield Finding(False, f"A guess at a person's sensitive value is right {chances}.")


def _cost(record: Json, metrics: Json | None) -> Iterator[Finding]:
    loss = record["verdict"]["loss"]
    if loss["ncp_by_column"]:
        yield Finding(False, f"A published quasi-identifier spans {loss['ncp']:.0%} of its column's values on average.")
    if loss["edited_cells"]:
        cells = sum(loss["edited_cells"].values())
        yield Finding(False, f"Sensitive cells falsified: {cells:,} ({loss['edited']:.2%}).")
    if metrics and metrics["loss"].get("edges_kept") is not None:
        yield Finding(False, f"{metrics['loss']['edges_kept']:.0%} of the published edges are real.")
