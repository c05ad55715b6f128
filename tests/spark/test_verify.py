"""`verify` on a release that is built by hand. A run of Spark is slow, so each test changes it in many places."""

import json
import math
import random
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pycanon import anonymity

from kmfc_spark import audit
from kmfc_spark.release.manifest import Reference
from kmfc_spark.storage import files
from tests.handmade import BANDS, ILL, JANUARY, Case, assert_fails

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"


@pytest.fixture
def case(spark, tmp_path):
    return Case(spark, tmp_path)


def test_a_sound_release_passes_and_the_session_is_left_as_it_was(case, spark):
    case.weigh("resample")
    settings, cached = spark.sql("SET").collect(), spark.sparkContext._jsc.getPersistentRDDs().size()
    verdict = case.verify()
    assert verdict.failures == ()
    assert any("covered their people's true values" in line for line in verdict.not_checked)
    assert (spark.sql("SET").collect(), spark.sparkContext._jsc.getPersistentRDDs().size()) == (settings, cached)


def test_changed_rows_are_rejected(case):
    nodes = case.nodes
    nodes["age_max"][5] = 38
    nodes["age_min"][8:12] = [-(2**63)] * 4
    nodes["age_synthetic"][12] = 2**63 - 1
    nodes["first.seen_min"][16:20], nodes["first.seen_max"][16:20] = [JANUARY.replace(year=9999)] * 4, [JANUARY] * 4
    nodes["first.seen_synthetic"][16:20] = [None] * 4
    nodes["job"][:8] = [["vet", "cook"]] * 4 + [["cook", *(f"x{n:02}" for n in range(64))]] * 4
    nodes["job"][8] = ["vet", None]
    nodes["job_synthetic"][12] = "cook"
    nodes["town"][23] = None
    nodes["height_synthetic"][:2] = [math.nan, -math.inf]
    nodes["pay"][:2] = [2999.0, None]
    nodes["pay_max"][22], nodes["pay"][22] = 2800.0, 2700.0
    nodes["cluster"][20:] = [9] * 4
    assert_fails(
        case.verify(t=1),
        "differ in their quasi-identifiers: 3",
        "differ in 'age': 1",
        "differ in 'job': 1",
        "differ in 'town': 1",
        "range of 'age' has an end that is not round: 4",
        "synthetic 'age' is outside their range: 1",
        "'first.seen' is not a range: 4",
        "'job' is not a sorted set: 4",
        "'job' lists over 64 values: 4",
        "synthetic 'job' is outside their set: 1",
        "made-up 'height' is not finite: 2",
        "'pay' is not within its band: 2",
        "bands of 'pay' that overlap",
        "cluster numbers",
        "not what the tables show: t, gain",
    )


def test_a_changed_graph_and_changed_sensitive_values_are_rejected(case):
    case.weigh("resample")
    case.privacy = replace(case.privacy, diversity="entropy")
    edges, nodes = case.edges, case.nodes
    edges["src"][-3:], edges["dst"][-3:] = [20, 22, 22], [99, 22, 22]
    edges["weight"][0], edges["weight_max"][2] = 5.5, math.inf
    edges["weight_min"][1] = 4.0
    nodes["id"][:2] = [1, 0]
    nodes[ILL][:8] = ["flu", None, None, None, "flu", "flu", "flu", "gout"]
    nodes[ILL][8:12] = ["gout"] * 4
    nodes["pay_min"] = [low or 1000.0 for low in nodes["pay_min"]]
    case.shares["pay"] = case.shares["pay"].model_copy(update={"values": ((1000, 2000), *BANDS[1:])})
    assert_fails(
        case.verify(k=5),
        "nodes whose id repeats or is out of order: 1",
        "edges that repeat or are out of order: 1",
        "src is not below their dst: 2",
        "ends of edges that are no node: 1",
        "differ in degree: 1",
        "weight is not within its range: 2",
        "bands of the weights that overlap",
        "fewer than 5 nodes: 6",
        f"fewer than 2 distinct values of {ILL!r}: 2",
        f"entropy of {ILL!r} is below log 2: 3",
        f"further than 0.3 from the release's distribution of {ILL!r}: 3",
        f"a value of {ILL!r} is over 0.25 more common than in the release: 2",
        "outer ends of the bands of 'pay' that are not open",
        "not what the tables show: l, t, gain, entropy_l",
    )


def test_a_later_release_is_held_to_its_reference_and_a_lost_row_shows(case):
    case.follow(None, None, stand_ins=10, stale=10)
    case.privacy = replace(case.privacy, max_stale=0.5, diversity="recursive", c=1.0)
    case.reference["pay"] = Reference(values=BANDS, counts=[22, 1, 1], missing=0)
    case.nodes["age_synthetic"][0], case.nodes["job_synthetic"][0] = 99, "vet"
    case.nodes = {name: cells[:12] + cells[13:] for name, cells in case.nodes.items()}
    assert_fails(
        case.verify(k=3),
        "ids that are missing, negative or beyond",
        "ends of edges that are no node: 2",
        "from the first release's distribution of 'pay': 6",
        "'pay' is over 0.25 more common than in the first release: 6",
        f"recursively (1, 2)-diverse in {ILL!r}: 6",
        "recursively (1, 2)-diverse in 'pay': 6",
        "max_stale allows 11: 20",
        "it states 24 nodes, and the tables hold 23",
        "not what the tables show",
    )


def test_files_whose_rows_overlap_and_a_changed_readme_are_rejected(case):
    release = Path(case.publish().path)
    edges = pq.read_table(release / "edges")
    pq.write_table(edges.take([0, 1, 2, 3, 4, 5, 6, 7, 8, 10]), release / "edges/part-00000.parquet")
    pq.write_table(edges.take([9, *range(11, 24)]), release / "edges/part-00001.parquet")
    (release / "README.md").write_text("Node 3 is Ann.\n" + (release / "README.md").read_text())
    (release / "people.csv").write_text("Ann")
    verdict = audit.verify_release(files.folder(case.spark, release))
    assert_fails(verdict, "edges that repeat or are out of order: 1", "README.md is missing, or", "'people.csv'")


@pytest.mark.parametrize("release", ["series/release2", "numeric/release1"])
def test_format_1_verifies(spark, release):
    verdict = audit.verify_release(files.folder(spark, FORMAT_1 / release))
    assert verdict.failures == ()
    assert verdict.reached["link_limit"] == "applies"


@pytest.mark.filterwarnings("ignore")
def test_a_changed_release_of_format_1_is_measured_as_pycanon_and_counting_do(spark, tmp_path):
    release = Path(shutil.copytree(FORMAT_1 / "numeric/release1", tmp_path / "release"))
    nodes, rng = pq.read_table(release / "nodes").to_pydict(), random.Random(1)
    ids, cluster_of = nodes["id"], dict(zip(nodes["id"], nodes["cluster"], strict=True))
    # Doubles would not tell these apart.
    nodes["pay"] = [2**60 + rng.randrange(40) for _ in ids]
    nodes["age_max"] = [None] * len(ids)
    mates = [node for node in ids if cluster_of[node] == nodes["cluster"][0]]
    pairs = sorted({(a, b) for a in ids for b in ids if a < b and (rng.random() < 0.05 or {a, b} <= set(mates))})
    src, dst = zip(*pairs, strict=True)
    weights = {"weight_min": [math.nan] + [1.0] * len(pairs[1:]), "weight_max": [1.0] * len(pairs[1:]) + [2.0]}
    schema = pq.read_schema(release / "nodes/part-00000.parquet")
    pq.write_table(pa.table(nodes, schema), release / "nodes/part-00000.parquet")
    pq.write_table(pa.table({"src": src, "dst": dst, **weights}), release / "edges/part-00000.parquet")
    verdict = audit.verify_release(files.folder(spark, release), l=1, t=1)

    table = pd.DataFrame(nodes).assign(pay=lambda table: table["pay"] - 2**60)
    assert verdict.reached["k"] == anonymity.k_anonymity(table, ["cluster"])
    for column in ("condition", "pay"):
        assert verdict.reached["l"][column] == anonymity.l_diversity(table, ["cluster"], [column])
        assert verdict.reached["t"][column] == pytest.approx(anonymity.t_closeness(table, ["cluster"], [column]))
    sizes, links = Counter(cluster_of.values()), Counter(frozenset((cluster_of[a], cluster_of[b])) for a, b in pairs)
    possible = {key: math.prod(map(sizes.get, key)) if len(key) > 1 else math.comb(sizes[min(key)], 2) for key in links}
    dense = sum(links[key] / possible[key] > 0.75 for key in links)
    stated = json.loads((release / "manifest.json").read_text())["counts"]["edges"]
    assert_fails(
        verdict,
        "'age' is not a range: 120",
        "differ in degree",
        f"over 75% linked: {dense}",
        "weight is not a range: 1",
        "resampled edges with a range of weights: 1",
        f"states {stated} edges, and the tables hold {len(pairs)}",
        "not what the tables show",
    )
