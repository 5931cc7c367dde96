"""From the same start and options, every number is that of hmmlearn's log mode."""

from inspect import signature
from itertools import combinations

import numpy as np
import pytest
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose, assert_array_equal

from trellium import estimators

K, M, D = 3, 2, 4
LENGTHS = [70, 1, 129]
TYPES = ["spherical", "diag", "full", "tied"]
CASES = [
    *((name, None) for name in ("CategoricalHMM", "PoissonHMM", "MultinomialHMM")),
    *((name, kind) for name in ("GaussianHMM", "GMMHMM") for kind in TYPES),
]


def spreads(rng, kind, shape):
    if kind in ("spherical", "diag"):
        return rng.uniform(0.5, 2, shape + (D,) * (kind == "diag"))
    roots = np.eye(D) + rng.normal(0, 0.2, (*(shape[:-1] if kind == "tied" else shape), D, D))
    return roots @ roots.mT


def describe(name, kind, rng):
    """Constructor arguments, parameters, and priors with a value for each entry."""
    values = {"startprob_": rng.dirichlet([5] * K), "transmat_": rng.dirichlet([5] * K, K)}
    priors = {
        "startprob_prior": rng.uniform(1, 3, K),
        "transmat_prior": rng.uniform(0.8, 3, (K, K)),
    }
    options = {"n_components": K, "init_params": ""}
    if name == "PoissonHMM":
        values["lambdas_"] = rng.uniform(2, 9, (K, D))
        priors |= {"lambdas_prior": rng.uniform(1, 9, (K, D)), "lambdas_weight": 3.0}
    elif name == "CategoricalHMM":
        values["emissionprob_"] = rng.dirichlet([2] * D, K)
        priors["emissionprob_prior"] = rng.uniform(1, 3, (K, D))
    elif name == "MultinomialHMM":
        values["emissionprob_"], options["n_trials"] = rng.dirichlet([2] * D, K), 6
    else:
        grid, matrices = (K, M)[: 1 + (name == "GMMHMM")], kind in ("full", "tied")
        options["covariance_type"] = kind
        values |= {"means_": rng.normal(size=(*grid, D)), "covars_": spreads(rng, kind, grid)}
        priors["means_prior"], scatter = rng.normal(size=(*grid, D)), spreads(rng, kind, grid)
        if name == "GaussianHMM":
            options["covars_prior"] = 0.01
            scatter = spreads(rng, "diag", grid) if kind == "spherical" else scatter
            priors |= {"means_weight": 2.0, "covars_prior": scatter, "covars_weight": 7}
        else:
            options["n_mix"], values["weights_"] = M, rng.dirichlet([9] * M, K)
            weight = rng.uniform(1, 2, scatter.shape[:-2] if matrices else scatter.shape)
            priors |= {"covars_prior": scatter, "covars_weight": weight}
            priors |= {name: rng.uniform(1, 3, grid) for name in ("weights_prior", "means_weight")}
    return options, values, priors


def pair(name, kind, with_priors=False, **changes):
    options, values, priors = describe(name, kind, np.random.default_rng(1))
    options |= (priors if with_priors else {}) | changes
    ours, theirs = (getattr(module, name)(**options) for module in (estimators, peer))
    for attribute, value in values.items():
        setattr(ours, attribute, value.copy())
        setattr(theirs, attribute, value.copy())
    return ours, theirs, ours.sample(sum(LENGTHS), random_state=2)[0], list(values)


def assert_same_fit(ours, theirs, x, attributes):
    if isinstance(theirs, peer.GMMHMM):  # spare the k-means whose result it would not use
        theirs._init = lambda *_: None
    ours.fit(x, LENGTHS)
    theirs.fit(x, LENGTHS)
    assert ours.monitor_.iter == theirs.monitor_.iter
    assert_allclose(ours.monitor_.history, theirs.monitor_.history, rtol=1e-9)
    for attribute in attributes:
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        # hmmlearn repeats a fitted spherical matrix once for each column.
        expected = expected[:: len(expected) // len(found)]
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11, err_msg=attribute)


@pytest.mark.parametrize(("name", "kind"), CASES)
@pytest.mark.parametrize("lengths", [None, LENGTHS])
def test_inference(name, kind, lengths):
    ours, theirs, x, _ = pair(name, kind)
    for method in ("score", "aic", "bic"):
        theirs._check()
        expected = getattr(theirs, method)(x, lengths)
        assert getattr(ours, method)(x, lengths) == pytest.approx(expected, rel=1e-9)
    score, posteriors = theirs.score_samples(x, lengths)
    assert ours.score_samples(x, lengths)[0] == pytest.approx(score, rel=1e-9)
    assert_allclose(ours.predict_proba(x, lengths), posteriors, rtol=0, atol=1e-9)
    for algorithm in ("viterbi", "map"):
        score, states = theirs.decode(x, lengths, algorithm)
        assert ours.decode(x, lengths, algorithm)[0] == pytest.approx(score, rel=1e-9)
        assert_array_equal(ours.set_params(algorithm=algorithm).predict(x, lengths), states)
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())
    assert ours.n_features == theirs.n_features
    assert [(part.shape, part.dtype) for part in ours.sample(5)] == [
        (part.shape, part.dtype) for part in theirs.sample(5)
    ]


@pytest.mark.parametrize(("name", "kind"), CASES)
@pytest.mark.parametrize("with_priors", [False, True])
@pytest.mark.parametrize(("n_iter", "tol"), [(1, 0.01), (5, -np.inf), (20, 2.0)])
def test_training(name, kind, with_priors, n_iter, tol):
    assert_same_fit(*pair(name, kind, with_priors, n_iter=n_iter, tol=tol))


@pytest.mark.parametrize(("name", "kind"), CASES)
@pytest.mark.parametrize("with_priors", [False, True])
def test_training_some_parameters(name, kind, with_priors):
    emitting = getattr(estimators, name)().params[2:]
    subsets = [s for size in range(4) for s in combinations(emitting, size)]
    for index, subset in enumerate(subsets):
        if name == "GaussianHMM" and subset == ("c",):
            continue  # hmmlearn forgets to count the frames; see the next test
        letters = ["s", "t", "", "st"][index % 4] + "".join(subset)
        assert_same_fit(*pair(name, kind, with_priors, n_iter=2, tol=-np.inf, params=letters))


def test_variances_alone_are_taken_about_the_given_means():
    ours, _, x, _ = pair("GaussianHMM", "diag", n_iter=1, params="c", covars_prior=0)
    weights = ours.predict_proba(x)[:, :, None]
    expected = (weights * (x[:, None] - ours.means_) ** 2).sum(axis=0) / weights.sum(axis=0)
    assert_allclose(np.diagonal(ours.fit(x).covars_, axis1=1, axis2=2), expected)


def test_an_assigned_start_stops_as_in_hmmlearn():
    assert_same_fit(*pair("CategoricalHMM", None))


def test_trials_by_sample():
    rng = np.random.default_rng(0)
    trials = rng.integers(1, 9, sum(LENGTHS))
    ours, theirs, _, attributes = pair("MultinomialHMM", None, n_iter=3)
    ours.n_trials = theirs.n_trials = trials
    assert_same_fit(ours, theirs, rng.multinomial(trials, [0.1, 0.2, 0.3, 0.4]), attributes)


@pytest.mark.parametrize("name", sorted({name for name, _ in CASES}))
def test_signatures(name):
    ours, theirs = (signature(getattr(module, name)).parameters for module in (estimators, peer))
    assert [(p.name, p.kind) for p in ours.values()] == [(p.name, p.kind) for p in theirs.values()]
    differing = {name for name in ours if ours[name].default != theirs[name].default}
    assert differing <= {"n_iter", "tol", "min_covar", "covars_prior"}


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_native_models_go_there_and_back(name, kind):
    ours, _, x, attributes = pair(name, kind)
    native = ours.to_hmm()
    back = type(ours).from_hmm(native)
    assert native.log_likelihood(x) == back.score(x) == ours.score(x)
    for attribute in attributes:
        assert_array_equal(getattr(back, attribute), getattr(ours, attribute))


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_init_params_replaces_only_what_it_names(name, kind):
    letters = getattr(estimators, name)().init_params
    for letter in letters:
        ours, _, x, attributes = pair(name, kind, n_iter=2, params="", init_params=letter)
        before = [getattr(ours, attribute).copy() for attribute in attributes]
        with pytest.warns(UserWarning, match="fit replaces the assigned"):
            ours.fit(x, LENGTHS)
        for attribute, old in zip(attributes, before, strict=True):
            assert np.allclose(getattr(ours, attribute), old) == (attribute[0] != letter)


@pytest.mark.parametrize("kind", ["spherical", "diag"])
def test_a_prior_on_a_state_with_almost_no_data(kind):
    ours, theirs, x, attributes = pair("GaussianHMM", kind, n_iter=1)
    ours.means_[0] = theirs.means_[0] = 9
    with pytest.warns(UserWarning, match="state 0 gets no data"):
        assert_same_fit(ours, theirs, x, attributes)
