"""Starting points for EM: guess each frame's state, then count."""

from itertools import product
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints, Workspace
from trellium.emissions import Emissions, Gaussian, Independent, Mixture, Uniform
from trellium.emissions.clustering import kmeans
from trellium.engine.batch import Batch
from trellium.hmm import chain, guesses
from trellium.hmm.core import Core
from trellium.hmm.evidence import UNKNOWN
from trellium.training import Rules

_MOST_SPLITS = 8
_SPLIT_KINDS = (0, 1), (1, 2, 3)  # of `guesses.clustered`, at first and after a setback
_BLOCK_CELLS = 1 << 20
_LARGEST_DROP = 20.0  # nats a frame; after a merge, EM would widen the state to take in the rest
CAUTIOUS_PRIORS = {
    **dict.fromkeys(("start", "transitions", "end", "probabilities", "weights"), 1e-3),
    "rates": (1e-3, 1e-3),
}
"""These keep possible whatever a part of the data happens not to show."""


class Starter:
    """Makes new parameters in the template's structure. Those named in `frozen` stay."""

    def __init__(
        self,
        template: Core,
        batch: Batch,
        labels: Ints | None,
        frozen: frozenset[str],
        rng: np.random.Generator,
    ) -> None:
        self.template, self.batch, self.labels, self._rng = template, batch, labels, rng
        self._rules, self._topology = Rules(frozen, CAUTIOUS_PRIORS), template.graph.topology
        self._points = guesses.points_of(template.emissions, batch.frames, self._topology.n_states)

    @property
    def can_rearrange(self) -> bool:
        """Whether a state that is freed in one place could serve in another."""
        topology = self._topology
        return (
            topology.n_states > 2
            and (topology.one_way or len(topology.sources) == topology.n_states**2)
            and self.template.tying is None
            and not topology.n_silent
            and self._rules.frozen <= {"start"}
        )

    def fresh(self, index: int) -> Core:
        count, rng = self._topology.n_states, self._rng
        if self._topology.one_way:
            return self._from_guess(guesses.in_order(self.batch, count, rng if index else None))
        return self._from_guess(guesses.clustered(self._points, count, index, rng))

    def rearranged(self, core: Core, setbacks: int) -> list[Core]:
        """Starts in which two like states of `core` are merged, and one state is split.

        After a setback, other ways to split are tried, and the smallest state is merged first.
        """
        trellis, given = core.given(self.batch, self.labels)
        states, n_states = trellis.likeliest_states(given), self._topology.n_states
        pairs, cores = self._likest_pairs(core, states), []
        if setbacks:
            smallest = np.bincount(states, minlength=n_states).argmin()
            pairs = sorted(pairs[1:], key=lambda pair: smallest not in pair)
        for split, kind in product(
            self._widest(states, (1 + setbacks) * _MOST_SPLITS), _SPLIT_KINDS[setbacks]
        ):
            kept, freed = next((pair for pair in pairs if split not in pair), pairs[0])
            guess = np.where(states == freed, kept, states)
            self._split(guess, kept if split == freed else split, freed, kind)
            cores.append(self._from_guess(guess))
        return cores

    def _widest(self, states: Ints, most: int) -> list[int]:
        """The states most worth splitting: those whose points scatter most in all."""
        count = self._topology.n_states
        sums = np.array([np.bincount(states, column, count) for column in self._points.T])
        squares = np.bincount(states, (self._points**2).sum(axis=1), count)
        scatter = squares - (sums**2).sum(axis=0) / np.maximum(np.bincount(states, None, count), 1)
        return sorted(np.argsort(-scatter, kind="stable")[:most].tolist())

    def _likest_pairs(self, core: Core, states: Ints) -> list[tuple[int, int]]:
        """Pairs of states, in order of how much likelihood merging them would lose."""
        emissions, count, space = core.emissions, self._topology.n_states, Workspace.borrow()
        losses, step = np.zeros((count, count)), max(1, _BLOCK_CELLS // emissions.breadth)
        for lo in range(0, len(states), step):
            own = states[lo : lo + step]
            rows = emissions.score_rows(self.batch.frames[lo : lo + step], space)
            scores = emissions.as_table(rows, len(own))
            drops = np.minimum(scores[own, np.arange(len(own))] - scores, _LARGEST_DROP)
            losses += [np.bincount(own, drop, count) for drop in drops]
        space.release()
        # For Gaussians of one variance, this is Ward's criterion.
        costs = 1 / (1 / np.maximum(losses, 1e-9) + 1 / np.maximum(losses.T, 1e-9))
        first, second = np.triu_indices(count, 1)
        if self._topology.one_way:
            first, second = np.arange(count - 1), np.arange(1, count)
        order = np.argsort(costs[first, second], kind="stable")
        return list(zip(first[order].tolist(), second[order].tolist(), strict=True))

    def _split(self, guess: Ints, state: int, freed: int, kind: int) -> None:
        """Give part of a state's frames to the freed one, in place."""
        own = np.flatnonzero(guess == state)
        if self._topology.one_way:
            runs = np.r_[0, np.flatnonzero(np.diff(own) > 1) + 1, len(own)]
            later = guesses.in_order(Batch(own, runs), 2, self._rng if kind else None)
            guess[:] = guess + (guess > state) - (guess > freed)
            guess[own] += later
        elif len(own):
            guess[own[guesses.clustered(self._points[own], 2, kind, self._rng) == 1]] = freed

    def _from_guess(self, guess: Ints) -> Core:
        template, labels, rules = self.template, self.labels, self._rules
        if labels is not None:
            if not self._topology.one_way:
                guess = guesses.renamed(guess, labels, self._topology.n_states)
            guess = np.where(labels == UNKNOWN, guess, labels)
        emissions = template.emissions
        if "emissions" not in rules.frozen:
            which = guess if template.tying is None else template.tying[guess]
            emissions = _counted(
                emissions, self.batch.frames, self._points, which, rules, self._rng
            )
        graph = chain.maximised(template.graph, _moves(template, self.batch, guess), rules)
        return Core(graph, emissions, template.tying)


def _moves(template: Core, batch: Batch, guess: Ints) -> Floats:
    """Count the guessed moves, with a little on every arc so that EM can still use it."""
    topology, bounds = template.graph.topology, batch.filled
    n_all, inside = topology.n_all, np.ones(len(guess) - 1, bool)
    inside[bounds[1:-1] - 1] = False
    made = np.sort((guess[:-1] * n_all + guess[1:])[inside])
    arcs = topology.sources * n_all + topology.targets
    moves = made.searchsorted(arcs, "right") - made.searchsorted(arcs)
    starts, ends = (np.bincount(guess[at], minlength=n_all) for at in (bounds[:-1], bounds[1:] - 1))
    return np.concatenate([starts + max(1, len(bounds) / n_all), moves + 0.5, ends + 0.5, [0]])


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
