"""Compressed files, zip archives and workbooks, unpacked into plain files in a scratch folder."""

import bz2
import csv
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pgmdep.support import limits
from pgmdep.support.errors import DataError

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# A shapefile's companions, and notes that come with a download.
_NOT_DATA = (".shx", ".prj", ".cpg", ".sbn", ".sbx", ".qix", ".qpj", ".qmd", ".xml", ".md", ".html", ".pdf")
_NOTES = ("readme", "read me", "license", "licence", "notes", "metadata", "codebook", ".")
_BYTES_PER_READ = 2**22


def unpack(path: Path, scratch: Path, encoding: str | None) -> list[Path]:
    """The plain files that `path` holds: itself, an archive's members, or a workbook's sheets as CSV."""
    files = [path]
    if path.suffix.lower() in _DECOMPRESSORS:
        files = [_decompress(path, _new_folder(scratch))]
    elif path.suffix.lower() == ".zip":
        files = _extract(path, _new_folder(scratch))
    if len(files) == 1 and files[0].suffix.lower() in _WORKBOOKS:
        return _sheets(files[0], _new_folder(scratch), encoding or "utf-8")
    return files


def _new_folder(scratch: Path) -> Path:
    return Path(tempfile.mkdtemp(dir=scratch))


def _check_size(path: Path, packed: int, expanded: int) -> None:
    """`packed` bytes of the file have given `expanded` ones."""
    in_proportion = max(limits.EXPANSION * packed, limits.ANY_EXPANSION_BYTES)
    if expanded > min(in_proportion, limits.EXPANDED_BYTES):
        raise DataError(
            f"{path.name} expands to over {limits.gigabytes(limits.EXPANDED_BYTES)} or {limits.EXPANSION} times its "
            "size, the limits for a compressed file. If it is sound, unpack it first."
        )


def _decompress(path: Path, folder: Path) -> Path:
    plain = folder / path.stem
    with (
        path.open("rb") as packed,
        _DECOMPRESSORS[path.suffix.lower()](packed) as stream,
        plain.open("wb") as file,
    ):
        while block := stream.read(_BYTES_PER_READ):
            _check_size(path, packed.tell(), file.tell() + len(block))
            file.write(block)
    return plain


def _check_zip(path: Path) -> None:
    """zipfile never reads past the size that a member states, so those sizes can be trusted."""
    with zipfile.ZipFile(path) as archive:
        _check_size(path, path.stat().st_size, sum(member.file_size for member in archive.infolist()))


def _extract(path: Path, folder: Path) -> list[Path]:
    _check_zip(path)
    with zipfile.ZipFile(path) as archive:
        archive.extractall(folder)
    return sorted(filter(_is_data, folder.rglob("*")))


def _is_data(member: Path) -> bool:
    suffix = member.suffix.lower()
    is_shapefiles_table = suffix == ".dbf" and member.with_suffix(".shp").exists()
    is_note = suffix in _NOT_DATA or member.name.lower().startswith(_NOTES)
    return member.is_file() and not is_note and not is_shapefiles_table


def _sheets(path: Path, folder: Path, encoding: str) -> list[Path]:
    """A CSV file for each sheet that has cells, so that sheets and text tables are read by the same rules."""
    from python_calamine import CalamineWorkbook

    if zipfile.is_zipfile(path):
        _check_zip(path)
    files = []
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python()
            if rows and not name.lower().startswith(_NOTES):
                files.append(folder / f"{path.name}, sheet {Path(name).name!r}")
                with files[-1].open("w", encoding=encoding, newline="") as file:
                    csv.writer(file).writerows(map(_as_typed, row) for row in rows)
    return files


def _as_typed(cell: Any) -> Any:
    """A workbook keeps 7 as 7.0."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
