"""One key and one input give one release, whichever x86-64 processor the libraries take themselves to be on."""

import hashlib
import platform
import sys

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.in_memory import make_case, release
from benchmarks.processes import ROOT, run

# It compiles every kernel once more, which takes too long for `make test`.
pytestmark = [pytest.mark.platforms, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]
# No AVX and no fused multiply-add, in BLAS, Numba, NumPy, Arrow or the C library's exp and log.
OLD_PROCESSOR = {
    "OPENBLAS_CORETYPE": "Nehalem",
    "NUMBA_CPU_NAME": "generic",
    "NPY_ENABLE_CPU_FEATURES": "X86_V2",
    "ARROW_USER_SIMD_LEVEL": "NONE",
    "GLIBC_TUNABLES": "glibc.cpu.hwcaps=-AVX2,-FMA,-FMA4,-AVX,-AVX512F",
}
PEOPLE = 1500


def snapshot(first, structure):
    """Integers only, so that the input itself is the same on every processor."""
    random, everyone = np.random.default_rng(0), PEOPLE + 100
    sources = random.integers(0, everyone, 8 * everyone) * random.integers(1, 4, 8 * everyone) // 3
    ends = np.column_stack([sources, sources + random.integers(1, 30, len(sources))]) - first
    ends = ends[((ends >= 0) & (ends < PEOPLE)).all(axis=1)]

    def column(highest, labels=False):
        cells = random.integers(0, highest, everyone)[first : first + PEOPLE]
        return pa.array(cells).cast(pa.string()) if labels else cells

    quasi = {"age": column(70), "height": column(900) / 7, "town": column(12, labels=True)}
    sensitive = {"condition": column(6, labels=True), "pay": column(5000)}
    case = make_case(PEOPLE, ends, quasi, sensitive, weights=ends.sum(axis=1) % 40 + 1, structure=structure)
    return case._replace(ids=np.arange(first, first + PEOPLE))


def print_digests():
    for structure in ("resample", "edit"):
        released = None
        for first in (0, 60):
            released = release(snapshot(first, structure), earlier=released)
            for name in ("nodes", "edges", "mapping", "people"):
                rows = str(getattr(released.draft, name).to_pydict())
                print(structure, first, name, hashlib.sha256(rows.encode()).hexdigest()[:16])


def test_an_old_processor_makes_the_same_series():
    here, old = (run([sys.executable, __file__], PYTHONPATH=ROOT, **variables) for variables in ({}, OLD_PROCESSOR))
    assert len(here.splitlines()) == 16
    assert here.splitlines() == old.splitlines()


if __name__ == "__main__":
    print_digests()
