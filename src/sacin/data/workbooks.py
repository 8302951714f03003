"""Excel and OpenDocument workbooks."""

import re
import zipfile
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from sacin.data.grids import Cells
from sacin.data.sources import check_size
from sacin.errors import SacinError

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')


def cells_of(source: IO[bytes], sheet_name: str | None) -> Cells:
    if zipfile.is_zipfile(source):
        _check_size(zipfile.ZipFile(source))
    source.seek(0)
    try:
        sheet = _sheet(CalamineWorkbook.from_filelike(source), sheet_name)
    except CalamineError as error:
        raise SacinError(f"it is damaged, has a password or is no workbook: {error}") from None
    return enumerate((list(map(_as_typed, row)) for row in sheet.to_python()), sheet.start[0] + 1)


def _check_size(archive: zipfile.ZipFile) -> None:
    """Calamine takes memory for each cell up to the farthest, so look for a stray one first."""
    check_size(sum(member.file_size for member in archive.infolist()))
    for name in archive.namelist():
        if "worksheets/" in name and (cells := _FILLED_CELL.findall(archive.read(name))):
            right = max((column for column, _ in cells), key=lambda column: (len(column), column))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(right[::-1]))
            if width * int(cells[-1][1]) > 100 * len(cells) + 100_000:
                corner = (right + cells[-1][1]).decode()
                raise SacinError(f"a stray cell stretches a sheet to {corner}: delete that cell")


def _sheet(workbook: CalamineWorkbook, name: str | None) -> Any:
    """The sheet of that name, or else the only one with cells."""
    names = [n for n in workbook.sheet_names if name is None or n.casefold() == name.casefold()]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names]
    if len(filled := [sheet for sheet in sheets if sheet.height]) != 1:
        problem = "several sheets have rows" if filled else "no sheet with rows was found"
        raise SacinError(f"{problem}: set data.sheet to one of {workbook.sheet_names}")
    return filled[0]


def _as_typed(value: Any) -> str:
    """A workbook keeps every number as a float, and shows 15 digits of it."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
