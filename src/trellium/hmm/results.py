"""What a model's methods return."""

import math
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar, cast

from trellium.compute.arrays import Array, Ints

M = TypeVar("M")
N = TypeVar("N")


class Path(NamedTuple):
    states: Any
    """State numbers, one per frame; `HMM.names` turns them into names."""
    log_probability: float
    """ln P(these states and the observations)."""


class Sample(NamedTuple):
    observations: Array
    states: Ints


@dataclass(frozen=True, eq=False)
class Fit(Generic[M]):
    model: M
    log_likelihood: float
    """Of the training data, and of its labels if it had any, under `model`."""
    converged: bool
    """False if the iterations ran out first."""
    history: tuple[float, ...]
    """What was being raised, before each iteration and after the last."""
    n_parameters: int
    """The free ones: not frozen, and not zero from the start."""
    n_frames: int

    def of(self, model: N) -> "Fit[N]":
        """The same record for the same model in another form."""
        return replace(cast("Fit[Any]", self), model=model)

    @property
    def iterations(self) -> int:
        return len(self.history) - 1

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return self.n_parameters * math.log(self.n_frames) - 2 * self.log_likelihood

    def __repr__(self) -> str:
        ending = "converged" if self.converged else "not converged"
        return (
            f"<Fit of {self.model!r}: log-likelihood {self.log_likelihood:.4f}, "
            f"{ending} after {self.iterations} iterations>"
        )
