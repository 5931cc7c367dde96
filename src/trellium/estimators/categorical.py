"""The estimator whose states emit symbols."""

from collections.abc import Hashable, Iterable
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from trellium.compute.arrays import Array, check_fits
from trellium.emissions import Categorical
from trellium.errors import DataError, ModelError
from trellium.estimators.attributes import CHAIN, Parameter, Values, shaped
from trellium.estimators.estimator import Estimator
from trellium.estimators.priors import pseudocounts
from trellium.hmm.checks import check_count
from trellium.hmm.sequences import Sequences
from trellium.hmm.templates import blank_emissions


class CategoricalHMM(Estimator):
    """State i emits symbol v with probability `emissionprob_[i, v]`. `X` is one column.

    Numbers must be 0 to `n_features - 1`. Other symbols, such as strings, are listed in `symbols_`.
    """

    _parameters = (*CHAIN, Parameter("e", "emissionprob_", "probabilities"))
    _structure = attrgetter("n_components", "_symbols")
    _prior_arguments = attrgetter("emissionprob_prior")
    _emission_type = Categorical

    emissionprob_: Any
    _symbols: tuple[Hashable, ...] | None = None

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Any = None,
        n_iter: int | None = None,
        tol: float | None = None,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
    ) -> None:
        super().__init__(
            n_components, startprob_prior, transmat_prior, algorithm, random_state,
            n_iter, tol, verbose, params, init_params, implementation,
        )  # fmt: skip
        self.emissionprob_prior, self.n_features = emissionprob_prior, n_features

    @property
    def symbols_(self) -> Any:
        """The symbol of each column of `emissionprob_`, or None if they are the numbers."""
        return self._symbols

    @symbols_.setter
    def symbols_(self, symbols: Iterable[Hashable] | None) -> None:
        self._symbols = None if symbols is None else tuple(symbols)

    @classmethod
    def _arguments_for(cls, emissions: Categorical) -> dict[str, Any]:
        if emissions.unknown is not None:
            raise ModelError("CategoricalHMM cannot hold a symbol that stands for unknown ones")
        return {}

    def _emissions(self, values: Values) -> Categorical:
        table = shaped(values, "emissionprob_", self.n_components, values["n_features"])
        return Categorical(table, values.get("_symbols"))

    def _emission_values(self, emissions: Categorical) -> dict[str, Any]:
        return {"emissionprob_": emissions.probabilities.copy(), "_symbols": emissions.symbols}

    def _placeholders(self, sequences: Sequences) -> dict[str, Any]:
        found = blank_emissions(sequences, 1, "categorical", "diagonal", 1, None, None)
        if not isinstance(found, Categorical):
            raise DataError(f"X has {found.n_columns} columns, expected one of symbols")
        symbols: Any = found.symbols
        width = found.n_symbols
        if symbols is not None and all(isinstance(each, int | float) for each in symbols):
            # Any number that is not a column's is left for `encode` to name.
            whole = [each for each in symbols if isinstance(each, int)]
            symbols, width = None, max([0, *whole]) + 1
        if (given := vars(self)["n_features"]) is not None:
            width = check_count("n_features", given, 1)
        check_fits(200 * self.n_components * width, f"a table of {width:,} symbols")
        return {
            "emissionprob_": np.full((self.n_components, width), 1 / width),
            "_symbols": symbols,
        }

    def _emission_priors(self, emissions: Categorical) -> dict[str, Any]:
        shape = emissions.probabilities.shape
        return {"probabilities": pseudocounts(self, "emissionprob_prior", *shape)}

    def _rows(self, array: Array) -> Array:
        """hmmlearn also takes a sequence laid out as a single row."""
        return array.T if array.ndim == 2 and len(array) == 1 else array
