"""Refits the field of a pulsar with many parameters, after each pool."""

import numpy as np

from ...importance.cover import Cover
from ...importance.survey import Survey, earned_share, with_field
from ...support.arrays import Array
from .design import Design
from .pulsar_integral import Pool, PulsarIntegral


def resurveyed(
    pulsar: PulsarIntegral,
    design: Design,
    pool: Pool,
    proposal: Cover,
    probes: Array,
    log_norms: Array | float,
    rng: np.random.Generator,
) -> tuple[Cover, Survey]:
    """The next `proposal` with its field, and the next survey, after a `pool` drawn by `design`.

    The survey leaves out the populations, so that old draws serve under new `probes`; see `mean_population`.
    """
    assert design.survey is not None
    # Points that share their slow parameters say little more than one of them.
    z, theta, log_weights = (each[:: design.repeats] for each in (pool.z, pool.theta, pool.log_weights))
    share = earned_share(design.proposal, z, log_weights + pulsar.mean_population(theta, probes, log_norms))
    survey = design.survey.joined(z, log_weights + design.proposal.log_prob(z) + np.log(len(pool.z)))
    log_population = pulsar.mean_population(pulsar.chart.decode(survey.z)[0], probes, log_norms)
    return with_field(proposal, survey, survey.values + log_population, share, rng)
