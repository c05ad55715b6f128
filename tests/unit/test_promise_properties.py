"""The promise over random small graphs and settings, on one shard and on many."""

import datetime

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, release
from kmfc_spark.errors import PromiseError
from kmfc_spark.job.settings import Search
from tests.brute_force import check_promise, is_diverse, pooled

HIERARCHY = {f"z{n}": (f"z{n}", f"town {n // 2}", f"land {n // 6}", "*") for n in range(12)}


def random_edges(generator, nodes):
    shape = generator.integers(4)
    if shape == 0:
        return None
    if shape == 1:  # any density, with loops and repeats
        return generator.integers(nodes, size=(int(generator.random() ** 3 * min(nodes, 60) * nodes), 2))
    if shape == 2:  # heavy tails
        return (nodes * generator.random((4 * nodes, 2)) ** [4, 1]).astype(int)
    starts = generator.integers(nodes, size=6 * nodes)  # cliques
    return np.column_stack((starts, np.minimum(starts // 9 * 9 + generator.integers(9, size=len(starts)), nodes - 1)))


def random_case(seed, nodes):
    generator = np.random.default_rng(seed)

    def column(make, values, dtype):
        draws = (values * generator.random(nodes) ** generator.choice([1, 3])).astype(int).tolist()
        missing = generator.random(nodes) < generator.choice([0, 0.2])
        return pa.array([None if gone else make(draw) for draw, gone in zip(draws, missing, strict=True)], dtype)

    def some(columns):
        return {name: cells for name, cells in columns.items() if generator.random() < 0.5}

    day = datetime.date(2020, 1, 1)
    quasi = {
        "age": column(int, 60, pa.int64()),
        "born": column(lambda n: day + datetime.timedelta(n), 900, pa.date32()),
        "sex": column(str, 2, pa.string()),
        "zip": column("z{}".format, 12, pa.string()),
    }
    sensitive = {
        "illness": column(str, generator.choice([3, 8, 40]), pa.string()),
        "pay": column(lambda n: n / 2, generator.choice([5, 1000]), pa.float64()),
    }
    edges = random_edges(generator, nodes)
    k = int(generator.integers(2, 8))
    return make_case(
        nodes,
        edges,
        some(quasi),
        some(sensitive),
        weights=generator.integers(-3, 9, len(edges)) / 2 if edges is not None and generator.random() < 0.3 else None,
        hierarchies={"zip": HIERARCHY} if generator.random() < 0.5 else None,
        search=Search(effort=0.05),
        k=k,
        l=[None, None, 1, 2, 3, 4][generator.integers(6)],
        max_gain=[None, None, 0.1, 1.0][generator.integers(4)],
        synthetic=some({"town": column(str, 30, pa.string()), "height": column(lambda n: n / 7, 500, pa.float64())}),
        t=[None, 0.1, 0.3, 1.0][generator.integers(4)],
        weight_l=int(generator.integers(1, k + 1)),
        diversity=str(generator.choice(["distinct", "distinct", "entropy", "recursive"])),
        structure=str(generator.choice(["resample", "edit"])),
        max_edited=float(generator.choice([0, 0.02, 0.2, 1])),
    )


def keeps_the_promise_if_it_can(case):
    privacy = case.job.privacy
    try:
        released = release(case)
    except PromiseError as error:
        if "can be at most" not in str(error):
            assert case.node_count >= 2 * privacy.k
            assert "tell" in str(error)
        elif case.node_count >= privacy.k and "pay" not in case.job.nodes.sensitive:
            assert not is_diverse(pooled(case.columns["illness"].to_pylist(), privacy.k), privacy, privacy.l or 1)
        return False
    check_promise(case, released)
    return True


@pytest.mark.parametrize("first", range(0, 200, 20))
def test_one_shard(first):
    cases = (random_case(seed, 4 + seed % 13 * (1 + seed % 11)) for seed in range(first, first + 20))
    assert sum(map(keeps_the_promise_if_it_can, cases)) >= 8


@pytest.mark.parametrize("first", range(1000, 1040, 10))
def test_many_shards_tasks_and_regions(first, many_shards):
    assert sum(keeps_the_promise_if_it_can(random_case(seed, 500)) for seed in range(first, first + 10)) >= 7
