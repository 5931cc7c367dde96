import csv
import io
import json
import os
from pathlib import Path
from typing import NamedTuple

import pytest

from trellium.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.DictReader(io.StringIO(self.out)))

    @property
    def error(self):
        """The message of a refusal, which must be one line, after any warnings and notes."""
        *before, last = self.err.splitlines()
        assert (self.status, self.out) == (2, "")
        assert all(line.startswith(("warning: ", "note: ")) for line in before)
        assert last.startswith("error: ")
        return last


@pytest.fixture
def hmm(capsys, monkeypatch, tmp_path):
    """Run `trellium hmm ...` in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # commands set the sizes of pools

    def run(*arguments):
        return Outcome(main(["hmm", *map(str, arguments)]), *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def growth():
    return Path(__file__).resolve().parents[2] / "examples" / "us-growth.csv"


@pytest.fixture
def growth_model(hmm, growth, tmp_path):
    assert hmm("fit", growth, "--states", "recession,expansion", "-o", "growth.hmm").status == 0
    return tmp_path / "growth.hmm"


@pytest.fixture
def write(tmp_path):
    def write_lines(lines, name="table.csv"):
        (tmp_path / name).write_text("\n".join(lines) + "\n", encoding="utf-8")
        return name

    return write_lines
