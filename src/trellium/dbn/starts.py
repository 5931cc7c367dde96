"""Random parameters for EM to start from. What is impossible in the network stays so."""

from typing import Any

import numpy as np

from trellium.compute.arrays import Floats, Workspace
from trellium.dbn.evidence import MISSING, Evidence
from trellium.dbn.network import Network
from trellium.dbn.nodes import Conditional, previous
from trellium.emissions import Emissions, Mixture
from trellium.emissions.clustering import kmeans
from trellium.hmm.guesses import points_of
from trellium.training import NO_RULES

_MOST_FRAMES = 5000
_MOST_WEIGHTS = 1 << 22


def fresh_start(
    network: Network, evidence: Evidence, learned: list[int], rng: np.random.Generator
) -> Network:
    nodes, persistence = list(network.nodes), rng.choice([0.0, 3.0, 10.0], p=[0.2, 0.4, 0.4])
    for v in learned:
        node, fresh = nodes[v], []
        for conditional in node.conditionals:
            own = conditional.distribution
            if node.values:
                own = _table(node.name, conditional, persistence, rng)
            else:
                seen = np.flatnonzero(evidence.codes[v] != MISSING)
                count = min(len(seen), _MOST_FRAMES, _MOST_WEIGHTS // own.breadth + 1)
                own = _emissions(own, evidence.frames[v][rng.choice(seen, count, False)], rng)
            fresh.append(conditional._replace(distribution=own))
        nodes[v] = node.with_conditionals(fresh)
    return network.with_nodes(nodes)


def _table(
    name: str, conditional: Conditional, persistence: float, rng: np.random.Generator
) -> Floats:
    """Most hidden variables tend to keep their value, so most starts suppose that they do."""
    shape = conditional.distribution.shape
    table: Floats = rng.exponential(size=shape) + 0.05
    if previous(name) in conditional.parents:
        grid = np.indices(shape, sparse=True)
        table += persistence * (grid[conditional.parents.index(previous(name))] == grid[-1])
    table *= conditional.distribution > 0
    table /= table.sum(axis=-1, keepdims=True)
    return table


def _emissions(emissions: Emissions, frames: Any, rng: np.random.Generator) -> Emissions:
    """Fit each distribution to a cluster of the frames, and a little to all of them."""
    if isinstance(emissions, Mixture):
        even = np.full(emissions.weights.shape, 1 / emissions.n_components)
        return emissions.with_parts(even, _emissions(emissions.components, frames, rng))
    count = emissions.n_distributions
    labels = kmeans(points_of(emissions, frames, count), count, rng, iterations=3)[1]
    weights = (labels[:, None] == rng.permutation(count)) + 0.05 / count
    for _ in range(2):  # moments are exact only about a nearby mean
        sums = emissions.add_statistics(frames, weights, Workspace(), None)
        emissions = emissions.maximised(sums, frames, NO_RULES)
    return emissions
