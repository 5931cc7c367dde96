"""How emission scores reach the recurrences: in blocks, a row per distribution."""

from typing import Any, Protocol

from trellium.compute.arrays import Floats, Workspace
from trellium.compute.simd import LANES, TILE


def row_stride(n_frames: int) -> int:
    """Whole tiles, and an odd number of cache lines so that rows do not share cache sets."""
    return (n_frames + TILE - 1 & -TILE) + LANES


class Scorer(Protocol):
    @property
    def breadth(self) -> int:
        """The scratch values that one frame needs."""

    @property
    def cost(self) -> float:
        """Roughly the processor cycles that one frame takes."""

    @property
    def score_table(self) -> tuple[Floats, int] | None:
        """If frames are int64 codes: `score_rows` of the codes 0, 1, ..., and their number."""

    def score_rows(self, frames: Any, space: Workspace) -> Floats:
        """Return a flat array with ln P(frame t | distribution d) at d * row_stride(n) + t."""
