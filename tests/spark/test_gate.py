"""The gate on a release that is built by hand. A run of Spark is slow, so each test changes it in many places."""

import datetime
import json
import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from kmfc_spark import audit
from kmfc_spark.audit import weights
from kmfc_spark.audit.batches import to_arrow
from kmfc_spark.release.manifest import Reference, Series, Shares
from tests.handmade import BANDS, COUNT, ILL, JANUARY, Case, assert_fails, each


@pytest.fixture
def case(spark, tmp_path, monkeypatch):
    # As in a large input, the weights' holders are first looked for in a sample.
    monkeypatch.setattr(weights, "_SAMPLED_ROWS", 8)
    return Case(spark, tmp_path)


def category_loss(values, covered):
    """By its definition, from each person's pooled value and the values that their set covers."""
    counts = Counter(values)
    entropy = -sum(count / COUNT * math.log(count / COUNT) for count in counts.values())
    logs = [math.log(sum(map(counts.get, own)) / counts[value]) for value, own in zip(values, covered, strict=True)]
    return np.mean(logs) / entropy


def test_a_sound_release_passes_and_its_loss_is_measured(case):
    case.weigh("edit")
    case.series = audit.SeriesFiles(np.invert, case.state(case.people()))
    verdict = case.gate()
    assert verdict.failures == ()
    stated, loss = case.manifest(), json.loads(json.dumps(verdict.to_json(), allow_nan=False))["loss"]
    assert verdict.counts == stated.counts
    assert verdict.reached == {name: pytest.approx(value) for name, value in stated.reached.items()}
    jobs, towns = [*case.true["q2"][:20], "*", "*", "*", "cook"], case.true["q3"]
    north, anywhere = ["Ayr", "Oban"], ["Ayr", "Oban", "Bath", None]
    columns = {
        "age": 3 / 24,
        "first.seen": 8 * 7 / 20 / 20,
        "job": category_loss(jobs, case.nodes["job"]),
        "town": category_loss(towns, each(north, north, ["Bath"], ["Bath"], [None], anywhere)),
    }
    assert loss["columns"] == pytest.approx(columns)
    assert loss["search"] == pytest.approx(math.hypot(*columns.values(), 6 / 48) / math.sqrt(5))
    ncp = {"age": (4 * 8 + 2 * 7) / 46 / 6, "first.seen": 2 * 22 / 68 / 6, "job": 3 / 5 / 6, "town": (2 + 3) / 3 / 6}
    assert loss["ncp_by_column"] == pytest.approx(ncp)
    assert (loss["edited"], loss["true_l"]) == (0, {ILL: 2, "pay": 3})
    assert loss["true_t"] == pytest.approx(stated.reached["t"])


def test_what_is_untrue_or_rests_on_few_people_is_rejected(case):
    case.weigh("resample")
    nodes, true = case.nodes, case.true
    nodes["age_min"][:4] = [20] * 4
    nodes["age_min"][8:12] = [37] * 4
    nodes["age_min"][20:] = [61] * 4
    nodes["age_min"][12:16] = [46] * 4
    nodes["first.seen_max"][4:8] = [JANUARY + datetime.timedelta(3)] * 4
    nodes["first.seen_max"][16:20] = [true["q1"][20]] * 4
    nodes["job"][20:] = [["*", "cook", "spy"]] * 4
    nodes["job_synthetic"][21] = "nun"
    true["q2"][0], true["q3"][8] = "vet", "Ayr"
    true["q3"][16], true["q3"][21] = "Oban", "Oban"
    nodes["town_synthetic"][0] = "Bath"
    nodes["genre_synthetic"][0] = "ska"
    nodes["height_synthetic"] = [2] * COUNT
    nodes[ILL][20] = "pox"
    case.shares[ILL] = Shares(values=["flu", "pox"], shares=[0.9, 0.1], missing=0.0)
    end = true["s1"][15]
    case.shares["pay"] = Shares(values=[*BANDS[:2], (3000, end), (end, None)], shares=[0.25] * 4, missing=0.0)
    for node in range(0, COUNT, 4):
        nodes["pay_min"][node], nodes["pay_max"][node] = (3000.0, end) if node < 12 else (end, None)
        nodes["pay"][node] = nodes["pay_min"][node]
    case.edges["weight_min"][1], case.edges["weight"][1], case.true_edges["weight"][1] = 50.0, 51.0, 77.0
    case.edges["weight_max"][2:] = [high or 50.0 for high in case.edges["weight_max"][2:]]
    assert_fails(
        case.gate(),
        "range of 'age' ends beyond the 4 most extreme people: 4",
        "range of 'age' covers fewer than 4 people: 4",
        "range of 'age' ends at the value of fewer than 4 people: 8",
        "people whose 'age' is outside what is published: 1",
        "range of 'first.seen' ends at the value of fewer than 4 people: 8",
        "range of 'first.seen' has an end that is not round: 4",
        "'job' names a value of fewer than 4 people: 4",
        "synthetic 'job' is a value of fewer than 4 people: 1",
        "people whose 'job' is outside what is published: 1",
        "people whose 'town' is outside what is published: 2",
        "'town' names a value of fewer than 4 people: 4",
        "synthetic 'town' is outside their label: 1",
        "synthetic 'genre' is a value of fewer than 4 people: 1",
        "columns of 'height' without the input's type",
        f"published values of {ILL!r} that fewer than 4 people hold: 1",
        f"manifest's values of {ILL!r} that fewer than 4 people hold: 1",
        "bands of 'pay' with fewer than 4 people: 2",
        "bands of 'pay' that end at the value of fewer than 4 people: 1",
        "bands of weights whose edges touch fewer than 4 people",
    )


def test_edits_and_real_weights_are_held_to_their_limits(case):
    case.weigh("edit")
    case.true["s0"][:8] = ["flu"] * 8
    case.nodes[ILL][4:8] = ["flu", "flu", "flu", "gout"]
    case.true["s1"] = [1000.5] * 16 + case.true["s1"][16:]
    case.true["s1"][:4] = [1000.5, 2000.5, 3000.5, 3000.5]
    case.true["s1"][4] = 3000.5
    case.edge_settings = replace(case.edge_settings, combine="mean", dangling="drop")
    # The first of these leaves the mean of its edge as it is, and the last is no edge.
    for src, dst, weight in [("person 1", "person 0", 1.0), ("person 3", "person 2", 2.0), ("person 3", "nobody", 9.0)]:
        for name, cell in {"src": src, "dst": dst, "weight": weight}.items():
            case.true_edges[name].append(cell)
    case.witness["weight"][10] = case.true_edges["weight"][10] = 1.0
    case.witness["dst"][20] = 22
    assert_fails(
        case.gate(),
        f"more than one falsified cell of {ILL!r}: 1",
        f"true values of {ILL!r} are all the same: 2",
        f"falsified cells of {ILL!r}, where max_edited allows 1: 3",
        "more than one falsified cell of 'pay': 3",
        "true values of 'pay' are all the same: 2",
        "falsified cells of 'pay', where max_edited allows 1: 9",
        "'pay' is over 0.25 more common than in the input: 6",
        "real edges whose weight is not the input's: 1",
        "range omits their weight: 1",
        "edges that the release or the witness lacks: 2",
        "weights fit fewer than 2 nodes of their cluster: 4",
    )


def test_a_table_without_edges_is_held_to_t_against_the_input(case):
    case.edges = case.true_edges = None
    case.privacy = replace(case.privacy, max_edited=1.0, max_gain=1.0)
    case.true["s0"] = ["flu"] * 20 + ["gout"] * 4
    assert_fails(case.gate(), f"from the input's distribution of {ILL!r}: 6")


def test_the_mapping_must_be_one_to_one(case):
    case.mapping["id"][0] = 1
    case.mapping["source_id"][5], case.mapping["source_id"][9] = "person 6", "a stranger"
    assert_fails(
        case.gate(),
        "id repeats another's: 1",
        "repeated or unknown, or whose id is no node: 2",
        "stand for nobody: 3",
        "people who have no node: 2",
    )


def next_day(case):
    """Gives the new state's people. Cluster 0 is retired, and newcomers with its values take its number.

    Person 0 remains of it, all of cluster 1 and person 8 have left, person 12 has changed, and one newcomer waits.
    """
    people = case.people()
    case.follow(case.state(people), case.manifest(), stand_ins=5, stale=1, held_back=1, unlisted=1)
    names = case.true["source_id"]
    names[:4] = case.mapping["source_id"][:4] = [f"newcomer {i}" for i in range(4)]
    names[4:6] = ["person 0", "waiting"]
    case.true = {name: cells[:6] + cells[9:] for name, cells in case.true.items()}
    case.mapping = {name: cells[:4] + cells[9:] for name, cells in case.mapping.items()}
    case.true["q0"][9], case.true["s0"][9] = 99, "gout"
    people = {name: cells + cells[:5] for name, cells in people.items()}
    people["person"][24:] = [*people["person"][:4], *case.tokens(["waiting"])]
    people["person"][:4] = case.tokens(names[:4])
    people["cluster"][24:], people["waiting"][28] = [None] * 5, True
    people["present"][4:9], people["present"][25:28] = [False] * 5, [False] * 3
    return people


def test_a_later_release_passes(case):
    people = next_day(case)
    case.series = case.series._replace(state=case.state(people))
    verdict = case.gate()
    assert verdict.failures == ()
    assert (verdict.loss["edited_cells"], verdict.loss["fewest_real_members"]) == ({ILL: 1, "pay": 0}, 0)


def test_a_later_release_may_change_no_row_and_move_nobody(case):
    earlier = case.people()
    earlier["cluster"][0] = None
    earlier = case.state(earlier)
    next_day(case)
    case.series = case.series._replace(earlier=earlier)
    nodes, names = case.nodes, case.mapping["source_id"]
    case.privacy = replace(case.privacy, max_stale=0.1)
    case.counts["stand_ins"] = 10
    case.reference["pay"] = Reference(values=BANDS, counts=[6, 11, 7], missing=0)
    case.true["q2"][0], case.true["s0"][0] = "vet", "gout"
    # Cluster 1, of which nobody is left, and cluster 5 change their rows.
    nodes["age_max"][4:8] = [38] * 4
    nodes["pay_min"][23], nodes["pay_max"][23], nodes["pay"][23] = 2000.0, 3000.0, 2000.0
    # Two people of clusters 3 and 4 trade places, and one of the retired cluster takes a leaver's.
    names[7], names[11] = names[11], names[7]
    names.append("person 0")
    case.mapping["id"].append(8)
    promise = case.promise()
    assert_fails(
        case.gate(promise.model_copy(update={"series": promise.series.model_copy(update={"id": "ef56"})})),
        "clusters that hold people of a retired one: 1",
        "earlier clusters that are split: 2",
        "earlier clusters that are joined: 2",
        "size, row or sensitive values changed: 4",
        "people whose 'job' is outside what is published: 1",
        "'pay' is over 0.25 more common than in the first release: 1",
        f"new clusters with a falsified cell of {ILL!r}: 1",
        "max_stale allows 2: 5",
        "wrongly stated counts of stand_ins",
        "references of 'pay' that are not the first release's",
        "ids that are not the series'",
    )


def test_the_new_state_must_say_what_the_release_is(case):
    people = next_day(case)
    case.mapping["source_id"].append("waiting")
    case.mapping["id"].append(8)
    for name, cell in {"q0": 37, "q2": "vet", "q3": "Bath", "s1": 1001.0}.items():
        case.true[name][5] = cell
    people["degree"][12] = 3
    people["present"][13] = False
    people["waiting"][25] = True
    people["cluster"][4] = 2
    case.nodes["height_synthetic"][0] = 1.7
    state = case.state(people)
    case.nodes["height_synthetic"][0] = 1.6
    third = Series(**dict(case.promise().series) | {"reference": case.reference | {ILL: case.reference["pay"]}})
    case.series = case.series._replace(
        state=state, earlier_manifest=case.series.earlier_manifest.model_copy(update={"series": third})
    )
    case.number = 3
    assert_fails(
        case.gate(),
        "newcomers beside other nodes: 1",
        "references that changed",
        "files of nodes that differ from the release's: 2",
        "clusters whose size is not the release's: 2",
        "degree is not the release's: 1",
        "wrongly present or absent: 1",
        "cluster is not the mapping's: 1",
        "that they had a row: 2",
        "moved to another cluster: 1",
    )


def test_a_migration_keeps_the_clusters_of_format_1_whole_with_their_values(case):
    """Its clusters had two seats each, and its state lists the sensitive columns in another order."""
    seats = {"seat": list(range(COUNT)), "cluster": [seat // 2 for seat in range(COUNT)]}
    seats |= {"person": case.people()["person"], "s0": list(case.true["s1"]), "s1": list(case.true["s0"])}
    seats["cluster"][3], seats["cluster"][4] = 2, 1
    seats["s0"][12] = 3999.0
    manifest = case.manifest()
    columns = manifest.columns.model_copy(update={"sensitive": manifest.columns.sensitive[::-1]})
    manifest = manifest.model_copy(update={"format_version": 1, "series": None, "columns": columns})
    case.follow(case.folder(state=seats) / "state", manifest)
    case.true["q2"][0] = "vet"
    case.number = 3
    assert_fails(
        case.gate(),
        "earlier clusters that are split: 2",
        f"values of {ILL!r} that a cluster of format 1 has lost: 2",
        "values of 'pay' that a cluster of format 1 has lost: 3",
        "people whose 'job' is outside what is published: 1",
        "release numbers that do not follow the last",
    )


def test_a_table_reaches_the_driver_without_the_call_that_spark_3_lacks(spark, monkeypatch):
    frame = spark.range(0, 5, numPartitions=2).selectExpr("IF(id = 2, NULL, id) AS number", "string(id) AS text")
    for owner in type(frame).__mro__:
        if "toArrow" in vars(owner):
            monkeypatch.delattr(owner, "toArrow")
    assert to_arrow(frame).to_pydict() == {"number": [0, 1, None, 3, 4], "text": list("01234")}
