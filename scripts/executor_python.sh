#!/bin/sh
# Stands in for Python on the cluster: runs the machine's own interpreter with the shipped packages on its path.
set -e
here=$(cd "$(dirname "$0")" && pwd)

# YARN unpacks archives read-only, and a kernel that was not shipped, or not for this processor, needs a place too.
export KMFC_CACHE="$PWD/kmfc-cache"
if mkdir -m 700 "$KMFC_CACHE" 2>/dev/null && [ -d "$here/kernels" ]; then
    cp -R "$here/kernels" "$KMFC_CACHE/copy"
    chmod -R u+w "$KMFC_CACHE/copy"
    mv "$KMFC_CACHE/copy" "$KMFC_CACHE/kernels"
fi

export PYTHONPATH="$here:$here/kmfc_spark/spark/worker_site:$PWD/kmfc_libraries${PYTHONPATH:+:$PYTHONPATH}"
exec "$KMFC_CLUSTER_PYTHON" "$@"
