"""Models that are hard to learn from their own samples, each for a different reason."""

from typing import NamedTuple

import numpy as np

import trellium as tr


class Planted(NamedTuple):
    model: tr.HMM
    lengths: list[int]
    options: dict = {}  # noqa: RUF012
    outliers: int = 0

    def draw(self, rng):
        values = np.concatenate([self.model.sample(n, seed=rng)[0] for n in self.lengths])
        if self.outliers:
            values[rng.choice(len(values), self.outliers)] += rng.normal(0, 15, (self.outliers, 1))
        return values


def chain(transitions, emissions):
    count = emissions.n_distributions
    return tr.HMM(np.full(count, 1 / count), transitions, emissions)


def scattered(rng, count, columns, spread):
    shape = count, columns
    return tr.Gaussian(rng.normal(0, spread, shape), rng.uniform(0.5, 1.5, shape))


def overlapping(rng):
    return Planted(tr.ergodic(tr.Gaussian([0, 1, 2, 3], [1, 1, 1, 1]), stay=0.95), [4000])


def variance_only(rng):
    return Planted(tr.ergodic(tr.Gaussian([0, 0, 0], [1, 4, 16]), stay=0.98), [4000])


def correlation_only(rng):
    matrices = [[[1, r], [r, 1]] for r in (-0.7, 0, 0.7)]
    emissions = tr.Gaussian(np.zeros((3, 2)), matrices)
    return Planted(tr.ergodic(emissions, stay=0.98), [4000], {"covariance": "full"})


def rare_state(rng):
    moves = np.tile([0.75, 0.15, 0.08, 0.01, 0.01], (5, 1)) * 0.2 + 0.8 * np.eye(5)
    return Planted(chain(moves, scattered(rng, 5, 2, 2.5)), [5000])


def not_sticky(rng):
    return Planted(chain(rng.dirichlet(np.full(5, 0.4), 5), scattered(rng, 5, 2, 1.5)), [4000])


def cyclic(rng):
    moves = 0.9 * np.roll(np.eye(6), 1, axis=1) + 0.1 / 6
    return Planted(chain(moves, tr.Gaussian([0, 2, 0, 4, 2, 6], np.ones(6))), [3000])


def eight_states(rng):
    return Planted(tr.ergodic(scattered(rng, 8, 2, 2.5), stay=0.9), [6000])


def sixteen_states(rng):
    moves = 0.7 * np.eye(16) + 0.3 * rng.dirichlet(np.full(16, 0.3), 16)
    return Planted(chain(moves, scattered(rng, 16, 3, 3)), [10_000])


def casino(rng):
    dice = tr.Categorical([[1 / 6] * 6, [0.1] * 5 + [0.5]])
    return Planted(chain([[0.95, 0.05], [0.1, 0.9]], dice), [3000], {"emission": "categorical"})


def symbols(rng):
    emissions = tr.Categorical(rng.dirichlet(np.full(20, 0.3), 6))
    model = chain(rng.dirichlet(np.full(6, 0.3), 6), emissions)
    return Planted(model, [8000], {"emission": "categorical"})


def sticky_symbols(rng):
    emissions = tr.Categorical(rng.dirichlet(np.full(30, 1.0), 5))
    return Planted(tr.ergodic(emissions, stay=0.95), [8000], {"emission": "categorical"})


def poisson(rng):
    model = tr.ergodic(tr.Poisson([0.3, 2, 5, 10, 30]), stay=0.9)
    return Planted(model, [3000], {"emission": "poisson"})


def bernoulli(rng):
    model = tr.ergodic(tr.Bernoulli(rng.beta(1, 1, (5, 6))), stay=0.9)
    return Planted(model, [4000], {"emission": "bernoulli"})


def mixtures(rng):
    emissions = tr.Mixture(rng.dirichlet([5, 5, 5], 3), scattered(rng, 9, 2, 4))
    return Planted(tr.ergodic(emissions, stay=0.9), [4000], {"components": 3})


def mixed_columns(rng):
    parts = [
        scattered(rng, 4, 1, 1.5),
        tr.Categorical(rng.dirichlet(np.ones(4), 4)),
        tr.Poisson(rng.uniform(1, 6, 4)),
    ]
    kinds = ["gaussian", "categorical", "poisson"]
    return Planted(tr.ergodic(tr.Independent(parts), stay=0.85), [3000], {"emission": kinds})


def left_to_right(rng):
    model = tr.left_to_right(scattered(rng, 7, 2, 2), stay=0.85)
    return Planted(model, rng.integers(40, 90, 50).tolist(), {"topology": "left-to-right"})


def outliers(rng):
    return Planted(tr.ergodic(tr.Gaussian([0, 3, 6], [1, 1, 1]), stay=0.95), [3000], outliers=6)


def short_sequences(rng):
    model = chain(rng.dirichlet(np.ones(4), 4), scattered(rng, 4, 2, 2))
    return Planted(model, rng.integers(1, 7, 800).tolist())


def large(rng):
    return Planted(tr.ergodic(scattered(rng, 6, 2, 2), stay=0.9), [300_000])


PLANTED = [
    overlapping,
    variance_only,
    correlation_only,
    rare_state,
    not_sticky,
    cyclic,
    eight_states,
    sixteen_states,
    casino,
    symbols,
    sticky_symbols,
    poisson,
    bernoulli,
    mixtures,
    mixed_columns,
    left_to_right,
    outliers,
    short_sequences,
    large,
]
