"""Collaborations' signals on the direct path."""

import copy
import json
import pickle

import numpy as np
import pytest
from enterprise.signals import gp_bases, gp_signals, parameter, selections, utils, white_signals
from enterprise.signals.deterministic_signals import Deterministic, PhysicalEphemerisSignal
from enterprise.signals.parameter import Constant, Uniform
from enterprise_extensions import blocks, chromatic
from enterprise_extensions.chromatic.solar_wind import solar_wind
from hypothesis import given, settings
from hypothesis import strategies as st

import enterprise_hier as eh
from benchmarks import models
from benchmarks.models import assemble, common, powerlaw, signals, white
from enterprise_hier.bridge.reading.source import Source
from enterprise_hier.likelihood.by_sessions import BySessions, find_sessions
from enterprise_hier.likelihood.by_shapes import ByShapes
from enterprise_hier.likelihood.kernels import MAX_TILED_SIZE, eliminate
from enterprise_hier.likelihood.precision import Precision, distinct_epochs

from .. import cases
from ..cases import enterprise_likelihood

T, DAY = 8 * 365.25 * 86400, 86400
BACKEND = selections.Selection(selections.by_backend)
OVERLAPPING = selections.Selection(lambda freqs: {"all": freqs > 0, "high": freqs > 1000})


def observed(seed):
    """A synthetic pulsar with planets, and with wideband DMs in three DMX bins."""
    psr, rng = copy.deepcopy(cases.pulsar(seed)), np.random.default_rng(seed)
    for planet in range(9):
        phase = 2 * np.pi * psr.toas / (T / 8 * (1 + abs(planet - 2)))
        psr.planetssb[:, planet, :2] = 499 * (1 + abs(planet - 2)) * np.column_stack([np.cos(phase), np.sin(phase)])
    edges = np.linspace(psr.toas.min() / DAY - 1, psr.toas.max() / DAY + 1, 4)
    psr.dmx = {f"DMX_{i}": {"DMX": 0.0, "DMXR1": edges[i], "DMXR2": edges[i + 1], "fit": True} for i in range(3)}
    bins = np.eye(3)[np.digitize(psr.toas / DAY, edges) - 1] / (2.41e-4 * psr.freqs[:, None] ** 2)
    kept = [i for i, name in enumerate(psr.fitpars) if not name.startswith("DM")]
    psr.fitpars, psr.Mmat = [*(psr.fitpars[i] for i in kept), *psr.dmx], np.hstack([psr.Mmat[:, kept], bins])
    psr.dm, psr.dmx["DMX_1"]["DMX"] = 0.01, 2e-4
    psr.flags |= {"pp_dm": psr.dm + 1e-4 * rng.standard_normal(len(bins)), "pp_dme": np.full(len(bins), 1e-4)}
    return psr


@parameter.function
def bump(toas, psr, heights=(0, 0), width=1.0, centre=0.0):
    # It works in place on its argument, as Enterprise allows, and reads the whole pulsar.
    toas -= psr.toas.mean() + centre
    return 1e-6 * (heights[0] + heights[1] * toas / T) * np.exp(-((toas / (width * 3e7)) ** 2))


@parameter.function
def doubled(value=0.0):
    return 2 * value


@parameter.function
def drifting_basis(toas, log10_period=8.0):
    phase = 2 * np.pi * (toas - toas.mean()) / 10**log10_period
    return np.column_stack([np.sin(phase), np.cos(phase)]), np.full(2, 10**-log10_period)


def own_delay(selection=None, **arguments):
    arguments = {"heights": Uniform(-1, 1, size=2), "width": Uniform(0.2, 2), "centre": Constant(1e7)} | arguments
    return Deterministic(bump(**arguments), name="bump", **({"selection": selection} if selection else {}))


def own_white():
    return white_signals.WhiteNoise(parameter.function(lambda toaerrs: toaerrs * 1e-7)(), name="own")


def scattering(name="chrom", index=None, **options):
    basis = gp_bases.createfourierdesignmatrix_chromatic(nmodes=3, idx=index or Uniform(-3, 9))
    spectrum = utils.powerlaw(log10_A=Uniform(-18, -14), gamma=3)
    return gp_signals.BasisGP(spectrum, basis, name=name, **options)


def wideband(**changes):
    options = {"log10_dmequad": Uniform(-6, -4), "dmjump": Uniform(-1e-4, 1e-4), "dmjump_selection": BACKEND}
    return gp_signals.WidebandTimingModel(**{"dmefac": Uniform(0.8, 2)} | options | changes)


def fixed_process(components):
    spectrum = utils.powerlaw(log10_A=Constant(-13.3), gamma=2)
    return gp_signals.FourierBasisGP(spectrum, components=components, Tspan=T, name="fixed", combine=False)


SIGNALS = {
    "a user's delay": own_delay,
    "delays by backend": lambda: own_delay(BACKEND) + fixed_process(4),
    "delays on overlapping masks": lambda: own_delay(OVERLAPPING),
    "a function within a delay": lambda: own_delay(width=doubled(value=Uniform(0.1, 1))),
    "a shared solar wind": lambda: Deterministic(solar_wind(n_earth=Uniform(0, 20)("n_earth"))) + common("hd", T, 2),
    "a fixed and a free delay": lambda: Deterministic(solar_wind(n_earth=Constant(4)), name="sw") + own_delay(),
    "ephemeris and a dip": lambda: PhysicalEphemerisSignal() + chromatic.dm_exponential_dip(56000, 56500),
    "sampled coefficients": lambda: gp_signals.FourierBasisGP(powerlaw(), coefficients=True, components=1, name="c"),
    "basis ECORR": lambda: own_delay() + gp_signals.EcorrBasisModel(Uniform(-8, -5), selection=OVERLAPPING),
    "fixed custom white noise": lambda: (
        own_delay() + own_white() + white_signals.EcorrKernelNoise(Constant(-6.2), OVERLAPPING, "block")
    ),
    "a free index": lambda: scattering() + fixed_process(2) + common("curn", T, 3),
    "two free indices and a delay": lambda: scattering(selection=OVERLAPPING) + scattering("other") + own_delay(),
    "a user's free basis": lambda: gp_signals.BasisGP(powerlaw(), drifting_basis(log10_period=Uniform(7, 8)), name="d"),
    "a kernel and a delay": lambda: own_delay() + blocks.dm_noise_block("nondiag", nondiag_kernel="sq_exp", dt=200),
    "wideband DMs": wideband,
    "wideband DMs, partly fixed": lambda: wideband(log10_dmequad=None, dmjump_ref="L1", selection=BACKEND),
}
if hasattr(gp_signals, "FFTBasisGP"):
    SIGNALS["an FFT basis and a free index"] = lambda: gp_signals.FFTBasisGP(
        powerlaw(), gp_bases.create_fft_time_basis_chromatic(nnodes=7, idx=Uniform(0, 4)), name="fft"
    )


def tolerance(kind, pta, points):
    """1e-6, or Enterprise's own rounding as measured: its ephemeris delay is a difference of 500 s light times.

    That enters a gap twice, at the point and in the delay that we read at zero. Three sds of both are allowed.
    """
    rounding = max(cases.enterprise_rounding(pta, x) for x in points) if "ephemeris" in kind else 0
    return max(1e-6, 3 * np.sqrt(2) * rounding)


@pytest.mark.parametrize("free_white", [False, True])
@pytest.mark.parametrize("kind", SIGNALS)
def test_signals_are_direct_and_match_enterprise_however_they_are_called(kind, free_white):
    red = gp_signals.FourierBasisGP(utils.powerlaw(log10_A=Uniform(-15, -13), gamma=3), components=4, Tspan=T)
    model = white(free_white) + red + SIGNALS[kind]()
    model += fixed_process(1) if "wideband" in kind else gp_signals.MarginalizingTimingModel(use_svd=True)
    pta = eh.repair(assemble([observed(0), observed(1)], model))
    trial = np.random.default_rng(0).uniform(0.1, 0.6, (2, len(pta.param_names)))
    if kind == "sampled coefficients":
        source = Source(pta)
        x = np.where(["coef" in name for name in source.names], 1e-6 * trial, 1 + trial)
        likelihood = source.read_likelihood(x := x - 15 * np.array(["_log10_" in name for name in source.names]))
    else:
        built = eh.Model(pta)
        likelihood, x = built.likelihood, built.prior.from_unit(trial)
    path = "enterprise" if free_white and "custom white" in kind else "direct"
    assert {entry["path"] for entry in likelihood.paths.values()} == {path}
    x = np.array([x[0], x[1], x[0], np.where(np.arange(x.shape[1]) % 2, *x), np.where(np.arange(x.shape[1]) % 3, *x)])
    expected = [enterprise_likelihood(pta, row) for row in x]
    found = [likelihood(x), np.concatenate([likelihood(row[None]) for row in x])]
    if not likelihood.common.coupled:
        stages = [likelihood.common.pulsar_log_likelihood(p, likelihood.reduce(p, x), x) for p in range(2)]
        found.append(sum(stages))
    np.testing.assert_allclose(found, [expected] * len(found), rtol=0, atol=tolerance(kind, pta, x[:2]))


def test_the_direct_path_pickles_with_a_users_function():
    model = eh.Model(assemble([observed(0)], signals(T, 2, 0, free_white=True) + own_delay() + scattering()))
    x = model.sample_prior(3, seed=0)
    expected = model.log_likelihood(x)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model.likelihood))(x), expected)


@pytest.mark.parametrize("through_enterprise", [False, True])
def test_a_kernel_that_was_evaluated_can_be_copied_and_pickled(through_enterprise):
    model = signals(T, 2, 0, free_white=True) + SIGNALS["a kernel and a delay"]()
    ecorr = white_signals.EcorrKernelNoise(Constant(-6.2), method="block")
    pta = assemble([observed(0)], model + own_white() + ecorr if through_enterprise else model)
    x = eh.Model(pta).prior.from_unit(np.full((1, len(pta.param_names)), 0.4))[0]
    expected = enterprise_likelihood(eh.repair(pta), x)
    assert pickle.loads(pickle.dumps(eh.Model(pta))).log_likelihood(x) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("changes", [{}, {"dmefac": Constant(1.1), "log10_dmequad": None, "dmjump": None}])
def test_wideband_dms_lose_no_digits_to_a_large_dm(changes):
    near, far = observed(0), observed(0)
    far.dm, far.flags["pp_dm"] = near.dm + 256, near.flags["pp_dm"] + 256
    exact, rounded = (assemble([psr], white(True) + wideband(**changes)) for psr in (near, far))
    model = eh.Model(rounded)
    x = model.sample_prior(4, seed=0)
    expected = np.array([enterprise_likelihood(exact, row) for row in x])
    np.testing.assert_allclose(model.log_likelihood(x), expected, rtol=0, atol=1e-6)
    assert np.abs([enterprise_likelihood(rounded, row) for row in x] - expected).max() > 0.01


def test_a_free_index_is_exact_in_every_piece_and_beyond_them():
    pta = assemble([cases.pulsar(0)], signals(T, 0, 0) + scattering())
    indices = np.random.default_rng(0).permutation([*np.linspace(-2, 10, 25), *np.arange(0.1, 7)])
    x = np.column_stack([indices, -13 - 0.5 * np.abs(indices)])
    expected = [enterprise_likelihood(pta, row) for row in x]
    np.testing.assert_allclose(eh.Model(pta).log_likelihood(x), expected, rtol=0, atol=1e-6)


def test_a_delay_that_is_not_finite_spoils_only_its_own_point():
    root = parameter.function(lambda toas, height=0: 1e-15 * np.sqrt(height) * toas)
    model = eh.Model(assemble([cases.pulsar(0)], signals(T, 0, 0) + Deterministic(root(height=Uniform(-0.1, 1)))))
    assert np.isfinite(model.log_likelihood([[0.5], [-0.05], [0.2]])).tolist() == [True, False, True]


@settings(max_examples=25)
@given(st.integers(1, 30), st.sampled_from([1, 9]), st.integers(0, 2**32))
def test_both_ways_of_summing_give_the_products(sessions, batch, seed):
    rng = np.random.default_rng(seed)
    session = rng.permutation(np.repeat(np.arange(sessions), rng.integers(1, 8, sessions)))
    count = len(session)
    times, radio = rng.uniform(0, 1, sessions)[session] + 1e-8 * rng.random(count), rng.uniform(0.5, 2, (count, 1))
    waves = np.sin(np.outer(times, np.arange(1, 21)))
    bands = waves[:, :4] * (session % 3 == 0)[:, None]
    wind = waves[:, :9] / radio**2 * (1 + 1e-6 * rng.random((count, 1)))
    columns = np.hstack([waves[:, :5], bands, waves / radio**2, wind, rng.standard_normal((count, 3))])
    members = [
        np.flatnonzero((session == s) & (rng.random(count) < share)) for s in range(sessions) for share in (1, 0.5, 0.5)
    ]
    members = [toas for toas in members if len(toas) > 1]
    errors, group = rng.lognormal(0, 0.5, count), rng.integers(0, 2, count)
    variances = rng.uniform(0.1, 10, (batch, 2))[:, group] * errors**2 + 10 ** rng.uniform(-4, 2, (batch, 2))[:, group]
    epochs, which = distinct_epochs(members)
    jitter = 10 ** rng.uniform(-3, 2, (batch, len(epochs.edges) - 1))
    covariance = variances[:, None] * np.eye(count)
    for e, toas in dict(zip(which, members, strict=True)).items():
        covariance[:, toas[:, None], toas] += jitter[:, e, None, None]
    expected = np.triu(columns.T @ np.linalg.inv(covariance) @ columns)
    for method in (ByShapes(columns, errors, group, epochs), BySessions(columns, errors, find_sessions(epochs, count))):
        matrices = np.zeros_like(expected)
        method.fill(matrices, Precision.of(variances, epochs, jitter))
        np.testing.assert_allclose(np.triu(matrices), expected, rtol=0, atol=1e-10 * np.abs(expected).max())


def test_large_matrices_are_eliminated_like_small_ones():
    rng, count = np.random.default_rng(0), MAX_TILED_SIZE
    columns, variances = rng.standard_normal((count + 50, count + 3)), 10 ** rng.uniform(-9, 2, (1, count))
    matrices = np.triu([columns.T @ columns, -columns.T @ columns])
    rows = np.arange(2), np.zeros(2, dtype=np.intp)
    ours, torchs = (eliminate(matrices, rows[0], variances, rows[1], device) for device in ("cpu", "torch"))
    assert np.isnan(ours[0][1])
    for found, expected in zip(ours, torchs, strict=True):
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-9)


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", [name if name < "J1500" else pytest.param(name, marks=pytest.mark.validation) for name in models.PPTA]
)
def test_the_pptas_models_match_enterprise_where_their_posteriors_lie(name):
    pta, known = models.ppta_pta(name), json.loads((models.SHARED / "reference" / f"ppta-{name}.json").read_text())
    model = eh.Model(pta)
    low, high = ([known["posterior"][key][quantile] for key in model.names] for quantile in ("q05", "q95"))
    x = np.random.default_rng(0).uniform(low, high, (30, len(low)))
    expected = [enterprise_likelihood(pta, row) for row in x[:2]]
    assert model.likelihood.paths[name]["path"] == "direct"
    for found in (model.log_likelihood(x)[:2], list(map(model.log_likelihood, x[:2]))):
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-6)
