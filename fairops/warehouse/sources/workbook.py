"""Converts one sheet of a workbook to CSV, so that its titles, headers and cells mean what they do in a CSV file."""

from pathlib import Path
from typing import Literal

import fastexcel
import polars as pl

from fairops.errors import Refused
from fairops.warehouse.sources.request import Request
from fairops.wording import list_briefly

_MOST_DIGITS_KEPT = 1e15  # a spreadsheet keeps 15 digits of a number, and writes zeros after them


def write_as_csv(path: str, name: str, request: Request, target: Path) -> None:
    """Write the workbook's chosen sheet to `target` as CSV, with every digit of its numbers."""
    try:
        workbook = fastexcel.read_excel(Path(path).read_bytes())
        sheet = _choose_sheet(workbook, name, request)

        def read_cells(dtype: Literal["string", "float", "boolean"]) -> list[pl.Series]:
            return pl.DataFrame(workbook.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)).get_columns()

        readings = zip(read_cells("string"), read_cells("float"), read_cells("boolean"), strict=True)
        columns = [_as_text(*column, decimal=request.settings.decimal or ".") for column in readings]
    except fastexcel.FastExcelError:
        message = f"{name} is not a whole workbook, or is locked with a password."
        raise Refused("bad_file", message, "Save it again with no password, or save it as CSV.") from None
    pl.DataFrame(columns).write_csv(target, include_header=False)


def _choose_sheet(workbook: fastexcel.ExcelReader, name: str, request: Request) -> str:
    """Return the sheet that the settings name, or else the only one that is visible and not empty."""
    names = workbook.sheet_names
    wanted = request.settings.sheet
    if wanted is None and len(names) > 1:
        sheets = (workbook.load_sheet(each, header_row=None, n_rows=1) for each in names)
        names = [sheet.name for sheet in sheets if sheet.visible == "visible" and sheet.width] or names[:1]
    if wanted in names or (wanted is None and len(names) == 1):
        return wanted or names[0]
    cause = f"has no sheet {wanted!r}" if wanted else "has several sheets"
    raise Refused(
        "bad_sheet", f"{name} {cause}.", f"Set {request.setting('sheet')} to one of: {list_briefly(names, 30)}."
    )


def _as_text(text: pl.Series, number: pl.Series, truth: pl.Series, decimal: str) -> pl.Series:
    """Return a column's cells as text in full, from the column read as text, as numbers and as truth values.

    No one reading will do: as text the library rounds numbers, and as numbers it reads 007 as 7.
    """
    cells = pl.DataFrame({"text": text.cast(pl.String), "number": number.cast(pl.Float64), "truth": truth})
    # Only a number or a truth value can be read as a truth value.
    is_number = pl.col("truth").is_not_null() & ~pl.col("text").is_in(["true", "false"])
    digits = pl.col("number").cast(pl.String).str.strip_suffix(".0")
    # With an exponent, an id that has lost its last digits is refused like one in a CSV file.
    rounded = pl.format("{}E+0", pl.col("number").cast(pl.Int128, strict=False))
    written = pl.when(pl.col("number").abs() >= _MOST_DIGITS_KEPT).then(pl.coalesce(rounded, digits)).otherwise(digits)
    in_full = pl.when(is_number).then(written.str.replace(".", decimal, literal=True)).otherwise("text")
    return cells.select(in_full.alias(text.name)).to_series()
