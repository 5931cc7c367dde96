"""Guesses at each frame's state, made without a model.

They differ in kind, because clustering the values alone finds neither regimes that differ only
in spread nor patterns in the order of symbols.
"""

from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints
from trellium.emissions import Categorical, Emissions, Independent, Mixture
from trellium.emissions.clustering import kmeans
from trellium.engine.batch import Batch
from trellium.hmm.evidence import UNKNOWN

_SYMBOL_DIMENSIONS = 12
_NEIGHBOURS = 48  # symbols that are told apart as company; the rarer ones count as one
_WINDOWS = (5, 15, 41)
_KMEANS_ITERATIONS = 10


def points_of(emissions: Emissions, frames: Any, n_states: int) -> Floats:
    """Frames of any kind as finite points, with like frames near each other."""
    if isinstance(emissions, Mixture):
        return points_of(emissions.components, frames, n_states)
    if isinstance(emissions, Independent):
        pairs = zip(emissions.parts, frames.parts, strict=True)
        return np.hstack([points_of(part, own, n_states) for part, own in pairs])
    if isinstance(emissions, Categorical):
        return _by_company(frames, n_states)
    return _standardised(np.array(frames, np.float64).reshape(len(frames), -1))


def _by_company(codes: Ints, n_states: int) -> Floats:
    """Place symbols near each other if the same symbols come before them and after them.

    This is correspondence analysis. Symbols of one state keep the same company, and the states
    of an HMM can account for at most n_states - 1 of its axes.
    """
    sizes = np.bincount(codes)
    codes, sizes = (np.cumsum(sizes > 0) - 1)[codes], sizes[sizes > 0]
    width = min(len(sizes), _NEIGHBOURS)
    ranks = np.minimum(np.argsort(np.argsort(-sizes, kind="stable")), width - 1)[codes]
    pairs = [(2 * codes + side) * width + np.roll(ranks, 2 * side - 1) for side in (0, 1)]
    table = np.bincount(np.concatenate(pairs), None, 2 * len(sizes) * width).reshape(len(sizes), -1)
    shares = table.sum(axis=0) / table.sum()
    residuals = (table - 2 * sizes[:, None] * shares) / np.sqrt(shares)
    weights = np.sqrt(sizes + 3.0)[:, None]  # the company of a rare symbol is mostly chance
    axes, strengths, _ = np.linalg.svd(residuals / weights, full_matrices=False)
    count = int(np.clip(n_states - 1, 1, _SYMBOL_DIMENSIONS))
    points: Floats = (axes[:, :count] * np.sqrt(strengths[:count]) / weights)[codes]
    return points / (points[:, 0].std() or 1)


def _standardised(features: Floats) -> Floats:
    """Mean 0 and spread 1, with gaps at 0, and outliers drawn in so that none is a cluster."""
    points = np.zeros(features.shape)
    for column, values in zip(points.T, features.T, strict=True):
        present = np.isfinite(values)
        if len(seen := values[present]):
            ranks = [len(seen) // 50, len(seen) - 1 - len(seen) // 50]
            low, high = np.partition(seen, ranks)[ranks]
            seen = np.clip(seen, 2 * low - high, 2 * high - low) - low if high > low else seen - low
            column[present] = (seen - seen.mean()) / (seen.std() or 1)
    return points


def _smoothed(points: Floats, window: int) -> Floats:
    sums, frames = np.cumsum(np.vstack([points[:1] * 0, points]), axis=0), np.arange(len(points))
    lo, hi = np.maximum(frames - window // 2, 0), np.minimum(frames + window // 2 + 1, len(points))
    means: Floats = (sums[hi] - sums[lo]) / (hi - lo)[:, None]
    return means


def clustered(points: Floats, n_states: int, index: int, rng: np.random.Generator) -> Ints:
    """The guess of kind `index`. Kinds come round again, with other windows and seeds."""
    window = min(_WINDOWS[index // 6 % len(_WINDOWS)], len(points) // (4 * n_states))
    match index % 6:
        case 1:
            points = _smoothed(points, window)
        case 2:  # the states' values may be scattered, so long as they keep the same company
            fine = kmeans(points, max(6 * n_states, 24), rng, iterations=2)[1]
            points = _by_company(fine, n_states)
            points = _smoothed(points, window if index > 6 else 0)
        case 3:  # spread in oblique directions shows correlation
            centred = points - points.mean(axis=0)
            oblique = centred @ rng.normal(size=(points.shape[1], min(points.shape[1] - 1, 4) * 2))
            spread = np.log(_smoothed(np.hstack([centred, oblique]) ** 2, 3 * window) + 1e-6)
            points = np.hstack([_smoothed(points, window), spread])
        case 4:  # a frame's neighbours say something of its state even where states do not last
            points = np.hstack([points, np.roll(points, rng.choice([-1, 1]), axis=0)])
            points = points * rng.exponential(size=points.shape[1])
        case 5:  # seeds alone favour what is rare and far off
            return kmeans(points, n_states, rng, iterations=0)[1]
    return kmeans(points, n_states, rng, iterations=_KMEANS_ITERATIONS)[1]


def in_order(batch: Batch, n_states: int, rng: np.random.Generator | None) -> Ints:
    """Cut every sequence into a run per state: equal runs, or with `rng`, uneven ones."""
    lengths = np.diff(batch.filled)
    through = (np.arange(batch.n_frames) - np.repeat(batch.filled[:-1], lengths) + 0.5) / np.repeat(
        lengths, lengths
    )
    shares = (
        np.full(n_states, 1 / n_states) if rng is None else rng.dirichlet(np.full(n_states, 3.0))
    )
    states: Ints = np.searchsorted(np.cumsum(shares)[:-1], through)
    return states


def renamed(guess: Ints, labels: Ints, n_states: int) -> Ints:
    """Give each cluster the state whose labelled frames it shares most."""
    known, overlap = labels != UNKNOWN, np.zeros((n_states, n_states))
    np.add.at(overlap, (guess[known], labels[known]), 1)
    names = np.empty(n_states, np.int64)
    for _ in range(n_states):
        cluster, state = divmod(int(overlap.argmax()), n_states)
        names[cluster] = state
        overlap[cluster] = overlap[:, state] = -1
    return names[guess]
