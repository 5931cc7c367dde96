import subprocess
import sys

import pytest
import soundfile

STOPPED_WHILE_WRITING = """
import os, signal, sys
from trellium.cli import main
os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
sys.exit(main(["speech", "features", "a.wav", "-o", "out.csv"]))
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_termination_keeps_the_old_output_and_leaves_no_draft(tmp_path):
    soundfile.write(tmp_path / "a.wav", [0.0, 0.1] * 400, 8000)
    (tmp_path / "out.csv").write_text("old")
    command = [sys.executable, "-c", STOPPED_WHILE_WRITING]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, check=False)
    assert (done.returncode, done.stderr) == (143, b"")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.wav", "out.csv"]
    assert (tmp_path / "out.csv").read_text() == "old"
