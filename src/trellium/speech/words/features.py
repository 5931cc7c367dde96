"""The features of a spoken word, freed from its level and from the silence around it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from trellium.compute.arrays import Floats
from trellium.speech.audio import Audio
from trellium.speech.features import FrontEnd, mel, with_deltas
from trellium.speech.frames import Framing
from trellium.speech.lpc import formants
from trellium.speech.words.endpoints import find_word

_LONGEST_SECONDS = 5.0
_MELS_PER_FILTER = 105
# Floors, as shares of the word's peak, make studio silence look like any other.
_BAND_FLOOR = 10**-5.5
_ENERGY_FLOOR = 10**-2.0
# Some recordings are cut so close that the word's rise and fall would not show in the deltas.
_PADDING = 3
# A word's mean spectrum is part microphone and part word, so only a share is removed.
_MEAN_SHARE = 0.35
_NEUTRAL_FORMANTS = np.array([500.0, 1500.0, 2500.0])
_FORMANT_SCALE = 20.0  # gives log formants the spread of the cepstra


class SpokenWord(NamedTuple):
    """A row of features per frame, and the word's place in its recording in seconds."""

    features: Floats
    start: float
    end: float

    @property
    def excess(self) -> str:
        """A remark if this is too long to be one word or phrase; otherwise empty."""
        seconds = self.end - self.start
        return (
            f"{seconds:.1f} s of sound is too long for a word" if seconds > _LONGEST_SECONDS else ""
        )


@dataclass(frozen=True)
class WordFeatures:
    """Energy, MFCCs and, if asked for, three formants, each with two orders of deltas."""

    front_end: FrontEnd
    formants: bool = False

    @classmethod
    def at_rate(cls, rate: int, *, formants: bool = False) -> "WordFeatures":
        """Use the band that `rate` allows, with 18 filters and 11 cepstra at 8 kHz."""
        framing = Framing(rate)
        low, high = 120.0, 0.4625 * rate  # resamplers and recorders differ just below half the rate
        filters = round(float(mel(high) - mel(low)) / _MELS_PER_FILTER)
        return cls(FrontEnd(framing, filters, round(0.6 * filters), low, high), formants)

    @property
    def rate(self) -> int:
        return self.front_end.framing.rate

    @property
    def width(self) -> int:
        return 3 * (self.front_end.cepstra + self.formants * len(_NEUTRAL_FORMANTS))

    def extract(self, recordings: Sequence[Audio]) -> list[SpokenWord | None]:
        """Return the word in each recording, or None if it is silent."""
        return list(map(self._word, recordings, self.front_end.powers(recordings)))

    def to_content(self) -> dict[str, Any]:
        return {"front_end": self.front_end.to_content(), "formants": self.formants}

    @classmethod
    def from_content(cls, content: dict[str, Any]) -> "WordFeatures":
        return cls(FrontEnd.from_content(content["front_end"]), bool(content["formants"]))

    def _word(self, audio: Audio, powers: Floats) -> SpokenWord | None:
        span, framing = find_word(powers), self.front_end.framing
        if span is None:
            return None
        static = self._cepstra(powers[span.with_margin])
        if self.formants:
            static = np.hstack([static, self._formants(audio, span.with_margin)])
        end = min(framing.end_time(span.word.stop - 1), audio.seconds)
        return SpokenWord(with_deltas(static), framing.start_time(span.word.start), end)

    def _cepstra(self, powers: Floats) -> Floats:
        padded = np.zeros((len(powers) + 2 * _PADDING, powers.shape[1]))
        word = padded[_PADDING:-_PADDING]
        word[:, 0] = powers[:, 0] / powers[:, 0].max()
        word[:, 1:] = powers[:, 1:] / powers[:, 1:].mean(axis=1).max()
        padded[:, 0] += _ENERGY_FLOOR
        padded[:, 1:] += _BAND_FLOOR
        cepstra = self.front_end.to_mfcc(padded)
        cepstra[:, 1:] -= _MEAN_SHARE * cepstra[:, 1:].mean(axis=0)
        return cepstra

    def _formants(self, audio: Audio, span: slice) -> Floats:
        (track,) = formants([audio], self.front_end.framing)
        shifts = np.nan_to_num(_FORMANT_SCALE * np.log(track[span] / _NEUTRAL_FORMANTS))
        return np.pad(shifts, ((_PADDING, _PADDING), (0, 0)))
