"""A few words on each distribution, for tables of text and for captions."""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from trellium.compute.arrays import Floats
from trellium.emissions import (
    Bernoulli,
    Categorical,
    Emissions,
    Gamma,
    Gaussian,
    Independent,
    Mixture,
    Multinomial,
    NegativeBinomial,
    Poisson,
    StudentT,
)

if TYPE_CHECKING:
    from trellium.regimes import Regression

Notes = list[tuple[str, list[str]]]
_SYMBOLS = _CORRELATED_COLUMNS = 4


def emission_notes(emissions: Emissions, names: Sequence[str]) -> Notes:
    """Titles, each with a few words on every distribution."""
    if isinstance(emissions, Independent):
        edges = np.cumsum([0, *(part.n_columns for part in emissions.parts)])
        parts = zip(emissions.parts, edges, edges[1:], strict=False)
        return [note for part, lo, hi in parts for note in emission_notes(part, names[lo:hi])]
    if isinstance(emissions, Mixture):
        return _mixture_notes(emissions, names)
    if isinstance(emissions, Categorical):
        symbols = emissions.symbols or range(emissions.n_symbols)
        return [(names[0], [likeliest(symbols, row) for row in emissions.probabilities])]
    if isinstance(emissions, Poisson | Bernoulli | Multinomial):
        is_rate = isinstance(emissions, Poisson)
        values = emissions.rates if isinstance(emissions, Poisson) else emissions.probabilities
        return [
            (f"{name} ({'rate' if is_rate else 'chance'})", _figures(column))
            for name, column in zip(names, values.T, strict=True)
        ]
    if isinstance(emissions, StudentT):
        return [
            (f"{name} ({title})", cells)
            for name, centres, scales, degrees in zip(
                names, emissions.locations.T, emissions.scales.T, emissions.degrees.T, strict=True
            )
            for title, cells in (
                (
                    "location, scale",
                    [
                        _mean_and_spread(*pair).replace(" ±", ",")
                        for pair in zip(centres, scales, strict=True)
                    ],
                ),
                ("degrees", _figures(degrees)),
            )
        ]
    means, variances = emissions.moments()
    notes = [
        (name, list(map(_mean_and_spread, means[:, column], np.sqrt(variances[:, column]))))
        for column, name in enumerate(names)
    ]
    if isinstance(emissions, Gamma | NegativeBinomial):
        title = "shape" if isinstance(emissions, Gamma) else "size"
        pairs = zip(names, getattr(emissions, f"{title}s").T, strict=True)
        notes += [(f"{name} ({title})", _figures(column)) for name, column in pairs]
    if isinstance(emissions, Gaussian) and emissions.covariance in ("full", "tied"):
        notes += _correlations(emissions.covariance_matrices, names)
    return notes


def regression_notes(regression: "Regression", names: list[str], covariates: list[str]) -> Notes:
    def by_state(values: Floats) -> Floats:
        return np.broadcast_to(values, regression.n_states)

    notes, level = [], "mean" if regression.hamilton else "intercept"
    for column, name in enumerate(names):
        spreads = np.sqrt(regression.noise[:, column, column])
        cells = map(_mean_and_spread, by_state(regression.intercepts[:, column]), spreads)
        notes.append((f"{name} ({level} ± noise)", list(cells)))
        own = f"{name} " * (len(names) > 1)
        terms = dict(zip(covariates, regression.slopes[:, column].T, strict=True))
        for lag, source in np.ndindex(regression.lags, len(names)):
            title = f"{names[source]} " * (len(names) > 1) + f"lag {lag + 1}"
            terms[title] = regression.autoregression[:, lag, column, source]
        notes += [(f"{own}on {term}", _figures(by_state(v))) for term, v in terms.items()]
    return notes + (
        _correlations(regression.noise, names) if regression.variances.ndim == 3 else []
    )


def _correlations(matrices: Floats, names: Sequence[str]) -> Notes:
    spreads, notes = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2)), []
    for a, b in combinations(range(len(names) * (len(names) <= _CORRELATED_COLUMNS)), 2):
        correlations = matrices[:, a, b] / spreads[:, a] / spreads[:, b]
        notes.append((f"corr({names[a]}, {names[b]})", [f"{r:.2f}" for r in correlations]))
    return notes


def _figures(values: Floats) -> list[str]:
    return [f"{value:.4g}" for value in values]


def _mixture_notes(mixture: Mixture, names: Sequence[str]) -> Notes:
    count, inner = mixture.n_components, emission_notes(mixture.components, names)
    notes = []
    for part in range(count):
        notes.append((f"weight #{part + 1}", [f"{w:.3f}" for w in mixture.weights[:, part]]))
        notes += [(f"{title} #{part + 1}", cells[part::count]) for title, cells in inner]
    return notes


def _mean_and_spread(mean: float, spread: float) -> str:
    if not spread > 0:
        return "-" if math.isnan(mean) else f"{mean:.4g}"
    decimals = 2 - math.floor(math.log10(spread))  # three digits of the spread
    if not -6 <= decimals <= 8:
        return f"{mean:.6g} ± {spread:.3g}"
    return f"{mean:z.{max(decimals, 0)}f} ± {spread:.{max(decimals, 0)}f}"


def likeliest(names: Sequence[object], probabilities: Floats) -> str:
    order = np.argsort(-probabilities, kind="stable")[
        : np.count_nonzero(probabilities >= 5e-4) or 1
    ]
    shown = [f"{names[index]}: {probabilities[index]:.3f}" for index in order[:_SYMBOLS]]
    return ", ".join(shown + ["..."] * (len(order) > _SYMBOLS))
