"""The options of training, and one run of EM under them."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Literal

from trellium.compute.arrays import Ints
from trellium.engine.batch import Batch
from trellium.errors import DataError
from trellium.hmm.checks import check_count
from trellium.hmm.core import Core
from trellium.training import Rules, Run

Method = Literal["baum-welch", "viterbi"]

TOLERANCE_PER_FRAME = 1e-9


@dataclass(frozen=True)
class Plan:
    rules: Rules
    method: Method = "baum-welch"
    max_iterations: int = 1000
    tolerance: float | None = None

    def __post_init__(self) -> None:
        if self.method not in ("baum-welch", "viterbi"):
            raise DataError(f"method is {self.method!r}, expected 'baum-welch' or 'viterbi'")
        check_count("max_iterations", self.max_iterations, 0)
        given = self.tolerance
        if given is not None and (not isinstance(given, Real) or math.isnan(given)):
            raise DataError(f"tolerance is {given!r}, expected a number of nats")

    def tolerance_for(self, batch: Batch) -> float:
        return TOLERANCE_PER_FRAME * batch.n_frames if self.tolerance is None else self.tolerance


class Training(Run[Core]):
    """`counts` holds the expected uses of the starts and transitions of `model`."""

    def __init__(self, core: Core, batch: Batch, labels: Ints | None, plan: Plan) -> None:
        super().__init__(core, plan.tolerance_for(batch))
        self._batch, self._labels, self._plan = batch, labels, plan

    def step(self, model: Core) -> tuple[Core, float]:
        soft = self._plan.method == "baum-welch"
        expect = model.expectations if soft else model.best_path_expectations
        expected = expect(self._batch, self._labels)
        self.counts = expected.counts
        updated = model.maximised(expected, self._batch.frames, self._plan.rules)
        return updated, expected.log_likelihood
