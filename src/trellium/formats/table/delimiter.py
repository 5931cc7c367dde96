"""Choose the character between the cells of a text table."""

import re
from collections import Counter

from trellium.errors import FileError
from trellium.formats.table.numbers import is_missing, is_number
from trellium.formats.table.records import split_records

ONE_COLUMN = "\x1f"  # a separator that typed text does not hold
SPACES = " "
_CANDIDATES = "\t;,|"  # in order of preference: commas are the likeliest to be part of a cell


def choose_delimiter(lines: list[str], source: str, decimal: str | None) -> str:
    """Return the delimiter that splits the opening `lines` most evenly, and into most numbers."""
    lines = [line for line in lines if line.strip()] or [""]
    scores = {mark: _score(lines, mark) for mark in _CANDIDATES}
    best = max(scores, key=scores.__getitem__)
    if not scores[best]:
        if _is_spaced_numbers(lines):
            return SPACES
        return "\t" if "\t" in lines[0].strip() else ONE_COLUMN
    if best == "," and _commas_are_inside_numbers(lines, source, decimal):
        return ONE_COLUMN
    return best


def _score(lines: list[str], delimiter: str) -> float:
    if not any(delimiter in line for line in lines):
        return 0
    rows = [record.cells for record in split_records(lines, delimiter)]
    widths = Counter(map(len, rows))
    # Rows may stop short of the header, so one cell is the usual width only if it is dominant.
    if widths.pop(1, 0) > len(rows) * (0.9 if len(rows[0]) > 1 else 0.5) or not widths:
        return 0
    if len(rows) > 1 and all(len(row) == 1 and is_number(row[0]) for row in rows[len(rows) // 2 :]):
        return 0
    cells = [cell for row in rows[-5:] for cell in row[:50]]
    return max(widths.values()) / len(rows) + sum(map(is_number, cells)) / len(cells) / 2


def _commas_are_inside_numbers(lines: list[str], source: str, decimal: str | None) -> bool:
    is_value = [
        is_missing(line) or (is_number(line) and not re.search('",|,"|,$|^,', line.strip()))
        for line in lines
    ]
    first_value = is_value.index(True) if any(is_value) else 0
    if sum(is_value) < 0.8 * (len(lines) - first_value):
        return False
    if first_value:
        return len(next(split_records([lines[first_value - 1]], ",")).cells) == 1
    if decimal is not None:
        return decimal == ","
    if any("." in line for line in lines) or any(line.count(",") > 1 for line in lines):
        return False
    if all("," in line for line in lines) and not any(re.search(r",0\d", line) for line in lines):
        raise FileError(
            f"{source}: has no header, and {lines[0].strip()!r} could be one number or two. "
            "Add a header, or set decimal to ',' for one column, or set delimiter to ',' for two."
        )
    return True


def _is_spaced_numbers(lines: list[str]) -> bool:
    rows = [line.split() for line in lines if not line.startswith("#")]
    return (
        len({len(row) for row in rows}) == 1
        and len(rows[0]) > 1
        and any(map(is_number, rows[-1]))
        and not all(is_number(line) for line in lines[1:] or lines)  # as 1 234,5 is
    )
