"""The p-values of `reconstruct` under right and wrong models, and its draws for every kind of signal."""

import numpy as np
import pytest
from enterprise.signals import gp_signals, selections, utils, white_signals
from enterprise.signals.parameter import Constant, Uniform
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, white

from .. import cases
from ..analyses.posteriors import assert_posterior
from ..analyses.test_reconstruction import MARGINALISED, T, background, red
from ..likelihood.test_direct_path import SIGNALS, observed
from ..likelihood.test_likelihood import KINDS

pytestmark = pytest.mark.validation

SIMULATIONS = 200


def posterior_draw(model, rng):
    """One of many draws from the prior, picked by its likelihood: no sampler plays a part."""
    x = model.sample_prior(3000, rng)
    chosen = np.argmax(model.log_likelihood(x) + rng.gumbel(size=len(x)))
    return dict(zip(model.names, x[chosen], strict=True))


def noise_model():
    efac = white_signals.MeasurementNoise(Uniform(0.8, 1.5))
    ecorr = white_signals.EcorrKernelNoise(Uniform(-6.5, -5.8), selections.Selection(selections.no_selection))
    return eh.Model(assemble([cases.pulsar(0)], MARGINALISED() + efac + ecorr + red(components=15)))


def correlated_model():
    fixed = utils.powerlaw(log10_A=Constant(-13.5), gamma=3)
    signals = MARGINALISED() + white() + gp_signals.FourierBasisGP(fixed, components=15, Tspan=T)
    return eh.Model(assemble(cases.array_pulsars()[:2], signals + background(utils.hd_orf())))


@pytest.mark.parametrize("make", [noise_model, correlated_model])
def test_p_values_are_uniform_over_simulations_from_the_prior(make):
    model, rng, found = make(), np.random.default_rng(0), []
    for _ in range(SIMULATIONS):
        simulated = eh.simulate(model, seed=rng).model
        first = next(iter(eh.reconstruct(posterior_draw(simulated, rng), simulated, draws=1).values()))
        found.append(first.p_values | {"all": first.p_value})
    uniformity = {test: stats.kstest([row[test] for row in found], "uniform").pvalue for test in found[0]}
    print(uniformity, "share below 0.05:", np.mean([row["all"] < 0.05 for row in found]))
    assert min(uniformity.values()) > 0.002


def power_law(name, log10_amplitude, index):
    basis = utils.createfourierdesignmatrix_chromatic(nmodes=30, idx=index)
    return gp_signals.BasisGP(utils.powerlaw(log10_A=log10_amplitude, gamma=2), basis, name=name)


LEFT_OUT = {
    "red noise": lambda: power_law("extra", -13.0, 0),
    "DM noise": lambda: power_law("extra", -13.5, 2),
    "scattering": lambda: power_law("extra", -14.3, 4),
    "ECORR": lambda: white_signals.EcorrKernelNoise(Constant(-6.0)),
}


@pytest.mark.parametrize("kind", LEFT_OUT)
def test_p_values_are_small_if_a_process_is_left_out_though_the_white_noise_is_free(kind):
    psr = eh.synthetic_pulsar(0)
    fitted = MARGINALISED() + white_signals.MeasurementNoise(Uniform(0.5, 10))
    if kind != "ECORR":
        fitted += gp_signals.EcorrBasisModel(Uniform(-8, -5))
    unit = white_signals.MeasurementNoise(Uniform(0.99, 1.01))
    true, rng, found = eh.Model(assemble([psr], MARGINALISED() + unit + LEFT_OUT[kind]())), np.random.default_rng(0), []
    for _ in range(10):
        model = eh.Model(assemble(cases.with_residuals([psr], eh.simulate(true, seed=rng).model), fitted))
        found.append(eh.reconstruct(posterior_draw(model, rng), model, draws=1)[psr.name].p_value)
    print(np.sort(found))
    assert np.median(found) < 1e-3


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_follows_the_dense_posterior(kind):
    assert_posterior(assemble(cases.array_pulsars()[:2], KINDS[kind][0]()), draws=20)


@pytest.mark.parametrize("kind", [kind for kind in SIGNALS if kind != "sampled coefficients"])
def test_every_kind_of_signal_follows_the_dense_posterior(kind):
    signals = white(free=True) + red() + SIGNALS[kind]()
    assert_posterior(assemble([observed(0), observed(1)], signals if "wideband" in kind else signals + MARGINALISED()))
