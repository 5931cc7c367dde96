"""Random models, and data drawn from them, as plain arrays that every library can take."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Shape:
    emission: str
    states: int
    width: int  # columns, or symbols for a categorical model
    sequences: int
    steps: int | tuple[int, int]
    components: int = 1
    topology: str = "dense"

    def __str__(self):
        steps = "-".join(map(str, self.steps)) if isinstance(self.steps, tuple) else self.steps
        topology = "" if self.topology == "dense" else f" {self.topology}"
        components = f", M={self.components}" if self.components > 1 else ""
        width = "V" if self.emission == "categorical" else "D"
        return (
            f"{self.emission}{topology}, K={self.states}{components}, {width}={self.width}, "
            f"{self.sequences} x {steps}"
        )


TINY = Shape("diag", 3, 2, 1, 20)
MAIN = [
    Shape("categorical", 4, 8, 1, 1_000_000),
    Shape("diag", 8, 3, 1, 200_000),
    Shape("full", 16, 13, 500, (50, 400)),
    Shape("diag", 256, 3, 1, 10_000),
    Shape("diag", 256, 3, 1, 10_000, topology="left-to-right"),
    Shape("mixture", 5, 39, 300, 50, components=8),
    TINY,
]
OTHER = [
    Shape("categorical", 2, 4, 1, 500_000),
    Shape("categorical", 7, 30, 200, (200, 2000)),
    Shape("categorical", 17, 5000, 5000, (1, 30)),
    Shape("categorical", 5, 64, 1000, 100, topology="left-to-right"),
    Shape("diag", 2, 1, 1, 300_000),
    Shape("diag", 3, 1, 1, 5000),
    Shape("diag", 11, 7, 40, (500, 3000)),
    Shape("diag", 33, 2, 1, 30_000),
    Shape("diag", 101, 5, 32, 400),
    Shape("diag", 9, 13, 300, 100, topology="left-to-right"),
    Shape("diag", 200, 2, 1, 5000, topology="sparse"),
    Shape("full", 3, 40, 1, 20_000),
    Shape("full", 5, 2, 1, 100_000),
    Shape("poisson", 3, 1, 1, 200_000),
    Shape("mixture", 7, 5, 50, 500, components=3),
    Shape("diag", 5, 3, 1, 60),
]
LARGE = [
    Shape("diag", 255, 3, 16, 300),
    Shape("diag", 512, 3, 1, 1500),
    Shape("diag", 512, 3, 16, 100),
    Shape("diag", 1025, 3, 1, 300),
]


class Case:
    def __init__(self, shape, seed=0):
        self.shape = shape
        rng = np.random.default_rng(seed)
        k, d, m = shape.states, shape.width, shape.components
        self.start, self.transitions = chain(shape, rng)
        low, high = shape.steps if isinstance(shape.steps, tuple) else (shape.steps,) * 2
        self.lengths = rng.integers(low, high + 1, shape.sequences)
        states = self.walk(rng)
        if shape.emission == "categorical":
            self.table = rng.dirichlet(np.ones(d), k)
            symbols = np.empty(len(states), int)
            for state in range(k):
                here = states == state
                symbols[here] = rng.choice(d, here.sum(), p=self.table[state])
            self.x = symbols[:, None]
        elif shape.emission == "poisson":
            self.rates = rng.uniform(2, 30, (k, d))
            self.x = rng.poisson(self.rates[states])
        elif shape.emission == "full":
            self.means = rng.normal(0, 1, (k, d))
            roots = np.eye(d) + rng.normal(0, 0.3 / np.sqrt(d), (k, d, d))
            self.covariances = roots @ roots.transpose(0, 2, 1)
            self.x = rng.normal(size=(len(states), d))
            for state in range(k):
                here = states == state
                self.x[here] = self.x[here] @ roots[state].T + self.means[state]
        else:
            self.weights = rng.dirichlet(np.full(m, 5.0), k)
            means, variances = rng.normal(0, 2, (k, m, d)), rng.uniform(0.5, 2, (k, m, d))
            picked = states, rng.integers(m, size=len(states))
            self.x = rng.normal(means[picked], np.sqrt(variances[picked]))
            self.means, self.variances = (
                (means, variances)
                if shape.emission == "mixture"
                else (means[:, 0], variances[:, 0])
            )

    def walk(self, rng):
        cumulative, first = self.transitions.cumsum(axis=1), self.start.cumsum()
        states = []
        for length in self.lengths:
            row = first
            for draw in rng.random(length) * (1 - 1e-12):
                states.append(row.searchsorted(draw, side="right"))
                row = cumulative[states[-1]]
        return np.array(states)

    def rectangular(self):
        """The same frames as equal-length sequences, so that no peer pays for padding."""
        count = len(self.lengths)
        return self.x[: len(self.x) // count * count].reshape(count, -1, self.x.shape[1])


def chain(shape, rng):
    k = shape.states
    if shape.topology == "left-to-right":
        leave = min(0.5, k / shape.steps)
        transitions = (1 - leave) * np.eye(k) + leave * np.eye(k, k=1)
        transitions[-1, -1] = 1
        return np.eye(k)[0], transitions
    moves = rng.dirichlet(np.ones(k), k)
    if shape.topology == "sparse":
        moves *= (rng.random((k, k)) < 4 / k) | np.roll(np.eye(k, dtype=bool), 1, axis=1)
        moves /= moves.sum(axis=1, keepdims=True)
    return rng.dirichlet(np.full(k, 5.0)), 0.5 * np.eye(k) + 0.5 * moves
