"""Prints, on one line, the status file that a driver has left on any store. scripts/submit.py submits this."""

import json
import os
import sys

from kmfc_spark.spark.session import start_session
from kmfc_spark.storage import files

if __name__ == "__main__":
    place, name = os.path.split(sys.argv[1])
    spark = start_session({"spark.eventLog.enabled": "false", "spark.dynamicAllocation.enabled": "false"})
    print(json.dumps(files.folder(spark, place).read_json(name)))
