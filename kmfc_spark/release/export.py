"""`kmfc export`: a release's plain values as CSV or GraphML. It streams on one machine, without Spark's executors."""

import codecs
import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO
from xml.sax.saxutils import escape, quoteattr

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from kmfc_spark.errors import JobError
from kmfc_spark.job.locations import is_local, local_path
from kmfc_spark.release.manifest import Manifest
from kmfc_spark.release.plain import plain_table
from kmfc_spark.storage.files import Folder
from kmfc_spark.storage.release import read_manifest

# Nodes and edges together. Readers of GraphML hold the whole document, networkx at about a kilobyte for each.
GRAPHML_LIMIT = 5_000_000
# A spreadsheet runs a cell that starts like this, unless it is a plain number.
_FORMULA, _NUMBER = r"^(\s*[=+\-@]|[\t\r])", r"^[+-]?\d+(\.\d+)?$"
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")

# Gives a table's rows in pieces, at least one, each time it is called.
Pieces = Callable[[], Iterator[pa.Table]]


def export(release: Folder, out: str) -> list[Path]:
    """Write a .graphml file, or nodes.csv and edges.csv in a folder, whole or not at all. Gives the files."""
    manifest = Manifest.parse(read_manifest(release))
    target, is_graphml = _free_place(release, out), out.lower().endswith(".graphml")
    if is_graphml and (size := manifest.counts["nodes"] + manifest.counts["edges"]) > GRAPHML_LIMIT:
        raise JobError(
            f"GraphML is limited to {GRAPHML_LIMIT:,} nodes and edges together, and this release has {size:,}. "
            "Give a folder, to export CSV."
        )
    names = ["nodes", "edges"] if manifest.columns.edges else ["nodes"]
    numbering = _numbering(release / "nodes") if manifest.format_version == 1 else {}
    tables = {name: partial(_plain_pieces, release / name, manifest, numbering) for name in names}
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".export-") as scratch:
        written = Path(scratch, "export")
        if is_graphml:
            with written.open("w", encoding="utf-8") as file:
                _write_graphml(file, tables["nodes"], tables.get("edges"), manifest.directed)
        else:
            written.mkdir()
            for name, pieces in tables.items():
                _write_csv(written / f"{name}.csv", pieces)
        written.replace(target)
    return [target] if is_graphml else [target / f"{name}.csv" for name in names]


def _free_place(release: Folder, out: str) -> Path:
    if not is_local(out):
        raise JobError(f"An export is written on this machine, and {out} is not a local path.")
    target = local_path(out).resolve()
    if is_local(release.path) and target.is_relative_to(local_path(release.path).resolve()):
        raise JobError(f"{out} is inside the release, which would no longer verify. Give a place beside it.")
    if target.exists() and (not target.is_dir() or any(target.iterdir()) or out.lower().endswith(".graphml")):
        raise JobError(f"{out} exists, and an export never overwrites. Give a new file, or a new or empty folder.")
    return target


def _pieces(folder: Folder) -> Iterator[pa.Table]:
    names = sorted(name for name in folder.entries() if name.startswith("part-"))
    if not names:
        raise JobError(f"{folder} holds no Parquet files.")
    for name in names:
        try:
            file = pq.ParquetFile(pa.BufferReader(folder.read(name)))
            yield file.schema_arrow.empty_table()
            yield from (pa.table(batch) for batch in file.iter_batches())
        except pa.ArrowException:
            raise JobError(f"{folder}/{name} cannot be read as Parquet.") from None


def _numbering(nodes: Folder) -> dict[str, np.ndarray]:
    """Format 1's ids have 19 digits, and a spreadsheet keeps 15. So each becomes its place in these arrays."""
    table = pa.concat_tables(piece.select(["id", "cluster"]) for piece in _pieces(nodes))
    return dict.fromkeys(("id", "src", "dst"), np.unique(table["id"])) | {"cluster": np.unique(table["cluster"])}


def _plain_pieces(folder: Folder, manifest: Manifest, numbering: dict[str, np.ndarray]) -> Iterator[pa.Table]:
    for piece in _pieces(folder):
        plain = plain_table(piece, manifest)
        for name in numbering.keys() & plain.column_names[:2]:
            places = pa.array(np.searchsorted(numbering[name], plain[name]))
            plain = plain.set_column(plain.column_names.index(name), name, places)
        yield pa.table(list(map(_as_text, plain.columns)), plain.column_names)


def _as_text(cells: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Neither format has lists, and an item may hold any separator. So a list is written as JSON."""
    if not pa.types.is_list(cells.type):
        return cells
    return pa.array([json.dumps(items, ensure_ascii=False) for items in cells.to_pylist()], pa.string())


def _write_csv(path: Path, pieces: Pieces) -> None:
    """Texts are quoted, and a missing value is empty."""
    with path.open("wb") as file:
        # Excel needs this mark to read UTF-8. It is left out where it can be, as some other readers trip on it.
        if not all(map(_is_ascii, pieces())):
            file.write(codecs.BOM_UTF8)
        for number, piece in enumerate(pieces()):
            columns = [_defused(cells) if pa.types.is_string(cells.type) else cells for cells in piece.columns]
            table = pa.table(columns, _defused(pa.array(piece.column_names)).to_pylist())
            csv.write_csv(table, file, csv.WriteOptions(include_header=number == 0))


def _is_ascii(table: pa.Table) -> bool:
    texts = [pa.array(table.column_names), *(cells for cells in table.columns if pa.types.is_string(cells.type))]
    return all(pc.all(pc.string_is_ascii(cells), min_count=0).as_py() for cells in texts)


def _defused(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """An apostrophe keeps a spreadsheet from running a text as a formula."""
    is_formula = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)


def _write_graphml(file: TextIO, nodes: Pieces, edges: Pieces | None, directed: bool) -> None:
    """A missing value has no element, and a date is a text. The graph libraries' writers would hold the whole graph."""
    kinds = [("node", nodes, ["id"])] + ([("edge", edges, ["source", "target"])] if edges else [])
    file.write('<?xml version="1.0" encoding="UTF-8"?>\n<graphml xmlns="http://graphml.graphdrawing.org/xmlns">\n')
    for tag, pieces, ends in kinds:
        for key, field in enumerate(list(next(pieces()).schema)[len(ends) :]):
            kind = {pa.int64(): "long", pa.float64(): "double"}.get(field.type, "string")
            name = quoteattr(_NOT_IN_XML.sub("\ufffd", field.name))
            file.write(f'<key id="{tag}{key}" for="{tag}" attr.name={name} attr.type="{kind}"/>\n')
    file.write(f'<graph edgedefault="{"directed" if directed else "undirected"}">\n')
    for tag, pieces, ends in kinds:
        for piece in pieces():
            for row in zip(*(cells.to_pylist() for cells in piece.columns), strict=True):
                ids = " ".join(f'{end}="{number:d}"' for end, number in zip(ends, row, strict=False))
                cells = ((key, cell) for key, cell in enumerate(row[len(ends) :]) if cell is not None)
                data = "".join(f'<data key="{tag}{key}">{_xml_text(cell)}</data>' for key, cell in cells)
                file.write(f"<{tag} {ids}>{data}</{tag}>\n")
    file.write("</graph>\n</graphml>\n")


def _xml_text(cell: object) -> str:
    return escape(_NOT_IN_XML.sub("\ufffd", str(cell)), {"\r": "&#13;"})
