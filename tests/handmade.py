"""A release of format 2 that is built by hand, so that a test can change it in chosen places."""

import datetime
import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from kmfc_spark import audit
from kmfc_spark.input.snapshot import Column, Snapshot
from kmfc_spark.job.settings import Edges, Job, Output, Privacy
from kmfc_spark.release import readme
from kmfc_spark.release.draft import Draft, Terms
from kmfc_spark.release.manifest import Counts, Reached, Reference, Shares
from kmfc_spark.storage import files

COUNT = 24
ILL = "ill.`ness"
TOWNS = {"Ayr": ("Ayr", "north", "*"), "Oban": ("Oban", "north", "*"), "Bath": ("Bath", "south", "*")}
BANDS = [(None, 2000), (2000, 3000), (3000, None)]
JANUARY, MARCH = datetime.date(2020, 1, 15), datetime.date(2020, 3, 1)
REFERENCE = {
    ILL: Reference(values=["*", "flu", "gout"], counts=[1, 12, 11], missing=0),
    "pay": Reference(values=BANDS, counts=[6, 12, 6], missing=0),
}


def each(*by_cluster):
    return [value for value in by_cluster for _ in range(4)]


def assert_fails(verdict, *fragments):
    """One failure for each fragment, and no other."""
    unmatched = [fragment for fragment in fragments if not any(fragment in line for line in verdict.failures)]
    assert not unmatched and len(verdict.failures) == len(fragments), "\n".join([*unmatched, "in:", *verdict.failures])


class Case:
    """24 people in six clusters of four, on a ring. Person i is node i, and nothing is falsified."""

    def __init__(self, spark, folder):
        self.spark, self.root, self.names = spark, folder, itertools.count()
        self.privacy = Privacy(k=4, l=2, t=0.3, weight_l=2, max_edited=0.05)
        self.edge_settings = Edges(path="edges")
        self.roles = {
            "quasi_identifiers": (
                Column("age", "numeric"),
                Column("first.seen", "date"),
                Column("job", "categorical"),
                Column("town", "categorical", TOWNS),
            ),
            "sensitive": (Column(ILL, "categorical"), Column("pay", "numeric")),
            "synthetic": (Column("genre", "categorical"), Column("height", "numeric")),
        }
        self.true = {
            "source_id": [f"person {i}" for i in range(COUNT)],
            "q0": list(range(21, 69, 2)),
            "q1": [*[JANUARY] * 12, *[None] * 4, *(MARCH + datetime.timedelta(3 * i + 1) for i in range(8))],
            "q2": [*each("cook", "cook", "vet", "vet", "élu"), "spy", "nun", None, "cook"],
            "q3": [*["Ayr", "Oban"] * 4, *each("Bath", "Bath", None), "Bath", None, "Ayr", "Ayr"],
            "s0": [*["flu", "flu", "gout", "gout"] * 5, "flu", "flu", "gout", "pox"],
            "s1": [base + i / 7 for i, base in enumerate([1001, 2001, 2501, 3001] * 6)],
            "y0": ["folk", "jazz"] * 11 + ["ska", None],
            "y1": [1.5 + i / 100 for i in range(COUNT)],
        }
        self.nodes = {
            "id": list(range(COUNT)),
            "cluster": each(*range(6)),
            "age_min": each(None, 28, 36, 44, 52, 60),
            "age_max": each(28, 36, 44, 52, 60, None),
            "age_synthetic": list(range(22, 70, 2)),
            "first.seen_min": each(*[JANUARY] * 3, None, MARCH, MARCH),
            "first.seen_max": each(*[JANUARY] * 3, None, None, None),
            "first.seen_synthetic": each(*[JANUARY] * 3, None, MARCH, MARCH),
            "job": each(["cook"], ["cook"], ["vet"], ["vet"], ["élu"], ["*", "cook"]),
            "job_synthetic": [*each("cook", "cook", "vet", "vet", "élu"), "*", "vet", None, "cook"],
            "town": each("north", "north", "Bath", "Bath", None, "*"),
            "town_synthetic": each("Ayr", "Oban", "Bath", "Bath", None, "Ayr"),
            ILL: [*["gout", "flu", "gout", "flu"] * 5, "*", "flu", "gout", "flu"],
            "pay_min": [3000.0, 2000.0, 2000.0, None] * 6,
            "pay_max": [None, 3000.0, 3000.0, 2000.0] * 6,
            "pay": [3100.0, 2200.0, 2700.0, 1500.0] * 6,
            "genre_synthetic": ["folk", "jazz", "jazz", "*"] * 6,
            "height_synthetic": [1.6] * COUNT,
        }
        self.mapping = {"source_id": list(self.true["source_id"]), "id": list(range(COUNT))}
        self.shares = {
            ILL: Shares(values=["*", "flu", "gout"], shares=[0.1, 0.5, 0.4], missing=0.0),
            "pay": Shares(values=BANDS, shares=[0.25, 0.5, 0.25], missing=0.0),
        }
        self.counts = {"degree_l1": 6, "degree_sum": 48}
        self.link([(i, (i + 1) % COUNT) for i in range(COUNT)])
        self.witness = self.series = self.reference = None
        self.number = 1

    def link(self, pairs):
        src, dst = map(list, zip(*sorted(map(sorted, pairs)), strict=True))
        self.edges = {"src": src, "dst": dst}
        self.true_edges = {"src": [f"person {i}" for i in src], "dst": [f"person {i}" for i in dst]}

    def weigh(self, structure):
        """The ring's edges weigh 1 and 7 in turn, so every node has one of each."""
        self.privacy = replace(self.privacy, structure=structure)
        self.edge_settings = Edges(path="edges", weight="w")
        is_light = [src % 2 == 0 and dst == src + 1 for src, dst in zip(*self.edges.values(), strict=True)]
        self.true_edges["weight"] = [1.0 if light else 7.0 for light in is_light]
        self.witness = {name: list(ends) for name, ends in self.edges.items()}
        self.witness["weight"] = list(self.true_edges["weight"])
        self.edges["weight_min"] = [None if light else 5.0 for light in is_light]
        self.edges["weight_max"] = [5.0 if light else None for light in is_light]
        self.edges["weight"] = [2.0 if light else 6.0 for light in is_light]

    def folder(self, **tables):
        """A new folder, with each table in two files."""
        path = self.root / str(next(self.names))
        for name, columns in tables.items():
            if columns is not None:
                table = pa.table(columns)
                (path / name).mkdir(parents=True)
                for number, part in enumerate((table[:10], table[10:])):
                    pq.write_table(part, path / name / f"part-{number:05}.parquet")
        return files.folder(self.spark, path)

    def frame(self, columns):
        if columns is None:
            return None
        types = {pa.string(): "string", pa.int64(): "long", pa.float64(): "double", pa.date32(): "date"}
        schema = ", ".join(f"{field.name} {types[field.type]}" for field in pa.table(columns).schema)
        return self.spark.read.schema(schema).parquet(self.folder(table=columns).path + "/table")

    @property
    def job(self):
        return Job(edges=self.edge_settings, privacy=self.privacy, output=Output(path="release", private="private"))

    def snapshot(self, frame):
        edges = frame(self.true_edges)
        sizes = {"node_count": len(self.true["source_id"]), "edge_rows": len((self.true_edges or {}).get("src", ()))}
        unused = {"locate_dangling": str, "dropped_columns": (), "counts": {}}
        return Snapshot(nodes=frame(self.true), edges=edges, **self.roles, **sizes, **unused)

    def draft(self, witness=None):
        terms = Terms(l=dict.fromkeys(self.shares, 2), shares=self.shares, reference=self.reference)
        figures = {"counts": self.counts, "convergence": {}}
        return Draft(nodes=None, edges=None, mapping=None, weights=witness, terms=terms, figures=figures)

    def promise(self):
        return self.draft().promise(self.job, self.snapshot(lambda table: table), "cd34", self.number)

    def manifest(self):
        """With what the unchanged tables reach, worked out by hand."""
        by_column = {"l": (2, 3), "t": (5 / 24, 0.0), "gain": (5 / 24, 0.0)}
        measures = {name: dict(zip((ILL, "pay"), pair, strict=True)) for name, pair in by_column.items()}
        reached = Reached(k=4, largest_cluster=4, density=24 / 276, **measures)
        return self.promise().published("ab12", reached, Counts(nodes=24, edges=24, clusters=6))

    def publish(self):
        folder, manifest = self.folder(nodes=self.nodes, edges=self.edges), self.manifest()
        folder.write(readme.README, readme.render(manifest).encode())
        folder.write("manifest.json", json.dumps(manifest.to_json()).encode())
        return folder

    def verify(self, **asked):
        return audit.verify_release(self.publish(), **asked)

    def gate(self, promise=None):
        staged, mapping = self.folder(nodes=self.nodes, edges=self.edges), self.folder(mapping=self.mapping) / "mapping"
        given = promise or self.promise(), self.snapshot(self.frame), self.job, self.draft(self.frame(self.witness))
        return audit.gate(staged, mapping, *given, self.series)

    def tokens(self, names):
        """Under a key that inverts every bit."""
        listed = ", ".join(f"xxhash64('{name}')" for name in names)
        return [~value for value in self.spark.sql(f"SELECT {listed}").first()]

    def people(self):
        """The state's table after a first release."""
        columns = {"person": self.tokens(self.true["source_id"]), "cluster": list(self.nodes["cluster"])}
        columns |= {"present": [True] * COUNT, "waiting": [False] * COUNT, "values": [0] * COUNT, "degree": [2] * COUNT}
        return columns | {name: [0] * COUNT for name in ("group", "community", "node_group")}

    def state(self, people):
        state = self.folder(people=people)
        shutil.copytree(self.folder(nodes=self.nodes).path + "/nodes", state.path + "/nodes")
        return state

    def follow(self, earlier, manifest, **counts):
        """Make this the release after the one that left `earlier`."""
        self.series = audit.SeriesFiles(np.invert, None, earlier, manifest)
        self.number, self.reference = 2, dict(REFERENCE)
        self.counts |= {"stand_ins": 0, "stale": 0, "held_back": 0, "unlisted": 0} | counts
