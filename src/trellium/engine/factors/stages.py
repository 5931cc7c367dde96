"""Group operations into stages whose inner results stay in the processor's cache.

Variables that a whole stage carries along unchanged are fixed in turn. Each such round takes a
small part of the message through all of the stage, so only its two ends touch main memory.
"""

from collections.abc import Callable
from typing import NamedTuple

from trellium.engine.factors.ordering import CACHED_VALUES, WIDTH, Operation, members

_MOST_OPERATIONS = 12


class Stage(NamedTuple):
    operations: list[Operation]
    rounds: list[int]
    """The variables that are fixed in turn."""


def staged(operations: list[Operation], volume: Callable[[int], int]) -> list[Stage]:
    cheapest: list[tuple[int, list[Stage]]] = [(0, [])]
    for stop in range(1, len(operations) + 1):
        options = []
        for start in range(max(0, stop - _MOST_OPERATIONS), stop):
            own, around = operations[start:stop], 0
            for neighbour in operations[max(start - 1, 0) : start] + operations[stop : stop + 1]:
                around |= neighbour.touched
            rounds = _rounds(own, around, volume)
            traffic = _traffic(volume(own[-1].after), 1) + sum(
                _traffic(volume(each.after), volume(rounds)) for each in own[:-1]
            )
            options.append((cheapest[start][0] + traffic, -start, Stage(own, members(rounds))))
        cost, start, stage = min(options)
        cheapest.append((cost, [*cheapest[-start][1], stage]))
    return cheapest[-1][1]


def _traffic(size: int, rounds: int) -> int:
    """The price of a result, by the level of memory that a round of it reaches."""
    part = size // rounds
    return size * (
        (part > CACHED_VALUES) + 2 * (part > 4 * CACHED_VALUES) + 7 * (part > 32 * CACHED_VALUES)
    )


def _rounds(operations: list[Operation], around: int, volume: Callable[[int], int]) -> int:
    widest = max((volume(each.after) for each in operations[:-1]), default=0)
    carried, rounds = operations[0].before * (widest > CACHED_VALUES), 0
    for each in operations:
        carried &= each.after

    def uses(variable: int) -> int:
        """One that is in use anyway is no loss as a lane."""
        ends = around, operations[0].touched, operations[-1].touched
        return sum(touched >> variable & 1 for touched in ends)

    for variable in sorted(members(carried), key=uses, reverse=True):
        more = rounds | 1 << variable
        if widest > CACHED_VALUES * volume(rounds) and all(
            each.touched >> variable & 1 or volume(each.before & ~each.touched & ~more) >= WIDTH
            for each in operations
        ):
            rounds = more
    return rounds
