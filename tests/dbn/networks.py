"""Random networks, and their answers by listing every assignment."""

from itertools import product

import numpy as np
from scipy import special, stats

from trellium.dbn import DBN, Continuous, Discrete, previous
from trellium.emissions import Gaussian


def random_table(rng, shape, zeros=0.0):
    table = (rng.random(shape) + 0.05) * (rng.random(shape) >= zeros)
    table[..., 0] += table.sum(axis=-1) == 0
    return table / table.sum(axis=-1, keepdims=True)


def random_network(rng, count, *, sizes=(2, 3), zeros=0.0, static=False, measured=False):
    """Any wiring: arcs within and between slices, and other parents at the first step."""
    size = {f"v{k}x": int(rng.choice(sizes)) for k in range(count)}
    changing, fixed = list(size), ["s"] * static
    size["s"] = 2

    def some(names, most):
        return [str(name) for name in rng.permutation(names)[: rng.integers(most + 1)]]

    def table(name, parents):
        shape = [size[parent.removesuffix("[t-1]")] for parent in [*parents, name]]
        return random_table(rng, shape, zeros)

    nodes = [Discrete(name, 2, table(name, []), static=True) for name in fixed]
    for k, name in enumerate(changing):
        parents = some(changing[:k] + fixed, 2) + list(map(previous, some(changing, 2)))
        first = {}
        if any(parent.endswith("]") for parent in parents) or rng.random() < 0.3:
            own = some(changing[:k] + fixed, 2)
            first = {"first": table(name, own), "first_parents": own}
        nodes.append(Discrete(name, size[name], table(name, parents), parents, **first))
    if measured:
        parents = some(changing + fixed, 2)
        n = int(np.prod([size[parent] for parent in parents]))
        nodes.append(Continuous("y", Gaussian(rng.normal(size=n), rng.random(n) + 0.5), parents))
    return DBN([nodes[k] for k in rng.permutation(len(nodes))])


def with_gaps(rng, drawn):
    """Each variable is hidden, seen throughout, or seen now and then."""
    evidence = {}
    for name, values in drawn.items():
        share = rng.choice([0, 0, 0.5, 1])
        evidence[name] = [value if rng.random() < share else None for value in values.tolist()]
    return evidence


def lattice(rng, count, parents_of):
    """Binary variables with these earlier parents, and a noisy sensor each."""
    names, nodes = [f"x{k}_" for k in range(count)], []
    for k, name in enumerate(names):
        parents = [previous(names[p]) for p in parents_of(k)]
        table = random_table(rng, [2] * (len(parents) + 1))
        nodes.append(Discrete(name, 2, table, parents, first=random_table(rng, [2])))
        nodes.append(Discrete(f"y{k}_", 2, random_table(rng, [2, 2]), name))
    return DBN(nodes)


def sensors(drawn):
    return {name: values for name, values in drawn.items() if name.startswith("y")}


class Enumeration:
    """`values[name][t]` and `logs` have an entry for every assignment that fits the evidence."""

    def __init__(self, model, evidence, length):
        discrete = [node for node in model.nodes if node.values]
        cells = [(node, t) for node in discrete for t in range(1 if node.static else length)]
        grid = np.array(list(product(*(self._choices(n, t, evidence) for n, t in cells)))).T
        self.values = {node.name: [] for node in discrete}
        for (node, _), column in zip(cells, grid, strict=True):
            self.values[node.name] += [column] * (length if node.static else 1)
        self.logs, self.model = np.zeros(grid.shape[1]), model
        for node in model.nodes:
            for t in range(1 if node.static else length):
                own, rows = node.at(t == 0).distribution, self.parents(node, t)
                if node.values:
                    with np.errstate(divide="ignore"):
                        self.logs += np.log(own[(*rows, self.values[node.name][t])])
                elif (seen := evidence[node.name][t]) is not None:
                    shape = [len(model[parent].values) for parent in node.parents]
                    k = np.ravel_multi_index(rows, shape) if rows else 0
                    self.logs += stats.norm.logpdf(
                        seen, own.means[k, 0], own.variances[k, 0] ** 0.5
                    )
        self.total = special.logsumexp(self.logs)
        self.weights = np.exp(self.logs - self.total)

    @staticmethod
    def _choices(node, t, evidence):
        given = evidence[node.name] if node.static else evidence[node.name][t : t + 1]
        return [k for k in node.values if all(seen in (None, k) for seen in given)]

    def parents(self, node, t):
        names = node.at(t == 0).parents
        return [self.values[p.removesuffix("[t-1]")][t - p.endswith("]")] for p in names]

    def marginals(self, name):
        size = len(self.model[name].values)
        return np.array([np.bincount(own, self.weights, size) for own in self.values[name]])
