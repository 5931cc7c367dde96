"""Discriminative training: move each word's Gaussians away from the words it is mistaken for.

Baum-Welch fits a word to its own takes alone. These steps raise the posterior of the right word
instead (maximum mutual information), by the extended Baum-Welch update of the means.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from trellium import parallel
from trellium.compute.arrays import Floats, Ints
from trellium.emissions import GaussianMixture
from trellium.hmm import HMM
from trellium.speech.words.chains import Takes, log_likelihoods
from trellium.speech.words.scorers import Examples, normalised_exp

_STEPS = 3
_EVIDENCE_SCALE = 0.02  # far flatter than in recognition, so that near misses count as well
_NEGLIGIBLE = 0.01
_INERTIA_FRAMES = 40.0
_MOST_SCORINGS = 100_000  # takes times words: the cost would grow as the vocabulary squared


def sharpened(models: Sequence[HMM], examples: Examples) -> list[HMM]:
    """Return the models after a few steps on the takes that they are least sure of."""
    share = max(_MOST_SCORINGS // len(models) ** 2, 1)
    chosen = [[own[i] for i in _evenly(len(own), share)] for own in examples]
    takes = [take for own in chosen for take in own]
    truth = np.repeat(np.arange(len(models)), [len(own) for own in chosen])
    for _ in range(_STEPS):
        # The gradient of a take's log posterior with respect to each word's log-likelihood.
        pulls = -normalised_exp(_EVIDENCE_SCALE * log_likelihoods(models, takes))
        pulls[np.arange(len(takes)), truth] += 1
        doubtful = np.flatnonzero(pulls.max(axis=1) > _NEGLIGIBLE)
        if not len(doubtful):
            break
        takes, truth = [takes[index] for index in doubtful], truth[doubtful]
        pairs = list(zip(models, pulls[doubtful].T, strict=True))
        models = parallel.map_in_order(partial(_moved, takes), pairs)
    return list(models)


def _evenly(count: int, most: int) -> Ints:
    return np.arange(min(count, most)) * count // min(count, most)


def _moved(sequences: Sequence[Floats], pair: tuple[HMM, Floats]) -> HMM:
    model, pulls = pair
    chosen = np.flatnonzero(np.abs(pulls) > _NEGLIGIBLE)
    if not len(chosen):
        return model
    frames, lengths, _ = Takes.of([sequences[i] for i in chosen.tolist()], model.n_states)
    weights = model.posteriors(frames, lengths) * pulls[chosen].repeat(lengths)[:, None]
    mixture = cast(GaussianMixture, model.emissions)
    force, inertia = (
        np.zeros_like(mixture.means),
        np.full((*mixture.weights.shape, 1), _INERTIA_FRAMES),
    )
    for sign in (1, -1):
        statistics = mixture.statistics(frames, np.maximum(sign * weights, 0))
        counts = statistics[0][:, :, None]
        force += sign * counts * (mixture.updated(statistics).means - mixture.means)
        inertia += 2 * counts
    return model.replace(emissions=mixture.replace(means=mixture.means + force / inertia))
