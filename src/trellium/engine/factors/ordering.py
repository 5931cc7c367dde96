"""Choose how to cross a slice: the order in which to sum variables out, and what to do at once.

One message moves through the slice. Factors are multiplied into it, and a variable is summed
out when no factor is left that needs it. Sets of variables are bit masks here.
"""

import heapq
from collections.abc import Callable, Iterable
from typing import NamedTuple

from trellium.engine.factors.structure import Structure

WIDTH = 16
"""How many values of the variables that an operation leaves alone are worked on together."""
FEWEST_LANES = 4
_MOST_CANDIDATES = 60_000
_ROW_CYCLES = 6
CACHED_VALUES = 1 << 16
"""Two results of this size stay in the second-level cache."""


class Operation(NamedTuple):
    """after = the sum, over what `before` has and `after` lacks, of before * factors."""

    before: int
    after: int
    touched: int
    factors: tuple[int, ...]


def mask_of(variables: Iterable[int]) -> int:
    return sum(1 << variable for variable in set(variables))


def members(mask: int) -> list[int]:
    return [variable for variable in range(mask.bit_length()) if mask >> variable & 1]


def volumes(structure: Structure) -> Callable[[int], int]:
    """Return a quick function from a set of variables to their number of joint values."""
    by_size: dict[int, int] = {}
    for variable in range(2 * len(structure.sizes)):
        size = structure.size(variable)
        by_size[size] = by_size.get(size, 0) | 1 << variable
    groups = list(by_size.items())

    def volume(mask: int) -> int:
        total = 1
        for size, group in groups:
            total *= size ** (mask & group).bit_count()
        return total

    return volume


def crossing(structure: Structure, first: bool, inside: bool) -> tuple[list[Operation], int]:
    """The operations of a first or a later slice, and roughly their cost in processor cycles."""
    n, volume = len(structure.sizes), volumes(structure)
    scopes = {
        number: mask_of(factor.scope)
        for number, factor in enumerate(structure.factors)
        if (factor.first if first else factor.later)
    }
    interface = structure.interface
    entering = 0 if first else mask_of(v if v in structure.static else n + v for v in interface)
    neighbours: dict[int, int] = {}
    for scope in [*scopes.values(), *(1 << v for v in members(entering))]:
        for variable in members(scope & ~mask_of(interface)):
            neighbours[variable] = neighbours.get(variable, 0) | scope
    order = _elimination_order(entering, neighbours, volume)
    return _grouped(_moves(entering, scopes, order, volume), volume, inside)


def _elimination_order(
    entering: int, neighbours: dict[int, int], volume: Callable[[int], int]
) -> tuple[int, ...]:
    """A beam search for the least total size of the message, wider where more is at stake."""
    affordable = _MOST_CANDIDATES // (1 + len(neighbours) ** 2)
    width = max(1, min(affordable, 3 + volume(entering) // 2048))
    beam: list[tuple[int, int, int, int, tuple[int, ...]]] = [(0, 0, 0, entering, ())]
    for _ in neighbours:
        best: dict[int, tuple[int, int, int, int, tuple[int, ...]]] = {}
        for _, cost, gone, live, order in beam:
            for variable, near in neighbours.items():
                now_gone = gone | 1 << variable
                # The beam is sorted, so the first way to reach a set is nearly always the best.
                if now_gone != gone and now_gone not in best:
                    now_live = (live | near) & ~now_gone
                    size = volume(now_live)
                    merit = cost + 4 * size  # a wide message stays wide for a while
                    best[now_gone] = merit, cost + size, now_gone, now_live, (*order, variable)
        beam = sorted(heapq.nsmallest(width, best.values()), key=lambda entry: entry[1])
    return beam[0][4]


def _moves(
    live: int, scopes: dict[int, int], order: tuple[int, ...], volume: Callable[[int], int]
) -> list[Operation]:
    """The smallest operations: one sum, or one factor with all others that then come free."""
    waiting, moves = dict(scopes), []

    def widen(scope: int) -> None:
        nonlocal live
        ready = tuple(f for f, own in waiting.items() if not own & ~(live | scope))
        touched = 0
        for factor in ready:
            touched |= waiting.pop(factor)
        moves.append(Operation(live, live | scope, touched, ready))
        live |= scope

    widen(0)
    for variable in order:
        while needing := [scope for scope in waiting.values() if scope >> variable & 1]:
            widen(min(needing, key=lambda scope: volume(scope & ~live)))
        moves.append(Operation(live, live & ~(1 << variable), 1 << variable, ()))
        live = moves[-1].after
    while waiting:
        widen(next(iter(waiting.values())))
    return moves


def _grouped(
    moves: list[Operation], volume: Callable[[int], int], inside: bool
) -> tuple[list[Operation], int]:
    """Join runs of moves, trading arithmetic against passes over memory."""
    cheapest: list[tuple[int, list[Operation]]] = [(0, [])]
    for stop in range(1, len(moves) + 1):
        after, touched, options = moves[stop - 1].after, 0, []
        factors: tuple[int, ...] = ()
        for start in reversed(range(stop)):
            move = moves[start]
            touched, factors = touched | move.touched, move.factors + factors
            if touched & ~(move.before | after):  # a variable may not come and go in one operation
                break
            joined = Operation(move.before, after, touched, factors)
            options.append((cheapest[start][0] + _cycles(joined, volume, inside), start, joined))
            if volume(touched) > min(options)[0]:
                break
        cost, start, joined = min(options)
        cheapest.append((cost, [*cheapest[start][1], joined]))
    return cheapest[-1][1], cheapest[-1][0]


def _cycles(operation: Operation, volume: Callable[[int], int], inside: bool) -> int:
    before, after, touched, factors = operation
    summed, fresh, idle = (
        volume(before & ~after),
        volume(after & ~before),
        volume(before & ~touched),
    )
    weights = volume(touched)
    if idle < FEWEST_LANES:
        per_control = idle * (summed * fresh + summed + fresh + 15)
    else:
        per_control = -(-idle // WIDTH) * (summed * fresh + _ROW_CYCLES * (summed + fresh) + 40)
    traffic = (
        sum(size for size in map(volume, (before, after)) if size > 8 * CACHED_VALUES) * inside
    )
    controls = weights // (summed * fresh)
    return controls * per_control + weights * (4 + len(factors)) + traffic + 150
