#!/usr/bin/env bash
# Numba recompiles a function when its own file changes, but not when a function that it calls from another file does.
# So the whole cache goes when any kernel's source is newer than any part of it.
set -euo pipefail
package="$(dirname "$0")/../kmfc_spark"

for index in $(find "$package" -name '*.nbi'); do
    if [ -n "$(find $(grep -rlE '^@(kernel|hot|fused|inlined)' --include='*.py' "$package") -newer "$index")" ]; then
        find "$package" -name '*.nb[ic]' -delete
        break
    fi
done
