"""Fit, decode, score and sample with tables: what the `trellium hmm` commands call."""

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints, check_fits
from trellium.errors import DataError
from trellium.formats.table import Factors, Table
from trellium.hmm.checks import Seed, check_count
from trellium.hmm.learning import Selection, choose_states, fit
from trellium.hmm.model import HMM
from trellium.hmm.results import Fit
from trellium.hmm.table_columns import (
    choose_columns,
    choose_kinds,
    found_symbols,
    known_states,
    values_to_learn,
)
from trellium.hmm.table_series import Series, arranged, distinct_columns, read_series

__all__ = [
    "Columns",
    "Decoding",
    "Scores",
    "Series",
    "TableFit",
    "column_names",
    "decode_series",
    "fit_table",
    "read_series",
    "refit_series",
    "sample_columns",
    "score_series",
]

Columns = dict[str, Array | Factors]
"""What `write_csv` takes."""


@dataclass(frozen=True, eq=False)
class TableFit:
    fit: Fit[HMM]
    series: Series
    selection: Selection | None = None
    """Every fit, if several numbers of states were tried."""


def fit_table(
    table: Table,
    states: int | range | Sequence[Hashable] | None = None,
    *,
    columns: Sequence[str] | None = None,
    sequence: str | None = None,
    labels: str | None = None,
    emission: str | Mapping[str, str] | None = None,
    keep_order: bool = False,
    criterion: Literal["aic", "bic"] = "bic",
    **options: Any,
) -> TableFit:
    """Learn a model from a table; `options` are those of `trellium.fit`.

    `states` is a number, a range of numbers to choose from by `criterion`, or names. Without
    `labels`, names go to the states in order of rising mean. Dates, identifiers and notes are
    left out with a warning, unless `columns` names them.
    """
    sequence, labels = (name and table.find(name) for name in (sequence, labels))
    if columns is None:
        asked = map(table.find, emission) if isinstance(emission, Mapping) else ()
        columns = choose_columns(table, [sequence, labels], asked)
    names = distinct_columns(table, columns, [sequence, labels])
    kinds = choose_kinds(table, names, emission)
    values = {n: values_to_learn(table, n, kind) for n, kind in zip(names, kinds, strict=True)}
    known = None
    if labels and isinstance(states, list | tuple):
        known = known_states(table, labels, states)
    elif labels:
        known = found_symbols(table, labels)
    series = arranged(table, values, sequence, known, keep_order)
    options |= {"emission": kinds, "labels": known}

    def named(found: Fit[HMM]) -> Fit[HMM]:
        return dataclasses.replace(found, model=found.model.replace(sequence_column=sequence))

    with series.locating_errors():
        if not isinstance(states, range):
            return TableFit(named(fit(series.sequences, states, **options)), series)
        fits = choose_states(series.sequences, states, criterion=criterion, **options).fits
    selection = Selection({count: named(each) for count, each in fits.items()}, criterion)
    return TableFit(selection.best, series, selection)


def refit_series(model: HMM, series: Series, **options: Any) -> TableFit:
    """Go on training `model`; `options` are those of `HMM.fit`, such as `frozen`."""
    with series.locating_errors():
        found = model.fit(series.sequences, labels=series.labels, **options)
    remembered = found.model.replace(
        sequence_column=series.sequence_column or model.sequence_column
    )
    return TableFit(dataclasses.replace(found, model=remembered), series)


class Decoding(NamedTuple):
    """By table row."""

    names: tuple[Hashable, ...]
    states: Ints
    probabilities: Floats

    def columns(self) -> Columns:
        """`state`, and `p_NAME` for each state, to add to the table with `write_csv`."""
        by_state = {f"p_{name}": self.probabilities[:, k] for k, name in enumerate(self.names)}
        return {"state": Factors(self.states.astype(np.int32), list(self.names)), **by_state}


def decode_series(
    model: HMM, series: Series, method: Literal["viterbi", "posterior", "filter"] = "viterbi"
) -> Decoding:
    """A state and a probability per state for every row.

    "viterbi" gives the most probable path, and "posterior" each row's most probable state; their
    probabilities use the whole sequence. "filter" uses only the rows up to each one.
    """
    if method not in ("viterbi", "posterior", "filter"):
        raise DataError(f"method is {method!r}, expected 'viterbi', 'posterior' or 'filter'")
    with series.locating_errors():
        infer = model.filter if method == "filter" else model.posteriors
        probabilities = infer(series.sequences, labels=series.labels)
        if method == "viterbi":
            states = model.viterbi(series.sequences, labels=series.labels).states
        else:
            states = probabilities.argmax(axis=1)
    return Decoding(model.states[: model.n_states], states, probabilities)


class Scores(NamedTuple):
    """By sequence. A log-likelihood is -inf if the model cannot emit that sequence."""

    names: tuple[str, ...]
    rows: Ints
    log_likelihoods: Floats

    @property
    def total(self) -> float:
        return float(self.log_likelihoods.sum())

    def columns(self) -> Columns:
        names = Factors(np.arange(len(self.names), dtype=np.int32), list(self.names))
        return {"sequence": names, "rows": self.rows, "log_likelihood": self.log_likelihoods}


def score_series(model: HMM, series: Series) -> Scores:
    with series.locating_errors():
        each = model.log_likelihoods(series.sequences, labels=series.labels)
    return Scores(series.sequence_names or ("1",), np.diff(series.bounds), each)


def sample_columns(
    model: HMM, length: int | None = None, sequences: int = 1, *, seed: Seed = 0
) -> Columns:
    """Draw sequences as the columns of a table that the model can read back, plus `state`."""
    names, rng = column_names(model), np.random.default_rng(seed)
    rows = check_count("sequences", sequences, 1) * (length if length and model.end is None else 1)
    check_fits(400 * sequences + 32 * rows * (2 + len(names)), f"a sample of {rows:,} rows")
    draws = [model.sample(length, seed=rng) for _ in range(sequences)]
    values = np.concatenate([each.observations.reshape(-1, len(names)) for each in draws])
    columns: Columns = {}
    if sequences > 1 or model.sequence_column:
        numbers = np.repeat(np.arange(1, sequences + 1), [len(each.states) for each in draws])
        columns[model.sequence_column or _unused("sequence", names)] = numbers
    columns |= dict(zip(names, values.T, strict=True))
    states = np.concatenate([each.states for each in draws], dtype=np.int32)
    return columns | {_unused("state", list(columns)): Factors(states, list(model.states))}


def column_names(model: HMM) -> tuple[str, ...]:
    """The model's own, or else what `read_table` calls columns without a header."""
    return model.columns or tuple(f"column{n + 1}" for n in range(model.emissions.n_columns))


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in map(str.casefold, taken):
        name = f"sampled_{name}"
    return name
