"""The part of a large data set on which starts are compared."""

import numpy as np

from trellium.compute.arrays import Ints
from trellium.engine.batch import Batch
from trellium.hmm.core import Core
from trellium.hmm.evidence import UNKNOWN

TRIAL_FRAMES = 30_000
_STRETCH = 1000
_ODD_SHARE = 0.2

Part = tuple[Batch, Ints | None]
"""Frames and their labels."""


class Stretches:
    """The data as whole sequences or pieces of them, in a random order."""

    def __init__(
        self, template: Core, batch: Batch, labels: Ints | None, rng: np.random.Generator
    ) -> None:
        topology, edges = template.graph.topology, batch.filled
        self._batch, self._labels = batch, labels
        self._wanted = max(TRIAL_FRAMES, 100 * template.emissions.breadth)
        # Only a chain that can start and stop anywhere can be cut anywhere.
        if not topology.ends and template.graph.probabilities[: topology.n_states].all():
            edges = np.union1d(edges, np.arange(0, batch.n_frames, _STRETCH))
        self._in_order = topology.one_way and labels is None
        self._edges, self._lengths = edges, np.diff(edges)
        self._order = rng.permutation(len(self._lengths)) if self._is_large else edges[:0]
        if labels is not None:  # the few labelled stretches say which state is which
            unlabelled = np.maximum.reduceat(labels, edges[:-1]) == UNKNOWN
            self._order = self._order[np.argsort(unlabelled[self._order], kind="stable")]

    @property
    def _is_large(self) -> bool:
        return self._batch.n_frames > 2 * self._wanted

    def trial(self) -> Part:
        """Stretches spread through the data, or all of it if it is small."""
        if not self._is_large:
            return self._batch, self._labels
        return self._part(self._first(self._order, self._wanted))

    def with_oddest(self, core: Core) -> Part | None:
        """Another trial, which holds the stretches that `core` explains unlike any others.

        A regime without a state of its own scores unusually low or, if it is quiet, high.
        """
        if len(self._lengths) < 3:
            return None
        trellis, given = core.given(Batch(self._batch.frames, self._edges), self._labels)
        scores = trellis.log_likelihoods(given) / self._lengths
        ranked, share = np.argsort(scores, kind="stable"), _ODD_SHARE * self._wanted
        usual = self._first(self._order, self._wanted)
        odd = np.r_[self._first(ranked, share), self._first(ranked[::-1], share / 2)]
        return None if np.isin(odd, usual).all() else self._part(np.union1d(usual, odd))

    def _first(self, order: Ints, n_frames: float) -> Ints:
        return np.sort(order[: np.searchsorted(np.cumsum(self._lengths[order]), n_frames) + 1])

    def _part(self, chosen: Ints) -> Part:
        lengths, skip = self._lengths[chosen], 1
        if self._in_order:  # a long sequence that cannot be cut keeps its order when thinned
            skip = max(1, int(lengths.min()) // self._wanted)
        elif len(chosen) == len(self._lengths):
            return self._batch, self._labels
        lengths = -(-lengths // skip)
        bounds = np.r_[0, np.cumsum(lengths)]
        within = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
        frames = np.repeat(self._edges[chosen], lengths) + skip * within
        labels = None if self._labels is None else self._labels[frames]
        return Batch(self._batch.frames[frames], bounds), labels
