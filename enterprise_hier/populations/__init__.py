"""Distributions of pulsars' parameters: with hyperparameters (populations) or without."""

from .base import Distribution, NamedHyperprior, Population
from .bivariate import BivariateNormalPopulation
from .mixture import MixturePopulation
from .normal import NormalPopulation
from .optional import OptionalPopulation
from .trend import Trend
from .uniform import UniformPopulation

__all__ = [
    "BivariateNormalPopulation",
    "Distribution",
    "MixturePopulation",
    "NamedHyperprior",
    "NormalPopulation",
    "OptionalPopulation",
    "Population",
    "Trend",
    "UniformPopulation",
]
