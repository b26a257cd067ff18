"""Every jump must leave the prior as it is. Each test takes one Metropolis step from many exact draws of it."""

import numpy as np
import pytest
from enterprise.signals import gp_signals, utils
from enterprise.signals.parameter import Normal, Uniform
from enterprise_extensions.empirical_distr import EmpiricalDistribution1D, EmpiricalDistribution2D
from enterprise_extensions.sampler import setup_sampler
from scipy import stats

import enterprise_hier as eh
from benchmarks import models
from benchmarks.chains import prior_jump
from enterprise_hier.bridge.presenting.hypermodel import HyperModel

from .. import cases
from .test_hypermodel import rivals
from .test_parameters import declared

LIMIT = 4.0


def drift(jump, log_prior, x):
    """The largest mean change, in standard errors, of any parameter's rank or its square or a product of two."""
    rng, after = np.random.default_rng(0), x.copy()
    np.random.seed(0)
    with np.errstate(all="ignore"):
        for row, point in enumerate(x):
            proposed, log_ratio = jump(point, 0, 1.0)
            if np.log(rng.random()) < log_prior(proposed) - log_prior(point) + log_ratio:
                after[row] = proposed
    assert (np.abs(after - x) > 1e-6).any(axis=1).mean() > 0.03, "the jump must move"
    ranks = stats.rankdata(np.vstack([x, after]).round(7), axis=0)
    centred = ranks / len(ranks) - 0.5
    features = np.hstack([centred, (centred[:, :, None] * centred[:, None]).reshape(len(ranks), -1)])
    changes = features[len(x) :] - features[: len(x)]
    return np.max(np.abs(changes.sum(axis=0)) / np.sqrt((changes**2).sum(axis=0) + 1e-300))


def draws(model, names, count):
    return model.sample_prior(count, seed=1)[:, [model.names.index(name) for name in names]]


@pytest.mark.parametrize("kind", ["normal and uniform", "shared", "vector", "centred"])
def test_prior_jumps_of_a_stock_pta(kind):
    pta, model = declared(kind)
    jump, x = prior_jump(pta), draws(model, pta.param_names, 2500)
    assert drift(jump, pta.get_lnprior, x) < LIMIT


def test_a_jump_that_omits_its_correction_is_caught():
    posterior, model = declared("shared")[1].as_pta(), declared("shared")[1]
    jump = prior_jump(posterior)
    x = draws(model, model.names, 2500)
    assert drift(lambda *args: (jump(*args)[0], 0.0), posterior.get_lnprior, x) > LIMIT


@pytest.mark.parametrize("kind", ["normal and uniform", "shared", "bivariate", "mixture", "centred"])
def test_the_hierarchys_own_jumps(kind):
    model = declared(kind)[1]
    posterior = model.as_pta()
    for jump, _ in posterior.jumps(np.random.default_rng(1)):
        # A bivariate population has no quantiles for its members to keep.
        if (kind, jump.__name__) != ("bivariate", "hyperparameters_with_members"):
            x = draws(model, model.names, 300 if kind in ("bivariate", "mixture") else 800)
            assert drift(jump, posterior.get_lnprior, x) < LIMIT, jump.__name__


def wide_model():
    """Priors with no limits, and a dipole's that reaches beyond the range from which a stock jump draws it."""
    psrs = cases.array_pulsars()[:1]
    spectra = (
        utils.powerlaw(log10_A=prior(f"{name}_log10_A"), gamma=3.0)
        for name, prior in (("gw", Normal(-15, 1)), ("dipole", Uniform(-22, -12)))
    )
    red = models.signals(models.span(psrs), red=3, dm=0)
    for name, spectrum in zip(("gw", "dipole"), spectra, strict=True):
        red += gp_signals.FourierBasisGP(spectrum, components=3, name=name)
    population = eh.NormalPopulation(Normal(-14, 0.5), Uniform(0.3, 1), (-np.inf, np.inf))
    return eh.Model(models.assemble(psrs, red), {cases.AMPLITUDE: population})


def test_every_jump_of_setup_sampler_with_empirical_distributions(tmp_path):
    model, name = wide_model(), f"{cases.pulsar(0).name}_red_noise"
    samples = np.random.default_rng(0).normal([[-13.5], [3]], 0.6, (2, 500))
    # Each covers only a part of its prior.
    edges = np.linspace(-14.5, -12.5, 9), np.linspace(1, 5, 9)
    empirical = [
        EmpiricalDistribution1D("red_noise_log10_A_mu", samples[0], edges[0]),
        EmpiricalDistribution2D([f"{name}_log10_A", f"{name}_gamma"], samples, edges),
    ]
    posterior = model.as_pta()
    options = {"human": "me", "save_ext_dists": True, "loglkwargs": {"phiinv_method": "sparse"}}
    sampler = setup_sampler(posterior, str(tmp_path), empirical_distr=empirical, **options)
    sampler.stream = np.random.default_rng(1)
    x, dipole = draws(model, model.names, 1200), sampler.jp.draw_from_dipole_log_uniform_distribution
    assert len(sampler.jp.empirical_distr) == 2
    assert drift(dipole, posterior.get_lnprior, x) > LIMIT
    jumps = {jump.__name__: jump for jump in posterior.add_jumps(sampler).propCycle if "draw" in jump.__name__}
    assert len(jumps) == 5
    for jump in jumps.values():
        assert drift(jump, posterior.get_lnprior, x) < LIMIT, jump.__name__

    sampler.sample(posterior.initial_sample(seed=0), 200, isave=100, thin=1)
    resumed = setup_sampler(posterior, str(tmp_path), resume=True)
    resumed.sample(posterior.initial_sample(seed=1), 300, isave=100, thin=1)
    assert len(eh.Result.load_chain(tmp_path, burn=0).samples["gw_log10_A"]) == 301


def test_a_hypermodels_jumps(tmp_path):
    posteriors = [pta if hasattr(pta, "add_jumps") else eh.Model(pta).as_pta() for pta in rivals().values()]
    both, rng = HyperModel(posteriors), np.random.default_rng(0)
    x = np.array([both.initial_sample(rng) for _ in range(900)])
    x[:, -1] = rng.uniform(-0.5, 2.5, len(x))
    for point in x:
        # While a model is off, its hyperparameter here follows its own hyperprior.
        active = posteriors[round(point[-1])]
        point[[both.param_names.index(name) for name in active.param_names]] = active.initial_sample(rng)
    sampler = both.setup_sampler(tmp_path)
    sampler.stream.bit_generator.state = np.random.default_rng(2).bit_generator.state
    for jump in dict.fromkeys(sampler.propCycle):
        if not jump.__name__.startswith("covariance"):
            assert drift(jump, both.get_lnprior, x) < LIMIT, jump.__name__
