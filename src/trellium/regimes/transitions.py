"""Transitions that are multinomial-logistic in covariates. Constant ones are the case of none."""

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute.arrays import Floats, check_fits, read_only
from trellium.compute.semirings import quiet_log
from trellium.emissions.ascent import climb
from trellium.emissions.checks import normalised, parameter
from trellium.errors import ModelError
from trellium.regimes.stationary import share_slopes, stationary_shares


class Logistic:
    """P(i to j | z) is proportional to exp(intercepts[i, j] + slopes[i, j] @ z).

    `slopes` is (states, states, covariates), or square for one covariate. Training leaves the
    diagonals zero, so that the numbers are log odds against staying. `typical` holds the values
    at which the transitions are summarised: after training, the means of the covariates.
    """

    def __init__(
        self, intercepts: ArrayLike, slopes: ArrayLike, typical: ArrayLike | None = None
    ) -> None:
        self.intercepts = parameter("intercepts", intercepts, 2)
        given, count = parameter("slopes", slopes, 2, 3), len(self.intercepts)
        self.slopes = given if given.ndim == 3 else given[:, :, None]
        if not self.intercepts.shape == given.shape[:2] == (count, count):
            raise ModelError(
                f"intercepts and slopes: have shapes {self.intercepts.shape} and {given.shape}, "
                "expected (states, states) and (states, states, covariates)"
            )
        self.n_covariates = n = self.slopes.shape[2]
        self.typical = parameter("typical", np.zeros(n) if typical is None else typical, 1)
        if len(self.typical) != n:
            raise ModelError(f"typical: has {len(self.typical)} values for {n} covariates")
        self.coefficients = read_only(np.dstack([self.intercepts, self.slopes]))

    def __repr__(self) -> str:
        return f"<Logistic: {len(self.intercepts)} states, {self.n_covariates} covariates>"

    def arguments(self) -> dict[str, Floats]:
        return {"intercepts": self.intercepts, "slopes": self.slopes, "typical": self.typical}

    def at(self, covariates: ArrayLike) -> Floats:
        """The transition matrix at one row of covariates; for several rows, one for each."""
        rows = parameter("covariates", covariates, 0, 1, 2)
        if rows.size % self.n_covariates or rows.shape[1:] not in ((), (self.n_covariates,)):
            raise ModelError(f"covariates: expected {self.n_covariates} in a row")
        design = with_ones(rows.reshape(-1, self.n_covariates))
        matrices = matrices_at(self.coefficients, design)
        return matrices[0] if rows.ndim < 2 and len(design) == 1 else matrices

    def in_units(self, origin: Floats, unit: Floats) -> "Logistic":
        """The same transitions for covariates measured as (z - origin) / unit."""
        intercepts = self.intercepts + self.slopes @ origin
        return Logistic(intercepts, self.slopes * unit, (self.typical - origin) / unit)


def with_ones(covariates: Floats) -> Floats:
    return np.column_stack([np.ones(len(covariates)), covariates])


def log_moves(coefficients: Floats, design: Floats) -> Floats:
    """ln P(i to j) as (i, j, rows). A row of `design` is a one and then the covariates."""
    logits: Floats = coefficients[:, :, 1:] @ design[:, 1:].T + coefficients[:, :, :1]
    logits -= logits.max(axis=1, keepdims=True)
    logits -= np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return logits


def matrices_at(coefficients: Floats, design: Floats) -> Floats:
    return np.ascontiguousarray(np.exp(log_moves(coefficients, design)).transpose(2, 0, 1))


def likeliest_coefficients(
    old: Floats, design: Floats, moves: Floats, openings: tuple[Floats, Floats] | None
) -> Floats:
    """The M-step, given the expected `moves` (i, j, rows) made at each row of `design`.

    For a stationary start, `openings` holds the design and the state posteriors of first rows,
    and their term is maximised along with the rest. An intercept of -inf stays so.
    """
    count, _, width = old.shape
    check_fits(32 * old.size**2, f"a Newton step on {old.size:,} transition parameters")
    # Each state's commonest move is the reference, which keeps the information well conditioned.
    free = np.isfinite(old[:, :, 0]) & (moves.sum(axis=2).argmax(axis=1)[:, None] != range(count))
    chosen, departures = np.repeat(free.ravel(), width), moves.sum(axis=1)
    made, regressors = moves @ design, np.ascontiguousarray(design.T)
    latest: dict[bytes, Floats] = {}

    def placed(point: Floats) -> Floats:
        change = np.zeros(old.size)
        change[chosen] = point
        return old + change.reshape(old.shape)

    def logs_at(point: Floats) -> Floats:
        """Slopes are always wanted where the objective was last taken."""
        if (key := point.tobytes()) not in latest:
            latest.clear()
            latest[key] = np.maximum(log_moves(placed(point), design), -1e300)
        return latest[key]

    def objective(point: Floats) -> float:
        opening = _opening_term(placed(point), *openings) if openings else 0
        return float(np.vdot(moves, logs_at(point)) + opening)

    def slopes(point: Floats) -> tuple[Floats, Floats]:
        chances = np.exp(logs_at(point))
        gradient = (made - (chances * departures[:, None]) @ design).ravel()
        blocks = np.zeros((count, count * width, count, count * width))
        for source, own in enumerate(chances):
            spread = (own[:, None] * regressors).reshape(count * width, -1)
            weighted = spread * departures[source]
            block = -(weighted @ spread.T).reshape(count, width, count, width)
            block[range(count), :, range(count)] += (weighted @ design).reshape(count, width, width)
            blocks[source, :, source] = block.reshape(count * width, -1)
        information = blocks.reshape(old.size, old.size)
        if openings:
            more = _opening_slopes(placed(point), *openings)
            gradient, information = gradient + more[0], information + more[1]
        return gradient[chosen], information[np.ix_(chosen, chosen)]

    return placed(climb(objective, slopes, np.zeros(chosen.sum()))) if chosen.any() else old


def _opening_term(coefficients: Floats, design: Floats, firsts: Floats) -> float:
    shares = stationary_shares(matrices_at(coefficients, design))
    total = firsts[firsts > 0] @ quiet_log(shares[firsts > 0])
    return -np.inf if np.isnan(shares).any() else float(total)


def _opening_slopes(coefficients: Floats, design: Floats, firsts: Floats) -> tuple[Floats, Floats]:
    """The gradient of `_opening_term`, and its Fisher information."""
    matrices = matrices_at(coefficients, design)
    shares = stationary_shares(matrices)
    by_logit = share_slopes(matrices, shares) / np.maximum(shares, 1e-150)[:, None, None, :]
    of_logs = np.einsum("nijk,nc->nkijc", by_logit, design).reshape(shares.size, -1)
    expected = (firsts.sum(axis=1, keepdims=True) * shares).ravel()
    return firsts.ravel() @ of_logs, (of_logs.T * expected) @ of_logs


def likeliest_stationary_matrix(old: Floats, moves: Floats, firsts: Floats) -> Floats:
    """The M-step for constant transitions whose stationary distribution is the start."""
    one, moves = np.ones((1, 1)), np.where(old > 0, np.maximum(moves, 0), 0)

    def objective(matrix: Floats) -> float:
        opening = _opening_term(quiet_log(matrix)[:, :, None], one, firsts[None])
        return float(moves[moves > 0] @ quiet_log(matrix[moves > 0])) + opening

    # Counting alone ignores the start, but is usually close. A move that only the start needs
    # must stay possible.
    counted = normalised(moves + 1e-30 * old, old)
    start = quiet_log(max(counted, old, key=objective))[:, :, None]
    found = likeliest_coefficients(start, one, moves[:, :, None], (one, firsts[None]))
    matrix: Floats = matrices_at(found, one)[0]
    return matrix
