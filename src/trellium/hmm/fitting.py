"""Training a model of known structure: from its own parameters, or from fresh starts."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Ints
from trellium.emissions.base import Emissions
from trellium.emissions.checks import least
from trellium.engine.batch import Batch
from trellium.errors import DataError
from trellium.hmm import chain
from trellium.hmm.checks import Seed, abridged, check_count, generator, warn
from trellium.hmm.core import Core
from trellium.hmm.ordering import in_stable_order, interchangeable
from trellium.hmm.results import Fit
from trellium.hmm.runs import Plan, Training
from trellium.hmm.search import best_training
from trellium.training import Progress, Rules

_NO_FRAMES = 0.01


def checked_rules(
    core: Core, frozen: str | Iterable[str], priors: Mapping[str, Any] | None
) -> Rules:
    names = [*core.parameter_counts()]
    with_priors = [name for name in names if name != "bounds"] + ["end"] * core.graph.topology.ends
    return Rules.checked(frozen, priors, [*names, "emissions"], with_priors)


def fitted(
    template: Core,
    batch: Batch,
    labels: Ints | None,
    plan: Plan,
    *,
    names: Sequence[Hashable] | None,
    restarts: int,
    seed: Seed,
    progress: Progress | None,
) -> Fit[Core]:
    """Train. After a search, states that nothing else tells apart are put in a stable order."""
    if not batch.n_frames:
        raise DataError("there are no observations to learn from")
    if progress is not None and not callable(progress):
        raise DataError(f"progress is {progress!r}, expected a function of two arguments")
    if check_count("restarts", restarts, 0):
        run = best_training(template, batch, labels, plan, restarts, generator(seed), progress)
    else:
        run = Training(template, batch, labels, plan)
    if progress is not None:
        for iteration, score in enumerate(run.history[1:], 1):
            progress(iteration, score)
    core = run.advance(plan.max_iterations, progress).model
    visits = chain.visits(core.graph, run.counts)
    if restarts and labels is None and interchangeable(template, plan.rules):
        core, order = in_stable_order(core)
        visits = visits[order]
    warn_of_idle_states(visits, names or range(len(visits)))
    log_likelihood = run.log_likelihood
    if plan.method == "viterbi":
        trellis, given = core.given(batch, labels)
        log_likelihood = trellis.log_likelihood(given)
    n_parameters = count_free(template.parameter_counts(), template.emissions, plan.rules.frozen)
    return Fit(
        core, log_likelihood, run.converged, tuple(run.history), n_parameters, batch.n_frames
    )


def count_free(counts: Mapping[str, int], emissions: Emissions, frozen: frozenset[str]) -> int:
    """Add up a model's parameter `counts`, less the frozen ones."""
    if "emissions" in frozen:
        frozen |= set(emissions.parameter_counts())
    return sum(count for name, count in counts.items() if name not in frozen)


def warn_of_idle_states(visits: Floats, names: Sequence[Hashable]) -> None:
    if least(visits) < _NO_FRAMES:
        idle = [names[state] for state in np.flatnonzero(visits < _NO_FRAMES).tolist()]
        subject = f"states {abridged(idle)} get" if len(idle) > 1 else f"state {idle[0]!r} gets"
        warn(f"{subject} no data, so training learned nothing there; try fewer states")
