"""What a semi-Markov model's decoding returns."""

from typing import NamedTuple, Self

import numpy as np

from trellium.compute.arrays import Array, Ints
from trellium.hmm.results import Path


class Segments(NamedTuple):
    """Segment s is in `states[s]` for the `lengths[s]` frames from `starts[s]`."""

    states: Ints
    starts: Ints
    lengths: Ints

    @classmethod
    def of(cls, path: Ints, begins: Array) -> Self:
        """From each frame's state, and whether a segment begins there."""
        starts = np.flatnonzero(begins)
        return cls(path[starts], starts, np.diff(starts, append=len(path)))


class SegmentedPath(Path):
    """A `Path` that also has its `segments`. It unpacks as a `Path` does."""

    segments: Segments

    @classmethod
    def of(cls, states: Ints, log_probability: float, segments: Segments) -> Self:
        path = cls(states, log_probability)
        path.segments = segments
        return path
