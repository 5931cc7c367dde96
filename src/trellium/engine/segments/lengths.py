"""Scores of segment lengths: an explicit head, then a geometric tail."""

import math
from typing import NamedTuple

import numpy as np

from trellium.compute.arrays import Floats, Ints


class Lengths(NamedTuple):
    """Log scores. Length d scores `head[d - 1]`; length len(head) + 1 + j, tail + j * stay + leave.

    For a distribution, these are ln P(longer than the head), ln q and ln(1 - q).
    """

    head: Floats
    tail: float = -math.inf
    stay: float = 0.0
    leave: float = 0.0

    def scores(self, lengths: Ints) -> Floats:
        """The score of each of these lengths; -inf below 1."""
        beyond = np.maximum(lengths - len(self.head) - 1, 0)
        table = np.r_[-np.inf, self.head, self.tail + self.leave]
        scores: Floats = table[np.clip(lengths, 0, len(table) - 1)] + self._stayed(beyond)
        return scores

    def spelled_out(self, size: int) -> "Lengths":
        """The same scores, with a head of `size` lengths, which is not shorter than it was."""
        tail = self.tail + self._stayed(np.array([size - len(self.head)])).item()
        return self._replace(head=self.scores(np.arange(1, size + 1)), tail=tail)

    def _stayed(self, times: Ints) -> Floats:
        stayed: Floats = np.multiply(times, self.stay, np.zeros(times.shape), where=times > 0)
        return stayed


class LengthCounts(NamedTuple):
    """Expected uses of each field of `Lengths`, so the gradient of the log total by that field."""

    head: Floats
    tail: float = 0.0
    stay: float = 0.0
    leave: float = 0.0

    def folded(self, size: int) -> "LengthCounts":
        """Undo `Lengths.spelled_out`, for a head that had `size` lengths."""
        extra = self.head[size:]
        stays = float(extra @ np.arange(len(extra))) + len(extra) * self.tail
        ended = float(extra.sum())
        return LengthCounts(
            self.head[:size], self.tail + ended, self.stay + stays, self.leave + ended
        )
