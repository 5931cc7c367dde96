"""What a network takes, and what it says to what it cannot take."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from dbn.networks import Enumeration, random_network

from trellium import DataError, FileError, ModelError, TooLargeError, store
from trellium.dbn import DBN, Continuous, Deterministic, Discrete, ImpossibleEvidenceError, previous
from trellium.emissions import Gaussian

STAY = [[0.7, 0.3], [0.3, 0.7]]
RAIN = Discrete("rain", ["no", "yes"], STAY, previous("rain"), first=[0.5, 0.5])
UMBRELLA = Discrete("umbrella", 2, [[0.8, 0.2], [0.1, 0.9]], "rain")
WEATHER = DBN([RAIN, UMBRELLA])


@pytest.mark.parametrize("form", [dict, pd.DataFrame, pl.DataFrame])
def test_the_umbrella_world(form):
    evidence = form({"umbrella": [1, 1, 0, 1, 1]})
    rain = WEATHER.smooth(evidence)["rain"][:, 1]
    np.testing.assert_allclose(rain, [0.8673, 0.8204, 0.3075, 0.8204, 0.8673], atol=5e-5)
    assert WEATHER.decode(evidence)["rain"].tolist() == ["yes", "yes", "no", "yes", "yes"]


def test_gaps_and_values_may_be_written_in_several_ways():
    expected = WEATHER.log_likelihood({"umbrella": [1, None, 0]})
    masked = np.ma.masked_array([1, 7, 0], [False, True, False])
    for column in [1.0, np.nan, 0.0], ["1", None, "0"], pd.array([1, None, 0]), masked:
        assert WEATHER.log_likelihood({"umbrella": column}) == expected


def test_sequences_may_be_empty_or_without_evidence():
    np.testing.assert_allclose(WEATHER.smooth({}, [2])["umbrella"], [[0.45, 0.55]] * 2)
    assert WEATHER.smooth({"umbrella": []})["rain"].shape == (0, 2)
    assert WEATHER.smooth([]) == []
    totals = WEATHER.log_likelihoods({"umbrella": [1, 0]}, [0, 1, 0, 1, 0])
    np.testing.assert_allclose(np.exp(totals), [1, 0.55, 1, 0.45, 1])


def test_a_measurement_is_found_by_its_name_or_its_columns():
    model = WEATHER.replace(Continuous("air", Gaussian(np.eye(2), np.ones((2, 2))), "rain"))
    air = model.sample(4, seed=0)["air"]
    assert model.log_likelihood({"air2": air[:, 1], "air1": air[:, 0]}) == model.log_likelihood(
        {"air": air}
    )
    assert model.log_likelihood({"air2": air[:, 1]}) == model.log_likelihood(
        {"air": air * [np.nan, 1]}
    )
    with pytest.raises(DataError, match="step 1: air2 is inf"):
        model.smooth({"air": [[0, 0], [0, np.inf]]})


def test_samples_follow_the_distribution():
    model = random_network(np.random.default_rng(3), 3, static=True, zeros=0.2)
    truth = Enumeration(model, {node.name: [None] * 3 for node in model.nodes}, 3)
    drawn = model.sample(3, 10_000, seed=0)
    for name in truth.values:
        values = np.array([own[name] for own in drawn])
        shares = (values[..., None] == model[name].values).mean(axis=0)
        np.testing.assert_allclose(shares, truth.marginals(name), atol=0.02)
    assert model.log_likelihood(drawn) > -np.inf


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        (lambda: [Discrete("a", 2, STAY, "b"), Discrete("b", 2, STAY, "a")], "a: is on a cycle"),
        (
            lambda: [Discrete("a", 2, [[1, 0], [0.5, 0.6]], previous("a"), first=[1, 0])],
            r"a after the first step: the row for a\[t-1\]=1 sums to 1.1",
        ),
        (
            lambda: [Discrete("a", 2, STAY, previous("a"), first=[1, 1])],
            "a at the first step: the table sums to 2",
        ),
        (lambda: [Discrete("a", 2, STAY, previous("a"))], "a: .* Give it as `first`"),
        (lambda: [UMBRELLA], "umbrella: its parent 'rain' is not among"),
        (lambda: [RAIN, RAIN], "rain: two variables"),
        (lambda: [RAIN, Discrete("a", 3, STAY, "rain")], r"a: .* expected \(2, 3\)"),
        (lambda: [RAIN, Discrete("a", 2, STAY, "rain", static=True)], "a: .* 'rain' changes"),
        (lambda: [RAIN, Deterministic("a", 2, str, "rain")], "a: the row for rain=no gives 'no'"),
        (lambda: [RAIN, Continuous("a", Gaussian([0], [1]), "rain")], "a: has 1 distributions"),
        (lambda: [Continuous("rain", Gaussian([0], [1])), UMBRELLA], "'rain' is continuous"),
    ],
)
def test_a_wrong_network_is_named(nodes, message):
    with pytest.raises(ModelError, match=message):
        DBN(nodes())


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({"snow": [1]}, "no variable 'snow'"),
        ({"rain": ["no", "hail"]}, "step 1: rain is 'hail', expected one of 'no', 'yes'"),
        ([{"umbrella": [1]}, {"umbrella": [0, 0, -1]}], "sequence 1, step 2: umbrella is -1"),
        ({"rain": ["no"], "umbrella": [1, 1]}, "rain has 1 and umbrella has 2"),
        ({"rain": "no"}, "rain: .* a value for each step"),
        (np.zeros(3), "expected a dict"),
    ],
)
def test_wrong_evidence_is_named(evidence, message):
    with pytest.raises(DataError, match=message):
        WEATHER.smooth(evidence)


@pytest.mark.parametrize("length", [2, 20_000])
def test_impossible_evidence_names_the_variable_and_the_step(length):
    latch = Discrete("latch", 2, [[0.5, 0.5], [0, 1]], previous("latch"), first=[0.5, 0.5])
    model = DBN([RAIN, UMBRELLA, Deterministic("lamp", 2, int, "latch"), latch])
    evidence = [{"lamp": [0]}, {"lamp": [1] * length + [0, 1], "umbrella": [1] * (length + 2)}]
    assert model.log_likelihoods(evidence).tolist() == [pytest.approx(np.log(0.5)), -np.inf]
    jobs = [model.smooth, model.filter, model.decode, model.fit]
    if length < 100:
        jobs += [
            lambda own, m=m: model.filter(own, method=m) for m in ("boyen-koller", "particles")
        ]
    for job in jobs:
        with pytest.raises(
            ImpossibleEvidenceError, match=f"^sequence 1, step {length}: lamp=0"
        ) as error:
            job(evidence)
        assert pickle.loads(pickle.dumps(error.value)).variable == "lamp"


def test_a_static_variable_takes_one_value():
    model = DBN([Discrete("rain", ["no", "yes"], [0.5, 0.5], static=True), UMBRELLA])
    for rain in "yes", [None, "yes"], ["yes", "yes"]:
        total = model.log_likelihood({"rain": rain, "umbrella": [1, 1]})
        assert total == pytest.approx(np.log(0.5 * 0.81))
    with pytest.raises(ImpossibleEvidenceError, match="step 1: rain=no"):
        model.smooth({"rain": ["yes", "no"]})


def test_a_model_file_is_checked_as_it_loads(tmp_path):
    content = WEATHER.to_content()
    content["nodes"][0]["table"] = np.ones((3, 3)) / 3
    store.save(tmp_path / "bad.npz", "dbn", content)
    with pytest.raises(FileError, match=r"bad\.npz: does not hold a valid model: rain"):
        DBN.load(tmp_path / "bad.npz")


def test_what_has_no_small_hmm_is_refused():
    with pytest.raises(TooLargeError, match="2 states"):
        WEATHER.to_hmm(most_states=1)
    late = Discrete("puddle", 2, STAY, previous("rain"), first=[1, 0])
    with pytest.raises(ModelError, match="puddle: depends on the slice before"):
        WEATHER.replace(late).to_hmm()
