"""Against pyAgrum: inference in the unrolled network, and BIF in both directions."""

import numpy as np
import pyagrum as gum
import pytest
from dbn.networks import lattice, random_network, sensors, with_gaps

from trellium.dbn import DBN


def copy_name(node, t):
    return node.name if node.static else f"{node.name}{t}"


def unrolled(model, length):
    """Built directly, because pyAgrum reads the numbers of a BIF file in single precision."""
    network = gum.BayesNet()
    copies = [(node, t) for node in model.nodes for t in range(1 if node.static else length)]
    for node, t in copies:
        network.add(copy_name(node, t), len(node.values))
    for node, t in copies:
        parents, table, _ = node.at(t == 0)
        for parent in parents:
            source = copy_name(model[parent.removesuffix("[t-1]")], t - parent.endswith("]"))
            network.addArc(source, copy_name(node, t))
        order = [*reversed(range(len(parents))), len(parents)]
        network.cpt(copy_name(node, t)).fillWith(table.transpose(order).ravel().tolist())
    return network


def check_against_unrolled(model, evidence, length):
    network = unrolled(model, length)
    inference = gum.LazyPropagation(network)
    inference.setNumberOfThreads(1)
    inference.setEvidence(
        {
            copy_name(model[name], t): int(value)
            for name, values in evidence.items()
            for t, value in enumerate(values)
            if value is not None
        }
    )
    beliefs = model.smooth(evidence)
    assert beliefs.log_likelihood == pytest.approx(
        np.log(inference.evidenceProbability()), abs=1e-9
    )
    for name, found in beliefs.items():
        expected = [inference.posterior(copy_name(model[name], t))[:] for t in range(length)]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seed", range(25))
def test_any_wiring_and_any_gaps(seed):
    rng = np.random.default_rng(seed)
    model = random_network(rng, 4 + seed % 7, sizes=(2, 3, 5), zeros=0.2 * (seed % 2), static=True)
    evidence = with_gaps(rng, model.sample(5, seed=rng))
    evidence["v0x"][0] = None
    check_against_unrolled(model, evidence, 5)


@pytest.mark.parametrize("ring", [True, False])
def test_a_slice_too_large_for_the_cache(ring):
    rng = np.random.default_rng(1)
    others = (lambda k: [(k - 1) % 16, (k + 1) % 16]) if ring else lambda k: [(k + 5) % 16, k ^ 1]
    model = lattice(rng, 16, lambda k: [k, *others(k)])
    check_against_unrolled(model, sensors(model.sample(3, seed=0)), 3)


@pytest.mark.parametrize("seed", range(8))
def test_bif_survives_a_trip_through_pyagrum(seed, tmp_path):
    model = random_network(np.random.default_rng(seed), 5, zeros=0.2, static=True)
    model.save(ours := tmp_path / "ours.bif")
    gum.saveBN(gum.loadBN(str(ours)), str(theirs := tmp_path / "theirs.bif"))
    back = DBN.load(theirs)
    for node in model.nodes:
        assert back[node.name].static == node.static
        for first in True, False:
            assert back[node.name].at(first).parents == node.at(first).parents
            found, expected = (each.at(first).distribution for each in (back[node.name], node))
            np.testing.assert_allclose(found, expected, atol=2e-7)


def test_pyagrums_own_file_is_read_in_full_precision_and_written_back(tmp_path):
    theirs = gum.fastBN("a0{x|y|z}->at{x|y|z}<-bt;b0->bt;c[1,3]->at;a0->b0")
    gum.saveBN(theirs, str(path := tmp_path / "theirs.bif"))
    model = DBN.load(path)
    assert model["a"].parents == ("a[t-1]", "b", "c")
    np.testing.assert_allclose(model["a"].table, theirs.cpt("at")[:].transpose(2, 1, 0, 3), 1e-14)
    model.save(path)
    back = gum.loadBN(str(path))
    for name in theirs.names():
        assert back.cpt(name).names == theirs.cpt(name).names
        np.testing.assert_allclose(back.cpt(name)[:], theirs.cpt(name)[:], atol=1e-7)


def test_the_order_of_a_flat_table_is_pyagrums(tmp_path):
    (path := tmp_path / "flat.bif").write_text("""network n {}
        variable s { type discrete[3] {p, q, r}; }
        variable x0 { type discrete[2] {p, q}; }
        variable xt { type discrete[2] {p, q}; }
        probability (s) { table 0.1 0.2 0.7; }
        probability (x0) { table 0.1 0.9; }
        probability (xt | x0, s) { table 0.1 0.2 0.3 0.4 0.45 0.05 0.9 0.8 0.7 0.6 0.55 0.95; }""")
    theirs = gum.loadBN(str(path))
    for (x, s, k), found in np.ndenumerate(DBN.load(path)["x"].table):
        assert found == pytest.approx(theirs.cpt("xt")[{"x0": x, "s": s, "xt": k}])
