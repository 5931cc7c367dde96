"""Any kind of model as plain HMMs and a few notes: all that text, JSON and pictures need of it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from trellium.emissions import Emissions, Independent
from trellium.hmm import HMM
from trellium.hmm.tables import column_names
from trellium.series.kinds import Model
from trellium.series.notes import Notes, emission_notes, regression_notes

if TYPE_CHECKING:
    from trellium.hsmm import HSMM
    from trellium.regimes import RegimeModel


@dataclass(frozen=True, eq=False)
class Outline:
    shown: HMM
    """The names, the observed columns, and the moves to display."""
    by_row: HMM
    """A chain with the model's mean stays and long-run shares."""
    reader: HMM
    """A model that takes the same columns, covariates included."""
    title: str
    regression: Notes | None = None
    """What stands in for notes on the emissions of `shown`."""
    durations: Notes = field(default_factory=list)
    odds: Notes = field(default_factory=list)
    """The coefficients of logistic transitions."""
    caveat: str = ""
    """How to read the moves that are shown."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What JSON has besides, or instead of, the facts of `shown`."""

    @property
    def emitted(self) -> Notes:
        """Titles, each with a few words for every emitting state."""
        if self.regression is not None:
            return self.regression
        notes = emission_notes(self.shown.emissions, column_names(self.shown))
        return [(title, [cells[d] for d in self.shown.tying]) for title, cells in notes]


def outline(model: Model) -> Outline:
    if isinstance(model, HMM):
        return Outline(model, model, model, _kinds(model.emissions), facts={"kind": "hmm"})
    from trellium.hsmm import HSMM

    return _of_durations(model) if isinstance(model, HSMM) else _of_regimes(model)


def _kinds(emissions: Emissions) -> str:
    parts = emissions.parts if isinstance(emissions, Independent) else [emissions]
    return f"{' and '.join(dict.fromkeys(type(part).__name__ for part in parts))} emissions"


def _of_durations(model: "HSMM") -> Outline:
    jumps, leave = HMM.from_content(model.to_content()), 1 / model.mean_durations
    moves = leave[:, None] * model.transitions + np.diag(np.maximum(1 - leave, 0))
    families = " and ".join(dict.fromkeys(each.kind for each in model.durations))
    notes = [
        each.kind + "".join(f", {n} {v:.4g}" for n, v in each.arguments().items() if not np.ndim(v))
        for each in model.durations
    ]
    facts = {
        "kind": "hsmm",
        "durations": [each.to_content() for each in model.durations],
        "censored": model.censored,
    }
    return Outline(
        jumps,
        jumps.replace(transitions=moves),
        jumps,
        f"{_kinds(model.emissions)}, {families} durations",
        durations=[("duration", notes)],
        caveat=", as each stay ends",
        facts=facts,
    )


def _of_regimes(model: "RegimeModel") -> Outline:
    from trellium.regimes import Logistic, Regression
    from trellium.regimes.rows import plain_numbers

    emissions, moves, count = model.emissions, model.transitions, model.n_states
    columns, covariates, drivers = model.titles
    titles, regression, odds, caveat = [_kinds(emissions)], None, [], ""
    if isinstance(emissions, Regression):
        regression = regression_notes(emissions, columns, covariates)
        lags = [f"{model.lags} lag{'s' * (model.lags > 1)}"] * bool(model.lags)
        form = " in Hamilton's form" * emissions.hamilton
        titles = [f"regression on {', '.join([*covariates, *lags]) or 'a constant'}{form}"]
        emissions = plain_numbers(count, emissions.n_columns)
    content = model.to_content()
    facts = {name: content[name] for name in ("emissions", "covariates", "transition_covariates")}
    facts |= {"kind": "regimes", "lags": model.lags, "stationary_start": model.has_stationary_start}
    if isinstance(moves, Logistic):
        titles.append(f"transitions logistic in {', '.join(drivers)}")
        typical = zip(drivers, moves.typical, strict=True)
        caveat = f", at {', '.join(f'{name} = {value:.4g}' for name, value in typical)}"
        facts["logistic"] = content["transitions"]
        against_staying = moves.coefficients - np.diagonal(moves.coefficients).T[:, None]
        for target, name in enumerate(model.states):
            terms = [f"to {name}", *(f"per {driver}" for driver in drivers)]
            for term, values in zip(terms, against_staying[:, target].T, strict=True):
                cells = ["-" if k == target else f"{v:.4g}" for k, v in enumerate(values)]
                odds.append((term, cells))
    shown = reader = model.typical_hmm(emissions)
    if extra := model.layout.n_covariates:
        reader = model.typical_hmm(Independent([emissions, plain_numbers(count, extra)]))
    title = ", ".join(titles + ["stationary start"] * model.has_stationary_start)
    return Outline(shown, shown, reader, title, regression, [], odds, caveat, facts)
