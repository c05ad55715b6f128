from collections import Counter

import numpy as np
import pytest

from kmfc_spark.evaluation.attacks import linkage


def release(*clusters):
    """Each cluster maps people to the codes of their values. Negative people are stand-ins."""
    people, codes = np.array([pair for cluster in clusters for pair in cluster.items()]).T
    labels = np.repeat(np.arange(len(clusters)), list(map(len, clusters)))
    return linkage.published(people[people >= 0], np.flatnonzero(people >= 0), labels, codes)


@pytest.mark.parametrize("seed", range(10))
def test_the_intersection_is_that_of_the_multisets(seed):
    random = np.random.default_rng(seed)
    codes, expected, found = random.integers(-1, 5, 40), {}, linkage.Intersection(np.arange(40))
    for _ in range(3):
        clusters = [{p: codes[p] for p in part} for part in np.split(random.permutation(40)[:30], 3)]
        found.add(release(*clusters))
        for cluster in clusters:
            bag = Counter(code for code in cluster.values() if code != linkage.MISSING)
            expected |= {person: expected.get(person, bag) & bag for person in cluster}
    bags = [expected.get(person, Counter()) for person in range(40)]
    assert found.distinct_values().tolist() == list(map(len, bags))
    guesses = [[code for code in bag if bag[code] == max(bag.values())] for bag in bags]
    chances = [1 / len(best) if code in best else 0 for code, best in zip(codes, guesses, strict=True)]
    assert linkage.chances(found.bags, codes).tolist() == chances


def test_subtraction_reads_a_value_unless_a_seat_was_kept_for_it():
    def chance(person, code, now, other):
        return linkage.chances(linkage.difference(np.array([person]), now, other), np.array([code]))[0]

    monday = release({0: 1, 1: 2, 2: 2}, {3: 7, 4: 8, 5: 9})
    tuesday = release({4: 8, 5: 6}, {0: 1, 1: 2, 2: 2, 3: 7, 6: 5})
    assert chance(6, 5, tuesday, monday) == 0.5  # a newcomer, confused only with the one who moved
    assert chance(5, 6, tuesday, monday) == 1  # a changed value
    assert chance(0, 1, monday, release({1: 2, 2: 2}, {3: 7, 4: 8, 5: 9})) == 1  # a leaver
    assert chance(0, 1, monday, release({-1: 1, 1: 2, 2: 2}, {3: 7, 4: 8, 5: 9})) == 0
