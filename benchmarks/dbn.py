"""Smoothing in dynamic Bayesian networks against pyAgrum's ktbn, on one core.

Binary variables have three parents in the slice before and a sensor each, over 100 steps.
Run as `python benchmarks/dbn.py`. Times are processor seconds; the plan is made anew each time.
"""

import multiprocessing
import resource
import time

from timing import cell, machine, print_header, print_row, use_cores

use_cores(1)

import numpy as np  # noqa: E402

from trellium.dbn import DBN, Discrete, previous  # noqa: E402
from trellium.engine.factors.program import plan_for  # noqa: E402

STEPS = 100
PATIENCE = 55  # seconds for pyAgrum on one case


def case(count, wiring, seed=0):
    rng, nodes = np.random.default_rng(seed), []
    for k in range(count):
        others = [(k - 1) % count, (k + 1) % count]
        if wiring == "irregular":
            others = rng.choice(np.delete(np.arange(count), k), 2, replace=False)
        parents = [previous(f"x{p}_") for p in (k, *others)]
        moves, first, sensor = (rng.dirichlet([2, 2], shape) for shape in ((2, 2, 2), (), 2))
        nodes.append(Discrete(f"x{k}_", 2, moves, parents, first=first))
        nodes.append(Discrete(f"y{k}_", 2, sensor, f"x{k}_"))
    model = DBN(nodes)
    drawn = model.sample(STEPS, seed=rng)
    return model, {name: values for name, values in drawn.items() if name[0] == "y"}


def timed(job):
    """The best of up to five runs, or a single slow one, and the result."""
    times = []
    while len(times) < 5 and sum(times) < 1:
        started = time.process_time()
        result = job()
        times.append(time.process_time() - started)
    return min(times), result


def ours(*arguments):
    model, evidence = case(*arguments)
    DBN.smooth(*case(4, "ring"))  # loads the kernels

    def job():
        plan_for.cache_clear()
        return np.hstack(list(model.smooth(evidence).values()))

    return *timed(job), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def theirs(*arguments):
    from pyagrum import LabelizedVariable, ktbn

    model, evidence = case(*arguments)
    network = ktbn.KTBN(2)
    for node in model.nodes:
        network.addTemporal(LabelizedVariable(node.name, "", 2))
    for node in model.nodes:
        for t in 0, 1:
            parents, table, _ = node.at(t == 0)
            for parent in parents:
                network.addArc(parent.removesuffix("[t-1]"), t - parent.endswith("]"), node.name, t)
            order = [*reversed(range(len(parents))), len(parents)]
            network.cpt(node.name, t).fillWith(table.transpose(order).ravel().tolist())
    hidden = [node.name for node in model.nodes if node.name not in evidence]

    def job():
        inference = ktbn.KTBNInference(network)
        for name, values in evidence.items():
            for t, value in enumerate(values.tolist()):
                inference.addObservation(name, t, value)
        for name in hidden:
            inference.addTarget(name)
        inference.makeInference(STEPS)
        return np.hstack(
            [[inference.posterior(n, t).tolist() for t in range(STEPS)] for n in hidden]
        )

    return timed(job)


def apart(job, *arguments, patience=None):
    """In a process of its own, so that its memory is its own and it can be given up on."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            return pool.apply_async(job, arguments).get(patience)
        except multiprocessing.TimeoutError:
            return None


def main():
    print(machine())
    print_header("Variables", "Wiring", "Trellium, s", "pyAgrum, s", "Ratio", "Largest difference")
    for count in 4, 12, 16:
        for wiring in "ring", "irregular":
            seconds, beliefs, _ = apart(ours, count, wiring)
            peer = [f"stopped at {PATIENCE}", "", ""]
            if found := apart(theirs, count, wiring, patience=PATIENCE):
                difference = np.abs(found[1] - beliefs).max()
                peer = [cell([found[0]]), cell([found[0] / seconds]), f"{difference:.0e}"]
            print_row(count, wiring, cell([seconds]), *peer)
    print()
    print_header("Variables", "Wiring", "Trellium, s", "Peak memory, MB")
    for wiring, seed in [("ring", 0), *(("irregular", seed) for seed in range(4))]:
        seconds, _, megabytes = apart(ours, 20, wiring, seed)
        print_row(20, f"{wiring}, seed {seed}", cell([seconds]), cell([megabytes]))


if __name__ == "__main__":
    main()
