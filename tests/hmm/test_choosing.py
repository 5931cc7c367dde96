"""Files and DataFrames agree on which columns hold observations."""

import numpy as np
import pandas as pd
import pytest

from trellium.errors import DataError, TrelliumWarning
from trellium.formats.table import read_table
from trellium.hmm.choosing import data_columns
from trellium.hmm.table_columns import choose_columns

pytestmark = pytest.mark.filterwarnings("error::trellium.errors.TrelliumWarning")

RNG = np.random.default_rng(0)
X, EVENTS = RNG.normal(size=120), RNG.choice(["open", "read", "close"], 120)
STEPS, CODES = np.repeat([412, 77, 903], 40), ["S01", "S02", "S03"]
NOTES = [f"seen {n} times" for n in RNG.permutation(120)]


@pytest.fixture(params=["file", "frame"])
def chosen(request, tmp_path):
    def choose(**columns):
        frame = pd.DataFrame(columns)
        if request.param == "frame":
            return data_columns(frame, [])
        frame.to_csv(tmp_path / "t.csv", index=False)
        return choose_columns(read_table(tmp_path / "t.csv"), [])

    return choose


@pytest.mark.parametrize("signal", [X, EVENTS])
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("session", np.repeat(["s1", "s2", "s3"], 40)),
        ("subject", RNG.choice(CODES, 120)),
        ("who", np.tile(CODES, 40)),
        ("town", np.repeat(["Oslo", "Rome", "Bern"], 40)),
        ("note", NOTES),
        ("station", np.tile([412, 77, 903], 40)),
        ("station", [412] * 120),
        *((name, STEPS) for name in ("unit", "Device", "sensor", "machine_code", "store", "pid")),
    ],
)
def test_labels_are_left_out(chosen, signal, name, cells):
    with pytest.warns(TrelliumWarning, match=f"left out {name!r}"):
        assert chosen(**{name: cells, "x": signal}) == ["x"]


@pytest.mark.parametrize(
    "columns",
    [
        {"sensor": STEPS},
        {"weather": np.repeat(["sun", "rain"], 60)},
        {"x": X, "count": np.r_[np.sort(RNG.poisson(3, 119)), 20]},
        {"x": X, "sensor": RNG.poisson(3, 120)},
        {"x": X, "sensor": STEPS + 0.5},
        {"x": X, "event": EVENTS},
    ],
)
def test_measurements_are_kept(chosen, columns):
    assert chosen(**columns) == list(columns)


def test_numbered_blocks_under_an_unknown_name_are_kept_but_not_silently(chosen):
    with pytest.warns(TrelliumWarning, match="'cow' is modelled.* set sequence"):
        assert chosen(cow=STEPS, x=X) == ["cow", "x"]


def test_a_sole_column_of_distinct_texts_is_refused(chosen):
    with pytest.raises(DataError, match="different text on nearly every row"):
        chosen(line=NOTES)


def test_a_vocabulary_is_modelled(chosen, shared_data):
    words = read_table(shared_data / "series" / "ud_ewt_dev.csv")
    for count in 200, len(words):
        assert chosen(word=words.text(words.names[1])[:count]) == ["word"]
