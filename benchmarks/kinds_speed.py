"""The time of lists and of arcs, beside that of a plain job: `python -m benchmarks.kinds_speed WORK [--nodes N]`.

Each case is one `kmfc anonymize --trial`. With `--data DATA` it also takes twitter-ego's features as one list.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

KMFC = [sys.executable, "-m", "kmfc_spark"]
ITEMS, MEAN_LENGTH, TASTES, RETURNED = 100_000, 20, 50, 0.3


def measure(title, job, work, *overrides):
    """The CPU time is that of the command and all its children, as last seen."""
    folders = ["--output", work / title / "release", "--private", work / title / "private"]
    settings = [word for override in overrides for word in ("--set", override)]
    started, seconds = time.time(), {}
    with (work / f"{title}.log").open("w") as log:
        process = psutil.Popen([*KMFC, "anonymize", job, "--trial", *folders, *settings], stdout=log, stderr=log)
        while process.poll() is None:
            with suppress(psutil.Error):
                seconds |= {own.pid: sum(own.cpu_times()[:2]) for own in (process, *process.children(recursive=True))}
            time.sleep(0.25)
    if process.returncode:
        raise SystemExit(f"{title} failed: see {log.name}")
    print(f"{title:<16}{time.time() - started:7.1f} s {sum(seconds.values()):7.1f} CPU s", flush=True)


def write_inputs(work, nodes):
    """A generated graph; lists of its people, half by taste; and its edges as arcs, some of them returned."""
    subprocess.run([*KMFC, "generate", work / "graph", "--nodes", str(nodes)], check=True, capture_output=True)
    random, ids = np.random.default_rng(0), pd.read_parquet(work / "graph/nodes")["id"].to_numpy()
    people = np.repeat(np.arange(nodes), random.geometric(1 / MEAN_LENGTH, nodes))
    ranks, shifts = ITEMS ** random.random(len(people)), people % TASTES * (ITEMS // TASTES)
    items = (ranks.astype(int) + shifts * (random.random(len(people)) < 0.5)) % ITEMS
    pd.DataFrame({"person": ids[people], "item": items}).to_parquet(work / "pairs.parquet", row_group_size=1_000_000)
    ends = random.permuted(pd.read_parquet(work / "graph/edges").to_numpy(), axis=1)
    arcs = np.vstack((ends, ends[random.random(len(ends)) < RETURNED, ::-1]))
    pd.DataFrame(arcs, columns=["src", "dst"]).to_parquet(work / "arcs.parquet", row_group_size=1_000_000)
    before, _, after = (work / "graph/job.toml").read_text().partition("[edges]")
    (work / "graph/no-edges.toml").write_text(f"{before}[privacy]{after.partition('[privacy]')[2]}")


def twitter(data, work):
    people = pd.read_csv(data / "twitter-ego/nodes.csv")
    features = people.filter(regex=r"^f\d")
    people["features"] = ["|".join(features.columns[row > 0]) for row in features.to_numpy()]
    people[["id", "activity", "f0", "f1", "features"]].to_csv(work / "twitter.csv", index=False)
    (work / "twitter.toml").write_text(
        'nodes.path = "twitter.csv"\nnodes.quasi_identifiers."f?" = "categorical"\n'
        'nodes.sensitive.activity = "categorical"\n'
        f"edges.path = '{data.resolve()}/twitter-ego/edges.csv'\n"
    )
    measure("twitter-narrow", work / "twitter.toml", work)
    measure("twitter-list", work / "twitter.toml", work, "nodes.synthetic.features=list")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--nodes", type=int, default=1_000_000)
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    if options.data:
        twitter(options.data, work)
    if not (work / "graph").exists():
        write_inputs(work, options.nodes)
    measure("undirected", work / "graph/job.toml", work)
    measure("lists", work / "graph/no-edges.toml", work, f"lists.things.path={work}/pairs.parquet")
    measure("directed", work / "graph/job.toml", work, f"edges.path={work}/arcs.parquet", "edges.direction=directed")


if __name__ == "__main__":
    main()
