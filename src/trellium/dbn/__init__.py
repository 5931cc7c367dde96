"""Dynamic Bayesian networks: named variables in two slices, with exact inference and EM."""

from trellium.dbn.builders import coupled, factorial
from trellium.dbn.model import DBN
from trellium.dbn.nodes import Continuous, Deterministic, Discrete, previous
from trellium.dbn.results import Beliefs, Explanation, ImpossibleEvidenceError

__all__ = [
    "DBN",
    "Beliefs",
    "Continuous",
    "Deterministic",
    "Discrete",
    "Explanation",
    "ImpossibleEvidenceError",
    "coupled",
    "factorial",
    "previous",
]
