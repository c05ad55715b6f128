"""Each attack is real: it succeeds on the input or on a weak release, and its control is fair."""

from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, pack_case
from kmfc_spark.evaluation.alignment import align
from kmfc_spark.evaluation.attacks import control
from kmfc_spark.evaluation.loss import compare_edges
from kmfc_spark.evaluation.measures import run_attacks
from kmfc_spark.evaluation.published import of_draft
from kmfc_spark.evaluation.scales import scales_of
from kmfc_spark.generate.model import Model, draw_edges
from kmfc_spark.pipeline import draft_release
from kmfc_spark.secret import Secret

PEOPLE = 1_000


def attacked(case):
    graph = pack_case(case)
    draft = draft_release(graph, case.job, Secret(b"key", case.job, graph.fingerprint), lambda _: nullcontext())
    aligned = align(graph, of_draft(graph, draft), scales_of(graph, case.job.privacy.k))
    edges = None if case.edges is None else compare_edges(aligned)
    return run_attacks(aligned, edges, np.arange(graph.node_count) % 7, case.job, np.random.default_rng(0))


def social(**privacy):
    random, edges = np.random.default_rng(0), draw_edges(Model(PEOPLE, 16, 0), 0)
    born = pa.array(random.integers(0, 15_000, PEOPLE, np.int32)).cast(pa.date32())
    quasi = {"born": born, "town": random.choice(["a", "b", None], PEOPLE).tolist()}
    sensitive = {"illness": random.choice(list("abcdefgh"), PEOPLE), "pay": random.lognormal(10, 1, PEOPLE)}
    weights = random.integers(1, 100, len(edges))
    return make_case(PEOPLE, np.column_stack([edges["src"], edges["dst"]]), quasi, sensitive, weights, **privacy)


def test_every_attack_succeeds_on_the_input_and_a_default_release_stops_all_but_one():
    attacks, done = attacked(social())
    assert done == {"people": PEOPLE, "held_out": PEOPLE // 5, "whole_input": True, "problem": None}
    assert len(attacks) == 15
    assert [name for name, attack in attacks.items() if attack["source"] < 0.85] == ["degree"]
    # Few clusters hold both of a stranger's sensitive values, and a member's own always does.
    assert {name for name, attack in attacks.items() if attack["alarming"]} <= {"informed_membership"}
    # Nothing but a person's own record tells their illness or pay.
    assert all(attacks[name]["control"] < 0.2 for name in ("rows", "nearest", "model"))


def test_real_edges_raise_the_alarms_of_links_and_of_linkability():
    attacks, _ = attacked(social(structure="edit"))
    assert all(attacks[name]["alarming"] for name in ("friends", "seeds", "any_link"))
    assert attacks["seeds"]["release"] > 0.8


def test_narrow_rows_of_many_columns_show_who_is_in_the_data_and_their_values():
    random = np.random.default_rng(0)
    quasi = {f"q{number}": random.random(PEOPLE) for number in range(8)}
    attacks, _ = attacked(
        make_case(PEOPLE, None, quasi, {"s": random.choice(list("abcdefghij"), PEOPLE)}, k=2, l=1, t=1)
    )
    assert attacks["membership"]["alarming"] and attacks["rows"]["alarming"]


def test_what_is_true_of_everyone_is_not_laid_at_the_releases_door():
    age = np.random.default_rng(0).integers(20, 80, PEOPLE)
    case = make_case(PEOPLE, None, {"age": age}, {"retired": np.where(age < 60, "no", "yes")}, l=1, t=1, max_gain=1)
    model = attacked(case)[0]["model"]
    assert model["release"] > 0.95 and abs(model["added"]) < 0.05


def test_a_large_input_gives_a_bounded_sample_of_whole_communities(monkeypatch):
    monkeypatch.setattr(control, "MOST_PEOPLE", 350)
    graph, communities = pack_case(social()), np.arange(PEOPLE) % 10
    sample = control.choose_sample(graph, communities, np.random.default_rng(0))
    assert sorted(np.unique(communities[sample], return_counts=True)[1]) == [50, 100, 100, 100]
    monkeypatch.setattr(control, "MOST_EDGE_ENDS", 2_000)
    assert 1_800 < graph.degrees[control.choose_sample(graph, communities, np.random.default_rng(0))].sum() <= 2_000


@pytest.mark.parametrize("edges", [None, [(0, 1), (1, 2)]])
def test_too_few_people_for_a_control_are_said_to_be_so(edges):
    attacks, done = attacked(make_case(20, edges, {"age": list(range(20))}))
    assert "too few people" in done["problem"] and "membership" not in attacks
