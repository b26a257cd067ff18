"""Turns weighted draws into a `Result`."""

from importlib.metadata import PackageNotFoundError, version
from platform import python_version
from typing import Any

import numpy as np

from ..importance.estimates import Estimate
from ..importance.weights import effective_size, normalised, resample
from ..likelihood.array import ArrayLikelihood
from ..model import Model
from ..results.prior_tables import population_bands, prior_tables
from ..results.result import Result
from ..support.arrays import positions
from .kept_pools import CHECKED_DRAWS, term_check

PACKAGES = (
    "enterprise-hier",
    "enterprise-pulsar",
    "enterprise-extensions",
    "nessai",
    "nflows",
    "torch",
    "numpy",
    "scipy",
    "numba",
)
# Draws kept for each effective one, and the values that a result may hold unless its ESS needs more.
OVERSAMPLING = 4
MAX_VALUES = 3_000_000
# Resampling to OVERSAMPLING times the ESS adds at most this share to the variance of a mean.
RESAMPLING_MARGIN = 1.12


def make_result(
    model: Model, estimate: Estimate, least_ess: float, seed: int, rng: np.random.Generator, **diagnostics: Any
) -> Result:
    """Resample `estimate` to equal weights, and add what later analyses need without the model."""
    weights, prior = normalised(estimate.log_weights), model.prior
    room = max(MAX_VALUES / estimate.values.shape[1], OVERSAMPLING * RESAMPLING_MARGIN**2 * least_ess)
    count = int(min(OVERSAMPLING * effective_size(estimate.log_weights), room))
    rows = resample(weights, count, rng)
    fractions = (count * weights) % 1
    ess = 1 / (1 / estimate.ess + (fractions * (1 - fractions)).sum() / count**2)
    values = estimate.values[rows]
    samples = prior.outputs(values)
    physical = values[:CHECKED_DRAWS, positions(model.physical_names, prior.sampled_as.names)]
    terms = model.likelihood.terms if isinstance(model.likelihood, ArrayLikelihood) else ()
    tables = {
        "sample_stats": {"log_prior": prior.sampled_as.log_prob(values)},
        "likelihood_check": {"log_likelihood": model.likelihood(physical)},
        "term_check": {term.pulsar: term_check(term, samples) for term in terms},
        "prior_bounds": dict(zip(("lower", "upper"), prior.sampled_as.bounds.T.copy(), strict=True)),
        **prior_tables(prior, rng).to_groups(),
        **population_bands(prior.hierarchy, samples).to_groups(),
        **estimate.tables,
    }
    paths = {pulsar: dict(path) for pulsar, path in model.likelihood.paths.items()}
    return Result(
        samples=samples,
        log_evidence=estimate.log_evidence,
        log_evidence_error=estimate.log_evidence_error,
        ess=float(ess),
        diagnostics=diagnostics | estimate.diagnostics | {"likelihood": paths},
        description=model.describe().to_dict(),
        seed=seed,
        versions=versions(),
        tables={name: table for name, table in tables.items() if table},
    )


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # The core runs from saved arrays without Enterprise.
            continue
    return found
