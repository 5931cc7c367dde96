"""Classes with the interface of `hmmlearn.hmm`, over the native models."""

from trellium.estimators.categorical import CategoricalHMM
from trellium.estimators.counts import MultinomialHMM, PoissonHMM
from trellium.estimators.gaussian import GaussianHMM
from trellium.estimators.mixture import GMMHMM
from trellium.estimators.monitor import ConvergenceMonitor

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "ConvergenceMonitor",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
]
