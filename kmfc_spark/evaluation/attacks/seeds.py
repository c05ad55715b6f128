"""Matching two graphs outward from a few known pairs, after Narayanan and Shmatikov. No Spark here.

A witness for a person and a node is a friend of the person who is matched to a neighbour of the node.
"""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel

UNMATCHED = -1
# Each round trusts this many times the matches of the last. Faster growth lets early mistakes breed.
_GROWTH = 1.4
# Rounds in which everybody is matched, to mend what is left.
_LAST_ROUNDS = 3


def grow_matching(known: Rows, published: Rows, seeds: Array, their_nodes: Array, random: np.random.Generator) -> Array:
    """A node for each person, or UNMATCHED. Every match but the seeds' is made again in each round."""
    people = len(known.offsets) - 1
    # Ties must not fall to the numbering, which is the answer where a graph is matched with itself.
    luck = 1e-9 * random.random(len(published.offsets) - 1)
    matches = np.full(people, UNMATCHED, np.int32)
    matches[seeds] = their_nodes
    rounds = int(np.log(people / len(seeds)) / np.log(_GROWTH)) + 1 + _LAST_ROUNDS
    for trusted in len(seeds) * _GROWTH ** np.arange(1, rounds + 1):
        nodes, leads = _best_nodes(known, published, matches, luck)
        nodes[seeds], leads[seeds] = their_nodes, np.inf
        surest = np.argsort(-leads, kind="stable")
        first_claims = np.sort(np.unique(nodes[surest], return_index=True)[1])
        chosen = surest[first_claims][: int(trusted)]
        matches[:] = UNMATCHED
        matches[chosen] = nodes[chosen]
    return matches


@kernel
def _best_nodes(known: Rows, published: Rows, matches: Array, luck: Array) -> tuple[Array, Array]:
    """Each person's best node, and its lead over the second best."""
    nodes, leads = np.full(len(matches), UNMATCHED, np.int32), np.zeros(len(matches))
    # By node: its matched neighbours, each of which either is a witness or speaks against the pair.
    matched = np.zeros(len(luck))
    for node in matches[matches != UNMATCHED]:
        for entry in range(published.offsets[node], published.offsets[node + 1]):
            matched[published.neighbours[entry]] += 1
    witnesses, candidates = np.zeros(len(luck)), np.empty(len(luck), np.int32)
    for person in range(len(matches)):
        count = friends = 0
        for friend in known.neighbours[known.offsets[person] : known.offsets[person + 1]]:
            if matches[friend] != UNMATCHED:
                friends += 1
                for entry in range(published.offsets[matches[friend]], published.offsets[matches[friend] + 1]):
                    node = published.neighbours[entry]
                    if witnesses[node] == 0:
                        candidates[count] = node
                        count += 1
                    witnesses[node] += 1
        degree, best, second = known.offsets[person + 1] - known.offsets[person], 0.0, 0.0
        for node in candidates[:count]:
            other = published.offsets[node + 1] - published.offsets[node]
            overlap = witnesses[node] / (friends + matched[node] - witnesses[node])
            score = witnesses[node] * overlap * min(degree, other) / max(degree, other) + luck[node]
            if score > best:
                nodes[person], best, second = node, score, best
            else:
                second = max(second, score)
            witnesses[node] = 0
        leads[person] = best - second
    return nodes, leads
