import numpy as np
import pytest

from trellium.compute import simd
from trellium.compute.elementary import exp, log
from trellium.compute.inlining import fold, inline
from trellium.compute.kernels import kernel
from trellium.compute.simd import LANES, TILE


@kernel
def apply(function, x, out):
    for at in range(0, len(x), LANES):
        simd.store(out, at, function(simd.load(x, at, LANES)))


def applied(function, values):
    x = np.resize(np.asarray(values, float), len(values) + -len(values) % LANES)
    out = np.empty_like(x)
    apply(function, x, out)
    return out[: len(values)]


def test_exp_agrees_with_numpy():
    x = np.random.default_rng(0).uniform(-700, 700, 4000) * np.logspace(-6, 0, 4000)
    assert np.all(np.abs(applied(exp, x) / np.exp(x) - 1) < (3 + np.abs(x)) * 2e-16)


def test_exp_at_the_edges():
    x = [0, -np.inf, -800, -1e300, 800, np.inf]
    assert applied(exp, x).tolist() == [1, 0, 0, 0, np.inf, np.inf]


def test_log_agrees_with_numpy():
    rng = np.random.default_rng(0)
    x = np.r_[10 ** rng.uniform(-322, 308, 4000), 1 + rng.normal(0, 1e-3, 400), 1]
    np.testing.assert_allclose(applied(log, x), np.log(x), rtol=1e-15)
    assert applied(log, [0.0])[0] == -np.inf


@inline
def mixed(x):
    return simd.select(x > 0, simd.square_root(simd.absolute(x)), 2 - simd.nearest(x) / 4)


def test_lanewise_operations():
    x = np.random.default_rng(0).normal(0, 3, 64)
    np.testing.assert_array_equal(
        applied(mixed, x), np.where(x > 0, np.abs(x) ** 0.5, 2 - x.round() / 4)
    )


@kernel
def summarise(x, order, out):
    total = simd.load(x, 0, TILE)
    total += 1.0
    out[0] = simd.lane_sum(total * total)
    out[1] = simd.lane_max(-total)
    out[2] = simd.lane_min(simd.gather(x, 1, order, 0, 4))
    out[3] = simd.any_lane(total > 100)


def test_operators_and_reductions_in_a_kernel():
    x, out = np.random.default_rng(1).normal(size=TILE), np.empty(4)
    order = np.array([5, 0, 9, 5], np.int32)
    summarise(x, order, out)
    np.testing.assert_allclose(out, [((x + 1) ** 2).sum(), -(x + 1).min(), x[order + 1].min(), 0])


@inline
def write_transposed(x, out, rows):
    for row, vector in enumerate(simd.interleave([simd.load(x, 8 * r, 8) for r in range(rows)])):
        simd.store(out, 8 * row, vector)


@kernel
def transpose_each(x, out):
    write_transposed(x, out[0], 2)
    write_transposed(x, out[1], 4)
    write_transposed(x, out[2], 8)


@pytest.mark.parametrize(("which", "rows"), [(0, 2), (1, 4), (2, 8)])
def test_interleave_transposes(which, rows):
    x, out = np.arange(64.0).reshape(8, 8), np.zeros((3, 64))
    transpose_each(x, out)
    np.testing.assert_array_equal(out[which, : 8 * rows], x[:rows].T.ravel())


@inline
def folded_sum(x):
    return simd.lane_sum(
        fold(0, x.size, 4, simd.splat(0.0, 4), lambda at, s: s + simd.load(x, at, 4))
    )


@kernel
def total(x):
    return folded_sum(x)


@pytest.mark.parametrize("size", [0, 4, 40])
def test_fold_runs_its_loop(size):
    assert total(np.arange(float(size))) == sum(range(size))


@kernel
def halve_twice(x):
    saved = simd.flush_subnormals()
    x[1] = x[0] * 0.5
    simd.restore_subnormals(saved)


def test_subnormals_are_restored():
    smallest = np.finfo(float).tiny
    halve_twice(np.array([smallest, 1.0]))
    assert smallest * 0.5 > 0
