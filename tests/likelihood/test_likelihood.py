import numpy as np
import pytest
from enterprise.signals import gp_bases, gp_priors, gp_signals, parameter, selections, signal_base, utils, white_signals
from enterprise.signals.parameter import Constant, Uniform
from enterprise_extensions import chromatic, model_orfs
from hypothesis import given
from hypothesis import strategies as st

import enterprise_hier as eh
from benchmarks import models
from benchmarks.models import assemble, common, powerlaw, signals, white
from enterprise_hier.likelihood.kernels import eliminate, sum_and_pick

from .. import cases
from ..cases import enterprise_likelihood

BACKEND = selections.Selection(selections.by_backend)
T = 8 * 365.25 * 86400


def base(free_white=False):
    return signals(T, red=5, dm=12, free_white=free_white)


def red(spectrum, components=4, **options):
    return gp_signals.FourierBasisGP(spectrum, components=components, Tspan=T, name="extra", **options)


def amplitude():
    return {"log10_A": Uniform(-16, -13), "gamma": Uniform(1, 5)}


def chromatic_gp():
    return gp_signals.BasisGP(
        powerlaw(), gp_bases.createfourierdesignmatrix_chromatic(nmodes=4, idx=Uniform(1, 4)), name="chrom"
    )


def kernel_ecorr(prior, method="sherman-morrison"):
    return white_signals.EcorrKernelNoise(prior, BACKEND, method=method)


@parameter.function
def per_toa_variance(toaerrs, power=1.0):
    return 1e-13 * (toaerrs / 1e-6) ** power


def custom_white(power=None):
    return white_signals.WhiteNoise(per_toa_variance(power=power or Uniform(0, 2)), name="own")


def correlated(orf, components=3):
    spectrum = utils.powerlaw(log10_A=Uniform(-16, -13)("gw_log10_A"), gamma=Constant(4.0)("gw_gamma"))
    return gp_signals.FourierBasisCommonGP(spectrum, orf, components=components, Tspan=T, name="gw")


# Each kind of model, and the path that it should take.
KINDS = {
    "benchmark": (base, "direct"),
    "plain timing model": (lambda: gp_signals.TimingModel() + white() + red(powerlaw()), "direct"),
    "no timing model or process": (lambda: signal_base.SignalCollection([white(free=True)]), "direct"),
    "free spectrum": (lambda: base() + red(gp_priors.free_spectrum(log10_rho=Uniform(-9, -5, size=4))), "direct"),
    "turnover": (lambda: base() + red(gp_priors.turnover(**amplitude(), lf0=Uniform(-9, -8))), "direct"),
    "t-process": (
        lambda: base() + red(gp_priors.t_process(**amplitude(), alphas=gp_priors.InvGamma(2, 2, size=4))),
        "direct",
    ),
    "constant process": (lambda: base() + red(utils.powerlaw(log10_A=Constant(-13.5), gamma=2.0), 8), "direct"),
    "process by backend": (lambda: base() + red(powerlaw(), selection=BACKEND), "direct"),
    "uncombined columns": (lambda: base() + red(powerlaw(), combine=False), "direct"),
    "kernel ECORR": (lambda: base() + kernel_ecorr(Constant(-6.3)), "direct"),
    "basis ECORR": (lambda: base() + gp_signals.EcorrBasisModel(Constant(-6.3), selection=BACKEND), "direct"),
    "free basis ECORR": (lambda: base() + gp_signals.EcorrBasisModel(Uniform(-8, -6), selection=BACKEND), "direct"),
    "uncorrelated common": (lambda: base() + common("curn", T, 3), "direct"),
    "common beyond the red noise": (lambda: base() + common("curn", T, 8), "direct"),
    "Hellings-Downs": (lambda: base() + common("hd", T, 3), "direct"),
    "monopole": (lambda: base() + common("monopole", T, 3), "direct"),
    "dipole and uncorrelated": (lambda: base() + common("dipole", T, 2) + common("curn", T, 4, name="crn"), "direct"),
    "two correlations": (lambda: base() + common("hd", T, 3) + common("monopole", T, 2, name="clock"), "direct"),
    "fixed index": (lambda: base() + correlated(utils.hd_orf()), "direct"),
    "free white noise": (lambda: base(free_white=True) + common("hd", T, 3), "direct"),
    "free TempoNest EQUAD and ECORR": (
        lambda: base() + white_signals.TNEquadNoise(Uniform(-8, -6)) + kernel_ecorr(Uniform(-8, -6)),
        "direct",
    ),
    "free sparse ECORR and a dip": (
        lambda: (
            gp_signals.TimingModel()
            + white(True)
            + kernel_ecorr(Uniform(-8, -6), "sparse")
            + chromatic.dm_exponential_dip(56000, 56500)
        ),
        "direct",
    ),
    "custom white noise": (
        lambda: base() + custom_white(),
        "enterprise",
    ),
    "dip": (lambda: base() + chromatic.dm_exponential_dip(56000, 56500) + common("hd", T, 3), "direct"),
    "free chromatic index": (lambda: base() + chromatic_gp() + common("curn", T, 3), "direct"),
    "free correlations": (
        lambda: base() + correlated(model_orfs.param_monopole_orf(c=Uniform(0, 0.9)("gw_c"))),
        "direct",
    ),
}
if hasattr(gp_signals, "FFTBasisGP"):
    KINDS["dense covariance"] = (
        lambda: base() + gp_signals.FFTBasisGP(utils.powerlaw(**amplitude()), nnodes=11, name="fft"),
        "direct",
    )


def plausible(model, count, rng):
    """Points clear of the loud corner, where rounding alone separates any two evaluations."""
    x = model.prior.from_unit(rng.uniform(0.1, 0.55, (count, len(model.names))))
    return x[:, -len(model.physical_names) :]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_matches_enterprise_in_any_order_of_calls(kind):
    make, path = KINDS[kind]
    pta = assemble(cases.array_pulsars(), make())
    model, rng = eh.Model(pta), np.random.default_rng(0)
    assert {entry["path"] for entry in model.likelihood.paths.values()} == {path}
    first, second = plausible(model, 2, rng)
    # Returning to an earlier value of some parameters is what Enterprise's caches get wrong.
    x = np.array([first, second, first, *(np.where(rng.random(len(first)) < 0.5, first, second) for _ in range(5))])
    expected = [enterprise_likelihood(pta, row) for row in x]
    as_pta = model.as_pta()
    for values in (model.log_likelihood(x), list(map(model.log_likelihood, x)), list(map(as_pta.get_lnlikelihood, x))):
        np.testing.assert_allclose(values, expected, rtol=0, atol=1e-6)


def test_pulsars_may_differ_in_their_signals_and_in_who_is_correlated():
    psrs, background = [*cases.array_pulsars(), cases.pulsar(3)], common("hd", T, 3)
    pta = assemble(
        psrs,
        [base() + background, signals(T, 0, 0) + background, signals(T, 2, 0) + background + custom_white(), base()],
    )
    model = eh.Model(pta)
    assert [entry["path"] for entry in model.likelihood.paths.values()] == ["direct", "direct", "enterprise", "direct"]
    x = plausible(model, 3, np.random.default_rng(0))
    np.testing.assert_allclose(
        model.log_likelihood(x), [enterprise_likelihood(pta, row) for row in x], rtol=0, atol=1e-6
    )


def test_a_direct_path_that_disagrees_with_enterprise_is_not_used():
    pta = assemble([cases.pulsar(0)], base())
    collection = type(pta._signalcollections[0])
    stock = collection.get_phi
    collection.get_phi = lambda self, params: 2 * stock(self, params)
    model = eh.Model(pta)
    assert "differed from Enterprise" in model.likelihood.paths[cases.pulsar(0).name]["reason"]
    assert model.log_likelihood([2, -13.5, 3, -13.5]) == pytest.approx(
        enterprise_likelihood(pta, [2, -13.5, 3, -13.5]), abs=1e-6
    )


@pytest.mark.parametrize(
    "kind", ["benchmark", "uncorrelated common", "free chromatic index", "free sparse ECORR and a dip"]
)
def test_repair_cures_a_stock_pta(kind):
    reference, pta = (assemble(cases.array_pulsars()[:2], KINDS[kind][0]()) for _ in range(2))
    rng = np.random.default_rng(0)
    first, second = plausible(eh.Model(reference), 2, rng)
    pta.get_lnlikelihood(first)
    assert eh.repair(pta) is pta
    x = [np.where(rng.random(len(first)) < 0.5, first, second) for _ in range(25)]
    gaps = [pta.get_lnlikelihood(row) - enterprise_likelihood(reference, row) for row in x]
    assert np.ptp(gaps) < 1e-7


@pytest.mark.parametrize("device", ["cpu", "torch"])
@pytest.mark.parametrize("copies", [1, 101])
@given(st.integers(1, 45), st.integers(1, 12), st.integers(0, 2**32))
def test_elimination_is_the_schur_complement(device, copies, count, kept, seed):
    rng = np.random.default_rng(seed)
    columns = rng.standard_normal((2, 80, count + kept))
    matrices, variances = columns.transpose(0, 2, 1) @ columns, 10 ** rng.uniform(-30, 5, (3, count))
    matrices[1, 0, 0] = -1e40
    log_det, rest = eliminate(matrices, np.tile([0, 1, 0], copies), variances, np.tile([2, 0, 1], copies), device)
    assert np.isnan(log_det[1]), "a failure is reported, and spoils no other entry"
    for b, phi in ((0, variances[2]), (-1, variances[1])):
        inner, cross = matrices[0, :count, :count] + np.diag(1 / phi), matrices[0, :count, count:]
        assert log_det[b] == pytest.approx(np.linalg.slogdet(inner)[1] + np.log(phi).sum(), abs=1e-9)
        np.testing.assert_allclose(
            rest[b], matrices[0, count:, count:] - cross.T @ np.linalg.solve(inner, cross), atol=1e-9
        )


@pytest.mark.parametrize("device", ["cpu", "torch"])
@given(st.integers(1, 200), st.integers(0, 2**32))
def test_tables_are_summed_and_searched_like_numpys(device, size, seed):
    rng = np.random.default_rng(seed)
    natural, statistics, dense = (
        rng.standard_normal((5, 3)),
        rng.standard_normal((size, 3)),
        rng.choice([0, -np.inf], (5, size)),
    )
    dense[:, size // 2] = 0
    quantiles = np.sort(rng.random((5, 7)), axis=1)
    log_sums, picked = sum_and_pick(natural, statistics, [dense], quantiles, device)
    sums = np.exp(natural @ statistics.T + dense).cumsum(axis=1)
    np.testing.assert_allclose(log_sums, np.log(sums[:, -1]), atol=1e-5)
    np.testing.assert_array_equal(
        picked, [np.searchsorted(row, own * row[-1]) for row, own in zip(sums, quantiles, strict=True)]
    )


@pytest.mark.shared
def test_all_28_real_pulsars_match_enterprise_where_their_posteriors_lie():
    names = sorted(path.stem for path in models.SHARED.glob("data/*/*.feather"))
    assert len(names) == 28
    rng = np.random.default_rng(0)
    for psr in map(models.pulsar, names):
        model = signals(models.span([psr]))
        if any("ecorr" in key for key in psr.noisedict):
            model += kernel_ecorr(Constant())
        pta = assemble([psr], model)
        ours = eh.Model(pta)
        assert ours.likelihood.paths[psr.name]["path"] == "direct"
        x = rng.uniform([0, -15, 0, -16], [5, -12, 6, -12.5], (500, 4))
        values = ours.log_likelihood(x)
        best = np.argsort(-values)[:3]
        np.testing.assert_allclose(
            values[best], [enterprise_likelihood(pta, row) for row in x[best]], rtol=0, atol=1e-6
        )


@pytest.mark.shared
@pytest.mark.parametrize("name", ["J1744-1134", "J1853+1303"])
@pytest.mark.parametrize("timing", [gp_signals.MarginalizingTimingModel, gp_signals.TimingModel])
def test_free_white_noise_matches_enterprise_on_real_pulsars(name, timing):
    psr = models.pulsar(name)
    pta = assemble([psr], timing(use_svd=True) + white(free=True) + kernel_ecorr(Uniform(-9, -5)) + red(powerlaw(), 30))
    model = eh.Model(pta)
    assert model.likelihood.paths[name]["path"] == "direct"
    rng = np.random.default_rng(0)
    centre = [psr.noisedict.get(key, {"A": -13.5, "a": 2.5, "r": -7}.get(key[-1])) for key in model.names]
    x = centre + 0.05 * rng.standard_normal((3, len(centre)))
    np.testing.assert_allclose(
        model.log_likelihood(x), [enterprise_likelihood(pta, row) for row in x], rtol=0, atol=1e-6
    )


@pytest.mark.shared
def test_a_point_that_cannot_be_factorised_does_not_spoil_its_batch():
    psr = models.pulsar("J0437-4715")
    model = eh.Model(assemble([psr], signals(16 * 365.25 * 86400, dm=0)))
    values = model.log_likelihood([[3, -14], [7, -8], [3, -14]])
    assert values[0] == values[2] > -np.inf == values[1]
