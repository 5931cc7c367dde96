"""A model's parameters as named blocks, each with coordinates that are free of constraints."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from trellium.compute.arrays import Array, Floats
from trellium.compute.semirings import quiet_log
from trellium.emissions import Categorical, Emissions, Gaussian, Independent, Mixture
from trellium.emissions.base import BuiltIn
from trellium.errors import ModelError
from trellium.regimes.regression import Regression
from trellium.regimes.switching import Switching
from trellium.regimes.transitions import Logistic

Link = Literal["real", "positive", "chance", "shares", "matrix", "odds"]
_LINKS: dict[str, dict[str, Link]] = {
    "gaussian": {"means": "real", "variances": "positive"},
    "student-t": {"locations": "real", "scales": "positive", "degrees": "positive"},
    "gamma": {"means": "positive", "shapes": "positive"},
    "poisson": {"rates": "positive"},
    "negative-binomial": {"means": "positive", "sizes": "positive"},
    "bernoulli": {"probabilities": "chance"},
    "multinomial": {"probabilities": "shares"},
    "categorical": {"probabilities": "shares"},
    "regression": {
        "intercepts": "real",
        "slopes": "real",
        "autoregression": "real",
        "variances": "positive",
    },
}


@dataclass(frozen=True, eq=False)
class Block:
    """`axes` names the places along each axis of `values`."""

    name: str
    values: Floats
    link: Link
    axes: list[Sequence[str]]

    @property
    def free(self) -> Array:
        """Which cells have a coordinate. The largest of a row of shares takes up the slack."""
        values = self.values
        match self.link:
            case "positive":
                return values > 0
            case "chance":
                return (values > 0) & (values < 1)
            case "shares":
                largest = values.argmax(axis=-1)[..., None] == np.arange(values.shape[-1])
                return np.asarray((values > 0) & ~largest)
            case "matrix":
                return np.broadcast_to(np.tri(values.shape[-1], dtype=bool), values.shape)
            case "odds":
                stays = np.eye(len(values), dtype=bool).reshape(
                    values.shape[:2] + (1,) * (values.ndim - 2)
                )
                return np.broadcast_to(~stays, values.shape)
        return np.ones(values.shape, bool)

    @property
    def logarithmic(self) -> Array:
        """Which coordinates are logarithms or logits, so that a limit lies at their infinity."""
        if self.link == "matrix":
            return np.broadcast_to(np.eye(self.values.shape[-1], dtype=bool), self.values.shape)[
                self.free
            ]
        return np.full(self.free.sum(), self.link not in ("real", "odds"))

    def moved(self, steps: Floats) -> Floats:
        """The values after a step in each coordinate."""
        if not steps.any():
            return self.values
        values, change = self.values, np.zeros(self.values.shape)
        change[self.free] = steps
        match self.link:
            case "positive":
                values = values * np.exp(change)
            case "chance":
                values = 1 / (1 + np.exp(quiet_log(1 - values) - quiet_log(values) - change))
            case "shares":
                values = values * np.exp(change)
                values /= values.sum(axis=-1, keepdims=True)
            case "matrix":
                diagonal = np.eye(values.shape[-1], dtype=bool)
                root = np.linalg.cholesky(values) @ np.where(diagonal, np.exp(change / 2), change)
                values = root @ root.mT
            case _:
                values = values + change
        return values


Rebuild = Callable[[Iterator[Floats]], Any]
"""Takes as many arrays as there were blocks, in their order."""


def model_blocks(
    model: Switching,
    states: list[str],
    columns: list[str],
    covariates: list[str],
    drivers: list[str],
) -> tuple[list[Block], Rebuild]:
    blocks, moves = [], model.transitions
    targets = [f"to {name}" for name in states]
    if model.start is not None:
        blocks.append(Block("start", model.start, "shares", [states]))
    if isinstance(moves, Logistic):
        blocks += [
            Block("transition intercepts", moves.intercepts, "odds", [states, targets]),
            Block("transition slopes", moves.slopes, "odds", [states, targets, drivers]),
        ]
    else:
        blocks.append(Block("transitions", moves, "shares", [states, targets]))
    emitted, rebuild_emissions = emission_blocks(model.emissions, states, columns, covariates)

    def rebuild(arrays: Iterator[Floats]) -> Switching:
        start = None if model.start is None else next(arrays)
        first = next(arrays)
        own = Logistic(first, next(arrays), moves.typical) if isinstance(moves, Logistic) else first
        return Switching(start, own, rebuild_emissions(arrays))

    return blocks + emitted, rebuild


def emission_blocks(
    emissions: Emissions, states: list[str], columns: list[str], covariates: list[str]
) -> tuple[list[Block], Rebuild]:
    if isinstance(emissions, Independent):
        blocks, builders, first = [], [], 0
        for part in emissions.parts:
            own, first = columns[first : first + part.n_columns], first + part.n_columns
            found, builder = emission_blocks(part, states, own, covariates)
            blocks += [replace(block, name=f"{block.name} of {', '.join(own)}") for block in found]
            builders.append(builder)
        return blocks, lambda arrays: Independent([build(arrays) for build in builders])
    if isinstance(emissions, Mixture):
        numbers = [f"#{part + 1}" for part in range(emissions.n_components)]
        parts = [f"{state} {number}" for state in states for number in numbers]
        blocks, inner = emission_blocks(emissions.components, parts, columns, covariates)
        weights = Block("weights", emissions.weights, "shares", [states, numbers])
        return [weights, *blocks], lambda arrays: Mixture(next(arrays), inner(arrays))
    if not isinstance(emissions, BuiltIn | Regression) or emissions.kind not in _LINKS:
        raise ModelError(f"{type(emissions).__name__} emissions have no standard errors")
    links = {n: link for n, link in _LINKS[emissions.kind].items() if getattr(emissions, n).size}
    blocks = [_block(emissions, n, link, states, columns, covariates) for n, link in links.items()]
    return blocks, lambda arrays: emissions.replace(**dict(zip(links, arrays, strict=False)))


def _block(
    emissions: Any,
    name: str,
    link: Link,
    states: list[str],
    columns: list[str],
    covariates: list[str],
) -> Block:
    values = getattr(emissions, name)
    first: list[Sequence[str]] = [states if len(values) == len(states) else ["all"]]
    if isinstance(emissions, Categorical):
        return Block(
            name,
            values,
            link,
            [*first, list(map(str, emissions.symbols or range(emissions.n_symbols)))],
        )
    if name == "slopes":
        return Block(name, values, link, [*first, columns, [f"on {each}" for each in covariates]])
    if name == "autoregression":
        lags = [f"lag {lag + 1}" for lag in range(values.shape[1])]
        sources = [f"on {each}" if len(columns) > 1 else "" for each in columns]
        return Block(name, values, link, [*first, lags, columns, sources])
    is_tied = isinstance(emissions, Gaussian) and emissions.covariance == "tied"
    if name == "variances" and values.ndim == 3:
        groups = (
            first[0] if len(first[0]) == len(values) else [f"group {n}" for n in range(len(values))]
        )
        return Block(name, values, "matrix", [groups, columns, columns])
    if name == "variances" and is_tied:
        return Block(name, values, "matrix", [columns, columns])
    return Block(name, values, link, [*first, columns][: values.ndim])
