"""Every form of input gives what the plain array gives, or is refused in one line."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

PAIRS = tr.ergodic(tr.Gaussian([[0, 0], [9, 4]], np.full((2, 2), 4)), stay=0.8, columns=["x", "y"])
ROWS = PAIRS.sample(60, seed=0).observations.round()
ROWS[0, 0] = ROWS[4, 1] = np.nan
CELLS = [[None if np.isnan(value) else int(value) for value in row] for row in ROWS]
COLUMNS = dict(zip("xy", map(list, zip(*CELLS, strict=True)), strict=True))
MASKED = np.ma.masked_equal(np.nan_to_num(ROWS, nan=99).astype(int), 99)


def same_fit(found, expected):
    return found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)


ONE_SEQUENCE = {
    "lists": lambda: CELLS,
    "tuples": lambda: [tuple(row) for row in CELLS],
    "tuple of tuples": lambda: tuple(map(tuple, CELLS)),
    "zip": lambda: zip(*COLUMNS.values(), strict=True),
    "masked": lambda: MASKED,
    "dict": lambda: COLUMNS,
    "records": lambda: np.rec.fromarrays(ROWS.T, names="x,y"),
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "pandas nullable": lambda: pd.DataFrame(COLUMNS, dtype="Int64"),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object).fillna(pd.NA),
    "polars": lambda: pl.DataFrame(COLUMNS),
    "polars lazy": lambda: pl.LazyFrame(COLUMNS),
    "polars decimals": lambda: pl.DataFrame(COLUMNS).cast(pl.Decimal(8, 2)),
}


@pytest.mark.parametrize("form", ONE_SEQUENCE)
def test_one_sequence_of_rows(form):
    np.testing.assert_array_equal(PAIRS.posteriors(ONE_SEQUENCE[form]()), PAIRS.posteriors(ROWS))
    assert same_fit(tr.fit(ONE_SEQUENCE[form](), 2, restarts=1), tr.fit(ROWS, 2, restarts=1))


@pytest.mark.parametrize(
    "form",
    [list, tuple, iter, pl.Series, pd.Series, lambda values: pd.Series(values, dtype="Int64")],
)
def test_one_sequence_of_numbers(form):
    expected = tr.fit(ROWS[:, 0], 2, restarts=1)
    assert same_fit(tr.fit(form(COLUMNS["x"]), 2, restarts=1), expected)


@pytest.mark.parametrize(
    "form",
    [
        "".join,
        list,
        np.array,
        pd.Series,
        pd.Categorical,
        pl.Series,
        lambda values: pd.Series(values, dtype="string"),
        lambda values: pl.Series(values, dtype=pl.Categorical),
        lambda values: pl.DataFrame({"letter": values}, {"letter": pl.Enum(["b", "a"])}),
    ],
)
def test_one_sequence_of_symbols(form):
    letters = list("aaaabbbbbaabbbbaaaaaaab")
    fit = tr.fit(form(letters), 2, restarts=1)
    assert fit.model.emissions.symbols == ("a", "b")
    codes = np.array([letter == "b" for letter in letters], int)
    assert same_fit(fit, tr.fit(codes, 2, emission="categorical", restarts=1))


@pytest.mark.parametrize("outer", [list, tuple, iter, lambda parts: np.fromiter(parts, object)])
@pytest.mark.parametrize("inner", [np.array, np.ndarray.tolist])
@pytest.mark.parametrize("columns", [0, slice(None)])
def test_several_sequences_some_empty(outer, inner, columns):
    values, lengths = ROWS[:, columns], [0, 25, 1, 0, 34]
    parts = [inner(part) for part in np.split(values, np.cumsum(lengths)[:-1])]
    expected = tr.fit(values, 2, lengths, restarts=1)
    assert same_fit(tr.fit(outer(parts), 2, restarts=1), expected)
    found = expected.model.posteriors(outer(parts))
    assert list(map(len, found)) == lengths
    np.testing.assert_array_equal(np.vstack(found), expected.model.posteriors(values, lengths))


def test_other_batches():
    expected = tr.fit(ROWS, 2, [30, 30], restarts=1)
    tables = [pd.DataFrame(ROWS[:30], columns=["x", "y"]), pl.DataFrame(COLUMNS)[30:, ["y", "x"]]]
    for batch in ROWS.reshape(2, 30, 2), tables, [MASKED[:30], MASKED[30:]]:
        assert same_fit(tr.fit(batch, 2, restarts=1), expected)
    expected, halves = tr.fit(ROWS[:, 0], 2, [30, 30], restarts=1), ROWS[:, 0].reshape(2, 30)
    for batch in list(halves), pd.Series(list(halves)), [*map(pd.Series, halves)]:
        assert same_fit(tr.fit(batch, 2, restarts=1), expected)


def test_nothing_has_probability_one():
    for nothing in [], np.zeros((0, 2)), pd.DataFrame({"x": [], "y": []}):
        assert PAIRS.log_likelihood(nothing) == 0
        assert PAIRS.posteriors(nothing).shape == (0, 2)
        assert not len(PAIRS.viterbi(nothing).states)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("keys", [[7, 3], ["b", "a"], [date(2020, 1, 2), date(2020, 1, 1)]])
def test_interleaved_sequences_come_back_in_the_order_of_the_rows(frame, keys):
    states = [None, None, *PAIRS.viterbi(ROWS).states[2:].tolist()]
    table = frame(COLUMNS | {"Who": keys * 30, "state": states})
    fit = tr.fit(table, sequence="who", labels="state", restarts=1)
    apart, labels = [ROWS[::2], ROWS[1::2]], [states[::2], states[1::2]]
    assert same_fit(fit, tr.fit(apart, labels=labels, restarts=1))
    found = fit.model.posteriors(table, labels="state")
    np.testing.assert_array_equal(
        [found[::2], found[1::2]], fit.model.posteriors(apart, labels=labels)
    )


@pytest.mark.parametrize("convert", [lambda table: table, pl.from_dict])
def test_dates_and_identifiers_are_left_out_with_a_warning(convert):
    days = np.arange("2020-01-01", 60, dtype="datetime64[D]")
    table = convert({"when": days, "id": np.arange(60), **COLUMNS})
    with pytest.warns(tr.TrelliumWarning, match="'when'.*'id'") as caught:
        assert tr.fit(table, 2, restarts=1).model.columns == ("x", "y")
    assert caught[0].filename == __file__


def test_declared_categories_and_truth_values_are_symbols():
    flags = [True, False, None] * 20
    table = pd.DataFrame({"x": ROWS[:, 0], "code": pd.Categorical([5, 8, 8] * 20)})
    table = table.assign(plain=ROWS[:, 0] > 4, nullable=pd.array(flags, "boolean"))
    for form in table, table[["x", "plain"]], pl.DataFrame({"x": ROWS[:, 0], "flag": flags}):
        first, *others = tr.fit(form, 2, restarts=1).model.emissions.parts
        assert (type(first), {type(part) for part in others}) == (tr.Gaussian, {tr.Categorical})


def test_rows_of_mixed_kinds():
    rows = [[x, "ab"[t % 2]] for t, x in enumerate(COLUMNS["y"])]
    expected = tr.fit(pd.DataFrame(rows, columns=["y", "z"]), 2, restarts=1)
    for form in rows, list(map(tuple, rows)):
        assert same_fit(tr.fit(form, 2, restarts=1), expected)


ZONED = pd.date_range("2020", periods=9, tz="UTC")


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda: tr.fit([], 2), "no observations"),
        (lambda: tr.fit([[], []], 2), "no observations"),
        (lambda: tr.fit([np.nan] * 9, 2), "no values"),
        (lambda: tr.fit(3.5, 2), "expected a sequence"),
        (lambda: tr.fit({1, 2, 3}, 2), "found a set"),
        (lambda: tr.fit([[1, 2, 3], [4, 5, 6]], 2), "rows or sequences"),
        (lambda: tr.fit([[1], [2], [3]], 2), "one column or many"),
        (lambda: tr.fit([[1, 2], 3], 2), "mixes"),
        (lambda: tr.fit([3, [1, 2]], 2), "position 1"),
        (lambda: tr.fit([(1, 2), (3,)], 2), "differ in length"),
        (lambda: tr.fit([ROWS, ROWS[:, :1]], 2), "differ in their columns"),
        (lambda: tr.fit(np.zeros((2, 2, 2, 2)), 2), "shape"),
        (lambda: tr.fit([1.5, 2, "n/a", 4], 2), "'n/a'"),
        (lambda: tr.fit(np.array([1j, 2j]), 2), "real numbers"),
        (lambda: tr.fit([{"x": 1, "y": 2}, {"x": 3, "y": 4}], 2), "flat"),
        (lambda: tr.fit(pd.Series(ZONED), 2), "dates"),
        (lambda: tr.fit(ZONED.tz_localize(None).to_numpy(), 2, emission="categorical"), "dates"),
        (lambda: tr.fit(pd.DataFrame({"t": ZONED}), 2, columns="t"), "dates"),
        (lambda: tr.fit(COLUMNS, 2, [60], sequence="x"), "one of them"),
        (lambda: tr.fit([COLUMNS | {"s": [1, 2] * 30}], 2, sequence="s"), "several sequences"),
        (lambda: tr.fit(COLUMNS, 2, sequence="x"), "name of a sequence"),
        (lambda: tr.fit(COLUMNS, 2, columns=[]), "columns"),
        (lambda: PAIRS.viterbi(ROWS, [30, 31]), "sum to 61"),
        (lambda: PAIRS.viterbi(ROWS, [61, -1]), "not negative"),
        (lambda: PAIRS.viterbi(ROWS, [[30], [20, 10]]), "lengths"),
        (lambda: PAIRS.viterbi(ROWS, 60.5), "lengths"),
        (lambda: PAIRS.viterbi(ROWS[:, :1]), r"expected \(frames, 2\)"),
        (lambda: PAIRS.viterbi([[1, 2], [3]]), "differ in length"),
        (lambda: PAIRS.viterbi({"x": [1]}), "no column 'y'"),
        (lambda: PAIRS.viterbi([ROWS, ROWS], labels=3), "labels"),
        (lambda: PAIRS.viterbi(ROWS[:2], labels=[[0], {1}]), "labels"),
        (lambda: PAIRS.names([2]), "state number"),
        (lambda: PAIRS.names([-1]), "state number"),
        (
            lambda: PAIRS.viterbi([COLUMNS, {"x": [1], "y": ["?"]}]),
            "sequence 1, position 0, column 'y'",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_in_one_line(job, message):
    with pytest.raises(tr.DataError, match=message) as caught:
        job()
    assert "\n" not in str(caught.value)


def test_a_column_without_values_is_marginalised_with_a_warning():
    with pytest.warns(tr.TrelliumWarning, match="column 2 has no values"):
        fit = tr.fit(np.c_[ROWS, np.full(60, np.nan)], 2)
    assert fit.log_likelihood == pytest.approx(tr.fit(ROWS, 2).log_likelihood)
