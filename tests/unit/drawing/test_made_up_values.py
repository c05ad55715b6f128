"""The noisy tables, and the values that are fitted to them."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, release
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.counting.columns import pooled_table
from kmfc_spark.facts.noise import Noise
from kmfc_spark.job.settings import Search
from tests.brute_force import check_promise

PEOPLE = 4000


def people(seed=0):
    generator = np.random.default_rng(seed)
    age = generator.integers(18, 80, PEOPLE)
    return pd.DataFrame(
        {
            "age": age,
            "feature": np.where(generator.random(PEOPLE) < 0.91, "yes", "no"),
            "town": ((age + generator.integers(40, size=PEOPLE)) // 10).astype(str),
            "illness": ((age + generator.integers(90, size=PEOPLE)) // 25).astype(str),
            "pay": np.round(generator.lognormal(9 + age / 60, 0.5), -1),
            "job": (generator.integers(8, size=PEOPLE) * (age < 65)).astype(str),
        }
    )


def two_way_error(table, true):
    def coarse(frame):
        return frame.assign(age=frame["age"] // 8, pay=np.digitize(frame["pay"], true["pay"].quantile([0.2, 0.5, 0.8])))

    table, true = coarse(table), coarse(true)
    errors = [
        table.value_counts(pair, normalize=True).sub(true.value_counts(pair, normalize=True), fill_value=0).abs().sum()
        for pair in map(list, itertools.combinations(true.columns, 2))
    ]
    return np.mean(errors) / 2


@pytest.mark.parametrize("shards", ["one", "many"])
def test_tables_are_as_close_as_a_second_samples(shards, monkeypatch):
    if shards == "many":
        monkeypatch.setattr("kmfc_spark.spark.sizing.SHARD_CELLS", 20_000)
    true = people()
    quasi, sensitive, synthetic = (
        {name: true[name].to_numpy() for name in names}
        for names in (("age", "feature", "town"), ("illness", "pay"), ["job"])
    )
    case = make_case(PEOPLE, None, quasi, sensitive, synthetic=synthetic, search=Search(effort=0.2))
    released = release(case)
    check_promise(case, released)
    nodes = released.nodes.to_pandas()
    made_up = pd.DataFrame({name: nodes.get(f"{name}_synthetic", nodes.get(name)) for name in true.columns})
    assert two_way_error(made_up, true) < two_way_error(true.sample(frac=1, replace=True, random_state=0), true)
    assert (made_up["feature"] == "yes").mean() == pytest.approx((true["feature"] == "yes").mean(), abs=0.005)
    assert made_up["pay"].mean() == pytest.approx(true["pay"].mean(), rel=0.02)
    assert (made_up["pay"] % 10 == 0).all()


def test_a_wide_table_keeps_its_strongest_pairs():
    generator = np.random.default_rng(0)
    features = generator.random((1500, 20)) < 0.3
    features = np.hstack((features, features ^ (generator.random(features.shape) < 0.1)))
    columns = {f"f{at}": cells.astype(str) for at, cells in enumerate(features.T)}
    nodes = release(make_case(1500, synthetic=columns, search=Search(effort=0.3))).nodes
    made_up = np.array([np.asarray(nodes[f"{name}_synthetic"]) == "True" for name in columns])
    assert np.diag(np.corrcoef(made_up), 20) == pytest.approx(np.diag(np.corrcoef(features.T), 20), abs=0.05)


def test_rare_values_are_named_nowhere():
    names = pa.array(["rare"] * 5 + ["other rare"] * 3 + ["a", "b", "c"] * 64)
    draft = release(make_case(200, None, {"quasi": names}, {"secret": names}, synthetic={"made": names})).draft
    assert "rare" not in str([draft.nodes.to_pylist(), draft.terms, draft.memory])
    assert draft.nodes["secret"].to_pylist().count("*") == 8


def test_small_cells_are_never_used_alone():
    errors, margins = np.zeros((3, 3)), (np.full(3, 50.0), np.full(3, 50.0))
    one, other = np.array([[45, 5, 0], [0, 45, 5], [5, 0, 45]]), np.array([[45, 1, 4], [4, 45, 1], [1, 4, 45]])
    assert pooled_table(one, errors, margins, 6) == pytest.approx(pooled_table(other, errors, margins, 6))
    assert pooled_table(one, errors, margins, 6)[0] == pytest.approx([45, 2.5, 2.5])


def test_noise_follows_the_key_and_the_cell_alone():
    cells, noise = np.arange(20_000), Noise(Chance(b"key"))
    errors = noise.normal("table", cells)
    assert (errors.mean(), errors.std()) == pytest.approx((0, 1), abs=0.03)
    assert (noise.normal("table", cells[::-1])[::-1] == errors).all()
    for other in (noise.normal("other", cells), Noise(Chance(b"other")).normal("table", cells), np.roll(errors, 1)):
        assert abs(np.corrcoef(errors, other)[0, 1]) < 0.03
