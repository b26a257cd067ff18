"""The proposal that is fitted by regression, and the chart that straightens EFAC against EQUAD."""

from dataclasses import replace

import numpy as np
import pytest
from enterprise.signals import gp_signals, selections, white_signals
from enterprise.signals.parameter import Constant, Normal, Uniform
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble
from enterprise_hier.engines.pooled.first_fit import is_surveyed
from enterprise_hier.execution.packing import pack, unpack
from enterprise_hier.importance import tuning
from enterprise_hier.importance.chart import Chart
from enterprise_hier.importance.cover import Cover
from enterprise_hier.importance.ridges import RidgeChart, straightened
from enterprise_hier.importance.survey import Survey, earned_share, with_field
from enterprise_hier.importance.weights import effective_size

DIMS = 16


def bananas(z):
    """A normalised density of curved pairs, each of which leans on the one before."""
    first, second = z[:, 0::2], z[:, 1::2]
    lean = 0.4 * np.column_stack([np.zeros(len(z)), second[:, :-1]])
    return (stats.norm.logpdf(first, lean, 0.3) + stats.norm.logpdf(second, first**2, 0.2)).sum(axis=1)


def surveyed(log_density, cover, rng, rounds=4):
    survey = Survey.about(cover.sample(1000, rng))
    for _ in range(rounds):
        z = cover.sample(800, rng)
        share = earned_share(cover, z, log_density(z) - cover.log_prob(z))
        survey = survey.joined(z, log_density(z))
        cover, survey = with_field(cover, survey, survey.values, share, rng)
    return cover


@pytest.fixture(scope="module")
def cover():
    rng = np.random.default_rng(0)
    return surveyed(bananas, Cover.fit(0.4 * rng.standard_normal((2000, DIMS)), np.ones(2000), rng, leading=5), rng)


def test_a_field_draws_from_the_density_that_it_reports_and_follows_its_target(cover):
    rng = np.random.default_rng(1)
    u = stats.qmc.Sobol(DIMS, rng=0).random(2**13)
    for z in (cover.sample(2**13, rng), cover.from_unit(u)):
        log_weights = bananas(z) - cover.log_prob(z)
        assert abs(np.exp(log_weights).mean() - 1) < 4 * stats.sem(np.exp(log_weights)) < 0.1
        assert effective_size(log_weights) > 0.15 * len(z)
    others = np.column_stack([u[:99, :5], rng.random((99, DIMS - 5))])
    np.testing.assert_array_equal(cover.from_unit(others)[:, :5], z[:99, :5])

    plain = replace(cover, field=None)
    z = plain.sample(2**13, rng)
    assert effective_size(bananas(z) - plain.log_prob(z)) < 0.03 * len(z)


def test_a_field_that_is_worse_than_the_fitted_parts_loses_its_share(cover):
    rng = np.random.default_rng(2)
    tied = stats.multivariate_normal(cov=0.1 * (0.98 + 0.02 * np.eye(DIMS)))
    z = (both := cover.refitted(tied.rvs(4000, rng), np.ones(4000), rng)).sample(2000, rng)
    assert earned_share(both, z, tied.logpdf(z) - both.log_prob(z)) == min(tuning.FIELD_SHARES)
    assert earned_share(both, z, bananas(z) - both.log_prob(z)) == max(tuning.FIELD_SHARES)


def test_no_field_is_fitted_where_most_draws_are_impossible(cover):
    rng, plain = np.random.default_rng(3), replace(cover, field=None)
    assert surveyed(lambda z: np.where(z[:, 0] > 0.4, bananas(z), -np.inf), plain, rng, rounds=1).field is None


def test_a_checkpoint_keeps_a_cover_with_and_without_its_field(cover):
    z = cover.sample(5, np.random.default_rng(0))
    for each in (cover, replace(cover, field=None)):
        np.testing.assert_array_equal(unpack(Cover, pack(each)).log_prob(z), each.log_prob(z))


def test_a_survey_ends_when_the_estimate_would_cost_less_than_it_has():
    assert not is_surveyed([0.9] * 4, 1024, (5, 20))
    assert is_surveyed([0.01, 0.1, 0.3, 0.002, 0.3], 1024, (5, 20))
    assert not is_surveyed([0.01, 0.1, 0.05, 0.05, 0.9], 1024, (5, 20))
    assert is_surveyed([0.001] * 20, 1024, (5, 20))


def white_model(efac, tempo2, equad_selection=selections.by_backend):
    psr, by_backend = eh.synthetic_pulsar(1, years=4, cadence=60), selections.Selection(selections.by_backend)
    psr.backend_flags, psr.noisedict = np.resize(["a", "b"], len(psr.toas)), {}
    noise = white_signals.MeasurementNoise(efac, Uniform(-9, -5) if tempo2 else None, by_backend)
    if not tempo2:
        noise += white_signals.TNEquadNoise(Uniform(-9, -5), selections.Selection(equad_selection))
    return eh.Model(assemble([psr], gp_signals.MarginalizingTimingModel(use_svd=True) + noise))


def chart_of(model):
    plain = Chart.of(model.prior, model.sample_prior(100, seed=0))
    return straightened(plain, model.likelihood.terms[0].ridges, model.prior)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.booleans(), st.floats(0.01, 0.9), st.floats(1.1, 10))
def test_the_ridge_chart_maps_onto_the_whole_prior_with_the_right_jacobian(tempo2, low, high):
    model = white_model(Uniform(low, high), tempo2)
    chart, x = chart_of(model), model.sample_prior(200, seed=1)
    assert len(chart.efacs) == 2
    z = chart.encode(x)
    back, log_jacobian = chart.decode(z)
    np.testing.assert_allclose(back, x, atol=1e-6)
    assert np.isfinite(model.log_prior(chart.decode(np.random.default_rng(0).normal(0, 1.2, x.shape))[0])).all()
    slopes = np.stack([chart.decode(z + step)[0] - chart.decode(z - step)[0] for step in 1e-6 * np.eye(4)], 1) / 2e-6
    np.testing.assert_allclose(np.linalg.slogdet(slopes)[1], log_jacobian, atol=1e-3)


@pytest.mark.parametrize(
    ("efac", "selection"),
    [
        (Uniform(0, 5), selections.by_backend),
        (Normal(1, 0.1), selections.by_backend),
        (Constant(1), selections.by_backend),
        (Uniform(0.1, 5), selections.no_selection),
    ],
)
def test_other_white_noise_keeps_the_plain_chart(efac, selection):
    assert not isinstance(chart_of(white_model(efac, False, selection)), RidgeChart)
