"""An estimate from weights on a result's own draws, with the errors that it inherits."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...decorrelation.metrics import explained_variance
from ...execution.remote import RemoteLikelihood
from ...importance.estimates import Estimate, assess
from ...importance.weights import effective_size, log_ratio_of_sums, normalised
from ...results.diagnostics import Diagnostics
from ...results.result import Result
from ...support.arrays import Array, Index, positions

# Effective draws at which a correlation is first tried.
PILOT_DRAWS = 1024
# Allows for the weights' dependence on several parameters at once, which is not measured.
INTERACTIONS = 2
# Close to what all the draws would give, the last of them cost more than pools do. This is that margin.
MARGIN = 1.2
# The least and the largest factor by which the weighted draws grow at a time.
GROWTH = (1.5, 4)


def by_prior(result: Result, values: Array, log_ratio: Array) -> Estimate:
    """From the result's draws `values`, and ln of the new prior over the old at each."""
    return _assessed(result, values, log_ratio, 1.0)[0]


def by_correlation(
    result: Result, names: Sequence[str], values: Array, log_ratio: Array, gain: RemoteLikelihood, ess: float
) -> Estimate:
    """Weight ever more of the draws by the correlations' `gain` too, for as long as `ess` seems within reach."""
    physical = values[:, positions(gain.names, names)]
    owners = np.array([result.records.description.owners.get(name) or "" for name in names])
    gains = np.empty(0)
    count = int(PILOT_DRAWS * len(values) / effective_size(log_ratio))
    while True:
        gains = np.append(gains, gain(physical[len(gains) : count], "reweighting"))
        used, without = values[: len(gains)], log_ratio[: len(gains)]
        share = _largest_share(normalised(without + gains), used, owners)
        found, reach = _assessed(result, used, without + gains, share)
        done = found.ess >= ess and found.checks.tail_is_safe
        if done or reach < MARGIN * ess or len(used) == len(values):
            break
        # Beyond its floor 1 / reach, 1 / ESS falls in proportion to the draws.
        needed = MARGIN * (1 / found.ess - 1 / reach) / (1 / ess - 1 / reach)
        count = int(len(used) * np.clip(needed, *GROWTH))
    factor, error = log_ratio_of_sums(without + gains, without, found.ess)
    failures = gain.failures(physical[: len(gains)], gains)
    return found.noting(
        Diagnostics(log_bayes_factor=factor, log_bayes_factor_error=error, failed_factorisations=failures)
    )


def _largest_share(weights: Array, values: Array, owners: Array) -> float:
    """The most of the weights' variance that one pulsar's parameters and the shared ones can account for."""
    each = explained_variance(weights[:, None], values, _originals(values)[1])[0]
    largest = max(each[(owners == owner) | (owners == "")].sum() for owner in set(owners))
    return min(INTERACTIONS * largest, 1.0)


def _assessed(result: Result, values: Array, log_ratio: Array, share: float) -> tuple[Estimate, float]:
    """The estimate from the result's first draws `values`, and the ESS that all of its draws would give.

    Weights of relative variance v, on n of the N draws, leave

        1 / ESS = (1 + share v) / result.ess + (1 + v) (1/n - 1/N)

    The result's own error lies mostly in single pulsars' pools, so weights inflate it only through
    the `share` of their variance that goes with one pulsar.
    """
    count, total = len(values), len(result.records.tables.log_prior)
    # Copies of one draw are not independent, so they are weighed as one.
    first, _, copies = _originals(values)
    found = assess(values[first], log_ratio[first] + np.log(copies * len(first) / count))
    variance = max(count / effective_size(log_ratio) - 1, 0)
    left_out = 1 / count - 1 / total
    reach = result.ess / (1 + share * variance)
    added = max(variance * (share / result.ess + left_out), found.log_evidence_error**2 * (count < total))
    estimate = replace(
        found,
        log_evidence=result.log_evidence + found.log_evidence,
        log_evidence_error=math.sqrt(result.log_evidence_error**2 + added),
        ess=min(found.ess, 1 / (1 / reach + (1 + variance) * left_out)),
    )
    return estimate, reach


def _originals(values: Array) -> tuple[Index, Index, Index]:
    """The first of each distinct draw, which of those each draw is, and the number of copies of each."""
    keys = values @ np.random.default_rng(0).random(values.shape[1])
    return np.unique(keys, return_index=True, return_inverse=True, return_counts=True)[1:]
