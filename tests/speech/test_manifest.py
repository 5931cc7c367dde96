import gzip
import io
import sys

import numpy as np
import pytest
import soundfile

from trellium.errors import DataError, FileError, TrelliumWarning
from trellium.speech import list_recordings, read_manifest


@pytest.mark.parametrize(
    "content",
    [
        "path\ttext\tspeaker\tnote\nclips/a.wav\t007\tann\t1\nb.wav\tNA\tbo\t2\n",
        "\ufeffMy clips\r\n\r\nSpeaker;Text; PATH\r\nann; 007 ;clips/a.wav\r\n\r\nbo;NA;b.wav\r\n",
    ],
)
def test_rows_are_read_as_typed(tmp_path, content):
    (tmp_path / "m.csv").write_bytes(content.encode())
    rows = read_manifest(tmp_path / "m.csv", required=["text"])
    assert [(row.name, row.audio, row.text, row.speaker) for row in rows] == [
        ("clips/a.wav", tmp_path / "clips" / "a.wav", "007", "ann"),
        ("b.wav", tmp_path / "b.wav", "NA", "bo"),
    ]


def test_a_path_from_windows_is_found_and_echoed(tmp_path):
    (tmp_path / "m.csv").write_text("path\nclips\\a b.wav\n")
    (row,) = read_manifest(tmp_path / "m.csv")
    assert (row.audio, row.name, row.text) == (tmp_path / "clips/a b.wav", "clips\\a b.wav", "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("file,text\na.wav,yes\n", "no column 'path'"),
        ("path,speaker\na.wav,ann\n", "no column 'text'"),
    ],
)
def test_a_gap_is_named(tmp_path, content, cause):
    (tmp_path / "m.csv").write_text(content)
    with pytest.raises(DataError, match=cause):
        read_manifest(tmp_path / "m.csv", required=["text"])


def test_a_missing_recording_names_its_line(tmp_path):
    (tmp_path / "m.csv").write_text("path\na.wav\n")
    with pytest.raises(FileError, match=r"m.csv:2: .*a.wav: cannot read it"):
        read_manifest(tmp_path / "m.csv")[0].read()


def test_recordings_and_manifests_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("take", np.zeros(800), 8000, format="WAV")
    (tmp_path / "list").write_text("path\nb.wav\n")
    (tmp_path / "m.TSV.gz").write_bytes(gzip.compress(b"path\nc.wav\n"))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"path\ntake\n")))
    found = list_recordings(["./a.wav", "take", "list", "m.TSV.gz", "absent", "-"])
    assert [one.name for one in found] == ["./a.wav", "take", "b.wav", "c.wav", "absent", "take"]
    assert found[1].read().seconds == found[-1].read().seconds == 0.1


def test_a_blank_row_is_not_called_a_step(tmp_path):
    (tmp_path / "m.csv").write_text("path\na.wav\n\nb.wav\n")
    with pytest.warns(TrelliumWarning, match=r"m.csv:3: skipped as an empty row \(1 in all\).$"):
        assert len(read_manifest(tmp_path / "m.csv")) == 2
