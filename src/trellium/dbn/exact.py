"""Exact inference: share the sequences among threads, and run each on the faster engine."""

import math
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from trellium import parallel
from trellium.compute.arrays import Array, Floats, Ints, check_fits
from trellium.dbn.collectors import Gatherer, Marginals, Statistics, blank_beliefs, mark_evidence
from trellium.dbn.evidence import MISSING, Evidence
from trellium.dbn.factoring import Factoring, Stretch, independent_parts
from trellium.dbn.flat import Flat
from trellium.dbn.impossible import culprit, impossible
from trellium.dbn.network import Network
from trellium.engine.batch import Batch
from trellium.engine.factors import passes
from trellium.engine.factors.program import Plan, plan_for
from trellium.errors import ImpossibleSequenceError, TooLargeError

R = TypeVar("R")
Sums = dict[tuple[int, int], Any]

_TASK_CYCLES = 3e7
_SHARED_VALUES = 1 << 25  # what the threads' widest tables may hold together


@contextmanager
def _offering_approximations(factoring: Factoring) -> Iterator[None]:
    try:
        yield
    except TooLargeError as error:
        count = len(factoring.structure.interface)
        raise TooLargeError(
            f"{error}. {count} hidden variables link each step to the next. Filter approximately "
            "instead, with the method 'boyen-koller' or 'particles'."
        ) from None


def _factorings(
    network: Network, evidence: Evidence, queries: Collection[int] = (), maximise: bool = False
) -> list[Factoring]:
    return [
        Factoring(network, evidence, queries, maximise=maximise, part=part)
        for part in independent_parts(network, evidence)
    ]


def step_cycles(network: Network, evidence: Evidence) -> int:
    """Roughly the processor cycles of one step forward."""
    return sum(_planned(factoring).cycles for factoring in _factorings(network, evidence))


def _planned(factoring: Factoring) -> Plan:
    structure = factoring.structure
    with _offering_approximations(factoring):
        # A hopeless case is refused before the search for an order, which it would make long.
        passes.check_tables_fit(size := structure.volume(structure.interface), 4 * size)
    return plan_for(structure)


class _Job:
    """One pass over all the evidence. `logs` adds up, over a sequence, to its log probability."""

    def __init__(self, factoring: Factoring, may_flatten: bool) -> None:
        self.factoring, self.plan = factoring, _planned(factoring)
        self.flat = Flat.where_faster(factoring, self.plan) if may_flatten else None
        self.logs = np.zeros(len(factoring.evidence))

    def run(self, task: Callable[[Ints], R], merge: Callable[[R], object] | None = None) -> None:
        """Call `task` with the bounds of some sequences at a time, none of them empty."""
        batch = Batch(self.logs, self.factoring.evidence.bounds)
        usual = math.ceil(
            _TASK_CYCLES * (1 if self.flat is None else 8) / min(self.plan.cycles, 1e9)
        )
        parts = [batch.filled[lo : hi + 1] for lo, hi in batch.blocks(usual, 2 * usual)]
        count = min(parallel.thread_count(), 1 + _SHARED_VALUES // self.plan.widest)
        with _offering_approximations(self.factoring), parallel.threads(count):
            parallel.for_each(task, parts, merge)

    def steps(self, bounds: Ints) -> Stretch:
        return Stretch(self.factoring, int(bounds[0]), int(bounds[-1]))

    def record(self, steps: Stretch, logs: Floats) -> None:
        if logs.min() == -math.inf:
            step = steps.lo + int(logs.argmin())
            network, evidence = self.factoring.network, self.factoring.evidence
            raise impossible(network, evidence, culprit(self.factoring, self.plan, step), step)
        self.logs[steps.lo : steps.hi] = logs

    def gather(self, bounds: Ints, gatherer: Gatherer, look_ahead: bool, by_sequence: bool) -> None:
        steps = self.steps(bounds)
        if self.flat is not None:
            try:
                self.logs[steps.lo] = self.flat.smooth(bounds, gatherer)
            except ImpossibleSequenceError:
                self.record(steps, passes.step_logs(self.plan, steps))
                raise
            if by_sequence and len(bounds) > 2:
                self.logs[bounds[:-1]] = self.flat.log_likelihoods(bounds)
        elif gatherer.factors:
            logs = passes.posteriors(self.plan, steps, gatherer.factors, gatherer, look_ahead)
            self.record(steps, logs)
        else:
            self.record(steps, passes.step_logs(self.plan, steps))

    def likelihood(self) -> Floats:
        def task(bounds: Ints) -> None:
            if self.flat is None:
                self.logs[bounds[0] : bounds[-1]] = passes.step_logs(self.plan, self.steps(bounds))
            else:
                self.logs[bounds[:-1]] = self.flat.log_likelihoods(bounds)

        self.run(task)
        return self.logs

    def marginals(self, beliefs: dict[int, Array], look_ahead: bool) -> Floats:
        def task(bounds: Ints) -> None:
            gatherer = Marginals(self.factoring, int(bounds[0]), beliefs)
            self.gather(bounds, gatherer, look_ahead, self.factoring.evidence.listed)

        self.run(task)
        return self.logs

    def expectations(self, learned: Collection[int], sums: Sums) -> Floats:
        total = Statistics(self.factoring, 0, learned)

        def task(bounds: Ints) -> Sums:
            statistics = Statistics(self.factoring, int(bounds[0]), learned)
            self.gather(bounds, statistics, look_ahead=True, by_sequence=False)
            return statistics.sums

        self.run(task, total.merge)
        sums.update(total.sums)
        return self.logs

    def explanation(self, codes: Ints) -> Floats:
        factoring, network = self.factoring, self.factoring.network

        def task(bounds: Ints) -> None:
            steps = self.steps(bounds)
            path, logs = passes.best_assignment(self.plan, steps)
            self.record(steps, logs)
            codes[factoring.hidden, steps.lo : steps.hi] = path.T[factoring.hidden]

        self.run(task)
        for number, term in enumerate(factoring.terms):
            if term.kind == "leaf" and network.sizes[term.node]:
                gaps = factoring.applies(number, 0, len(self.logs)) & (codes[term.node] == MISSING)
                conditional, steps = factoring.conditional(term), np.flatnonzero(gaps)
                rows = [codes[v, steps - earlier] for v, earlier in network.parents_of(conditional)]
                codes[term.node, steps] = conditional.distribution.argmax(axis=-1)[tuple(rows)]
        return self.logs


def _summed(
    factorings: list[Factoring], may_flatten: bool, work: Callable[[_Job], Floats]
) -> Floats:
    """The largest part comes last in the list and goes first, in case it must be refused."""
    logs = np.zeros(len(factorings[0].evidence))
    for factoring in reversed(factorings):
        logs += work(_Job(factoring, may_flatten))
    return logs


def log_likelihoods(network: Network, evidence: Evidence) -> Floats:
    logs = _summed(_factorings(network, evidence), True, _Job.likelihood)
    filled, totals = np.diff(evidence.bounds) > 0, np.zeros(len(evidence.bounds) - 1)
    totals[filled] = np.add.reduceat(logs, evidence.bounds[:-1][filled])
    return totals


def marginals(
    network: Network, evidence: Evidence, queries: Collection[int], look_ahead: bool
) -> tuple[dict[int, Array], Floats]:
    parts = _factorings(network, evidence, queries)
    beliefs = blank_beliefs(network, queries, len(evidence))
    logs = _summed(parts, look_ahead, lambda job: job.marginals(beliefs, look_ahead))
    mark_evidence(beliefs, evidence.codes)
    return beliefs, logs


def expectations(
    network: Network, evidence: Evidence, learned: Collection[int]
) -> tuple[Sums, float]:
    """The E-step: statistics of the `learned` variables, and the log-likelihood."""
    sums: Sums = {}
    logs = _summed(
        _factorings(network, evidence), True, lambda job: job.expectations(learned, sums)
    )
    return sums, float(logs.sum())


def best_codes(network: Network, evidence: Evidence) -> tuple[Ints, Floats]:
    """The most probable explanation, by variable and step."""
    check_fits(2 * evidence.codes.nbytes, f"an explanation of {len(evidence):,} steps")
    parts, codes = _factorings(network, evidence, maximise=True), evidence.codes.copy()
    return codes, _summed(parts, False, lambda job: job.explanation(codes))
