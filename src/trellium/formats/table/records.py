"""Split lines into cells without ever letting a stray quote swallow rows."""

import csv
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_MAX_LINES_PER_RECORD = 200


class Record(NamedTuple):
    """A row of cells and the line, counting from 1, on which it starts."""

    line: int
    cells: list[str]


def split_records(lines: Sequence[str], delimiter: str, first_line: int = 1) -> Iterator[Record]:
    """Yield every row, blank ones too. Quotes that do not enclose a cell are kept as text."""
    at = 0
    while at < len(lines):
        quoted = _quoted_record(lines, at, delimiter) if '"' in lines[at] else None
        cells, line_count = quoted or (lines[at].split(delimiter), 1)
        yield Record(first_line + at, cells)
        at += line_count


def _quoted_record(lines: Sequence[str], at: int, delimiter: str) -> tuple[list[str], int] | None:
    stop = min(at + _MAX_LINES_PER_RECORD, len(lines))
    following = (lines[index].rstrip(" ") + "\n" for index in range(at, stop))
    reader = csv.reader(following, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    # Two lone quotes pair up by accident: in neighbouring cells, or on two rows that are whole.
    ends = (lines[at], lines[at + reader.line_num - 1])
    joins_rows = reader.line_num > 1 and all(end.count(delimiter) + 1 == len(cells) for end in ends)
    if joins_rows or (delimiter == "\t" and delimiter in cells):
        return None
    return cells, reader.line_num
