"""The EM driver, which every trainable model shares."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from trellium import parallel
from trellium.errors import DataError

M = TypeVar("M")

Step = Callable[[M], tuple[M, float]]
"""One iteration: the next model, and the log-likelihood of the model that was given."""
Progress = Callable[[int, float], object]
"""Called after each iteration with its number, from 1, and the log-likelihood."""


@dataclass(frozen=True)
class Rules:
    """Which parameters an M-step leaves alone, and what it assumes about the others, by name."""

    frozen: frozenset[str] = frozenset()
    priors: Mapping[str, Any] = field(default_factory=dict)

    @staticmethod
    def checked(
        frozen: str | Iterable[str], priors: Mapping[str, Any] | None, known: Iterable[str]
    ) -> "Rules":
        rules = Rules(frozenset([frozen] if isinstance(frozen, str) else frozen), priors or {})
        if unknown := sorted((rules.frozen | set(rules.priors)) - set(known)):
            raise DataError(f"no parameter is called {unknown[0]!r}; there are {', '.join(known)}")
        return rules

    def pseudocounts(self, name: str, shape: tuple[int, ...]) -> Any:
        return _shaped(name, self.priors[name], shape) if name in self.priors else 0.0

    def pair(self, name: str, *shapes: tuple[int, ...]) -> tuple[Any, Any]:
        """A prior given as (value, weight), each broadcast to its shape."""
        if name not in self.priors:
            return 0.0, 0.0
        given = self.priors[name]
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise DataError(f"the prior for {name} is {given!r}, expected a pair (value, weight)")
        return _shaped(name, given[0], shapes[0]), _shaped(name, given[1], shapes[-1])


def _shaped(name: str, value: Any, shape: tuple[int, ...]) -> Any:
    try:
        array = np.broadcast_to(np.asarray(value, np.float64), shape)
    except (TypeError, ValueError):
        raise DataError(f"the prior for {name} must be numbers that fit shape {shape}") from None
    if not np.isfinite(array).all():
        raise DataError(f"the prior for {name} must be finite")
    return array


NO_RULES = Rules()


class Run(Generic[M]):
    """EM from one start. It can be advanced a little at a time, to compare it with others.

    `model` is always the one that `history[-1]` scores.
    """

    def __init__(self, step: Step[M], model: M, tolerance: float) -> None:
        self._step, self._next, self._tolerance = step, model, tolerance
        self.model = model
        self.history: list[float] = []
        self.converged = False

    @property
    def log_likelihood(self) -> float:
        return self.history[-1]

    def advance(self, iterations: int, progress: Progress | None = None) -> "Run[M]":
        """Go on until `iterations` updates are done in all, or one gains under the tolerance."""
        while not self.converged and len(self.history) <= iterations:
            parallel.check_cancelled()
            self.model = self._next
            self._next, score = self._step(self.model)
            self.converged = bool(self.history) and abs(score - self.history[-1]) <= self._tolerance
            self.history.append(score)
            if progress is not None and len(self.history) > 1:
                progress(len(self.history) - 1, score)
        return self


def best_run(
    runs: list[Run[M]],
    iterations: int,
    first_round: int,
    sound: Callable[[M], bool],
    threaded: bool,
) -> Run[M]:
    """Successive halving: advance every run, drop the worse half, and give the rest twice as long.

    A run whose model is not `sound` ranks below all that are. Ties go to the earlier run.
    """
    horizon = first_round
    while len(runs) > 1:
        horizon = min(horizon, iterations)
        with parallel.threads(None if threaded else 1):
            parallel.for_each(lambda run, horizon=horizon: run.advance(horizon), runs)  # type: ignore[misc]
        runs.sort(key=lambda run: (not sound(run.model), -run.log_likelihood))
        runs, horizon = runs[: math.ceil(len(runs) / 2)], 2 * horizon
    return runs[0]
