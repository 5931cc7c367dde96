"""Recognition by template matching: a word is as near as its nearest recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats
from trellium.errors import ModelError
from trellium.speech.dtw import TemplateBank
from trellium.speech.words.scorers import Examples

_DELTA_WEIGHT = 0.75
_NEIGHBOURS = 3


class Templates:
    """Stored examples of each word, matched by dynamic time warping.

    `weights` scales each feature; those with weight 0 are not stored.
    """

    method = "templates"
    evidence_scale = 50.0

    def __init__(self, templates: Examples, weights: Floats) -> None:
        self.templates, self.weights = templates, weights
        self.bank = TemplateBank([template for own in templates for template in own])
        if not all(map(len, templates)) or weights.ndim != 1 or not np.isfinite(weights).all():
            raise ModelError("each word needs a template, and each feature a finite weight")
        if np.count_nonzero(weights) != self.bank.width:
            raise ModelError("the templates do not have the features that are weighted")
        self.shape = (len(templates), len(weights))

    @classmethod
    def train(cls, examples: Examples, spread: Floats) -> "Templates":
        """Keep every example. `spread` is each feature's standard deviation."""
        # Second deltas are too noisy to compare frame by frame.
        weights = np.repeat([1, _DELTA_WEIGHT, 0], len(spread) // 3) / spread
        return cls([[_weighted(one, weights) for one in own] for own in examples], weights)

    def distances(self, sequences: Sequence[Floats]) -> Floats:
        """Return the mean distance per frame to each word's few nearest templates."""
        queries = [_weighted(sequence, self.weights) for sequence in sequences]
        lengths = np.array([len(query) for query in queries])
        means = self.bank.distances(queries) / (lengths[:, None] + self.bank.lengths)
        by_word = np.split(
            means, np.cumsum([len(own) for own in self.templates[:-1]], dtype=int), 1
        )
        return np.column_stack([np.sort(own)[:, :_NEIGHBOURS].mean(axis=1) for own in by_word])

    def scores(self, sequences: Sequence[Floats]) -> Floats:
        """A nearest-neighbour density falls as a power of the distance: `evidence_scale`."""
        return -np.log(self.distances(sequences) + 1e-12)

    def to_content(self) -> dict[str, Any]:
        return {
            "weights": self.weights,
            "frames": [np.concatenate(own) for own in self.templates],
            "lengths": [[len(template) for template in own] for own in self.templates],
        }

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "Templates":
        parts = zip(content["frames"], content["lengths"], strict=True)
        templates = [np.split(frames, np.cumsum(lengths)[:-1]) for frames, lengths in parts]
        return cls(templates, np.asarray(content["weights"], np.float64))


def _weighted(features: Floats, weights: Floats) -> Floats:
    return np.compress(weights != 0, features * weights, axis=1)
