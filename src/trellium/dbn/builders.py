"""Networks of several hidden chains."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from trellium.dbn.model import DBN
from trellium.dbn.nodes import Continuous, Discrete, Node, previous
from trellium.emissions import Categorical, Emissions
from trellium.emissions.checks import parameter
from trellium.errors import ModelError
from trellium.hmm.checks import checked_names


def factorial(
    starts: Sequence[ArrayLike],
    transitions: Sequence[ArrayLike],
    emissions: Emissions,
    *,
    chains: Iterable[str] | None = None,
    observation: str = "observation",
) -> DBN:
    """Chains that move independently, and together cause one observation.

    `emissions` has a distribution for each joint state, the last chain changing fastest. The
    chains are named chain1, chain2, ... unless `chains` names them.
    """
    names = _names("chains", chains, "chain", len(starts))
    nodes = _chains(names, starts, transitions, [[name] for name in names])
    return DBN([*nodes, _observed(observation, emissions, names)])


def coupled(
    starts: Sequence[ArrayLike],
    transitions: Sequence[ArrayLike],
    emissions: Sequence[Emissions],
    *,
    neighbours: Sequence[Sequence[int]] | None = None,
    chains: Iterable[str] | None = None,
    observations: Iterable[str] | None = None,
) -> DBN:
    """Chains that each have an observation, and whose moves depend on each other's last state.

    `transitions[c]` has an axis for each chain numbered in `neighbours[c]`, by default all of
    them, and a last one for chain c's next state.
    """
    count = len(starts)
    names = _names("chains", chains, "chain", count)
    lists = [range(count)] * count if neighbours is None else neighbours
    if len(lists) != count or any(k not in range(count) for own in lists for k in own):
        raise ModelError(f"neighbours: expected {count} lists of numbers from 0 to {count - 1}")
    if len(emissions) != count:
        raise ModelError(
            f"emissions: found {len(emissions)}, expected one for each of {count} chains"
        )
    nodes = _chains(names, starts, transitions, [[names[k] for k in own] for own in lists])
    seen = _names("observations", observations, "observation", count)
    return DBN([*nodes, *map(_observed, seen, emissions, [[name] for name in names])])


def _names(what: str, given: Iterable[str] | None, stem: str, count: int) -> list[str]:
    return list(checked_names(what, given, count) or (f"{stem}{k + 1}" for k in range(count)))


def _chains(
    names: list[str],
    starts: Sequence[ArrayLike],
    transitions: Sequence[ArrayLike],
    parents: list[list[str]],
) -> list[Node]:
    if len(transitions) != len(names) or not names:
        raise ModelError(f"found {len(names)} starts and {len(transitions)} tables of transitions")
    return [
        Discrete(name, len(parameter(name, start, 1)), table, map(previous, own), first=start)
        for name, start, table, own in zip(names, starts, transitions, parents, strict=True)
    ]


def _observed(name: str, emissions: Emissions, parents: list[str]) -> Node:
    if isinstance(emissions, Categorical) and emissions.unknown is None:
        table = np.asarray(emissions.probabilities)
        return Discrete(name, emissions.symbols or emissions.n_symbols, table, parents)
    return Continuous(name, emissions, parents)
