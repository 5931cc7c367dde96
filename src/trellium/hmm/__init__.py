"""General hidden Markov models."""

from trellium.hmm.builders import concatenate, ergodic, from_arcs, left_to_right, loop, union
from trellium.hmm.learning import Selection, choose_states, fit
from trellium.hmm.model import HMM
from trellium.hmm.results import Fit, Path, Sample
from trellium.hmm.stream import Forecast, Stream

__all__ = [
    "HMM",
    "Fit",
    "Forecast",
    "Path",
    "Sample",
    "Selection",
    "Stream",
    "choose_states",
    "concatenate",
    "ergodic",
    "fit",
    "from_arcs",
    "left_to_right",
    "loop",
    "union",
]
