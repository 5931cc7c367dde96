"""Read a column of dates or times, to check the order of rows and to draw an axis."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from trellium.errors import DataError
from trellium.formats.table.table import Table

if TYPE_CHECKING:
    import polars as pl

_JUDGED_CELLS = 400
_NANOSECONDS_PER_HOUR = 3.6e12
_DAYS = [
    *(f"{order} {year}" for year in ("%y", "%Y") for order in ("%d %m", "%m %d", "%d %B", "%B %d")),
    *("%Y %m %d", "%Y %B %d"),
]
_CLOCKS = ("", " %H:%M", " %H:%M:%S%.f", " %I:%M %p", " %I:%M:%S %p")
_MONTHS = ("%Y %m", "%m %Y", "%B %y", "%B %Y", "%Y %B")


def read_times(table: Table, name: str, rows: NDArray[np.int64]) -> NDArray[Any] | None:
    """Return these rows of a column as datetime64 or as floats; None if they are neither.

    Whether day or month comes first is decided by which gives the most even steps.
    """
    import polars as pl

    cells = table.cells(name).gather(rows)
    if cells.dtype in (pl.Date, pl.Datetime):
        return np.asarray(cells.to_numpy(), "datetime64[ms]")
    if cells.dtype == pl.Time:
        return (cells.cast(pl.Int64) / _NANOSECONDS_PER_HOUR).to_numpy()
    try:
        return Table(table.source, [cells], [name]).numbers(name)
    except DataError:
        return _written_times(cells.cast(str).str.strip_chars().str.to_uppercase())


def _written_times(cells: pl.Series) -> NDArray[Any] | None:
    cells = cells.str.replace(r"^Q(\d)\W?(\d{4})$", "${2}Q$1")
    for pattern, per_year in ((r"^(\d{4})\W?Q([1-4])$", 4), (r"^(\d{4})\W?W(\d\d?)$", 53)):
        if cells.head(1).str.contains(pattern).all():
            year, part = (cells.str.extract(pattern, group).cast(float) for group in (1, 2))
            return np.asarray(year + (part - 1) / per_year)
    cells = (
        cells.str.replace(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|GMT|[+-]\d\d:?\d\d)$", "$1")
        .str.replace(r"(\d)[TM](\d)", "$1 $2")
        .str.replace(r"^(\w+)[-/. ]+(\w+)[-/., ]+", "$1 $2 ")
        .str.replace(r"^(\w+)[-/.](\w+)$", "$1 $2")
    )
    sample = cells.head(_JUDGED_CELLS)
    layouts = [(day + clock, "") for day in _DAYS for clock in _CLOCKS]
    layouts += [(f"{month} %d", " 1") for month in _MONTHS]
    unevenness = {}
    for layout, suffix in layouts:
        times = _parsed(sample + suffix, layout)
        if (times >= np.datetime64("1000")).mean() >= 0.9:
            steps = np.abs(np.diff(times[~np.isnat(times)]).astype(np.float64))
            unevenness[layout, suffix] = steps.std() / (steps.mean() or 1) if len(steps) else 0
    if not unevenness:
        return None
    layout, suffix = min(unevenness, key=unevenness.__getitem__)
    return _parsed(cells + suffix, layout)


def _parsed(cells: pl.Series, layout: str) -> NDArray[Any]:
    return cells.str.to_datetime(layout, time_unit="ms", strict=False).to_numpy()
