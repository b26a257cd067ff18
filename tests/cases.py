"""Small synthetic models, and their posteriors by quadrature."""

import copy
import functools

import numpy as np
import pytest
from enterprise.signals import parameter, utils
from scipy import stats
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, span
from enterprise_hier.bridge.reading.evaluation import includes_two_pi

QUIET = {"workers": 1, "progress": False}
AMPLITUDE, AMPLITUDES = "*_red_noise_log10_A", (-16.0, -12.0)


def in_validation(*values):
    """A case of a parametrised test that only `make validate` runs."""
    return pytest.param(*values, marks=pytest.mark.validation)


def enterprise_likelihood(pta, x):
    """Enterprise's ln L with every cache emptied, and with version 3.5.0's constant."""
    for collection in pta._signalcollections:
        for owner in (collection, *collection._signals):
            for key in [key for key in vars(owner) if key.startswith("_cache_") and "basis" not in key]:
                delattr(owner, key)
    toas = sum(len(residuals) for residuals in pta.get_residuals())
    value = np.asarray(pta.get_lnlikelihood(pta.map_params(np.asarray(x, dtype=float)))).item()
    return value - (0 if includes_two_pi() else 0.5 * toas * np.log(2 * np.pi))


def enterprise_rounding(pta, x):
    """The scatter of Enterprise's ln L about a parabola, along a line through `x` too short to show anything else."""
    steps = np.linspace(-1, 1, 21)
    values = np.array([enterprise_likelihood(pta, x * (1 + 1e-6 * step)) for step in steps])
    values -= values.mean()
    return np.std(values - np.polyval(np.polyfit(steps, values, 2), steps), ddof=3)


@functools.cache
def pulsar(seed, log10_amplitude=-13.4):
    """A short synthetic data set with red noise of index 3, drawn without the package's own simulator."""
    psr = eh.synthetic_pulsar(seed, years=8, cadence=40)
    basis, f = utils.createfourierdesignmatrix_red(psr.toas, nmodes=6)
    rng = np.random.default_rng(seed + 100)
    psr.residuals = psr.residuals + basis @ (
        np.sqrt(utils.powerlaw(f, log10_amplitude, 3.0)) * rng.standard_normal(len(f))
    )
    return psr


def renamed(psr, name):
    other = copy.copy(psr)
    other.name, other.noisedict = name, {key.replace(psr.name, name): value for key, value in psr.noisedict.items()}
    return other


def with_residuals(psrs, model):
    """Copies of `psrs` that hold a simulated model's residuals."""
    copies = [copy.copy(psr) for psr in psrs]
    for psr in copies:
        psr.residuals = model.residuals[psr.name]
    return copies


def red_pta(psrs, amplitude=None, gamma=None, background=None):
    """Red noise on six frequencies, and a background of fixed index on three."""
    spectrum = utils.powerlaw(
        log10_A=amplitude or parameter.Uniform(*AMPLITUDES), gamma=gamma or parameter.Constant(3.0)
    )
    model = signals(span(psrs), red=6, dm=0, spectra=(spectrum, None))
    if background:
        fixed_index = utils.powerlaw(log10_A=parameter.Uniform(*AMPLITUDES)("gw_log10_A"), gamma=3.0)
        model += common(background, span(psrs), 3, fixed_index)
    return assemble(psrs, model)


def amplitude_population(mu=None):
    return eh.NormalPopulation(mu or parameter.Normal(-14, 0.6), parameter.Uniform(0.3, 1.2), AMPLITUDES)


def index_population():
    return eh.UniformPopulation(parameter.Uniform(0, 3), parameter.Uniform(2, 7))


@functools.cache
def one_pulsar():
    populations = {"*_red_noise_log10_A": amplitude_population(), "*_red_noise_gamma": index_population()}
    return eh.Model(red_pta([pulsar(0)], gamma=parameter.Uniform(0, 7)), populations)


def array_pulsars():
    return [pulsar(0), pulsar(1, -14.5), pulsar(2, -13.0)]


@functools.cache
def small_array(background="curn"):
    return eh.Model(red_pta(array_pulsars(), background=background), {"*_red_noise_log10_A": amplitude_population()})


def with_mu(hyperprior):
    return small_array().with_populations({AMPLITUDE: amplitude_population(hyperprior)})


def midpoints(low, high, count):
    return low + (np.arange(count) + 0.5) * (high - low) / count


def amplitude_hypergrid(amplitudes, mu_mean=-14):
    """Nodes of (mu, sigma) with equal prior weight, and the population's density at `amplitudes` for each."""
    mu, sigma = (
        a.ravel() for a in np.meshgrid(stats.norm.ppf(midpoints(0, 1, 60), mu_mean, 0.6), midpoints(0.3, 1.2, 12))
    )
    limits = [(limit - mu[:, None]) / sigma[:, None] for limit in AMPLITUDES]
    return mu, sigma, stats.truncnorm.pdf(amplitudes, *limits, mu[:, None], sigma[:, None])


def _moments(values, weights):
    mean = weights @ values / weights.sum()
    return mean, np.sqrt(weights @ (values - mean) ** 2 / weights.sum())


@functools.cache
def one_pulsar_truth():
    """ln Z, and some means and sds, of `one_pulsar`, from Enterprise's likelihood on a grid."""
    pta = red_pta([pulsar(0)], gamma=parameter.Uniform(0, 7))
    amplitudes, gammas = midpoints(*AMPLITUDES, 64), midpoints(0, 7, 35)
    log_l = np.array([[enterprise_likelihood(pta, [g, a]) for g in gammas] for a in amplitudes])
    mu, _, density = amplitude_hypergrid(amplitudes)
    lower, upper = (a.ravel() for a in np.meshgrid(np.arange(0, 3, 0.01) + 0.005, np.arange(2, 7, 0.01) + 0.005))
    lower, upper = lower[lower < upper - 1e-9], upper[lower < upper - 1e-9]
    edges = np.linspace(0, 7, 36)
    cells = np.diff([np.clip((edge - lower) / (upper - lower), 0, 1) for edge in edges], axis=0)
    likelihood = np.exp(log_l - log_l.max())
    joint = likelihood * np.outer(density.mean(axis=0) * 4 / 64, cells.mean(axis=1))
    name = pulsar(0).name
    return log_l.max() + np.log(joint.sum()), {
        f"{name}_red_noise_log10_A": _moments(amplitudes, joint.sum(axis=1)),
        f"{name}_red_noise_gamma": _moments(gammas, joint.sum(axis=0)),
        "red_noise_log10_A_mu": _moments(mu, density @ likelihood @ cells.mean(axis=1)),
        "red_noise_gamma_upper": _moments(upper, density.mean(axis=0) @ likelihood @ cells),
    }


@functools.cache
def _grid_likelihood(model, count):
    grid = midpoints(*AMPLITUDES, count)
    return grid, model.log_likelihood(np.stack(np.meshgrid(*[grid] * 4, indexing="ij"), axis=-1))


def array_truth(model, mu_mean=-14, count=24):
    """The same for a model like `small_array`, on a grid over its four amplitudes."""
    grid, log_l = _grid_likelihood(model, count)
    mu, _, density = amplitude_hypergrid(grid, mu_mean)
    density = density / density.sum(axis=1, keepdims=True)
    likelihood = np.exp(log_l - log_l.max())
    joint = likelihood * np.einsum("ka,kb,kc->abc", density, density, density)[..., None] / len(mu) / count
    moments = {
        name: _moments(grid, np.moveaxis(joint, i, 0).sum(axis=(1, 2, 3)))
        for i, name in enumerate(model.physical_names)
    }
    by_node = np.einsum("ka,kb,kc,abc->k", density, density, density, likelihood.sum(axis=3), optimize=True)
    return logsumexp(log_l.max() + np.log(joint.sum())), moments | {"red_noise_log10_A_mu": _moments(mu, by_node)}


def assert_matches(result, truth, grid_error=0.01):
    """Within four of the result's own errors, plus that of the quadrature."""
    log_evidence, moments = truth
    assert abs(result.log_evidence - log_evidence) < 4 * result.log_evidence_error + grid_error
    for name, (mean, sd) in moments.items():
        assert abs(result.samples[name].mean() - mean) < (4 / np.sqrt(result.ess) + grid_error) * sd, name
        assert abs(result.samples[name].std() / sd - 1) < 0.12, name


def assert_agree(first, second, evidence=True):
    """Two estimates of one posterior: means within 0.2 sd, sds within 20%, ln Z within four errors."""
    if evidence:
        assert abs(first.log_evidence - second.log_evidence) < 4 * np.hypot(
            first.log_evidence_error, second.log_evidence_error
        )
    shared = first.samples.keys() & second.samples.keys()
    assert shared
    for name in shared:
        a, b = first.samples[name], second.samples[name]
        assert abs(a.mean() - b.mean()) < 0.2 * a.std(), name
        assert abs(b.std() / a.std() - 1) < 0.2, name


def assert_chain_matches(chain, samples, least_ess=60):
    """Means and variances within 4.5 of the chain's own errors."""
    assert chain.ess > least_ess
    for name, draws in chain.samples.items():
        exact = samples[name]
        assert abs(draws.mean() - exact.mean()) < (4.5 / np.sqrt(chain.ess) + 0.03) * exact.std(), name
        assert abs(draws.std() / exact.std() - 1) < 4.5 / np.sqrt(chain.ess) + 0.03, name
