import numpy as np
import pytest
from scipy import stats

from enterprise_hier.importance.cover import Cover
from enterprise_hier.importance.proposal import Proposal


def curved(rng):
    z = rng.standard_normal((3000, 3)) * 0.3
    z[:, 1] += z[:, 0] ** 2 * 4
    z[:1000, 2] += 1.5
    return Proposal.fit(z, np.ones(len(z)), rng, leading=1)


def with_a_narrow_part(rng):
    narrow = Proposal.fit(0.3 + 0.05 * rng.standard_normal((500, 3)), np.ones(500), rng, leading=1)
    return Cover((curved(rng),), np.ones(1)).with_part(narrow, 0.04)


@pytest.mark.parametrize("make", [curved, with_a_narrow_part])
def test_a_proposal_draws_from_the_density_that_it_reports(make):
    rng = np.random.default_rng(0)
    proposal, target = make(rng), stats.multivariate_normal([0, 0.3, 0.3], 0.05)
    u = stats.qmc.Sobol(3, rng=0).random(2**16)
    for draws in (proposal.sample(2**16, rng), proposal.from_unit(u)):
        ratios = np.exp(target.logpdf(draws) - proposal.log_prob(draws))
        assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.05
    others = np.column_stack([u[:99, 0], rng.random((99, 2))])
    np.testing.assert_array_equal(proposal.from_unit(others)[:, 0], draws[:99, 0])


def test_a_part_outlives_a_fit_that_saw_nothing_of_it():
    rng = np.random.default_rng(0)
    cover = with_a_narrow_part(rng)
    refitted = cover.refitted(rng.standard_normal((2000, 3)) * 0.1 + [0, 0, 1.5], np.ones(2000), rng)
    assert refitted.parts[1] is cover.parts[1]
    assert refitted.shares[1] > 0.01
