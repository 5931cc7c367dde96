"""Tables with spaces between the cells, whose titles and notes have spaces between words too."""

import re
from collections import Counter
from typing import NamedTuple

from trellium.formats.table.numbers import is_missing, is_number

MAX_FOOTNOTES = 10
_CELL = re.compile(r'(?:"[^"]*"|[^ \t])+')


class _Layout(NamedTuple):
    """The commonest width of a row, the rows that have it, and where they hold numbers."""

    width: int
    rows: list[list[str]]
    numeric: list[int]

    @classmethod
    def of(cls, lines: list[str]) -> "_Layout":
        rows = [cells for line in lines if not line.startswith("#") and (cells := _cells(line))]
        # Between equals the later width wins, since titles come first.
        widths = Counter(map(len, reversed(rows)))
        width = max(widths, key=widths.__getitem__, default=0)
        rows = [row for row in rows if len(row) == width]
        columns = zip(*rows[len(rows) // 2 :][:20], strict=True)
        present = ([cell for cell in cells if not is_missing(cell)] for cells in columns)
        numeric = [at for at, cells in enumerate(present) if 2 * _numbers(cells) > len(cells)]
        return cls(width, rows, numeric)

    def word_count(self, cells: list[str]) -> int:
        """How many words stand where numbers belong."""
        found = (cells[at] for at in self.numeric if at < len(cells))
        return sum(not is_number(cell) and not is_missing(cell) for cell in found)

    def first_data(self, lines: list[str]) -> int:
        rows = enumerate(map(_cells, lines))
        return next((i for i, r in rows if len(r) == self.width and not self.word_count(r)), 0)

    def is_note(self, cells: list[str]) -> bool:
        """Tell a line of text below the table from a row with a typing error."""
        words = self.word_count(cells)
        is_unlike = len(cells) != self.width or words == len(self.numeric) > 1
        return bool(cells) and (cells[0].endswith(":") or (words > 0 and is_unlike))


def is_spaced(lines: list[str], rival: str | None) -> bool:
    """Judge lines that are not blank. `rival` is another delimiter that would split them."""
    layout = _Layout.of(lines)
    last = layout.rows[len(layout.rows) // 2 :]
    if layout.width < 2 or 2 * len(layout.rows) < len(lines) - 2 * MAX_FOOTNOTES:
        return False
    has_quoted_cells = all(row[0].startswith('"') and row[0].endswith('"') for row in last)
    if not has_quoted_cells and all(is_number(" ".join(row)) for row in last):  # as 1 234,5 is
        return False
    above = [_cells(line) for line in lines[: layout.first_data(lines)]]
    header = next((row for row in above if len(row) == layout.width), None)
    if rival is not None and any(rival in cell for row in last for cell in row):
        has_decimal_commas = rival == "," and len(layout.numeric) == layout.width
        return has_decimal_commas and header is not None and "," not in "".join(header)
    # One number beside a word may be one cell, such as 5 kg, unless the header has two names.
    return has_quoted_cells or len(layout.numeric) > (header is None and bool(above))


def with_tabs(data: bytes, opening: list[str]) -> bytes:
    """Put a tab between cells. A title or a note stays in one piece."""
    layout = _Layout.of(opening)
    count = layout.first_data(opening)
    *_, body = data.split(b"\n", count)
    titles = [_heading(line, layout.width) for line in opening[:count]]
    if not any(title.count("\t") + 1 == layout.width for title in titles):
        # R names every column but the first.
        last = max((at for at, title in enumerate(titles) if title), default=None)
        if last is not None:
            titles[last] = _heading(opening[last], layout.width - 1)
    rows = body.rsplit(b"\n", MAX_FOOTNOTES)
    notes: list[bytes] = []
    while len(rows) > 1 and (not (cells := _cells(rows[-1].decode())) or layout.is_note(cells)):
        notes.insert(0, b" ".join(rows.pop().split()))
    body = re.sub(rb"(?m)^ +| +$", b"", b"\n".join(rows))
    body = re.sub(rb'("[^"\n]*")|(?m:^(# ))|[ \t]+', lambda m: m[1] or m[2] or b"\t", body)
    return b"\n".join([*map(str.encode, titles), body, *notes])


def _heading(line: str, width: int) -> str:
    """Split a line above the data if it can be `width` names, which may hold single spaces."""
    text = line.strip().removeprefix("# ")
    mark = "# " * line.lstrip().startswith("# ")
    for cells in _cells(text), re.split(r"\s{2,}", text):
        if len(cells) == width:
            return mark + "\t".join(cells)
    return " ".join(line.split())


def _cells(line: str) -> list[str]:
    return _CELL.findall(line)


def _numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))
