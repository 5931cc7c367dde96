"""EM for regime models, from their own parameters or from fresh starts."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from trellium.compute.arrays import Floats, Ints
from trellium.compute.semirings import quiet_log
from trellium.errors import DataError
from trellium.hmm import chain
from trellium.hmm.checks import Seed, check_count, generator, warn
from trellium.hmm.core import Core
from trellium.hmm.fitting import warn_of_idle_states
from trellium.hmm.ordering import in_stable_order, interchangeable
from trellium.hmm.results import Fit
from trellium.hmm.runs import Plan
from trellium.hmm.search import best_training
from trellium.hmm.starts import Starter
from trellium.hmm.stretches import TRIAL_FRAMES
from trellium.regimes.regression import Regression
from trellium.regimes.rows import Rows
from trellium.regimes.switching import Expected, Switching
from trellium.regimes.transitions import Logistic
from trellium.training import Progress, Rules, Run, best_run

_FIRST_ROUND = 10
_STARTS_ON_LONG_DATA = 2
_REOPENED = 1e-3


class Units(NamedTuple):
    """Training works about the data's centre, so that offsets and units cost no precision."""

    origin: Floats
    driver_origin: Floats
    driver_unit: Floats

    @staticmethod
    def of(rows: Rows, frozen: frozenset[str] = frozenset()) -> "Units":
        origin, drivers = np.zeros(0), rows.design[:, 1:]
        if rows.regression is not None:
            origin = rows.regression.centre(rows.observed, frozen)
        centre = drivers[0] + (drivers - drivers[0]).mean(axis=0)  # exact for a constant
        spread = np.sqrt(np.mean((drivers - centre) ** 2, axis=0))
        return Units(origin, centre, np.where(spread > 0, spread, 1))

    @property
    def inverse(self) -> "Units":
        return Units(-self.origin, -self.driver_origin / self.driver_unit, 1 / self.driver_unit)


class _Training(Run[Switching]):
    expected: Expected

    def __init__(self, model: Switching, rows: Rows, plan: Plan) -> None:
        super().__init__(model, plan.tolerance_for(rows.emitted))
        self._rows, self._rules = rows, plan.rules

    def step(self, model: Switching) -> tuple[Switching, float]:
        self.expected = expected = model.expectations(self._rows)
        return model.maximised(expected, self._rows, self._rules), expected.log_likelihood


def checked_rules(
    model: Switching, frozen: str | Iterable[str], priors: Mapping[str, Any] | None
) -> Rules:
    names = list(model.parameter_counts())
    without_priors = ["transitions"] * isinstance(model.transitions, Logistic)
    if isinstance(model.emissions, Regression):
        without_priors += model.emissions.parameter_counts()
    with_priors = [name for name in names if name not in without_priors]
    return Rules.checked(frozen, priors, [*names, "emissions"], with_priors)


def fitted(
    template: Switching,
    rows: Rows,
    plan: Plan,
    *,
    names: Sequence[Hashable],
    restarts: int,
    seed: Seed,
    progress: Progress | None,
) -> Fit[Switching]:
    _check_rows(rows, template.n_states)
    frozen = plan.rules.frozen
    if "emissions" in frozen:
        frozen |= set(template.emissions.parameter_counts())
    units = Units.of(rows, frozen)
    rows, template = rows.about(*units), template.about(*units)
    if check_count("restarts", restarts, 0):
        run = _searched(template, rows, plan, restarts, generator(seed), progress)
    else:
        run = _Training(template, rows, plan)
    model, visits = run.advance(plan.max_iterations, progress).model, run.expected.visits
    if (
        restarts
        and rows.labels is None
        and (order := _stable_order(template, run, plan)) is not None
    ):
        model, visits = model.select(order), visits[order]
    if isinstance(moves := model.transitions, Logistic):
        model = replace(model, transitions=Logistic(moves.intercepts, moves.slopes))
    warn_of_idle_states(visits, names)
    if rows.regression is not None and model.emissions.collapsed():
        warn("a state fits its few rows exactly; use fewer states, lags or covariates")
    n_free = sum(n for name, n in template.parameter_counts().items() if name not in frozen)
    record = run.log_likelihood, run.converged, tuple(run.history), n_free, rows.n_modelled
    return Fit(model.about(*units.inverse), *record)


def _check_rows(rows: Rows, n_states: int) -> None:
    n_usable = rows.n_modelled
    if rows.regression is not None:
        values = rows.emitted.frames[:, rows.regression.value_part]
        n_usable = int((values == values).any(axis=1).sum())
        given = rows.observed[rows.ages >= rows.lags, rows.regression.n_covariates :]
        if n_usable >= n_states and (
            lost := np.count_nonzero((given == given).any(axis=1)) - n_usable
        ):
            warn(f"{lost:,} of the rows are not scored, because a lag or covariate is missing")
    if n_usable < n_states:
        after = f" after the first {rows.lags:,} of each sequence" * bool(rows.lags)
        raise DataError(f"cannot learn {n_states:,} states from {n_usable:,} usable rows{after}")


def _searched(
    template: Switching,
    rows: Rows,
    plan: Plan,
    restarts: int,
    rng: np.random.Generator,
    progress: Progress | None,
) -> _Training:
    """Race the best plain HMM within this model against fresh starts of the usual kinds."""
    runs, rules = [], plan.rules
    for plain, plain_rows in _plain_models(template, rows, rules.frozen):
        batch, labels = plain_rows.emitted, plain_rows.frame_labels
        cores = [best_training(plain, batch, labels, plan, restarts, rng, progress).model]
        if template.span > 1 or template.start is None:
            count = _STARTS_ON_LONG_DATA if batch.n_frames > 2 * TRIAL_FRAMES else restarts
            starter = Starter(plain, batch, labels, rules.frozen, rng)
            cores += [starter.fresh(index) for index in range(min(count, restarts - 1))]
        runs += [_Training(_widened(core, template, rules), rows, plan) for core in cores]

    def merit(run: _Training) -> tuple[bool, float]:
        return not run.model.emissions.collapsed(), run.log_likelihood

    def report(run: _Training) -> None:
        if progress is not None:
            progress(0, max(each.log_likelihood for each in runs if each.history))

    return best_run(runs, plan.max_iterations, _FIRST_ROUND, merit, False, report)


def _plain_models(
    template: Switching, rows: Rows, frozen: frozenset[str]
) -> Iterator[tuple[Core, Rows]]:
    """The template with a free start and constant transitions.

    Hamilton's form is no plain HMM, but two come close: with ordinary lags, and with none.
    """
    own, count = template.emissions, template.n_states
    start = np.full(count, 1 / count) if template.start is None else template.start
    graph = chain.chain_graph(start, template.typical_matrix, None, 0)
    if isinstance(own, Regression) and not frozen & {"emissions", "intercepts"}:
        # The first residuals are then taken about the data's centre, which keeps them precise.
        own = own.replace(intercepts=np.zeros_like(own.intercepts))
    if not isinstance(own, Regression) or not own.hamilton:
        yield Core(graph, own, None), rows
        return
    for emissions in own.replace(hamilton=False), own.replace(autoregression=None):
        if emissions.n_states == count:
            yield Core(graph, emissions, None), replace(rows, regression=emissions)


def _in_hamiltons_form(plain: Regression, template: Regression, rules: Rules) -> Regression:
    found = {name: value for name, value in plain.arguments().items() if value is not None}
    if plain.lags and not rules.frozen & {"emissions", "intercepts"}:
        filters = plain.terms.by_state(plain.n_states)[1].sum(axis=1)
        levels = np.linalg.pinv(filters) @ plain.intercepts[:, :, None]
        found["intercepts"] = levels[: len(plain.intercepts), :, 0]
    return template.replace(**found | {"hamilton": True})


def _widened(core: Core, template: Switching, rules: Rules) -> Switching:
    """One of `_plain_models`, as a start for the template."""
    emissions, own = core.emissions, template.emissions
    if isinstance(own, Regression) and isinstance(emissions, Regression) and own.hamilton:
        emissions = _in_hamiltons_form(emissions, own, rules)

    def reopened(found: Floats, allowed: Floats) -> Floats:
        """What the plain model could do without, this one may need; EM cannot leave a zero."""
        return (1 - _REOPENED) * found + _REOPENED * allowed

    start, moves = template.start, template.transitions
    if start is not None and "start" not in rules.frozen:
        start = reopened(core.graph.probabilities[: len(start)], start)
    if "transitions" not in rules.frozen:
        matrix = reopened(chain.dense_transitions(core.graph), template.typical_matrix)
        if isinstance(moves, Logistic):
            odds = quiet_log(np.maximum(matrix, 1e-300))
            moves = Logistic(odds - np.diagonal(odds)[:, None], np.zeros(moves.slopes.shape))
        else:
            moves = matrix
    return Switching(start, moves, emissions)


def _stable_order(template: Switching, run: _Training, plan: Plan) -> Ints | None:
    """By rising mean, unless something but the parameters tells the states apart."""
    emissions, count = run.model.emissions, template.n_states
    if not isinstance(emissions, Regression):
        chosen = replace(template, start=template.typical.graph.probabilities[:count]).typical
        if not interchangeable(chosen, plan.rules):
            return None
        return in_stable_order(Core(chosen.graph, emissions, None))[1]
    if plan.rules.frozen or plan.rules.priors or not template.typical_matrix.all():
        return None
    means = emissions.mean_values(run.expected.statistics)[:, 0]
    if emissions.hamilton and len(emissions.intercepts) > 1:
        means = emissions.intercepts[:, 0]
    elif len(emissions.intercepts) == 1 and len(emissions.variances) > 1:
        means = emissions.noise[:, 0, 0]
    return np.argsort(means, kind="stable")
