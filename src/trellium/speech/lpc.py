"""Formants: the resonances of the vocal tract, from the roots of a linear predictor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from trellium.compute.arrays import Floats
from trellium.errors import DataError
from trellium.speech.audio import Audio
from trellium.speech.frames import Framing, emphasised

_RATE = 10_000  # an adult's first five formants lie below half of this
_LOWEST = 150.0
_WIDEST = 600.0


def formants(
    recordings: Sequence[Audio], framing: Framing | None = None, *, count: int = 3
) -> list[Floats]:
    """Return the lowest `count` formants of each frame in hertz; NaN where there are fewer.

    The frames are those of `framing`, so rows match those of a `FrontEnd` that shares it.
    """
    if not 1 <= count <= 4:
        raise DataError(f"count is {count}, expected 1 to 4 formants")
    framing = framing or Framing()
    return [_track(audio, framing, count) for audio in recordings]


def _track(audio: Audio, framing: Framing, count: int) -> Floats:
    # Poles spent on an empty band would be lost to the formants.
    own = replace(framing, rate=min(_RATE, audio.rate, framing.rate))
    order = max(own.rate // 1000 + 2, count)
    (track,) = own.analyse(
        [audio], lambda frames: _resonances(_predictors(frames, order), own.rate)[:, :count]
    )
    # Steps are whole samples, so they can differ a little between the two rates.
    frames = np.arange(framing.count(len(audio.resampled(framing.rate).samples)))
    matching = np.rint(frames * framing.start_time(1) / own.start_time(1)).astype(int)
    return track.take(matching, axis=0, mode="clip")


def _predictors(frames: Floats, order: int) -> Floats:
    """Solve for each frame's polynomial 1 + a1/z + a2/z^2 + ... by the Levinson recursion."""
    width = frames.shape[1]
    tapered = emphasised(frames) * np.hamming(width)
    lags = np.stack(
        [np.einsum("ts,ts->t", tapered[:, k:], tapered[:, : width - k]) for k in range(order + 1)]
    )
    error = lags[0] * (1 + 1e-9) + 1e-100  # silence and pure tones would divide by zero
    polynomial = np.zeros_like(lags)
    polynomial[0] = 1
    for k in range(1, order + 1):
        reflection = -(polynomial[:k] * lags[k:0:-1]).sum(axis=0) / error
        polynomial[1 : k + 1] += reflection * polynomial[k - 1 :: -1]
        error *= 1 - reflection**2
    return polynomial.T


def _resonances(polynomials: Floats, rate: int) -> Floats:
    """Return the frequencies of the sharp poles, ascending, then NaN."""
    order = polynomials.shape[1] - 1
    companions = np.tile(np.eye(order, k=-1), (len(polynomials), 1, 1))
    companions[:, 0] = -polynomials[:, 1:]
    poles = np.linalg.eigvals(companions)
    hertz = np.angle(poles) * rate / (2 * np.pi)
    is_sharp = np.abs(poles) > np.exp(-np.pi * _WIDEST / rate)
    is_inside = (hertz > _LOWEST) & (hertz < rate / 2 - 50)
    return np.sort(np.where(is_sharp & is_inside, hertz, np.nan), axis=1)
