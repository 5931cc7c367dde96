"""Synthetic speech: a buzz through resonators, whose formants are known exactly."""

import numpy as np
from scipy.signal import lfilter

VOWELS = {
    "a": (730, 1090, 2440),
    "i": (270, 2290, 3010),
    "u": (300, 870, 2240),
    "e": (530, 1840, 2480),
}


def vowel(formants, seconds=0.3, rate=16_000, pitch=100.0):
    times = np.arange(int(seconds * rate)) / rate
    harmonics = pitch * np.arange(1, int(rate / 2 / pitch))
    sound = lfilter([1], [1, -0.97], np.cos(2 * np.pi * times[:, None] * harmonics).sum(axis=1))
    for hertz in (*formants, *range(3500, min(rate // 2, 8000), 1000)):
        pole = np.exp((-np.pi * (50 + hertz / 30) + 2j * np.pi * hertz) / rate)
        sound = lfilter([1], np.poly([pole, pole.conjugate()]).real, sound)
    return 0.3 * sound / np.abs(sound).max()


def word(spelling, rng, rate=16_000):
    """Say a string of vowels, with a pitch, a tract length and a pace drawn from `rng`."""
    pitch, size = rng.uniform(90, 160), rng.uniform(0.95, 1.05)
    sound = np.concatenate(
        [vowel(np.multiply(VOWELS[v], size), rng.uniform(0.1, 0.2), rate, pitch) for v in spelling]
    )
    return sound * np.hanning(len(sound)) ** 0.5 + rng.normal(0, 3e-4, len(sound))


def surrounded(sound, rate, rng, noise=0.0, before=0.7, after=0.9):
    padded = np.pad(sound, (int(before * rate), int(after * rate)))
    return padded + rng.normal(0, noise, len(padded))
