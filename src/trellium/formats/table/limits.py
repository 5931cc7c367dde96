"""How large a table may be, and how many threads work on it."""

import os
import sys

from trellium.errors import TooLargeError

MAX_BYTES = 2 << 30
MAX_CELLS = 250_000_000
MAX_COLUMNS = 10_000


def check_shape(source: str, rows: int, columns: int) -> None:
    """Refuse a table past the limits, before its cells are allocated."""
    if columns > MAX_COLUMNS:
        raise TooLargeError(
            f"{source}: has {columns:,} columns, the limit is {MAX_COLUMNS:,}. "
            "Each step of a sequence belongs in a row of its own."
        )
    if rows * columns > MAX_CELLS:
        raise TooLargeError(
            f"{source}: has {rows:,} rows of {columns:,} columns, the limit is {MAX_CELLS:,} "
            "cells. Split it, or leave out columns."
        )


def limit_threads(threads: int | None) -> None:
    """Size polars' thread pool, which is possible only before polars is first imported."""
    if threads is not None and "polars" not in sys.modules:
        os.environ["POLARS_MAX_THREADS"] = str(max(threads, 1))
