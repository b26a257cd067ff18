"""NANOGrav's 15-year models, and other large arrays: python -m benchmarks.nanograv [--workers N] [MODEL ...].

Each is sampled once, and timed in CPU seconds of this process, which is all of the work with the default of one worker.
`normal`, `uniform` and `bivariate` are `ng15-hd` under those populations, by two routes.
"""

import argparse
import copy
import functools
import resource
import runpy
import time

import numpy as np
from enterprise.signals.deterministic_signals import PhysicalEphemerisSignal
from enterprise_extensions.blocks import common_red_noise_block
from enterprise_extensions.models import model_general

import enterprise_hier as eh
from enterprise_hier.likelihood.array import CorrelationGain
from enterprise_hier.likelihood.surrogate import Surrogate, calibrated, choose_bands, strengths

from . import models

INJECTED = {
    "gw_hd_log10_A": -14.62,
    "gw_hd_gamma": 13 / 3,
    "red_noise_log10_A_mu": -14.5,
    "red_noise_log10_A_sigma": 1.0,
    "red_noise_gamma_mu": 2.5,
    "red_noise_gamma_sigma": 1.0,
}
POPULATIONS, REWEIGHTED = ("normal", "uniform", "bivariate"), 6000
FIVE = [*models.THREE, "J1012+5307", "J1600-3053"]


@functools.cache
def pulsars():
    """All 67, rebuilt from their real products with the first 30 harmonics by the script that lies beside those."""
    return runpy.run_path(str(models.SHARED / "data/ng15_reduced/pulsars.py"))["reduced_pulsars"]()


def pta(orf, psrs=None, **options):
    """The collaboration's model."""
    psrs = psrs or pulsars()
    noise = {name: value for psr in psrs for name, value in psr.noisedict.items()}
    options = {"common_components": 14, "red_components": 30, "tm_marg": True, "tm_svd": True} | options
    return model_general(psrs, orf=orf, noisedict=noise, **options)


def populations(kind="normal"):
    """The `array` benchmarks' populations of red noise, or others of the same reach."""
    if kind == "bivariate":
        return {keys: each for keys, each in models.bivariate_populations().items() if "red_noise" in keys[0]}
    if kind == "uniform":
        uniform = models.parameter.Uniform
        return {
            f"*_red_noise_{name}": eh.UniformPopulation(uniform(*bounds), uniform(*bounds))
            for name, bounds in models.BOUNDS.items()
        }
    return {key: each for key, each in models.populations("array").items() if "red_noise" in key}


def moved(psr, name, rng):
    """A copy under another name, anywhere on the sky, with half the TOA errors."""
    new, position = copy.copy(psr), rng.standard_normal(3)
    new.name, new.pos, new.toaerrs = name, position / np.linalg.norm(position), psr.toaerrs / 2
    new.theta, new.phi = np.arccos(new.pos[2]), np.arctan2(new.pos[1], new.pos[0]) % (2 * np.pi)
    new.pos_t = np.tile(new.pos, (len(new.toas), 1))
    new.noisedict = {key.replace(psr.name, name): value for key, value in psr.noisedict.items()}
    return new


def future(copies, seed=1):
    rng = np.random.default_rng(seed)
    psrs = [moved(psr, f"P{i:03d}", rng) for i, psr in enumerate(copies * pulsars())]
    return eh.simulate(eh.Model(pta("hd", psrs), populations()), truth=INJECTED, seed=seed).model


def epta(shared, names=None):
    """The `array` model, with the signal that `shared` makes for the array's span."""
    psrs = [models.pulsar(name) for name in names or models.epta_names()]
    signals = models.signals(models.span(psrs)) + shared(models.span(psrs))
    return eh.Model(models.assemble(psrs, signals), models.populations("array"))


MODELS = {
    "ng15-curn": lambda: eh.Model(pta("crn")),
    "ng15-hd": lambda: eh.Model(pta("hd")),
    "ng15-monopole": lambda: eh.Model(pta("monopole")),
    "ng15-spectrum": lambda: eh.Model(pta("hd", common_psd="spectrum", common_components=30)),
    "future-134": lambda: future(2),
    "future-335": lambda: future(5),
    "array-ephemeris": lambda: epta(lambda span: models.common("hd", span) + PhysicalEphemerisSignal(model="setIII")),
    "array-binned": lambda: epta(lambda span: common_red_noise_block(orf="bin_orf", Tspan=span, components=9)),
    "five-hd": lambda: epta(functools.partial(models.common, "hd"), FIVE),
    "five-monopole": lambda: epta(functools.partial(models.common, "monopole"), FIVE),
}


def stock_call():
    """CPU seconds of Enterprise's own call on `ng15-hd`, with all parameters changed."""
    stock, seconds = pta("hd"), []
    for x in eh.Model(stock).sample_prior(6, seed=0):
        began = time.process_time()
        stock.get_lnlikelihood(x)
        seconds.append(time.process_time() - began)
    return np.median(seconds[1:])


def describe(label, model, result):
    facts, lines = result.diagnostics, []
    for name in model.names:
        if model.owners.get(name) is None:
            low, median, high = np.quantile(draws := result.samples[name], [0.05, 0.5, 0.95])
            lines.append(f"    {name:28} {median:.5g} [{low:.5g}, {high:.5g}], sd {draws.std():.3g}")
    print(f"{label}: ESS {result.ess:.0f}, ln Z {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}")
    keys = ("log_bayes_factor", "log_bayes_factor_error", "surrogate_size", "surrogate_error", "seconds")
    print("   ", {key: facts[key] for key in keys if key in facts}, *lines, sep="\n", flush=True)


def timed(label, build, unit, workers):
    began = time.process_time()
    model = build()
    result = eh.sample(model, seed=1, workers=workers, progress=False)
    seconds, memory = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    describe(f"{label}, {seconds:.0f} CPU s or {seconds / unit:.0f} stock calls, {memory:.1f} GB so far", model, result)
    return model, result


def reweighted(model, uncorrelated):
    """Plain weights on an uncorrelated run's draws: no messages and no annealing, so it checks those."""
    likelihood, exact = model.likelihood, model.likelihood.common.coupling
    x = np.column_stack([uncorrelated.samples[name][:REWEIGHTED] for name in model.physical_names])
    ((_, joined),) = likelihood.coupled.batches(x[:16], "cpu")
    values = exact.log_likelihood(joined)
    surrogate, _ = calibrated(Surrogate(exact, choose_bands(exact, strengths(joined), 0.1)), joined, values)
    gains = CorrelationGain(likelihood.with_coupling(surrogate))(x) + np.mean(values - surrogate.log_likelihood(joined))
    weights = np.exp(gains) / np.exp(gains).sum()
    ess = min(uncorrelated.ess / len(x), 1) / (weights @ weights)
    print(f"    reweighted: ESS {ess:.0f}, ln B {np.log(np.exp(gains).mean()):.2f} ± {ess**-0.5:.2f}")
    for name in ("gw_hd_log10_A", "gw_hd_gamma"):
        draws = uncorrelated.samples[name][:REWEIGHTED]
        print("   ", name, np.quantile(draws, [0.5, 0.05, 0.95], weights=weights, method="inverted_cdf").round(3))


def by_two_routes(kind, unit, workers):
    model, _ = timed(kind, lambda: eh.Model(pta("hd"), populations(kind)), unit, workers)
    uncorrelated = eh.Model(pta("crn", orf_names="hd"), populations(kind))
    reweighted(model, eh.sample(uncorrelated, seed=2, workers=workers, progress=False))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=", ".join([*MODELS, *POPULATIONS]))
    parser.add_argument("--workers", type=int, default=1)
    arguments, unit = parser.parse_args(), stock_call()
    print(f"A stock call on ng15-hd takes {unit:.3f} CPU s.")
    for name in arguments.names or ["ng15-curn", "ng15-hd"]:
        if name in POPULATIONS:
            by_two_routes(name, unit, arguments.workers)
        else:
            timed(name, MODELS[name], unit, arguments.workers)


if __name__ == "__main__":
    main()
