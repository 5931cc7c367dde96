"""Two threads against one, on batches. Exits with 1 if a case gains less than 1.7x."""

import sys

import timing

timing.use_cores(2)

import hmm_jobs  # noqa: E402
import numpy as np  # noqa: E402
from hmm_cases import MAIN, Case, Shape  # noqa: E402

import trellium  # noqa: E402

LEAST_GAIN = 1.7
SHAPES = [
    *(shape for shape in MAIN if shape.sequences > 1),
    Shape("categorical", 4, 8, 1000, 1000),
    Shape("diag", 8, 3, 200, 1000),
    Shape("diag", 64, 3, 128, 300),
    Shape("diag", 5, 2, 4, 200_000),
]


def seconds(job, count):
    with trellium.threads(count):
        return timing.best_seconds(job)


if __name__ == "__main__":
    print(timing.machine(), "- likelihood / Viterbi / posteriors / one EM step\n")
    timing.print_header("Case", "One thread, ms", "Gain from two")
    least = np.inf
    for shape in SHAPES:
        jobs = hmm_jobs.native_jobs(Case(shape))
        one, two = np.array([[seconds(job, count) for count in (1, 2)] for job in jobs]).T
        least = min(least, *(one / two))
        timing.print_row(shape, timing.cell(1e3 * one), timing.cell(one / two))
    sys.exit(int(least < LEAST_GAIN))
