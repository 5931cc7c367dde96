"""How long the command takes to start: help, and a small job with a warm and a cold cache.

Run: python benchmarks/startup.py
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import best_seconds, machine, print_header, print_row, use_cores

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "us-growth.csv"


def trellium(*arguments, cache):
    environment = os.environ | {"TRELLIUM_CACHE": str(cache)}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    command = [sys.executable, "-m", "trellium", *map(str, arguments)]
    subprocess.run(command, env=environment, check=True, capture_output=True)


def main(folder):
    model, warm = folder / "model", folder / "cache"
    fit = ["hmm", "fit", EXAMPLE, "--states", 2, "-o", model]
    jobs = {
        "`--help`": ["--help"],
        "`hmm --help`": ["hmm", "--help"],
        "`hmm fit --help`": ["hmm", "fit", "--help"],
        "`hmm fit`, 202 rows": fit,
        "`hmm decode`": ["hmm", "decode", model, EXAMPLE],
        "`hmm plot`": ["hmm", "plot", model, EXAMPLE, "-o", folder / "plot.png"],
    }
    trellium(*fit, cache=warm)
    print(machine())
    print_header("Command, one thread", "Seconds")
    for name, arguments in jobs.items():
        seconds = best_seconds(lambda arguments=arguments: trellium(*arguments, cache=warm))
        print_row(name, f"{seconds:.2f}")
    cold = best_seconds(lambda: trellium(*fit, cache=tempfile.mkdtemp(dir=folder)), rounds=1)
    print_row("`hmm fit`, empty cache", f"{cold:.2f}")


if __name__ == "__main__":
    use_cores(1)
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
