"""What is known of the columns: their noisy shares and two-way tables."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from kmfc_spark.arrays.bands import Bands
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.rounding import Ladder
from kmfc_spark.arrays.tables import TableLayout


class Histogram(NamedTuple):
    """A numeric column in narrow bins of at least k people. The outer bins end at round numbers."""

    bins: Bands
    counts: Array
    ladder: Ladder
    grain: int  # the rung that the column's values lie on, or -1


class Scale(NamedTuple):
    """One column's codes: its labels, its bands if it is sensitive, or else its bins. The last code means missing.

    Tables count cells, which are coarser than codes.
    """

    name: str
    type: pa.DataType
    labels: pa.Array
    hierarchy: Mapping[str, tuple[str, ...]] | None  # of the labels alone
    bands: Bands
    histogram: Histogram | None
    counts: Array  # by code
    cells: Array  # by code
    cell_keys: Array  # by cell: what identifies it in every release


class ColumnFacts(NamedTuple):
    quasi_identifiers: list[Scale]
    sensitive: list[Scale]
    synthetic: list[Scale]
    degree: Scale
    # Over the listed columns, and then the degree.
    layout: TableLayout
    tables: Array

    @property
    def listed(self) -> list[Scale]:
        return [*self.quasi_identifiers, *self.sensitive, *self.synthetic]

    @property
    def mixed(self) -> Array:
        """The columns whose mixing along edges is counted: all, or in a wide table the sensitive ones and the first."""
        first, count = len(self.quasi_identifiers), len(self.listed)
        order = np.r_[first : first + len(self.sensitive), :first, first + len(self.sensitive) : count]
        return np.sort(order[:MOST_MIXED_COLUMNS])


# Each one costs a table look-up for every edge that the drawing tries.
MOST_MIXED_COLUMNS = 16
