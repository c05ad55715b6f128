"""Every check of one bucket: some whole clusters, with their rows and all their edges."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from kmfc_spark.audit import weights
from kmfc_spark.audit.arrays import Clusters, pair
from kmfc_spark.audit.distributions import Histograms
from kmfc_spark.audit.findings import Findings
from kmfc_spark.audit.generalization import Hierarchy, check_quasi_identifiers
from kmfc_spark.audit.links import check_links
from kmfc_spark.audit.sensitive import SensitiveColumn, check_published, check_truth
from kmfc_spark.job.settings import Edges
from kmfc_spark.release.manifest import Promise

_NO_ENDS = pa.table({"key": pa.array([], pa.int64())})


@dataclass(frozen=True, kw_only=True)
class BucketCheck:
    promise: Promise
    cluster_of: np.ndarray
    sensitive: tuple[SensitiveColumn, ...]
    # The rest is for the gate.
    has_input: bool
    stand_ins: np.ndarray
    hierarchies: Mapping[str, Hierarchy]
    edge_settings: Edges

    def __call__(self, parts: dict[str, pa.Table]) -> bytes:
        findings = Findings()
        if "findings" in parts:
            for pickled in parts["findings"]["pickled"].to_pylist():
                findings.add(pickle.loads(pickled))
        if "pools" in parts:
            weights.check_pools(parts["pools"], findings)

        published = self._by_cluster(parts["nodes"])
        nodes = np.asarray(published["id"])
        clusters = Clusters.of_sorted(self.cluster_of[nodes])
        is_real = np.isin(nodes, self.stand_ins, invert=True)
        true = self._true_rows(parts, nodes, is_real, clusters, findings) if self.has_input else None
        check_quasi_identifiers(self.promise.quasi_identifiers, self.hierarchies, published, true, clusters, findings)
        for number, column in enumerate(self.sensitive):
            values = Histograms.of(column.domain.ranks(published[column.role.name]), clusters)
            check_published(column, values, self.promise, findings)
            if true is not None:
                ranks = column.domain.ranks(true[f"s{number}"])[is_real]
                true_values = Histograms.of(ranks, Clusters.of_sorted(clusters.of_row[is_real]))
                check_truth(column, values, true_values, self.promise, findings)
        if "ends" in parts:
            check_links(np.sort(np.asarray(parts["ends"]["key"])), nodes, clusters, self.cluster_of, findings)
        if self.has_input and self.promise.weights:
            self._check_weights(parts, nodes, clusters, findings)
        return pickle.dumps(findings)

    def _by_cluster(self, table: pa.Table) -> pa.Table:
        nodes = np.asarray(table["id"])
        return table.take(np.argsort(pair(self.cluster_of[nodes], nodes)))

    def _true_rows(
        self, parts: dict[str, pa.Table], nodes: np.ndarray, is_real: np.ndarray, clusters: Clusters, findings: Findings
    ) -> pa.Table | None:
        """The input's row for each node. A stand-in borrows a mate's, which asks nothing more of the cluster."""
        true = self._by_cluster(parts["true nodes"]) if "true nodes" in parts else None
        found = np.asarray([] if true is None else true["id"])
        if true is None or not np.array_equal(found, nodes[is_real]):
            strangers = np.isin(nodes[is_real], found, invert=True).sum()
            findings.fault("Mapping: nodes whose source id is not in the input", max(1, strangers))
            return None
        if is_real.all():
            return true
        real_before = np.cumsum(is_real) - is_real
        return true.take(np.where(is_real, real_before, real_before[clusters.first_row]))

    def _check_weights(
        self, parts: dict[str, pa.Table], nodes: np.ndarray, clusters: Clusters, findings: Findings
    ) -> None:
        true = weights.combine_input(parts["true edges"], self.edge_settings) if "true edges" in parts else None
        if true is not None:
            weights.note_input_weights(true, self.promise, findings)
        if "ends" in parts or "witness" in parts:
            ends, witness = (parts.get(part, _NO_ENDS) for part in ("ends", "witness"))
            ends, witness = (table.take(np.argsort(np.asarray(table["key"]))) for table in (ends, witness))
            weights.check_witness(ends, witness, true, nodes, clusters, self.cluster_of, self.promise, findings)
