"""Quantiles that are found as roots, where the root is awkward."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.populations.roots import invert
from enterprise_hier.populations.tabulated import Tabulated

LINE = (-np.inf, np.inf)
LEVELS = np.linspace(0.001, 0.999, 499)


def quantiles(mixture, u):
    return mixture.icdf(u, **mixture.hyperpriors())


@pytest.mark.parametrize("edge", ["low", "high", "both"])
def test_a_root_on_the_edge_of_its_bracket_is_that_edge(edge):
    exact = stats.gumbel_r.ppf(LEVELS)
    low, high = exact - 3 * (edge == "high"), exact + 3 * (edge == "low")
    np.testing.assert_allclose(invert(stats.gumbel_r.cdf, LEVELS, low, high), exact, atol=1e-10)


@given(st.sampled_from([0.0, 1e-17, 1.0]), st.floats(-20, 20), st.floats(0.01, 3))
def test_a_component_of_no_weight_moves_no_quantile(weight, mu, sigma):
    parts = [eh.NormalPopulation(mu, sigma, LINE), eh.UniformPopulation(-15.0, -13.0)]
    exact = stats.norm(mu, sigma) if weight == 1 else stats.uniform(-15, 2)
    np.testing.assert_allclose(quantiles(eh.MixturePopulation(parts, weight), LEVELS), exact.ppf(LEVELS), atol=1e-9)


def test_identical_components_are_one():
    mixture = eh.MixturePopulation([eh.NormalPopulation(-14.0, 0.3, LINE)] * 3, [0.2, 0.7])
    np.testing.assert_allclose(quantiles(mixture, LEVELS), stats.norm(-14, 0.3).ppf(LEVELS), atol=1e-10)


@pytest.mark.parametrize("weight", [0.25, 0.5, 0.0, 1.0])
def test_no_quantile_falls_in_a_gap_or_beyond_the_support(weight):
    mixture = eh.MixturePopulation([eh.UniformPopulation(-19.0, -17.0), eh.UniformPopulation(-14.0, -13.0)], weight)
    u = np.clip([0, 0.1, np.nextafter(weight, 0), weight, np.nextafter(weight, 1), 0.9, 1], 1e-300, 1 - 1e-16)
    x = quantiles(mixture, u)
    assert np.isfinite(mixture.log_prob(x, **mixture.hyperpriors())).all()
    exact = weight * stats.uniform(-19, 2).cdf(x) + (1 - weight) * stats.uniform(-14, 1).cdf(x)
    np.testing.assert_allclose(exact, u, atol=1e-9)


def test_a_bivariate_component_of_no_weight_is_never_drawn():
    parts = [eh.BivariateNormalPopulation((centre, 0), (1, 1), 0.0, (LINE, LINE)) for centre in (0, 0, 100)]
    x = quantiles(eh.MixturePopulation(parts, [0.3, 1.0]), np.array([[1.0, 0.5], [0.5, 0.5]]))
    assert (x[:, 0] < 10).all()


def test_a_cdf_that_overflows_far_out_is_still_inverted():
    @dataclass(frozen=True)
    class Logistic(eh.Population):
        def log_prob(self, x):
            return stats.logistic.logpdf(x)

        def cdf(self, x):
            return np.exp(x) / (1 + np.exp(x))

    np.testing.assert_allclose(Logistic().icdf(LEVELS), stats.logistic.ppf(LEVELS), atol=1e-10)


def test_a_tabulated_density_with_a_gap_has_no_quantile_in_it():
    table = Tabulated.of(lambda x: np.where(np.abs(np.abs(x) - 2) <= 1, 0.0, -np.inf), np.linspace(-4, 4, 30))
    exact = np.where(LEVELS < 0.5, -3 + 4 * LEVELS, -1 + 4 * LEVELS)
    off_the_gap = np.abs(LEVELS - 0.5) > 1e-6
    np.testing.assert_allclose(table.icdf(LEVELS)[off_the_gap], exact[off_the_gap], atol=1e-9)
    assert np.isfinite(table.log_prob(table.icdf(LEVELS))).all()
