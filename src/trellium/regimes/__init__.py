"""Regime switching: regressions, covariates, stationary starts, and checks on any fitted HMM."""

from trellium.regimes.learning import fit
from trellium.regimes.model import RegimeModel
from trellium.regimes.regression import Regression
from trellium.regimes.residuals import Residuals, pseudo_residuals
from trellium.regimes.transitions import Logistic
from trellium.regimes.uncertainty import Estimate, StandardErrors, standard_errors

__all__ = [
    "Estimate",
    "Logistic",
    "RegimeModel",
    "Regression",
    "Residuals",
    "StandardErrors",
    "fit",
    "pseudo_residuals",
    "standard_errors",
]
