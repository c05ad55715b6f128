"""What `anonymize` returns."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from kmfc_spark.errors import JobError
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.record import Record
from kmfc_spark.storage.release import read_table

if TYPE_CHECKING:
    from graphframes import GraphFrame
    from pyspark.sql import DataFrame

    from kmfc_spark.audit import Verdict


class Result:
    """A verified release or trial. Its DataFrames read the written files, and nothing is cached."""

    def __init__(
        self, release: Folder, mapping: Folder, record: Record, verdict: Verdict, *, reused: bool, evaluated: bool
    ):
        self._release = release
        self._mapping = mapping
        self.path: str = release.path
        self.manifest: dict[str, Any] = record["manifest"]
        self.verdict = verdict
        # Private, as it holds figures about the input.
        self.record = record
        # True if the same job had already published this release, and nothing was changed.
        self.reused = reused
        # True if `evaluate` has measured this very release, or the trial that it was.
        self.evaluated = evaluated

    @cached_property
    def nodes(self) -> DataFrame:
        return read_table(self._release / "nodes")

    @cached_property
    def edges(self) -> DataFrame | None:
        return read_table(self._release / "edges") if self.manifest["columns"]["edges"] else None

    @cached_property
    def mapping(self) -> DataFrame:
        """`source_id` and `id`. Whoever holds it can undo the release."""
        return read_table(self._mapping)

    def graph(self) -> GraphFrame:
        """The release with each edge once, `src` < `dst`. The session needs the GraphFrames jar."""
        from graphframes import GraphFrame

        from kmfc_spark.evaluation import jar

        if self.edges is None:
            raise JobError("This release is a table without edges, so it is no graph.")
        jar.require(self._release.spark)
        return GraphFrame(self.nodes, self.edges)
