"""The verifier. It shares no code with the steps that make a release, so that one mistake cannot be in both.

Start at verifier.py, and then before_publishing.py. Spark joins and tallies the tables, and the rules are stated
on those tallies.
"""

from kmfc_spark.audit.before_publishing import gate
from kmfc_spark.audit.series import SeriesFiles
from kmfc_spark.audit.verdict import Verdict
from kmfc_spark.audit.verifier import verify_release

__all__ = ["SeriesFiles", "Verdict", "gate", "verify_release"]
