"""Starting points for EM: guess each frame's state, then count.

The guesses differ in kind, because clustering the values alone finds neither regimes that
differ only in spread nor patterns in symbols.
"""

from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints, Workspace
from trellium.emissions import Categorical, Emissions, Gaussian, Independent, Mixture, Uniform
from trellium.emissions.clustering import kmeans
from trellium.engine.batch import Batch
from trellium.hmm import chain
from trellium.hmm.core import Core
from trellium.hmm.evidence import UNKNOWN
from trellium.training import Rules

_SYMBOL_DIMENSIONS = 12
_WINDOWS = (5, 15, 41)
_BLOCK_CELLS = 1 << 20
CAUTIOUS_PRIORS = {
    **dict.fromkeys(("start", "transitions", "end", "probabilities", "weights"), 1e-3),
    "rates": (1e-3, 1e-3),
}
"""These keep possible whatever a part of the data happens not to show."""


def starting_cores(
    template: Core,
    batch: Batch,
    labels: Ints | None,
    count: int,
    kept: frozenset[str],
    rng: np.random.Generator,
) -> list[Core]:
    """New parameters in the template's structure. Those named in `kept` stay as they are."""
    points = _standardised(_features(template.emissions, batch.frames, rng))
    topology, rules, cores = template.graph.topology, Rules(kept, CAUTIOUS_PRIORS), []
    for index in range(count):
        if topology.one_way:
            guess = _in_order(batch, topology.n_states, rng if index else None)
        else:
            guess = _clustered(points, topology.n_states, index, rng)
            if labels is not None:
                guess = _renamed(guess, labels, topology.n_states)
        if labels is not None:
            guess = np.where(labels == UNKNOWN, guess, labels)
        emissions = template.emissions
        if "emissions" not in kept:
            which = guess if template.tying is None else template.tying[guess]
            emissions = _counted(emissions, batch.frames, points, which, rules, rng)
        graph = chain.maximised(template.graph, _moves(template, batch, guess), rules)
        cores.append(Core(graph, emissions, template.tying))
    return cores


def _features(emissions: Emissions, frames: Any, rng: np.random.Generator) -> Floats:
    if isinstance(emissions, Mixture):
        return _features(emissions.components, frames, rng)
    if isinstance(emissions, Independent):
        return np.hstack(
            [_features(*pair, rng) for pair in zip(emissions.parts, frames.parts, strict=True)]
        )
    if isinstance(emissions, Categorical):
        n_codes = emissions.n_symbols + 1
        few = n_codes <= _SYMBOL_DIMENSIONS
        return (np.eye(n_codes) if few else rng.normal(size=(n_codes, _SYMBOL_DIMENSIONS)))[frames]
    return np.array(frames, np.float64).reshape(len(frames), -1)


def _standardised(features: Floats) -> Floats:
    """Mean 0 and spread 1, with gaps at the mean, and outliers drawn in so that none is a cluster."""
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


def _clustered(points: Floats, n_states: int, index: int, rng: np.random.Generator) -> Ints:
    window = min(_WINDOWS[index // 5 % len(_WINDOWS)], len(points) // (4 * n_states))
    match index % 5:
        case 1:
            points = _smoothed(points, window)
        case 2:
            spread = np.log(_smoothed(points**2, 2 * window) + 1e-6)
            points = np.hstack([_smoothed(points, window), spread])
        case 3:
            return kmeans(points, n_states, rng, iterations=0)[1]
        case 4:  # a frame's neighbours say something of its state even where states do not last
            points = np.hstack([points, np.roll(points, 1 if index % 2 else -1, axis=0)])
            points = points * rng.exponential(size=points.shape[1])
    return kmeans(points, n_states, rng)[1]


def _in_order(batch: Batch, n_states: int, rng: np.random.Generator | None) -> Ints:
    """Cut every sequence into a run per state: equal runs, or with `rng`, uneven ones."""
    lengths = np.diff(batch.filled)
    through = (np.arange(batch.n_frames) - np.repeat(batch.filled[:-1], lengths) + 0.5) / np.repeat(
        lengths, lengths
    )
    shares = (
        np.full(n_states, 1 / n_states) if rng is None else rng.dirichlet(np.full(n_states, 3.0))
    )
    return np.searchsorted(np.cumsum(shares)[:-1], through)


def _renamed(guess: Ints, labels: Ints, n_states: int) -> Ints:
    """Give each cluster the state whose labelled frames it shares most."""
    known, overlap = labels != UNKNOWN, np.zeros((n_states, n_states))
    np.add.at(overlap, (guess[known], labels[known]), 1)
    names = np.empty(n_states, np.int64)
    for _ in range(n_states):
        cluster, state = divmod(int(overlap.argmax()), n_states)
        names[cluster] = state
        overlap[cluster] = overlap[:, state] = -1
    return names[guess]


def _moves(template: Core, batch: Batch, guess: Ints) -> Floats:
    """Count the guessed moves, with a little on every arc so that EM can still use it."""
    topology, bounds = template.graph.topology, batch.filled
    n_all, inside = topology.n_all, np.ones(len(guess) - 1, bool)
    inside[bounds[1:-1] - 1] = False
    made = np.sort((guess[:-1] * n_all + guess[1:])[inside])
    arcs = topology.sources * n_all + topology.targets
    moves = made.searchsorted(arcs, "right") - made.searchsorted(arcs)
    starts, ends = (np.bincount(guess[at], minlength=n_all) for at in (bounds[:-1], bounds[1:] - 1))
    return np.r_[starts + max(1, len(bounds) / n_all), moves + 0.5, ends + 0.5, 0]


def _counted(
    emissions: Emissions,
    frames: Any,
    points: Floats,
    which: Ints,
    rules: Rules,
    rng: np.random.Generator,
) -> Emissions:
    """Fit each distribution to the frames guessed for it."""
    count = emissions.n_distributions
    if isinstance(emissions, Independent):
        pairs = zip(emissions.parts, frames.parts, strict=True)
        return Independent(_counted(part, own, points, which, rules, rng) for part, own in pairs)
    if isinstance(emissions, Mixture):
        size, finer = emissions.n_components, which * emissions.n_components
        for distribution in np.unique(which):
            own = which == distribution
            finer[own] += kmeans(points[own], size, rng)[1]
        sizes = np.bincount(finer, minlength=count * size).reshape(count, size) + 1.0
        weights = (
            emissions.weights if "weights" in rules.frozen else sizes / sizes.sum(1, keepdims=True)
        )
        return emissions.with_parts(
            weights, _counted(emissions.components, frames, points, finer, rules, rng)
        )
    if isinstance(emissions, Uniform):  # a box cannot grow again, so it keeps its given size
        return emissions
    # Every distribution gets a share of all frames: for a Gaussian a tenth of one, so that no
    # variance is zero, and more for the others, which EM can hardly move from near zero.
    gaussian = isinstance(emissions, Gaussian)
    share = 0.1 / len(which) if gaussian else 0.2 / count
    for _ in range(2 if gaussian else 1):  # moments are exact only about a nearby mean
        statistics, step, space = None, max(1, _BLOCK_CELLS // count), Workspace.borrow()
        for lo in range(0, len(which), step):
            weights = (which[lo : lo + step, None] == np.arange(count)) + share
            statistics = emissions.add_statistics(
                frames[lo : lo + step], weights, space, statistics
            )
        space.release()
        emissions = emissions.maximised(statistics, frames, rules)
    return emissions
