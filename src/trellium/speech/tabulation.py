"""A recording's features as named columns, for plotting or for other programs."""

import numpy as np

from trellium.compute.arrays import Floats
from trellium.speech.audio import AudioLike, as_audio
from trellium.speech.features import FrontEnd, with_deltas
from trellium.speech.frames import Framing
from trellium.speech.lpc import formants

_SPEECH_RATE = 16_000


def feature_table(recording: AudioLike, *, rate: int | None = None) -> dict[str, Floats]:
    """Return each frame's time, energy, MFCCs, two orders of deltas, and formants.

    The sound is analysed at `rate`: by default its own, up to 16 kHz.
    """
    audio = as_audio(recording)
    framing = Framing(min(audio.rate, _SPEECH_RATE) if rate is None else rate)
    (cepstra,), (tracks,) = FrontEnd(framing).mfcc([audio]), formants([audio], framing)
    static = ["energy", *(f"c{order}" for order in range(1, cepstra.shape[1]))]
    names = [prefix + name for prefix in ("", "d_", "dd_") for name in static]
    times = (np.arange(len(cepstra)) * framing.hop + framing.width / 2) / framing.rate
    columns = [times, *with_deltas(cepstra).T, *tracks.T]
    return dict(zip(["time", *names, "f1", "f2", "f3"], columns, strict=True))
