# An image for the submitting pod and for the executors. Spark's own images have Python 3.10, which is too old.
#     docker build --file conf/Dockerfile --tag REGISTRY/kmfc-spark:TAG .
ARG SPARK_VERSION=4.1.2
FROM apache/spark:${SPARK_VERSION}-scala2.13-java17-ubuntu AS spark

FROM python:3.11-slim-bookworm
ARG SPARK_VERSION
# Spark's entry point runs tini, and gives an unknown user a name through libnss-wrapper.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends openjdk-17-jre-headless tini procps libnss-wrapper \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 185 --create-home spark
COPY --from=spark --chown=spark /opt/spark /opt/spark
COPY --from=spark /opt/entrypoint.sh /opt/decom.sh /opt/

WORKDIR /opt/kmfc-spark
COPY requirements/run.txt requirements/
# PySpark must have the version of the jars.
RUN sed "s/^pyspark==.*/pyspark==${SPARK_VERSION}/" requirements/run.txt \
    | pip install --no-cache-dir --no-deps --requirement /dev/stdin
COPY pyproject.toml README.md ./
COPY kmfc_spark kmfc_spark
COPY jobs jobs
COPY scripts scripts
COPY conf conf
RUN pip install --no-cache-dir --no-deps --editable .

ENV SPARK_HOME=/opt/spark KMFC_PYTHON=/usr/local/bin/python KMFC_ARCHIVES=/home/spark/archives
USER 185
WORKDIR /opt/spark/work-dir
# Compiles the kernels and packs the archives now, and not in each submitting pod.
RUN PYTHONPATH=/opt/kmfc-spark/scripts python -c "import archives; archives.libraries(); archives.code()"
ENTRYPOINT ["/opt/entrypoint.sh"]
