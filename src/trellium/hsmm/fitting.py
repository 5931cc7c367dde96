"""Training a semi-Markov model of known structure."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from trellium.compute.arrays import Ints
from trellium.engine.batch import Batch
from trellium.hmm.fitting import count_free, warn_of_idle_states
from trellium.hmm.results import Fit
from trellium.hmm.runs import Plan
from trellium.hsmm.core import Core
from trellium.hsmm.durations import UniformDuration
from trellium.training import Progress, Rules, Run


def checked_rules(
    core: Core, frozen: str | Iterable[str], priors: Mapping[str, Any] | None
) -> Rules:
    names = [*core.parameter_counts()]
    with_priors = [name for name in names if name != "bounds"]
    return Rules.checked(frozen, priors, [*names, "emissions"], with_priors)


class Training(Run[Core]):
    """`counts` holds the expected uses of the starts, transitions and durations of `model`."""

    def __init__(self, core: Core, batch: Batch, labels: Ints | None, plan: Plan) -> None:
        super().__init__(core, plan.tolerance_for(batch))
        self._batch, self._labels, self._plan = batch, labels, plan
        self._soft = plan.method == "baum-welch"

    def step(self, model: Core) -> tuple[Core, float]:
        expect = model.expectations if self._soft else model.best_path_expectations
        expected = expect(self._batch, self._labels)
        self.counts = expected.counts
        updated = model.maximised(expected, self._batch.frames, self._plan.rules)
        if "durations" not in self._plan.rules.frozen:
            updated = self._with_better_bounds(updated)
        return updated, expected.log_likelihood

    def _with_better_bounds(self, core: Core) -> Core:
        """Move the bounds of uniform durations uphill.

        EM cannot: no segment is expected outside them, and some are at every length within.
        """
        best = None
        for state, duration in enumerate(core.durations):
            if not isinstance(duration, UniformDuration):
                continue
            best = self._score(core) if best is None else best
            for low, high in (0, -1), (0, 1), (1, 0), (-1, 0):
                while 1 <= duration.shortest + low <= duration.longest + high:
                    moved = UniformDuration(duration.shortest + low, duration.longest + high)
                    durations = (*core.durations[:state], moved, *core.durations[state + 1 :])
                    rival = replace(core, durations=durations)
                    if not (score := self._score(rival)) > best + self.tolerance:
                        break
                    core, duration, best, low, high = rival, moved, score, 2 * low, 2 * high
        return core

    def _score(self, core: Core) -> float:
        total = math.fsum(core.log_likelihoods(self._batch, self._labels))
        if self._soft or total == -math.inf:
            return total
        return math.fsum(core.viterbi(self._batch, self._labels)[2])


def fitted(
    core: Core,
    batch: Batch,
    labels: Ints | None,
    plan: Plan,
    names: Sequence[Hashable],
    progress: Progress | None,
) -> Fit[Core]:
    run = Training(core, batch, labels, plan).advance(plan.max_iterations, progress)
    warn_of_idle_states(run.counts.start + run.counts.transitions.sum(axis=0), names)
    log_likelihood = run.log_likelihood
    if plan.method == "viterbi":
        log_likelihood = math.fsum(run.model.log_likelihoods(batch, labels))
    n_free = count_free(core.parameter_counts(), core.jumps.emissions, plan.rules.frozen)
    return Fit(run.model, log_likelihood, run.converged, tuple(run.history), n_free, batch.n_frames)
