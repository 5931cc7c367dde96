"""hmmlearn's four covariance types, and the forms in which their values are assigned."""

from numbers import Real
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats
from trellium.emissions.gaussian import Covariance
from trellium.errors import ModelError

_NATIVE: dict[str, Covariance] = {
    "spherical": "spherical",
    "diag": "diagonal",
    "full": "full",
    "tied": "tied",
}
_TYPES = {native: name for name, native in _NATIVE.items()}


def native_covariance(covariance_type: str) -> Covariance:
    if covariance_type not in _NATIVE:
        raise ModelError(
            f"covariance_type is {covariance_type!r}, expected one of {', '.join(_NATIVE)}"
        )
    return _NATIVE[covariance_type]


def check_min_covar(min_covar: Any) -> None:
    if min_covar is not None and not (
        isinstance(min_covar, Real) and 0 <= float(min_covar) < np.inf
    ):
        raise ModelError(f"min_covar is {min_covar!r}, expected a number that is not negative")


def widened(covariance_type: str, compact: Floats, min_covar: float | None) -> Floats:
    """Add `min_covar` to every variance."""
    unit = np.eye(compact.shape[-1]) if covariance_type in ("full", "tied") else 1.0
    return compact + (min_covar or 0.0) * unit


def covariance_arguments(emissions: Any) -> dict[str, Any]:
    return {"covariance_type": _TYPES[emissions.covariance]}


def compact_shape(covariance_type: str, distributions: tuple[int, ...], n: int) -> tuple[int, ...]:
    """The shape that holds each value once. Tying runs along the last axis of `distributions`."""
    covariance = native_covariance(covariance_type)
    leading = distributions[:-1] if covariance == "tied" else distributions
    return leading + {"spherical": (), "diagonal": (n,)}.get(covariance, (n, n))


def unit_covariances(covariance_type: str, distributions: tuple[int, ...], n: int) -> Floats:
    ones = np.ones(compact_shape(covariance_type, distributions, n))
    return ones * np.eye(n) if covariance_type in ("full", "tied") else ones


def expanded(covariance_type: str, compact: Floats, n_states: int, n: int) -> Floats:
    """A matrix for each state."""
    if covariance_type == "tied":
        return np.stack([compact] * n_states)
    matrices: Floats = compact.reshape(len(compact), -1, 1) * np.eye(n)
    return matrices


def compacted(covariance_type: str, given: Floats, n_states: int) -> Floats:
    """Undo `expanded`, or any other repeating of values. Compact values pass as they are."""
    if given.ndim == 3 and covariance_type == "tied":
        return _repeated(given.transpose(1, 2, 0), "the same matrix for every state")
    if given.ndim == 3 and covariance_type != "full" and given.shape[1] == given.shape[2]:
        diagonals = np.diagonal(given, axis1=1, axis2=2).copy()
        if np.count_nonzero(given) > np.count_nonzero(diagonals):
            raise ModelError(f"covars_: {covariance_type} covariance needs diagonal matrices")
        given = diagonals
    if covariance_type == "spherical" and given.ndim > 1 and not len(given) % n_states:
        return _repeated(given.reshape(n_states, -1), "one variance for each state")
    return given


def _repeated(values: Floats, expected: str) -> Floats:
    if not np.allclose(values, values[..., :1], rtol=1e-12, atol=0):
        raise ModelError(f"covars_: this covariance_type needs {expected}")
    return values[..., 0].copy()
