"""The regime-switching model."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium import store
from trellium.compute.arrays import Floats, check_fits, read_only
from trellium.emissions import Emissions
from trellium.emissions.base import from_content
from trellium.emissions.checks import BadValueError, distributions, parameter
from trellium.errors import DataError, ModelError
from trellium.hmm import HMM, Fit, Forecast, Path, Sample, chain
from trellium.hmm.checks import Seed, check_count, check_emissions, checked_names, generator
from trellium.hmm.model import Lengths
from trellium.hmm.runs import Plan
from trellium.hmm.sequences import Sequences, read_sequences
from trellium.regimes import forecasts, sampling
from trellium.regimes.fitting import checked_rules, fitted
from trellium.regimes.histories import count_histories
from trellium.regimes.regression import Regression
from trellium.regimes.rows import Layout, Rows, plain_numbers, read_rows
from trellium.regimes.switching import Switching
from trellium.regimes.transitions import Logistic
from trellium.training import Progress

Names = str | Iterable[str] | None


class RegimeModel:
    """An HMM whose emissions may be a `Regression`, and whose transitions may be `Logistic`.

    `start` is a distribution, or "stationary" for that of the first row's transitions. The
    covariates of row t govern the move from t to t + 1.

    Methods take what those of `HMM` take. A table is searched for `columns`, `covariates` (of
    the regression) and `transition_covariates`. An array holds the same columns in that order,
    each once: see `inputs`. With P lags, the first P rows of each sequence are conditioned on;
    their states are -1 and their probabilities NaN.
    """

    def __init__(
        self,
        start: ArrayLike | Literal["stationary"],
        transitions: ArrayLike | Logistic,
        emissions: Emissions,
        *,
        states: Iterable[Hashable] | None = None,
        columns: Names = None,
        covariates: Names = None,
        transition_covariates: Names = None,
        sequence_column: str | None = None,
    ) -> None:
        self._core = core = _checked_core(start, transitions, emissions)
        self._states = checked_names("states", states, core.n_states)
        self._sequence_column = None if sequence_column is None else str(sequence_column)
        counts = [
            emissions.n_columns,
            emissions.n_covariates if isinstance(emissions, Regression) else 0,
            transitions.n_covariates if isinstance(transitions, Logistic) else 0,
        ]
        self._names = _checked_roles([columns, covariates, transition_covariates], counts)
        if (inputs := self.inputs) is None:
            edges = np.cumsum(counts).tolist()
            self._layout = Layout(list(range(*edges[:2])), list(range(*edges[1:])))
        else:
            self._layout = Layout(*([inputs.index(n) for n in own] for own in self._names[1:]))

    def __repr__(self) -> str:
        moves = ", logistic transitions" * isinstance(self.transitions, Logistic)
        kind = type(self.emissions).__name__
        return f"<RegimeModel: {self.n_states} states, {kind} emissions{moves}>"

    @property
    def core(self) -> Switching:
        return self._core

    @property
    def n_states(self) -> int:
        return self._core.n_states

    @property
    def states(self) -> tuple[Hashable, ...]:
        return self._states or tuple(range(self.n_states))

    @property
    def has_stationary_start(self) -> bool:
        return self._core.start is None

    @property
    def start(self) -> Floats:
        """A stationary start that follows covariates is given at their typical values."""
        return read_only(self._core.typical.graph.probabilities[: self.n_states])

    @property
    def transitions(self) -> Any:
        """A matrix, or `Logistic`."""
        moves = self._core.transitions
        return moves if isinstance(moves, Logistic) else read_only(moves)

    @property
    def emissions(self) -> Any:
        return self._core.emissions

    @property
    def lags(self) -> int:
        return int(self.emissions.lags) if isinstance(self.emissions, Regression) else 0

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._names[0] or None

    @property
    def covariates(self) -> tuple[str, ...]:
        return self._names[1]

    @property
    def transition_covariates(self) -> tuple[str, ...]:
        return self._names[2]

    @property
    def inputs(self) -> tuple[str, ...] | None:
        """Every column that the model reads, in the order of an array's columns."""
        return tuple(dict.fromkeys(name for own in self._names for name in own)) or None

    @property
    def titles(self) -> list[list[str]]:
        """What to call the observed columns and the two kinds of covariate, named or not."""
        count = self.emissions.n_columns
        inputs = self.inputs or [f"column{n + 1}" for n in range(count + self._layout.n_covariates)]
        return [[inputs[at] for at in own] for own in (range(count), *self._layout)]

    @property
    def layout(self) -> Layout:
        """The places of the covariates in an array."""
        return self._layout

    @property
    def sequence_column(self) -> str | None:
        return self._sequence_column

    @property
    def n_parameters(self) -> int:
        return sum(self._core.parameter_counts().values())

    def names(self, states: ArrayLike) -> list[Hashable]:
        """Turn state numbers into names, and -1 into None."""
        return list(map((*self.states, None).__getitem__, np.asarray(states).tolist()))

    def stationary(self) -> Floats:
        """The share of frames that each state gets in the long run, at typical covariates."""
        return chain.long_run_shares(self._core.typical.graph)

    def log_likelihood(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> float:
        """ln P(the sequences | their covariates and first rows)."""
        trellis, batch = self._core.given(self.rows(observations, lengths, labels))
        return trellis.log_likelihood(batch)

    def log_likelihoods(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> Floats:
        """The same for each sequence."""
        trellis, batch = self._core.given(self.rows(observations, lengths, labels))
        return trellis.log_likelihoods(batch)

    def viterbi(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """The most probable `Path`. In Hamilton's form it covers the blank rows' regimes too."""
        rows = self.rows(observations, lengths, labels)
        trellis, batch = self._core.given(rows)
        histories, totals = trellis.viterbi(batch)
        states = rows.restored(histories % self.n_states)
        if rows.sequences.listed:
            return list(map(Path, states, totals.tolist()))
        return Path(states, float(totals.sum()))

    def posteriors(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """Smoothing: P(state | the whole sequence), of shape (frames, states)."""
        rows = self.rows(observations, lengths, labels)
        return rows.restored(self._smoothed(rows))

    def filter(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """P(state | the frames up to this one), with no look ahead."""
        rows = self.rows(observations, lengths, labels)
        trellis, batch = self._core.given(rows)
        return rows.restored(self._core.by_regime(trellis.filtered(batch)))

    def posterior_decode(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> Any:
        """The most probable state of each frame."""
        rows = self.rows(observations, lengths, labels)
        return rows.restored(self._smoothed(rows).argmax(axis=1))

    def sample(
        self,
        length: int | None = None,
        *,
        covariates: Any = None,
        initial: ArrayLike | None = None,
        seed: Seed = None,
    ) -> Sample:
        """Draw one sequence: `length` rows, or one for each row of `covariates`.

        With P lags the first P rows are `initial`, by default the level of the first regime.
        """
        regressors, drivers = self._covariate_rows(covariates, "length", length)
        shape = self.lags, self.emissions.n_columns
        check_fits(64 * len(drivers) * (1 + shape[1]), f"a sample of {len(drivers):,} frames")
        given = None if initial is None else parameter("initial", initial, 1, 2)
        if given is not None and given.size != shape[0] * shape[1]:
            raise DataError(f"initial: has shape {given.shape}, expected {shape}")
        given = None if given is None else given.reshape(shape)
        return Sample(*sampling.draw(self._core, regressors, drivers, given, generator(seed)))

    def forecast(
        self, observations: Any, steps: int | None = None, *, covariates: Any = None
    ) -> Forecast:
        """The `steps` frames after one sequence, or one for each row of future `covariates`."""
        future = self._covariate_rows(covariates, "steps", steps)
        return forecasts.forecast(self._core, self.rows(observations), *future)

    def em_step(self, observations: Any, lengths: Lengths = None) -> tuple[Self, float]:
        """One iteration: the new model, and the log-likelihood under this one."""
        found = self.fit(observations, lengths, max_iterations=1, tolerance=-1.0)
        return found.model, found.history[0]

    def fit(
        self,
        observations: Any,
        lengths: Lengths = None,
        *,
        labels: Any = None,
        method: Literal["baum-welch"] = "baum-welch",
        max_iterations: int = 1000,
        tolerance: float | None = None,
        priors: Mapping[str, Any] | None = None,
        frozen: str | Iterable[str] = (),
        restarts: int = 0,
        seed: Seed = 0,
        progress: Progress | None = None,
    ) -> Fit[Self]:
        """As `HMM.fit`. A `Regression` and `Logistic` transitions take no priors."""
        if method != "baum-welch":
            raise DataError(f"method is {method!r}, but regime models train only by baum-welch")
        plan = Plan(checked_rules(self._core, frozen, priors), method, max_iterations, tolerance)
        found = fitted(
            self._core, self.rows(observations, lengths, labels), plan,
            names=self.states, restarts=restarts, seed=seed, progress=progress,
        )  # fmt: skip
        return found.of(self.replace(**_parameters(found.model)))

    def replace(self, **changes: Any) -> Self:
        """Return a model with some of the constructor's arguments changed."""
        return type(self)(**self._arguments() | changes)

    @classmethod
    def from_hmm(cls, model: HMM, start: Literal["stationary"] | None = None) -> Self:
        """The same model; with "stationary", one whose start follows its transitions."""
        if model.silent or model.end is not None or model.core.tying is not None:
            raise ModelError(
                "regime models and their checks take no silent states, end moves or tying"
            )
        return cls(
            start or model.start,
            model.transitions,
            model.emissions,
            states=None if model.states == tuple(range(model.n_states)) else model.states,
            columns=model.columns,
            sequence_column=model.sequence_column,
        )

    def typical_hmm(self, emissions: Emissions | None = None) -> HMM:
        """The plain HMM at typical covariates. A `Regression` needs `emissions` in its place."""
        if emissions is None and isinstance(self.emissions, Regression):
            raise ModelError("a plain HMM cannot hold a regression; give other emissions")
        chosen = emissions or self.emissions
        return HMM(
            self.start,
            self._core.typical_matrix,
            chosen,
            states=self._states,
            columns=self.inputs and self.inputs[: chosen.n_columns],
            sequence_column=self._sequence_column,
        )

    def save(self, path: store.PathLike) -> None:
        store.save(path, "regimes", self.to_content())

    @classmethod
    def load(cls, path: store.PathLike) -> Self:
        content = store.load(path, "regimes")
        with store.interpreting(path):
            return cls.from_content(content)

    def to_content(self) -> dict[str, Any]:
        """The model as plain values and arrays."""
        content = self._arguments() | {"emissions": self.emissions.to_content()}
        if isinstance(moves := self.transitions, Logistic):
            content["transitions"] = moves.arguments()
        return content

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        arguments = {name: value for name, value in content.items() if name != "kind"}
        if isinstance(moves := content["transitions"], dict):
            arguments["transitions"] = Logistic(**moves)
        emissions = dict(content["emissions"])
        if emissions["kind"] == Regression.kind:
            del emissions["kind"]
            arguments["emissions"] = Regression(**emissions)
        else:
            arguments["emissions"] = from_content(emissions)
        return cls(**arguments)

    def read(self, observations: Any, lengths: Lengths = None) -> Sequences:
        """Convert observations and covariates once, to a form that every method accepts."""
        count = self.emissions.n_columns + self._layout.n_covariates
        return read_sequences(observations, lengths, count, self.inputs, self._sequence_column)

    def rows(self, observations: Any, lengths: Lengths = None, labels: Any = None) -> Rows:
        """The input as `core` takes it."""
        return read_rows(self, self._layout, observations, lengths, labels)

    def _smoothed(self, rows: Rows) -> Floats:
        trellis, batch = self._core.given(rows)
        return self._core.by_regime(trellis.posteriors(batch)[0])

    def _arguments(self) -> dict[str, Any]:
        return _parameters(self._core) | {
            "states": self._states,
            "columns": self.columns,
            "covariates": self.covariates,
            "transition_covariates": self.transition_covariates,
            "sequence_column": self._sequence_column,
        }

    def _covariate_rows(self, given: Any, name: str, length: int | None) -> tuple[Floats, Floats]:
        """Covariates without observations, as those of the regression and of the transitions."""
        count, first = self._layout.n_covariates, self.emissions.n_columns
        names = self.inputs and self.inputs[first:]
        if not count:
            if given is not None:
                raise DataError("covariates were given, but the model has none")
            values = np.empty((check_count(name, length, 0), 0))
            return values, values
        if given is None:
            listed = f" ({', '.join(names)})" if names else ""
            raise DataError(f"this model needs its covariates{listed} for every step")
        sequences = read_sequences(given, None, count, names)
        if sequences.bounds is not None and len(sequences.bounds) > 2:
            raise DataError("covariates: expected those of one sequence, and these are several")
        values = sequences.batch(plain_numbers(1, count)).frames
        if length is not None and check_count(name, length, 0) > len(values):
            raise DataError(f"{name} is {length:,}, but there are covariates for {len(values):,}")
        if np.isnan(values := values[:length]).any():
            row, column = np.argwhere(np.isnan(values))[0].tolist()
            raise BadValueError(None, row, names[column] if names else column, "a number")
        regressors, drivers = (values[:, [at - first for at in own]] for own in self._layout)
        return regressors, drivers


def _parameters(core: Switching) -> dict[str, Any]:
    start = "stationary" if core.start is None else core.start
    return {"start": start, "transitions": core.transitions, "emissions": core.emissions}


def _checked_core(start: Any, transitions: Any, emissions: Emissions) -> Switching:
    check_emissions(emissions)
    if isinstance(start, str) and start != "stationary":
        raise ModelError(f"start is {start!r}, expected probabilities or 'stationary'")
    if not isinstance(transitions, Logistic):
        transitions = distributions("transitions", transitions)
        if transitions.shape[0] != transitions.shape[1]:
            raise ModelError(f"transitions: has shape {transitions.shape}, expected a square")
    core = Switching(
        None if isinstance(start, str) else parameter("start", start, 1), transitions, emissions
    )
    count = emissions.n_states if isinstance(emissions, Regression) else emissions.n_distributions
    if count != core.n_states:
        raise ModelError(f"emissions: are for {count} states, and transitions for {core.n_states}")
    count_histories(count, core.span)
    chain.checked(core.typical.graph)
    return core


def _checked_roles(given: list[Names], counts: list[int]) -> list[tuple[str, ...]]:
    """Names for the observed columns and both kinds of covariate: all of them, or none."""
    roles = [
        () if names is None else (names,) if isinstance(names, str) else tuple(map(str, names))
        for names in given
    ]
    if any(roles):
        titles = ("columns", "covariates", "transition_covariates")
        for title, names, count in zip(titles, roles, counts, strict=True):
            checked_names(title, names, count)
    if twice := [name for name in roles[0] if name in roles[1] + roles[2]]:
        raise ModelError(f"column {twice[0]!r} cannot be both observed and a covariate")
    return roles
