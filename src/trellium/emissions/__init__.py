"""Distributions of what a state emits."""

from trellium.emissions.base import Emissions
from trellium.emissions.categorical import Categorical
from trellium.emissions.counts import Bernoulli, Multinomial, Poisson
from trellium.emissions.gamma import Gamma
from trellium.emissions.gaussian import Gaussian
from trellium.emissions.independent import Independent
from trellium.emissions.mixture import GaussianMixture, Mixture
from trellium.emissions.negative_binomial import NegativeBinomial
from trellium.emissions.precomputed import Precomputed
from trellium.emissions.student import StudentT
from trellium.emissions.uniform import Uniform

__all__ = [
    "Bernoulli",
    "Categorical",
    "Emissions",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Independent",
    "Mixture",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Precomputed",
    "StudentT",
    "Uniform",
]
