#!/usr/bin/env bash
# Usage: scripts/submit.sh [spark-submit options] -- anonymize JOB [kmfc options]
#
# Submits a kmfc command, ships what the cluster lacks, and exits with the job's status. See docs/operations.md.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)

python=${KMFC_PYTHON:-$root/.venv/bin/python}
if ! command -v "$python" >/dev/null; then
    echo "kmfc: There is no Python at $python. Run \`make install\`, or set KMFC_PYTHON." >&2
    exit 1
fi

export PYTHONPATH=$root${PYTHONPATH:+:$PYTHONPATH}
exec "$python" "$root/scripts/submit.py" "$@"
