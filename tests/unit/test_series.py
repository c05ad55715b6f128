"""A series: rows never change, newcomers form new clusters, and whole clusters retire."""

from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.igraph_measures import modularity
from benchmarks.in_memory import make_case, release
from kmfc_spark.errors import JobError, PromiseError
from kmfc_spark.job.settings import Search
from tests.brute_force import check_rows, degrees_of, distance, gain, is_diverse, sensitive_cells

EVERYONE = 3000
ROW = ("age_min", "age_max", "town")


def snapshot(people, changed=(), weighted=False, sensitive=("illness", "pay"), **privacy):
    """The graph among these people, of a fixed larger population."""
    generator = np.random.default_rng(0)
    ages, towns, illnesses, pay = (generator.integers(bound, size=EVERYONE) for bound in (80, 5, 7, 9000))
    edges, numbers = generator.integers(EVERYONE, size=(15 * EVERYONE, 2)), np.full(EVERYONE, -1)
    illnesses[list(changed)] += 1
    numbers[people] = np.arange(len(people))
    edges = numbers[edges][(numbers[edges] >= 0).all(axis=1)]
    columns = {"illness": pa.array(illnesses[people].astype(str), mask=illnesses[people] == 0), "pay": pay[people]}
    case = make_case(
        len(people),
        edges,
        {"age": ages[people], "town": towns[people].astype(str)},
        {name: columns[name] for name in sensitive},
        edges.sum(axis=1) % 9 if weighted else None,
        search=Search(effort=0.05),
        **privacy,
    )
    return case._replace(ids=np.array(people))


def rows_by_person(case, released, first, known=()):
    """Checks one release, and returns each published person's row."""
    privacy, nodes, members = case.job.privacy, released.nodes.to_pylist(), defaultdict(list)
    for node, row in enumerate(nodes):
        members[row["cluster"]].append(node)
    in_no_row, degrees, found = members.pop(None, []), degrees_of(released.edges, len(nodes)), {}
    assert not degrees[in_no_row].any()
    columns = {name: sensitive_cells(released.nodes, name) for name in case.job.nodes.sensitive}
    references = {name: sensitive_cells(first.nodes, name) for name in columns}
    for own in members.values():
        assert len(own) >= 6
        assert len({repr([degrees[node], *(nodes[node][name] for name in ROW)]) for node in own}) == 1
        values = {name: [cells[node] for node in own] for name, cells in columns.items()}
        for name, cells in values.items():
            assert is_diverse(cells, privacy, first.draft.terms.l[name])
            assert distance(cells, references[name], name == "pay") <= (0.2 if name == "pay" else 0.5) + 1e-9
            assert gain(cells, references[name]) <= 0.25 + 1e-9
        people = case.ids[[node for node in own if node < case.node_count]].tolist()
        if people and not set(people) & set(known):
            assert len(people) == len(own)
            check_rows(case, released, [own])
        row = len(own), [nodes[own[0]][name] for name in ROW], [Counter(cells) for cells in values.values()]
        found |= dict.fromkeys(people, (row, frozenset(people)))
    counts = released.draft.figures["counts"]
    assert len(in_no_row) == counts.get("held_back", 0) + counts.get("unlisted", 0)
    assert len(nodes) - case.node_count == counts.get("stand_ins", 0)
    return found


@pytest.mark.parametrize("seed", range(6))
def test_nobodys_row_ever_changes(seed, request):
    if seed % 2:
        request.getfixturevalue("many_shards")
    generator, people, changed = np.random.default_rng(seed), np.arange(600), set()
    sensitive = [("illness", "pay"), ("pay",), ()][seed % 3]
    settings = {"structure": ["resample", "edit"][seed // 3], "weighted": seed % 3 == 0, "sensitive": sensitive}
    rows, born, released, first = {}, {}, None, None
    for number in range(6):
        case = snapshot(people, changed, **settings)
        released = release(case, earlier=released)
        first = first or released
        for person, (row, mates) in rows_by_person(case, released, first, rows).items():
            assert rows.setdefault(person, row) == row
            assert {born.setdefault(mate, number) for mate in mates} == {born[person]}
        assert len(released.draft.nodes) == pytest.approx(len(people), rel=0.05)
        # Many of those who join were there before.
        joining = generator.choice(np.setdiff1d(np.arange(900), people), generator.integers(20, 100), replace=False)
        people = np.union1d(generator.permutation(people)[40:], joining)
        changed |= set(generator.choice(people, 4))
    counts = released.draft.figures["counts"]
    assert counts["unlisted"] > 0
    assert counts["stale"] > 0 or "illness" not in sensitive
    assert counts["held_back"] < 0.03 * len(people)


def counts_of(released):
    return released.draft.figures["counts"]


def test_newcomers_wait_until_they_are_enough_and_are_not_new_twice():
    first = release(snapshot(np.arange(600)))
    second = release(snapshot(np.arange(603)), earlier=first)
    assert (counts_of(second)["held_back"], counts_of(second)["joined"]) == (3, 3)
    third = release(snapshot(np.arange(700)), earlier=second)
    assert (counts_of(third)["held_back"], counts_of(third)["joined"]) == (0, 97)


def test_one_leaver_changes_no_row_and_retires_nothing():
    old, new = snapshot(np.arange(600)), snapshot(np.arange(1, 600))
    first = release(old)
    second = release(new, earlier=first)
    before, after = rows_by_person(old, first, first), rows_by_person(new, second, first, range(600))
    assert {person: row for person, (row, _) in after.items()} == {
        person: before[person][0] for person in range(1, 600)
    }
    assert (len(second.draft.nodes), counts_of(second)["retired_clusters"]) == (600, 0)
    entries = second.draft.people.to_pylist()
    assert [entry["group"] for entry in entries if not entry["present"]] == [None]


def test_the_same_snapshot_states_the_same_shares_and_one_change_moves_them_all():
    first = release(snapshot(np.arange(600)))
    same, changed = (release(snapshot(np.arange(600), people), earlier=first).draft.terms for people in ((), [3]))
    assert same.shares == first.draft.terms.shares
    moves = np.subtract(changed.shares["illness"].shares, same.shares["illness"].shares)
    assert (np.abs(moves) > 1 / 600).sum() > 2


def test_a_half_loaded_snapshot_and_a_series_past_its_own_limit_are_refused():
    first = release(snapshot(np.arange(600)))
    with pytest.raises(JobError, match=r"300 of the last snapshot's 600 people are gone.*max_churn"):
        release(snapshot(np.arange(300)), earlier=first)
    with pytest.raises(PromiseError, match=r"would stand for people who have left.*max_stale = 0.01.*--new-series"):
        release(snapshot(np.arange(540), max_stale=0.01), earlier=first)


def test_groups_last_until_the_links_have_moved_away_from_them():
    generator, people = np.random.default_rng(0), np.arange(600)
    starts = np.repeat(people, 8)
    ends = np.column_stack((starts, starts // 100 * 100 + generator.integers(100, size=len(starts))))

    def release_of(edges, earlier=None):
        return release(make_case(600, edges, {"age": people % 50}, search=Search(effort=0.05)), earlier=earlier)

    def groups(released):
        return released.draft.people.sort_by("person")["group"]

    first = release_of(ends)
    assert groups(release_of(ends[100:], first)) == groups(first)
    moved = release_of(generator.permutation(people)[ends], first)
    assert modularity(moved.edges, 600) == pytest.approx(modularity(ends, 600), rel=0.1)
