"""The search for a good optimum: race fresh starts, then merge and split the winner's states."""

from dataclasses import replace

import numpy as np

from trellium.compute.arrays import Ints
from trellium.emissions import Emissions, Independent, Mixture
from trellium.engine.batch import Batch
from trellium.errors import ImpossibleSequenceError
from trellium.hmm.core import Core
from trellium.hmm.evidence import UNKNOWN
from trellium.hmm.runs import Plan, Training
from trellium.hmm.starts import CAUTIOUS_PRIORS, Starter
from trellium.training import Progress, Rules, best_run

TRIAL_FRAMES = 30_000
"""Starts are compared on about this much of the data."""
_TRIAL_STRETCH = 1000
_ROUGH_TOLERANCE = 2e-6  # per frame: enough to tell one optimum from another
_WORTHWHILE_GAIN = 1.0  # nats; less is usually the same optimum, a little further converged
_CALL_CYCLES = 1e5  # the Python in one iteration
_THREADED_CYCLES = 1e6
_MOST_REARRANGEMENTS = 12
_MANY_DISTRIBUTIONS = 5  # from here, rearranging gets a second chance
_ROUND_CYCLES = 1e7
_FIRST_ROUND = 4, 100
_LONGEST_SETTLING = 100


def best_training(
    template: Core,
    batch: Batch,
    labels: Ints | None,
    plan: Plan,
    restarts: int,
    rng: np.random.Generator,
    progress: Progress | None,
) -> Training:
    """Return the run to go on with: the winner itself, if the search saw all of the data."""
    counting = labels is not None and labels.min() != UNKNOWN
    if counting and not _has_mixture(template.emissions):
        restarts = 1
    trial, trial_labels = _trial_part(template, batch, labels, rng)
    starter = Starter(template, trial, trial_labels, plan.rules.frozen, rng)
    if restarts == 1:
        return Training(starter.fresh(0), batch, labels, plan)
    rules = plan.rules
    if trial is not batch:  # nothing in the rest of the data may become impossible
        rules = Rules(rules.frozen | {"bounds"}, CAUTIOUS_PRIORS | dict(rules.priors))
    rough = max(plan.tolerance_for(trial) * (trial is batch), _ROUGH_TOLERANCE * trial.n_frames)
    scale = batch.n_frames / trial.n_frames
    search = _Search(starter, replace(plan, rules=rules, tolerance=rough), progress, scale)
    try:
        winner = search.race([starter.fresh(index) for index in range(restarts)])
        if starter.can_rearrange and not counting:
            winner = search.improved(winner)
    except ImpossibleSequenceError:
        template.expectations(batch, labels)  # names the place in the caller's data, not the trial
        raise
    if trial is not batch:
        return Training(winner.model, batch, labels, plan)
    winner.tolerance = plan.tolerance_for(batch)
    return winner


class _Search:
    def __init__(
        self, starter: Starter, plan: Plan, progress: Progress | None, scale: float
    ) -> None:
        self._starter, self._plan, self._progress, self._scale = starter, plan, progress, scale
        self._cycles = 3 * starter.batch.n_frames * starter.template.trellis.frame_cycles()
        self._best = -np.inf

    def race(self, cores: list[Core]) -> Training:
        starter, plan = self._starter, self._plan
        winner = best_run(
            [Training(core, starter.batch, starter.labels, plan) for core in cores],
            plan.max_iterations,
            int(np.clip(_ROUND_CYCLES / (self._cycles + _CALL_CYCLES), *_FIRST_ROUND)),
            _merit,
            self._cycles > _THREADED_CYCLES,
            self._report,
        )
        self._report(winner.advance(min(plan.max_iterations, _LONGEST_SETTLING)))
        return winner

    def improved(self, best: Training) -> Training:
        """Rearrange states for as long as that helps. EM cannot move one across the data."""
        n_states, setbacks = best.model.graph.topology.n_states, 0
        patience = int(best.model.emissions.breadth >= _MANY_DISTRIBUTIONS)
        for _ in range(min(n_states, _MOST_REARRANGEMENTS)):
            if len(best.history) > self._plan.max_iterations or setbacks > patience:
                break
            rival = self.race(self._starter.rearranged(best.model, setbacks))
            setbacks = 0 if _merit(rival) > _merit(best, _WORTHWHILE_GAIN) else setbacks + 1
            best = max(best, rival, key=_merit)
        return best

    def _report(self, run: Training) -> None:
        self._best = max(self._best, run.log_likelihood * self._scale)
        if self._progress is not None:
            self._progress(0, self._best)


def _merit(run: Training, bonus: float = 0.0) -> tuple[bool, float]:
    """A likelihood that is owed to a spike on a few frames ranks below any other."""
    return not run.model.emissions.collapsed(), run.log_likelihood + bonus


def _has_mixture(emissions: Emissions) -> bool:
    parts = emissions.parts if isinstance(emissions, Independent) else ()
    return isinstance(emissions, Mixture) or any(map(_has_mixture, parts))


def _trial_part(
    template: Core, batch: Batch, labels: Ints | None, rng: np.random.Generator
) -> tuple[Batch, Ints | None]:
    """Whole sequences or stretches of them, spread through the data."""
    topology, edges = template.graph.topology, batch.filled
    wanted = max(TRIAL_FRAMES, 100 * template.emissions.breadth)
    # Only a chain that can start and stop anywhere can be cut anywhere.
    if not topology.ends and template.graph.probabilities[: topology.n_states].all():
        edges = np.union1d(edges, np.arange(0, batch.n_frames, _TRIAL_STRETCH))
    if batch.n_frames <= 2 * wanted or len(edges) < 3:
        return batch, labels
    lengths = np.diff(edges)
    order = rng.permutation(len(lengths))
    if labels is not None:  # the few labelled stretches say which state is which
        unlabelled = np.maximum.reduceat(labels, edges[:-1]) == UNKNOWN
        order = order[np.argsort(unlabelled[order], kind="stable")]
    chosen = np.sort(order[: np.searchsorted(np.cumsum(lengths[order]), wanted) + 1])
    bounds = np.r_[0, np.cumsum(lengths[chosen])]
    frames = np.arange(bounds[-1]) + np.repeat(edges[chosen] - bounds[:-1], lengths[chosen])
    return Batch(batch.frames[frames], bounds), None if labels is None else labels[frames]
