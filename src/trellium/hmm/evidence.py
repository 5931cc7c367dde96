"""Emissions as the trellis sees them: through tying, and limited by any known states."""

from collections.abc import Hashable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints, Strided, Workspace
from trellium.compute.kernels import kernel
from trellium.emissions.base import Aligned, Emissions
from trellium.emissions.checks import is_missing
from trellium.engine.batch import Batch
from trellium.engine.scores import row_stride
from trellium.errors import DataError
from trellium.hmm.checks import abridged
from trellium.hmm.sequences import Sequences, given_labels

UNKNOWN = -1


def label_codes(labels: Array, states: Sequence[Hashable]) -> Ints:
    """Number labels by `states`. None, NaN, "" and -1 mean that the state is not known."""
    numbers: dict[Any, int] = {UNKNOWN: UNKNOWN, "": UNKNOWN} | {s: n for n, s in enumerate(states)}
    places: Any = slice(None)
    if labels.dtype.kind in "biuf":
        labels, places = np.unique(labels, return_inverse=True)
    values = labels.tolist()
    try:
        codes = np.fromiter(map(numbers.get, values, repeat(-2)), np.int64, len(values))
    except TypeError as error:
        raise DataError(f"labels: expected one state for each frame ({error})") from None
    for position in np.flatnonzero(codes < UNKNOWN).tolist():
        if not is_missing(values[position]):
            shown = abridged(states)
            raise DataError(f"labels: {values[position]!r} is not an emitting state ({shown})")
    by_frame: Ints = np.maximum(codes, UNKNOWN)[places]
    return by_frame


def read_labels(
    observations: Any, sequences: Sequences, labels: Any, states: Sequence[Hashable]
) -> Ints | None:
    """The codes of labels as a user gives them, beside `sequences.values`."""
    if labels is None:
        return None
    return label_codes(sequences.alongside("labels", given_labels(observations, labels)), states)


def labelled(batch: Batch, codes: Ints) -> Batch:
    return Batch(Aligned([batch.frames, codes]), batch.bounds)


@kernel
def _add_tied(by_state: Strided, tying: Ints, by_distribution: Floats) -> None:
    for t in range(len(by_state)):
        for state in range(len(tying)):
            by_distribution[t, tying[state]] += by_state[t, state]


class Tied:
    """Collects statistics where several states may share a distribution."""

    def __init__(self, emissions: Emissions, tying: Ints | None) -> None:
        self.emissions, self.tying = emissions, tying

    def add_statistics(self, frames: Any, weights: Floats, space: Workspace, total: Any) -> Any:
        if self.tying is not None:
            shape = len(weights), self.emissions.n_distributions
            shared = space.get("tied", shape[0] * shape[1])[: shape[0] * shape[1]].reshape(shape)
            shared[:] = 0
            _add_tied(weights, self.tying, shared)
            weights = shared
        return self.emissions.add_statistics(frames, weights, space, total)


class Labelled(Tied):
    """Scores with a row per state, for `labelled` batches: a label rules the other states out."""

    score_table = None

    def __init__(self, emissions: Emissions, tying: Ints | None) -> None:
        super().__init__(emissions, tying)
        self._states = np.arange(emissions.n_distributions if tying is None else len(tying))
        self.breadth = max(emissions.breadth, len(self._states))
        self.cost = emissions.cost + 8 * len(self._states)

    def score_rows(self, frames: Aligned, space: Workspace) -> Floats:
        (observed, codes), stride = frames.parts, row_stride(len(frames))
        scores = self.emissions.as_table(
            self.emissions.score_rows(observed, space.inner), len(codes)
        )
        rows = space.get("scores", len(self._states) * stride)
        table = rows[: len(self._states) * stride].reshape(-1, stride)[:, : len(codes)]
        table[:] = scores if self.tying is None else scores[self.tying]
        np.copyto(table, -np.inf, where=(codes != UNKNOWN) & (codes != self._states[:, None]))
        return rows

    def add_statistics(self, frames: Aligned, weights: Floats, space: Workspace, total: Any) -> Any:
        return super().add_statistics(frames.parts[0], weights, space, total)
