"""Shared signals through the pools: the surrogate's guards, and each kind of signal against plain Monte Carlo."""

import functools

import numpy as np
import pytest
from enterprise.signals import utils
from enterprise.signals.deterministic_signals import Deterministic, PhysicalEphemerisSignal
from enterprise.signals.parameter import Uniform
from enterprise_extensions import blocks
from enterprise_extensions.chromatic.solar_wind import solar_wind
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, signals
from enterprise_hier.engines.pooled import tuning
from enterprise_hier.engines.pooled.stand_in import Gaps
from enterprise_hier.importance.estimates import SharedError
from enterprise_hier.likelihood import surrogate

from .. import cases
from ..cases import QUIET
from ..likelihood.test_direct_path import T, observed
from ..search import problems

BRIEF = {"sampler": eh.Pooled(4, 1024), "ess": 400, "seed": 1, **QUIET}
block = functools.partial(blocks.common_red_noise_block, Tspan=T, components=3, gamma_val=3, logmin=-15, logmax=-12.5)


@pytest.fixture
def through_a_surrogate(monkeypatch):
    """Three pulsars have two modes. The surrogate starts with one, and annealing goes through the pools."""
    settings = {"MAX_EXACT_SIZE": 0, "LARGEST_SURROGATE_SHARE": 1, "MAX_JOINT_ANNEALING": 0, "FIRST_THRESHOLD": 100.0}
    for name, value in settings.items():
        monkeypatch.setattr(tuning, name, value)
    monkeypatch.setattr(surrogate, "RANKS", (1,))


@functools.cache
def hd_truth():
    return cases.array_truth(cases.small_array("hd"))


def biased(monkeypatch, bias):
    honest = surrogate._Solution.log_likelihood
    monkeypatch.setattr(surrogate._Solution, "log_likelihood", lambda self, device: honest(self, device) + bias(self))


@pytest.mark.usefixtures("through_a_surrogate")
@pytest.mark.parametrize("least_efficiency", [0, 2], ids=["reweighted", "annealed"])
def test_a_surrogates_offset_is_measured_and_taken_out(least_efficiency, monkeypatch):
    monkeypatch.setattr(tuning, "LEAST_REWEIGHTING_EFFICIENCY", (least_efficiency,) * 2)
    biased(monkeypatch, lambda solution: 3.0)
    result = eh.sample(cases.small_array("hd"), **BRIEF)
    facts = result.diagnostics
    assert facts["exact_calls"] >= 32
    assert facts["surrogate_error"] < 0.05
    assert (facts["bridging_steps"] > 0) == (least_efficiency > 1)
    cases.assert_matches(result, hd_truth())
    expected = hd_truth()[0] - cases.array_truth(cases.small_array())[0]
    assert abs(facts["log_bayes_factor"] - expected) < 4 * facts["log_bayes_factor_error"] + 0.01


@pytest.mark.usefixtures("through_a_surrogate")
def test_a_surrogate_that_passes_its_sizing_but_would_tilt_the_posterior_is_given_up(monkeypatch, capsys):
    monkeypatch.setattr(tuning, "SIZING_MARGIN", 1e6)
    monkeypatch.setattr(tuning, "THRESHOLD_STEP", 1e-9)
    biased(monkeypatch, lambda solution: 0.2 * np.log(solution._widths[0][:, 0]))
    result = eh.sample(cases.small_array("hd"), **BRIEF | {"progress": True})
    assert "sampling again with a larger one" in capsys.readouterr().err
    assert "surrogate_size" not in result.diagnostics
    cases.assert_matches(result, hd_truth())


def test_gaps_count_in_the_errors_by_the_shifts_that_they_would_make():
    values = np.random.default_rng(0).normal(5, 2, (4000, 2))
    gaps = Gaps(values, 0.01 * values[:, 0])
    error = gaps.added_to(SharedError(np.full(2, 1e-4), 1e-7))
    # Tilting a normal by exp(s x) moves its mean by s times its variance.
    np.testing.assert_allclose(error.of_means, [1e-4 + 0.04**2, 1e-4], rtol=0.1)
    assert error.of_log_evidence == pytest.approx(1e-7 + 0.02**2 / 4000, rel=0.1)
    assert gaps.log_factor == pytest.approx(0.05, abs=1e-3)


def small_ephemeris():
    return PhysicalEphemerisSignal(jup_orb_elements=Uniform(-0.01, 0.01, size=6)("jup_orb_elements"))


SHARED = {
    "binned": lambda: block(orf="bin_orf", orf_bins=np.array([0, 60, 120, 180])),
    "dropout and wind": lambda: (
        block(dropout=True) + Deterministic(solar_wind(n_earth=Uniform(0, 3)("n_earth")), name="wind")
    ),
    "Legendre": lambda: block(orf="legendre_orf", leg_lmax=2),
    "zero-diagonal": lambda: block(name="crn") + block(orf="zero_diag_hd"),
    "zero-diagonal alone": lambda: block(orf="zero_diag_monopole"),
    "frequency-dependent": lambda: block(orf="freq_hd", orf_ifreq=1),
    "two correlations": lambda: block(orf="hd") + block(orf="monopole", name="clock"),
    "free spectrum": lambda: block(orf="hd", psd="spectrum", logmin=-8, logmax=-5.5),
    "ephemeris": lambda: block(orf="hd") + small_ephemeris(),
}


def shared_model(kind, count=3):
    red = utils.powerlaw(log10_A=Uniform(-15, -12.5), gamma=3.0)
    psrs = [observed(seed) for seed in range(count)]
    return eh.Model(assemble(psrs, signals(T, 4, 0, spectra=(red, None)) + SHARED[kind]()))


def assert_matches_plain_monte_carlo(result, model, draws):
    """Weighted draws from the prior share nothing with the pools but the likelihood, which is Enterprise's."""
    x = model.sample_prior(draws, seed=0)
    log_l = model.log_likelihood(x)
    weights = np.exp(log_l - logsumexp(log_l))
    error = np.sqrt(weights @ weights)
    assert error < 0.05
    assert abs(result.log_evidence - logsumexp(log_l) + np.log(draws)) < 4 * np.hypot(result.log_evidence_error, error)
    means = weights @ x
    for name, mean, sd in zip(model.names, means, np.sqrt(weights @ (x - means) ** 2), strict=True):
        assert abs(result.samples[name].mean() - mean) < 4 * sd * np.hypot(result.ess**-0.5, error), name
        assert abs(result.samples[name].std() / sd - 1) < 0.2, name


@pytest.mark.parametrize(
    "kind", [kind if i < 2 else pytest.param(kind, marks=pytest.mark.validation) for i, kind in enumerate(SHARED)]
)
def test_each_kind_of_shared_signal_anneals_through_the_pools(kind, monkeypatch):
    monkeypatch.setattr(tuning, "MAX_JOINT_ANNEALING", 0)
    monkeypatch.setattr(tuning, "LEAST_REWEIGHTING_EFFICIENCY", (2, 2))
    monkeypatch.setattr("enterprise_hier.engines.joint.tuning.MAX_DIMENSIONS", 0)
    model = shared_model(kind)
    assert_matches_plain_monte_carlo(eh.sample(model, **BRIEF), model, 100_000)


def test_correlations_that_are_never_a_covariance_are_refused(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_JOINT_ANNEALING", 0)
    monkeypatch.setattr("enterprise_hier.engines.joint.tuning.MAX_DIMENSIONS", 0)
    model = eh.Model(assemble(cases.array_pulsars()[:2], signals(T, 0, 0) + block(orf="zero_diag_monopole")))
    with pytest.raises(eh.SamplingError, match="positive definite covariance at only 0 of"):
        eh.sample(model, **BRIEF)


def test_detection_refuses_free_correlations():
    model = shared_model("binned")
    point = dict(zip(model.names, model.sample_prior(1, seed=0)[0], strict=True))
    with pytest.raises(eh.InputError, match="free or indefinite"):
        eh.optimal_statistic(point, model)


@pytest.mark.validation
def test_a_large_array_anneals_again_to_a_clock_error_that_only_the_audit_found(monkeypatch, capsys):
    monkeypatch.setattr("enterprise_hier.engines.joint.tuning.MAX_DIMENSIONS", 0)
    problem = problems.clock(5, count=3)
    result = problem.solve(1, sampler=eh.Pooled(4, 1024), ess=400, progress=True)
    assert "Annealing again from elsewhere" in capsys.readouterr().err
    assert problem.faults(result) == []
