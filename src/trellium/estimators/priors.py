"""Priors as hmmlearn's users pass them, on their way to `Rules`."""

import math
from typing import Any

import numpy as np

from trellium.errors import DataError


def prior(estimator: object, name: str, *shape: int, default: float = 0.0) -> Any:
    """The argument of this name: a float if it is one number, else an array of this shape."""
    given = getattr(estimator, name)
    given = default if given is None else given
    if type(given) in (int, float) and math.isfinite(given):
        return float(given)
    try:
        array = np.asarray(given, np.float64)
        full = np.broadcast_to(array, shape)
    except (TypeError, ValueError):
        expected = f"a number, or an array that fits shape {shape}" if shape else "a number"
        raise DataError(f"{name}: expected {expected}") from None
    if not np.isfinite(array).all():
        raise DataError(f"{name}: holds NaN or infinity")
    return full if array.ndim else float(array)


def everywhere(scatter: Any, n: int) -> Any:
    """hmmlearn adds a number to a whole matrix; natively it would go on the diagonal."""
    return scatter if np.ndim(scatter) or not scatter else np.full((n, n), scatter)


def pseudocounts(estimator: object, name: str, *shape: int) -> Any:
    """A Dirichlet prior's concentrations, as the counts that its mode adds."""
    return prior(estimator, name, *shape, default=1.0) - 1


def informative(priors: dict[str, Any]) -> dict[str, Any]:
    """Leave out the priors that are all zero, so that the M-step does no work for them."""
    return {name: value for name, value in priors.items() if _matters(value)}


def _matters(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_matters, value))
    return bool(value.any() if isinstance(value, np.ndarray) else value)
