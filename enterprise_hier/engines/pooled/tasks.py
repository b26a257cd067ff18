"""What workers do for one pulsar: design its pools, and integrate over one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...importance.adaptation import adapt
from ...importance.proposal import Proposal
from ...importance.weights import effective_size, resample, tempered
from ...support.arrays import Array
from .design import FIRST_PICKS, PROBE_SETS, Design
from .pulsar_integral import Pool, Pulsar

# Under a fixed prior, a pulsar is first fitted to its likelihood raised to 1 - FLATTENING / √dims. That brings out
# rare, distant modes, such as DM noise taken for red noise, which hold little of a posterior but much of its
# variance. Under populations, the breadth of the hyperpriors does the same.
FLATTENING = 1.3
# A smaller pool has twice the fast draws once its estimate counts: they are cheap, and the rare modes need them.
FINAL_POOL_SIZE = 2048
# Kept pools with fewer effective points under the new prior would only slow the search.
LEAST_KEPT_SIZE = 100


def design_task(
    pulsar: Pulsar, start: Array, probes: Array, least_count: int, kept: Sequence[Array], seed: int
) -> dict[str, Any]:
    """Fit the pulsar on its own, under the populations and common processes `probes`.

    The search goes from the draws `start`, unless `kept` pools already show where its likelihood lies;
    "kept" says whether they do.
    """
    rng, term = np.random.default_rng(seed), pulsar.term
    z, slow, dims = pulsar.chart.encode(start), len(term.slow_names), len(term.own_names)
    if not dims:
        return Design(Proposal.fit(z, np.ones(len(z)), rng), 1, 1, 1, z[:1], z[:1]).to_arrays()
    repeats = 4 if term.fast_names else 1
    wanted = max(64 * slow, 64 * dims / repeats, least_count * (1 if term.fast_names else 2))
    count = 2 ** int(np.ceil(np.log2(wanted)))
    flattening = 0.0 if all(factor.parents for factor in pulsar.factors) else FLATTENING / np.sqrt(max(dims, 4))

    def flattened(pool: Pool) -> Array:
        lowered = flattening * np.nan_to_num(pool.log_guide, neginf=0)
        return pool.log_weights - lowered + pulsar.mean_population(pool.theta, probes)

    def trial(proposal: Proposal, growth: int) -> tuple[Array, Array]:
        pool = pulsar.draw(Design(proposal, growth * count, repeats, FIRST_PICKS, z, z), probes, None, rng)
        return pool.z, flattened(pool)

    if kept and effective_size(flattened(pool := pulsar.recall(np.vstack(kept)))) >= LEAST_KEPT_SIZE:
        fitted, weights = pool.z, tempered(flattened(pool), count)[0]
        proposal, growth = Proposal.fit(fitted, weights, rng, effective=count, leading=slow), 1
    else:
        kept = ()
        found = adapt(Proposal.fit(z, np.ones(len(z)), rng, leading=slow), trial, rng, good_enough=0.25)
        fitted, weights, proposal, growth = found.z, found.weights, found.proposal, min(found.growth, 2)
    alone = fitted[resample(weights, 256 * max(dims, 6), rng)]
    return Design(proposal, growth * count, repeats, FIRST_PICKS, alone, alone).to_arrays() | {"kept": bool(kept)}


def pool_task(
    pulsar: Pulsar,
    design: Design,
    kept: Array | None,
    outer: Array,
    probes: Array,
    message: Array | None,
    noise: float | None,
    seed: int,
) -> dict[str, Any]:
    """Draw a pool, or take the `kept` one; estimate ln L at the outer draws and the probes; draw θ for the former.

    Given a `noise`, also refit the design. Otherwise, return the pool to be kept.
    """
    rng = np.random.default_rng(seed)
    if noise is None and pulsar.term.fast_names and design.slow_count * design.repeats < FINAL_POOL_SIZE:
        design = replace(design, repeats=2 * design.repeats)
    pool = pulsar.draw(design, probes, message, rng) if kept is None else pulsar.recall(kept)
    picks = 1 if pool.remainders is None else design.picks
    log_likelihood, picked, ratios, shares = pulsar.integrate(pool, outer, picks, rng)
    rows = np.arange(len(outer))
    column = np.minimum((np.cumsum(shares, axis=1) < rng.random((len(outer), 1))).sum(axis=1), picks - 1)
    chosen = picked[rows, column]
    output = {
        "log_likelihood": log_likelihood,
        "theta": pool.theta[chosen],
        "log_term": ratios[rows, column] + pool.log_guide[chosen],
        "failures": pool.failures,
    }
    output["probe_log_likelihood"], picked, _, shares = pulsar.integrate(pool, probes, PROBE_SETS * design.picks, rng)
    output["probe_means"] = np.einsum("jk,jkd->jd", shares, pool.theta[picked])
    if noise is None:
        output["pool"] = np.column_stack([pool.theta, pool.log_guide, pool.log_values])
    elif pulsar.term.own_names:
        refitted = design.refitted(pool.z, picked, shares, noise, rng)
        # Picks from a kept pool are free of noise, which says nothing of those to come.
        output |= (refitted if kept is None else replace(refitted, picks=design.picks)).to_arrays()
    return output
