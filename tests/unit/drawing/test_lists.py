"""Made-up lists, on the in-memory engine: what they keep, and what they never show."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, release
from kmfc_spark.arrays.holders import count_pairs
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.drawing.lists.trading import Lists, Table, trade
from kmfc_spark.errors import JobError
from kmfc_spark.job import job_from_dict
from kmfc_spark.job.settings import Search

PEOPLE, ITEMS = 1500, 24


def column(lists):
    return pa.array(lists, pa.list_(pa.string()))


def made_of(case, **options):
    released = release(case, **options)
    return released.nodes["things_synthetic"].to_pylist(), released


def held_by(lists):
    return np.array([[f"i{item}" in own for item in range(ITEMS)] for own in lists], float)


def population():
    """Three kinds of people, who mostly hold their own eight items and link to their own kind. Item 0 follows sex."""
    generator = np.random.default_rng(0)
    kinds, sexes = np.arange(PEOPLE) % 3, generator.integers(2, size=PEOPLE)
    held = generator.random((PEOPLE, ITEMS)) < np.where(np.arange(ITEMS) // 8 == kinds[:, None], 0.5, 0.03)
    held[:, 0] &= sexes == 1
    ends = generator.integers(PEOPLE, size=(12 * PEOPLE, 2))
    edges = ends[(kinds[ends[:, 0]] == kinds[ends[:, 1]]) | (generator.random(len(ends)) < 0.05)]
    return [[f"i{item}" for item in np.flatnonzero(row)] for row in held], sexes, edges


@pytest.mark.parametrize("is_sharded", [False, True])
def test_shares_pairs_columns_and_friends_are_kept(is_sharded, request):
    if is_sharded:
        request.getfixturevalue("many_shards")
    lists, sexes, edges = population()
    case = make_case(
        PEOPLE, edges, {"sex": sexes.astype(str)}, synthetic={"things": column(lists)}, search=Search(effort=0.5)
    )
    made, released = made_of(case)
    true, made = held_by(lists), held_by(made)
    assert np.abs(true.mean(axis=0) - made.mean(axis=0)).max() < 0.025
    assert np.abs(np.corrcoef(true.T) - np.corrcoef(made.T)).mean() < 0.04
    made_sexes = np.array(released.nodes["sex_synthetic"].to_pylist())
    assert made[made_sexes == "0", 0].mean() < 0.3 * made[made_sexes == "1", 0].mean()
    shared, made_shared = (
        (held[e[:, 0]] * held[e[:, 1]]).sum(axis=1).mean() for held, e in ((true, edges), (made, released.edges))
    )
    by_chance = (true.mean(axis=0) ** 2).sum()
    assert made_shared - by_chance > 0.4 * (shared - by_chance)


def test_no_rare_item_is_named_and_no_long_list_shows():
    generator = np.random.default_rng(1)
    lists = [[f"i{item}" for item in generator.choice(100, 4, replace=False)] for _ in range(600)]
    lists[0] = [f"i{item}" for item in range(100)]
    for person in range(1, 6):
        lists[person] += ["rare"] * 3
    made, _ = made_of(make_case(600, synthetic={"things": column(lists)}))
    assert all(own == sorted(set(own)) for own in made)
    assert not any("rare" in own for own in made)
    assert max(map(len, made)) <= 5
    assert np.mean([len(own) for own in made]) == pytest.approx(4, rel=0.1)


def test_lists_without_a_pattern_are_no_copies():
    generator = np.random.default_rng(2)
    lists = [sorted(f"i{item}" for item in generator.choice(200, 8, replace=False)) for _ in range(500)]
    made, _ = made_of(make_case(500, synthetic={"things": column(lists)}))
    assert max(len(set(one) & set(other)) for one in lists for other in made) <= 6


@pytest.mark.parametrize(
    "lists",
    [
        [[]] * 50,
        [None] * 49 + [["a"]],
        [["a", "b"]] * 6,
        [["a"]] * 300,
        [[str(own)] for own in range(99)],
        [[], ["a"]] * 99,
    ],
    ids=["empty", "one entry", "n = k", "all alike", "all rare", "half empty"],
)
def test_odd_lists(lists):
    made, _ = made_of(make_case(len(lists), synthetic={"things": column(lists), "again": column(lists)}))
    true, found = (Counter(item for own in side for item in own or ()) for side in (lists, made))
    assert all(true[item] >= 6 for item in found)
    assert all(found[item] == pytest.approx(count, rel=0.1) for item, count in true.items() if count > 50)


def test_the_order_of_items_and_their_repeats_change_nothing():
    lists = population()[0][:300]
    cases = (make_case(300, synthetic={"things": column(own)}) for own in (lists, [own[::-1] * 2 for own in lists]))
    one, other = (made_of(case) for case in cases)
    assert (one[0], one[1].run_id) == (other[0], other[1].run_id)


def test_a_series_keeps_its_tastes_and_follows_todays_lists():
    lists = population()[0]
    _, first = made_of(make_case(PEOPLE, synthetic={"things": column(lists)}))
    # One kind's lists vanish, with its tastes, and a new item spreads.
    today = [["new"] if person % 3 == 0 else own for person, own in enumerate(lists)][:-20]
    made, second = made_of(make_case(len(today), synthetic={"things": column(today)}), earlier=first)
    assert second.draft.memory["tastes"] == first.draft.memory["tastes"] != {"things": []}
    assert np.mean(["new" in own for own in made]) == pytest.approx(1 / 3, abs=0.03)
    assert np.abs(held_by(today).mean(axis=0) - held_by(made).mean(axis=0)).max() < 0.03


def test_trades_keep_their_accounts_lengths_and_counts():
    generator = np.random.default_rng(3)
    lengths = generator.integers(8, size=60)
    items = np.concatenate([generator.permutation(12)[:length] for length in lengths]).astype(np.int32)
    columns = (generator.integers(2, size=(60, 2)) + np.array([8, 10])).astype(np.int32)
    lists = Lists(offsets_of(lengths), items.copy(), np.arange(60, dtype=np.int32), columns)

    def counted():
        held = np.zeros((60, 12))
        held[np.repeat(np.arange(60), lengths), lists.items] = 1
        assert (held.sum(axis=1) == lengths).all()
        return held[:, :8].T @ np.hstack((held[:, :8], np.eye(4)[columns[lists.nodes] - 8].sum(axis=1)))

    before, targets = counted(), np.full((8, 12), 6.0)
    assert (count_pairs(lists.offsets, items, columns, 8, 12) == before).all()
    table = Table((before - targets).astype(np.float32), np.ones((8, 12), np.float32))
    trade(lists, table, np.array([0, 30, 60]), np.array([0, 60]), 12, 10, np.ones(1, np.uint64))
    assert (table.excess == counted() - targets).all()
    assert (table.excess**2).sum() < ((before - targets) ** 2).sum()
    assert sorted(lists.items[: lists.offsets[30]]) == sorted(items[: lists.offsets[30]])


def test_a_list_table_in_a_job_file(tmp_path):
    written = {"lists": {"films": {"path": "r.csv", "person": "user"}}}
    job = job_from_dict(written, tmp_path, overrides=["lists.films.item=2"], needs_output=False)
    films = job.lists["films"]
    assert (films.path, films.person, films.item) == (str(tmp_path / "r.csv"), "user", "2")


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"lists": {"path": "r.csv"}}, r"such as \[lists.films\]"),
        ({"lists": {"films": {}}}, r"\[lists.films\] needs a `path`"),
        ({"lists": {"films": {"path": "r.csv", "persn": "a"}}}, "Did you mean `person`"),
        ({"lists": {"films": {"path": "r.csv", "person": "a", "item": "A"}}}, "different columns"),
        (
            {"lists": {"age": {"path": "r.csv"}}, "nodes": {"path": "n.csv", "synthetic": {"Age": "date"}}},
            "give it another",
        ),
        ({"lists": {"films": {"path": "r.csv"}}, "nodes": {"path": "n.csv", "id": False}}, "needs an `id`"),
        ({"nodes": {"path": "n.csv", "sensitive": {"tags": "list"}}}, "must be"),
    ],
)
def test_bad_list_settings(written, message, tmp_path):
    with pytest.raises(JobError, match=message):
        job_from_dict(written, tmp_path, needs_output=False)
