"""Releases of real data pass `verify`, and pycanon reads the same k, l and t from their files.

The small data sets always run. KMFC_ALL_DATA=1 runs all eight, in both modes.
"""

import os
import tomllib
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from pycanon import anonymity

import kmfc_spark

DATA = Path(os.environ.get("KMFC_DATA") or Path(__file__).parents[3] / "shared" / "data")
GRAPHS = ["caltech", "amherst", "berkeley", "twitch-en", "twitch-de", "facebook-ego0", "twitter-ego"]
CASES = [(name, structure) for name in GRAPHS for structure in ("resample", "edit")] + [("adult", None)]
SMALL = [("caltech", "edit"), ("facebook-ego0", "resample")]


@pytest.mark.parametrize(("name", "structure"), CASES if os.environ.get("KMFC_ALL_DATA") else SMALL)
def test_a_real_release_keeps_its_promise(spark, tmp_path, name, structure):
    job = DATA / name / "job.toml"
    if not job.exists():
        pytest.skip(f"{job} is absent: set KMFC_DATA to the folder of real data sets")
    overrides = [f"privacy.structure={structure}"] if structure else []
    result = kmfc_spark.anonymize(
        spark, job, output=tmp_path / "release", private=tmp_path / "private", overrides=overrides, quiet=True
    )
    verdict = kmfc_spark.verify(spark, tmp_path / "release")
    assert verdict.failures == ()

    settings = tomllib.loads(job.read_text())
    privacy, (sensitive,) = settings["privacy"], settings["nodes"]["sensitive"]
    nodes = pd.read_parquet(tmp_path / "release" / "nodes")
    table = pd.DataFrame({"cluster": nodes["cluster"], "seen": what_an_outsider_sees(nodes, sensitive, tmp_path)})
    table["value"] = nodes[sensitive].fillna("(missing)")
    known = table[nodes[sensitive].notna()].reset_index(drop=True)

    def k_l_t(groups):
        assert known[groups].nunique() == table[groups].nunique()
        k = anonymity.k_anonymity(table, [groups])
        l = anonymity.l_diversity(known, [groups], ["value"])
        return k, l, anonymity.t_closeness(table, [groups], ["value"])

    reached = verdict.reached
    assert k_l_t("cluster") == pytest.approx((reached["k"], reached["l"][sensitive], reached["t"][sensitive]))
    # Clusters that look alike merge into one class, which can only be larger, more diverse and closer.
    assert (table.groupby("cluster")["seen"].nunique() == 1).all()
    k, l, t = k_l_t("seen")
    assert k >= privacy["k"]
    assert l >= privacy.get("l", 1)
    gains = pd.crosstab(table["cluster"], table["value"], normalize="index") - table["value"].value_counts(
        normalize=True
    )
    gain = gains.drop(columns="(missing)", errors="ignore").max(axis=None)
    assert gain == pytest.approx(reached["gain"][sensitive])
    assert gain <= result.manifest["asked"]["max_gain"] + 1e-9
    assert t <= privacy["t"] + 1e-9

    source = pd.read_csv(
        DATA / name / "nodes.csv", sep=settings["nodes"].get("separator", ","), dtype=str, keep_default_na=False
    )
    mapped = result.mapping.toPandas().merge(source.rename(columns={"id": "source_id"}), on="source_id")
    true = mapped[["id", sensitive]].replace("", "(missing)").merge(nodes[["id", "cluster"]], on="id")
    assert len(true) == len(source) == len(nodes)
    is_rare = true[sensitive].map(true[sensitive].value_counts()) < privacy["k"]
    true[sensitive] = true[sensitive].mask(is_rare & (true[sensitive] != "(missing)"), "*")
    published, truth = (
        Counter(zip(*cells, strict=True))
        for cells in ((table["cluster"], table["value"]), (true["cluster"], true[sensitive]))
    )
    edited = (published - truth).total()
    assert edited == result.verdict.loss["edited_cells"][sensitive]
    assert edited <= privacy.get("max_edited", 0.02) * len(nodes)


def what_an_outsider_sees(nodes, sensitive, folder):
    """A number for each combination of published quasi-identifiers and degree."""
    made_up = [name for name in nodes if name.endswith("_synthetic")]
    seen = nodes.drop(columns=["id", "cluster", sensitive, *made_up]).map(
        lambda cell: repr(getattr(cell, "tolist", lambda: cell)())
    )
    if (folder / "release" / "edges").exists():
        degrees = Counter(pd.read_parquet(folder / "release" / "edges").to_numpy().ravel().tolist())
        seen = seen.assign(degree=[degrees[node] for node in nodes["id"]])
    return pd.factorize(pd.Series(list(seen.itertuples(index=False, name=None))))[0]
