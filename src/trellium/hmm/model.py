"""The hidden Markov model."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium import store
from trellium.compute.arrays import Floats, Ints, check_fits, read_only
from trellium.emissions.base import Emissions, from_content
from trellium.engine.batch import Batch
from trellium.engine.trellis import paths
from trellium.engine.trellis.trellis import Trellis
from trellium.errors import DataError, ImpossibleSequenceError
from trellium.hmm import chain
from trellium.hmm.checks import (
    Seed,
    check_count,
    check_emissions,
    checked_columns,
    checked_names,
    checked_tying,
    generator,
)
from trellium.hmm.core import Core
from trellium.hmm.evidence import read_labels
from trellium.hmm.fitting import checked_rules, fitted
from trellium.hmm.results import Fit, Path, Sample
from trellium.hmm.runs import Method, Plan
from trellium.hmm.sequences import Sequences, read_sequences
from trellium.hmm.stream import Forecast, Stream
from trellium.training import NO_RULES, Progress

Lengths = ArrayLike | None


class HMM:
    """A hidden Markov model. It never changes: training returns a new one.

    `transitions[i, j]` is P(next state is j | state is i), as an array or a SciPy sparse one. With
    `end`, a sequence must finish by an end move, and each row sums to 1 together with `end[i]`.
    The last `silent` states emit nothing. Emitting state i uses distribution `tying[i]`, by
    default its own. `states` names the states. `columns` names the observed columns, which are
    then looked up by name in a DataFrame, and `sequence_column` one that says which sequence a
    row belongs to.

    Methods take one sequence (an array, list or DataFrame), several end to end with their
    `lengths`, or a list of sequences; results by frame come back in the same form. `labels`, in
    that form too, gives the states that are known, with None for the others; with a table
    it may name a column.
    """

    __slots__ = ("_columns", "_sequence_column", "_states", "core")

    def __init__(
        self,
        start: ArrayLike,
        transitions: Any,
        emissions: Emissions,
        *,
        end: ArrayLike | None = None,
        silent: int = 0,
        tying: ArrayLike | None = None,
        states: Iterable[Hashable] | None = None,
        columns: Iterable[str] | None = None,
        sequence_column: str | None = None,
    ) -> None:
        check_emissions(emissions)
        graph = chain.chain_graph(start, transitions, end, silent)
        self.core = Core(graph, emissions, checked_tying(tying, graph.topology.n_states, emissions))
        self._states = checked_names("states", states, graph.topology.n_all)
        self._columns = checked_columns(columns, emissions.n_columns)
        self._sequence_column = None if sequence_column is None else str(sequence_column)

    def with_core(self, core: Core) -> Self:
        """The same names on other parameters."""
        model = object.__new__(type(self))
        model.core, model._states = core, self._states
        model._columns, model._sequence_column = self._columns, self._sequence_column
        return model

    def __repr__(self) -> str:
        return f"<HMM: {self.n_states} states, {type(self.emissions).__name__} emissions>"

    @property
    def n_states(self) -> int:
        """The number of emitting states."""
        return self.core.graph.topology.n_states

    @property
    def silent(self) -> int:
        return self.core.graph.topology.n_silent

    @property
    def states(self) -> tuple[Hashable, ...]:
        """The names of all states; their numbers if they have none."""
        return self._states or tuple(range(self.n_states + self.silent))

    @property
    def start(self) -> Floats:
        return read_only(self.core.graph.probabilities[: self.n_states + self.silent])

    @property
    def transitions(self) -> Floats:
        return read_only(chain.dense_transitions(self.core.graph))

    @property
    def arcs(self) -> tuple[Ints, Ints, Floats]:
        """The transitions in sparse form: sources, targets and probabilities."""
        topology, probabilities = self.core.graph.topology, self.core.graph.probabilities
        return (
            topology.sources.copy(),
            topology.targets.copy(),
            probabilities[topology.arc_part].copy(),
        )

    @property
    def end(self) -> Floats | None:
        graph = self.core.graph
        return (
            read_only(graph.probabilities[graph.topology.end_part]) if graph.topology.ends else None
        )

    @property
    def emissions(self) -> Any:
        return self.core.emissions

    @property
    def tying(self) -> Ints:
        """The distribution of each emitting state."""
        return read_only(self.core.trellis.tying[: self.n_states])

    @property
    def columns(self) -> tuple[str, ...] | None:
        return self._columns

    @property
    def sequence_column(self) -> str | None:
        return self._sequence_column

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. A start or transition of zero is not one."""
        return sum(self.core.parameter_counts().values())

    def names(self, states: ArrayLike) -> list[Hashable]:
        """Turn state numbers into names."""
        names = dict(enumerate(self.states))
        try:
            return [names[number] for number in np.asarray(states).tolist()]
        except (KeyError, TypeError):
            raise DataError(f"expected a list of state numbers, 0 to {len(names) - 1}") from None

    def stationary(self) -> Floats:
        """The share of frames that each emitting state gets in the long run."""
        return chain.long_run_shares(self.core.graph)

    def log_likelihood(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> float:
        """ln P(all the sequences), or -inf if the model cannot emit them."""
        trellis, batch, _ = self._prepared(observations, lengths, labels)
        return trellis.log_likelihood(batch)

    def log_likelihoods(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> Floats:
        """ln P(sequence) for each sequence."""
        trellis, batch, _ = self._prepared(observations, lengths, labels)
        return trellis.log_likelihoods(batch)

    def viterbi(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """The most probable `Path`; for a list of sequences, a list of them."""
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        if sequences is None:
            return Path(*trellis.best_path(batch))
        states, totals = trellis.viterbi(batch)
        if sequences.listed:
            return list(map(Path, sequences.restored(states), totals.tolist()))
        return Path(sequences.restored(states), float(totals.sum()))

    def posteriors(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """Smoothing: P(state | the whole sequence), of shape (frames, emitting states)."""
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        out = trellis.posteriors(batch)[0]
        return out if sequences is None else sequences.restored(out)

    def filter(self, observations: Any, lengths: Lengths = None, *, labels: Any = None) -> Any:
        """P(state | the frames up to this one), with no look ahead."""
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        out = trellis.filtered(batch)
        return out if sequences is None else sequences.restored(out)

    def posterior_decode(
        self, observations: Any, lengths: Lengths = None, *, labels: Any = None
    ) -> Any:
        """The most probable state of each frame. Together they may use a forbidden transition."""
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        states = trellis.likeliest_states(batch)
        return states if sequences is None else sequences.restored(states)

    def n_best(
        self, observations: Any, count: int, lengths: Lengths = None, *, labels: Any = None
    ) -> Any:
        """The `count` most probable paths, best first; for several sequences, a list for each."""
        check_count("count", count, 1)

        def find(trellis: Trellis, batch: Batch) -> list[Path]:
            if not batch.n_frames:
                return [Path(*trellis.best_path(batch))]
            return [Path(*found) for found in paths.best_paths(trellis, batch, count)]

        return self._each_sequence(find, observations, lengths, labels)

    def sample_posterior(
        self,
        observations: Any,
        count: int = 1,
        lengths: Lengths = None,
        *,
        labels: Any = None,
        seed: Seed = None,
    ) -> Any:
        """Draw paths given the observations, as (count, frames); for several sequences, a list."""
        check_count("count", count, 0)
        rng = generator(seed)

        def draw(trellis: Trellis, batch: Batch) -> Ints:
            if not batch.n_frames:
                return np.empty((count, 0), np.int64)
            return paths.posterior_paths(trellis, batch, count, rng)

        return self._each_sequence(draw, observations, lengths, labels)

    def sample(self, length: int | None = None, *, seed: Seed = None) -> Sample:
        """Draw one sequence. A model with `end` stops there, or at `length` if that comes first."""
        if length is None and self.end is None:
            raise DataError("this model has no end probabilities, so a sample needs a length")
        if length is not None:
            length = check_count("length", length, 0)
            size = 24 * length * (1 + self.emissions.n_columns) if self.end is None else 0
            check_fits(size, f"a sample of {length:,} frames")
        rng = generator(seed)
        states = paths.walk(self.core.graph, length, rng)
        return Sample(self.core.emissions.sample(self.tying[states], rng), states)

    def stream(self) -> Stream:
        """Start a filter that takes observations as they arrive."""
        return Stream(self.core, self._columns, self._sequence_column)

    def forecast(self, observations: Any, steps: int) -> Forecast:
        """States and observations for each of the `steps` frames after one sequence."""
        stream = self.stream()
        stream.skip(observations)
        return stream.forecast(steps)

    def em_step(self, observations: Any, lengths: Lengths = None) -> tuple[Self, float]:
        """One Baum-Welch iteration: the new model, and the log-likelihood under this one."""
        batch = self._prepared(observations, lengths, None)[1]
        expected = self.core.expectations(batch)
        core = self.core.maximised(expected, batch.frames, NO_RULES)
        return self.with_core(core), expected.log_likelihood

    def fit(
        self,
        observations: Any,
        lengths: Lengths = None,
        *,
        labels: Any = None,
        method: Method = "baum-welch",
        max_iterations: int = 1000,
        tolerance: float | None = None,
        priors: Mapping[str, Any] | None = None,
        frozen: str | Iterable[str] = (),
        restarts: int = 0,
        seed: Seed = 0,
        progress: Progress | None = None,
    ) -> Fit[Self]:
        """Train from this model's parameters or, with `restarts`, from that many fresh starts.

        Either way, a start or transition of zero stays zero. Training stops when an iteration
        gains at most `tolerance` nats, by default 1e-9 per frame. `frozen` and `priors` name
        "start", "transitions", "emissions" or a parameter of the emissions, such as "means".
        """
        plan = Plan(checked_rules(self.core, frozen, priors), method, max_iterations, tolerance)
        sequences = self.read(observations, lengths)
        batch, codes = sequences.batch(self.emissions), self._codes(observations, sequences, labels)
        fit = fitted(
            self.core, batch, codes, plan,
            names=self._states, restarts=restarts, seed=seed, progress=progress,
        )  # fmt: skip
        model = self.with_core(fit.model)
        model._columns = self._columns or sequences.columns
        return fit.of(model)

    def replace(self, **changes: Any) -> Self:
        """Return a model with some of the constructor's arguments changed."""
        arguments = self._arguments() | changes
        if "transitions" not in changes:
            arguments["transitions"] = chain.Listed(*self.arcs)
        return type(self)(**arguments)

    def save(self, path: store.PathLike) -> None:
        store.save(path, "hmm", self.to_content())

    @classmethod
    def load(cls, path: store.PathLike) -> Self:
        content = store.load(path, "hmm")
        with store.interpreting(path):
            return cls.from_content(content)

    def to_content(self) -> dict[str, Any]:
        """The model as plain values and arrays, to save within a larger model."""
        return self._arguments() | {
            "arcs": list(self.arcs),
            "emissions": self.emissions.to_content(),
        }

    @classmethod
    def from_content(cls, content: Mapping[str, Any]) -> Self:
        names = ("start", "end", "silent", "tying", "states", "columns", "sequence_column")
        return cls(
            transitions=chain.Listed(*content["arcs"]),
            emissions=from_content(content["emissions"]),
            **{name: content[name] for name in names},
        )

    def read(self, observations: Any, lengths: Lengths = None) -> Sequences:
        """Convert observations once, to a form that every method accepts."""
        n_columns = self.core.emissions.n_columns
        return read_sequences(
            observations, lengths, n_columns, self._columns, self._sequence_column
        )

    def _arguments(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "emissions": self.emissions,
            "end": self.end,
            "silent": self.silent,
            "tying": self.core.tying,
            "states": self._states,
            "columns": self._columns,
            "sequence_column": self._sequence_column,
        }

    def _codes(self, observations: Any, sequences: Sequences, labels: Any) -> Ints | None:
        names = () if labels is None else self.states[: self.n_states]
        return read_labels(observations, sequences, labels, names)

    def _prepared(
        self, observations: Any, lengths: Lengths, labels: Any
    ) -> tuple[Trellis, Batch, Sequences | None]:
        core = self.core
        if (
            type(observations) is np.ndarray
            and lengths is None
            and labels is None
            and 0 < observations.ndim < 3
            and observations.dtype.kind in "fi"
        ):
            return core.trellis, Batch(core.emissions.encode(observations)), None
        sequences = self.read(observations, lengths)
        return *core.given(
            sequences.batch(core.emissions), self._codes(observations, sequences, labels)
        ), sequences

    def _each_sequence(self, job: Any, observations: Any, lengths: Lengths, labels: Any) -> Any:
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        if sequences is None or sequences.bounds is None:
            return job(trellis, batch)
        results, edges = [], batch.bounds.tolist()
        for number, (lo, hi) in enumerate(pairwise(edges)):
            try:
                results.append(job(trellis, Batch(batch.frames[lo:hi])))
            except ImpossibleSequenceError as error:
                raise ImpossibleSequenceError(number, error.position, error.length) from None
        return results
