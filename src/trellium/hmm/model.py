"""The hidden Markov model."""

import warnings
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from trellium import store
from trellium.compute.arrays import Floats, Ints, check_fits, read_only
from trellium.emissions.base import Emissions, from_content
from trellium.engine.batch import Batch
from trellium.engine.trellis import paths
from trellium.engine.trellis.trellis import Trellis
from trellium.errors import DataError, ImpossibleSequenceError, ModelError, TrelliumWarning
from trellium.hmm import chain, fitting
from trellium.hmm.core import Core
from trellium.hmm.evidence import label_codes
from trellium.hmm.fitting import Method, Plan, check_count
from trellium.hmm.results import Fit, Path, Sample
from trellium.hmm.sequences import Sequences, read_sequences
from trellium.hmm.stream import Forecast, Stream
from trellium.training import NO_RULES, Progress, Rules

Lengths = ArrayLike | None
Seed = int | np.random.Generator | None

_NO_FRAMES = 0.01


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
    that form too, gives the states that are known, with None for the others.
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
        if not isinstance(emissions, Emissions):
            raise ModelError(
                f"emissions: found a {type(emissions).__name__}, expected Emissions such as Categorical"
            )
        graph = chain.chain_graph(start, transitions, end, silent)
        self.core = Core(
            graph, emissions, _checked_tying(tying, graph.topology.n_states, emissions)
        )
        self._states = _checked_names("states", states, graph.topology.n_all)
        names = (
            None
            if columns is None
            else [columns]
            if isinstance(columns, str)
            else map(str, columns)
        )
        self._columns = _checked_names("columns", names, emissions.n_columns)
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
        return list(map(self.states.__getitem__, np.asarray(states).tolist()))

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
        rng = np.random.default_rng(seed)

        def draw(trellis: Trellis, batch: Batch) -> Ints:
            if not batch.n_frames:
                return np.empty((count, 0), np.int64)
            return paths.posterior_paths(trellis, batch, count, rng)

        return self._each_sequence(draw, observations, lengths, labels)

    def sample(self, length: int | None = None, *, seed: Seed = None) -> Sample:
        """Draw one sequence. A model with `end` stops there, or at `length` if that comes first."""
        if length is None and self.end is None:
            raise DataError("this model has no end probabilities, so a sample needs a length")
        if length is not None and self.end is None:
            size = 8 * check_count("length", length, 0) * (3 + 3 * self.emissions.n_columns)
            check_fits(size, f"a sample of {length:,} frames")
        rng = np.random.default_rng(seed)
        states = paths.walk(self.core.graph, length and check_count("length", length, 0), rng)
        return Sample(self.core.emissions.sample(self.tying[states], rng), states)

    def stream(self) -> Stream:
        """Start a filter that takes observations as they arrive."""
        return Stream(self.core, self._columns)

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
        sequences = self.read(observations, lengths)
        batch, codes, core = (
            sequences.batch(self.emissions),
            self._codes(sequences, labels),
            self.core,
        )
        if not batch.n_frames:
            raise DataError("there are no observations to learn from")
        free = core.parameter_counts()
        known = [*free, "emissions", *["end"] * (self.end is not None and "end" in (priors or ()))]
        plan = Plan(Rules.checked(frozen, priors, known), method, max_iterations, tolerance)
        if check_count("restarts", restarts, 0):
            rng = np.random.default_rng(seed)
            core = fitting.best_start(core, batch, codes, plan, restarts, frozenset(), rng)
        core, history, converged, visits = fitting.train(core, batch, codes, plan, progress)
        anonymous = codes is None and self._states is None
        if restarts and anonymous and fitting.interchangeable(self.core, plan.rules):
            core, order = fitting.in_stable_order(core)
            visits = visits[order]
        model = self.with_core(core)
        model._columns = self._columns or sequences.columns
        model.warn_of_idle_states(visits)
        trellis, given = core.given(batch, codes)
        fixed = plan.rules.frozen
        if "emissions" in fixed:
            fixed |= set(core.emissions.parameter_counts())
        return Fit(
            model,
            history[-1] if method == "baum-welch" else trellis.log_likelihood(given),
            converged,
            tuple(history),
            sum(count for name, count in free.items() if name not in fixed),
            batch.n_frames,
        )

    def warn_of_idle_states(self, visits: Floats) -> None:
        if len(idle := np.flatnonzero(visits < _NO_FRAMES)):
            names = ", ".join(map(repr, self.names(idle[:10]))) + (
                ", ..." if len(idle) > 10 else ""
            )
            subject = f"states {names} get" if len(idle) > 1 else f"state {names} gets"
            message = (
                f"{subject} no data, so training could not set their parameters; try fewer states"
            )
            warnings.warn(message, TrelliumWarning, stacklevel=3)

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
        """Observations in the one form that every method also accepts, to convert them only once."""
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

    def _codes(self, sequences: Sequences, labels: Any) -> Ints | None:
        if labels is None:
            return None
        return label_codes(sequences.alongside("labels", labels), self.states[: self.n_states])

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
            sequences.batch(core.emissions), self._codes(sequences, labels)
        ), sequences

    def _each_sequence(self, job: Any, observations: Any, lengths: Lengths, labels: Any) -> Any:
        trellis, batch, sequences = self._prepared(observations, lengths, labels)
        if sequences is None or sequences.bounds is None:
            return job(trellis, batch)
        results, edges = [], batch.bounds.tolist()
        for number, (lo, hi) in enumerate(zip(edges, edges[1:], strict=False)):
            try:
                results.append(job(trellis, Batch(batch.frames[lo:hi])))
            except ImpossibleSequenceError as error:
                raise ImpossibleSequenceError(number, error.position, error.length) from None
        return results


def _checked_tying(tying: ArrayLike | None, n_states: int, emissions: Emissions) -> Ints | None:
    count = emissions.n_distributions
    if tying is None:
        if count != n_states:
            raise ModelError(f"emissions: has {count} distributions for {n_states} emitting states")
        return None
    array = np.asarray(tying)
    if (
        array.shape != (n_states,)
        or array.dtype.kind not in "iu"
        or not 0 <= array.min() <= array.max() < count
    ):
        raise ModelError(
            f"tying: expected a number from 0 to {count - 1} for each of {n_states} emitting states"
        )
    return None if np.array_equal(array, np.arange(count)) else read_only(array.astype(np.int64))


def _checked_names(what: str, names: Iterable[Any] | None, count: int) -> Any:
    if names is None:
        return None
    found = tuple(names.tolist() if isinstance(names, np.ndarray) else names)
    if not len(found) == len(set(found)) == count:
        raise ModelError(
            f"{what}: found {len(set(found))} distinct names among {len(found)}, expected {count}"
        )
    return found
