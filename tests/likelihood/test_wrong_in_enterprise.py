"""Models for which Enterprise's own value is wrong, random or rounded."""

import copy
import pickle

import numpy as np
import pytest
from enterprise.signals import deterministic_signals, gp_signals, parameter, selections, signal_base, utils
from enterprise.signals.parameter import Constant, Uniform
from enterprise.signals.white_signals import EcorrKernelNoise, WhiteNoise
from enterprise_extensions import blocks, model_orfs
from hypothesis import given
from hypothesis import strategies as st

import enterprise_hier as eh
from benchmarks import models
from benchmarks.models import assemble, powerlaw, signals, white
from enterprise_hier.likelihood.precision import Precision, distinct_epochs

from .. import cases
from . import dense

T = 8 * 365.25 * 86400
pytestmark = pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")


def paths(model):
    return {entry["path"] for entry in model.likelihood.paths.values()}


def through_enterprise(pta):
    pta.lnlikelihood = lambda own: signal_base.LogLikelihood(own)
    return pta


@parameter.function
def nothing(toaerrs, unused=0):
    return 0 * toaerrs


def masks(psr):
    sessions = np.arange(len(psr.toas)) // 2
    return {"early": sessions < 0.7 * sessions[-1], "late": sessions > 0.4 * sessions[-1]}


def ecorr_signals(form, psr, prior):
    both = selections.Selection(lambda: masks(psr))
    early, late = (selections.Selection(lambda key=key: {key: masks(psr)[key]}) for key in masks(psr))
    if form == "basis":
        return gp_signals.EcorrBasisModel(prior, selection=both)
    if form == "two signals":
        return EcorrKernelNoise(prior, early, "sherman-morrison", "a") + EcorrKernelNoise(prior, late, "block", "b")
    return EcorrKernelNoise(prior, both, form)


@pytest.mark.parametrize("form", ["sherman-morrison", "block", "sparse", "two signals", "basis"])
@pytest.mark.parametrize("free", [True, False])
def test_overlapping_ecorrs_add_on_every_path(form, free):
    psr, fourier = cases.pulsar(0), utils.createfourierdesignmatrix_red(cases.pulsar(0).toas, 3, T)
    points = [(-5.8, -6.2, -13.0), (-6.5 if free else -5.8, -5.5 if free else -6.2, -13.6)]
    expected = []
    for early, late, amplitude in points:
        covariance = np.diag(dense.white_variances(psr))
        covariance += (fourier[0] * utils.powerlaw(fourier[1], amplitude, 3)) @ fourier[0].T
        for value, mask in zip((early, late), masks(psr).values(), strict=True):
            covariance += 100.0**value * dense.same_epoch(psr, mask)
        expected.append(dense.projected_log_likelihood(psr, covariance))

    def values(names):
        return [[point[0 if "early" in n else 1 if "late" in n else 2] for n in names] for point in points]

    def pta(*extra):
        red = signals(T, 3, 0, spectra=(utils.powerlaw(log10_A=Uniform(-15, -12), gamma=3), None))
        built = assemble(
            [psr], sum(extra, start=red + ecorr_signals(form, psr, Uniform(-8, -5) if free else Constant()))
        )
        names = [p.name for s in built[0]._signals for p in s._params.values() if "ecorr" in p.name]
        built.set_default_params(dict(zip(names, values(names)[0], strict=True)))
        return built

    own_white = WhiteNoise(nothing(unused=Uniform(-15, -12)), name="own")
    built = [eh.Model(each) for each in (pta(), pta(own_white), through_enterprise(pta()))]
    assert list(map(paths, built)) == [{"direct"}, {"enterprise"}, {"enterprise"}]
    found = [model.log_likelihood(values(model.physical_names)) for model in built]
    stock = eh.repair(pta())
    found.append([np.asarray(stock.get_lnlikelihood(x)).item() for x in values(stock.param_names)])
    np.testing.assert_allclose(np.diff(found)[:, 0], np.diff(expected)[0], rtol=0, atol=1e-6)
    assert np.ptp(found[:3], axis=0).max() < 1e-6


@given(st.integers(0, 8), st.integers(0, 2**32))
def test_the_precision_inverts_any_overlapping_epochs(count, seed):
    rng = np.random.default_rng(seed)
    members = [rng.choice(9, rng.integers(1, 5), replace=False) for _ in range(count)]
    variances, own = 10 ** rng.uniform(-2, 2, 9), 10 ** rng.uniform(-3, 3, count)
    covariance = np.diag(variances)
    for toas, value in zip(members, own, strict=True):
        covariance[np.ix_(toas, toas)] += value
    epochs, which = distinct_epochs(members)
    precision = Precision.of(variances[None], epochs, np.bincount(which, own).astype(float)[None])
    np.testing.assert_allclose(precision.solve(covariance[None])[0], np.eye(9), atol=1e-8)
    assert precision.log_det[0] == pytest.approx(np.linalg.slogdet(2 * np.pi * covariance)[1], abs=1e-8)


def test_simulated_overlapping_ecorrs_add():
    psr = eh.synthetic_pulsar(0, cadence=5)
    model = eh.Model(assemble([psr], white() + ecorr_signals("sherman-morrison", psr, Uniform(-8, -3))))
    residuals = eh.simulate(model, truth=dict.fromkeys(model.names, -4.0), seed=1).model.residuals[psr.name]
    early, late = masks(psr).values()
    assert np.var(residuals[early & late]) == pytest.approx(2e-8, rel=0.25)
    assert np.var(residuals[early ^ late]) == pytest.approx(1e-8, rel=0.25)


@parameter.function
def signed_spectrum(f, level=1.0):
    return np.full(len(f), 1e-17 * level)


@parameter.function
def signed_kernel(f, level=1.0):
    return 1e-17 * (np.eye(len(f)) + (1 - level) * np.eye(len(f))[::-1])


@pytest.mark.parametrize("spectrum", [signed_spectrum, signed_kernel])
@pytest.mark.parametrize("whole", [False, True])
def test_a_pulsars_own_impossible_covariance_has_no_likelihood(spectrum, whole):
    process = gp_signals.FourierBasisGP(spectrum(level=Uniform(-0.2, 2)), components=2)
    pta = assemble([cases.pulsar(0)], signals(T, 0, 0) + process)
    model, x = eh.Model(through_enterprise(pta) if whole else pta), np.array([[0.5], [-0.1], [1.0]])
    assert paths(model) == {"enterprise" if whole else "direct"}
    assert model.likelihood.impossible(x).tolist() == np.isinf(model.log_likelihood(x)).tolist() == [False, True, False]


def test_correlations_are_impossible_just_where_the_total_covariance_is_not_positive():
    orf = model_orfs.legendre_orf(params=Uniform(-1, 1, size=2)("orf"))
    spectrum = utils.powerlaw(log10_A=Uniform(-15, -13)("gw_log10_A"), gamma=4)
    process = gp_signals.FourierBasisCommonGP(spectrum, orf, components=2, Tspan=T, name="gw")
    pta = eh.repair(assemble(cases.array_pulsars(), signals(T, 3, 0) + process))
    model = eh.Model(pta)
    x = model.sample_prior(60, seed=0)
    flat = [np.array(pta.get_phi(pta.map_params(row))) for row in x]
    expected = np.array([np.linalg.eigvalsh(m / np.sqrt(np.outer(m.diagonal(), m.diagonal())))[0] < 0 for m in flat])
    assert 5 < expected.sum() < 55
    assert model.likelihood.impossible(x).tolist() == expected.tolist()
    assert np.isinf(model.log_likelihood(x[expected])).all()
    allowed = x[~expected][:3]
    np.testing.assert_allclose(model.log_likelihood(allowed), [cases.enterprise_likelihood(pta, r) for r in allowed])


@pytest.mark.parametrize("orf", ["freq_hd", "gw_dipole", "st", "gt", "zero_diag_monopole", "bin_orf", "param_hd"])
def test_named_correlations_match_enterprise(orf):
    process = blocks.common_red_noise_block(orf=orf, Tspan=T, components=3, orf_ifreq=1)
    pta = assemble(cases.array_pulsars(), signals(T, 3, 0) + process)
    model = eh.Model(pta)
    x = [
        3.0 if "gamma" in name else -13.5 - name.startswith("gw") if "log10_A" in name else 0.1 for name in model.names
    ]
    assert paths(model) == {"direct"}
    assert model.log_likelihood(x) == pytest.approx(cases.enterprise_likelihood(pta, x), abs=1e-6)


@parameter.function
def scrambled_basis(toas):
    return np.random.default_rng().standard_normal((len(toas), 4)), np.repeat([1e-8, 2e-8], 2)


RANDOM_BASES = {
    "own phases": lambda: gp_signals.FourierBasisGP(powerlaw(), components=3, pshift=True, name="a"),
    "seeded phases": lambda: gp_signals.FourierBasisGP(powerlaw(), components=3, pseed=4, name="a"),
    "correlated phases": lambda: blocks.common_red_noise_block(orf="dipole", Tspan=T, components=3, pshift=True),
    "a user's": lambda: gp_signals.BasisGP(powerlaw(), scrambled_basis(), name="a"),
}


@pytest.mark.parametrize("kind", RANDOM_BASES)
@pytest.mark.parametrize("called_before", [True, False])
def test_a_random_basis_stays_the_users(kind, called_before):
    pta, another = (assemble(cases.array_pulsars()[:2], signals(T, 0, 0) + RANDOM_BASES[kind]()) for _ in range(2))
    x = [3.0 if "gamma" in name else -13.0 for name in pta.param_names]
    before = cases.enterprise_likelihood(pta, x) if called_before else None
    state = pickle.dumps(np.random.get_state())
    model, other = eh.Model(pta), eh.Model(another)
    simulated = eh.simulate(model, seed=0).model
    found = [each.log_likelihood(x) for each in (model, eh.Model(pta), pickle.loads(pickle.dumps(model)))]
    assert pickle.dumps(np.random.get_state()) == state
    np.testing.assert_allclose(found, before or cases.enterprise_likelihood(pta, x), rtol=0, atol=1e-6)
    name = pta.pulsars[0]
    np.testing.assert_array_equal(simulated.source.pta[0].get_basis({}), pta[0].get_basis({}))
    same = other.source.term_fingerprints[name].matches(model.source.term_fingerprints[name])
    assert same == np.array_equal(another[0].get_basis({}), pta[0].get_basis({})) == (kind == "seeded phases")


def test_a_signal_that_is_random_at_every_call_is_refused():
    noisy = parameter.function(lambda toas, height=0: height * np.random.rand(len(toas)))
    signal = deterministic_signals.Deterministic(noisy(height=Uniform(0, 1e-6)), name="noisy")
    with pytest.raises(eh.InputError, match="noisy .* different values for the same parameters"):
        eh.Model(assemble([cases.pulsar(0)], signals(T, 0, 0) + signal))


@pytest.mark.parametrize("timing", [gp_signals.TimingModel, gp_signals.MarginalizingTimingModel])
def test_nearly_equal_timing_columns_cost_neither_digits_nor_the_check(timing):
    psr = copy.copy(cases.pulsar(0))
    psr.Mmat = np.column_stack([psr.Mmat, psr.Mmat[:, 1] + 1e-7 * psr.Mmat[:, 1] ** 3])
    red = gp_signals.FourierBasisGP(powerlaw(), components=3)
    plain, svd = (eh.Model(assemble([psr], timing(use_svd=flag) + white(True) + red)) for flag in (False, True))
    x = plain.prior.from_unit(np.random.default_rng(0).uniform(0.2, 0.6, (5, len(plain.names))))
    volume = np.log(np.linalg.svd(psr.Mmat / np.linalg.norm(psr.Mmat, axis=0), compute_uv=False)).sum()
    assert paths(plain) == {"direct"}
    np.testing.assert_allclose(plain.log_likelihood(x) + volume, svd.log_likelihood(x), rtol=0, atol=1e-6)

    pta = assemble([psr], timing() + white(True) + red)
    stock = type(pta[0]).get_logsignalprior
    type(pta[0]).get_logsignalprior = lambda self, params: stock(self, params) + 1e-3
    assert "differed from Enterprise" in eh.Model(pta).likelihood.paths[psr.name]["reason"]


@pytest.mark.shared
@pytest.mark.parametrize("name", ["J0437-4715", "J1853+1303"])
def test_real_pulsars_stay_direct_without_the_svd(name):
    psr = models.pulsar(name)
    model = gp_signals.TimingModel() + white(True) + gp_signals.FourierBasisGP(powerlaw(), components=10)
    assert paths(eh.Model(assemble([psr], model))) == {"direct"}


def test_a_negative_spectrum_counts_only_by_the_total_that_it_leaves():
    loud = gp_signals.FourierBasisGP(signed_spectrum(level=Constant(1.0)), components=2, name="loud")
    less = gp_signals.FourierBasisGP(signed_spectrum(level=Uniform(-1.2, 0)("level")), components=2, name="less")
    pta = assemble(cases.array_pulsars()[:2], signals(T, 0, 0) + loud + less)
    model = eh.Model(pta)
    assert "negative variances" in model.likelihood.paths[pta.pulsars[0]]["reason"]
    assert model.log_likelihood([-0.5]) == pytest.approx(cases.enterprise_likelihood(pta, [-0.5]), abs=1e-6)
    assert model.log_likelihood([-1.1]) == -np.inf
    with pytest.raises(eh.InputError, match="not positive, so it cannot be simulated"):
        eh.simulate(model, seed=0)


def test_a_correlated_process_of_negative_variance_has_no_likelihood():
    spectrum = signed_spectrum(level=Uniform(-0.2, 2)("level"))
    process = gp_signals.FourierBasisCommonGP(spectrum, utils.hd_orf(), components=2, Tspan=T, name="gw")
    model, x = eh.Model(assemble(cases.array_pulsars(), signals(T, 0, 0) + process)), np.array([[0.5], [-0.1]])
    assert paths(model) == {"direct"}
    assert model.likelihood.impossible(x).tolist() == np.isinf(model.log_likelihood(x)).tolist() == [False, True]
