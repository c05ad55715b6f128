"""The entry point for spark-submit. It takes the arguments of `kmfc`, such as `anonymize JOB`."""

from kmfc_spark.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
