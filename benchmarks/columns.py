"""What the published columns give away, and what they are worth to an analyst. The steps run in this process.

    python -m benchmarks.columns DATA [ends partner tables classifier reading] [--set SECTION.KEY=VALUE]

DATA holds a folder with a job.toml for each data set.
"""

import argparse
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.cases import load_case
from benchmarks.in_memory import Case, make_case, pack_case
from benchmarks.variants import print_table
from kmfc_spark.evaluation.alignment import Aligned, align, source_side
from kmfc_spark.evaluation.answers.tables import compare_tables
from kmfc_spark.evaluation.attacks.control import Experiment, hold_out
from kmfc_spark.evaluation.attacks.nearest import as_points
from kmfc_spark.evaluation.attacks.presence import attack_range_ends
from kmfc_spark.evaluation.attacks.sensitive import guess_commonest
from kmfc_spark.evaluation.published import of_draft
from kmfc_spark.evaluation.scales import in_bands, scales_of
from kmfc_spark.evaluation.sides import Side
from kmfc_spark.generate.model import Model, draw_edges, draw_people
from kmfc_spark.graph.communities import community_labels
from kmfc_spark.pipeline import draft_release
from kmfc_spark.secret import Secret

DATA_SETS = ("amherst", "berkeley", "twitch-en", "twitch-de", "adult")
PEOPLE, SHUFFLED_RUNS, SUREST, SECOND_SAMPLES = 10_000, 6, 50, 5


def released(case: Case, key: bytes = b"key") -> Aligned:
    graph = pack_case(case)
    draft = draft_release(graph, case.job, Secret(key, case.job, graph.fingerprint), lambda _: nullcontext())
    return align(graph, of_draft(graph, draft), scales_of(graph, case.job.privacy.k))


def with_people_held_out(case: Case) -> Experiment:
    graph = pack_case(case)
    scales, everybody = scales_of(graph, case.job.privacy.k), np.arange(graph.node_count)
    return hold_out(source_side(graph, scales), scales, everybody, case.job, np.random.default_rng(0))


def values_of(side: Side, places: list[int]) -> np.ndarray:
    return np.column_stack(list(side.columns(places)))


def birth_dates() -> Case:
    random = np.random.default_rng(0)
    born = pa.array(random.triangular(-11_000, 7_000, 13_000, PEOPLE).astype(np.int32)).cast(pa.date32())
    quasi = {"born": born, "sex": random.choice(["f", "m"], PEOPLE)}
    return make_case(PEOPLE, quasi=quasi, sensitive={"condition": random.choice(list("abcdefgh"), PEOPLE)})


def demo() -> Case:
    model = Model(PEOPLE, 20, 0)
    people, edges = (
        pa.concat_tables(draw(model, block) for block in range(model.blocks)) for draw in (draw_people, draw_edges)
    )
    ends = [pd.Index(people["id"].to_numpy()).get_indexer(edges[end].to_numpy()) for end in ("src", "dst")]
    quasi = {name: people[name].combine_chunks() for name in ("age", "joined", "region", "gender")}
    return make_case(PEOPLE, np.column_stack(ends), quasi, {"condition": people["condition"].combine_chunks()})


def range_ends() -> Iterator[list[str]]:
    for name, case in (("birth dates", birth_dates()), ("demo", demo())):
        for _, attack in attack_range_ends(with_people_held_out(case)):
            inside, outside = attack["release"], attack["control"]
            yield [name, attack["column"], f"{inside:.1%}", f"{outside:.1%}", f"{inside / (inside + outside):.1%}"]


def partners(aligned: Aligned) -> pd.DataFrame:
    """By person: whether they have the rarer value, its share in their cluster, and how badly they fit in there."""
    (place,), known = aligned.places("sensitive"), aligned.places("quasi-identifier", "degree")
    true, published = (aligned.scales[place].classes(values_of(side, [place])[:, 0]) == 1 for side in aligned.sides)
    clusters, values = aligned.by_person(aligned.clusters), values_of(aligned.source, known)
    own = pd.DataFrame(as_points(values, [aligned.scales[place] for place in known], values)).add_prefix("own ")
    misfit = (own - own.groupby(clusters).transform("mean")).abs().add_prefix("misfit ")
    ranks = misfit.groupby(clusters).rank(pct=True).add_prefix("rank of ")
    sizes = np.bincount(aligned.clusters)
    shares = np.bincount(aligned.clusters, published) / sizes
    return own.join([misfit, ranks]).assign(size=sizes[clusters], share=shares[clusters], rare=true)


def rare_value(case: Case) -> Iterator[list[str]]:
    yield ["the worst cluster's share of partners", f"{partners(released(case)).share.max():.1%}"]
    (name,), runs, gains = case.job.nodes.sensitive, [], []
    for seed in range(SHUFFLED_RUNS):
        shuffled = case.columns[name].take(np.random.default_rng(seed).permutation(case.node_count))
        runs.append(partners(released(case._replace(columns=case.columns | {name: shuffled}), bytes([seed]))))
    for run in runs:
        others = pd.concat(other for other in runs if other is not run)
        model = HistGradientBoostingClassifier(random_state=0).fit(others.drop(columns="rare"), others.rare)
        surest = run.iloc[np.argsort(-model.predict_proba(run.drop(columns="rare"))[:, 1], kind="stable")[:SUREST]]
        gains.append(100 * (surest.rare.mean() - surest.share.mean()))
    spread = np.std(gains, ddof=1) / np.sqrt(len(gains))
    yield [f"shuffled: points gained in a model's {SUREST} surest guesses", f"{np.mean(gains):+.1f} ± {spread:.1f}"]


def tables(aligned: Aligned) -> list[str]:
    answers = [compare_tables(aligned, seed) for seed in range(SECOND_SAMPLES)]
    release, second = (np.mean([found["two_way"][side] for found in answers]) for side in ("release", "second_sample"))
    categories = [scale.name for scale in aligned.scales if not scale.ordered]
    gap, worst = max((answers[0]["shares"][name]["largest_gap"], name) for name in categories)
    return [f"{release:.4f}", f"{second:.4f}", f"{release / second:.2f}", f"{100 * gap:.2f} ({worst})"]


def classifiers(case: Case) -> Iterator[list[str]]:
    experiment = with_people_held_out(case)
    scales, (place,) = experiment.aligned.scales, experiment.aligned.places("sensitive")
    known = experiment.aligned.places("quasi-identifier")
    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), [at for at in known if not scales[at].ordered]),
        (StandardScaler(), [at for at in known if scales[at].ordered]),
    )
    trained_on = experiment.inside, values_of(experiment.aligned.release, list(range(len(scales))))
    for model in (LogisticRegression(max_iter=300), HistGradientBoostingClassifier(random_state=0)):
        fitted = (make_pipeline(encoder, model).fit(values, values[:, place]) for values in trained_on)
        source, release = (100 * own.score(experiment.outside, experiment.outside[:, place]) for own in fitted)
        yield [type(model).__name__, f"{source:.1f}%", f"{release:.1f}%", f"{release - source:+.1f}"]


def reading(aligned: Aligned) -> list[str]:
    """The attacker is told the person's cluster, and picks its node whose made-up values and community fit best."""
    (place,), known = aligned.places("sensitive"), aligned.places("quasi-identifier")
    scale, population = in_bands(aligned.scales[place], aligned.shares), values_of(aligned.source, known)
    true, seen = (scale.classes(values_of(side, [place])[:, 0]) for side in aligned.sides)
    own, made_up = (
        as_points(values_of(side, known), [aligned.scales[at] for at in known], population) for side in aligned.sides
    )
    people = pd.DataFrame({"cluster": aligned.by_person(aligned.clusters)}).reset_index(names="person")
    nodes = pd.DataFrame({"cluster": aligned.clusters}).reset_index(names="node")
    people, nodes = people[true != scale.missing], nodes[seen != scale.missing]
    pairs = people.merge(nodes)
    pairs["right"] = true[pairs.person] == seen[pairs.node]
    pairs["distance"] = np.minimum(abs(own[pairs.person] - made_up[pairs.node]), 1).sum(axis=1)
    if aligned.source.links is not None:
        real, drawn = (community_labels(side.graph, 0) for side in aligned.sides)
        # A community of the release stands for the real one that most of its nodes' people are in.
        stands_for = pd.crosstab(aligned.by_person(drawn), real).idxmax(axis=1)
        pairs["distance"] += real[pairs.person] != stands_for[drawn[pairs.node]].to_numpy()
    best = pairs[pairs.distance == pairs.groupby("person").distance.transform("min")]
    any_node, best_node = (100 * some.groupby("person").right.mean().mean() for some in (pairs, best))
    guessed = guess_commonest(aligned.clusters, seen, scale.missing, people.cluster.to_numpy(), true[people.person])
    commonest = 100 * guessed.successes.mean()
    return [
        f"{best_node:.1f}%",
        f"{any_node:.1f}% ({best_node - any_node:+.1f})",
        f"{commonest:.1f}% ({best_node - commonest:+.1f})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["ends", "partner", "tables", "classifier", "reading"])
    parser.add_argument("--only", nargs="+", default=DATA_SETS, help="the data sets of `tables` and `reading`")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="SECTION.KEY=VALUE")
    options = parser.parse_args()

    def load(name: str, job: str = "job.toml") -> Case:
        return load_case(options.data / name / job, options.overrides)

    if "ends" in options.parts:
        header = ["data", "column", "in the input", "held out", "right at even odds"]
        print_table("People at whose value a range ends", header, range_ends())
    if "partner" in options.parts:
        print_table("twitch-de, with partner sensitive", ["", ""], rare_value(load("twitch-de", "partner.toml")))
    if "classifier" in options.parts:
        header = ["model", "trained on the input", "on the release", "points"]
        print_table("Accuracy for adult's occupation, on people held out", header, classifiers(load("adult")))
    releases = {name: released(load(name)) for name in options.only if {"tables", "reading"} & set(options.parts)}
    if "tables" in options.parts:
        header = ["data", "two-way error", "second sample", "ratio", "worst share, in points"]
        print_table("Tables", header, ([name, *tables(own)] for name, own in releases.items()))
    if "reading" in options.parts:
        header = ["data", "best node", "any node (gain)", "commonest value (gain)"]
        print_table(
            "Right guesses within the cluster", header, ([name, *reading(own)] for name, own in releases.items())
        )


if __name__ == "__main__":
    main()
