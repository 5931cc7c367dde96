import kaldi_native_fbank as kaldi
import numpy as np
import pytest
from speech.voices import VOWELS, vowel

from trellium.errors import DataError
from trellium.speech.audio import Audio
from trellium.speech.features import FrontEnd, with_deltas
from trellium.speech.frames import Framing
from trellium.speech.lpc import formants


def kaldi_mfcc(audio, front_end):
    options = kaldi.MfccOptions()
    options.frame_opts.samp_freq, options.frame_opts.dither = audio.rate, 0
    options.frame_opts.window_type = "hamming"
    options.mel_opts.num_bins, options.num_ceps = front_end.filters, front_end.cepstra
    options.mel_opts.low_freq, options.mel_opts.high_freq = front_end.low, front_end.high or 0
    computer = kaldi.OnlineMfcc(options)
    computer.accept_waveform(audio.rate, (audio.samples * 32768).tolist())
    computer.input_finished()
    return np.array([computer.get_frame(t) for t in range(computer.num_frames_ready)])


@pytest.mark.parametrize(
    "front_end",
    [FrontEnd(), FrontEnd(Framing(8000), 15, 11, 100, 3700), FrontEnd(Framing(22_050), 40, 20)],
)
def test_mfcc_agree_with_kaldi(front_end):
    rate = front_end.framing.rate
    sound = vowel(VOWELS["e"], rate=rate)
    sound = np.r_[sound + np.random.default_rng(0).normal(0.01, 0.003, len(sound)), np.zeros(900)]
    audio = Audio(sound, rate)
    np.testing.assert_allclose(front_end.mfcc([audio])[0], kaldi_mfcc(audio, front_end), atol=2e-3)


def test_a_batch_gives_exactly_what_its_recordings_give_alone():
    rng = np.random.default_rng(0)
    shapes = [(1, 48_000), (399, 16_000), (50_000, 16_000), (560, 16_000), (9000, 8000)]
    batch = [Audio(rng.normal(0, 0.1, size), rate) for size, rate in shapes]
    together = FrontEnd().mfcc(batch)
    assert [len(rows) for rows in together] == [1, 1, 311, 2, 111]
    for audio, rows in zip(batch, together, strict=True):
        np.testing.assert_array_equal(FrontEnd().mfcc([audio])[0], rows)


def test_level_changes_only_the_energy():
    sound = vowel(VOWELS["a"])
    loud, quiet = FrontEnd().mfcc([Audio(sound, 16_000), Audio(sound / 4, 16_000)])
    np.testing.assert_allclose(loud - quiet, [[np.log(16)] + [0] * 12] * len(loud), atol=1e-9)


def test_deltas_are_derivatives():
    t = np.arange(20.0)
    expected = np.c_[t**2, 2 * t, 2 + 0 * t]
    np.testing.assert_allclose(with_deltas(t[:, None] ** 2)[4:-4], expected[4:-4])
    assert with_deltas(np.array([[5.0]])).tolist() == [[5, 0, 0]]


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("name", VOWELS)
def test_formants_of_synthetic_vowels(name, rate):
    audio = Audio(vowel(VOWELS[name]), 16_000).resampled(rate)
    (track,) = formants([audio])
    assert len(track) == len(FrontEnd().mfcc([audio])[0])
    np.testing.assert_allclose(np.median(track, axis=0), VOWELS[name], rtol=0.03, atol=20)


def test_silence_has_no_formants():
    assert np.isnan(formants([Audio(np.zeros(2000), 8000)])[0]).all()


@pytest.mark.parametrize(
    "settings", [{"cepstra": 30}, {"high": 9000}, {"low": -1}, {"filters": 250}]
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(DataError):
        FrontEnd(**settings)
