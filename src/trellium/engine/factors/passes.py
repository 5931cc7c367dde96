"""Whole passes over sequences, in bounded memory.

Sums are first tried in ordinary floats. A step that might underflow is noticed before it can do
harm, and the pass starts again with wide numbers.
"""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import TypeVar

import numpy as np

from trellium import parallel
from trellium.compute.arrays import Floats, Ints, aligned, check_fits, round_up
from trellium.compute.semirings import MAX_PLUS, SCALED, WIDE, Semiring
from trellium.compute.simd import LANES
from trellium.engine.factors import sweeps
from trellium.engine.factors.program import Plan, plan_for
from trellium.engine.factors.structure import Block, Collector, Steps

R = TypeVar("R")

ROOM_BYTES = 256 << 20
"""A pass stores as many messages as fit in this, and a few even if they do not."""
_BLOCK_VALUES = 1 << 18
_BLOCK_CYCLES = 10**8  # between chances for Ctrl-C
_ONE: dict[Semiring, Floats] = {
    ring: ring.from_logs(np.zeros(1)) for ring in (SCALED, WIDE, MAX_PLUS)
}


class _UnderflowError(Exception):
    pass


def check_tables_fit(widest: int, n_values: int) -> None:
    job = f"exact inference, with tables of {_rounded(widest)} values,"
    check_fits(min(8 * n_values, 10**300), job)


def _rounded(count: int) -> str:
    return f"{count:,}" if count < 10**12 else f"10^{math.log10(count):.0f}"


def _block_length(plan: Plan, steps: Steps) -> int:
    most = min(_BLOCK_VALUES // (steps.breadth + 1), _BLOCK_CYCLES // plan.cycles, len(steps))
    return max(most, 1)


class Room:
    """The memory of one pass, which would like to keep the messages of `stores` steps.

    `inside` keeps every result within a slice, not just the latest.
    """

    def __init__(
        self, ring: Semiring, plan: Plan, steps: Steps, *, stores: int, inside: bool
    ) -> None:
        self.ring, self.plan, self.steps = ring, plan, steps
        slot = round_up(plan.message, LANES) + sweeps.FOOTER
        self.longest = _block_length(plan, steps)
        end = sum(plan.weights)

        def reserve(size: int) -> int:
            nonlocal end
            start, end = end, end + round_up(size, LANES) + LANES
            return start

        extents = list(zip(plan.buffers, plan.extents, strict=True))
        buffers = [reserve(max([0] + [n for k, n in extents if k == own])) for own in range(4)]
        forward = backward = [buffers[own] for own in plan.buffers]
        if inside:
            forward, shared = [], end
            for outputs in plan.extents[: plan.n_first], plan.extents[plan.n_first :]:
                furthest, end = end, shared
                forward += [reserve(size) for size in outputs]
                end = max(end, furthest)
        spare, unit, future = reserve(plan.tile), reserve(1), reserve(plan.message)
        affordable = (ROOM_BYTES // (8 * ring.planes) - end) // slot
        self.n_slots = min(max(affordable, len(steps).bit_length() + 6), stores + 1)
        self._slots = reserve(self.n_slots * slot)
        check_tables_fit(plan.widest, ring.planes * end + plan.table_size + sum(plan.weights))
        self.places = sweeps.Places(
            np.array(forward), np.array(backward), spare, unit, future, slot
        )
        self.work = aligned(ring.planes * end)
        self.work[unit::end] = _ONE[ring]
        self.logs = np.empty(len(steps))

    def slot(self, number: int) -> int:
        return self._slots + number * self.places.slot

    def run(self, lo: int, hi: int, source: int, target: int, stores: bool) -> Block:
        """Take the message in slot `source` through one block, into `target` or onward from it."""
        parallel.check_cancelled()
        block, stride = self.steps.block(lo, hi), self.places.slot * stores
        if not sweeps.forward(
            self.ring, self.plan.program, self.places, self.work, *block,
            self.slot(source), self.slot(target), stride, self.logs[lo:hi],
        ):  # fmt: skip
            raise _UnderflowError
        return block

    def advance(self, lo: int, hi: int, source: int, target: int) -> None:
        for start in range(lo, hi, self.longest):
            stop = min(start + self.longest, hi)
            self.run(start, stop, source if start == lo else target, target, False)

    def blocks_in_order(self) -> Iterator[tuple[int, int, Block, int, int]]:
        """Yield each block's range and values, and where its entering and stored messages are."""
        length, size = min(self.longest, self.n_slots - 1), self.places.slot
        planes = self.work.reshape(self.ring.planes, -1)
        for lo in range(0, len(self.steps), length):
            hi = min(lo + length, len(self.steps))
            yield lo, hi, self.run(lo, hi, 0, 1, True), self.slot(0), self.slot(1)
            last = self.slot(hi - lo)
            planes[:, self.slot(0) : self.slot(1)] = planes[:, last : last + size]

    def blocks_in_reverse(self) -> Iterator[tuple[int, int, Block, int, int]]:
        """The same from the end. Slot k holds the message that enters step `checkpoints[k]`."""
        checkpoints, hi = [0], len(self.steps)
        while checkpoints:
            top, lo = len(checkpoints) - 1, checkpoints[-1]
            free = self.n_slots - top - 1
            if hi - lo > free:
                checkpoints.append(lo + _stride(hi - lo, free))
                self.advance(lo, checkpoints[-1], top, top + 1)
                continue
            ranges = list(pairwise([*range(lo, hi, self.longest), hi]))
            for start, stop in ranges:
                block = self.run(start, stop, top + start - lo, top + start - lo + 1, True)
            for start, stop in reversed(ranges):
                parallel.check_cancelled()
                block = block if stop == hi else self.steps.block(start, stop)
                yield (
                    start,
                    stop,
                    block,
                    self.slot(top + start - lo),
                    self.slot(top + start - lo + 1),
                )
            hi = checkpoints.pop()


def _stride(length: int, free: int) -> int:
    """How far on to put the next checkpoint, with this many free slots."""
    if length > free * (free + 1) // 2:
        # Enough slots are held back to finish by halving, however long the rest is.
        return max(free, 2 * length // max(free - length.bit_length(), 4))
    # No step need be done more than twice. The later stretches, with a slot fewer each, are made
    # as long as they can be, since the last is done only once.
    slots = free
    while length > free:
        slots -= 1
        length -= slots
    return length


def _exactly(job: Callable[[Semiring], R]) -> R:
    try:
        return job(SCALED)
    except _UnderflowError:
        pass  # leaving the handler frees the first attempt's memory
    return job(WIDE)


def step_logs(plan: Plan, steps: Steps) -> Floats:
    """ln P(each step's evidence | that before it in its sequence); -inf once it is impossible."""

    def job(ring: Semiring) -> Floats:
        room = Room(ring, plan, steps, stores=0, inside=False)
        room.advance(0, len(steps), 0, 0)
        return room.logs

    return _exactly(job)


def posteriors(
    plan: Plan, steps: Steps, factors: Collection[int], collector: Collector, look_ahead: bool
) -> Floats:
    """Hand the posteriors of `factors` to `collector`, and return `step_logs`.

    If any of those is -inf, the posteriors are incomplete.
    """
    all_factors, wanted = plan.structure.factors, np.zeros(len(plan.structure.factors), np.int64)
    for number in factors:
        scope = all_factors[number].scope
        wanted[number] = len(scope) != 1 or scope[0] not in plan.layout
    if inside := bool(wanted.any()):
        plan = plan_for(plan.structure, inside)
    links = [
        (plan.layout.index(own.scope[0]), number, own.strides[0], own.later, own.first)
        for number, own in ((f, all_factors[f]) for f in factors if not wanted[f])
    ]
    direct = np.array(links, np.int64).reshape(-1, 5)

    def job(ring: Semiring) -> Floats:
        assert ring is SCALED or ring is WIDE
        collector.clear()
        stores = len(steps) if look_ahead else _block_length(plan, steps)
        room = Room(ring, plan, steps, stores=stores, inside=inside)
        scratch = np.empty(sum(plan.weights) * inside)
        blocks = room.blocks_in_reverse() if look_ahead else room.blocks_in_order()
        for lo, hi, block, entering, stored in blocks:
            if look_ahead and hi == len(steps) and room.logs.min() == -math.inf:
                break
            shares = np.zeros(len(block.values))
            sweeps.backward(
                ring, plan.program, room.places, room.work, *block, entering, stored,
                look_ahead, direct, wanted if inside else wanted[:0], scratch, shares,
            )  # fmt: skip
            collector.add(lo, hi, shares)
        return room.logs

    return _exactly(job)


def best_assignment(plan: Plan, steps: Steps) -> tuple[Ints, Floats]:
    """The likeliest value of every variable at every step, and logs that add up to its own."""
    plan = plan_for(plan.structure, True)
    room, position = Room(MAX_PLUS, plan, steps, stores=len(steps), inside=True), 0
    path = np.zeros((len(steps), len(plan.structure.sizes)), np.int64)
    for lo, hi, block, entering, stored in room.blocks_in_reverse():
        position = sweeps.trace(
            plan.program, room.places, room.work, *block, entering, stored, position, path[lo:hi]
        )
    return path, room.logs
