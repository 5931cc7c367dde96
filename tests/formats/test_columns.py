import numpy as np
import pandas as pd
import pytest

from trellium.formats.columns import classify_column

RNG = np.random.default_rng(0)
DAYS = pd.bdate_range("2019-12-02", periods=60)
RISING = np.cumsum(RNG.integers(1, 9, 60))

CASES = {
    "number": [
        ("count", RNG.poisson(2, 60)),
        ("cones", [2, 3, 3, 2, 3, 2, 3, 2, 2, 3, 1, 3, 3, 1, 1]),
        ("x", [1, 2, 3]),
        ("x", np.repeat([0, 1, 2], 20)),
        ("x", np.tile([0, 1], 20)),
        ("cases", RISING),
        ("height", 1800 + RISING),
        ("population", 1_000_000_000 + RISING * 3_000_017),
        ("index", 100 + RISING * 0.37),
        ("time", RNG.integers(200, 900, 60)),
        ("rain_per_day", RNG.poisson(2, 60)),
        ("sunspot number", RNG.permutation(60)),
        ("pressure", 101_300 + RNG.integers(0, 99, 60)),
        ("humid", RNG.integers(0, 100, 60)),
        ("", RNG.normal(size=60)),
        ("x", np.array([1.5, None, pd.NA, 2], object)),
        ("x", [-1e308, 1e308] * 5),
    ],
    "date": [
        ("x", np.arange(1900, 1960)),
        ("x", np.repeat(np.arange(1990, 2000), 4)),
        ("x", np.round(1990 + np.arange(60) / 12, 3)),
        ("x", DAYS.to_numpy()),
        ("x", DAYS.date),
        ("x", DAYS.strftime("%Y%m%d").astype(int)),
        ("x", DAYS.strftime("%d.%m.%Y %H:%M")),
        ("x", DAYS.strftime("%b %d, %Y")),
        ("x", pd.period_range("1951Q2", periods=8, freq="Q")),
        ("x", 1_600_000_000 + RISING),
        ("x", (1_600_000_000 + RISING[::-1]) * 1000),
        *(("x", DAYS.strftime(f).astype(int)) for f in ("%m%d%Y", "%d%m%Y", "%y%m%d", "%Y%m%d09")),
        ("Quarter", [3, 4, 1, 2]),
    ],
    "identifier": [
        (None, np.arange(60)),
        ("x", np.arange(60)[::-1]),
        ("x", np.arange(60) * 0.02),
        ("x", np.concatenate([np.arange(1, n) for n in (6, 9, 4)])),
        ("x", np.delete(np.arange(60), [5, 17])),
        ("userID", RNG.integers(0, 10**6, 60)),
        *((name, RNG.permutation(9000)[:60]) for name in ("Order No", "Invoice #", "Beleg Nr")),
        ("subject", ["Ann", "Bo"] * 3),
        ("series", [1, 1, 2]),
        ("Time (s)", RISING * 0.013),
        ("Unnamed: 0", [4, 2, 9]),
        ("", [0, 1, 2]),
        ("x", [f"S{n:03}" for n in range(9)]),
    ],
    "text": [("word", ["NA", "may", "null"]), ("wet", [True, False])],
    "empty": [("x", [np.nan]), ("x", [])],
}


@pytest.mark.parametrize(
    ("kind", "name", "values"), [(kind, *case) for kind in CASES for case in CASES[kind]]
)
def test_columns_are_told_apart(kind, name, values):
    assert classify_column(name, values).kind == kind
