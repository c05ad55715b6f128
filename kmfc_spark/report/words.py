"""What each measure is called for a reader who is no specialist, and how figures are written."""

from typing import NamedTuple

NONE = "\N{EN DASH}"


class Risk(NamedTuple):
    """A row of the first page: one of the regulators' three tests, or a part of the third."""

    name: str
    question: str
    attacks: tuple[str, ...]


RISKS = (
    Risk("Singling out", "Can one person be picked out?", ("neighbourhood", "unique_values", "degree", "weights")),
    Risk("Linkability", "Can other data be joined to them?", ("friends", "seeds", "two_lists")),
    Risk("Inference of values", "Can a sensitive value be guessed?", ("rows", "nearest", "model", "attribute")),
    Risk("Inference of links", "Can a link be guessed?", ("link", "any_link")),
    Risk(
        "Inference of presence",
        "Can one tell who is in the data?",
        ("membership", "informed_membership", "range_ends", "nearest_list"),
    ),
)

# Each completes the sentence "An attacker ...".
ATTACKS = {
    "unique_values": "isolates a person by copying the values of a node that is unique",
    "degree": "finds a person's node by their number of friends",
    "neighbourhood": "finds a person's node by how many friends each of their friends has",
    "weights": "finds a person's node by the weights of their edges",
    "friends": "finds a person's node by their own and their friends' quasi-identifiers",
    "seeds": "finds a person's node by matching the real graph outward from 50 known people",
    "two_lists": "joins two lists about a person, each with half of the columns, through one node",
    "rows": "guesses a sensitive value from the clusters that could be the person's",
    "nearest": "reads a sensitive value off the node that is most like the person",
    "model": "guesses a sensitive value with a model trained on the release",
    "attribute": "guesses a sensitive value when told the person's row",
    "link": "infers a real link, as the two people's clusters are over half linked",
    "any_link": "cannot rule a real link out, as the two people's clusters are linked",
    "membership": "says that a person is in the data, by how well the release fits what is known of them",
    "informed_membership": "says that a person is in the data, knowing their sensitive values too",
    "range_ends": "says that a person is in the data, as a range ends at their value",
    "nearest_list": "says that a person is in the data, as a published list is close to theirs",
    "intersection": "guesses a sensitive value from what all of a person's clusters have in common",
    "difference": "guesses a newcomer's sensitive value from what their cluster has gained",
}

VERDICTS = {"holds": "holds", "roughly": "roughly right", "misleads": "would mislead", None: "not defined"}

NETWORK = {
    "arcs": "Links, counting each direction",
    "reciprocity": "Share of links that are returned (reciprocity)",
    "strong_component": "Share of people in the largest part where all reach each other along the links",
    "clustering": "How often a person's friends are friends (clustering)",
    "transitivity": "The same, over all pairs of friends (transitivity)",
    "degree_assortativity": "Whether the well connected link to each other (assortativity)",
    "modularity": "How clearly the graph falls into communities (modularity)",
    "large_communities": "Communities that hold at least 1% of people",
    "deepest_core": "How tightly knit the innermost part is (deepest core)",
    "mean_core": "How deep in the graph people lie (mean core number)",
    "path_length": "Mean number of steps between two people",
    "diameter": "Most steps between two people",
    "components": "Separate pieces of the graph, lone nodes included",
    "largest_component": "Share of people in the largest piece",
    "link_auc": "How well common friends predict a link (0.5 is chance)",
}

LOSSES = {
    "search": "What the search lowers: the root mean square of the columns' losses and of degree",
    "degree": "Changes of degree, as a share of all degree",
    "ncp": "Width of the published ranges and sets: 0 is exact, 1 tells nothing",
    "edited": "Share of sensitive cells that are falsified or out of date",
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


def number(value: float | None) -> str:
    if value is None:
        return NONE
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.2g}" if 0 < abs(value) < 0.01 else f"{value:.3f}"


def percent(share: float | None) -> str:
    return NONE if share is None else f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def points(share: float | None) -> str:
    """A difference between two shares."""
    return NONE if share is None else f"{round(100 * share, 1) + 0.0:+.1f}"


def listing(names: list[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")
