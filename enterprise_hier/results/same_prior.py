"""Whether a result was sampled under a model's prior."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from .description import FactorFacts
from .posterior import Posterior

# How far a model's log prior may lie from the values that a result keeps, and still be its model.
SAME_PRIOR = 1e-3
# What `populations/identity.py` adds to the words for a user's population or a tabulated prior.
IDENTITY_HASH = re.compile(r" #[0-9a-f]{12}$")


def has_same_prior(result: Posterior, model: Any) -> bool:
    """Whether the result records the populations and fixed priors of `model`, in whichever coordinates."""
    recorded, factors = result.records.description, model.describe().prior.factors
    if recorded.fingerprints is not None:
        return bool(recorded.prior.factors == factors)
    # Format version 1 has no hashes, so the densities that it kept stand in for them.
    same_words = list(map(_in_words, recorded.prior.factors)) == list(map(_in_words, factors))
    return same_words and log_prior_gap(result, model) < SAME_PRIOR


def log_prior_gap(result: Posterior, model: Any) -> float:
    """The largest difference from the log prior that the result keeps; 0 if it keeps none in these coordinates."""
    description, _, tables = result.records
    prior = model.prior.sampled_as
    if description.sampled_names != list(prior.names):
        return 0.0
    draws = np.column_stack([result.draws(name) for name in prior.names])
    if len(draws) != len(tables.log_prior):
        return 0.0
    return float(np.abs(prior.log_prob(draws) - tables.log_prior).max())


def _in_words(factor: FactorFacts) -> FactorFacts:
    return replace(factor, distribution=IDENTITY_HASH.sub("", factor.distribution))
