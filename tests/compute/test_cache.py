"""The kernel cache, as separate processes see it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import trellium

PROGRAM = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
import numpy as np, trellium as tr
from trellium.compute.arrays import read_only
model = tr.ergodic(tr.Gaussian([0.0, 1.0], [1.0, 1.0]))
x = np.zeros((4, 1))
for same in (x, read_only(x.copy()), np.zeros((8, 2))[::2, :1]):
    print(round(model.log_likelihood(same), 6))
"""
ANSWERS = ["-4.552035"] * 3  # four times ln((N(0; 0, 1) + N(0; 1, 1)) / 2)


def start(cache, program=PROGRAM, **environment):
    environment = os.environ | {"TRELLIUM_CACHE": str(cache)} | environment
    command = [sys.executable, "-c", program]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True)


def finish(process):
    lines = process.communicate()[0].splitlines()
    assert process.returncode == 0
    compiled = [line.split()[1] for line in lines if line.startswith("compiling")]
    return compiled, [line for line in lines if not line.startswith("compiling")]


def test_two_cold_processes_fill_a_cache_that_a_third_only_reads(tmp_path):
    for process in [start(tmp_path), start(tmp_path)]:
        compiled, answers = finish(process)
        assert answers == ANSWERS
        assert len(compiled) == len(set(compiled))  # one form serves every kind of array
    assert finish(start(tmp_path)) == ([], ANSWERS)

    damaged = next(tmp_path.glob("_tabulate-*"))
    damaged.write_bytes(damaged.read_bytes()[:-50])
    assert finish(start(tmp_path)) == (["_tabulate"], ANSWERS)


SMALL = """
import logging, sys
logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
import numpy as np
from trellium.emissions import Categorical, Mixture
print(round(Mixture([[0.5, 0.5]], Categorical([[0.2, 0.8], [0.6, 0.4]])).log_scores([0])[0, 0], 4))
"""


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert finish(start(tmp_path / "file" / "cache", SMALL))[1] == ["-0.9163"]


def test_editing_a_callee_in_another_file_compiles_the_caller_again(tmp_path):
    shutil.copytree(Path(trellium.__file__).parent, tmp_path / "trellium")
    assert finish(start(tmp_path / "cache", SMALL, PYTHONPATH=str(tmp_path)))[1] == ["-0.9163"]
    callee = tmp_path / "trellium" / "compute" / "elementary.py"
    callee.write_text(
        callee.read_text().replace("select(x > 0, result,", "select(x > 0, result + 1,")
    )
    compiled, answers = finish(start(tmp_path / "cache", SMALL, PYTHONPATH=str(tmp_path)))
    assert "_mix" in compiled
    assert answers == ["0.0837"]


def test_importing_the_package_loads_no_heavy_library(tmp_path):
    program = "import sys, trellium; print({'numba', 'numpy'} & set(sys.modules))"
    assert finish(start(tmp_path, program))[1] == ["set()"]
