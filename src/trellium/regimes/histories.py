"""The plain chain whose states are the last few regimes.

A history is a number in base K whose last digit is the current regime. The chain only shifts a
new digit in, each with weight 1/K; the true transitions are part of the scores.
"""

import functools
import math

import numpy as np

from trellium.compute.arrays import Ints, read_only
from trellium.engine.trellis.graph import Graph
from trellium.errors import TooLargeError
from trellium.hmm import chain

MOST_HISTORIES = 1 << 16


def count_histories(n_states: int, span: int) -> int:
    if span > 1 and span * math.log2(n_states) > math.log2(MOST_HISTORIES):
        raise TooLargeError(
            f"each row would depend on {span} successive regimes of {n_states}, which makes "
            f"{n_states}^{span} histories, and the limit is {MOST_HISTORIES:,}. Use fewer states "
            "or lags; outside Hamilton's form, lags cost nothing."
        )
    return int(n_states**span)


@functools.lru_cache(maxsize=8)
def regimes_of(n_states: int, span: int) -> Ints:
    """[h, l] is the regime l steps back in history h."""
    histories = np.arange(count_histories(n_states, span))
    return read_only(histories[:, None] // n_states ** np.arange(span) % n_states)


@functools.lru_cache(maxsize=8)
def shift_graph(n_states: int, span: int) -> Graph:
    """Before a sequence's first row, the regimes are all taken as 0."""
    size = count_histories(n_states, span)
    arcs = np.arange(size * n_states)
    moves = chain.Listed(arcs // n_states, arcs % size, np.full(len(arcs), 1 / n_states))
    return chain.chain_graph((np.arange(size) < n_states) / n_states, moves, None, 0)
