"""The smallest variance that training allows, taken from the data so that units do not matter."""

import math

import numpy as np

from trellium.compute.arrays import Floats, Strided
from trellium.compute.kernels import kernel

RELATIVE_FLOOR = 1e-4
_SAMPLED_STEPS = 256


@kernel
def _measure(frames: Strided, floors: Floats) -> None:
    n_frames, n_columns = frames.shape
    least = math.inf
    for column in range(n_columns):
        # Pairs of neighbours spread through the data; failing that, every value in turn.
        skip = n_frames // _SAMPLED_STEPS
        while True:
            logs, steps, smallest, ties, previous = 0.0, 0, math.inf, False, math.nan
            for t in range(0, n_frames - (skip > 1), max(skip, 1)):
                value = frames[t, column]
                step = abs(value - (frames[t + 1, column] if skip > 1 else previous))
                previous, ties = value if value == value else previous, ties or step == 0
                if step > 0:
                    logs, steps, smallest = logs + math.log(step), steps + 1, min(smallest, step)
            if steps >= 16 or skip <= 1:
                break
            skip = 1
        floors[column] = 0.0
        if steps:
            rounding = smallest * smallest / 12 if ties else 0.0
            floors[column] = max(RELATIVE_FLOOR * math.exp(2 * logs / steps), rounding, 1e-300)
            least = min(least, floors[column])
    for column in range(n_columns):
        if floors[column] == 0:
            size = frames[0, column] * frames[0, column] if n_frames else 0.0
            floors[column] = (
                least if least < math.inf else RELATIVE_FLOOR * (size if size > 1e-290 else 1.0)
            )


def variance_floors(frames: Floats) -> Floats:
    """By column, the larger of two floors.

    One is RELATIVE_FLOOR times the square of a typical step from frame to frame (a geometric
    mean, which outliers and distant states hardly move). The other applies where values repeat:
    h**2 / 12, the variance of rounding to their smallest step h. A constant column takes the
    least floor of the others.
    """
    floors = np.empty(frames.shape[1])
    _measure(frames, floors)
    return floors
