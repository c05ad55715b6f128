"""Takes people out of a private folder: out of every mapping, and out of what each series remembers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kmfc_spark.errors import JobError
from kmfc_spark.secret import Tokens
from kmfc_spark.series.position import check_key
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.private import PrivateFolder, open_private, require_private
from kmfc_spark.storage.release import data_files

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

# What a state's row says of its person, and what it says of nobody. Format 1 has `edited`, and format 2 the others.
_NOBODY = {"person": None, "edited": False, "values": None, "group": None, "community": None, "present": False}


class Erasure(NamedTuple):
    # Distinct ids.
    asked: int
    # Of them, those that a mapping or a state knew. The others were erased before, or never in a snapshot.
    found: int
    files_rewritten: int


def erase(folder: Folder, ids: Iterable[object]) -> Erasure:
    """Each file is replaced whole, so a series can go on wherever this is stopped, and running it again finishes."""
    names = pa.array(sorted({str(name).strip() for name in ids} - {""}), pa.string())
    if not len(names):
        raise JobError("There is nobody to erase: give at least one id.")
    require_private(folder)
    with open_private(folder) as private:
        tokens = _tokens(private, names)
        found, rewritten = np.zeros(len(names), bool), 0
        with private.rewriting():
            for tables, column, wanted, without in (
                (private.mappings(), "source_id", names, _without_rows),
                (private.people_tables(), "person", tokens, _without_people),
            ):
                for table in tables:
                    for file in data_files(table):
                        private.confirm_lock()
                        held = _rewrite(table, file, column, wanted, without)
                        found |= held
                        rewritten += bool(held.any())
    return Erasure(len(names), int(found.sum()), rewritten)


def _tokens(private: PrivateFolder, names: pa.Array) -> pa.Array:
    if (latest := next(private.releases(), None)) and (series := latest.record["series"]):
        check_key(private, series)
    spark: SparkSession = private.folder.spark
    people = spark.createDataFrame(list(enumerate(names.to_pylist())), "position long, source_id string")
    rows = sorted(people.selectExpr("position", "xxhash64(source_id)").collect())
    return pa.array(Tokens(private.key())(np.array([row[1] for row in rows], np.int64)))


def _rewrite(
    table: Folder, file: str, column: str, wanted: pa.Array, without: Callable[[pa.Table, pa.Array], pa.Table]
) -> np.ndarray:
    """Which of the wanted the file held."""
    rows = pq.ParquetFile(pa.BufferReader(table.read(file))).read()
    erased = pc.is_in(rows[column], wanted)
    if pc.any(erased).as_py():
        content = pa.BufferOutputStream()
        pq.write_table(without(rows, erased), content)
        # Hadoop would refuse the new content under the old one's checksum.
        table.remove(f".{file}.crc")
        table.write(file, content.getvalue().to_pybytes())
    return np.asarray(pc.is_in(wanted, rows[column].filter(erased)))


def _without_rows(mapping: pa.Table, erased: pa.Array) -> pa.Table:
    return mapping.filter(pc.invert(erased))


def _without_people(state: pa.Table, erased: pa.Array) -> pa.Table:
    """A published cluster never changes, so its row stays and becomes nobody's. Any other row goes."""
    for position, field in enumerate(state.schema):
        if field.name in _NOBODY:
            cells = pc.if_else(erased, pa.scalar(_NOBODY[field.name], field.type), state[position])
            state = state.set_column(position, field.with_nullable(True), cells)
    return state.filter(pc.or_(pc.invert(erased), state["cluster"].is_valid()))
