"""Find where the word lies in a recording that has silence, noise or clicks around it."""

from typing import NamedTuple

import numpy as np

from trellium.compute.arrays import Array, Floats, Ints
from trellium.speech.features import FULL_SCALE

# Levels are in decibels, and durations in frames of 10 ms.
_DIGITAL_SILENCE = 80
_ABOVE_NOISE = 4.0
_CORE_RANGE = 20
_EDGE_RANGE = 40
_LONGEST_EDGE = 25
_LONGEST_CLOSURE = 12
_LONGEST_PAUSE = 25
_MINOR_SHARE = 0.25
_MARGIN = 10
_QUIET_ENERGY = 200 * FULL_SCALE**2 * 10 ** (-50 / 10)


class Span(NamedTuple):
    """The frames of a word, and the same with a margin for sounds too weak to be detected."""

    word: slice
    with_margin: slice


def find_word(powers: Floats) -> Span | None:
    """Return the frames of the word, given `FrontEnd.powers`; None if there is only silence.

    As in Rabiner and Sambur's method, a loud core is found first and then grows outward over
    weak sounds, such as fricatives, that stand above the background.
    """
    bands = powers[:, 1:]
    total = bands.sum(axis=1)
    # Padding says nothing about the background of the sound that was recorded.
    is_recorded = total > total.max() * 10 ** (-_DIGITAL_SILENCE / 10)
    recorded = np.flatnonzero(is_recorded)
    if not len(recorded):
        return None
    level, whole = _decibels(total), slice(int(recorded[0]), int(recorded[-1]) + 1)
    # The frames at the edge of any padding are partly padding.
    inner = recorded[2:-2] if whole.stop - whole.start < len(total) else recorded
    inner = inner if len(inner) else recorded
    quietest = inner[level[inner].argsort()[: max(3, len(inner) // 5)]]
    noise = bands[quietest].mean(axis=0) + 1e-9 * total.max()
    contrast = _decibels((bands / noise).mean(axis=1))
    is_audible = (_median_of_three(contrast) > _ABOVE_NOISE) & is_recorded
    if not is_audible.any():
        is_quiet = powers[:, 0].max() < _QUIET_ENERGY
        return None if is_quiet else Span(whole, whole)

    loudness = _decibels(powers[:, 0])
    peak = np.sort(loudness[is_audible])[-min(6, is_audible.sum())]
    first, last = _core(np.flatnonzero(is_audible & (loudness >= peak - _CORE_RANGE)))
    is_edge = is_audible & (level > level[first : last + 1].max() - _EDGE_RANGE)
    start = first - _reach(is_edge[first::-1])
    stop = last + _reach(is_edge[last:]) + 1
    wide = slice(max(start - _MARGIN, whole.start), min(stop + _MARGIN, whole.stop))
    return Span(slice(start, stop), wide)


def _core(frames: Ints) -> tuple[int, int]:
    """Return the first and last of the loud `frames`, leaving out brief sounds that stand apart."""
    pauses = (frames[1:] - frames[:-1] > _LONGEST_PAUSE).nonzero()[0]
    bursts = np.split(frames, pauses + 1) if len(pauses) else [frames]
    longest = max(map(len, bursts))
    kept = [burst for burst in bursts if len(burst) > _MINOR_SHARE * longest]
    return int(kept[0][0]), int(kept[-1][-1])


def _reach(is_sound: Array) -> int:
    """Return how far sound continues from frame 0, across the silences of stop consonants."""
    reach = 0
    for frame in np.flatnonzero(is_sound[: _LONGEST_EDGE + 1]).tolist():
        if frame - reach > _LONGEST_CLOSURE:
            break
        reach = frame
    return reach


def _median_of_three(values: Floats) -> Floats:
    padded = np.concatenate([values[:1], values, values[-1:]])
    before, after = padded[:-2], padded[2:]
    low, high = np.minimum(before, after), np.maximum(before, after)
    return np.asarray(np.minimum(np.maximum(values, low), high))


def _decibels(power: Floats) -> Floats:
    return 10 * np.log10(power + 1e-300)
