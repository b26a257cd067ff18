"""Users' populations through the samplers, against quadrature."""

import functools

import numpy as np
import pytest
from enterprise.signals.parameter import Uniform
from scipy import stats
from scipy.special import logsumexp

import enterprise_hier as eh

from .. import cases
from ..populations.test_own_populations import LINE, Sloped, located

GRID, MEANS = cases.midpoints(-19, -10, 90), cases.midpoints(-15, -13, 40)


def pta(amplitude=None):
    return cases.red_pta(cases.array_pulsars()[:2], amplitude)


@functools.cache
def log_likelihoods():
    """Enterprise's, on GRID, for each pulsar in the order of the parameters."""
    singles = [cases.red_pta([psr]) for psr in sorted(cases.array_pulsars()[:2], key=lambda psr: psr.name)]
    return np.array([[cases.enterprise_likelihood(single, [value]) for value in GRID] for single in singles])


def log_evidence(densities):
    """Given each pulsar's population, shape (pulsars, MEANS, GRID)."""
    each = logsumexp(log_likelihoods()[:, None], b=np.multiply(densities, GRID[1] - GRID[0]), axis=-1)
    return logsumexp(each.sum(axis=0), b=1 / len(MEANS))


@pytest.mark.parametrize("sampler", ["pooled", eh.Nested(200, 3)], ids=["pooled", "nested"])
def test_a_value_for_each_pulsar(sampler):
    values = np.array([-1.0, 1.5])
    model = eh.Model(pta(), {cases.AMPLITUDE: Sloped(Uniform(-15, -13), 0.6, values)})
    result = eh.sample(model, sampler=sampler, ess=500, seed=1, **cases.QUIET)
    exact = log_evidence([stats.norm.pdf(GRID, MEANS[:, None] + 0.6 * value, 0.5) for value in values])
    assert abs(result.log_evidence - exact) < 4 * result.log_evidence_error + 0.005
    peaks = [band.value[np.argmax(band.median)] for band in result.records.tables.bands.values()]
    assert np.diff(peaks).item() == pytest.approx(0.6 * 2.5, abs=0.1)


VALUES, SLOPES = np.array([-1.0, 1.5]), cases.midpoints(-1, 1, 20)


def trend_model():
    names = sorted(psr.name for psr in cases.array_pulsars()[:2])
    trend = eh.Trend(Uniform(-15, -13), Uniform(-1, 1), dict(zip(names, VALUES, strict=True)))
    return eh.Model(pta(), {cases.AMPLITUDE: eh.NormalPopulation(trend, 0.5, LINE)})


def trend_truth():
    by_slope = np.array(
        [
            log_evidence([stats.norm.pdf(GRID, MEANS[:, None] + slope * value, 0.5) for value in VALUES])
            for slope in SLOPES
        ]
    )
    moments = cases._moments(SLOPES, np.exp(by_slope - by_slope.max()))
    return logsumexp(by_slope, b=1 / len(SLOPES)), {"red_noise_log10_A_mu_slope": moments}


def test_a_trend(tmp_path):
    result = eh.sample(trend_model(), sampler=eh.Pooled(4, 1024), ess=500, seed=1, **cases.QUIET)
    cases.assert_matches(result, trend_truth())
    result.save(tmp_path / "result.nc")
    _, against = eh.plot_populations(eh.Result.load(tmp_path / "result.nc")).axes
    values, medians = against.lines[0].get_data()
    slope = np.median(result.samples["red_noise_log10_A_mu_slope"])
    assert (np.diff(medians) / np.diff(values)).item() == pytest.approx(slope, abs=0.1)


def test_a_subclass_as_a_parameter():
    gumbel = located(stats.gumbel_l(), methods=("log_prob", "cdf"))(Uniform(-15, -13), 0.3, LINE)
    model = eh.Model(pta(eh.PopulationParameter(gumbel, "red_noise_log10_A")))
    result = eh.sample(model, sampler="pooled", ess=500, seed=1, **cases.QUIET)
    exact = log_evidence([stats.gumbel_l.pdf(GRID, MEANS[:, None], 0.3)] * 2)
    assert abs(result.log_evidence - exact) < 4 * result.log_evidence_error + 0.005


def test_two_populations_under_one_pattern_each_get_their_plot():
    psrs = cases.array_pulsars()[:2]
    populations = {
        eh.Select(cases.AMPLITUDE, [psr]): eh.NormalPopulation(mean, 0.5, LINE)
        for psr, mean in zip(psrs, (-13.0, -15.0), strict=True)
    }
    result = eh.sample(eh.Model(pta(), populations), sampler="pooled", ess=100, seed=1, **cases.QUIET)
    curves = [panel.lines[0].get_data() for panel in eh.plot_populations(result).axes]
    assert [x[np.argmax(density)] for x, density in curves] == pytest.approx([-13, -15], abs=0.02)
