"""The estimator whose states emit mixtures of normal distributions."""

from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute.arrays import Floats
from trellium.emissions import GaussianMixture
from trellium.engine.batch import Batch
from trellium.engine.trellis.trellis import Expectations
from trellium.estimators import covariances
from trellium.estimators.attributes import CHAIN, Parameter, Values, shaped
from trellium.estimators.estimator import Estimator
from trellium.estimators.priors import everywhere, informative, prior, pseudocounts
from trellium.hmm.checks import check_count
from trellium.hmm.core import Core
from trellium.hmm.sequences import Sequences
from trellium.training import Rules

_ALL_BUT_VARIANCES = frozenset({"weights", "means"})


class GMMHMM(Estimator):
    """Each state emits from one of `n_mix` normal distributions: `weights_`, `means_`, `covars_`.

    `covars_` is (states, n_mix) for "spherical", with one axis of features more for "diag" and
    two for "full", and (states, features, features) for "tied". `min_covar` and the floor on
    variances are as for `GaussianHMM`.
    """

    _parameters = (
        *CHAIN,
        Parameter("m", "means_", "means"),
        Parameter("c", "covars_", "variances"),
        Parameter("w", "weights_", "weights"),
    )
    _structure = attrgetter("n_components", "n_mix", "covariance_type", "min_covar")
    _prior_arguments = attrgetter(
        "weights_prior", "means_prior", "means_weight", "covars_prior", "covars_weight"
    )
    _emission_type = GaussianMixture

    weights_: Any
    means_: Any
    covars_: Any

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Any = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
    ) -> None:
        super().__init__(
            n_components, startprob_prior, transmat_prior, algorithm, random_state,
            n_iter, tol, verbose, params, init_params, implementation,
        )  # fmt: skip
        self.n_mix, self.covariance_type, self.min_covar = n_mix, covariance_type, min_covar
        self.weights_prior = weights_prior
        self.means_prior, self.means_weight = means_prior, means_weight
        self.covars_prior, self.covars_weight = covars_prior, covars_weight

    @classmethod
    def _arguments_for(cls, emissions: GaussianMixture) -> dict[str, Any]:
        return covariances.covariance_arguments(emissions) | {"n_mix": emissions.n_components}

    def _grid(self) -> tuple[int, int]:
        return self.n_components, check_count("n_mix", self.n_mix, 1)

    def _emissions(self, values: Values) -> GaussianMixture:
        grid, kind = self._grid(), self.covariance_type
        means = shaped(values, "means_", *grid, values.get("n_features"))
        covariances.check_min_covar(self.min_covar)
        return GaussianMixture(
            shaped(values, "weights_", *grid),
            means,
            shaped(values, "covars_", *covariances.compact_shape(kind, grid, means.shape[2])),
            covariances.native_covariance(kind),
            min_variance=self._min_variance,
        )

    def _emission_values(self, emissions: GaussianMixture) -> dict[str, Any]:
        return {
            "weights_": emissions.weights.copy(),
            "means_": emissions.means.copy(),
            "covars_": emissions.variances.copy(),
        }

    def _placeholders(self, sequences: Sequences) -> dict[str, Any]:
        grid, n = self._grid(), np.size(sequences.values[0])
        return {
            "weights_": np.full(grid, 1 / self.n_mix),
            "means_": np.zeros((*grid, n)),
            "covars_": covariances.unit_covariances(self.covariance_type, grid, n),
        }

    def _widened(self, covars: Floats) -> Floats:
        return covariances.widened(self.covariance_type, covars, self.min_covar)

    def _n_emission_parameters(self, emissions: GaussianMixture) -> int:
        """hmmlearn counts the weights of one state only."""
        return super()._n_emission_parameters(emissions.components) + self.n_mix - 1

    def _emission_priors(self, emissions: GaussianMixture) -> dict[str, Any]:
        grid, n = self._grid(), emissions.n_columns
        means = _by_component(prior(self, "means_prior", *grid, n), n)
        return {
            "weights": pseudocounts(self, "weights_prior", *grid),
            "means": (means, _by_component(prior(self, "means_weight", *grid), 1)),
            "variances": self._covariance_prior(n),
        }

    def _covariance_prior(self, n: int) -> tuple[Any, Any]:
        """As (scatter, weight in frames), from an inverse Wishart or an inverse gamma."""
        kind, grid = self.covariance_type, self._grid()
        shape = covariances.compact_shape(kind, grid, n)
        if kind in ("full", "tied"):
            offset = n + 1 + (self.n_mix if kind == "tied" else 1)
            scale = prior(self, "covars_prior", *shape)
            freedom = prior(self, "covars_weight", *shape[:-2], default=-offset)
            return everywhere(_by_component(scale, n, n), n), _by_component(freedom + offset)
        # The default is flat for "diag", and for "spherical" only if n_mix equals n.
        shared, each, default = (1, (n,), -1.5) if kind == "diag" else (n, (), -1 - self.n_mix / 2)
        alpha = _by_component(prior(self, "covars_prior", *shape, default=default), *each)
        beta = _by_component(prior(self, "covars_weight", *shape), *each)
        return 2 * beta / shared, 1 + 2 * (alpha + 1) / shared

    def _maximised(self, core: Core, expected: Expectations, batch: Batch, rules: Rules) -> Core:
        """hmmlearn takes the data's scatter about the old means, but the prior's about the new."""
        if "variances" in rules.frozen or "means" in rules.frozen:
            return core.maximised(expected, batch.frames, rules)
        statistics, frames, emissions = expected.statistics, batch.frames, core.emissions
        others = Rules(rules.frozen | {"variances"}, rules.priors)
        priors = {}
        if rules.priors:
            scatter, weight = rules.priors.get("variances", (0.0, 0.0))
            if "means" in rules.priors:
                moved: Any = emissions.maximised(statistics, frames, others)
                scatter = scatter + self._scatter(moved.components.means, *rules.priors["means"])
            priors = informative({"variances": (scatter, weight)})
        # The means have not moved, so the same statistics serve for the second update.
        widened = emissions.maximised(statistics, frames, Rules(_ALL_BUT_VARIANCES, priors))
        return Core(core.graph, widened, None).maximised(expected, frames, others)

    def _scatter(self, means: Any, centre: Any, weight: Any) -> Any:
        """The means' weighted scatter about their prior, shaped as the components' variances."""
        offsets, kind = means - centre, self.covariance_type
        if kind in ("diag", "spherical"):
            squares = weight * offsets**2
            return squares if kind == "diag" else squares.mean(axis=1)
        products = (weight * offsets)[:, :, None] * offsets[:, None, :]
        if kind == "full":
            return products
        return products.reshape(*self._grid(), *products.shape[1:]).sum(axis=1)


def _by_component(values: Any, *each: int) -> Any:
    """Merge the axes of states and components, as the native mixture does."""
    return values.reshape(-1, *each) if np.ndim(values) else values
