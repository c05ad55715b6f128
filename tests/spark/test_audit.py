"""The verifier and the gate, on releases built by hand and then changed in one place."""

import datetime
import itertools
import json
import random
from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pycanon import anonymity

from kmfc_spark import audit
from kmfc_spark.audit import verifier
from kmfc_spark.errors import JobError
from kmfc_spark.input.snapshot import Column, Snapshot
from kmfc_spark.job.settings import Edges, Job, Output, Privacy
from kmfc_spark.release import manifest
from kmfc_spark.release.manifest import Promise

TOWNS = {"Ayr": ("Ayr", "north", "*"), "Oban": ("Oban", "north", "*"), "Bath": ("Bath", "south", "*")}
BIG = 2**53


def day(number):
    return datetime.date(2020, 1, number)


class Case:
    """Twelve people in three clusters of four, on a ring. Person i is node 100 + i, and nothing is falsified."""

    def __init__(self, spark, folder):
        self.spark, self.folder, self.files = spark, folder, itertools.count()
        self.privacy = Privacy(k=4, l=2, t=0.3, weight_l=2, max_edited=0.1)
        self.edge_settings = Edges()
        self.quasi_identifiers = (
            Column("age", "numeric"),
            Column("first.seen", "date"),
            Column("job", "categorical"),
            Column("town", "categorical", TOWNS),
        )
        self.sensitive = (Column("ill.`ness", "categorical"), Column("pay", "numeric"))
        self.true = {
            "source_id": [f"person {i}" for i in range(12)],
            "q0": [20, 21, 22, None, 30, 30, 30, 30, 40, 50, 55, 60],
            "q1": [day(1), day(2), day(2), day(3), *[None] * 4, *[day(11)] * 4],
            "q2": ["cook", "cook", "vet", None, *["vet"] * 4, "cook", "élu", "élu", "élu"],
            "q3": ["Ayr", "Oban", "Ayr", "Ayr", *["Bath"] * 4, "Bath", None, "Ayr", "Ayr"],
            "s0": ["flu", "flu", "gout", "gout"] * 3,
            "s1": [BIG, BIG + 1, BIG + 2, BIG + 3] * 3,
        }
        by_cluster = {
            "cluster": [-7, 5, 2**62],
            "age_min": [20, 30, 40],
            "age_max": [22, 30, 60],
            "first.seen_min": [day(1), None, day(11)],
            "first.seen_max": [day(3), None, day(11)],
            "job": [["cook", "vet", None], ["vet"], ["cook", "élu"]],
            "town": ["north", "Bath", "*"],
        }
        self.nodes = {name: [value for value in values for _ in range(4)] for name, values in by_cluster.items()}
        self.nodes |= {"id": list(range(100, 112)), "ill.`ness": self.true["s0"][::-1], "pay": self.true["s1"][::-1]}
        self.mapping = {"source_id": list(self.true["source_id"]), "id": list(self.nodes["id"])}
        self.link([(i, (i + 1) % 12) for i in range(12)])
        self.witness = self.series = None

    def link(self, pairs):
        self.edges = {"src": [100 + min(pair) for pair in pairs], "dst": [100 + max(pair) for pair in pairs]}
        self.true_edges = {"src": [f"person {a}" for a, _ in pairs], "dst": [f"person {b}" for _, b in pairs]}

    def weigh(self, structure):
        """The ring's edges weigh 1, 2, 1, 2, ..., so every node has one of each."""
        self.privacy = replace(self.privacy, structure=structure)
        self.edge_settings = Edges(weight="w")
        weights = [1.0, 2.0] * 6
        self.witness = {name: list(ends) for name, ends in self.edges.items()} | {"weight": weights, "pool": [9] * 12}
        self.edges |= {"weight_min": list(weights), "weight_max": list(weights)}
        self.true_edges["weight"] = list(weights)

    def frame(self, columns):
        if columns is None:
            return None
        path = self.folder / f"{next(self.files)}.parquet"
        pq.write_table(pa.table(columns), path)
        return self.spark.read.parquet(str(path))

    @property
    def job(self):
        return Job(edges=self.edge_settings, privacy=self.privacy, output=Output(path="release", private="private"))

    def snapshot(self):
        return Snapshot(
            nodes=self.frame(self.true),
            node_count=len(self.true["source_id"]),
            quasi_identifiers=self.quasi_identifiers,
            sensitive=self.sensitive,
            edges=self.frame(self.true_edges),
            edge_rows=len(self.true_edges["src"]) if self.true_edges else 0,
            locate_dangling=str,
            dropped_columns=(),
            counts={},
        )

    def verify(self, promise=None):
        promise = promise or Promise.of(self.job, self.snapshot())
        return audit.verify_tables(self.frame(self.nodes), self.frame(self.edges), promise)

    def gate(self):
        tables = [self.frame(table) for table in (self.nodes, self.edges, self.mapping)]
        return audit.gate(*tables, self.snapshot(), self.job, self.frame(self.witness), self.series)


@pytest.fixture
def case(spark, tmp_path):
    return Case(spark, tmp_path)


def assert_fails(verdict, *fragments):
    """One failure for each fragment, and no other."""
    assert not verdict.holds
    assert len(verdict.failures) == len(fragments), verdict.failures
    for fragment in fragments:
        assert any(fragment in line for line in verdict.failures), (fragment, verdict.failures)


def test_a_sound_release_passes_and_its_loss_is_measured(case):
    verdict = case.gate()
    assert verdict.failures == ()
    assert verdict.counts == {"nodes": 12, "edges": 12, "clusters": 3}
    assert verdict.reached["k"] == 4
    assert verdict.reached["l"] == {"ill.`ness": 2, "pay": 4}
    assert verdict.reached["link_density"] == 0.5
    assert verdict.loss["edited"] == 0
    assert verdict.loss["ncp_by_column"] == pytest.approx(
        {"age": (2 + 20) / 40 / 3, "first.seen": 2 / 10 / 3, "job": (2 + 1) / 3 / 3, "town": (1 + 3) / 3 / 3}
    )


@pytest.mark.parametrize(("low", "high"), [(-1.7e308, 1.7e308), (-(2**63), 2**63 - 1), (BIG, BIG + 1)])
def test_extreme_ranges_have_a_finite_loss(case, low, high):
    case.true["q0"] = [low] * 11 + [high]
    case.nodes |= {"age_min": [low] * 12, "age_max": [low] * 8 + [high] * 4}
    verdict = case.gate()
    assert verdict.holds
    assert verdict.loss["ncp_by_column"]["age"] == pytest.approx(1 / 3)


def test_verify_holds_the_tables_to_their_manifest_and_says_what_it_cannot_see(case):
    written = json.dumps(manifest.build(Promise.of(case.job, case.snapshot()), case.gate(), "ab12"), allow_nan=False)
    assert "true_l" not in written
    promise = Promise.from_manifest(json.loads(written))
    verdict = case.verify(promise)
    assert verdict.holds
    assert any("cover each person's true values" in line for line in verdict.not_checked)

    boast = replace(promise.asking(k=5, l=3), stated_reached={**promise.stated_reached, "k": 5})
    case.link([(i, i + 1) for i in range(0, 12, 2)])
    assert_fails(case.verify(boast), "fewer than 5 nodes: 3", "fewer than 3 distinct", "states 12 edges", "show: k,")


@pytest.mark.parametrize(
    ("column", "row", "value", "fragments"),
    [
        ("age_max", 1, 23, ["differ in 'age': 1"]),
        ("first.seen_min", 5, day(1), ["differ in 'first.seen': 1", "'first.seen' is not a range: 1"]),
        ("job", 2, ["cook", "vet"], ["differ in 'job': 1"]),
        ("job", 9, ["élu", "cook"], ["differ in 'job': 1", "'job' is not a sorted set: 1"]),
        ("town", 11, None, ["differ in 'town': 1"]),
        ("id", 3, 104, ["id repeats another's: 1"]),
        ("cluster", 3, None, ["without an id or a cluster: 1"]),
    ],
)
def test_one_changed_cell_is_rejected(case, column, row, value, fragments):
    case.nodes[column][row] = value
    assert_fails(case.verify(), *fragments)


def test_a_removed_row_breaks_k(case):
    case.nodes = {name: cells[1:] for name, cells in case.nodes.items()}
    assert_fails(case.verify(), "fewer than 4 nodes: 1", "end that is no node: 2", "differ in degree: 2")


def test_a_missing_value_is_not_diversity(case):
    case.privacy = replace(case.privacy, t=1)
    case.nodes["ill.`ness"][:4] = ["flu", None, None, None]
    assert_fails(case.verify(), "fewer than 2 distinct values of 'ill.`ness': 1")


@pytest.mark.parametrize(
    ("settings", "fragment"),
    [
        ({"t": 0.16}, "further than 0.16 from the release's distribution of 'ill.`ness': 1"),
        ({"diversity": "entropy"}, "entropy of 'ill.`ness' is below log 2: 1"),
        ({"diversity": "recursive", "c": 3}, "recursively (3, 2)-diverse in 'ill.`ness': 1"),
    ],
)
def test_one_changed_value_breaks_a_tight_promise(case, settings, fragment):
    case.privacy = replace(case.privacy, **settings)
    assert case.verify().holds
    case.nodes["ill.`ness"][0] = "flu"
    assert_fails(case.verify(), fragment)


def test_the_schema_must_be_exact(case):
    case.nodes["email"] = ["someone@example.org"] * 12
    case.nodes["pay"] = [{"pay": 1, "name": "someone"}] * 12
    del case.nodes["town"]
    case.edges["is_real"] = [True] * 12
    assert_fails(
        case.verify(), "extra column, 'email'", "'pay' in nodes is struct", "lacks the column 'town'", "is_real"
    )


def test_the_graph_must_be_simple(case):
    case.edges["src"] += [100, 103, 104, 105, None]
    case.edges["dst"] += [101, 102, 104, 999, 106]
    assert_fails(case.verify(), "repeat another: 2", "not below their dst: 2", "no node: 2", "75% linked: 1")


def test_degree_zero_is_a_degree(case):
    case.link([(0, 4), (1, 5), (2, 6), (3, 8), (7, 9)])
    assert_fails(case.verify(), "differ in degree: 1")


@pytest.mark.parametrize(
    ("pairs", "structure", "link_limit", "holds"),
    [
        (list(itertools.combinations(range(4), 2)), "resample", "applies", False),
        (list(itertools.product(range(4), range(4, 8))), "resample", "applies", False),
        ([(a, b) for a in range(4) for b in range(4, 8) if b != a + 4], "resample", "applies", True),
        (list(itertools.combinations(range(4), 2)), "edit", "not promised", True),
        (list(itertools.combinations(range(12), 2)), "resample", "waived", True),
    ],
)
def test_the_link_limit(case, pairs, structure, link_limit, holds):
    case.link(pairs)
    case.privacy = replace(case.privacy, structure=structure)
    verdict = case.verify()
    assert [line.split(":")[0] for line in verdict.failures] == ([] if holds else ["Links"])
    assert verdict.reached["link_limit"] == link_limit
    assert any("waived" in line for line in verdict.not_checked) == (link_limit == "waived")


def test_the_gate_rejects_what_omits_a_true_value(case):
    case.true["q0"][0] = 19
    case.true["q1"][4] = day(5)
    case.true["q2"][4:6] = [None, "cook"]
    case.true["q3"][:3] = ["Bath", None, "Oban"]
    verdict = case.gate()
    assert_fails(verdict, "'age' is outside", "'first.seen' is outside", "'job' is outside", "'town' is outside")
    assert [line[-1] for line in verdict.failures] == ["1", "1", "2", "2"]


@pytest.mark.parametrize(
    ("column", "value", "fragment"),
    [
        ("id", 101, "stand for nobody: 1"),
        ("source_id", "person 1", "repeat another: 1"),
        ("source_id", "a stranger", "not in the input: 1"),
    ],
)
def test_the_mapping_must_be_one_to_one(case, column, value, fragment):
    case.mapping[column][0] = value
    assert_fails(case.gate(), fragment)


@pytest.mark.parametrize(
    ("first_values", "max_edited", "fragments"),
    [
        (["flu", "flu", "gout", None], 0.1, []),
        (["flu", "flu", "gout", None], 0.08, ["max_edited allows 0: 1"]),
        (["flu", "flu", "gout", "flu", "flu", "flu", "gout", "flu"], 0.1, ["max_edited allows 1: 2"]),
        (["flu", "gout", "acne", "acne"], 0.5, ["more than one falsified cell"]),
        (["flu"] * 4, 0.5, ["more than one falsified cell", "all the same"]),
        (["flu"] * 4, 1, []),
    ],
)
def test_the_limits_on_edits(case, first_values, max_edited, fragments):
    case.privacy = replace(case.privacy, max_edited=max_edited)
    case.true["s0"][: len(first_values)] = first_values
    verdict = case.gate()
    assert verdict.loss["edited_cells"]["ill.`ness"] > 0
    assert verdict.loss["true_l"]["ill.`ness"] == (1 if first_values == ["flu"] * 4 else 2)
    if fragments:
        assert_fails(verdict, *fragments)
    else:
        assert verdict.failures == ()


def test_one_edit_may_not_hide_that_all_are_the_same(case):
    case.true["s0"][:4] = ["flu"] * 4
    case.nodes["ill.`ness"][:4] = ["flu", "flu", "gout", "flu"]
    assert_fails(case.gate(), "are all the same: 1")


def test_t_holds_against_the_input_too(case):
    case.privacy = replace(case.privacy, max_edited=1)
    case.true["s0"] = ["flu"] * 11 + ["gout"]
    assert_fails(case.gate(), "from the input's distribution of 'ill.`ness': 3")


@pytest.mark.parametrize(("combine", "parts"), [("sum", [0.3, 0.7]), ("mean", [-1.0, 3.0]), ("max", [1.0, 0.0])])
def test_a_real_edge_carries_its_combined_weight(case, combine, parts):
    case.weigh("edit")
    case.edge_settings = replace(case.edge_settings, combine=combine)
    case.true_edges["weight"][0] = parts[0]
    case.true_edges["weight"][5] = 2.5
    for name, extra in {"src": "person 1", "dst": "person 0", "weight": parts[1]}.items():
        case.true_edges[name].append(extra)
    assert_fails(case.gate(), "not the input's: 1")


def test_a_one_way_link_is_no_real_edge_where_both_are_needed(case):
    case.weigh("edit")
    case.edge_settings = replace(case.edge_settings, direction="mutual")
    case.true_edges["weight"][5] = 2.5
    assert case.gate().failures == ()


def test_weights_must_fit_other_nodes(case):
    case.weigh("edit")
    case.true_edges["weight"][3] = case.witness["weight"][3] = 9.0
    assert_fails(case.gate(), "range omits their weight: 1", "fit fewer than 2 nodes of their cluster: 2")
    case.edges["weight_max"][3] = 9.0
    assert_fails(case.gate(), "fit fewer than 2 nodes of their cluster: 2")
    case.edges["weight_max"] = [2.0 if weight == 1 else 9.0 for weight in case.witness["weight"]]
    assert case.gate().failures == ()
    case.witness["dst"][0] = 105
    assert_fails(case.gate(), "not those of the witness")


def test_resampled_weights_come_from_rich_pools(case):
    case.weigh("resample")
    case.privacy = replace(case.privacy, weight_l=4)
    assert case.gate().failures == (), "the input has only two weights"
    case.witness["pool"][0] = -3
    case.edges["weight_max"][7] = 5.0
    assert_fails(case.gate(), "several pools: 1", "fewer than 2 distinct weights: 1", "a range of weights: 1")


def test_a_table_has_no_edges(case):
    edges, case.edges, case.true_edges = case.edges, None, None
    verdict = case.gate()
    assert verdict.holds
    assert "link_limit" not in verdict.reached
    case.edges = edges
    assert_fails(case.verify(), "the manifest lists none")


def next_day(case):
    """Person 5 leaves a stand-in, a newcomer is held back, and person 9 keeps a value that is no longer true."""
    first = case.gate().to_json()
    hashes = [row[0] for row in case.frame(case.mapping).selectExpr("xxhash64(source_id)").collect()]
    state = {
        "seat": [*range(12), 0],
        "cluster": [*(seat // 4 for seat in range(12)), None],
        "first": [*[True] * 12, None],
        "edited": [False] * 13,
        # The last row is of one who left seat 0 some time ago.
        "person": [~value for value in (*hashes, case.spark.sql("SELECT xxhash64('gone')").first()[0])],
        "s0": [*case.nodes["ill.`ness"], None],
        "s1": [*case.nodes["pay"], None],
    }
    counts = {"stand_ins": 1, "stale": 1, "held_back": 1, "fewest_real_members": 3}
    case.series = audit.Series(case.frame(state), first, np.invert, counts)
    case.privacy = replace(case.privacy, max_stale=0.2)
    case.mapping = {name: cells[:5] + cells[6:] for name, cells in case.mapping.items()}
    case.true["source_id"][5], case.true["q0"][5] = "newcomer", 99
    case.true["s0"][9] = "acne"


def test_a_later_release_passes_and_its_manifest_verifies(case):
    next_day(case)
    verdict = case.gate()
    assert verdict.failures == ()
    assert verdict.loss["edited_cells"] == {"ill.`ness": 1, "pay": 0}
    written = json.loads(json.dumps(manifest.build(Promise.of(case.job, case.snapshot()), verdict, "ab12")))
    assert (written["series"]["number"], written["series"]["stand_ins"]) == (2, 1)
    assert written["series"]["reference"]["ill.`ness"] == {"values": ["flu", "gout"], "counts": [6, 6], "missing": 0}
    assert case.verify(Promise.from_manifest(written)).failures == ()

    # The third release may not take the second's stale value for an edit of the first.
    case.series = case.series._replace(verdict=verdict.to_json(), counts=case.series.counts | {"stale": 0})
    third = case.gate()
    assert third.series["number"] == 3
    assert_fails(third, "stale values explain 0: 1")


def test_verify_takes_t_against_the_first_release(case):
    case.nodes["pay"] = [day(number) for number in (1, 3, 4, 9)] * 3
    case.sensitive = (case.sensitive[0], Column("pay", "date"))
    reference = {
        "ill.`ness": {"values": ["flu"], "counts": [3], "missing": 1},
        "pay": {"values": ["2020-01-02", "2020-01-04", "2020-01-06"], "counts": [1, 1, 2], "missing": 0},
    }
    series = {"max_stale": 0.1, "stand_ins": 1, "stale": 1, "held_back": 0, "reference": reference}
    promise = replace(Promise.of(case.job, case.snapshot()), stated_series=series)
    verdict = case.verify(promise)
    # The days rank as 2, 4, 4 and 6, and gout has a share of 0.
    assert verdict.reached["t"] == {"ill.`ness": 0.5, "pay": 0.125}
    assert_fails(verdict, "first release's distribution of 'ill.`ness': 3", "max_stale allows 1: 2")
    reference["pay"]["counts"][0] = -1
    with pytest.raises(JobError, match="reference for 'pay'"):
        case.verify(promise)


def test_a_cluster_must_keep_its_rows_of_values(case):
    next_day(case)
    # Each column keeps its values, but they are paired otherwise.
    case.nodes["pay"][5], case.nodes["pay"][6] = case.nodes["pay"][6], case.nodes["pay"][5]
    assert_fails(case.gate(), "other sensitive values than before: 3")


def test_one_who_returns_is_held_to_their_old_values(case):
    case.true["s0"][8:] = case.nodes["ill.`ness"][8:] = ["flu", "flu", "flu", "gout"]
    next_day(case)
    case.true["source_id"][4] = case.mapping["source_id"][4] = "gone"
    assert case.gate().failures == ()
    case.true["source_id"][4] = case.mapping["source_id"][4] = "person 4"
    case.true["source_id"][11] = case.mapping["source_id"][10] = "gone"
    assert_fails(case.gate(), "other sensitive values than before: 1")


def test_a_later_release_must_declare_its_counts_and_cover_its_members(case):
    next_day(case)
    honest = case.series
    case.series = honest._replace(counts=honest.counts | {"stand_ins": 0, "held_back": 2})
    assert_fails(case.gate(), "for the nodes: 1", "for the input: 1")
    case.series = honest._replace(counts=honest.counts | {"fewest_real_members": 4})
    assert_fails(case.gate(), "fewest real members: 1")
    case.series, case.privacy = honest, replace(case.privacy, max_stale=0.1)
    case.true["q0"][7] = 31
    assert_fails(case.gate(), "max_stale allows 1: 2", "'age' is outside what is published: 1")


@pytest.mark.filterwarnings("ignore")
def test_many_buckets_agree_with_pycanon_and_with_counting(case, monkeypatch):
    monkeypatch.setattr(verifier, "BUCKET_CELLS", 500)
    rng = random.Random(1)
    cluster = [number for number in range(25) for _ in range(rng.randint(5, 12))]
    rng.shuffle(cluster)
    ids = rng.sample(range(-(2**61), 2**61), len(cluster))
    case.quasi_identifiers = (Column("age", "numeric"),)
    case.nodes = {"id": ids, "cluster": cluster, "age_min": cluster, "age_max": cluster}
    case.nodes["ill.`ness"] = [rng.choice("abcdef") for _ in ids]
    case.nodes["pay"] = [round(rng.gauss(0, 1), 1) for _ in ids]
    pairs = rng.sample(list(itertools.combinations(sorted(ids), 2)), 900)
    case.edges = {"src": [a for a, _ in pairs], "dst": [b for _, b in pairs]}
    promise = Promise.of(case.job, case.snapshot())
    verdict = audit.verify_tables(case.frame(case.nodes).repartition(3), case.frame(case.edges).repartition(3), promise)

    table = pd.DataFrame(case.nodes)
    assert verdict.reached["k"] == anonymity.k_anonymity(table, ["age_min"])
    for column in ("ill.`ness", "pay"):
        assert verdict.reached["l"][column] == anonymity.l_diversity(table, ["age_min"], [column])
        assert verdict.reached["t"][column] == pytest.approx(anonymity.t_closeness(table, ["age_min"], [column]))

    cluster_of, sizes = dict(zip(ids, cluster, strict=True)), Counter(cluster)
    links = Counter(tuple(sorted((cluster_of[a], cluster_of[b]))) for a, b in pairs)
    possible = {(a, b): sizes[a] * (sizes[a] - 1) / 2 if a == b else sizes[a] * sizes[b] for a, b in links}
    assert verdict.reached["link_density"] == pytest.approx(max(links[key] / possible[key] for key in links))
    assert verdict.counts["edges"] == 900
