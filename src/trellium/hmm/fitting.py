"""Training a model of known structure: from its own parameters, or from fresh starts."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from trellium.compute.arrays import Floats, Ints
from trellium.emissions import Categorical, Emissions, Independent, Mixture
from trellium.emissions.base import BuiltIn
from trellium.engine.batch import Batch
from trellium.engine.trellis.graph import Graph
from trellium.errors import DataError
from trellium.hmm import chain
from trellium.hmm.core import Core
from trellium.hmm.evidence import UNKNOWN
from trellium.hmm.starts import CAUTIOUS_PRIORS, starting_cores
from trellium.training import Progress, Rules, Run, best_run

Method = Literal["baum-welch", "viterbi"]

TOLERANCE_PER_FRAME = 1e-9
TRIAL_FRAMES = 50_000
"""Starts are compared on about this much of the data."""
_TRIAL_STRETCH = 1000
_CALL_CYCLES = 1e5  # the Python in one iteration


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


class Trained(NamedTuple):
    core: Core
    history: list[float]
    converged: bool
    visits: Floats
    """The expected number of frames in each emitting state."""


def check_count(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise DataError(f"{name} is {value!r}, expected a whole number of at least {least}")
    return int(value)


class _Training(Run[Core]):
    def __init__(self, core: Core, batch: Batch, labels: Ints | None, plan: Plan) -> None:
        tolerance = (
            TOLERANCE_PER_FRAME * batch.n_frames if plan.tolerance is None else plan.tolerance
        )
        expect = Core.expectations if plan.method == "baum-welch" else Core.best_path_expectations

        def step(core: Core) -> tuple[Core, float]:
            expected = expect(core, batch, labels)
            self.counts = expected.counts
            return core.maximised(expected, batch.frames, plan.rules), expected.log_likelihood

        super().__init__(step, core, tolerance)

    def result(self) -> Trained:
        return Trained(
            self.model, self.history, self.converged, chain.visits(self.model.graph, self.counts)
        )


def train(
    core: Core, batch: Batch, labels: Ints | None, plan: Plan, progress: Progress | None
) -> Trained:
    run = _Training(core, batch, labels, plan)
    run.advance(plan.max_iterations, progress)
    return run.result()


def best_start(
    template: Core,
    batch: Batch,
    labels: Ints | None,
    plan: Plan,
    restarts: int,
    kept: frozenset[str],
    rng: np.random.Generator,
) -> Core:
    """Race several starts, and return the starting point for training on all of the data.

    If the race saw all of it, that is the winner's own start, so that `plan.max_iterations`
    and the history mean what they say.
    """
    if labels is not None and labels.min() != UNKNOWN and not _has_mixture(template.emissions):
        restarts = 1
    trial, trial_labels = _trial_part(template, batch, labels, rng)
    cores = starting_cores(template, trial, trial_labels, restarts, kept | plan.rules.frozen, rng)
    if len(cores) == 1:
        return cores[0]
    if trial is not batch:
        rules = Rules(plan.rules.frozen, CAUTIOUS_PRIORS | dict(plan.rules.priors))
        plan = Plan(rules, plan.method, plan.max_iterations)
    runs: list[Run[Core]] = [_Training(core, trial, trial_labels, plan) for core in cores]
    starts = {id(run): run.model for run in runs}
    cycles = 3 * trial.n_frames * template.trellis.frame_cycles()
    first_round = int(np.clip(1e8 / (cycles + _CALL_CYCLES), 10, 200))
    winner = best_run(
        runs,
        plan.max_iterations,
        first_round,
        lambda core: not core.emissions.collapsed(),
        cycles > 1e6,
    )
    return starts[id(winner)] if trial is batch else winner.model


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


def interchangeable(core: Core, rules: Rules) -> bool:
    """Whether nothing but the values of the parameters tells the states apart."""
    topology = core.graph.topology
    priors = [
        value
        for prior in rules.priors.values()
        for value in (prior if isinstance(prior, tuple) else [prior])
    ]
    return (
        core.tying is None
        and not topology.n_silent
        and not rules.frozen
        and all(np.ndim(value) == 0 for value in priors)
        and bool(core.graph.probabilities[:-1].all())
        and len(topology.sources) == topology.n_states**2
        and _selectable(core.emissions)
    )


def _selectable(emissions: Emissions) -> bool:
    if isinstance(emissions, Independent):
        return all(map(_selectable, emissions.parts))
    if isinstance(emissions, Mixture):
        return _selectable(emissions.components)
    return isinstance(emissions, BuiltIn) and bool(emissions.parameter_counts())


def _order_keys(emissions: Emissions) -> list[Floats]:
    if isinstance(emissions, Independent):
        return [key for part in emissions.parts for key in _order_keys(part)]
    if isinstance(emissions, Categorical):
        return [emissions.probabilities @ np.arange(emissions.n_symbols)]
    means, variances = emissions.moments()
    # Where a column is constant, its means differ only by rounding.
    varies = np.ptp(means, axis=0) > 1e-4 * np.sqrt(variances.min(axis=0))
    return [*means.T[varies]] if varies.any() else [*variances.T]


def in_stable_order(core: Core) -> tuple[Core, Ints]:
    """Sort `interchangeable` states by the mean of the first column, then of the next."""
    topology, old = core.graph.topology, core.graph.probabilities
    n_states, order = topology.n_states, np.lexsort(_order_keys(core.emissions)[::-1])
    moves = old[topology.arc_part].reshape(n_states, n_states)[np.ix_(order, order)]
    probabilities = np.r_[old[order], moves.ravel(), old[topology.end_part][order], 0]
    return Core(Graph(topology, probabilities), core.emissions.select(order), None), order


def information_criteria(
    log_likelihood: float, n_parameters: int, n_frames: int
) -> tuple[float, float]:
    """AIC and BIC; lower is better."""
    deviance = -2 * log_likelihood
    return deviance + 2 * n_parameters, deviance + n_parameters * math.log(n_frames)
