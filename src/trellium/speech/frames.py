"""Overlapping frames of sound, analysed in blocks that span recordings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from trellium import parallel
from trellium.compute.arrays import Floats, Ints
from trellium.errors import DataError
from trellium.speech.audio import MAX_RATE, MIN_RATE, Audio

_BLOCK_FRAMES = 128  # stays in cache, and its arrays are not mapped afresh for every block
_PRE_EMPHASIS = 0.97


@dataclass(frozen=True)
class Framing:
    """Frames of `seconds` each, one every `step` seconds, of sound resampled to `rate`.

    Only whole frames count, but a recording shorter than one frame is padded to one.
    """

    rate: int = 16_000
    seconds: float = 0.025
    step: float = 0.010

    def __post_init__(self) -> None:
        if not (isinstance(self.rate, int) and MIN_RATE <= self.rate <= MAX_RATE):
            raise DataError(f"rate is {self.rate}, expected {MIN_RATE:,} to {MAX_RATE:,} hertz")
        if not 0.001 <= self.step <= self.seconds <= 0.2 or self.width < 16:
            raise DataError(
                f"frames of {self.seconds} s every {self.step} s: expected a step of at least "
                "0.001 s, and frames of 16 samples or more, between the step and 0.2 s long"
            )

    @property
    def width(self) -> int:
        """Samples in a frame."""
        return int(self.rate * self.seconds + 1e-6)

    @property
    def hop(self) -> int:
        """Samples from one frame to the next."""
        return int(self.rate * self.step + 1e-6)

    def count(self, samples: int) -> int:
        """Frames in a recording of so many samples."""
        return 1 + max(samples - self.width, 0) // self.hop

    def start_time(self, frame: int) -> float:
        return frame * self.hop / self.rate

    def end_time(self, frame: int) -> float:
        return (frame * self.hop + self.width) / self.rate

    def analyse(
        self, recordings: Sequence[Audio], analysis: Callable[[Floats], Floats]
    ) -> list[Floats]:
        """Apply `analysis`, which maps frames to rows, and return the rows of each recording.

        The frames have their mean removed, and `analysis` may overwrite them.
        """
        if not recordings:
            return []
        signals = [audio.resampled(self.rate).samples for audio in recordings]
        signals = [
            np.pad(signal, (0, self.width - len(signal))) if len(signal) < self.width else signal
            for signal in signals
        ]
        starts, offset = [], 0
        for signal in signals:
            starts.append(offset + self.hop * np.arange(self.count(len(signal))))
            offset += len(signal)
        windows = sliding_window_view(np.concatenate(signals), self.width)

        def analyse_block(block: Ints) -> Floats:
            frames = windows[block].astype(np.float64)
            frames -= frames.mean(axis=1, keepdims=True)
            return analysis(frames)

        every = np.concatenate(starts)
        blocks = [every[at : at + _BLOCK_FRAMES] for at in range(0, len(every), _BLOCK_FRAMES)]
        rows = np.concatenate(parallel.map_in_order(analyse_block, blocks))
        return np.split(rows, np.cumsum([len(own) for own in starts[:-1]], dtype=int))


def emphasised(frames: Floats) -> Floats:
    """Lift the high frequencies of each frame, which offsets the fall of the voice's spectrum."""
    result = np.empty_like(frames)
    # One flat pass is faster than a pass per row; the first column is put right afterwards.
    np.multiply(frames.ravel()[:-1], -_PRE_EMPHASIS, out=result.ravel()[1:])
    result[:, 0] = -_PRE_EMPHASIS * frames[:, 0]
    result += frames
    return result
