"""Measures of a release that is built by hand, in several shards, against brute force, igraph and statsmodels."""

from collections import Counter, defaultdict
from datetime import date
from itertools import combinations, zip_longest
from types import SimpleNamespace

import igraph
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from scipy.optimize import linear_sum_assignment
from statsmodels.regression.linear_model import OLS

from benchmarks import igraph_measures
from benchmarks.in_memory import make_case, pack_case
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation.alignment import align
from kmfc_spark.evaluation.answers import cores, epidemic, link_prediction, mixing, paths
from kmfc_spark.evaluation.answers.network import compare_homophily
from kmfc_spark.evaluation.answers.regression import regressions
from kmfc_spark.evaluation.answers.tables import compare_tables, sensitive_distributions
from kmfc_spark.evaluation.attacks.reidentification import reidentify
from kmfc_spark.evaluation.attacks.rows import covers
from kmfc_spark.evaluation.attacks.seeds import grow_matching
from kmfc_spark.evaluation.attacks.sensitive import guess_from_rows
from kmfc_spark.evaluation.loss import compare_edges, measure_loss
from kmfc_spark.evaluation.published import of_draft
from kmfc_spark.evaluation.scales import scales_of
from kmfc_spark.evaluation.sides import Links, Side
from kmfc_spark.generate.model import Model, draw_edges
from kmfc_spark.input.snapshot import Column
from kmfc_spark.release.manifest import Shares
from kmfc_spark.spark import sizing

NODES, K = 90, 3
PEOPLE = range(NODES)
# The last three people are in no row, and their nodes are stand-ins.
IN_A_ROW = range(NODES - 3)
both_sides = pytest.mark.parametrize("name", ["source", "release"])


def mates(person):
    return range(person - person % K, person - person % K + K)


@pytest.fixture(scope="module")
def case():
    """A weighted graph with small components and lone nodes, and a release with a few edits."""
    random = np.random.default_rng(1)
    pairs = {tuple(sorted(pair)) for pair in random.integers(0, 76, (230, 2)).tolist() if pair[0] != pair[1]}
    pairs |= {(0, 3), (0, 4), (0, 5), (1, 3), (1, 4), (6, 7), (7, 8), (76, 77), (77, 78), (80, 81), (5, 88)}
    real = {pair: float(random.integers(-3, 12)) for pair in sorted(pairs)}
    published = {pair: (w - random.integers(3), w + random.integers(3)) for pair, w in real.items() if sum(pair) % 9}
    published |= {(10, 82): (1.0, 1.0), (83, 84): (0.0, 5.0), (0, 4): (-np.inf, 20.0), (1, 4): (-9.0, np.inf)}
    true = pd.DataFrame(
        {
            "town": [["a", "b", "c", None][code] for code in random.integers(0, 4, NODES)],
            "age": random.integers(20, 70, NODES),
            "illness": random.choice(np.array(["flu", "gout", "mumps", None]), NODES, p=[0.45, 0.3, 0.12, 0.13]),
            "born": [date(1990, 1, 1 + int(day)) for day in random.integers(0, 5, NODES)],
        }
    )
    made_up = true.iloc[[mates(p)[(p + 1) % K] for p in PEOPLE]].reset_index(drop=True)
    made_up.loc[::10, "illness"] = "flu"
    sets = [sorted({true.town[mate] for mate in mates(p)}, key=str) for p in PEOPLE]
    ids = random.permutation(NODES)
    nodes = {"id": ids, "cluster": np.arange(NODES) // K, "town": sets, "town_synthetic": made_up.town}
    nodes |= {"age_min": [20] * NODES, "age_max": pa.nulls(NODES, pa.int64()), "age_synthetic": made_up.age}
    ends, ranges = np.sort(ids[np.array(list(published))]), np.array(list(published.values()))
    weights = [pa.array(end, mask=np.isinf(end)) for end in ranges.T]
    bands = Shares(values=((None, "1990-01-03"), ("1990-01-03", None)), shares=(0.4, 0.6), missing=0.0)
    draft = SimpleNamespace(
        nodes=pa.table(nodes | {"illness": made_up.illness, "born": made_up.born}),
        edges=pa.table([*ends.T, *weights], ["src", "dst", "weight_min", "weight_max"]),
        mapping=pa.table({"source_id": list(map(str, IN_A_ROW)), "id": ids[IN_A_ROW]}),
        terms=SimpleNamespace(shares={"born": bands}),
    )
    quasi, sensitive = (true[names].to_dict("list") for names in (["town", "age"], ["illness", "born"]))
    job = make_case(NODES, list(real), quasi, sensitive, list(real.values()), k=K)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sizing, "SHARD_CELLS", 400)
        graph = pack_case(job)
    assert graph.people.count > 2
    tables, scales = of_draft(graph, draft), scales_of(graph, K)
    looks = list(zip(true.town, true.age, strict=True))
    return SimpleNamespace(
        job=job.job,
        aligned=align(graph, tables, scales),
        source=SimpleNamespace(edges={pair: (w, w) for pair, w in real.items()}, looks=looks, table=true),
        release=SimpleNamespace(edges=published, looks=list(map(tuple, sets)), table=made_up),
        tables=tables,
    )


def friends_in(side):
    friends = [{} for _ in PEOPLE]
    for (a, b), ends in side.edges.items():
        friends[a][b] = friends[b][a] = ends
    return friends


def classes_of(case, name):
    """Each column and the degree as texts, with numbers in the input's twelfths."""

    def with_degrees(side):
        return side.table.assign(born=[day.day for day in side.table.born], degree=list(map(len, friends_in(side))))

    true, table = with_degrees(case.source), with_degrees(getattr(case, name))
    for column in ("age", "born", "degree"):
        table[column] = np.digitize(table[column], np.sort(true[column])[np.arange(1, 12) * NODES // 12])
    return table.astype(str)


@both_sides
def test_reidentification_equals_trying_every_node(case, name):
    side, attacks = getattr(case, name), reidentify(case.aligned, K, np.random.default_rng(0))
    true, seen = friends_in(case.source), friends_in(side)

    def neighbourhood(person, node):
        lists = (sorted((len(g[f]) for f in g[n]), reverse=True) for g, n in ((true, person), (seen, node)))
        return sum(abs(a - b) for a, b in zip_longest(*lists, fillvalue=0))

    def friends(person, node):
        known = Counter(side.looks[f] if f in IN_A_ROW or name == "source" else None for f in true[person])
        found = Counter(side.looks[f] for f in seen[node])
        return (known - found).total() + (found - known).total() if side.looks[person] == side.looks[node] else np.inf

    def weights(person, node):
        fits = np.array([low <= w <= high for w, _ in true[person].values() for low, high in seen[node].values()])
        fits = fits.reshape(len(true[person]), len(seen[node]))
        return sum(fits.shape) - 2 * fits[linear_sum_assignment(fits, maximize=True)].sum()

    def degree(person, node):
        return abs(len(true[person]) - len(seen[node]))

    for distance in (degree, neighbourhood, friends, weights):
        table = np.array([[distance(person, node) for node in PEOPLE] for person in IN_A_ROW])
        nearest = table == table.min(axis=1, keepdims=True)
        attack = attacks[distance.__name__]
        assert attack[name] == pytest.approx((nearest.diagonal() / nearest.sum(axis=1)).mean()), distance.__name__
        assert (attack[f"{name}_error"], attack["control"]) == (0, pytest.approx(1 / K))


@both_sides
@pytest.mark.parametrize("column", ["illness", "born"])
def test_the_attribute_attack_guesses_the_commonest_value_or_band_among_lookalikes(case, name, column):
    def published(table):
        return table.illness if column == "illness" else ["late" if day.day >= 3 else "early" for day in table.born]

    side, true = getattr(case, name), published(case.source.table)
    seen, group = published(side.table), list(zip(side.looks, map(len, friends_in(side)), strict=True))
    values, chances = defaultdict(Counter), []
    for person in PEOPLE:
        values[group[person]].update([seen[person]] if seen[person] else [])
    for person in (p for p in IN_A_ROW if true[p]):
        guesses = [v for v, count in values[group[person]].items() if count == max(values[group[person]].values())]
        chances.append(1 / len(guesses) if true[person] in guesses else 0)
    assert guess_from_rows(case.aligned)[0]["attribute"]["by_column"][column][name] == pytest.approx(np.mean(chances))


def test_the_holders_of_a_rare_value_are_counted_where_it_fills_their_cluster(case):
    true, seen = case.source.table.illness, case.release.table.illness
    (rare,) = guess_from_rows(case.aligned)[1]["illness"]["rare_values"]
    assert [rare["value"]] == [value for value in ("flu", "gout", "mumps") if (seen == value).mean() < 0.2]
    shares = np.array([(seen[mates(p)] == true[p]).mean() for p in IN_A_ROW if true[p] == rare["value"]])
    assert (rare["people"], rare["in_half"]) == (len(shares), (shares >= 0.5).sum())
    assert (rare["mean_cluster_share"], rare["worst_cluster_share"]) == pytest.approx((shares.mean(), shares.max()))


def test_edge_losses_and_inferable_links_equal_their_definitions(case):
    real, published, edges = case.source.edges, case.release.edges, compare_edges(case.aligned)
    gate = {"ncp": 0.5, "ncp_by_column": {"town": 0.5}, "edited": 0.05, "edited_cells": {"illness": 9, "born": 0}}
    loss, among_rows = measure_loss(case.aligned, gate, edges, case.job), [p for p in real if p[1] in IN_A_ROW]
    kept = published.keys() & among_rows
    assert loss["edges_kept"] == len(kept) / len(published)
    assert loss["edge_edits"] == len(real) + len(published) - 2 * len(kept) == loss["ilg"] * NODES**2 / 2
    before, after = friends_in(case.source), friends_in(case.release)
    assert loss["degree_l1"] == sum(abs(len(before[p]) - len(after[p])) for p in IN_A_ROW)
    assert (loss["ila"], loss["cavg"], loss["objective"]) == (9 / (NODES * 3), 1, loss["ilg"] + loss["ila"])
    widths = {pair: published[pair][1] - published[pair][0] for pair in kept}
    accuracy = [min(1, 0.4 * abs(real[pair][0]) / width) if width else 1 for pair, width in widths.items()]
    assert loss["weight_accuracy"] == pytest.approx(np.mean(accuracy))
    links = Counter((a // K, b // K) for a, b in published)
    assert 0 < edges.inferable == sum(links[a // K, b // K] > (3 if a // K == b // K else 9) / 2 for a, b in among_rows)


def test_tables_equal_those_of_pandas(case):
    source, release, answers = classes_of(case, "source"), classes_of(case, "release"), compare_tables(case.aligned, 0)

    def gaps(other, columns):
        before, after = (table.value_counts(list(columns), normalize=True) for table in (source, other))
        return before.sub(after, fill_value=0).abs()

    def two_way(other):
        return np.mean([gaps(other, pair).sum() / 2 for pair in combinations(source, 2)])

    assert answers["shares"]["illness"]["largest_gap"] == pytest.approx(gaps(release, ["illness"]).max())
    assert answers["two_way"]["release"] == pytest.approx(two_way(release))
    second = np.mean([two_way(source.sample(frac=1, replace=True, random_state=seed)) for seed in range(5)])
    assert answers["two_way"]["second_sample"] == pytest.approx(second, rel=0.25)

    shown = sensitive_distributions(case.aligned)
    bars = dict(zip(shown["illness"]["values"], shown["illness"]["release"], strict=True))
    assert bars == Counter(value or "(missing)" for value in case.release.table.illness)
    assert (shown["born"]["source"][0], shown["born"]["release"][-1]) == ("1990-01-01", "1990-01-05")


@both_sides
def test_regressions_equal_those_of_statsmodels(case, name):
    def numbers(side):
        days = [day.day for day in side.table.born]
        return pd.DataFrame({"age": side.table.age, "degree": np.log1p(list(map(len, friends_in(side)))), "born": days})

    true, side, found = numbers(case.source), getattr(case, name), regressions(case.aligned)
    scaled, table = (numbers(side) - true.mean()) / true.std(ddof=0), side.table
    towns = [row["term"].removeprefix("town = ") for row in found["born"]["coefficients"][:2]]
    design = np.column_stack([np.ones(NODES), *(table.town == town for town in towns), scaled.age, scaled.degree])
    assert found["illness"]["outcome"] == "illness = gout"
    for column, outcome in (("born", scaled.born), ("illness", table.illness == "gout")):
        fit = OLS(outcome[table[column].notna()].astype(float), design[table[column].notna()]).fit()
        assert [row[name] for row in found[column]["coefficients"]] == pytest.approx(list(fit.params)[1:])
        assert [row[f"{name}_error"] for row in found[column]["coefficients"]] == pytest.approx(list(fit.bse)[1:])


@both_sides
def test_exact_network_measures_equal_igraphs(case, name, monkeypatch):
    graph, known = getattr(case.aligned, name).graph, igraph.Graph(NODES, list(getattr(case, name).edges))
    for column, found in compare_homophily(case.aligned).items():
        categories = pd.factorize(classes_of(case, name)[column])[0].tolist()
        assert found[name] == pytest.approx(known.assortativity_nominal(categories, directed=False))
    assert mixing.degree_assortativity(graph).value == pytest.approx(known.assortativity_degree(directed=False))
    found = paths.measure_paths(graph, np.random.default_rng(0))
    assert (found.length, found.diameter) == ((pytest.approx(known.average_path_length()), 0), (known.diameter(), 0))
    monkeypatch.setattr(cores, "MOST_ROUNDS", 1)
    bound = cores.core_numbers(graph)[1]
    assert bound.value > np.mean(known.coreness()) and bound.error is None
    monkeypatch.setattr(cores, "MOST_ROUNDS", 50)
    assert cores.core_numbers(graph) == ((max(known.coreness()), 0), (pytest.approx(np.mean(known.coreness())), 0))


def test_a_release_that_no_longer_fits_its_mapping_is_refused(case):
    nodes, edges, mapping = case.tables.nodes, case.tables.edges, case.tables.mapping
    for change in (
        {"nodes": nodes[1:]},
        {"edges": edges.set_column(1, "dst", pc.add(edges["dst"], 50))},
        {"mapping": mapping.set_column(1, "id", pc.add(mapping["id"], 50))},
    ):
        with pytest.raises(JobError, match="not those of its mapping"):
            align(case.aligned.source.graph, case.tables._replace(**change), case.aligned.scales)


def test_which_rows_cover_a_value(case):
    town, age = (case.aligned.scales[place] for place in case.aligned.places("quasi-identifier"))
    plain, values = Column("town", "categorical"), np.array([0, 2, np.nan])
    sets = pa.table({"town": [["a", "b"], ["c", None], ["*"]]})
    assert covers(sets, town, plain, values).tolist() == [[1, 0, 1], [0, 1, 1], [0, 1, 1]]
    tree = Column("town", "categorical", {"a": ("a", "north", "all"), "c": ("c", "south", "all")})
    labels = pa.table({"town": ["north", "c", "all"]})
    assert covers(labels, town, tree, values).tolist() == [[1, 0, 1], [0, 1, 1], [0, 0, 1]]
    ranges = pa.table({"age_min": [None, 1], "age_max": [1, 2]})
    assert covers(ranges, age, plain, values).tolist() == [[1, 0], [0, 1], [1, 1]]


def side_of(count, edges):
    graph = pack_case(make_case(count, edges))
    return Side(graph, graph.rows.map(lambda _, rows: Links(rows, rows.weights)), None, None)


@pytest.fixture(scope="module")
def social():
    table = draw_edges(Model(2000, 16, 0), 0)
    nodes, edges = np.unique(np.column_stack([table["src"], table["dst"]]), return_inverse=True)
    side = side_of(len(nodes), edges)
    return SimpleNamespace(edges=edges.reshape(-1, 2), count=len(nodes), graph=side.graph, side=side)


def test_sampled_measures_are_within_their_stated_error_of_igraphs(social, monkeypatch):
    monkeypatch.setattr(paths, "MOST_LANDMARKS", 64)
    random = np.random.default_rng(0)
    found, (chance, _) = paths.measure_paths(social.graph, random), epidemic.chances_of_infection(social.graph.degrees)
    assert found.diameter == (igraph_measures.diameter(social.edges, social.count), None)
    for estimate, known, widest in (
        (found.length, igraph_measures.path_length(social.edges, social.count), 0.01),
        (link_prediction.link_auc(social.side, random), igraph_measures.link_auc(social.edges, social.count), 0.015),
        (
            epidemic.outbreak_sizes(social.graph, [chance], 0)[0],
            igraph_measures.outbreak_size(social.edges, social.count, chance),
            0.03,
        ),
    ):
        assert 0 < estimate.error < widest * known
        assert estimate.value == pytest.approx(known, abs=4 * estimate.error)
    mean_core = np.mean(igraph.Graph(social.count, social.edges).coreness())
    assert cores.core_numbers(social.graph)[1] == (pytest.approx(mean_core), 0)


def test_a_graph_too_long_to_search_gets_bounds(monkeypatch):
    monkeypatch.setattr(paths, "MOST_STEPS", 2)
    found = paths.measure_paths(pack_case(make_case(8, igraph.Graph.Ring(8).get_edgelist())), np.random.default_rng(0))
    assert (found.diameter, found.length.error) == ((2, None), None)


def test_seeds_match_a_graph_with_its_edited_copy_and_not_with_a_rewired_one(social):
    random, everybody = np.random.default_rng(0), np.arange(social.count)
    seeds, known = random.choice(social.count, 50, replace=False), social.side.links_of(everybody).rows
    rewired = np.column_stack((social.edges[:, 0], random.permutation(social.edges[:, 1])))
    found = []
    for edges in (social.edges[random.random(len(social.edges)) > 0.1], rewired):
        # Equal ids get equal numbers, so the right match is the identity.
        rows = side_of(social.count, edges).links_of(everybody).rows
        found.append((grow_matching(known, rows, seeds, seeds, random) == everybody).mean())
    assert found[0] > 0.9 and found[1] < 0.05
