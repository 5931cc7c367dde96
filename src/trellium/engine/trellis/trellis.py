"""Likelihoods, best paths, posteriors and expected counts for a batch, block by block."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from trellium import parallel
from trellium.compute.arrays import Floats, Ints, Workspace, check_fits
from trellium.compute.semirings import MAX_PLUS, Semiring
from trellium.engine.batch import Batch, single_bounds
from trellium.engine.trellis.blocks import ABREAST_FROM, BlockRunner, Link
from trellium.engine.trellis.layouts import ABREAST, DENSE
from trellium.engine.trellis.long import LongSequence
from trellium.engine.trellis.room import Room
from trellium.engine.trellis.stages import BACKWARD, CLOSES, COUNT, FILTER, FORWARD, KEEP, OPENS
from trellium.errors import ImpossibleSequenceError

R = TypeVar("R")

BLOCK_CELLS = 1 << 17  # rows of this many values stay in cache
TASK_CYCLES = 2e6  # enough work to be worth a hand-over between threads
MOST_CYCLES = 5e8  # Ctrl-C waits for a block
_LEAST_FRAMES = 32
_WHOLE = OPENS | CLOSES
_SMOOTH = FORWARD | KEEP | BACKWARD

Collect = Callable[[Any, Floats, Workspace, Any], Any]
"""Given frames, their posteriors, scratch memory and statistics so far (or None), adds to them."""


class Expectations(NamedTuple):
    log_likelihood: float
    counts: Floats
    """Expected uses of each of the graph's probabilities."""
    statistics: Any


class Trellis(BlockRunner):
    """Work is divided by the data and the model alone, so thread counts cannot change a result."""

    __slots__ = ()

    def log_likelihoods(self, batch: Batch) -> Floats:
        totals = np.empty(len(batch.filled) - 1)

        def task(room: Room, front: int, back: int, frames: Any, bounds: Ints) -> None:
            if (long := self._as_long(room, bounds)) is not None:
                totals[front] = long.forward(self._summing(room, batch, FORWARD))
                return
            self.sum_block(room, frames, bounds, FORWARD)
            totals[front:back] = room.totals[: back - front]

        self._each_block(batch, task)
        return totals if batch.occupied is None else self._with_empty(batch, totals)

    def log_likelihood(self, batch: Batch) -> float:
        if (room := self._room_if_small(batch)) is None:
            return math.fsum(self.log_likelihoods(batch).tolist())
        total = self.sum_block(room, batch.frames, batch.filled, FORWARD)[1]
        Room.idle.append(room)
        return total

    def viterbi(self, batch: Batch) -> tuple[Ints, Floats]:
        """Return the best state of each frame, and ln P(path, sequence) by sequence."""
        path, totals = np.empty(batch.n_frames, np.int64), np.empty(len(batch.filled) - 1)

        def task(room: Room, front: int, back: int, frames: Any, bounds: Ints) -> None:
            if (long := self._as_long(room, bounds)) is not None:
                total = totals[front] = self._long_viterbi(room, batch, long, path)
            else:
                part = path[bounds.item(0) : bounds.item(-1)]
                total = self.best_block(room, frames, bounds, FORWARD | BACKWARD | CLOSES, part)[1]
                totals[front:back] = room.totals[: back - front]
            if not total > -math.inf:
                raise self.impossible(batch, front, back)

        self._each_block(batch, task)
        if batch.occupied is not None:
            self._refuse_empty(batch)
            totals = self._with_empty(batch, totals, MAX_PLUS)
        return path, totals

    def best_path(self, batch: Batch) -> tuple[Ints, float]:
        """`viterbi`, with the sequences' log-probabilities added up."""
        if (room := self._room_if_small(batch)) is not None:
            path = np.empty(batch.n_frames, np.int64)
            stages = FORWARD | BACKWARD | CLOSES
            total = self.best_block(room, batch.frames, batch.filled, stages, path)[1]
            Room.idle.append(room)
            if total > -math.inf:
                return path, total
        path, totals = self.viterbi(batch)
        return path, math.fsum(totals.tolist())

    def posteriors(self, batch: Batch) -> tuple[Floats, float]:
        """Return P(state | whole sequence) by frame, and the log-likelihood."""
        n_states = self.topology.n_states
        out = self._by_frame(batch.n_frames)
        flat = out.ravel()
        if (room := self._room_if_small(batch)) is not None:
            total = self.sum_block(room, batch.frames, batch.filled, _SMOOTH, flat, n_states)[1]
            Room.idle.append(room)
            if total > -math.inf:
                return out, total

        def task(room: Room, front: int, back: int, frames: Any, bounds: Ints) -> float:
            def smooth(lo: int, hi: int, bounds: Ints, edges: int, link: Link | None) -> Any:
                part = flat[lo * n_states : hi * n_states]
                return self.sum_block(
                    room, batch.frames[lo:hi], bounds, _SMOOTH, part, n_states, link=link
                )

            return self._both_ways(room, batch, front, back, smooth)

        totals = self._each_block(batch, task)
        return out, math.fsum(totals) + self._refuse_empty(batch)

    def likeliest_states(self, batch: Batch, peaks: Floats | None = None) -> Ints:
        """Return each frame's most probable state, without holding all the posteriors.

        `peaks`, if given, gets that state's probability.
        """
        n_states, states = self.topology.n_states, np.empty(batch.n_frames, np.int64)

        def task(room: Room, front: int, back: int, frames: Any, bounds: Ints) -> float:
            def smooth(lo: int, hi: int, bounds: Ints, edges: int, link: Link | None) -> Any:
                out = room.out[: (hi - lo) * n_states]
                result = self.sum_block(
                    room, batch.frames[lo:hi], bounds, _SMOOTH, out, n_states, link=link
                )
                out.reshape(-1, n_states).argmax(axis=1, out=states[lo:hi])
                if peaks is not None:
                    peaks[lo:hi] = out[np.arange(0, len(out), n_states) + states[lo:hi]]
                return result

            return self._both_ways(room, batch, front, back, smooth)

        self._each_block(batch, task)
        self._refuse_empty(batch)
        return states

    def filtered(self, batch: Batch) -> Floats:
        """Return P(state | frames so far) by frame."""
        n_states = self.topology.n_states
        out = self._by_frame(batch.n_frames)

        def task(room: Room, front: int, back: int, frames: Any, bounds: Ints) -> None:
            def step(lo: int, hi: int, link: Link, bounds: Ints | None = None) -> Any:
                bounds = single_bounds(hi - lo) if bounds is None else bounds
                part, stages = out[lo:hi].ravel(), FORWARD | KEEP | FILTER
                return self.sum_block(
                    room, batch.frames[lo:hi], bounds, stages, part, n_states, link=link
                )

            if (long := self._as_long(room, bounds)) is not None:
                total = long.forward(step, open_ended=True)
            else:
                total = step(bounds.item(0), bounds.item(-1), Link(None, self.anywhere()), bounds)[
                    1
                ]
            if total == -math.inf:
                raise self.impossible(batch, front, back, open_ended=True)

        self._each_block(batch, task)
        return out

    def expectations(self, batch: Batch, collect: Collect, statistics_size: int) -> Expectations:
        """The E-step. `statistics_size` is about how many values `collect` returns."""
        topology = self.topology
        n_counts = topology.n_slots + 2 * topology.width
        if (room := self._room_if_small(batch)) is not None:
            counts = np.zeros(n_counts)
            total, statistics = self._count_block(
                room, batch.frames, batch.filled, _WHOLE, None, counts, collect, None
            )[1::2]
            Room.idle.append(room)
            if total > -math.inf:
                return Expectations(total, self.graph.unpack(counts), statistics)

        def task(ranges: list[tuple[int, int]]) -> Expectations:
            room, counts, statistics = Room.borrow(), np.zeros(n_counts), None

            def count(lo: int, hi: int, bounds: Ints, edges: int, link: Link | None) -> Any:
                nonlocal statistics
                *result, statistics = self._count_block(
                    room, batch.frames[lo:hi], bounds, edges, link, counts, collect, statistics
                )
                return result

            totals = [self._both_ways(room, batch, front, back, count) for front, back in ranges]
            Room.idle.append(room)
            return Expectations(math.fsum(totals), counts, statistics)

        totals: list[float] = [self._refuse_empty(batch)]
        sums: list[Any] = []

        def merge(part: Expectations) -> None:
            totals.append(part.log_likelihood)
            if sums:
                sums[0] += part.counts
                sums[1] += part.statistics
            else:
                sums.extend(part[1:])

        # A task must do enough to outweigh making and merging its statistics.
        ranges = self._ranges(batch)
        step = 1 + int(30 * (statistics_size + n_counts) / TASK_CYCLES)
        parallel.for_each(
            task, [ranges[at : at + step] for at in range(0, len(ranges), step)], merge
        )
        counts, statistics = sums or (np.zeros(n_counts), None)
        return Expectations(math.fsum(totals), self.graph.unpack(counts, batch.n_empty), statistics)

    def impossible(
        self, batch: Batch, front: int, back: int, open_ended: bool = False
    ) -> ImpossibleSequenceError:
        """Find the first of these sequences that cannot occur, and where it fails."""
        room = Room.borrow()
        for index in range(front, back):
            start, stop = batch.filled.item(index), batch.filled.item(index + 1)
            position = stop - start

            def step(lo: int, hi: int, link: Link, start: int = start) -> Any:
                nonlocal position
                logs, *result = self.forward_logs(room, batch.frames[lo:hi], False, link)
                dead = np.flatnonzero(~(logs.max(axis=1) > -np.inf))
                position = lo - start + int(dead[0]) if len(dead) else position
                return result

            sequence = LongSequence(self, room, start, stop, self.block_frames())
            if sequence.forward(step, open_ended=open_ended) == -math.inf:
                break
        Room.idle.append(room)
        return ImpossibleSequenceError(batch.number(index), position, stop - start)

    def block_frames(self) -> int:
        """The most frames in a block."""
        breadth = max(self.topology.arcs.stride, self.scorer.breadth)
        return max(
            _LEAST_FRAMES, min(BLOCK_CELLS // breadth, int(MOST_CYCLES / self.frame_cycles()))
        )

    def _by_frame(self, n_frames: int) -> Floats:
        n_states = self.topology.n_states
        if n_frames * n_states > BLOCK_CELLS:
            check_fits(
                8 * n_frames * n_states, f"{n_states} probabilities for each of {n_frames:,} frames"
            )
        return np.empty((n_frames, n_states))

    def frame_cycles(self) -> float:
        return 20 + self.topology.cost + 2 * self.topology.width + self.scorer.cost

    def _ranges(self, batch: Batch) -> list[tuple[int, int]]:
        if len(batch.filled) == 2:
            return [(0, 1)]
        most, cycles, topology = self.block_frames(), self.frame_cycles(), self.topology
        usual = max(1, min(int(TASK_CYCLES / cycles), most * 3 // 4))
        if topology.layout is DENSE and topology.n_states >= ABREAST_FROM:
            # Sharing the weights between sequences is worth more than keeping rows in cache.
            return batch.blocks(usual, min(8 * most, int(4 * MOST_CYCLES / cycles)), ABREAST.seats)
        return batch.blocks(usual, most)

    def _each_block(self, batch: Batch, task: Callable[[Room, int, int, Any, Ints], R]) -> list[R]:
        def run(sequences: tuple[int, int]) -> R:
            (front, back), room = sequences, Room.borrow()
            bounds = batch.filled[front : back + 1]
            result = task(room, front, back, batch.frames[bounds.item(0) : bounds.item(-1)], bounds)
            Room.idle.append(room)
            return result

        return parallel.map_in_order(run, self._ranges(batch))

    def _room_if_small(self, batch: Batch) -> Room | None:
        """A small job skips the planning, which would take longer than the job."""
        n_frames, stride = batch.n_frames, self.topology.arcs.stride
        if not 0 < n_frames * stride <= BLOCK_CELLS >> 4 or batch.occupied is not None:
            return None
        room = Room.borrow()
        room.fit(n_frames, stride)
        return room

    def _as_long(self, room: Room, bounds: Ints) -> LongSequence | None:
        """Make room for these sequences, and wrap a sequence that needs several blocks."""
        lo, hi = bounds.item(0), bounds.item(-1)
        if len(bounds) == 2 and hi - lo > (block := self.block_frames()):
            return LongSequence(self, room, lo, hi, block)
        room.fit(hi - lo, self.topology.arcs.stride)
        return None

    def _summing(self, room: Room, batch: Batch, stages: int) -> Any:
        def step(lo: int, hi: int, link: Link) -> Any:
            # Rows are worth writing only where they will be kept.
            wanted = stages if link.store else stages & ~KEEP
            return self.sum_block(
                room, batch.frames[lo:hi], single_bounds(hi - lo), wanted, link=link
            )

        return step

    def _both_ways(
        self,
        room: Room,
        batch: Batch,
        front: int,
        back: int,
        smooth: Callable[[int, int, Ints, int, Link | None], Any],
    ) -> float:
        """Call `smooth` on each block of these sequences, and return their log-likelihood."""
        bounds = batch.filled[front : back + 1]
        if (long := self._as_long(room, bounds)) is None:
            total: float = smooth(bounds.item(0), bounds.item(-1), bounds, _WHOLE, None)[1]
        elif (
            total := long.forward(self._summing(room, batch, FORWARD | KEEP), np.float64)
        ) > -math.inf:
            leave = None
            for lo, hi, edges, link in long.backward():
                ring = smooth(lo, hi, single_bounds(hi - lo), edges, link._replace(leave=leave))[0]
                leave = self.carry(room, ring)[0]
        if total == -math.inf:
            raise self.impossible(batch, front, back)
        return total

    def _count_block(
        self,
        room: Room,
        frames: Any,
        bounds: Ints,
        edges: int,
        link: Link | None,
        counts: Floats,
        collect: Collect,
        statistics: Any,
    ) -> tuple[Semiring, float, float, Any]:
        stride, stages = self.topology.arcs.stride, _SMOOTH | COUNT | edges
        ring, total, carried = self.sum_block(
            room, frames, bounds, stages, room.out, stride, counts, link
        )
        if total > -math.inf:
            frames = frames if edges & CLOSES else frames[:-1]  # the next block counts the last
            shape = len(frames), self.topology.n_states
            weights: Floats = np.ndarray(shape, np.float64, room.out, 0, (8 * stride, 8))
            statistics = collect(frames, weights, room.space, statistics)
        return ring, total, carried, statistics

    def _long_viterbi(self, room: Room, batch: Batch, long: LongSequence, path: Ints) -> float:
        def step(lo: int, hi: int, link: Link, stages: int = FORWARD) -> Any:
            frames, bounds = batch.frames[lo:hi], single_bounds(hi - lo)
            return self.best_block(room, frames, bounds, stages, path[lo:hi], link)

        total = long.forward(step, self.topology.pointer_type.type)
        if total > -math.inf:
            for lo, hi, edges, link in long.backward():
                step(lo, hi, link, FORWARD | BACKWARD | edges)
        return total

    def _with_empty(self, batch: Batch, totals: Floats, ring: Semiring | None = None) -> Floats:
        every = np.full(len(batch.bounds) - 1, self.graph.log_empty(ring))
        every[batch.occupied] = totals
        return every

    def _refuse_empty(self, batch: Batch) -> float:
        """Return the log-likelihood of the empty sequences, which must be possible."""
        if not batch.n_empty:
            return 0.0
        if (each := self.graph.log_empty()) == -math.inf:
            raise ImpossibleSequenceError(int(np.argmin(np.diff(batch.bounds))), 0, 0)
        return each * batch.n_empty
