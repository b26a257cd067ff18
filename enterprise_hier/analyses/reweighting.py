"""A result under another model of the same data."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from ..decorrelation.metrics import explained_variance
from ..engines.kept_pools import CHECK_TOLERANCE, Earlier, is_unchanged, stored_pools
from ..engines.outcome import make_result
from ..engines.sampling import check_settings, goal_for, run_engines
from ..errors import InputError
from ..execution.progress import Progress
from ..execution.remote import RemoteLikelihood
from ..execution.runner import Runner
from ..importance.estimates import Estimate, assess
from ..importance.stopping import Goal
from ..importance.weights import effective_size, log_ratio_of_sums, normalised
from ..likelihood.array import ArrayLikelihood, CorrelationGain, Likelihood
from ..model import Model
from ..priors.hierarchy import Hierarchy
from ..results.diagnostics import Diagnostics
from ..results.prior_tables import prior_tables
from ..results.result import Result
from ..results.summary import LEAST_QUOTABLE_ESS
from ..results.tables import LEVELS, Tables
from ..support.arrays import Array, Index, positions

# The new prior's central 99.8% must lie where the old one was drawn from.
COVERED = (LEVELS > 1e-3) & (LEVELS < 1 - 1e-3)
# Where its tail goes on past an old bound, the old prior's last EDGE may hold this much of the new posterior.
EDGE, EDGE_WEIGHT = 0.02, 0.005
PILOT_DRAWS = 1024
# Allows for the weights' dependence on several parameters at once, which is not measured.
INTERACTIONS = 2


class NotCovered(Exception):
    """Why weights on the earlier draws will not do."""


def reweight(
    result: Result,
    model: Model,
    *,
    ess: float = LEAST_QUOTABLE_ESS,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Result:
    """The posterior and evidence under `model`: other hyperpriors, populations or correlations.

    Where `result`'s draws cover the new posterior with `ess` to spare, they are reweighted. Otherwise
    its pools serve again, and are added to where they fall short. `diagnostics["reweighting"]` says
    what was reused. The other arguments are `sample`'s; `seed` defaults to one that follows the result's.
    """
    began = time.monotonic()
    check_settings(model, ess, seed, device)
    if not isinstance(result, Result):
        raise InputError(f"reweight takes a Result, not {type(result).__name__}. Load a file with Result.load first.")
    require_same_data(result.records.description.data, model.data)
    seed = (result.seed or 0) + 1 if seed is None else int(seed)
    rng = np.random.default_rng(seed)
    with Runner(workers, executor, Progress(progress)) as runner:
        try:
            _check_coverage(result, model, rng)
            found = _weighted(result, model, goal_for(model, ess), runner, device)
            facts = Diagnostics(sampler="reweighted", sampler_reason="the earlier draws cover this model")
            new, how = make_result(model, found.noting(facts), ess, seed, rng), "weights"
        except NotCovered as reason:
            runner.progress.say(f"Weights alone will not do, because {reason}.")
            new = run_engines(model, "auto", ess, seed, runner, device, _earlier(result, model))
            how = f"{_what_was_reused(new)}, because {reason}"
    return new.with_diagnostics(Diagnostics(reweighting=how, seconds=time.monotonic() - began))


def _what_was_reused(new: Result) -> str:
    description, diagnostics, _ = new.records
    reused = len(diagnostics.reused_pools or ())
    return f"pools of {reused} of {len(description.data)} pulsars" if reused else "sampled again"


def _earlier(result: Result, model: Model) -> Earlier:
    tables = result.records.tables
    terms = model.likelihood.by_pulsar.terms if model.likelihood.by_pulsar else ()
    pools = {term.pulsar: own for term in terms if (own := stored_pools(tables, term)) and is_unchanged(term, result)}
    return Earlier(pools, tables.pool_ranges, result.samples)


def require_same_data(first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> None:
    if not first or not second:
        raise InputError(
            "A result read from another program's chain does not record its data, so it cannot be checked."
        )
    if odd := sorted(first.keys() ^ second.keys()):
        raise InputError(f"The data differ: only one side has {', '.join(odd[:5])}.")
    if odd := [pulsar for pulsar in first if first[pulsar].residuals != second[pulsar].residuals]:
        raise InputError(f"The data differ: {', '.join(odd[:5])} has other residuals.")


def _check_coverage(result: Result, model: Model, rng: np.random.Generator) -> None:
    """Refuse a new prior that may reach where the old draws could not."""
    new, description = model.prior.sampled_as, result.description
    if not isinstance(new, Hierarchy) or set(description.get("sampled_names", ())) != set(new.names):
        raise NotCovered("the two models have different parameters")
    if not result.tables:
        raise NotCovered("a chain keeps no prior densities")
    if any(_matters(old, new) for old in description["prior"]["factors"]):
        raise NotCovered("a population has changed where its density may have been zero or negligible")
    old, quantiles = result.tables["prior_quantiles"], prior_tables(new, rng).prior_quantiles
    for name in (name for name in quantiles if name in old):
        central = quantiles[name][COVERED]
        if central[0] < old[name][0] or central[-1] > old[name][-1]:
            raise NotCovered(f"the new prior of {name} is wider, or reaches far into the old one's tail")


def _matters(old: Mapping[str, Any], new: Hierarchy) -> bool:
    """Whether an old population is not simply kept. Another one's tails could hide whole modes from the weights."""
    is_population = bool(old["hyperparameters"]) or len(old["members"][0]) > 1
    keys = ("distribution", "members", "hyperparameters")
    kept = any(all(factor.describe()[key] == old[key] for key in keys) for factor in new.factors)
    return is_population and not kept


def _weighted(result: Result, model: Model, wanted: Goal, runner: Runner, device: str) -> Estimate:
    prior, likelihood = model.prior.sampled_as, model.likelihood
    values = np.column_stack([result.samples[name] for name in prior.names])
    physical = values[:, positions(likelihood.names, prior.names)]
    log_ratio = prior.log_prob(values) - result.tables["sample_stats"]["log_prior"]
    if not np.isfinite(log_ratio).any():
        raise NotCovered("none of the draws is possible under the new model")
    _check_edges(result, prior.names, prior.bounds, normalised(log_ratio))
    goal = wanted.ess
    if _is_old_likelihood(result, likelihood, physical):
        found = _assessed(result, values, log_ratio, 1.0)[0]
    elif isinstance(likelihood, ArrayLikelihood) and _is_old_likelihood(result, likelihood.uncorrelated(), physical):
        gain = RemoteLikelihood(CorrelationGain(likelihood), runner, device)
        found = _correlated(
            result, prior.names, values, log_ratio, lambda rows: gain(physical[rows], "reweighting"), goal
        )
    else:
        raise NotCovered("the likelihood has changed by more than an added correlation")
    too_rough = found.log_evidence_error > 1.25 * wanted.evidence_error
    if found.ess < goal or too_rough or not found.checks.tail_is_safe:
        shape = found.checks.pareto_k
        raise NotCovered(f"weights leave an ESS of {found.ess:.0f} ({goal:.0f} needed), with a Pareto k of {shape:.2f}")
    return replace(
        found, tables=Tables(pools=result.records.tables.pools, pool_ranges=result.records.tables.pool_ranges)
    )


def _correlated(
    result: Result, names: Sequence[str], values: Array, log_ratio: Array, gain: Callable[[slice], Array], goal: float
) -> Estimate:
    """Weight ever more of the draws by the correlations' `gain`, for as long as `goal` seems within reach."""
    gains, count = np.empty(0), int(PILOT_DRAWS * len(values) / effective_size(log_ratio))
    owners = np.array([result.description["owners"].get(name) or "" for name in names])
    while True:
        gains = np.append(gains, gain(slice(len(gains), count)))
        x, own = values[: len(gains)], log_ratio[: len(gains)]
        found, reach = _assessed(result, x, own + gains, _largest_share(normalised(own + gains), x, owners))
        done = found.ess >= goal and found.checks.tail_is_safe
        # Close to what all the draws would give, the last gains cost more than pools do.
        if done or reach < 1.2 * goal or len(x) == len(values):
            factor, error = log_ratio_of_sums(own + gains, own, found.ess)
            return found.noting(Diagnostics(log_bayes_factor=factor, log_bayes_factor_error=error))
        count = int(len(x) * np.clip(1.2 * (1 / found.ess - 1 / reach) / (1 / goal - 1 / reach), 1.5, 4))


def _largest_share(weights: Array, values: Array, owners: Array) -> float:
    """The most of the weights' variance that one pulsar's parameters and the shared ones can account for."""
    each = explained_variance(weights[:, None], values, _originals(values)[1])[0]
    return min(INTERACTIONS * max(each[(owners == owner) | (owners == "")].sum() for owner in set(owners)), 1.0)


def _assessed(result: Result, values: Array, log_ratio: Array, share: float) -> tuple[Estimate, float]:
    """The estimate from the result's first draws `values`, and the ESS that all of its draws would give.

    The result's own error lies mostly in single pulsars' pools. Weights inflate it only through the
    `share` of their variance that goes with one pulsar.
    """
    count, total = len(values), len(result.tables["sample_stats"]["log_prior"])
    # Copies of one draw are not independent, so they are weighed as one.
    first, _, copies = _originals(values)
    found = assess(values[first], log_ratio[first] + np.log(copies * len(first) / count))
    variance, left_out = max(count / effective_size(log_ratio) - 1, 0), 1 / count - 1 / total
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


def _check_edges(result: Result, names: Sequence[str], bounds: Array, weights: Array) -> None:
    """Refuse a posterior that may go on past a bound which the new prior no longer has."""
    old_names, old_bounds = result.description["sampled_names"], result.tables["prior_bounds"]
    for name, i, (low, high) in zip(names, positions(names, old_names), bounds, strict=True):
        opened = low < old_bounds["lower"][i], high > old_bounds["upper"][i]
        if any(opened) and name in result.tables["prior_quantiles"]:
            quantiles = result.prior_quantile(name)
            if weights[opened[0] & (quantiles < EDGE) | opened[1] & (quantiles > 1 - EDGE)].sum() > EDGE_WEIGHT:
                raise NotCovered(f"the new prior of {name} is wider, and the posterior reaches the old bound")


def _is_old_likelihood(result: Result, likelihood: Likelihood, physical: Array) -> bool:
    stored = result.tables["likelihood_check"]["log_likelihood"]
    return bool(np.allclose(likelihood(physical[: len(stored)]), stored, rtol=0, atol=CHECK_TOLERANCE))
