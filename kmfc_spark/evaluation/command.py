"""`kmfc evaluate`: measures the latest trial or release against its input."""

from pyspark.sql import DataFrame, SparkSession

from kmfc_spark import report
from kmfc_spark.errors import JobError
from kmfc_spark.evaluation import jar
from kmfc_spark.evaluation.measures import measure
from kmfc_spark.graph.pack import pack
from kmfc_spark.input.reading import read_snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.release.manifest import FORMAT_VERSION
from kmfc_spark.report.metrics import Metrics
from kmfc_spark.secret import Secret
from kmfc_spark.storage import files
from kmfc_spark.storage.private import open_private, series_runs


def run(spark: SparkSession, job: Job, nodes: DataFrame | None = None, edges: DataFrame | None = None) -> Metrics:
    """Write metrics.json and report.html to the private folder, and return the metrics."""
    # The lock keeps a newer run from finishing meanwhile, and then getting this one's report.
    with open_private(files.folder(spark, job.output.private)) as private:
        runs = series_runs(spark, job)
        record = runs[-1].record
        if record["manifest"]["format_version"] != FORMAT_VERSION:
            raise JobError(
                f"The latest run in {private.folder} is of format 1, which evaluate does not measure. "
                "Run anonymize with --trial and a new output.path first. kmfc verify still checks the old release."
            )
        if job.edges is not None:
            jar.require(spark)
        # A run that records nothing is scratch space, and is removed on leaving.
        with (
            private.new_run() as workspace,
            read_snapshot(spark, job, nodes, edges) as snapshot,
            pack(snapshot, job, workspace.scratch.uri) as graph,
        ):
            if Secret(private.key(), job, graph.fingerprint, record["previous"]).run_id != record["run_id"]:
                raise JobError(
                    f"The latest run in {private.folder} had another input, other settings or another key. "
                    "Give evaluate the job, the --set values and the version of the input that anonymize had."
                )
            current = [run for run in runs if run.record["manifest"]["format_version"] == FORMAT_VERSION]
            metrics = measure(graph, current, job)
        private.save_evaluation(metrics, report.render(record, metrics))
    return metrics
