"""Stationary distributions of transition matrices, and how they move with the matrix."""

import numpy as np

from trellium.compute.arrays import Floats


def stationary_shares(matrices: Floats) -> Floats:
    """For each matrix along the first axis, p with p @ A = p; NaN if there is more than one.

    States are eliminated one by one (Grassmann, Taksar and Heyman). Nothing is subtracted, so
    tiny shares keep their precision.
    """
    work, count = matrices.copy(), matrices.shape[-1]
    leaving, shares = np.empty(work.shape[:2]), np.ones(work.shape[:2])
    for last in range(count - 1, 0, -1):
        leaving[:, last] = total = work[:, last, :last].sum(axis=1)
        exits = work[:, last, :last] / np.maximum(total, 1e-300)[:, None]
        work[:, :last, :last] += work[:, :last, last, None] * exits[:, None, :]
    for last in range(1, count):
        shares[:, last] = (shares[:, :last] * work[:, :last, last]).sum(axis=1)
        shares[:, :last] *= leaving[:, last, None]
        with np.errstate(invalid="ignore"):
            shares[:, : last + 1] /= shares[:, : last + 1].sum(axis=1, keepdims=True)
    return shares


def share_slopes(matrices: Floats, shares: Floats) -> Floats:
    """[n, i, j, k] is the derivative of share k by the logit of the move from i to j.

    With the fundamental matrix Z = (I - A + 1 p)^-1, a change dA moves p by p dA Z.
    """
    # The nudge keeps a chain that all but falls apart invertible.
    identity = (1 + 1e-14) * np.eye(matrices.shape[-1])
    fundamental = np.linalg.inv(identity - matrices + shares[:, None, :])
    contrasts = fundamental[:, None, :, :] - (matrices @ fundamental)[:, :, None, :]
    slopes: Floats = (shares[:, :, None] * matrices)[..., None] * contrasts
    return slopes
