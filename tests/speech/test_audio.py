import gzip
import io
import struct
import sys

import numpy as np
import pytest
import soundfile

from trellium.errors import DataError, FileError, TooLargeError
from trellium.speech import audio
from trellium.speech.audio import Audio, decode_audio, read_audio

TONE = 0.5 * np.sin(2 * np.pi * 440 * np.arange(16_000) / 16_000)
LOSSLESS = [
    *[("WAV", kind) for kind in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "ULAW")],
    *[(name, "PCM_16") for name in ("WAVEX", "RF64", "W64", "FLAC", "AIFF", "AU")],
]


def encoded(samples=TONE, container="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, 16_000, subtype, format=container)
    return file.getvalue()


@pytest.mark.parametrize(("container", "subtype"), [*LOSSLESS, ("OGG", None), ("MP3", None)])
def test_formats_are_told_by_content(container, subtype):
    sound = decode_audio(encoded(TONE, container, subtype))
    assert (sound.rate, sound.seconds) == (16_000, 1)
    assert np.std(sound.samples - TONE) < 0.02


@pytest.mark.parametrize(("container", "subtype"), LOSSLESS)
@pytest.mark.parametrize("kept", [20, 44, 3000, -100])
def test_a_truncated_file_is_refused(container, subtype, kept):
    with pytest.raises(FileError, match=r"^take: [^\n]*cut short[^\n]*$"):
        decode_audio(encoded(TONE, container, subtype)[:kept], "take")


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"", "is empty"), (b"path,text\n" * 9, "not a recording"), (encoded(TONE[:0]), "no samples")],
)
def test_what_holds_no_sound_is_refused(data, cause):
    with pytest.raises((FileError, DataError), match=cause):
        decode_audio(data)


@pytest.mark.parametrize("claim", [0x7FFFF000, 0x80000000, 0xFFFFFFFF])
def test_a_wav_written_to_a_pipe_has_no_length_to_break(claim):
    data = bytearray(encoded())
    struct.pack_into("<I", data, 4, min(claim + 36, 0xFFFFFFFF))
    struct.pack_into("<I", data, 40, claim)
    assert decode_audio(bytes(data)).seconds == 1


def test_a_wav_that_was_never_closed_is_not_called_empty():
    with pytest.raises(FileError, match="header states no samples"):
        decode_audio(encoded(TONE[:0]) + encoded()[44:])


def test_a_flac_of_unstated_length():
    data = bytearray(encoded(container="FLAC"))
    data[22:26] = bytes(4)
    assert decode_audio(bytes(data)).seconds == 1


def test_gzip_on_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(encoded()))))
    assert read_audio("-").source == "standard input"


def test_a_long_file_is_read_in_blocks_up_to_the_limit(monkeypatch):
    monkeypatch.setattr(audio, "_BLOCK", 4000)
    assert decode_audio(encoded(np.c_[TONE, TONE], "FLAC")).seconds == 1
    monkeypatch.setattr(audio, "MAX_SAMPLES", 10_000)
    with pytest.raises(TooLargeError):
        decode_audio(encoded())


@pytest.mark.parametrize(
    ("gains", "mixed"), [((1, 1), 1), ((0, 1), 0.5), ((1, -1), 1), ((1,) * 6, 1)]
)
def test_channels_are_mixed_without_cancelling(gains, mixed):
    np.testing.assert_allclose(
        Audio(np.outer(TONE, gains), 16_000).samples, mixed * TONE, atol=1e-6
    )


def test_integers_are_scaled_to_full_scale():
    assert Audio(np.array([-32768, 16384], np.int16), 8000).samples.tolist() == [-1, 0.5]
    assert Audio(np.array([0, 128], np.uint8), 8000).samples.tolist() == [-1, 0]


def test_resampling_keeps_the_sound():
    expected = 0.5 * np.sin(2 * np.pi * 440 * np.arange(44_100) / 44_100)
    found = Audio(TONE, 16_000).resampled(44_100).samples
    np.testing.assert_allclose(found[500:-500], expected[500:-500], atol=1e-4)


@pytest.mark.parametrize(
    ("samples", "rate"), [([0, np.nan], 8000), (TONE, 16), (np.zeros((2, 9000)), 8000), ("a", 8000)]
)
def test_impossible_samples_are_refused(samples, rate):
    with pytest.raises(DataError):
        Audio(samples, rate)
