"""The estimate for one pulsar with many parameters, all under fixed priors.

With no outer parameter there is nothing to sum a pool for. Each draw then keeps its own weight,
which measures the errors and the weights' tail far better than the scatter of a few pools does.
"""

from dataclasses import replace

import numpy as np

from ...importance.estimates import Estimate
from ...importance.sampler import Sampler, Sizes
from ...importance.steps import Adapted, estimate
from ...importance.tuning import LEAST_BATCHES
from ..engine import Job
from ..joint.integrand import JointIntegrand
from ..kept_pools import pool_tables
from .design import Design
from .pulsar_integral import is_light
from .split import Split


def is_alone(split: Split) -> bool:
    return len(split.own) == 1 and not len(split.outer) and not is_light(split.likelihood.terms[0])


def estimate_alone(job: Job, split: Split, design: Design) -> Estimate:
    """From the pulsar's first fit."""
    pulsar = split.parcels[0].contents
    names = pulsar.term.own_names
    integrand = JointIntegrand(split.prior.names, names, split.prior, (), job.remote_likelihood())
    sizes = Sizes(design.slow_count, LEAST_BATCHES)
    sampler = Sampler(pulsar.chart, sizes, design.proposal, pulsar.chart.decode(design.alone)[0])
    found, batches = estimate(Adapted(integrand, sampler, None, np.empty(0)), job.goal, job.rng, job.runner.progress)[1]
    pools = {pulsar.term.pulsar: (names, [integrand.pool(batch) for batch in batches])}
    return replace(found, tables=pool_tables(pools, split.prior, split.prior_draws, job.rng))
