"""The four timed jobs (likelihood, Viterbi, posteriors, one EM step) in each library.

Models and data are converted before the clock starts, and dynamax is compiled before it too.
"""

import itertools
import logging
import warnings

import numpy as np

logging.getLogger("hmmlearn").setLevel(logging.ERROR)
warnings.filterwarnings("ignore")


def estimator_jobs(module, case, **options):
    """Jobs for hmmlearn, or for anything with its interface."""
    shape = case.shape
    options |= {"n_components": shape.states, "n_iter": 1, "init_params": ""}
    values = {"transmat_": case.transitions}
    if shape.emission == "categorical":
        kind = module.CategoricalHMM
        options["n_features"] = shape.width
        values["emissionprob_"] = case.table
    elif shape.emission == "poisson":
        kind = module.PoissonHMM
        values["lambdas_"] = case.rates
    elif shape.emission == "mixture":
        kind = module.GMMHMM
        options["n_mix"] = shape.components
        values |= {"weights_": case.weights, "means_": case.means, "covars_": case.variances}
    else:
        kind = module.GaussianHMM
        options["covariance_type"] = shape.emission
        spread = case.covariances if shape.emission == "full" else case.variances
        values |= {"means_": case.means, "covars_": spread}

    # The start changes at every step, so that no library can reuse what it built from the last.
    starts = itertools.cycle([case.start * (1 - 1e-14 * turn) for turn in range(5)])

    def reset(model):
        for name, value in (values | {"startprob_": next(starts)}).items():
            setattr(model, name, value)
        return model

    model, learner = reset(kind(**options)), reset(kind(**options))
    x, lengths = case.x, case.lengths if shape.sequences > 1 else None
    if module.__name__.startswith("hmmlearn"):
        # Its GMMHMM.fit runs k-means even when nothing is to be initialised; time the step alone.
        learner._init(x, case.lengths)
        learner._init = lambda *_: None
    return [
        lambda: model.score(x, lengths),
        lambda: model.decode(x, lengths),
        lambda: model.predict_proba(x, lengths),
        lambda: reset(learner).fit(x, lengths),
    ]


def hmmlearn_jobs(case, implementation):
    from hmmlearn import hmm

    return estimator_jobs(hmm, case, implementation=implementation)


def adapter_jobs(case):
    from trellium import estimators

    return estimator_jobs(estimators, case)


def native_model(case):
    import trellium as tr

    emissions = {
        "categorical": lambda: tr.Categorical(case.table),
        "poisson": lambda: tr.Poisson(case.rates),
        "diag": lambda: tr.Gaussian(case.means, case.variances),
        "full": lambda: tr.Gaussian(case.means, case.covariances),
        "mixture": lambda: tr.GaussianMixture(case.weights, case.means, case.variances),
    }[case.shape.emission]()
    return tr.HMM(case.start, case.transitions, emissions)


def native_jobs(case):
    model = native_model(case)

    def unprepared():
        """In training each step gets a new model, whose weights are not yet laid out."""
        model.core.graph._weights.clear()
        model.core.trellis._tables.clear()
        return model

    x, lengths = case.x, case.lengths if case.shape.sequences > 1 else None
    return [
        lambda: model.log_likelihood(x, lengths),
        lambda: model.viterbi(x, lengths),
        lambda: model.posteriors(x, lengths),
        lambda: unprepared().em_step(x, lengths),
    ]


def dynamax_jobs(case):
    import jax

    jax.config.update("jax_enable_x64", True)
    import jax.numpy as jnp
    from dynamax import hidden_markov_model as hmms

    shape, put = case.shape, jnp.asarray
    k, d = shape.states, shape.width
    if shape.emission == "categorical":
        model, given = hmms.CategoricalHMM(k, 1, d), {"probs": case.table[:, None]}
    elif shape.emission == "poisson":
        model, given = hmms.PoissonHMM(k, d), {"rates": case.rates}
    elif shape.emission == "full":
        model = hmms.GaussianHMM(k, d)
        given = {"means": case.means, "covariances": case.covariances}
    else:
        given = {"means": case.means, "scale_diags": np.sqrt(case.variances)}
        if shape.emission == "diag":
            model = hmms.DiagonalGaussianHMM(k, d)
        else:
            model = hmms.DiagonalGaussianMixtureHMM(k, shape.components, d)
            given["weights"] = case.weights
    parameters, properties = model.initialize(
        initial_probs=put(case.start),
        transition_matrix=put(case.transitions),
        **{f"emission_{name}": put(value) for name, value in given.items()},
    )
    batch = put(case.rectangular(), int if shape.emission == "categorical" else float)
    state = model.initialize_m_step_state(parameters, properties)

    def em_step(parameters, batch):
        statistics, totals = jax.vmap(lambda x: model.e_step(parameters, x))(batch)
        return model.m_step(parameters, properties, statistics, state)[0], totals.sum()

    def over_batch(job):
        if shape.sequences == 1:
            return lambda parameters, batch: job(parameters, batch[0])
        return jax.vmap(job, in_axes=(None, 0))

    jobs = [
        over_batch(model.marginal_log_prob),
        over_batch(model.most_likely_states),
        over_batch(lambda parameters, x: model.smoother(parameters, x).smoothed_probs),
        em_step,
    ]
    compiled = [jax.jit(job).lower(parameters, batch).compile() for job in jobs]
    return [lambda job=job: jax.block_until_ready(job(parameters, batch)) for job in compiled]


def pomegranate_jobs(case):
    import torch
    from pomegranate import distributions as kinds
    from pomegranate.gmm import GeneralMixtureModel
    from pomegranate.hmm import DenseHMM

    torch.set_num_threads(1)
    torch.set_default_dtype(torch.float64)
    shape, put = case.shape, torch.tensor

    def diagonal(at):
        return kinds.Normal(put(case.means[at]), put(case.variances[at]), covariance_type="diag")

    def build():
        state = {
            "categorical": lambda k: kinds.Categorical(put(case.table[k][None])),
            "poisson": lambda k: kinds.Poisson(put(case.rates[k])),
            "diag": diagonal,
            "full": lambda k: kinds.Normal(put(case.means[k]), put(case.covariances[k])),
            "mixture": lambda k: GeneralMixtureModel(
                [diagonal((k, m)) for m in range(shape.components)], priors=put(case.weights[k])
            ),
        }[shape.emission]
        return DenseHMM(
            [state(k) for k in range(shape.states)],
            edges=put(case.transitions),
            starts=put(case.start),
            ends=torch.ones(shape.states) / shape.states,
            inertia=1 - 1e-9,  # every timed step then starts from the same model
            check_data=False,
        )

    model, learner = build(), build()
    batch = put(case.rectangular())
    batch = batch if shape.emission == "categorical" else batch.double()

    def em_step():
        learner.summarize(batch)
        learner.from_summaries()

    return [
        lambda: model.log_probability(batch),
        lambda: model.viterbi(batch),
        lambda: model.predict_proba(batch),
        em_step,
    ]
