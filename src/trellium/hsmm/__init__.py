"""Hidden semi-Markov models, in which each state has its own distribution of durations."""

from trellium.hsmm.durations import (
    Duration,
    EmpiricalDuration,
    GeometricDuration,
    TailedDuration,
    UniformDuration,
)
from trellium.hsmm.learning import fit
from trellium.hsmm.model import HSMM
from trellium.hsmm.results import SegmentedPath, Segments
from trellium.hsmm.starts import FAMILIES
from trellium.hsmm.unbounded import NegativeBinomialDuration, PoissonDuration

__all__ = [
    "FAMILIES",
    "HSMM",
    "Duration",
    "EmpiricalDuration",
    "GeometricDuration",
    "NegativeBinomialDuration",
    "PoissonDuration",
    "SegmentedPath",
    "Segments",
    "TailedDuration",
    "UniformDuration",
    "fit",
]
