import numpy as np
import pytest
from dbn.networks import lattice, random_network, sensors, with_gaps

from trellium import TooLargeError


def case(seed):
    rng = np.random.default_rng(seed)
    model = random_network(rng, 4, static=True, measured=True, zeros=0.1)
    evidence = [with_gaps(rng, own) for own in model.sample(6, 2, seed=rng)]
    return model, evidence, [node.name for node in model.nodes]


def check_close(found, expected, tolerance):
    for own, truth in zip(found, expected, strict=True):
        assert own.log_likelihood == pytest.approx(truth.log_likelihood, abs=3 * tolerance)
        for name in truth:
            np.testing.assert_allclose(own[name], truth[name], atol=tolerance)


@pytest.mark.parametrize("seed", range(10))
def test_boyen_koller_with_one_cluster_is_exact(seed):
    model, evidence, names = case(seed)
    found = model.filter(evidence, variables=names, method="boyen-koller", clusters=[names])
    check_close(found, model.filter(evidence, variables=names), 1e-10)


def test_boyen_koller_projects_on_to_its_clusters_after_each_step():
    model = lattice(np.random.default_rng(0), 3, lambda k: range(3))
    evidence, hmm = sensors(model.sample(8, seed=0)), model.to_hmm()
    found = model.filter(evidence, method="boyen-koller", clusters=[["x0_", "x2_"]])
    prior = hmm.start
    for t, scores in enumerate(hmm.emissions.log_scores(np.column_stack(list(evidence.values())))):
        joint = (prior * np.exp(scores)).reshape(2, 2, 2)
        joint /= joint.sum()
        np.testing.assert_allclose(found["x1_"][t], joint.sum(axis=(0, 2)))
        projected = joint.sum(axis=1, keepdims=True) * joint.sum(axis=(0, 2), keepdims=True)
        prior = projected.ravel() @ hmm.transitions


@pytest.mark.parametrize("seed", range(6))
def test_many_particles_come_close(seed):
    model, evidence, names = case(seed)
    found = model.filter(evidence, variables=names, method="particles", particles=100_000)
    check_close(found, model.filter(evidence, variables=names), 0.05)


@pytest.mark.parametrize("count", [40, 200])
def test_a_network_too_large_is_refused_and_can_be_filtered_approximately(count):
    model = lattice(np.random.default_rng(0), count, lambda k: [k, (k + 1) % count])
    evidence = sensors(model.sample(2, seed=0))
    for job in model.smooth, model.decode, model.log_likelihood, model.fit:
        with pytest.raises(
            TooLargeError, match=r"would need .* 'boyen-koller' or 'particles'"
        ) as error:
            job(evidence)
        assert len(str(error.value)) < 400
    first = model["x0_"].first_table * model["y0_"].table[:, evidence["y0_"][0]]
    beliefs = model.filter(evidence, method="boyen-koller")
    np.testing.assert_allclose(beliefs["x0_"][0], first / first.sum())
    assert model.predict(evidence, 3, method="particles", particles=50)["x0_"].shape == (3, 2)
