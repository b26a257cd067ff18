"""Turns weighted draws into a `Result`."""

from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, version
from platform import python_version

import numpy as np

from ..importance.estimates import Estimate
from ..importance.weights import effective_size, normalised, resample
from ..model import Model
from ..results.diagnostics import Diagnostics
from ..results.prior_tables import population_bands, prior_tables
from ..results.result import Result
from ..results.tables import Tables
from ..support.arrays import Array, positions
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


def make_result(model: Model, estimate: Estimate, least_ess: float, seed: int, rng: np.random.Generator) -> Result:
    """Resample `estimate` to equal weights, and add what later analyses need without the model."""
    values, ess = _resampled(estimate, least_ess, rng)
    samples = model.prior.outputs(values)
    paths = {pulsar: dict(path) for pulsar, path in model.likelihood.paths.items()}
    diagnostics = estimate.diagnostics | Diagnostics(**vars(estimate.checks), likelihood=paths)
    tables = _tables(model, values, samples, rng) | estimate.tables
    return Result(
        samples=samples,
        log_evidence=estimate.log_evidence,
        log_evidence_error=estimate.log_evidence_error,
        ess=ess,
        diagnostics=diagnostics.to_dict(),
        description=model.describe().to_dict(),
        seed=seed,
        versions=versions(),
        tables=tables.to_groups(),
    )


def _resampled(estimate: Estimate, least_ess: float, rng: np.random.Generator) -> tuple[Array, float]:
    """Equally weighted draws, and their effective size.

    Rounding a draw's due n w to whole copies adds f (1 - f) / n² to 1 / ESS, where f is its fraction.
    """
    weights = normalised(estimate.log_weights)
    room = max(MAX_VALUES / estimate.values.shape[1], OVERSAMPLING * RESAMPLING_MARGIN**2 * least_ess)
    count = int(min(OVERSAMPLING * effective_size(estimate.log_weights), room))
    fractions = (count * weights) % 1
    ess = 1 / (1 / estimate.ess + (fractions * (1 - fractions)).sum() / count**2)
    return estimate.values[resample(weights, count, rng)], float(ess)


def _tables(model: Model, values: Array, samples: Mapping[str, Array], rng: np.random.Generator) -> Tables:
    prior = model.prior.sampled_as
    lower, upper = prior.bounds.T.copy()
    physical = values[:CHECKED_DRAWS, positions(model.physical_names, prior.names)]
    terms = model.likelihood.by_pulsar.terms if model.likelihood.by_pulsar else ()
    of_draws = Tables(
        log_prior=prior.log_prob(values),
        lower_bounds=lower,
        upper_bounds=upper,
        likelihood_check=model.likelihood(physical),
        term_check={term.pulsar: term_check(term, samples) for term in terms},
    )
    return of_draws | prior_tables(model.prior, rng) | population_bands(model.prior.hierarchy, samples)


def versions() -> dict[str, str]:
    found = {"python": python_version()}
    for package in PACKAGES:
        try:
            found[package] = version(package)
        except PackageNotFoundError:  # The core runs from saved arrays without Enterprise.
            continue
    return found
