"""Drawing regimes and observations, given the covariates of every step."""

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints
from trellium.compute.kernels import kernel
from trellium.errors import DataError
from trellium.regimes.regression import Regression
from trellium.regimes.rows import BLANK
from trellium.regimes.switching import Switching
from trellium.regimes.transitions import with_ones

_BLOCK_CELLS = 1 << 20


@kernel
def _walk(ladders: Floats, draws: Floats, state: int, out: Ints) -> None:
    """Move by ladders[t], the cumulative rows of step t; a single one serves every step."""
    for t in range(len(out)):
        step, target = min(t, len(ladders) - 1), 0
        while target + 1 < ladders.shape[2] and ladders[step, state, target] <= draws[t]:
            target += 1
        out[t] = state = target


@kernel
def _add_lags(weights: Floats, states: Ints, values: Floats) -> None:
    """values[t] += weights[states[t], l] @ values[t - l - 1] for each lag l, in time order."""
    _, lags, n, _ = weights.shape
    for t in range(lags, len(values)):
        for lag in range(lags):
            for a in range(n):
                for b in range(n):
                    values[t, a] += weights[states[t], lag, a, b] * values[t - lag - 1, b]


def draw_regimes(model: Switching, drivers: Floats, rng: np.random.Generator) -> Ints:
    states, design = np.empty(len(drivers), np.int64), with_ones(drivers)
    if len(states):
        start = model.starts(design[:1])[0]
        states[0] = rng.choice(model.n_states, p=start / start.sum())
    step = max(1, _BLOCK_CELLS // model.n_states**2)
    for lo in range(1, len(states), step):
        part = states[lo : lo + step]
        ladders = model.matrices(design[lo - 1 : lo - 1 + len(part)]).cumsum(axis=2)
        _walk(ladders / ladders[:, :, -1:], rng.random(len(part)), states.item(lo - 1), part)
    return states


def draw(
    model: Switching,
    regressors: Floats,
    drivers: Floats,
    initial: Floats | None,
    rng: np.random.Generator,
) -> tuple[Array, Ints]:
    """Observations and states. With lags, the first rows are `initial`, and have no state."""
    emissions = model.emissions
    if not isinstance(emissions, Regression):
        states = draw_regimes(model, drivers, rng)
        return emissions.sample(states, rng), states
    lags, n_rows = emissions.lags, len(drivers)
    skipped = 0 if emissions.hamilton else min(lags, n_rows)
    states = np.r_[np.zeros(skipped, np.int64), draw_regimes(model, drivers[skipped:], rng)]
    levels, filters = emissions.terms.by_state(emissions.n_states)
    means = np.einsum("tac,tc->ta", levels[states], with_ones(regressors))
    values = rng.standard_normal(means.shape)
    for state, root in enumerate(np.linalg.cholesky(emissions.noise)):
        values[states == state] = values[states == state] @ root.T
    if emissions.hamilton:  # the recursion is on deviations
        values[:lags] = 0 if initial is None else initial[:n_rows] - means[:lags]
    else:
        values += means
        if initial is None and n_rows > lags:
            initial = np.linalg.lstsq(filters[states[lags]].sum(axis=0), means[lags])[0][None]
        values[:lags] = 0 if initial is None else initial[:n_rows]
    _add_lags(np.ascontiguousarray(-filters[:, 1:]), states, values)
    if not np.isfinite(values).all():
        row = int(np.isfinite(values).all(axis=1).argmin())
        raise DataError(f"the autoregression is explosive: the sample overflows at row {row:,}")
    states[:lags] = BLANK
    return (values + means if emissions.hamilton else values), states
