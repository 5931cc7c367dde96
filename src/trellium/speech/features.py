"""Mel-frequency cepstral coefficients (MFCCs), energy and deltas, by Kaldi's conventions."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from trellium.compute.arrays import Array, Floats
from trellium.errors import DataError
from trellium.speech.audio import Audio
from trellium.speech.frames import Framing, emphasised

FULL_SCALE = 32768.0
"""Powers are those of 16-bit samples, as in other toolkits."""
POWER_FLOOR = float(np.finfo(np.float32).eps)
_LIFTER = 22
_MAX_FILTERS = 256


@dataclass(frozen=True)
class FrontEnd:
    """How sound becomes features: `filters` mel bands from `low` to `high` hertz, then `cepstra`.

    `high=None` is half the sample rate. Each method takes a batch of recordings, at any rates,
    and returns an array for each with a row per frame.
    """

    framing: Framing = field(default_factory=Framing)
    filters: int = 23
    cepstra: int = 13
    low: float = 20.0
    high: float | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.cepstra <= self.filters <= _MAX_FILTERS:
            raise DataError(
                f"{self.cepstra} cepstra from {self.filters} filters: expected at least one, "
                f"no more than the filters, and up to {_MAX_FILTERS} filters"
            )
        if not 0 <= self.low < self._top <= self.framing.rate / 2:
            raise DataError(
                f"the band is {self.low} to {self._top} Hz, expected one within 0 to "
                f"{self.framing.rate / 2:g} Hz"
            )
        if not all(len(weights) for _, weights in self._filter_bank) or not self._cosines.size:
            raise DataError(f"{self.filters} filters are too many for frames this short")

    def powers(self, recordings: Sequence[Audio]) -> list[Floats]:
        """Return each frame's energy in column 0, then the power in each mel band."""
        return self.framing.analyse(recordings, self._powers)

    def mfcc(self, recordings: Sequence[Audio]) -> list[Floats]:
        """Return each frame's log energy in column 0, then cepstra 1 and up."""
        return self.framing.analyse(recordings, lambda frames: self.to_mfcc(self._powers(frames)))

    def to_mfcc(self, powers: Floats) -> Floats:
        """Finish what `powers` began, after any change to the bands."""
        logs = np.log(np.maximum(powers, POWER_FLOOR))
        # Unlike BLAS, einsum rounds a row alike whatever the batch and the thread count.
        result: Floats = np.einsum("tf,cf->tc", logs[:, 1:], self._cosines)
        result[:, 0] = logs[:, 0]
        return result

    def to_content(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "FrontEnd":
        return cls(**{**content, "framing": Framing(**content["framing"])})

    def _powers(self, frames: Floats) -> Floats:
        result = np.empty((len(frames), 1 + self.filters))
        result[:, 0] = np.einsum("ts,ts->t", frames, frames)
        tapered = np.zeros((len(frames), self._fft_size))  # the transform is slower if it must pad
        np.multiply(emphasised(frames), self._window, out=tapered[:, : frames.shape[1]])
        parts = np.fft.rfft(tapered).view(np.float64)
        parts *= parts
        for band, (columns, weights) in enumerate(self._filter_bank, 1):
            np.einsum("tk,k->t", parts[:, columns], weights, out=result[:, band])
        return result * FULL_SCALE**2

    @property
    def _top(self) -> float:
        return self.framing.rate / 2 if self.high is None else self.high

    @property
    def _fft_size(self) -> int:
        return 1 << (self.framing.width - 1).bit_length()

    @cached_property
    def _window(self) -> Floats:
        return np.hamming(self.framing.width)

    @cached_property
    def _filter_bank(self) -> list[tuple[slice, Floats]]:
        """Triangles on the mel scale, over the squared real and imaginary part of each bin."""
        bins = mel(np.fft.rfftfreq(self._fft_size, 1 / self.framing.rate)).repeat(2)
        edges, spacing = np.linspace(mel(self.low), mel(self._top), self.filters + 2, retstep=True)
        spans = [slice(*bins.searchsorted([a, b])) for a, b in zip(edges, edges[2:], strict=False)]
        return [
            (span, 1 - np.abs(bins[span] - peak) / spacing)
            for span, peak in zip(spans, edges[1:-1], strict=True)
        ]

    @cached_property
    def _cosines(self) -> Floats:
        """The cosine transform, liftered so that the cepstra have similar ranges."""
        order = np.arange(self.cepstra)[:, None]
        basis = np.cos(np.pi * order * (np.arange(self.filters) + 0.5) / self.filters)
        lifter = 1 + _LIFTER / 2 * np.sin(np.pi * order / _LIFTER)
        return np.asarray(np.sqrt(2 / self.filters) * lifter * basis)


def with_deltas(features: Floats, order: int = 2) -> Floats:
    """Append each column's slope over five frames, then the slope of that, `order` times in all.

    The first and last frame are repeated outward.
    """
    count = len(features)
    slope = features.take(np.arange(-2 * order, count + 2 * order), axis=0, mode="clip")
    columns = [features]
    for spare in range(2 * order - 2, -1, -2):
        slope = (slope[3:-1] - slope[1:-3] + 2 * (slope[4:] - slope[:-4])) / 10
        columns.append(slope[spare : spare + count])
    return np.concatenate(columns, axis=1)


def mel(hertz: float | Array) -> Floats:
    return np.asarray(1127 * np.log1p(hertz / 700))
