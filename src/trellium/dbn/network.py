"""Nodes joined into a checked network: what inference and training pass around."""

import graphlib
from collections.abc import Iterable, Sequence
from typing import Self

from trellium.dbn.nodes import Conditional, Node, split
from trellium.errors import DataError, ModelError
from trellium.hmm.checks import abridged


class Network:
    def __init__(self, nodes: Iterable[Node]) -> None:
        given = list(nodes) if isinstance(nodes, Iterable) else []
        if not given or not all(isinstance(node, Node) for node in given):
            raise ModelError("expected a list of Discrete, Deterministic or Continuous nodes")
        self._numbers: dict[str, int] = {}
        for number, node in enumerate(given):
            if self._numbers.setdefault(node.name, number) != number:
                raise ModelError(f"{node.name}: two variables have this name")
        by_name = {node.name: node for node in given}
        for node in given:
            _check_parents(node, by_name)
        self._orders = [[self._numbers[n] for n in _ordered(given, at)] for at in (False, True)]
        values = {node.name: node.values for node in given}
        self.nodes = tuple(node.checked(values) for node in given)
        self.sizes = tuple(len(node.values) for node in given)
        """0 for a continuous variable."""

    def __getitem__(self, name: str) -> Node:
        return self.nodes[self.number(name)]

    def number(self, name: str) -> int:
        if name not in self._numbers:
            known = abridged(list(self._numbers), 20)
            raise DataError(f"the network has no variable {name!r}. Its variables are {known}.")
        return self._numbers[name]

    def order(self, first: bool) -> list[int]:
        """The variables of a first or a later slice, parents before children."""
        return self._orders[first]

    def parents_of(self, conditional: Conditional) -> list[tuple[int, bool]]:
        """The number of each parent, and whether it is in the slice before."""
        return [(self._numbers[name], earlier) for name, earlier in map(split, conditional.parents)]

    def inner_variables(self) -> list[int]:
        """Those that something else depends on: parents, and the static ones."""
        conditionals = [each for node in self.nodes for each in node.conditionals]
        parents = {v for each in conditionals for v, _ in self.parents_of(each)}
        return [v for v, node in enumerate(self.nodes) if v in parents or node.static]

    def with_nodes(self, nodes: Sequence[Node]) -> Self:
        """The same wiring with other parameters, which are not checked again."""
        network = object.__new__(type(self))
        vars(network).update(vars(self), nodes=tuple(nodes))
        return network


def _check_parents(node: Node, nodes: dict[str, Node]) -> None:
    for conditional in node.conditionals:
        for parent in conditional.parents:
            name, earlier = split(str(parent))
            if not isinstance(parent, str) or name not in nodes:
                fault = f"is not among the variables {abridged(list(nodes), 20)}"
            elif conditional.parents.count(parent) > 1:
                fault = "is listed twice"
            elif not nodes[name].values:
                fault = "is continuous, and only discrete variables can have children"
            elif earlier and nodes[name].static:
                fault = f"is static, so it has no earlier value. Write {name!r}."
            elif earlier and conditional is node.first:
                fault = "does not exist at the first step"
            elif node.static and not nodes[name].static:
                fault = "changes, so a static variable cannot depend on it"
            else:
                continue
            raise ModelError(f"{node.name}: its parent {parent!r} {fault}")


def _ordered(nodes: list[Node], first: bool) -> list[str]:
    within = {node.name: [p for p in node.at(first).parents if not split(p)[1]] for node in nodes}
    try:
        return list(graphlib.TopologicalSorter(within).static_order())
    except graphlib.CycleError as error:
        cycle, when = error.args[1], "at the first step" if first else "after the first step"
        raise ModelError(
            f"{cycle[0]}: is on a cycle within the slice {when}: {' -> '.join(cycle)}. "
            "Take one of these parents from the slice before."
        ) from None
