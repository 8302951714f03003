"""Excel and OpenDocument workbooks."""

import logging
import zipfile
from functools import partial
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook

from sacin.config import DataSettings
from sacin.data.grids import Record, Rows, header_and_rows
from sacin.data.names import has_usual_name
from sacin.data.sources import check_size
from sacin.errors import SacinError

log = logging.getLogger(__name__)

_TITLE_ROWS = 20


def parse_workbook(source: IO[bytes], settings: DataSettings) -> Rows:
    if zipfile.is_zipfile(source):
        check_size(sum(member.file_size for member in zipfile.ZipFile(source).infolist()))
    source.seek(0)
    try:
        rows = _sheet(CalamineWorkbook.from_filelike(source), settings.sheet).to_python()
    except CalamineError as error:
        raise SacinError(f"it is damaged, has a password or is no workbook: {error}") from None
    records = (Record(number, list(map(_as_typed, row))) for number, row in enumerate(rows, 1))
    return header_and_rows(records, settings)


def _sheet(workbook: CalamineWorkbook, name: str | None) -> Any:
    names = workbook.sheet_names
    load = partial(workbook.get_sheet_by_name, load_merged_cells=False)
    if name is None:
        sheets = [sheet for sheet in map(load, names) if sheet.height]
        if len(sheets) > 1:
            tops = (islice(sheet.iter_rows(), _TITLE_ROWS) for sheet in sheets)
            headed = [any(has_usual_name(map(str, row)) for row in top) for top in tops]
            sheets = [sheets[headed.index(True)]] if sum(headed) == 1 else sheets
    else:
        sheets = [load(n) for n in names if n.casefold() == name.casefold()]
    if not sheets and name is None:
        raise SacinError("it has no rows")
    if len(sheets) != 1:
        raise SacinError(f"set data.sheet to one of its sheets: {', '.join(map(repr, names))}")
    if len(names) > 1:
        log.info("reading the sheet %r", sheets[0].name)
    return sheets[0]


def _as_typed(value: Any) -> str:
    """A workbook keeps every number as a float, and shows 15 digits of it."""
    if isinstance(value, bool):
        return str(value).upper()
    return f"{value:.15g}" if isinstance(value, float) else str(value)
