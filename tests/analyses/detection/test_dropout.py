import dataclasses
import functools

import numpy as np
import pytest
from enterprise.signals import utils
from enterprise.signals.parameter import Uniform
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, span
from enterprise_hier.analyses.detection import correlation_dropout, process_dropout
from enterprise_hier.analyses.detection import dropout as module
from enterprise_hier.analyses.detection.common_process import ArrayFilter, correlated_processes
from enterprise_hier.analyses.detection.predictions import predictions_at
from enterprise_hier.analyses.detection.ratios import Ratio
from enterprise_hier.bridge.reading.dropping import without_correlations

from ... import cases
from ...cases import AMPLITUDE, AMPLITUDES, QUIET
from . import arrays

COUNT = 20


def background(kind, psrs, name="gw"):
    spectrum = utils.powerlaw(log10_A=Uniform(*AMPLITUDES)(f"{name}_log10_A"), gamma=3.0)
    return common(kind, span(psrs), 3, spectrum, name)


def pta_of(psrs, backgrounds, red=6):
    """As `cases.red_pta`, with each pulsar's own list of common signals."""
    own = utils.powerlaw(log10_A=Uniform(*AMPLITUDES), gamma=3.0)
    noise = signals(span(psrs), red=red, dm=0, spectra=(own, None))
    return assemble(psrs, [sum(each, noise) for each in backgrounds])


def dropped(psrs, kind, p):
    """The PTA that a user would build for a separate run."""
    whole, left = background(kind, psrs), [] if kind == "curn" else [background("curn", psrs)]
    return pta_of(psrs, [left if i == p else [whole] for i in range(len(psrs))])


def stock_likelihood(pta, point):
    return cases.enterprise_likelihood(pta, [point[name] for name in pta.param_names])


@functools.cache
def loud_pulsars():
    """Three pulsars with a loud Hellings-Downs background."""
    model = cases.small_array("hd")
    truth = dict.fromkeys(model.replaced, -14.2) | {"gw_log10_A": -13.3}
    return cases.with_residuals(cases.array_pulsars(), eh.simulate(model, truth=truth, seed=4).model)


def quadrature(pta):
    """ln Z on a grid: under the fixed priors, and under `cases.amplitude_population`."""
    grid = cases.midpoints(*AMPLITUDES, COUNT)
    log_l = eh.Model(pta).log_likelihood(np.stack(np.meshgrid(*[grid] * 4, indexing="ij"), axis=-1))
    density = cases.amplitude_hypergrid(grid)[2]
    density /= density.sum(axis=1, keepdims=True)
    weights = np.einsum("ka,kb,kc->abc", density, density, density)
    return np.array([logsumexp(log_l), logsumexp(log_l, b=weights[..., None])])


@functools.cache
def exact_factors(kind):
    psrs = loud_pulsars()
    whole = quadrature(pta_of(psrs, [[background(kind, psrs)]] * 3))
    return np.exp([whole - quadrature(dropped(psrs, kind, p)) for p in range(3)]).T


def assert_factors(found, psrs, expected, largest_error=0.12):
    factors, errors = (np.array([table[psr.name] for psr in psrs]) for table in (found.factors, found.errors))
    assert (errors < largest_error * factors).all()
    assert (np.abs(factors - expected) < 4 * errors + 0.01 * expected).all(), (factors, errors, expected)


@pytest.mark.parametrize(
    ("kind", "sampled", "learned"),
    [
        ("curn", "curn", True),
        ("hd", "hd", False),
        ("hd", "curn", True),
        pytest.param("curn", "curn", False, marks=pytest.mark.validation),
        pytest.param("hd", "hd", True, marks=pytest.mark.validation),
    ],
)
def test_factors_equal_ratios_of_evidences(kind, sampled, learned):
    psrs, expected = loud_pulsars(), exact_factors(kind)[int(learned)]
    assert np.abs(np.log(expected)).max() > 0.2
    populations = {AMPLITUDE: cases.amplitude_population()} if learned else None
    model, fitted = (eh.Model(pta_of(psrs, [[background(each, psrs)]] * 3), populations) for each in (kind, sampled))
    result = eh.sample(fitted, sampler=eh.Pooled(4, 1024), ess=400, seed=2, **QUIET)
    found = eh.dropout(result, model, draws=256, refits=0, **QUIET)
    assert found.kind == {"curn": "common process", "hd": "correlations"}[kind]
    assert_factors(found, psrs, expected)


def test_without_tries_of_the_common_parameters_the_factors_are_the_same(array_result, monkeypatch):
    thorough = eh.dropout(array_result, cases.small_array(), draws=128, refits=0, **QUIET)
    monkeypatch.setattr(process_dropout, "MAX_TRIED", 0)
    plain = eh.dropout(array_result, cases.small_array(), draws=1024, refits=0, **QUIET)
    for pulsar in plain.factors.keys() - plain.refused.keys():
        error = np.hypot(plain.errors[pulsar], thorough.errors[pulsar])
        assert 0 < abs(plain.factors[pulsar] - thorough.factors[pulsar]) < 4 * error
    assert len(plain.refused) <= 1


@pytest.mark.parametrize("kinds", [["hd"], ["hd", "monopole"]])
def test_each_gain_equals_enterprises_with_that_pulsar_uncorrelated(kinds):
    psrs = arrays.pulsars(4)

    def build(alone):
        shared, own = (
            [common(each or kind, span(psrs), 3 + i, name=f"gw{i}") for i, kind in enumerate(kinds)] + [extra]
            for each in (None, "curn")
        )
        return pta_of(psrs, [own if p in alone else shared for p in range(4)])

    extra = common("curn", span(psrs), 5, name="clock")
    model = eh.Model(build([]))
    point = arrays.random_point(model, 0) | {"gw0_log10_A": -13.2, "gw1_log10_A": -13.4}
    x = np.array([[point[name] for name in model.physical_names]])
    correlated = correlated_processes(model.likelihood)
    array_filter = ArrayFilter([process for process, _ in correlated])
    found = predictions_at(correlated, array_filter, x)
    u, z = array_filter(x, found.scale)
    gains = [found.gains(a, u[:, [a]], z[:, [a]]).item() for a in (0, 3)]
    whole, none, *each = (stock_likelihood(build(alone), point) for alone in ([], range(4), [0], [3]))
    np.testing.assert_allclose([found.total[0], *gains], whole - np.array([none, *each]), atol=2e-3)
    assert abs(whole - none) > 0.1

    # The others' prediction holds for any noise of the pulsar's own.
    moved = point | {f"{psrs[0].name}_red_noise_log10_A": -12.9}
    u, z = array_filter(np.array([[moved[name] for name in model.physical_names]]), found.scale)
    expected = stock_likelihood(build([]), moved) - stock_likelihood(build([0]), moved)
    assert found.gains(0, u[:, [0]], z[:, [0]]).item() == pytest.approx(expected, abs=2e-3)
    assert abs(expected - gains[0]) > 0.02


def test_one_of_two_common_processes_is_dropped_and_pulsars_need_no_noise_of_their_own():
    psrs = [cases.pulsar(seed, -13.6) for seed in (40, 41, 42)]
    gw = background("curn", psrs)
    clock = common("curn", span(psrs), 6, utils.powerlaw(log10_A=Uniform(*AMPLITUDES)("clock_A"), gamma=1.0), "clock")
    grid = cases.midpoints(*AMPLITUDES, 80)
    points = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1)
    model, *others = (
        eh.Model(pta_of(psrs, [[clock] + [gw] * (i != p) for i in range(3)], red=0)) for p in (None, 0, 1, 2)
    )
    evidences = np.array([logsumexp(each.log_likelihood(points)) for each in (model, *others)])
    found = eh.dropout(eh.sample(model, seed=1, **QUIET), model, draws=512, **QUIET)
    assert_factors(found, psrs, np.exp(evidences[0] - evidences[1:]))


@pytest.fixture(scope="module")
def dominated():
    """One loud pulsar, which alone rules out a quiet common process; a result; and the exact ln factors."""
    psrs = [cases.pulsar(0, -12.8), *(eh.synthetic_pulsar(seed, years=8, cadence=40, error=3e-4) for seed in (1, 2))]
    gw, grid = background("curn", psrs), cases.midpoints(*AMPLITUDES, 400)[:, None]
    model, *others = (eh.Model(pta_of(psrs, [[gw] * (i != p) for i in range(3)], red=0)) for p in (None, 0, 1, 2))
    evidences = np.array([logsumexp(each.log_likelihood(grid)) for each in (model, *others)])
    return psrs, model, eh.sample(model, seed=1, **QUIET), evidences[0] - evidences[1:]


def test_a_pulsar_that_dominates_is_refitted_or_refused(dominated):
    psrs, model, result, expected = dominated
    assert expected[0] > 20
    chain = dataclasses.replace(result, log_evidence=np.nan)
    for source in (result, chain):
        found = eh.dropout(source, model, **QUIET)
        assert found.refitted == [psrs[0].name]
        assert_factors(found, psrs, np.exp(expected))
    refused = eh.dropout(result, model, refits=0, **QUIET)
    assert np.isnan(refused.factors[psrs[0].name])
    assert f"No factor for {psrs[0].name}: it dominates the array" in str(refused)
    assert "(none)" in refused.plot().axes[0].get_xticklabels()[-1].get_text()


def test_a_failed_refit_costs_only_its_own_factor(dominated, monkeypatch):
    def fail(*_, **__):
        raise eh.SamplingError("The weights are too uneven.")

    psrs, model, result, _ = dominated
    monkeypatch.setattr(module, "sample", fail)
    found = eh.dropout(result, model, **QUIET)
    assert found.refused == {psrs[0].name: "its separate run failed. The weights are too uneven."}
    assert found.factors[psrs[1].name] == pytest.approx(1, abs=0.3)


def test_a_refit_without_one_pulsars_correlations_is_the_users_own_model():
    psrs = loud_pulsars()
    model = eh.Model(pta_of(psrs, [[background("hd", psrs)]] * 3))
    x = np.array([-14.0, -13.9, -14.5, -13.2])
    point = dict(zip(model.physical_names, x, strict=True))
    ours = model.with_source(without_correlations(model.source, psrs[1].name)).log_likelihood(x)
    assert ours == pytest.approx(stock_likelihood(dropped(psrs, "hd", 1), point), abs=1e-5)
    assert abs(ours - model.log_likelihood(x)) > 0.01


def test_ratios_in_which_a_few_draws_dominate_are_doubted():
    normal = np.random.default_rng(0).standard_normal(4000)
    mild = Ratio.of(np.zeros(4000), 0.5 * normal, 4000, 4000)
    assert not mild.doubt
    assert mild.error == pytest.approx(np.sqrt(np.expm1(0.25) / 4000), rel=0.1)
    assert abs(mild.log_factor + 0.125) < 3 * mild.error
    assert Ratio.of(np.zeros(4000), 0.5 * normal, 1000, 4000).error == pytest.approx(2 * mild.error)
    assert "holds" in Ratio.of(np.zeros(4000), 0.5 * normal**2, 4000, 4000).doubt
    assert "independent draws" in Ratio.of(np.zeros(4000), 0.5 * normal, 20, 4000).doubt
    assert "zero" in Ratio.of(np.zeros(4000), normal * np.nan, 4000, 4000).doubt


def released(result):
    """As format version 1 recorded it."""
    return dataclasses.replace(result, description=result.description | {"fingerprints": None})


def test_another_prior_other_correlations_and_bad_arguments_are_refused(array_result, monkeypatch):
    model, correlated = cases.small_array(), cases.small_array("hd")
    bare = eh.Result(array_result.samples, np.nan, np.nan, array_result.ess)
    of_hd = dataclasses.replace(array_result, description=correlated.describe().to_dict())
    for result, own, options, message in (
        (array_result, model.with_populations(None), {}, "other priors"),
        (array_result, cases.with_mu(Uniform(-16, -12)), {}, "other priors"),
        (bare, model.with_populations(None), {}, "other priors"),
        (bare, cases.with_mu(Uniform(-14, -13.9)), {}, "other priors"),
        (of_hd, model, {}, "other correlations"),
        (released(of_hd), cases.small_array("dipole"), {}, "other correlations"),
        (array_result, correlated, {"signal": "red_noise"}, "all correlations at once"),
        (array_result, model, {"draws": 3}, "draws must be"),
        (array_result, model, {"refits": -1}, "refits must be"),
        ({}, model, {}, "takes a Result"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.dropout(result, own, **options)
    monkeypatch.setattr(correlation_dropout, "MAX_COLUMNS", 10)
    with pytest.raises(eh.InputError, match="18 coefficients"):
        eh.dropout(array_result, correlated)
