"""Textbook examples and published fits."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import trellium as tr

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture
def series(shared_data):
    return lambda name: pd.read_csv(shared_data / "series" / f"{name}.csv", keep_default_na=False)


def probability(model, observations):
    return np.exp(model.log_likelihood(observations))


def test_two_states_and_three_symbols():
    emissions = tr.Categorical([[0.1, 0.4, 0.5], [0.2, 0.5, 0.3]], ["v1", "v2", "v3"])
    model = tr.HMM([0.5, 0.5], [[0.5, 0.5], [0.2, 0.8]], emissions, states=["s1", "s2"])
    seen = ["v2", "v1", "v3"]
    assert probability(model, seen) == pytest.approx(0.0264)
    assert model.names(model.viterbi(seen).states) == ["s2"] * 3
    assert np.exp(model.viterbi(seen).log_probability) == pytest.approx(0.0096)


@pytest.mark.parametrize(
    ("vowels", "threshold", "error"),
    [
        (tr.Uniform([500, 1300], [1500, 2500]), 1400, 0.091667),
        (tr.Gaussian([1200, 2000], [180**2, 180**2]), 1600, 0.013134),
    ],
)
def test_the_error_of_telling_two_vowels_by_a_threshold(vowels, threshold, error):
    formants = np.arange(0.05, 4000, 0.1)
    masses = 0.1 * np.exp(vowels.log_scores(formants))
    wrong = masses[formants > threshold, 0].sum() + masses[formants < threshold, 1].sum()
    assert wrong / 2 == pytest.approx(error, abs=1e-6)


def test_a_prior_changes_the_decision_between_two_words():
    words = tr.Uniform([[-1, -1], [0, -1.5]], [[1, 1], [2, 1.5]])  # densities 1/4 and 1/6
    tokens = np.array([[0.5, -0.3], [0.2, 0.2], [-0.8, 0.7], [-0.5, -0.5]])
    for prior, decisions in ([1 / 2, 1 / 2], [0, 0, 0, 0]), ([1 / 3, 2 / 3], [1, 1, 0, 0]):
        model = tr.HMM(prior, np.eye(2), words)
        assert model.posterior_decode(tokens, [1, 1, 1, 1]).tolist() == decisions


def test_the_three_parts_of_a_phone():
    model = tr.from_arcs(
        {"onset": 1},
        {"onset": {"onset": 0.3, "mid": 0.7}, "mid": {"mid": 0.9, "end": 0.1}, "end": {"end": 0.4}},
        {
            "onset": tr.Categorical([[0.5, 0.2, 0.3]], ["C1", "C2", "C3"]),
            "mid": tr.Categorical([[0.2, 0.7, 0.1]], ["C3", "C4", "C5"]),
            "end": tr.Categorical([[0.1, 0.5, 0.4]], ["C4", "C6", "C7"]),
        },
        end={"end": 0.6},
    )
    heard, shared = ["C1", "C4", "C4", "C6"], 0.5 * 0.7 * 0.7 * 0.1 * 0.5 * 0.6
    assert probability(model, heard) == pytest.approx(shared * (0.9 * 0.7 + 0.1 * 0.4))
    assert model.names(model.viterbi(heard).states) == ["onset", "mid", "mid", "end"]


def test_two_words_that_must_run_from_their_first_state_to_their_last():
    tables = {
        "a": [[0.2, 0.3, 0.5], [0.8, 0.1, 0.1], [0.3, 0.2, 0.5]],
        "b": [[0.1, 0.2, 0.7], [0.3, 0.3, 0.4], [0.1, 0.5, 0.4]],
    }
    words = {w: tr.left_to_right(tr.Categorical(t, "xyz"), end=True) for w, t in tables.items()}
    # The paths are 1123, 1223 and 1233, and each makes four moves of probability one half.
    a = 0.2 * (0.2 * 0.1 + 0.8 * 0.1 + 0.8 * 0.5) * 0.2 / 16
    b = 0.1 * (0.1 * 0.4 + 0.3 * 0.4 + 0.3 * 0.4) * 0.5 / 16
    assert [probability(word, "xxzy") for word in words.values()] == pytest.approx([a, b])
    assert tr.union(words).posteriors("xxzy")[0, 0] == pytest.approx(a / (a + b))


def unit(symbol):
    return tr.left_to_right(tr.Categorical([[1]], [symbol]), stay=0, end=True)


def test_four_ways_to_say_tomato():
    first = tr.union([unit("ow"), unit("ah")], [0.2, 0.8])
    second = tr.union([unit("ey"), unit("aa")])
    word = tr.concatenate([unit("t"), first, unit("m"), second, unit("t"), unit("ow")])
    ways = [["t", a, "m", b, "t", "ow"] for a, b in product(["ow", "ah"], ["ey", "aa"])]
    np.testing.assert_allclose(np.exp(word.log_likelihoods(ways)), [0.1, 0.1, 0.4, 0.4])


def test_a_grammar_of_five_sentences():
    sentences = [s.split() for s in ("yes", "yes please", "no", "no thanks", "no thank you")]
    words = {word: unit(word) for sentence in sentences for word in sentence}
    grammar = tr.union([tr.concatenate({w: words[w] for w in each}) for each in sentences])
    assert grammar.emissions.n_distributions == len(words)
    np.testing.assert_allclose(np.exp(grammar.log_likelihoods(sentences)), 0.2)
    assert probability(grammar, ["yes", "thanks"]) == probability(grammar, ["no", "thank"]) == 0


def test_a_bit_string_of_unknown_length():
    words = {
        bit: tr.left_to_right(tr.Gaussian(means, [0.01, 0.01]), end=True)
        for bit, means in {"0": [0, 1], "1": [2, 3]}.items()
    }
    model = tr.loop(words)
    names = model.names(model.viterbi([2, 2, 3, 2, 3, 3, 0, 1, 0, 0, 1, 2, 3]).states)
    entered = [name for t, name in enumerate(names) if not t or name != names[t - 1]]
    assert "".join(bit for bit, state in entered if state == 0) == "11001"


@pytest.mark.parametrize("seed", range(20))
def test_earthquakes(series, seed):
    fit = tr.fit(series("earthquakes")["count"], 3, emission="poisson", seed=seed)
    assert (fit.log_likelihood, fit.aic, fit.bic) == pytest.approx(
        (-328.5275, 679.055, 708.4561), abs=2e-4
    )
    np.testing.assert_allclose(fit.model.emissions.rates.T, [[13.134, 19.713, 29.710]], atol=2e-3)


def test_the_number_of_earthquake_regimes(series):
    counts = series("earthquakes")["count"]
    selection = tr.choose_states(counts, range(1, 5), emission="poisson")
    assert selection.best is selection.fits[2]
    assert (selection.best.log_likelihood, selection.best.bic) == pytest.approx(
        (-341.8787, 707.1216), abs=2e-4
    )
    assert selection.fits[4].log_likelihood > -326.6749
    assert tr.choose_states(counts, [2, 3, 4], criterion="aic", emission="poisson").best.aic < 679.1


def test_earthquakes_from_the_stationary_start(series):
    moves = [[0.9546243, 0.0244426, 0.0209331], [0.0497668, 0.8993673, 0.0508659]]
    emissions = tr.Poisson([13.14573, 19.72101, 29.71437])
    model = tr.HMM([1, 0, 0], [*moves, [0, 0.196642, 0.803358]], emissions)
    np.testing.assert_allclose(model.stationary(), [0.443642, 0.4044983, 0.1518597], atol=1e-5)
    total = model.replace(start=model.stationary()).log_likelihood(series("earthquakes")["count"])
    assert total == pytest.approx(-329.4603, abs=1e-4)


def test_response_times(series):
    fit = tr.fit(series("speed"), 2, columns="rt")
    assert fit.log_likelihood == pytest.approx(-88.7306, abs=1e-4)
    assert (fit.aic, fit.bic) == pytest.approx((191.5, 220.1), abs=0.05)
    emissions = fit.model.emissions
    found = (
        emissions.means[:, 0],
        np.sqrt(emissions.variances[:, 0]),
        np.diag(fit.model.transitions),
    )
    np.testing.assert_allclose(found, [[5.510, 6.385], [0.192, 0.244], [0.884, 0.916]], atol=1e-3)


def test_response_times_with_accuracy(series):
    times = tr.Gaussian([5.52, 6.39], [0.202**2, 0.24**2])
    accuracy = tr.Categorical([[0.528, 0.472], [0.902, 0.098]], ["cor", "inc"])
    model = tr.HMM(
        [0, 1],
        [[0.899, 0.101], [0.084, 0.916]],
        tr.Independent([times, accuracy]),
        columns=["rt", "corr"],
        sequence_column="series",
    )
    assert model.log_likelihood(series("speed")) == pytest.approx(-296.115107102, abs=1e-8)


def ice_cream_model(cold_stays, hot_cones):
    emissions = tr.Categorical([[0.7, 0.2, 0.1], hot_cones], [1, 2, 3])
    moves = [[cold_stays, 0.9 - cold_stays], [0.1, 0.8]]
    return tr.HMM([0.5, 0.5], moves, emissions, end=[0.1, 0.1])


def test_ice_cream(series):
    cones, model = series("ice_cream")["cones"], ice_cream_model(0.8, [0.1, 0.2, 0.7])
    assert probability(model, cones) / 9.12756e-19 == pytest.approx(1, rel=1e-6)
    np.testing.assert_allclose(model.posteriors(cones)[:2, 1], [0.871, 0.977], atol=5e-4)
    model = ice_cream_model(0.7, [0.1, 0.3, 0.6]).fit(cones, max_iterations=2).model
    expected = [
        [0.019188, 0.885892, 0.112889, 0.001218, 0.714544, 0.168586, 0.116870],
        [0.980812, 0.085481, 0.862167, 0.052352, 0.044342, 0.458226, 0.497432],
    ]
    found = np.c_[model.start, model.transitions, model.end, model.emissions.probabilities]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_umbrella(series):
    table, umbrella = series("umbrella"), tr.Bernoulli([0.2, 0.9])
    model = tr.ergodic(umbrella, stay=0.7, columns="umbrella", sequence_column="series")
    np.testing.assert_allclose(model.posteriors(table)[:, 1], table["smoothed_rain"], atol=5e-5)
    np.testing.assert_array_equal(model.viterbi(table).states, table["viterbi_rain"])


def test_tagging_by_counting(series):
    options = {"columns": "word", "sequence": "sentence", "unknown": "<unk>", "pseudocount": 0.1}
    model, test = (
        tr.fit(series("ud_ewt_dev"), labels="upos", **options).model,
        series("ud_ewt_test"),
    )
    assert model.log_likelihood(test) == pytest.approx(-170567.7089, abs=1e-4)
    # Paths through unseen words can tie, and rounding then picks among them.
    assert abs(np.sum(model.names(model.viterbi(test).states) == test["upos"]) - 20_479) <= 2


@pytest.mark.parametrize("seed", range(3))
def test_two_states_find_the_vowels_of_english(series, seed):
    words = [word.lower() for word in series("ud_ewt_dev")["word"] if word.isalpha()]
    text = " ".join(filter(str.isascii, words))[:30_000]
    emissions = tr.fit(text, 2, seed=seed).model.emissions
    side = dict(zip(emissions.symbols, emissions.probabilities.argmax(axis=0), strict=True))
    assert {side[letter] for letter in "aeiou"} == {side["e"]}
    assert {side[letter] for letter in "bcdfhlmnrstvw"} == {1 - side["e"]}
