"""Fills and reads the test bucket from a session that has the jars: python lake_client.py SETTINGS ACTION FOLDERS..."""

import json
import sys

from kmfc_spark.spark.session import start_session
from kmfc_spark.storage import files


def upload_input(spark, input_folder, key_folder):
    """A Delta table whose version 0 is the input and whose latest version is not, and a private folder's key."""
    people = spark.read.parquet(f"{input_folder}/nodes.parquet")
    people.write.format("delta").save("s3a://lake/people")
    people.limit(50).write.format("delta").mode("overwrite").save("s3a://lake/people")
    upload_key(spark, key_folder)


def upload_key(spark, key_folder):
    files.folder(spark, key_folder).copy("key", files.folder(spark, "s3a://lake/private"), "key")


def download(spark, folder):
    """Objects only: the server also lists empty folders, and removes them in its own time."""
    for name in ("release", "private"):
        system, path = files.hadoop_path(files.folder(spark, f"s3a://lake/{name}"))
        listing = system.listFiles(path, True)
        while listing.hasNext():
            key = listing.next().getPath().toString().removeprefix("s3a://lake/")
            files.folder(spark, "s3a://lake").copy(key, files.folder(spark, folder), key)


if __name__ == "__main__":
    settings, action, *folders = sys.argv[1:]
    globals()[action](start_session(json.loads(settings)), *folders)
