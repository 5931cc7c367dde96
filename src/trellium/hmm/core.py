"""A chain joined to its emissions, working on encoded batches: what training passes around."""

import math
from typing import Any

import numpy as np

from trellium.compute.arrays import Ints
from trellium.emissions.base import Emissions
from trellium.engine.batch import Batch
from trellium.engine.trellis.graph import Graph
from trellium.engine.trellis.trellis import Expectations, Trellis
from trellium.hmm import chain
from trellium.hmm.evidence import Labelled, Tied, labelled
from trellium.training import Rules


class Core:
    __slots__ = ("emissions", "graph", "trellis", "tying")

    def __init__(self, graph: Graph, emissions: Emissions, tying: Ints | None) -> None:
        self.graph, self.emissions, self.tying = graph, emissions, tying
        rows = graph.topology.own_rows
        if tying is not None:
            rows = np.concatenate([tying, rows[len(tying) :]])
        self.trellis = Trellis(graph, emissions, rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return Core, (self.graph, self.emissions, self.tying)

    def given(self, batch: Batch, labels: Ints | None) -> tuple[Trellis, Batch]:
        """The trellis and batch that take `labels` into account."""
        if labels is None:
            return self.trellis, batch
        scorer = Labelled(self.emissions, self.tying)
        return Trellis(self.graph, scorer, self.graph.topology.own_rows), labelled(batch, labels)

    def expectations(self, batch: Batch, labels: Ints | None = None) -> Expectations:
        """The E-step. With labels, the log-likelihood is that of the data and labels together."""
        trellis, batch = self.given(batch, labels)
        collector: Any = trellis.scorer
        if labels is None and self.tying is not None:
            collector = Tied(self.emissions, self.tying)
        return trellis.expectations(batch, collector.add_statistics, self.emissions.statistics_size)

    def best_path_expectations(self, batch: Batch, labels: Ints | None = None) -> Expectations:
        """The E-step of Viterbi training: counts along the best paths, and their score."""
        trellis, given = self.given(batch, labels)
        path, totals = trellis.viterbi(given)
        return self.expectations(batch, path)._replace(log_likelihood=math.fsum(totals))

    def maximised(self, expected: Expectations, frames: Any, rules: Rules) -> "Core":
        """The M-step. `frames` are those of the batch that gave `expected`."""
        emissions = self.emissions
        if expected.statistics is not None and "emissions" not in rules.frozen:
            emissions = emissions.maximised(expected.statistics, frames, rules)
        return Core(chain.maximised(self.graph, expected.counts, rules), emissions, self.tying)

    def parameter_counts(self) -> dict[str, int]:
        return chain.parameter_counts(self.graph) | self.emissions.parameter_counts()
