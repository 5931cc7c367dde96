"""M-steps that have no closed form: the weighted frames that they need, and Newton's method."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats

_ITERATIONS = 100
_LONGEST_STEP = 4.0
_HALVINGS = 30
_NEGLIGIBLE = 1e-13  # of the objective: about where rounding hides a gain

Slopes = Callable[[Floats], tuple[Floats, Floats]]
"""The gradient at a point, and a positive semi-definite estimate of minus the Hessian."""


class Weighted:
    """Statistics for a likelihood that no fixed number of sums can summarise."""

    __slots__ = ("_blocks",)

    def __init__(self, blocks: list[tuple[Floats, Floats]]) -> None:
        self._blocks = blocks

    @staticmethod
    def added(total: "Weighted | None", frames: Floats, weights: Floats) -> "Weighted":
        block = Weighted([(frames, weights.copy())])  # the engine reuses the weights' memory
        return block if total is None else total + block

    def __add__(self, other: "Weighted") -> "Weighted":
        return Weighted(self._blocks + other._blocks)

    def arrays(self) -> tuple[Floats, Floats]:
        frames, weights = zip(*self._blocks, strict=True)
        return np.concatenate(frames), np.concatenate(weights)

    def by_cell(self) -> Iterator[tuple[tuple[int, int], Floats, Floats]]:
        """Yield (distribution, column), the values that are present there, and their weights."""
        frames, weights = self.arrays()
        for column, values in enumerate(frames.T):
            present = ~np.isnan(values)
            for distribution, own in enumerate(weights.T):
                if (used := present & (own > 1e-290)).any():
                    yield (distribution, column), values[used], own[used]


def climb(
    objective: Callable[[Floats], float],
    slopes: Slopes,
    point: Floats,
    lowest: Any = -np.inf,
    highest: Any = np.inf,
) -> Floats:
    """Maximise within bounds, never going downhill. A coordinate's unit should be a large move."""
    value = objective(point)
    for _ in range(_ITERATIONS):
        gradient, information = slopes(point)
        pinned = (point <= lowest) & (gradient < 0) | (point >= highest) & (gradient > 0)
        step = newton_step(information, np.where(pinned, 0, gradient), ~pinned)
        if not gradient @ step > _NEGLIGIBLE * (1 + abs(value)):
            break
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        for _ in range(_HALVINGS):
            trial = np.clip(point + step, lowest, highest)
            if (reached := objective(trial)) > value:
                break
            step /= 2
        else:
            break
        point, value = trial, reached
    return point


def newton_step(information: Floats, gradient: Floats, free: Any = True) -> Floats:
    """Solve information @ step = gradient. What the data says nothing about does not move.

    Either may have leading axes, and `gradient` a trailing one for several right-hand sides.
    """
    diagonal = np.diagonal(information, axis1=-2, axis2=-1)
    usable = free & (diagonal > 1e-290)
    scale = np.where(usable, 1 / np.sqrt(np.where(usable, diagonal, 1)), 0)[..., None]
    system = information * scale * scale.mT + 1e-12 * np.eye(diagonal.shape[-1])
    is_flat = gradient.ndim < information.ndim
    step: Floats = scale * np.linalg.solve(
        system, scale * (gradient[..., None] if is_flat else gradient)
    )
    return step[..., 0] if is_flat else step
