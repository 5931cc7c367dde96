"""The hidden variables of a small network as the states of one chain, run on the trellis."""

from typing import Any

import numpy as np

from trellium import parallel
from trellium.compute.arrays import Floats, Ints, Workspace
from trellium.dbn.collectors import Gatherer
from trellium.dbn.factoring import Factoring, Stretch
from trellium.engine.batch import Batch
from trellium.engine.factors.program import Plan
from trellium.engine.scores import row_stride
from trellium.engine.trellis.trellis import Trellis
from trellium.hmm.chain import chain_graph

MOST_STATES = 2048
_LEAST_LOG = -600.0
_SETUP_CYCLES = 1e6


class Chain:
    """State k is joint value k of the hidden variables, the last of them changing fastest."""

    def __init__(self, factoring: Factoring) -> None:
        self.factoring, structure, hidden = factoring, factoring.structure, factoring.hidden
        self.n_states, n = structure.volume(hidden), len(structure.sizes)
        self.moves: list[int] = []
        self.scores: list[int] = []
        self._places: list[tuple[Ints, Ints]] = []
        for number, term in enumerate(factoring.terms):
            is_move = term.kind == "table" and term.node in hidden
            (self.moves if is_move else self.scores).append(number)
            factor = structure.factors[number]
            strides = dict(zip(factor.scope, factor.strides, strict=True))
            earlier = structure.places([n + v for v in hidden], strides)
            self._places.append((earlier + term.start * is_move, structure.places(hidden, strides)))

    def present(self, number: int) -> Ints:
        """Where in a factor each state lies."""
        return self._places[number][1]

    def cells(self, number: int, sources: Ints, targets: Ints) -> Ints:
        """Where among the tables a move's probability lies, for each pair of states."""
        earlier, present = self._places[number]
        return earlier[sources] + present[targets]

    def logs(self) -> tuple[Floats, Floats]:
        """Of the start and the transitions."""
        structure, states = self.factoring.structure, np.arange(self.n_states)
        static = structure.strides(list(structure.static))
        kept = structure.places(self.factoring.hidden, static)
        start, moves = np.zeros(len(states)), np.where(kept[:, None] == kept, 0.0, -np.inf)
        for number in self.moves:
            if structure.factors[number].first:
                start += self.factoring.constants[self.cells(number, states[:1], states)]
            if structure.factors[number].later:
                moves += self.factoring.constants[self.cells(number, states[:, None], states)]
        return start, moves


def obstacle(factoring: Factoring) -> int | None:
    """A variable, if any, that keeps the hidden ones from being a plain chain with emissions."""
    n = len(factoring.structure.sizes)
    for term, factor in zip(factoring.terms, factoring.structure.factors, strict=True):
        if term.kind == "table" and term.node in factoring.hidden:
            if term.seen:
                return term.node
        elif any(variable >= n for variable in factor.scope):
            return term.node
    return None


class _Scorer:
    """Its frames are step numbers, which the trellis hands over in consecutive runs."""

    score_table = None

    def __init__(self, chain: Chain) -> None:
        self._chain, self._factoring = chain, chain.factoring
        self.breadth = chain.n_states + Stretch(chain.factoring, 0, 0).breadth
        self.cost = 4.0 * chain.n_states * len(chain.scores)
        self._parts = {f: np.unique(chain.present(f), return_inverse=True) for f in chain.scores}

    def score_rows(self, frames: Ints, space: Workspace) -> Floats:
        count, lo, hi = self._chain.n_states, int(frames[0]), int(frames[-1]) + 1
        rows = space.get("scores", count * row_stride(hi - lo))
        table = rows[: count * row_stride(hi - lo)].reshape(count, -1)[:, : hi - lo]
        table[:] = 0
        values, offsets, _ = self._factoring.block(lo, hi)
        for number, (places, of_state) in self._parts.items():
            term = self._factoring.terms[number]
            if (self._factoring.evidence.codes[term.node, lo:hi] >= 0).any():
                own = values[places[:, None] + offsets[:, number]]
                own[:, ~self._factoring.applies(number, lo, hi)] = 0
                table += own[of_state]
        return rows

    def shares(self, lo: int, hi: int, weights: Floats, factors: list[int]) -> Floats:
        factoring = self._factoring
        shares = np.zeros(factoring.n_constants + (hi - lo) * factoring.breadth)
        offsets = factoring.offsets(lo, hi)
        for number in filter(self._parts.__contains__, factors):
            places, of_state = self._parts[number]
            own = weights
            if not np.array_equal(of_state, np.arange(len(of_state))):
                own = weights @ (of_state[:, None] == np.arange(len(places))).astype(np.float64)
            cells, term = offsets[:, number, None] + places, factoring.terms[number]
            if term.kind == "table":
                own = own * factoring.applies(number, lo, hi)[:, None]
                counts = np.bincount(cells.ravel() - term.start, own.ravel(), term.size)
                shares[term.start : term.start + term.size] = counts
            else:
                shares[cells] = own
        return shares


class Flat:
    def __init__(self, chain: Chain, start: Floats, moves: Floats) -> None:
        self._chain, self._scorer = chain, _Scorer(chain)
        graph = chain_graph(np.exp(start), np.exp(moves), None, 0)
        self._trellis = Trellis(graph, self._scorer, graph.topology.own_rows)

    @staticmethod
    def where_faster(factoring: Factoring, plan: Plan) -> "Flat | None":
        count, n_steps = factoring.structure.volume(factoring.hidden), len(factoring.evidence)
        if count > MOST_STATES or obstacle(factoring) is not None:
            return None
        n_factors = len(factoring.terms)
        setup = _SETUP_CYCLES + count**2 * (20 * n_factors + 100)
        if setup + n_steps * (count**2 / 6 + 1.5 * count * n_factors) > n_steps * plan.cycles:
            return None
        chain = Chain(factoring)
        start, moves = chain.logs()
        # A product of several small probabilities may not fit a float.
        if any(logs[logs > -np.inf].min() < _LEAST_LOG for logs in (start, moves)):
            return None
        return Flat(chain, start, moves)

    def log_likelihoods(self, bounds: Ints) -> Floats:
        with parallel.threads(1):
            return self._trellis.log_likelihoods(_batch(bounds))

    def smooth(self, bounds: Ints, gatherer: Gatherer) -> float:
        """Hand over the posteriors of the sequences within `bounds`, and return their total log."""
        chain, factoring, origin = self._chain, self._chain.factoring, int(bounds[0])

        def collect(frames: Ints, weights: Floats, *_: Any) -> float:
            lo, hi = int(frames[0]), int(frames[-1]) + 1
            shares = self._scorer.shares(lo, hi, weights, gatherer.factors)
            gatherer.add(lo - origin, hi - origin, shares)
            return 0.0

        with parallel.threads(1):
            total, counts, _ = self._trellis.expectations(_batch(bounds), collect, 0)
        if moves := [number for number in chain.moves if number in gatherer.factors]:
            topology, states = self._trellis.topology, np.arange(chain.n_states)
            shares = np.zeros(factoring.n_constants)
            for number in moves:
                if factoring.structure.factors[number].first:
                    np.add.at(shares, chain.cells(number, states[:1], states), counts[states])
                if factoring.structure.factors[number].later:
                    cells = chain.cells(number, topology.sources, topology.targets)
                    np.add.at(shares, cells, counts[topology.arc_part])
            gatherer.add(0, 0, shares)
        return total


def _batch(bounds: Ints) -> Batch:
    return Batch(np.arange(bounds[0], bounds[-1]), bounds - bounds[0])
