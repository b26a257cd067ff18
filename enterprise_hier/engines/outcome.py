"""Turns weighted draws into a `Result`."""

import numpy as np

from ..execution.versions import versions
from ..importance.estimates import Estimate
from ..importance.weights import effective_size, normalised, resample
from ..model import Model
from ..results.diagnostics import Diagnostics
from ..results.modes import separate_modes
from ..results.prior_tables import population_bands, presence_table, prior_tables
from ..results.result import Result
from ..results.tables import Tables
from ..support.arrays import Array, positions

# Draws kept for each effective one, and the values that a result may hold unless its ESS needs more.
OVERSAMPLING = 4
MAX_VALUES = 3_000_000
# Resampling to OVERSAMPLING times the ESS adds at most this share to the variance of a mean.
RESAMPLING_MARGIN = 1.12
# Draws from the prior that measure its excluded share, to about 1%.
EXCLUSION_DRAWS = 2000


def make_result(model: Model, estimate: Estimate, least_ess: float, seed: int, rng: np.random.Generator) -> Result:
    """Resample `estimate` to equal weights, and add what later analyses need without the model."""
    values, ess = _resampled(estimate, least_ess, rng)
    paths = {
        pulsar: {"path": path["path"], "reason": path["reason"]} for pulsar, path in model.likelihood.paths.items()
    }
    diagnostics = estimate.diagnostics | Diagnostics(**vars(estimate.checks), likelihood=paths)
    result = Result(
        samples=model.prior.outputs(values),
        log_evidence=estimate.log_evidence,
        log_evidence_error=estimate.log_evidence_error,
        ess=ess,
        diagnostics=diagnostics.to_dict(),
        description=model.describe().to_dict(),
        seed=seed,
        versions=versions(),
        tables=estimate.tables.to_groups(),
    )
    for add in (_with_presence, _with_modes, _with_tables, _with_bands, _with_excluded_share):
        try:
            result = add(result, model, values, rng)
        except Exception as error:  # These call users' own code in new ways, and must not cost the posterior.
            result = result.with_diagnostics(Diagnostics(tables_failure=f"{type(error).__name__}: {error}"))
    return result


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


def _with_presence(result: Result, model: Model, values: Array, rng: np.random.Generator) -> Result:
    return result.with_tables(presence_table(model.prior.hierarchy, result.samples).to_groups())


def _with_modes(result: Result, model: Model, values: Array, rng: np.random.Generator) -> Result:
    drawn = {name: draws for name in result.samples if len(draws := result.if_present(name))}
    found = {name: modes for name, draws in drawn.items() if len(modes := separate_modes(draws)) > 1}
    return result.with_diagnostics(Diagnostics(modes=found))


def _with_tables(result: Result, model: Model, values: Array, rng: np.random.Generator) -> Result:
    prior = model.prior.sampled_as
    lower, upper = prior.bounds.T.copy()
    tables = Tables(log_prior=prior.log_prob(values), lower_bounds=lower, upper_bounds=upper)
    return result.with_tables((tables | prior_tables(model.prior, rng)).to_groups())


def _with_bands(result: Result, model: Model, values: Array, rng: np.random.Generator) -> Result:
    return result.with_tables(population_bands(model.prior.hierarchy, result.samples).to_groups())


def _with_excluded_share(result: Result, model: Model, values: Array, rng: np.random.Generator) -> Result:
    """The share of the prior in which the processes' covariance is not positive definite."""
    prior = model.prior.sampled_as
    physical = prior.sample(EXCLUSION_DRAWS, rng)[:, positions(model.physical_names, prior.names)]
    share = float(model.likelihood.impossible(physical).mean())
    return result.with_diagnostics(Diagnostics(excluded_prior_share=share or None))
