"""What the distributions with a shape parameter share."""

import math

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute.arrays import Floats
from trellium.emissions.base import BuiltIn
from trellium.emissions.checks import by_column, parameter
from trellium.errors import DataError, ModelError
from trellium.training import Rules

log_gamma = np.vectorize(math.lgamma, otypes=[np.float64])


def positive(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    """A parameter by distribution and column. Given `shape`, one number may stand for all."""
    if shape is not None and np.isscalar(values):
        values = np.full(shape, parameter(name, values, 0))
    array = by_column(name, values)
    if shape is not None and array.shape != shape:
        raise ModelError(f"{name}: has shape {array.shape}, expected {shape}")
    if array.min() < 1e-150:
        raise ModelError(f"{name}: holds {array.min():g}, but {name} are positive")
    return array


def refuse_priors(emissions: BuiltIn, rules: Rules) -> None:
    if given := [name for name in emissions.by_distribution if name in rules.priors]:
        raise DataError(f"priors: {emissions.kind} emissions take none for {given[0]!r}")
