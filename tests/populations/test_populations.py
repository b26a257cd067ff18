from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats

import enterprise_hier as eh
from enterprise_hier.populations.fixed import Cauchy, LinearExp, Normal, SciPy, Truncated, Uniform
from enterprise_hier.populations.tabulated import OrderedPair, Tabulated

LEVELS = np.array([1e-6, 0.01, 0.3, 0.5, 0.8, 1 - 1e-6])
BOXES = st.sampled_from([(-2.0, 3.0), (0.0, np.inf), (-np.inf, 1.0), (-np.inf, np.inf)])


@dataclass(frozen=True)
class LaplacePopulation(eh.Population):
    loc: object
    scale: object

    hyperparameters = ("loc", "scale")
    positive = ("scale",)

    def log_prob(self, x, loc, scale):
        return stats.laplace.logpdf(x, loc, scale)

    def cdf(self, x, loc, scale):
        return stats.laplace.cdf(x, loc, scale)


@given(st.floats(-12, 12), st.floats(0.1, 5), BOXES)
def test_normal_population_is_scipys_truncated_normal_even_far_outside_its_bounds(mu, sigma, bounds):
    population = eh.NormalPopulation(None, None, bounds)
    exact = stats.truncnorm((bounds[0] - mu) / sigma, (bounds[1] - mu) / sigma, mu, sigma)
    x = population.icdf(LEVELS, mu, sigma)
    np.testing.assert_allclose(exact.cdf(x), LEVELS, atol=1e-8)
    np.testing.assert_allclose(population.cdf(x, mu, sigma), LEVELS, atol=1e-8)
    np.testing.assert_allclose(population.log_prob(x, mu, sigma), exact.logpdf(x), atol=1e-8)
    natural, statistics = population.log_table(x, np.array([[mu]]), sigma)
    np.testing.assert_allclose((natural @ statistics.T)[0], exact.logpdf(x), atol=1e-8)


@given(st.floats(0, 2), st.floats(-1, 4), st.floats(0.3, 3), st.floats(0.3, 3), st.floats(-0.95, 0.95))
def test_bivariate_population_is_normalised_and_draws_from_its_density(mu_0, mu_1, sigma_0, sigma_1, rho):
    hyper = {"mu_0": mu_0, "mu_1": mu_1, "sigma_0": sigma_0, "sigma_1": sigma_1, "rho": rho}
    population = eh.BivariateNormalPopulation((0, 0), (1, 1), 0, ((0, 2), (-1, 4)))
    nodes, weights = np.polynomial.legendre.leggauss(120)
    x = np.stack(np.meshgrid(1 + nodes, 1.5 + 2.5 * nodes, indexing="ij"), axis=-1).reshape(-1, 2)
    log_density = population.log_prob(x, **hyper)
    mass = np.exp(log_density) * 2.5 * np.outer(weights, weights).ravel()
    assert mass.sum() == pytest.approx(1, abs=1e-6)
    cross = rho * sigma_0 * sigma_1
    assert (
        np.ptp(
            log_density - stats.multivariate_normal([mu_0, mu_1], [[sigma_0**2, cross], [cross, sigma_1**2]]).logpdf(x)
        )
        < 1e-8
    )
    draws = population.icdf(stats.qmc.Sobol(2, rng=0).random(1024), **hyper)
    np.testing.assert_allclose(
        [*draws.mean(axis=0), draws.prod(axis=1).mean()], [*mass @ x, mass @ x.prod(axis=1)], atol=0.01
    )
    natural, statistics = population.log_table(x, **{key: np.array([[value]]) for key, value in hyper.items()})
    np.testing.assert_allclose((natural @ statistics.T)[0], log_density, atol=1e-8)


@given(st.floats(0, 1), st.floats(0, 1))
def test_mixture_breaks_its_weights_like_a_stick(first, second):
    parts = [eh.NormalPopulation(0, 1, (-np.inf, np.inf)), eh.UniformPopulation(4, 6), LaplacePopulation(-3, 0.5)]
    mixture = eh.MixturePopulation(parts, [first, second])
    hyper = mixture.hyperpriors()
    shares = first, (1 - first) * second, (1 - first) * (1 - second)
    exact = list(zip(shares, [stats.norm(), stats.uniform(4, 2), stats.laplace(-3, 0.5)], strict=True))
    x = mixture.icdf(LEVELS, **hyper)
    np.testing.assert_allclose(sum(share * part.cdf(x) for share, part in exact), LEVELS, atol=1e-9)
    np.testing.assert_allclose(
        np.exp(mixture.log_prob(x, **hyper)), sum(share * part.pdf(x) for share, part in exact), atol=1e-12
    )


def test_mixture_of_bivariates_draws_each_component_in_proportion():
    box = ((-np.inf, np.inf),) * 2
    parts = [eh.BivariateNormalPopulation((centre, 0), (1, 1), rho, box) for centre, rho in ((-10, 0.8), (10, -0.5))]
    mixture = eh.MixturePopulation(parts, 0.3)
    x = mixture.icdf(stats.qmc.Sobol(2, rng=0).random(4096), **mixture.hyperpriors())
    left = x[:, 0] < 0
    assert left.mean() == pytest.approx(0.3, abs=0.002)
    assert [np.corrcoef(x[side].T)[0, 1] for side in (left, ~left)] == pytest.approx([0.8, -0.5], abs=0.02)


@pytest.mark.parametrize(
    "distribution",
    [
        Uniform(-1, 2),
        LinearExp(-18, -11),
        Normal(1, 2, (0, 3)),
        Cauchy(-1, 9, 2, 0.5),
        Truncated(0.5, 3, SciPy(stats.gamma(2))),
    ],
    ids=lambda distribution: type(distribution).__name__,
)
def test_fixed_distributions_integrate_to_their_quantiles(distribution):
    for level, x in zip(LEVELS, distribution.icdf(LEVELS), strict=True):
        mass = integrate.quad(lambda t: np.exp(distribution.log_prob(np.array(t))), distribution.bounds[0], x)[0]
        assert [mass, distribution.cdf(np.array(x))] == pytest.approx([level, level], abs=1e-8)


@pytest.mark.parametrize(
    "exact", [stats.norm(-14, 0.01), stats.uniform(2, 3), stats.lognorm(2, scale=1e-7), stats.t(3)]
)
def test_tabulated_recovers_a_distribution_from_its_unnormalised_density(exact):
    table = Tabulated.of(lambda x: exact.logpdf(x) + 7, exact.ppf([0.3, 0.6]))
    np.testing.assert_allclose(exact.cdf(table.icdf(LEVELS)), LEVELS, atol=1e-6)
    np.testing.assert_allclose(table.cdf(exact.ppf(LEVELS)), LEVELS, atol=1e-6)
    np.testing.assert_allclose(table.log_prob(exact.ppf(LEVELS)), exact.logpdf(exact.ppf(LEVELS)), atol=1e-5)


def test_an_improper_density_is_refused():
    with pytest.raises(eh.InputError, match="cannot be normalised"):
        Tabulated.of(np.zeros_like, np.array([0.0, 1.0]))


def test_ordered_pair_of_normals_has_the_closed_form_normalisation_and_gap():
    pair = OrderedPair(Normal(0, 1), Normal(-0.5, 2))
    gap = stats.norm(-0.5, np.sqrt(5))
    expected = stats.norm.logpdf(0.2) + stats.norm.logpdf(1, -0.5, 2) - gap.logsf(0)
    assert pair.log_prob(np.array([[0.2, 1.0], [1.0, 0.2]])) == pytest.approx([expected, -np.inf], abs=1e-6)
    gaps = np.diff(pair.icdf(np.random.default_rng(0).random((20_000, 2))))[:, 0]
    assert stats.kstest(gaps, lambda d: (gap.cdf(d) - gap.cdf(0)) / gap.sf(0)).pvalue > 0.01
