import copy

import numpy as np
import pytest
from enterprise.signals import gp_signals, parameter, signal_base, utils, white_signals
from enterprise.signals.parameter import Constant, Uniform
from enterprise_extensions import model_orfs
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

import enterprise_hier as eh
from benchmarks.models import assemble, common, white
from enterprise_hier.analyses import reconstruction, whiteness
from enterprise_hier.bridge.reading.realisations import draw_island
from enterprise_hier.likelihood import conditional
from enterprise_hier.likelihood.whitening import Whitening

from .. import cases
from ..likelihood.test_direct_path import OVERLAPPING, T, observed, own_delay, scattering, wideband
from .posteriors import LEFT, NoNoise, assert_posterior, mean_delays

MARGINALISED = gp_signals.MarginalizingTimingModel
binned = parameter.function(utils.linear_interp_basis)
LONG = eh.synthetic_pulsar(0, years=8, cadence=15)


def red(name="red_noise", components=4, **options):
    spectrum = utils.powerlaw(log10_A=Uniform(-14, -12), gamma=3)
    return gp_signals.FourierBasisGP(spectrum, components=components, Tspan=T, name=name, **options)


def background(orf, name="gw", **options):
    spectrum = utils.powerlaw(log10_A=Uniform(-14, -12.5)(f"{name}_log10_A"), gamma=3)
    return gp_signals.FourierBasisCommonGP(spectrum, orf, components=2, Tspan=T, name=name, **options)


@parameter.function
def only_between(pos1, pos2):
    return 0.0 if np.array_equal(pos1, pos2) else 0.1


@parameter.function
def kernel(labels, log10_sigma=-6.0):
    return 100**log10_sigma * np.exp(-(((labels[:, None] - labels) / 1e8) ** 2))


@parameter.function
def flat_columns(toas):
    t = (toas - toas.mean()) / T
    return np.column_stack([t**2, t**3]), np.ones(2)


def neighbours():
    class Neighbours(signal_base.Signal):
        signal_type, signal_name, signal_id, ndiag_params = "white noise", "neighbours", "neighbours", ()

        def __init__(self, psr):
            super().__init__(psr)
            self.name, self._params, self.count = f"{psr.name}_neighbours", {}, len(psr.toas)

        def get_ndiag(self, params):
            return signal_base.csc_matrix_alt(sparse.diags([4e-13, 1e-12, 4e-13], [-1, 0, 1], (self.count,) * 2))

    return Neighbours


def ecorrs():
    basis = gp_signals.EcorrBasisModel(Uniform(-6.5, -5.5), selection=OVERLAPPING)
    return basis + white_signals.EcorrKernelNoise(Constant(-6.2), OVERLAPPING)


# The signals beside white and red noise, and the number of pulsars.
MODELS = {
    "shared columns": (lambda: MARGINALISED() + red("other", 6) + common("curn", T, 2), 1),
    "ECORR of both forms": (lambda: gp_signals.TimingModel() + ecorrs(), 1),
    "a free index and a delay": (lambda: MARGINALISED(use_svd=True) + scattering() + own_delay(), 1),
    "wideband DMs": (wideband, 1),
    "a singular kernel, and no timing model": (
        lambda: gp_signals.BasisGP(kernel(log10_sigma=Uniform(-7, -5)), binned(dt=1e7), name="k"),
        1,
    ),
    "two flat signals": (lambda: MARGINALISED() + gp_signals.BasisGP(utils.tm_prior(), flat_columns(), name="f"), 1),
    "white noise that is not diagonal": (lambda: gp_signals.TimingModel() + neighbours(), 1),
    "two correlations": (
        lambda: MARGINALISED() + background(utils.hd_orf()) + background(utils.monopole_orf(), "clock"),
        3,
    ),
    "free correlations": (lambda: MARGINALISED() + background(model_orfs.param_monopole_orf(c=Uniform(0, 1)("c"))), 2),
}


@pytest.mark.parametrize("kind", MODELS)
def test_the_draws_follow_the_dense_posterior(kind):
    make, count = MODELS[kind]
    pta = assemble([observed(seed) for seed in range(count)], white(free=count == 1) + red() + make())
    model, _, found, covariances = assert_posterior(pta)
    first = next(iter(found.values()))
    ecorr = [name for name in first.processes if "ecorr" in name]
    left = first.residuals - sum(draws[0] for name, draws in first.processes.items() if name not in ecorr)
    noise = sum(covariances[name] for name in [LEFT, *ecorr])[: len(left), : len(left)]
    assert first.whitened @ first.whitened == pytest.approx(left @ np.linalg.solve(noise, left), rel=1e-8)
    assert list(found) == list(model.data)


def test_a_correlation_that_is_no_covariance_by_itself_is_drawn_with_the_process_on_its_columns():
    pta = assemble([observed(0), observed(1)], MARGINALISED() + white() + red() + background(only_between()))
    model, point, found, _ = assert_posterior(pta)
    assert all(list(own.processes)[1:] == ["red_noise+gw"] for own in found.values())
    with pytest.raises(eh.InputError, match="is not positive"):
        eh.reconstruct(point | {"gw_log10_A": -10}, model)


def test_loud_processes_lose_no_digits(monkeypatch):
    pta = assemble([observed(0), observed(1)], MARGINALISED() + white() + red() + background(utils.hd_orf()))
    model = eh.Model(pta)
    # Such a prior is as good as flat, so the sum of the delays is the least-squares fit.
    psr, delays = observed(0), mean_delays(model, dict.fromkeys(model.names, -6.0))
    columns = np.hstack([psr.Mmat, utils.createfourierdesignmatrix_red(psr.toas, 4, T)[0]])
    weights = pta._signalcollections[0]["measurement_noise"].get_ndiag({}) ** -0.5
    columns = columns / np.linalg.norm(columns, axis=0)
    fit = columns @ np.linalg.lstsq(columns * weights[:, None], psr.residuals * weights)[0]
    np.testing.assert_allclose(sum(delays[psr.name].values())[0], fit, rtol=0, atol=1e-11)
    monkeypatch.setattr(conditional, "LOUDEST_PRODUCT", 0)
    assert_posterior(pta)


@pytest.mark.parametrize("correlated", [False, True])
def test_the_means_are_enterprises_where_no_columns_are_shared(correlated):
    signals = gp_signals.TimingModel(use_svd=True) + white() + red(combine=False) + scattering(combine=False)
    signals += gp_signals.EcorrBasisModel(Constant(-6.2))
    if correlated:
        signals += background(utils.hd_orf(), combine=False)
    pta = assemble([observed(0), observed(1)], signals)
    model = eh.Model(pta)
    point = dict(zip(model.names, model.prior.from_unit(np.full((1, len(model.names)), 0.5))[0], strict=True))
    ours = {f"{p}_{name}": delay[0] for p, own in mean_delays(model, point).items() for name, delay in own.items()}
    theirs = utils.ConditionalGP(pta).get_mean_processes(point)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol=0, atol=1e-12)


def test_each_draw_has_its_own_parameters():
    model = eh.Model(assemble([observed(0)], MARGINALISED() + white(free=True) + red() + scattering() + own_delay()))
    x = model.prior.from_unit(np.random.default_rng(0).uniform(0.3, 0.6, (2, len(model.names))))
    mixed = np.where(np.arange(x.shape[1]) % 2, *x)
    rows, names = np.array([x[0], x[1], x[0], mixed]), list(model.data)
    (together,) = draw_island(model.source, names, names, rows, NoNoise()).values()
    for i, row in enumerate(rows):
        for name, delay in mean_delays(model, dict(zip(model.names, row, strict=True)))[names[0]].items():
            np.testing.assert_allclose(together.delays[name][i], delay[0], rtol=0, atol=1e-14)


@settings(max_examples=10)
@given(st.integers(0, 2**32), st.integers(0, 8))
def test_any_epochs_are_whitened(seed, epochs):
    rng = np.random.default_rng(seed)
    widths, jitter = rng.lognormal(size=12), (rng.random((12, epochs)) < 0.2) * rng.lognormal(0, 2, epochs)
    whitening = Whitening(sparse.diags_array(1 / widths).tocsr(), sparse.csc_array(jitter))
    noise, root = np.diag(widths**2) + jitter @ jitter.T, whitening(np.eye(12))
    np.testing.assert_allclose(root @ noise @ root.T, np.eye(12), atol=1e-8)
    np.testing.assert_allclose(noise @ whitening.solve(widths), widths, rtol=1e-7)


def p_values(values, seed=0):
    return whiteness.p_values(values, LONG.toas, LONG.freqs, 1 / LONG.toaerrs, np.random.default_rng(seed))


def test_the_tests_are_uniform_and_independent_on_white_noise():
    noise = np.random.default_rng(0).standard_normal((200, len(LONG.toas)))
    found = np.array([list(p_values(values, seed + 1).values()) for seed, values in enumerate(noise)])
    for column in [*found.T, list(map(whiteness.combined, found))]:
        assert stats.kstest(column, "uniform").pvalue > 0.002
    assert np.abs(np.corrcoef(found.T) - np.eye(4)).max() < 0.22


@pytest.mark.parametrize("fault", ["outliers", "variance", "normality", "whiteness", "neighbours"])
def test_each_fault_is_found_by_its_own_test(fault):
    values = np.random.default_rng(1).standard_normal(len(LONG.toas))
    if fault == "outliers":
        values[7] = 1e3
    elif fault == "variance":
        values *= 0.7
    elif fault == "normality":
        values = np.sign(values) * np.abs(values) ** 0.4
    else:
        drift = np.sin(2 * np.pi * LONG.toas / T) / LONG.toaerrs
        values += drift / drift.std() if fault == "whiteness" else -np.roll(values, 1)
        values /= values.std()
    found = p_values(values)
    assert found.pop("whiteness" if fault == "neighbours" else fault) < 1e-4
    assert min(found.values()) > 1e-4


def test_a_right_model_passes_and_a_wrong_one_does_not(one_result):
    (right,) = eh.reconstruct(one_result, cases.one_pulsar(), draws=20).values()
    assert right.p_value > 0.01
    assert right.processes["red_noise"].shape == (20, len(right.toas))
    np.testing.assert_array_equal(right.toas, cases.pulsar(0).toas)

    loud, spoilt = cases.pulsar(2, -12.5), copy.copy(cases.pulsar(0))
    spoilt.residuals = spoilt.residuals + 12 * spoilt.toaerrs * (np.arange(len(spoilt.toas)) == 50)
    for psr, signals in [(loud, scattering(index=Constant(2))), (spoilt, red())]:
        model = eh.Model(assemble([psr], MARGINALISED() + white() + signals))
        assert eh.reconstruct(dict.fromkeys(model.names, -13.4), model, draws=1)[psr.name].p_value < 1e-6


def test_a_loaded_result_gives_the_same_draws_whichever_pulsars_are_asked_for(array_result, tmp_path):
    model, state = cases.small_array(), np.random.get_state()[1].copy()
    array_result.save(tmp_path / "result.nc")
    name = list(model.data)[1]
    whole = eh.reconstruct(array_result, model, draws=3)
    (alone,) = eh.reconstruct(eh.Result.load(tmp_path / "result.nc"), model, draws=3, pulsars=name).values()
    np.testing.assert_array_equal(alone.processes["gw"], whole[name].processes["gw"])
    assert alone.p_values == whole[name].p_values
    assert eh.reconstruct(array_result, model, draws=3, seed=1)[name].p_value != alone.p_value
    np.testing.assert_array_equal(np.random.get_state()[1], state)
    assert "normality" in str(alone)

    figure = alone.plot(tmp_path / "fit.png", labels={"gw": "background"}, width="column")
    assert [axes.get_title("left").split(":")[0] for axes in figure.axes[1:]] == [
        "red noise",
        "background",
        "whitened residuals",
    ]
    np.testing.assert_allclose(figure.axes[-1].collections[-1].get_offsets()[:, 1], alone.whitened)
    with pytest.raises(eh.InputError, match="no signal 'red'.*red_noise"):
        alone.plot(signals="red")


def test_refusals(array_result, one_result, monkeypatch):
    model = cases.small_array()
    custom = cases.red_pta([cases.pulsar(0)])
    custom.lnlikelihood = type("Own", (signal_base.LogLikelihood,), {})
    custom = eh.Model(custom)
    for result, other, options, words in [
        (one_result, model, {}, "data differ"),
        (array_result, cases.small_array("hd"), {}, "correlations between pulsars differ"),
        (array_result, model.detached(), {}, "detached"),
        ("result.nc", model, {}, "Result.load"),
        (array_result, model.source.pta, {}, "needs a Model"),
        (array_result, model, {"draws": 0}, "draws must be"),
        (array_result, model, {"pulsars": ["J0"]}, "no pulsar 'J0'"),
        (dict.fromkeys(custom.names, -14), custom, {}, "custom likelihood"),
    ]:
        with pytest.raises(eh.InputError, match=words):
            eh.reconstruct(result, other, **options)
    monkeypatch.setattr(reconstruction, "MAX_VALUES", 10_000)
    with pytest.raises(eh.InputError, match="Ask for draws=7,"):
        eh.reconstruct(array_result, model)
