"""Lay the operations of a slice out as tables of offsets, for the kernels to run."""

import functools
from typing import NamedTuple

import numpy as np

from trellium.compute.arrays import Ints, round_up
from trellium.compute.simd import LANES
from trellium.engine.factors.ordering import (
    CACHED_VALUES,
    FEWEST_LANES,
    WIDTH,
    Operation,
    crossing,
    members,
    volumes,
)
from trellium.engine.factors.stages import Stage, staged
from trellium.engine.factors.structure import Structure

# An operation is a batch of matrix products: for each tile and lane,
#   after[tile + lane + fresh[n]] = sum over s of before[tile + lane + summed[s]] * weights[s, n].
# These name the columns of its row. Where one takes two columns, the first describes `before` and
# the second `after`, so that the backward pass is the same product with the sides exchanged.
COUNT, ROWS, LANE_OFFSETS = 0, 2, 4
N_LANES, TILES, N_TILES, WEIGHTS, N_WEIGHTS, LINKS, N_LINKS, AXES, N_AXES = range(6, 15)
N_ROUNDS, STAGE_START, STAGE_STOP = range(15, 18)
_SPACED_FROM = 512

Strides = dict[int, int]
"""By variable, from the one that changes fastest."""


class Program(NamedTuple):
    operations: Ints
    """A row each. Those of a first slice come before those of a later one."""
    table: Ints
    """The lists that the rows point to. The first is that of the rows in a scratch tile."""
    n_first: int
    message: int
    """The number of joint values of the interface."""
    interface_sizes: Ints


class Plan:
    """The cost of a structure is known from its plan, before anything large is made.

    With `inside`, every result within a slice exists in full, as posteriors there need.
    """

    def __init__(self, structure: Structure, inside: bool) -> None:
        self.structure, volume = structure, volumes(structure)
        (first, first_cycles), (later, cycles) = (
            crossing(structure, is_first, inside) for is_first in (True, False)
        )
        operations = first + later
        self.cycles, self.n_first = max(cycles, first_cycles), len(first)
        self.message = structure.volume(structure.interface)
        self.widest = max(volume(each.after) for each in operations)
        self._slices = [
            [Stage([each], []) for each in own]
            if inside or self.widest <= CACHED_VALUES
            else staged(own, volume)
            for own in (first, later)
        ]
        self.extents: list[int] = []
        """The room that each operation's result needs."""
        self.buffers: list[int] = []
        """Which of four buffers can hold it: two between stages, and two within one."""
        for stages in self._slices:
            for number, (own, rounds) in enumerate(stages):
                sizes = [volume(each.after) // structure.volume(rounds) for each in own[:-1]]
                sizes.append(volume(own[-1].after))
                self.extents += [size + size * 3 * WIDTH // _SPACED_FROM for size in sizes]
                self.buffers += [2 + k % 2 for k in range(len(own) - 1)] + [number % 2]
        self.weights = [round_up(volume(each.touched), LANES) for each in operations]
        self.tile = WIDTH * max(
            volume(each.before & ~each.after) + volume(each.after & ~each.before)
            for each in operations
        )
        self.table_size = sum(
            weights * len(each.factors) + 3 * volume(each.before & each.after) // FEWEST_LANES
            for weights, each in zip(self.weights, operations, strict=True)
        )
        n, stages = len(structure.sizes), self._slices[1]
        self._earlier = {v: v if v in structure.static else n + v for v in structure.interface}
        self.layout = _between(stages[-1], stages[0], self._earlier)
        """Of the message between slices."""

    @functools.cached_property
    def program(self) -> Program:
        structure, table = self.structure, _Table()
        rows: list[Ints] = []
        table.add(np.arange(0, self.tile, WIDTH))
        entering = structure.strides([self._earlier[v] for v in self.layout])
        for stages, before in zip(self._slices, ({}, entering), strict=True):
            for number, stage in enumerate(stages, 1):
                start = len(rows)
                for at, operation in enumerate(stage.operations, 1):
                    if at < len(stage.operations):
                        after = _within(structure, operation, before, stage, stage.operations[at:])
                    elif number < len(stages):
                        kept = {v: v for v in [*reversed(before), *members(operation.after)]}
                        kept = {v: v for v in kept if operation.after >> v & 1}
                        after = _spaced(structure, _between(stage, stages[number], kept))
                    else:
                        after = structure.strides(self.layout)
                    row = _laid_out(structure, operation, stage.rounds, before, after, table)
                    row[WEIGHTS] = sum(self.weights[: len(rows)])
                    row[STAGE_START], row[STAGE_STOP] = start, start + len(stage.operations)
                    rows.append(row)
                    before = after
        sizes = np.array([structure.size(v) for v in self.layout], np.int64)
        return Program(np.array(rows), table.joined(), self.n_first, self.message, sizes)


@functools.lru_cache(maxsize=16)
def plan_for(structure: Structure, inside: bool = False) -> Plan:
    if inside and (usual := plan_for(structure)).widest <= CACHED_VALUES:
        return usual
    return Plan(structure, inside)


class _Table:
    def __init__(self) -> None:
        self._parts: list[Ints] = []
        self._length = 0

    def add(self, part: object, multiple: int = 1) -> int:
        """Append a list, repeating its last item up to a multiple, and return where it starts."""
        items, start = np.asarray(part, np.int64).ravel(), self._length
        self._parts += [items, items[-1:].repeat(-len(items) % multiple)]
        self._length += round_up(len(items), multiple)
        return start

    def joined(self) -> Ints:
        return np.concatenate(self._parts)


def _next_use(operations: list[Operation], variable: int) -> int:
    uses = (at for at, each in enumerate(operations) if each.touched >> variable & 1)
    return next(uses, len(operations))


def _between(writer: Stage, reader: Stage, as_read: dict[int, int]) -> list[int]:
    """A layout in long runs for both stages, ending with variables that both can use as lanes."""

    def depth(v: int) -> tuple[int, ...]:
        unused = _next_use(reader.operations, as_read[v])
        idle = not writer.operations[-1].touched >> v & 1
        return v not in writer.rounds, as_read[v] not in reader.rounds, unused > 0, idle, unused

    return sorted(as_read, key=depth)


def _within(
    structure: Structure, operation: Operation, before: Strides, stage: Stage, rest: list[Operation]
) -> Strides:
    """The order in which one round's result is made."""
    kept = [v for v in reversed(before) if operation.after >> v & 1 and v not in stage.rounds]
    lanes = _lanes(structure, [v for v in kept if not operation.touched >> v & 1])
    fresh = sorted(members(operation.after & ~operation.before), key=lambda v: _next_use(rest, v))
    return _spaced(structure, [v for v in kept if v not in lanes] + fresh + lanes)


def _spaced(structure: Structure, layout: list[int]) -> Strides:
    """Strides with small gaps, without which the rows of a tile would share one cache set."""
    strides, stride = {}, 1
    for variable in reversed(layout):
        if stride >= _SPACED_FROM and stride % (2 * WIDTH) == 0:
            stride += WIDTH
        strides[variable], stride = stride, stride * structure.size(variable)
    return strides


def _lanes(structure: Structure, idle: list[int]) -> list[int]:
    """The innermost idle variables, as many as fill whole vectors well."""
    for count in range(1, len(idle)):
        volume = structure.volume(idle[-count:])
        if volume >= 0.9 * round_up(volume, WIDTH):
            return idle[-count:]
    return idle if structure.volume(idle) >= FEWEST_LANES else []


def _laid_out(
    structure: Structure,
    operation: Operation,
    rounds: list[int],
    before: Strides,
    after: Strides,
    table: _Table,
) -> Ints:
    touched = set(members(operation.touched))
    summed = [v for v in reversed(before) if not operation.after >> v & 1]
    fresh = [v for v in reversed(after) if not operation.before >> v & 1]
    kept = [v for v in reversed(after) if v not in fresh and v not in rounds]
    lanes = _lanes(structure, [v for v in kept if v not in touched])
    outer = [v for v in kept if v not in lanes]
    weighted = [v for v in rounds + outer if v in touched] + summed + fresh
    strides = before, after, structure.strides(weighted)

    row = np.zeros(STAGE_STOP + 1, np.int64)
    for side, own in enumerate((summed, fresh)):
        row[COUNT + side] = structure.volume(own)
        row[ROWS + side] = table.add(structure.places(own, strides[side]))
        row[LANE_OFFSETS + side] = table.add(structure.places(lanes, strides[side]), WIDTH)
    row[[N_ROUNDS, N_TILES, N_LANES]] = list(map(structure.volume, (rounds, outer, lanes)))
    row[TILES] = table.add(np.column_stack([structure.places(rounds + outer, s) for s in strides]))
    links = []
    for number in operation.factors:
        factor = structure.factors[number]
        own_strides = dict(zip(factor.scope, factor.strides, strict=True))
        links.append((number, table.add(structure.places(weighted, own_strides), LANES)))
    row[N_WEIGHTS] = structure.volume(weighted)
    row[LINKS], row[N_LINKS] = table.add(links), len(links)
    axes = [(v, *(each.get(v, 0) for each in strides)) for v in reversed(after)]
    row[AXES], row[N_AXES] = table.add(axes), len(axes)
    return row
