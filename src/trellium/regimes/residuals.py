"""Pseudo-residuals: each observation's place in its own distribution, on the normal scale."""

from typing import Any, Literal, NamedTuple

import numpy as np

from trellium.compute.arrays import Floats
from trellium.compute.semirings import quiet_log
from trellium.emissions import (
    Bernoulli,
    Emissions,
    Gamma,
    Gaussian,
    Independent,
    Mixture,
    NegativeBinomial,
    Poisson,
    StudentT,
    Uniform,
)
from trellium.errors import DataError
from trellium.hmm import HMM
from trellium.hmm.model import Lengths
from trellium.regimes.forecasts import advanced
from trellium.regimes.model import RegimeModel
from trellium.regimes.regression import Regression
from trellium.regimes.rows import Rows
from trellium.regimes.switching import Switching

Kind = Literal["ordinary", "forecast"]
_BLOCK_CELLS = 1 << 16
Tails = Floats
"""ln P(Y < y), ln P(Y <= y), ln P(Y >= y) and ln P(Y > y), along the first axis."""


class Residuals(NamedTuple):
    """Each is (frames, columns): NaN for a missing value, a symbol, or a row conditioned on."""

    mid: Any
    """Standard normal if the model is right; for counts, roughly so."""
    lower: Any
    """A count has an interval, from P(Y < y) to P(Y <= y). For other values both equal `mid`."""
    upper: Any


def pseudo_residuals(
    model: HMM | RegimeModel,
    observations: Any,
    lengths: Lengths = None,
    *,
    kind: Kind = "ordinary",
    labels: Any = None,
) -> Residuals:
    """Judge each value given all other rows ("ordinary") or the earlier ones ("forecast").

    A model with lags has only the second kind, since its later rows are built on this one.
    """
    if kind not in ("ordinary", "forecast"):
        raise DataError(f"kind is {kind!r}, expected 'ordinary' or 'forecast'")
    emissions, tying = model.emissions, None
    if isinstance(model, HMM):
        if model.core.tying is not None:
            tying = model.tying
            model = model.replace(emissions=emissions.select(tying), tying=None)
        model = RegimeModel.from_hmm(model)
    if model.lags and kind == "ordinary":
        raise DataError("a model with lags has forecast pseudo-residuals, but no ordinary ones")
    rows = model.rows(observations, lengths, labels)
    weights, frames = _weights(model.core, rows, kind), rows.emitted.frames
    if tying is not None:
        weights = weights @ np.eye(emissions.n_distributions)[tying]
    found = np.full((3, len(weights), emissions.n_columns), np.nan)
    step = max(1, _BLOCK_CELLS // emissions.breadth)
    for lo in range(0, len(weights), step):
        columns = _tails(emissions, frames[lo : lo + step])
        if all(tails is None for tails in columns):
            raise DataError("pseudo-residuals need a column of numbers; symbols have no order")
        for column, tails in enumerate(columns):
            if tails is not None:
                found[:, lo : lo + step, column] = _quantiles(tails, weights[lo : lo + step])
    return Residuals(*map(rows.restored, found))


def _quantiles(tails: Tails, weights: Floats) -> list[Floats]:
    from scipy.special import logsumexp, ndtri_exp

    with np.errstate(invalid="ignore"):  # NaN passes through
        less, at_most, at_least, more = logsumexp(tails + quiet_log(weights), axis=2)
        middle = np.logaddexp([less, at_least], [at_most, more]) - np.log(2)
    # Each comes from its smaller tail, which has not been rounded to one.
    return [
        np.where(below < above, ndtri_exp(below), -ndtri_exp(above))
        for below, above in (middle, (less, at_least), (at_most, more))
    ]


def _weights(model: Switching, rows: Rows, kind: Kind) -> Floats:
    """By frame, the probability of each of the emissions' distributions, without that frame."""
    (trellis, batch), size = model.given(rows), model.emissions.n_distributions
    filtered, matrices = trellis.filtered(batch), model.matrices(rows.design)
    filtered = filtered.reshape(len(filtered), filtered.shape[1] // size, size).sum(axis=1)
    predicted = advanced(np.roll(filtered, 1, axis=0), matrices)
    predicted[rows.opens] = 0
    predicted[rows.opens, : model.n_states] = model.starts(rows.design[rows.opens])
    weights = predicted
    if kind == "ordinary":
        # The next frame's smoothed over predicted probabilities sum up all that is to come.
        # Dividing the posteriors by this frame's densities would fail where those underflow.
        news = model.by_regime(trellis.posteriors(batch)[0]) / np.maximum(predicted, 1e-300)
        backward = (matrices @ news[:, :, None])[:, :, 0]
        backward[rows.opens] = 1
        weights = predicted * np.roll(backward, -1, axis=0)
    if (codes := rows.frame_labels) is not None:
        known = codes[:, None]
        weights = weights * ((known < 0) | (known == np.arange(size) % model.n_states))
    shares: Floats = weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    return shares


def _tails(emissions: Emissions, frames: Any) -> list[Tails | None]:
    """For each column, (4, frames, distributions); None where its values have no order."""
    from scipy import stats
    from scipy.special import logsumexp

    if isinstance(emissions, Independent):
        pairs = zip(emissions.parts, frames.parts, strict=True)
        return [tails for part, own in pairs for tails in _tails(part, own)]
    if isinstance(emissions, Mixture):
        logs = quiet_log(emissions.weights)
        return [
            None if tails is None else logsumexp(tails.reshape(4, -1, *logs.shape) + logs, axis=3)
            for tails in _tails(emissions.components, frames)
        ]
    if isinstance(emissions, Regression):
        spreads = np.sqrt(np.diagonal(emissions.noise, axis1=1, axis2=2))[emissions.regimes[:, 0]]
        values = np.einsum("dcw,tw->tdc", emissions.residual_maps, np.nan_to_num(frames))
        values += 0 * frames[:, None, emissions.value_part]
        family = stats.norm(0, spreads)
    elif (family := _family(emissions)) is None:
        return [None] * emissions.n_columns
    else:
        values = frames[:, None, :]
    with np.errstate(divide="ignore"):
        below = at_most, more = family.logcdf(values), family.logsf(values)
        if isinstance(family.dist, stats.rv_discrete):
            below = family.logcdf(values - 1), family.logsf(values - 1)
    return list(np.moveaxis(np.stack([below[0], at_most, below[1], more]), 3, 0))


def _family(emissions: Emissions) -> Any:
    from scipy import stats

    match emissions:
        case Gaussian():
            return stats.norm(emissions.means, np.sqrt(emissions.moments()[1]))
        case StudentT():
            return stats.t(emissions.degrees, emissions.locations, emissions.scales)
        case Gamma():
            return stats.gamma(emissions.shapes, scale=emissions.means / emissions.shapes)
        case Uniform():
            return stats.uniform(emissions.low, emissions.high - emissions.low)
        case Poisson():
            return stats.poisson(emissions.rates)
        case NegativeBinomial():
            return stats.nbinom(
                emissions.sizes, emissions.sizes / (emissions.sizes + emissions.means)
            )
        case Bernoulli():
            return stats.bernoulli(emissions.probabilities)
    return None
