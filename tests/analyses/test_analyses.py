import dataclasses

import numpy as np
import pytest
from enterprise.signals import gp_signals, utils
from enterprise.signals.parameter import Normal, TruncNormal, Uniform
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, powerlaw, white

from .. import cases
from ..cases import AMPLITUDE, QUIET, with_mu
from ..engines.test_engines import POPULATIONS
from ..populations.test_own_populations import Sloped

MU = "red_noise_log10_A_mu"


def test_predicted_shifts_match_fresh_runs():
    array_result = eh.sample(cases.small_array(), ess=6000, seed=1, **QUIET)
    found = eh.sensitivity(array_result)
    assert found.parameters[0] == "gw_log10_A"
    changes = {change.kind: change for change in found.changes if change.hyperparameter == MU}
    power, cut = changes["power"], changes["upper bound"]
    for change, hyperprior in (
        (power, Normal(-14, 0.6 / np.sqrt(power.setting))),
        (cut, TruncNormal(-14, 0.6, -30, cut.setting)),
    ):
        fresh = eh.compare([array_result, eh.sample(with_mu(hyperprior), ess=6000, seed=3, **QUIET)]).shifts["2"]
        assert max(abs(fresh[name] - shift) for name, shift in change.shifts.items()) < 0.08
    assert cut.shifts[MU] < -0.1
    assert MU in found.summary()
    assert found.plot().axes


def test_a_tilt_moves_a_uniform_prior_and_conflict_is_flagged():
    found = eh.sensitivity(eh.sample(with_mu(Normal(-17, 0.6)), seed=1, **QUIET))
    assert found.flags[MU] == "conflict: the data press on the prior's upper end"
    assert {change.kind for change in found.changes if change.hyperparameter.endswith("sigma")} >= {
        "tilt",
        "upper bound",
    }
    flat = eh.sample(with_mu(Uniform(-14.01, -14)), seed=1, **QUIET)
    (tilt,) = (c for c in eh.sensitivity(flat).changes if (c.hyperparameter, c.kind, c.setting) == (MU, "tilt", 1))
    assert tilt.shifts[MU] == pytest.approx((1 / np.tanh(1) - 1) * np.sqrt(3), abs=0.04)
    assert eh.sensitivity(flat).flags[MU] == "the prior matters"


def test_compare_gives_bayes_factors_but_not_across_timing_conventions(array_result):
    other = eh.sample(cases.small_array("hd"), seed=1, **QUIET)
    comparison = eh.compare({"uncorrelated": array_result, "_HD $": other})
    factor, error = comparison.log_bayes_factors["_HD $"]
    assert abs(factor - other.diagnostics["log_bayes_factor"]) < 4 * error
    assert f"{factor:+.2f}" in comparison.summary()
    assert len(comparison.plot().legends[0].texts) == 2

    red = white() + gp_signals.FourierBasisGP(powerlaw(), components=4)
    timing = [
        gp_signals.MarginalizingTimingModel(use_svd=True),
        gp_signals.TimingModel(use_svd=True),
        gp_signals.TimingModel(),
    ]
    results = [eh.sample(eh.Model(assemble([cases.pulsar(0)], model + red)), seed=1, **QUIET) for model in timing]
    assert abs(eh.compare(results[:2]).log_bayes_factors["2"][0]) < 0.02
    with pytest.raises(eh.InputError, match="timing model"):
        eh.compare(results[1:])


def test_leave_one_out_names_the_planted_outlier_alone():
    psrs = [cases.pulsar(seed, -13.0) for seed in range(10, 21)]
    population = eh.NormalPopulation(Uniform(-15, -11), Uniform(0.05, 2), (-16, -9))
    for extra, expected in (([], []), ([cases.pulsar(21, -10.5)], [cases.pulsar(21).name])):
        model = eh.Model(cases.red_pta(psrs + extra), {AMPLITUDE: population})
        assert (
            eh.leave_one_out(eh.sample(model, sampler=eh.Pooled(4, 1024), ess=200, seed=1, **QUIET), model).outliers
            == expected
        )


def test_leave_one_out_checks_a_population_with_a_value_for_each_pulsar():
    """`Sloped` is split into a factor for each pulsar. The same population as a `Trend` is one factor."""
    psrs, values = sorted(cases.array_pulsars(), key=lambda psr: psr.name), np.array([-1.0, 0.0, 2.0])
    trend = eh.Trend(Normal(-14, 1), Normal(0, 0.3), dict(zip((psr.name for psr in psrs), values, strict=True)))
    stock = eh.Model(cases.red_pta(psrs), {AMPLITUDE: eh.NormalPopulation(trend, 0.5, (-np.inf, np.inf))})
    own = stock.with_populations({AMPLITUDE: Sloped(Normal(-14, 1), Normal(0, 0.3), values)})
    found = []
    for model in (stock, own):
        draws = stock.sample_prior(200, seed=1)
        draws[:, 2:] = [-13.0, -14.5, -13.5]
        chain = eh.Result(dict(zip(model.names, draws.T, strict=True)), np.nan, np.nan, 200)
        found.append(eh.leave_one_out(chain, model).p_values)
    assert len(found[0]) == 3
    assert found[1] == pytest.approx(found[0], abs=1e-6)


def test_the_plots_show_the_results_numbers(array_result):
    model = cases.small_array()
    band, draws = array_result.tables["population red_noise_log10_A"], array_result.samples
    mu, sigma = draws[MU], draws["red_noise_log10_A_sigma"]
    density = stats.truncnorm.pdf(band["value"][100], (-16 - mu) / sigma, (-12 - mu) / sigma, mu, sigma)
    assert band["median"][100] == pytest.approx(np.median(density), rel=0.1)

    fixed = eh.reweight(array_result, model.with_populations(None), **QUIET)
    assert len(eh.plot_populations(array_result, fixed).axes) == 1
    own, pooled = eh.plot_shrinkage(array_result, fixed).axes[0].lines
    for line, result in ((own, fixed), (pooled, array_result)):
        np.testing.assert_allclose(line.get_xdata(), [np.median(result.samples[name]) for name in model.replaced])
    frequencies, rms = 10 ** np.array(eh.plot_spectra(array_result, model).axes[0].lines[1].get_data())
    expected = utils.powerlaw(np.repeat(frequencies, 2), np.median(draws["gw_log10_A"][:1000]), 3.0)[::2]
    np.testing.assert_allclose(rms, np.sqrt(expected), rtol=1e-3)


def test_a_bivariate_population_has_its_plots_and_checks():
    model = eh.Model(cases.red_pta(cases.array_pulsars(), gamma=Uniform(0, 7)), POPULATIONS["bivariate"]())
    result = eh.sample(model, sampler=eh.Pooled(4, 1024), ess=200, seed=1, **QUIET)
    band = result.tables["population red_noise_gamma"]
    assert np.trapezoid(band["median"], band["value"]) == pytest.approx(1, abs=0.05)
    assert len(eh.plot_populations(result).axes) == 2
    assert min(eh.leave_one_out(result, model).p_values.values()) > 0.01


def grid_sampler(model, seed):
    grid = cases.midpoints(*cases.AMPLITUDES, 2000)
    log_l = model.log_likelihood(grid[:, None])
    weights = np.exp(log_l - log_l.max())
    return eh.Result(
        {model.names[0]: np.random.default_rng(seed).choice(grid, 500, p=weights / weights.sum())}, 0.0, 0.0, 500
    )


def biased_sampler(model, seed, fit=grid_sampler):
    result = fit(model, seed)
    name = model.physical_names[0]
    return dataclasses.replace(
        result, samples=result.samples | {name: result.samples[name] + 0.7 * result.samples[name].std()}
    )


def prior_sampler(model, seed):
    return eh.Result(dict(zip(model.names, model.sample_prior(500, seed).T, strict=True)), 0.0, 0.0, 500)


@pytest.mark.parametrize(("sampler", "passes"), [(grid_sampler, True), (biased_sampler, False), (prior_sampler, False)])
def test_calibration_passes_an_exact_sampler_and_catches_wrong_ones(sampler, passes):
    calibration = eh.calibrate(eh.Model(cases.red_pta([cases.pulsar(0)])), 100, sampler=sampler, seed=0, **QUIET)
    assert calibration.passed == passes
    assert len(calibration.plot().axes[0].lines) == len(calibration.plot_ranks().axes) == 2


def test_a_comparisons_plot_takes_labels_and_a_width(one_result):
    name, comparison = next(iter(one_result.samples)), eh.compare([one_result, one_result])
    narrow, wide = (comparison.plot([name], labels={name: "mine"}, width=width) for width in ("column", "page"))
    assert narrow.axes[0].get_xlabel() == "mine"
    assert narrow.get_figwidth() < wide.get_figwidth()
