import itertools

import numpy as np
import pytest
from enterprise.signals import gp_priors
from enterprise.signals.gp_signals import TimingModel
from enterprise.signals.parameter import LinearExp, Normal, Uniform
from enterprise_extensions.hypermodel import HyperModel as StockHyperModel
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, signals, span
from enterprise_hier.bridge.presenting.hypermodel import HyperModel

from .. import cases


def pta(amplitude=None):
    return cases.red_pta([cases.pulsar(0)], amplitude)


def rivals():
    """One amplitude under a population, under another that is declared in a stock PTA, and under a fixed prior."""
    normal = eh.NormalPopulation(Normal(-14, 0.4), 0.5, cases.AMPLITUDES)
    uniform = eh.PopulationParameter(eh.UniformPopulation(-16, Uniform(-14, -12)), "red_noise_log10_A")
    return {0: eh.Model(pta(), {cases.AMPLITUDE: normal}).as_pta(), 1: pta(uniform), 2: pta(LinearExp(-16, -12.5))}


def evidences():
    """The rivals' evidences, up to one factor, from Enterprise's likelihood and SciPy's densities."""
    x, nodes, stock = cases.midpoints(*cases.AMPLITUDES, 160), cases.midpoints(0, 1, 400)[:, None], pta()
    log_l = np.array([cases.enterprise_likelihood(stock, [value]) for value in x])
    mu = stats.norm.ppf(nodes, -14, 0.4)
    densities = [
        stats.truncnorm.pdf(x, (-16 - mu) / 0.5, (-12 - mu) / 0.5, mu, 0.5).mean(axis=0),
        stats.uniform.pdf(x, -16, 2 + 2 * nodes).mean(axis=0),
        (x < -12.5) * np.log(10) * 10**x / (10**-12.5 - 1e-16),
    ]
    return np.array(densities) @ np.exp(log_l - log_l.max())


def test_each_models_share_of_the_posterior_is_its_evidence_times_its_weight():
    weights = [0.0, 1.0, -0.5]
    both = HyperModel(rivals(), weights)
    mu, amplitude, upper, index = range(4)
    assert [both.param_names[i].rpartition("_")[2] for i in range(4)] == ["mu", "A", "upper", "nmodel"]
    amplitudes = cases.midpoints(-14.5, -12.5, 20)
    grids = {mu: cases.midpoints(-15.6, -12.4, 8), upper: cases.midpoints(-14, -12, 20)}
    masses = np.zeros(3)
    for model, value in itertools.product(range(3), amplitudes):
        points = [[m, value, u, model + 0.2] for m in grids[mu] for u in grids[upper]]
        # The edge of the uniform population falls on nodes, where half of a cell lies inside.
        halves = [0.5 if model == 1 and abs(point[upper] - value) < 1e-6 else 1.0 for point in points]
        prior = np.exp([both.get_lnprior(np.add(point, [0, 0, 1e-9, 0])) for point in points]) @ halves
        masses[model] += prior * np.exp(both.get_lnlikelihood(points[0]) - both.get_lnlikelihood([-14, -13.4, -13, 0]))
    expected = evidences() * np.exp(weights)
    np.testing.assert_allclose(masses / masses.sum(), expected / expected.sum(), rtol=0.02)
    assert both.get_lnprior([-14, -13.4, -13, 2.6]) == -np.inf


def test_a_shared_population_counts_once():
    both = HyperModel([cases.small_array(), cases.small_array("hd").as_pta()])
    x = both.initial_sample(seed=0)
    for index, background in enumerate(("curn", "hd")):
        x[-1] = index
        assert both.get_lnprior(x) == pytest.approx(cases.small_array().log_prior(x[:-1]))
        assert both.get_lnlikelihood(x) == pytest.approx(
            cases.small_array(background).log_likelihood(x[2:-1]), abs=1e-8
        )


def test_an_empirical_distribution_is_stretched_over_every_models_prior():
    (amplitude,) = HyperModel([pta(Uniform(-16, -12)), pta(Uniform(-19, -13))]).params
    assert (amplitude.type, amplitude.prior._defaults) == ("uniform", {"pmin": -19, "pmax": -12})


def test_the_stock_class_is_refused_where_it_would_be_wrong():
    models = rivals()
    for wrong in ([models[0], models[0]], [models[1], pta()], [pta(), eh.Model(models[2]).as_pta()]):
        with pytest.raises(eh.InputError, match=r"Use enterprise_hier\.HyperModel"):
            StockHyperModel(dict(enumerate(wrong)))
    flat = eh.Model(pta()).as_pta()
    assert StockHyperModel({0: flat, 1: flat}).num_models == 2


def test_bad_models_and_weights_are_refused(tmp_path):
    flat, psrs = eh.Model(pta()).as_pta(), [cases.pulsar(0)]
    with pytest.raises(eh.InputError, match="numbered from 0"):
        HyperModel({1: flat, 2: flat})
    for weights in ([0.0], [0.0, np.nan], 3.0):
        with pytest.raises(eh.InputError, match="for each of the 2 models"):
            HyperModel([flat, flat], weights)
    spectra = [(size, gp_priors.free_spectrum(log10_rho=Uniform(-10, -4, size=size))) for size in (2, 3)]
    with pytest.raises(eh.InputError, match="size 2 in one model and 3"):
        HyperModel([assemble(psrs, signals(span(psrs), size, 0, spectra=(each, None))) for size, each in spectra])
    HyperModel([flat, flat], [0, 1]).setup_sampler(tmp_path)
    with pytest.raises(eh.InputError, match="other log_weights"):
        HyperModel([flat, flat], [0, 2]).setup_sampler(tmp_path, resume=True)


def test_models_whose_evidences_cannot_be_compared_are_refused(monkeypatch):
    with pytest.raises(eh.InputError, match="data differ"):
        HyperModel([cases.small_array(), pta()])
    usual = pta()
    monkeypatch.setattr("enterprise.signals.gp_signals.MarginalizingTimingModel", lambda use_svd: TimingModel())
    with pytest.raises(eh.InputError, match="timing model .* is normalised differently"):
        HyperModel([usual, pta()])
