"""The exact coupling, its surrogate and its messages; and the shared signals that a pulsar's own stage defers."""

import functools
import pickle

import numpy as np
import pytest
from enterprise.signals import gp_signals, parameter, utils
from enterprise.signals.deterministic_signals import Deterministic, PhysicalEphemerisSignal
from enterprise.signals.parameter import Uniform
from enterprise_extensions import blocks
from enterprise_extensions.chromatic.solar_wind import solar_wind

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals
from enterprise_hier.likelihood import coupling, surrogate
from enterprise_hier.likelihood.correlations import LinearOverlap
from enterprise_hier.likelihood.messages import listen, messages
from enterprise_hier.likelihood.surrogate import Surrogate, calibrated, choose_bands, strengths

from .. import cases
from .test_direct_path import T, observed, tolerance

block = functools.partial(blocks.common_red_noise_block, Tspan=T, components=3, logmin=-14.5, logmax=-13.5)


def with_red_noise(psrs, shared):
    red = utils.powerlaw(log10_A=Uniform(-14.5, -13.5), gamma=Uniform(2, 5))
    return eh.repair(assemble(psrs, signals(T, 4, 0, spectra=(red, None)) + shared))


def dropout(name="crn", **options):
    return block(name=name, dropout=True, **options)


def wind():
    return Deterministic(solar_wind(n_earth=Uniform(0, 20)("n_earth")), name="wind")


@parameter.function
def own_orf(pos1, pos2, strength=0.0):
    return 1 + strength**2 if np.all(pos1 == pos2) else strength * np.dot(pos1, pos2) ** 3


def own_correlation():
    spectrum = utils.powerlaw(log10_A=Uniform(-14.5, -13.5)("gw_log10_A"), gamma=4)
    orf = own_orf(strength=Uniform(-3, 3)("s"))
    return gp_signals.FourierBasisCommonGP(spectrum, orf, components=2, Tspan=T, name="gw")


SHARED = {
    "binned": lambda: block(orf="bin_orf"),
    "Legendre, on more frequencies than the red noise": lambda: block(orf="legendre_orf", leg_lmax=2, components=5),
    "Chebyshev": lambda: block(orf="chebyshev_orf"),
    "a user's": own_correlation,
    "zero-diagonal alone": lambda: block(orf="zero_diag_monopole"),
    "zero-diagonal spline and uncorrelated": lambda: (
        block(orf="zero_diag_spline_orf") + block(name="crn", components=5)
    ),
    "free spectrum and a clock": lambda: (
        block(orf="hd", psd="spectrum", logmin=-8, logmax=-6) + block(orf="monopole", name="clock", components=2)
    ),
    "ephemeris, wind and Hellings-Downs": lambda: PhysicalEphemerisSignal() + wind() + block(orf="hd"),
    "wind alone": wind,
    "dropout": dropout,
    "dropout of one pulsar, and wind": lambda: dropout(dropout_psr=cases.pulsar(1).name, k_threshold=0.7) + wind(),
    "dropout beside a correlation": lambda: dropout(combine=False) + block(orf="hd"),
}


@pytest.mark.parametrize("kind", SHARED)
def test_shared_signals_match_enterprise_and_leave_pools_their_way(kind):
    pta = with_red_noise([observed(seed) for seed in range(3)], SHARED[kind]())
    model = eh.Model(pta)
    likelihood, x = model.likelihood, model.sample_prior(12, seed=1)
    assert {entry["path"] for entry in likelihood.paths.values()} == {"direct"}
    assert eh.Pooled().obstacle(model.prior, likelihood) is None
    expected = np.array([cases.enterprise_likelihood(pta, row) for row in x])
    assert np.isfinite(expected).any()
    found = pickle.loads(pickle.dumps(model)).log_likelihood(x)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=tolerance(kind, pta, x[:2]))
    assert likelihood.impossible(x).tolist() == np.isinf(expected).tolist()
    np.testing.assert_allclose([model.as_pta().get_lnlikelihood(row) for row in x[:3]], expected[:3], rtol=1e-9)
    stages = [likelihood.common.pulsar_log_likelihood(p, likelihood.reduce(p, x), x) for p in range(3)]
    np.testing.assert_allclose(sum(stages), likelihood.uncorrelated()(x), rtol=1e-9)
    if "binned" in kind:
        assert isinstance(likelihood.common.coupling.correlations[0].free, LinearOverlap)


def test_a_switch_on_another_shared_processs_columns_is_exact_but_ties_the_pulsars():
    pta = with_red_noise(cases.array_pulsars(), dropout() + block(orf="hd"))
    model = eh.Model(pta)
    x = model.sample_prior(4, seed=1)
    np.testing.assert_allclose(model.log_likelihood(x), [cases.enterprise_likelihood(pta, row) for row in x])
    assert "ties pulsars together" in eh.Pooled().obstacle(model.prior, model.likelihood)


@pytest.mark.parametrize("switches", [1, 3])
def test_the_optimal_statistic_leaves_out_no_pulsar_for_its_switch(switches):
    base, switched, plain = signals(T, 4, 0), dropout("gw"), block(name="gw")
    model = eh.Model(assemble(cases.array_pulsars(), [base + switched] * switches + [base + plain] * (3 - switches)))
    with pytest.raises(eh.InputError, match="gw has a dropout switch"):
        eh.optimal_statistic(dict(zip(model.names, model.sample_prior(1, seed=0)[0], strict=True)), model)


def test_an_ephemeris_prior_too_wide_to_be_linear_is_called():
    ephemeris = PhysicalEphemerisSignal(frame_drift_rate=Uniform(0, 1e-5)("drift"))
    model = eh.Model(with_red_noise([observed(0), observed(1)], ephemeris))
    assert "deterministic signal" in model.likelihood.paths[cases.pulsar(0).name]["reason"]


KINDS = {
    "hd": lambda: block(orf="hd"),
    "monopole": lambda: block(orf="monopole"),
    "dipole": lambda: block(orf="dipole"),
    "freq_hd": lambda: block(orf="freq_hd", orf_ifreq=1),
    "two": lambda: block(orf="hd") + block(orf="monopole", name="clock", components=2) + common("curn", T, 5, name="c"),
    "zero-diagonal": lambda: block(orf="zero_diag_hd") + block(name="crn"),
}


@functools.cache
def array(kind):
    """A likelihood of 14 pulsars, and points as close together as a posterior's."""
    model = eh.Model(with_red_noise([cases.pulsar(seed, -14) for seed in range(14)], KINDS[kind]()))
    quantiles = np.random.default_rng(0).uniform(0.4, 0.6, (12, len(model.names)))
    return model.likelihood, model.prior.from_unit(quantiles)


def surrogate_of(kind, threshold):
    likelihood, x = array(kind)
    exact, ((_, joined),) = likelihood.common.coupling, likelihood.coupled.batches(x, "cpu")
    return Surrogate(exact, choose_bands(exact, strengths(joined), threshold)), joined


@pytest.mark.parametrize("kind", KINDS)
def test_a_surrogate_closes_on_the_exact_likelihood_as_it_grows(kind, monkeypatch):
    likelihood, x = array(kind)
    x = x[np.isfinite(likelihood(x))]
    exact, errors = likelihood(x), []
    for rank in (5, 9, 14):
        monkeypatch.setattr(surrogate, "RANKS", (rank,))
        errors.append(np.abs(exact - likelihood.with_coupling(surrogate_of(kind, np.inf)[0])(x)).mean())
    uncorrelated = np.abs(exact - likelihood.uncorrelated()(x)).mean()
    assert errors[2] < 1e-6
    assert errors[0] < 1e-6 if kind.endswith("pole") else 2 * errors[1] < errors[0] < uncorrelated / 2


def test_calibration_leaves_less_and_says_how_much():
    small, joined = surrogate_of("hd", np.inf)
    exact = array("hd")[0].common.coupling.log_likelihood(joined)
    fitted, scatter = calibrated(small, joined, exact)
    assert scatter == pytest.approx((exact - fitted.log_likelihood(joined)).std(ddof=2), rel=1e-5)
    assert 0 < scatter < (exact - small.log_likelihood(joined)).std(ddof=2)


def test_a_surrogate_is_exact_where_the_pulsars_lack_the_variance_for_its_modes():
    likelihood, x = array("zero-diagonal")
    small, x = surrogate_of("zero-diagonal", np.inf)[0], np.repeat(x[:1], 60, axis=0)
    x[:, likelihood.names.index("gw_log10_A")] = np.linspace(-14, -13, len(x))
    exact, found = likelihood(x), likelihood.with_coupling(small)(x)
    assert np.isinf(exact).tolist() == np.isinf(found).tolist()
    edge = np.flatnonzero(np.isfinite(exact))[-1]
    assert 0 < edge < len(x) - 1
    assert found[edge] == pytest.approx(exact[edge], abs=1e-7)


def test_lapack_and_torch_give_what_the_tiles_do(monkeypatch):
    likelihood, x = array("two")
    expected = likelihood(x)
    np.testing.assert_allclose(likelihood(x, "torch"), expected, rtol=0, atol=1e-6)
    monkeypatch.setattr(coupling, "MAX_TILED_SIZE", 10)
    np.testing.assert_allclose(likelihood(x), expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("kind", ["hd", "monopole", "two"])
@pytest.mark.parametrize("through_surrogate", [False, True])
def test_a_message_of_one_point_gives_a_pulsars_noise_its_exact_conditional(kind, through_surrogate):
    likelihood, x = array(kind)
    speaker = likelihood.with_coupling(surrogate_of(kind, 0.0)[0]) if through_surrogate else likelihood
    message = messages(speaker, [listen(speaker, x[:1], "cpu")])[3]
    moved, own = np.repeat(x[:1], 5, axis=0), likelihood.own_inputs[3]
    moved[:, own] += np.random.default_rng(0).normal(0, 0.7, (5, len(own)))
    remainders = likelihood.reduce(3, moved)
    told, alone = (
        likelihood.common.pulsar_log_likelihood(3, remainders.with_message(each), moved) for each in (message, None)
    )
    assert np.ptp(likelihood(moved) - told) < 1e-5 < 0.01 < np.ptp(likelihood(moved) - alone)
