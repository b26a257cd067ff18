import copy
import dataclasses

import numpy as np
import pytest
from enterprise.signals import gp_signals, utils
from enterprise.signals.parameter import Uniform
from enterprise_extensions.frequentist.optimal_statistic import OptimalStatistic
from hypothesis import given, settings
from hypothesis import strategies as st

import enterprise_hier as eh
from benchmarks.models import assemble, common, powerlaw, signals, span
from enterprise_hier.analyses.detection import pairs

from ... import cases
from . import arrays

PSRS = arrays.pulsars()
TSPAN = span(PSRS)


def stock(pta, gamma, orf="hd"):
    return OptimalStatistic(PSRS, gamma_common=gamma, orf=orf, pta=eh.repair(pta))


def assert_equals_stock(found, expected):
    angles, correlations, errors, square, error = expected
    np.testing.assert_allclose(found.pairs.angles, angles, rtol=1e-9)
    np.testing.assert_allclose(found.pairs.correlations, correlations, rtol=1e-6)
    np.testing.assert_allclose(found.pairs.errors, errors, rtol=1e-6)
    np.testing.assert_allclose(found.amplitude_squared[0], square, rtol=1e-6)
    np.testing.assert_allclose(found.snr[0], square / error, rtol=1e-6)


@settings(max_examples=12)
@given(
    st.integers(0, 1000),
    st.floats(-18, -13),
    st.sampled_from(["hd", "monopole", "dipole", "gw_monopole", "gw_dipole", "st"]),
)
def test_one_point_equals_enterprise_extensions(seed, log10_amplitude, orf):
    point = arrays.random_point(arrays.mixed_model(), seed, log10_amplitude)
    theirs = stock(arrays.mixed_pta(PSRS, [common("curn", TSPAN, 4)]), point["gw_gamma"], orf)
    found = eh.optimal_statistic(point, arrays.mixed_model(), orf)
    assert_equals_stock(found, theirs.compute_os(point))
    assert found.pairs.names[1] == (PSRS[0].name, PSRS[2].name)


def test_a_joint_fit_equals_enterprise_extensions():
    point, orfs = arrays.random_point(arrays.mixed_model(), 1), ["monopole", "dipole", "hd"]
    theirs = stock(arrays.mixed_pta(PSRS, [common("curn", TSPAN, 4)]), point["gw_gamma"])
    found = eh.optimal_statistic(point, arrays.mixed_model(), orfs)
    assert_equals_stock(found, theirs.compute_multiple_corr_os(point, correlations=orfs))
    assert len(str(found).splitlines()) == 7


@pytest.mark.filterwarnings("ignore:gw_log10_rho_. is not included")
def test_a_fixed_index_a_free_spectrum_and_free_white_noise():
    fixed_index = utils.powerlaw(log10_A=Uniform(-18, -11)("gw_log10_A"), gamma=2.5)
    for spectrum, free_white, gamma in ((fixed_index, True, 2.5), (arrays.free_spectrum("gw"), False, 13 / 3)):
        pta = arrays.mixed_pta(PSRS, [common("curn", TSPAN, 4, spectrum)], free_white)
        model = eh.Model(pta)
        flat = arrays.random_point(model, 2)
        point = pta.map_params(np.array([flat[name] for name in pta.param_names]))
        assert_equals_stock(eh.optimal_statistic(point, model), stock(pta, gamma).compute_os(point))
        assert_equals_stock(eh.optimal_statistic(flat, model, gamma=1), stock(pta, 1.0).compute_os(point))
    with pytest.raises(eh.InputError, match="needs 4 values"):
        eh.optimal_statistic(point | {"gw_log10_rho": [-7, -7]}, model)


def test_one_of_several_common_processes_is_the_signal_and_the_rest_are_noise():
    pta = arrays.mixed_pta(PSRS, [common("curn", TSPAN, 6, name="clock"), common("curn", TSPAN, 4)])
    model = eh.Model(pta)
    point = arrays.random_point(model, 3) | {"clock_log10_A": -13.3}
    assert_equals_stock(eh.optimal_statistic(point, model), stock(pta, point["gw_gamma"]).compute_os(point))
    assert eh.optimal_statistic(point, model, signal="clock").gamma == pytest.approx(point["clock_gamma"])
    with pytest.raises(eh.InputError, match="signal=, from clock, gw"):
        eh.optimal_statistic(point, model, signal="red_noise")


def test_each_draw_is_its_own_point_whatever_the_correlations_and_threads():
    points = [arrays.random_point(arrays.mixed_model(), seed) for seed in range(150)]
    found = eh.optimal_statistic(arrays.as_result(points), arrays.mixed_model("hd"), draws=140, workers=2)
    assert found.snr.shape == (140,)
    for i in (0, 17, 139):
        assert found.snr[i] == pytest.approx(eh.optimal_statistic(points[i], arrays.mixed_model()).snr[0], rel=1e-9)
    typical = eh.optimal_statistic(points[found.typical], arrays.mixed_model())
    np.testing.assert_allclose(found.pairs.correlations, typical.pairs.correlations, rtol=1e-9)
    assert 0.35 < (found.snr < found.snr[found.typical]).mean() < 0.65


def test_pair_covariance_and_binned_errors_match_dense_quadratic_forms():
    pta = arrays.mixed_pta(PSRS, [common("curn", TSPAN, 4)])
    point = arrays.random_point(arrays.mixed_model(), 4, -12.8)
    parts, hd = arrays.dense_parts(pta, point), arrays.hd_matrix([psr.pos for psr in PSRS])
    phi = np.array(pta._signalcollections[0]["gw"].get_phi(point))
    blocks = [[hd[a, b] * (parts[a][1] * phi) @ other[1].T for b, other in enumerate(parts)] for a in range(5)]
    for a, part in enumerate(parts):
        blocks[a][a] = part[2]
    covariance, edges = np.block(blocks), np.cumsum([0, *(len(part[0]) for part in parts)])
    forms = []
    for a, b in zip(*np.triu_indices(5, 1), strict=True):
        between = (parts[a][1] * phi / 10 ** (2 * point["gw_log10_A"])) @ parts[b][1].T
        weighted = np.linalg.solve(parts[a][2], np.linalg.solve(parts[b][2], between.T).T)
        form = np.zeros_like(covariance)
        form[edges[a] : edges[a + 1], edges[b] : edges[b + 1]] = weighted / (weighted * between).sum()
        forms.append((form + form.T) / 2 @ covariance)
    expected = 2 * np.einsum("aij,bji->ab", forms, forms, optimize=True)

    found = eh.optimal_statistic(point, arrays.mixed_model()).pairs
    np.testing.assert_allclose(found.covariance(), expected, rtol=1e-6)
    bins, near = found.binned(2), np.argsort(found.angles)[:5]
    weights = np.linalg.inv(expected[np.ix_(near, near)]).sum(axis=0)
    assert bins.correlations[0] / np.average(found.correlations[near], weights=weights) == pytest.approx(1)
    assert bins.errors[0] * np.sqrt(weights.sum()) == pytest.approx(1)
    assert np.abs(np.triu(expected, 1)).max() > 0.1 * expected.max()


def test_a_loaded_result_and_a_chain_serve_under_either_prior(array_result, tmp_path):
    model = cases.small_array()
    expected = eh.optimal_statistic(array_result, model, draws=10**6).snr
    array_result.save(tmp_path / "result.nc")
    loaded = eh.optimal_statistic(eh.Result.load(tmp_path / "result.nc"), model.with_populations(None), draws=50)
    np.testing.assert_allclose(loaded.snr, expected[:50], rtol=1e-12)
    array_result.save_chain(tmp_path / "chain")
    (tmp_path / "chain" / "enterprise_hier.json").unlink()
    chain = eh.Result.load_chain(tmp_path / "chain", burn=0)
    np.testing.assert_allclose(
        np.sort(eh.optimal_statistic(chain, model.detached(), draws=10**6).snr), np.sort(expected)
    )


def test_a_result_of_other_data_or_signals_is_refused(array_result):
    psrs, model = cases.array_pulsars(), cases.small_array()
    noisier = copy.copy(psrs[1])
    noisier.noisedict = {name: 1.1 * value if "efac" in name else value for name, value in noisier.noisedict.items()}
    for other, message in (
        (eh.simulate(model, seed=1).model, "data differ"),
        (eh.Model(cases.red_pta(psrs[:2], background="curn")), "data differ"),
        (eh.Model(cases.red_pta([psrs[0], noisier, psrs[2]], background="curn")), "differ"),
        (eh.Model(cases.red_pta(psrs, gamma=Uniform(0, 7), background="curn")), "it has no .*gamma"),
        (eh.Model(cases.red_pta(psrs, cases.parameter.Constant(-14), background="curn")), "which has no"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.optimal_statistic(array_result, other)
    broken = dataclasses.replace(array_result, samples={k: v[:50] * np.nan for k, v in array_result.samples.items()})
    with pytest.raises(eh.InputError, match="not finite"):
        eh.optimal_statistic(broken, model)


def test_models_without_a_meaningful_correlation_are_refused():
    own_spans = signals(TSPAN, red=0, dm=0) + gp_signals.FourierBasisGP(common_spectrum(), components=3, name="gw")
    quantised = gp_signals.BasisGP(ridge(log10_sigma=Uniform(-9, -5)("gw_sigma")), ramp(), name="gw")
    moved, lost = copy.copy(PSRS[1]), copy.copy(PSRS[1])
    moved.pos, lost.pos = PSRS[0].pos, np.zeros(3)
    for pta, message in (
        (cases.red_pta(PSRS[:2]), "no common process"),
        (assemble(PSRS[:2], own_spans), "other frequencies"),
        (assemble(PSRS[:2], signals(TSPAN, red=0, dm=0) + quantised), "sines and cosines"),
        (cases.red_pta([PSRS[0], lost], background="curn"), "does not say where"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.optimal_statistic({}, eh.Model(pta))
    twice = eh.Model(cases.red_pta([PSRS[0], moved], background="curn"), same_pulsar=[[PSRS[0].name, moved.name]])
    with pytest.raises(eh.InputError, match="at one place"):
        eh.optimal_statistic({}, twice)


def common_spectrum():
    return utils.powerlaw(log10_A=Uniform(-18, -11)("gw_log10_A"), gamma=4.0)


@utils.function
def ramp(toas):
    return ((toas - toas.mean()) / np.ptp(toas))[:, None] ** 3, np.ones(1)


@utils.function
def ridge(labels, log10_sigma=-7):
    return 10 ** (2 * log10_sigma) * np.ones_like(labels)


def test_bad_arguments_are_refused(monkeypatch):
    model = arrays.mixed_model()
    point = arrays.random_point(model, 0)
    for arguments, options, message in (
        ((point, model, "quadrupole"), {}, "orf must be"),
        ((point, model, []), {}, "orf must be"),
        ((point, model, ["monopole", "gw_monopole"]), {}, "apart"),
        ((point, model), {"draws": 0}, "draws must be"),
        ((point, model), {"gamma": np.nan}, "gamma must be"),
        ((point, model), {"workers": 0}, "workers must be"),
        ((point | {"gw_gamma": [1, 2]}, model), {}, "one number"),
        (({"gw_gamma": 3}, model), {}, "no value for"),
        (("result.nc", model), {}, "takes a Result"),
        ((point, point), {}, "needs a Model"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.optimal_statistic(*arguments, **options)
    found = eh.optimal_statistic(point, model).pairs
    with pytest.raises(eh.InputError, match="bins must be"):
        found.binned(11)
    monkeypatch.setattr(pairs, "MAX_PAIRS", 4)
    assert found.binned().counts.max() <= 4
    with pytest.raises(eh.InputError, match="at most 4 pairs"):
        found.covariance()


def test_a_point_that_cannot_be_factorised_is_refused():
    psr = eh.synthetic_pulsar(1, years=2, cadence=30)
    model = eh.Model(assemble([psr, PSRS[0]], signals(20 * TSPAN, red=30, dm=0) + common("curn", 20 * TSPAN, 20)))
    with pytest.raises(eh.SamplingError, match="cannot be factorised"):
        eh.optimal_statistic({name: 6.0 if "gamma" in name else -2.0 for name in model.names}, model)


def test_a_likelihood_left_to_enterprise_is_refused():
    pta = assemble(PSRS[:2], signals(TSPAN, red=3, dm=0, spectra=(powerlaw(), None)) + common("curn", TSPAN, 3))
    pta.__class__ = type("Custom", (type(pta),), {"get_lnlikelihood": lambda self, params, **_: 0.0})
    with pytest.raises(eh.InputError, match="a term for each pulsar"):
        eh.optimal_statistic({}, eh.Model(pta))
