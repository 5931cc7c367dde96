"""Learn a semi-Markov model from sequences alone."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from trellium.errors import DataError
from trellium.hmm import learning
from trellium.hmm.checks import check_count, warn
from trellium.hmm.model import HMM, Lengths
from trellium.hmm.results import Fit
from trellium.hmm.runs import Method, Plan
from trellium.hsmm import starts
from trellium.hsmm.durations import LONGEST_HEAD, Duration, GeometricDuration
from trellium.hsmm.model import HSMM, PLAIN_ITERATIONS, searching
from trellium.hsmm.results import Segments
from trellium.training import NO_RULES, Progress

Families = str | Duration | Sequence[str | Duration]
_SLOW_STAY = 2000
_COUNTED = ("start", "transitions", "probabilities", "weights", "durations")


def fit(
    observations: Any,
    states: int | Sequence[Hashable] | None = None,
    lengths: Lengths = None,
    *,
    durations: Families = "poisson",
    max_duration: int | None = None,
    censored: bool = True,
    labels: Any = None,
    pseudocount: float = 0.0,
    priors: Mapping[str, Any] | None = None,
    method: Method = "baum-welch",
    max_iterations: int = 1000,
    tolerance: float | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Fit[HSMM]:
    """Learn a model as `trellium.fit` does, whose options it takes, and its durations too.

    `durations` is one of `FAMILIES`, for all states or by state; a `Duration` stands for its
    family, size and zeros. `max_duration` is the longest empirical duration, or the length of the
    head of a tailed one. By default it follows from the data.
    """
    Plan(NO_RULES, method, max_iterations, tolerance)  # refuses bad options before any work
    families = _checked_families(durations, max_duration)
    if isinstance(observations, Iterator):
        observations = list(observations)
    plain_priors = priors
    if isinstance(priors, Mapping):
        plain_priors = {name: prior for name, prior in priors.items() if name != "durations"}
    plain = learning.fit(
        observations, states, lengths,
        labels=labels, pseudocount=pseudocount, priors=plain_priors, method=method,
        max_iterations=PLAIN_ITERATIONS, progress=searching(progress), **options,
    ).model  # fmt: skip
    if isinstance(durations, str | Duration):
        families *= plain.n_states
    if len(families) != plain.n_states:
        raise DataError(
            f"durations: found {len(families)}, expected one for each of {plain.n_states} states"
        )
    template = _template(plain, censored)
    batch, codes, _ = template.prepared(observations, lengths, labels)
    runs = starts.best_runs(plain.core, batch, codes)
    if censored:  # a state that nothing can follow lasts to the end
        for state in np.flatnonzero(template.transitions.diagonal()):
            families[state] = GeometricDuration(stay=1)
    _check_stays(families, runs, max_duration if codes is not None and codes.min() >= 0 else None)
    template = template.replace(durations=starts.blank_durations(families, runs, max_duration))
    core = starts.started(template.core, plain.core, runs, batch, frozenset())
    counted = [name for name in core.parameter_counts() if name in _COUNTED and pseudocount]
    return template.with_core(core).fit(
        observations,
        lengths,
        labels=labels,
        method=method,
        max_iterations=max_iterations,
        tolerance=tolerance,
        priors=dict.fromkeys(counted, pseudocount) | dict(priors or {}),
        progress=progress,
    )


def _check_stays(families: list[str | Duration], runs: Segments, limit: int | None) -> None:
    """`limit` is the longest empirical duration, if the runs are known for certain."""
    for state, family in enumerate(families):
        longest = int(runs.lengths[runs.states == state].max(initial=0))
        if family == "empirical" and limit is not None and longest > limit:
            raise DataError(f"max_duration is {limit}, but a labelled run lasts {longest} frames")
        if family in ("poisson", "negative-binomial") and longest > _SLOW_STAY:
            warn(
                f"a state seems to last {longest:,} frames, and with {family} durations time grows "
                "with that length; tailed or geometric durations are far quicker"
            )
            return


def _checked_families(durations: Any, max_duration: int | None) -> list[str | Duration]:
    several = isinstance(durations, Iterable) and not isinstance(durations, str)
    families = list(durations) if several else [durations]
    for family in families:
        if not isinstance(family, Duration) and (
            not isinstance(family, str) or family not in starts.FAMILIES
        ):
            raise DataError(f"durations: {family!r} is not one of {', '.join(starts.FAMILIES)}")
    if max_duration is not None:
        if check_count("max_duration", max_duration, 1) > LONGEST_HEAD:
            raise DataError(f"max_duration is {max_duration:,}, expected at most {LONGEST_HEAD:,}")
        if not {"empirical", "tailed"} & set(families):
            raise DataError("max_duration goes only with empirical or tailed durations")
    return families


def _template(plain: HMM, censored: bool) -> HSMM:
    """Every start and jump that the HMM's shape allows, whatever training made of it."""
    count, (sources, targets, _) = plain.n_states, plain.arcs
    allowed = np.eye(count)
    allowed[sources, targets] = 1
    start = np.full(count, 1 / count) if allowed.all() else plain.start
    shape = plain.replace(start=start, transitions=allowed / allowed.sum(axis=1, keepdims=True))
    return HSMM.from_hmm(shape).replace(censored=censored)
