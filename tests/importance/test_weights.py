"""The checks on weights, on distributions whose answers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from enterprise_hier.importance.estimates import SharedError, assess
from enterprise_hier.importance.weights import effective_size, log_ratio_of_sums, pareto_k, resample, tempered


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.5, 0.9, 1.5])
@pytest.mark.parametrize("offset", [0, 2e4, -2e4])
def test_pareto_k_is_the_shape_of_a_pareto_tail(shape, offset):
    weights = stats.genpareto.ppf((np.arange(40_000) + 0.5) / 40_000, shape)
    assert pareto_k(np.log(weights) + offset) == pytest.approx(shape, abs=0.05)


@pytest.mark.parametrize(("width", "safe"), [(1.2, True), (0.25, False)])
def test_a_proposal_that_is_too_narrow_has_an_unsafe_tail(width, safe):
    # For a standard normal drawn from N(0, width), k = 1 - width².
    x = width * np.random.default_rng(0).standard_normal((20_000, 1))
    checks = assess(x, (stats.norm.logpdf(x) - stats.norm.logpdf(x, 0, width))[:, 0]).checks
    assert checks.tail_is_safe == safe
    assert (checks.pareto_k > 0.7 and checks.largest_weight > 0.002) != safe


def test_one_weight_that_dwarfs_the_rest_is_unsafe():
    log_weights = np.append(np.random.default_rng(0).standard_normal(5000), 2000)
    assert not assess(np.arange(5001.0)[:, None], log_weights).checks.tail_is_safe


@pytest.mark.parametrize("batches", [1, 8])
def test_stated_errors_are_the_scatter_of_a_closed_form(batches):
    rng, found = np.random.default_rng(0), []
    for _ in range(300):
        x = 1.5 * rng.standard_normal((2000, 1))
        estimate = assess(x, (stats.norm.logpdf(x, 0.5) - stats.norm.logpdf(x, 0, 1.5))[:, 0], batches=batches)
        weights = np.exp(estimate.log_weights)
        sd = np.sqrt(np.cov(x[:, 0], aweights=weights, bias=True))
        found.append([estimate.log_evidence / estimate.log_evidence_error, (sd - 1) / estimate.checks.sd_error])
    np.testing.assert_allclose(np.sqrt(np.mean(np.square(found), axis=0)), 1, atol=0.22)
    # E[w²] of N(m, 1) drawn from N(0, s) is s² exp(m² / (2s² - 1)) / √(2s² - 1).
    assert 1 / estimate.checks.efficiency == pytest.approx(2.25 * np.exp(0.25 / 3.5) / np.sqrt(3.5), rel=0.03)


def test_an_error_that_whole_batches_share_is_counted():
    rng = np.random.default_rng(0)
    x, offsets = rng.standard_normal((64_000, 1)), np.repeat(0.3 * rng.standard_normal(64), 1000)
    assert assess(x, offsets).log_evidence_error < 0.002
    assert assess(x, offsets, batches=64).log_evidence_error == pytest.approx(0.3 / 8, rel=0.25)
    declared = assess(x, 0 * offsets, SharedError(of_means=0.01, of_log_evidence=0.04))
    assert (declared.log_evidence_error, declared.ess) == pytest.approx((0.2, 100), rel=0.02)


def test_a_ratio_of_evidences_has_its_closed_form():
    x = np.random.default_rng(0).standard_normal(100_000)
    factor, error = log_ratio_of_sums(0.5 * x, 0 * x, effective_size(0.5 * x))
    assert error == pytest.approx(np.sqrt(np.expm1(0.25) / len(x)), rel=0.03)
    assert abs(factor - 0.125) < 4 * error


@given(st.integers(0, 2**32), st.floats(2, 1e4))
def test_tempering_leaves_the_draws_asked_for_and_resampling_gives_each_its_due(seed, spread):
    rng = np.random.default_rng(seed)
    weights, power = tempered(spread * rng.standard_normal(1000), 300)
    assert power < 1
    assert 1 / (weights**2).sum() == pytest.approx(300, rel=0.03)
    assert np.abs(np.bincount(resample(weights, 5000, rng), minlength=1000) - 5000 * weights).max() < 1
