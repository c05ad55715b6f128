"""Later releases of a series, against the definitions."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.graph import pack
from kmfc_spark.job.settings import Search
from kmfc_spark.rules.diversity import make_rules
from kmfc_spark.series import ledger
from kmfc_spark.series.matching import clusterable, match_nearest
from tests.brute_force import degrees_of, distance, is_diverse, link_shares
from benchmarks.in_memory import make_case, release

EVERYONE = 3000


def snapshot(people, changed=(), weighted=False, **privacy):
    """The graph among these people, of a fixed larger population."""
    generator = np.random.default_rng(0)
    ages, illnesses, bands = (generator.integers(bound, size=EVERYONE) for bound in (80, 7, 3))
    edges, numbers = generator.integers(EVERYONE, size=(30 * EVERYONE, 2)), np.full(EVERYONE, -1)
    illnesses[list(changed)] += 1
    numbers[people] = np.arange(len(people))
    edges = numbers[edges][(numbers[edges] >= 0).all(axis=1)]
    sensitive = {"illness": pa.array(illnesses[people].astype(str), mask=illnesses[people] == 0), "band": bands[people]}
    weights = edges.sum(axis=1) % 9 if weighted else None
    privacy = {"l": 2, "t": 0.4, "max_stale": 0.3, **privacy}
    case = make_case(
        len(people), edges, {"age": ages[people]}, sensitive, weights, search=Search(effort=0.05), **privacy
    )
    return case._replace(ids=np.array(people))


def values_by_person(case, released, reference):
    """Checks one release, and returns the multiset of values in each published person's cluster."""
    rows, members = released.nodes.to_pylist(), defaultdict(list)
    for node, row in enumerate(rows):
        members[row["cluster"]].append(node)
    held_back, degrees = members.pop(None, []), degrees_of(released.edges, len(rows))
    found, untrue = {}, 0
    assert not degrees[held_back].any()
    for nodes in members.values():
        assert len(nodes) >= 6
        assert len({(degrees[node], rows[node]["age_min"], rows[node]["age_max"]) for node in nodes}) == 1
        for name, kind in case.job.nodes.sensitive.items():
            cells = [rows[node][name] for node in nodes]
            assert is_diverse(cells, case.job.privacy)
            assert distance(cells, reference[name].to_pylist(), kind == "numeric") <= 0.4 + 1e-9
        real = [node for node in nodes if node < case.node_count]
        ages = case.columns["age"].take(real).to_pylist()
        assert (rows[real[0]]["age_min"], rows[real[0]]["age_max"]) == (min(ages), max(ages))
        shown = Counter((rows[node]["illness"], rows[node]["band"]) for node in nodes)
        true = Counter(zip(*(case.columns[name].take(real).to_pylist() for name in ("illness", "band")), strict=True))
        untrue += (true - shown).total()
        found |= dict.fromkeys(case.ids[real].tolist(), shown)
    counts = released.draft.figures["counts"]
    assert (len(held_back), len(rows) - case.node_count) == (counts.get("held_back", 0), counts.get("stand_ins", 0))
    assert untrue <= counts.get("stale", 0)
    assert case.job.privacy.structure == "edit" or max(link_shares(released)) <= 0.75
    return found


@pytest.mark.parametrize("seed", range(6))
def test_everyone_sees_the_same_values_in_every_release(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(pack, "SHARD_CELLS", 2000)
    generator, people, changed = np.random.default_rng(seed), np.arange(600), set()
    settings = {"structure": ["resample", "edit"][seed // 3], "weighted": seed % 3 == 0, "max_edited": 0}
    seen, ids, released, reference = {}, [], None, None
    for _ in range(6):
        case = snapshot(people, changed, **settings)
        released = release(case, earlier=released)
        reference = reference or released.draft.nodes
        for person, values in values_by_person(case, released, reference).items():
            assert seen.setdefault(person, values) == values
        ids += released.draft.nodes["id"].to_pylist()
        # Many of those who join were there before.
        joining = generator.choice(np.setdiff1d(np.arange(900), people), generator.integers(20, 100), replace=False)
        people = np.union1d(generator.permutation(people)[40:], joining)
        changed |= set(generator.choice(people, 4))
    assert len(set(ids)) == len(ids)
    assert released.draft.figures["counts"]["stale"] > 0
    assert len(set(case.ids) - set(seen)) < 0.05 * len(people)


def test_newcomers_form_clusters_and_a_few_wait():
    first = release(snapshot(np.arange(600)))
    assert release(snapshot(np.arange(603)), earlier=first).draft.figures["counts"]["held_back"] == 3
    assert release(snapshot(np.arange(700)), earlier=first).draft.figures["counts"]["held_back"] == 0


def test_an_older_snapshot_puts_everyone_back():
    old, new = snapshot(np.arange(600)), snapshot(np.arange(60, 660))
    first = release(old)
    again = release(old, earlier=release(new, earlier=first))
    assert values_by_person(old, again, first.nodes) == values_by_person(old, first, first.nodes)


def test_one_who_left_leaves_a_token_and_nothing_else():
    first = release(snapshot(np.arange(600)))
    state = release(snapshot(np.arange(10, 600)), earlier=first).draft.state
    gone = state.filter(state["cluster"].is_null())
    assert state.column_names == ["seat", "cluster", "first", "edited", "person", "s0", "s1"]
    assert (len(gone), gone["s0"].null_count, gone["s1"].null_count, state["person"].null_count) == (10, 10, 10, 10)


def test_a_half_loaded_snapshot_and_a_stale_series_are_refused():
    first = release(snapshot(np.arange(600)))
    with pytest.raises(JobError, match=r"300 of the last release's 600 people are gone.*max_churn"):
        release(snapshot(np.arange(300)), earlier=first)
    with pytest.raises(PromiseError, match=r"60 stand-ins.*max_stale = 0.05.*--new-series"):
        release(snapshot(np.arange(540), max_stale=0.05), earlier=first)


def test_matching_pairs_all_of_the_smaller_side_even_when_the_sides_are_far_apart():
    generator = np.random.default_rng(0)
    people, seats = generator.random((2500, 3), np.float32), 9 + generator.random((3000, 3), np.float32)
    rows, columns = match_nearest(people, seats, generator)
    assert (len(set(rows)), len(set(columns))) == (2500, 2500)


def test_a_year_of_daily_snapshots_stays_within_max_stale():
    """9,498 people with 8 values, of whom 0.2% leave and 0.2% join each day."""
    generator, size, daily = np.random.default_rng(0), 9498, 19
    values, people = generator.integers(8, size=size + 365 * daily), np.arange(size)
    rules = make_rules([np.append(np.bincount(values[:size]), 0)], [False], [0.5], 4, "distinct", 3.0)
    book, seat_values, worst = ledger.first_ledger([6] * (size // 6), people, np.zeros(size, bool)), values[:size], 0
    for day in range(365):
        people = np.append(generator.permutation(people)[daily:], size + day * daily + np.arange(daily))
        holders, waiting = ledger.reseat(book, seat_values, people)
        for value in range(8):
            seats, own = ledger.open_seats(book, holders), waiting[values[people[waiting]] == value]
            seats = seats[seat_values[seats] == value][: len(own)]
            holders.nodes[seats], waiting = own[: len(seats)], np.setdiff1d(waiting, own[: len(seats)])
        codes = values[people[waiting]].astype(np.int32)[None]
        new = waiting[clusterable(codes, codes, [rules.shares], rules, 6)]
        worst = max(worst, len(ledger.open_seats(book, holders)) / size, (len(waiting) - len(new)) / size)
        book = ledger.next_ledger(book, holders, new, [len(new)] if len(new) else [], people)
        seat_values = np.append(seat_values, values[people[new]])
    assert 0.002 < worst <= 0.05
