"""Which columns hold observations, where the user has not said."""

from collections.abc import Sequence
from typing import Any

from trellium.errors import DataError
from trellium.formats.columns import classify_column
from trellium.hmm.checks import warn
from trellium.hmm.sequences import column_names, column_values


def data_columns(table: Any, excluded: Sequence[str | None]) -> list[str]:
    """The columns that hold observations. Dates and identifiers are left out, with a warning."""
    chosen, left_out = [], []
    for name, key in column_names(table).items():
        if name not in excluded:
            kind, reason = classify_column(
                key if isinstance(key, str) else None, column_values(table, name)
            )
            if kind in ("number", "text"):
                chosen.append(name)
            else:
                left_out.append(f"{name!r}, which {reason}")
    if not chosen:
        raise DataError(f"no column holds observations: {'; '.join(left_out) or 'there are none'}")
    if left_out:
        warn(f"left out {'; '.join(left_out)}. Name the columns to choose for yourself.")
    return chosen
