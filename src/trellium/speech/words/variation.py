"""Copies of a recording as another speaker, microphone and room might have made it."""

from functools import lru_cache

import numpy as np

from trellium.compute.arrays import Floats, round_up
from trellium.speech.audio import Audio
from trellium.speech.features import mel

_SPEED_SPREAD = 0.13
_COLOUR_KNOTS = 7
_COLOUR_DECIBELS = 4.0
_NOISY_SHARE = 0.5
_NOISE_BELOW_WORD = (5.0, 38.0)  # decibels
_ROOM_SECONDS = 0.12
_SIZE_STEP = 256  # keeps the transforms' lengths free of large primes


def varied(audio: Audio, rng: np.random.Generator) -> Audio:
    """Change the speed, which moves the formants too, colour the sound, and maybe add noise."""
    room = int(_ROOM_SECONDS * audio.rate)
    size = round_up(len(audio.samples) + 2 * room, _SIZE_STEP)
    stretch = np.exp(rng.uniform(-_SPEED_SPREAD, _SPEED_SPREAD))
    new_size = _SIZE_STEP // 4 * round(4 * stretch * size / _SIZE_STEP)
    padded = np.zeros(size, np.float32)
    padded[room : room + len(audio.samples)] = audio.samples - audio.samples.mean()
    spectrum = np.zeros(new_size // 2 + 1, np.complex64)
    spectrum[: size // 2 + 1] = np.fft.rfft(padded)[: len(spectrum)]
    hertz, pitch, knots = _axes(new_size, audio.rate)

    is_noisy = rng.random() < _NOISY_SHARE
    if is_noisy:
        slope = (1 + hertz / 100) ** -rng.uniform(0, 1)  # from white to brown
        power = np.square(np.abs(spectrum), dtype=np.float64).sum() * size / len(audio.samples)
        power *= 10 ** (-rng.uniform(*_NOISE_BELOW_WORD) / 10)
        noise = rng.standard_normal(2 * len(spectrum), np.float32).view(np.complex64)
        spectrum += noise * slope * np.sqrt(power / 2 / np.square(slope).sum())
    gains = 10 ** (rng.normal(0, _COLOUR_DECIBELS, _COLOUR_KNOTS) / 20)
    spectrum *= np.interp(pitch, knots, gains)
    samples = np.fft.irfft(spectrum, new_size)
    if not is_noisy:
        kept = np.array([room, room + len(audio.samples) + 1]) * new_size // size
        samples = samples[kept[0] : kept[1] + 1]
    return Audio(samples, audio.rate, audio.source)


@lru_cache(maxsize=128)
def _axes(size: int, rate: int) -> tuple[Floats, Floats, Floats]:
    """A spectrum's bins in hertz and in mels, and the mels at which its gain is drawn."""
    hertz = np.asarray(np.fft.rfftfreq(size, 1 / rate), np.float64)
    pitch = mel(hertz)
    return hertz, pitch, np.linspace(0, pitch[-1], _COLOUR_KNOTS)
