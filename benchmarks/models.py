"""The benchmark models, built as a user's script builds them. Tests use them too."""

import functools
import json
import os
import runpy
from pathlib import Path

import numpy as np
from enterprise.signals import gp_signals, parameter, selections, signal_base, utils, white_signals

import enterprise_hier as eh
from enterprise_hier.app.config.pulsars import read_feather

# Holds data/epta_dr2, data/ng15 and reference; none of it is part of the project.
SHARED = Path(os.environ.get("ENTERPRISE_HIER_SHARED", Path(__file__).resolve().parents[2] / "shared"))
THREE = ["J0613-0200", "J1744-1134", "J1909-3744"]
PPTA = ["J1902-5105", "J1446-4701", "J0030+0451", "J1939+2134", "J1643-1224"]
REFERENCES = ("single", "single-uniform", "three-curn", "array", "array-curn", "array-hd")
NOISE = ["red_noise_log10_A", "red_noise_gamma", "dm_gp_log10_A", "dm_gp_gamma"]
BOUNDS = {"log10_A": (-18, -10), "gamma": (0, 7)}
ORFS = {"hd": utils.hd_orf, "monopole": utils.monopole_orf, "dipole": utils.dipole_orf}


@functools.cache
def pulsar(name):
    (path,) = SHARED.glob(f"data/*/{name}.feather")
    return read_feather(path)


def epta_names():
    return sorted(path.stem for path in SHARED.glob("data/epta_dr2/*.feather"))


def span(psrs):
    return max(psr.toas.max() for psr in psrs) - min(psr.toas.min() for psr in psrs)


def powerlaw():
    return utils.powerlaw(log10_A=parameter.Uniform(-18, -10), gamma=parameter.Uniform(0, 7))


def white(free=False):
    efac, equad = (parameter.Uniform(0.1, 5), parameter.Uniform(-9, -5)) if free else (parameter.Constant(),) * 2
    return white_signals.MeasurementNoise(efac, equad, selections.Selection(selections.by_backend))


def common(kind, tspan, components=9, spectrum=None, name="gw"):
    spectrum = spectrum or utils.powerlaw(
        log10_A=parameter.Uniform(-18, -11)(f"{name}_log10_A"), gamma=parameter.Uniform(0, 7)(f"{name}_gamma")
    )
    if kind == "curn":
        return gp_signals.FourierBasisGP(spectrum, components=components, Tspan=tspan, name=name)
    return gp_signals.FourierBasisCommonGP(spectrum, ORFS[kind](), components=components, Tspan=tspan, name=name)


def signals(tspan, red=30, dm=100, free_white=False, spectra=None):
    """The benchmark's signals for one pulsar; `red` and `dm` are numbers of frequencies."""
    red_spectrum, dm_spectrum = spectra or (powerlaw(), powerlaw())
    model = gp_signals.MarginalizingTimingModel(use_svd=True) + white(free_white)
    if red:
        model += gp_signals.FourierBasisGP(red_spectrum, components=red, Tspan=tspan)
    if dm:
        basis = utils.createfourierdesignmatrix_dm(nmodes=dm, Tspan=tspan)
        model += gp_signals.BasisGP(dm_spectrum, basis, name="dm_gp")
    return model


def assemble(psrs, models):
    models = models if isinstance(models, list) else [models] * len(psrs)
    pta = signal_base.PTA([model(psr) for model, psr in zip(models, psrs, strict=True)])
    pta.set_default_params({key: value for psr in psrs for key, value in psr.noisedict.items()})
    return pta


def build_pta(psrs, background=None, components=9, **options):
    model = signals(span(psrs), **options)
    return assemble(psrs, model + common(background, span(psrs), components) if background else model)


def populations(kind):
    normal, uniform, truncated = parameter.Normal, parameter.Uniform, parameter.TruncNormal
    if kind == "single-ensemble":
        means = [(-13.88, 0.31), (2.82, 0.63), (-13.27, 0.09), (1.95, 0.29)]
        widths = [(0.84, 0.38), (1.52, 0.72), (0.37, 0.08), (0.95, 0.3)]
        return {
            f"*_{name}": eh.NormalPopulation(normal(*mu), truncated(*sigma, 0.05, 5), BOUNDS[name.split("_", 2)[2]])
            for name, mu, sigma in zip(NOISE, means, widths, strict=True)
        }
    if kind == "single":
        amplitude = eh.NormalPopulation(normal(-14, 0.5), uniform(0.2, 1.5), BOUNDS["log10_A"])
        index = eh.NormalPopulation(normal(3, 0.5), uniform(0.3, 2), BOUNDS["gamma"])
    elif kind == "single-uniform":
        amplitude = eh.UniformPopulation(uniform(-17, -14), uniform(-13.5, -11))
        index = eh.UniformPopulation(uniform(0, 2), uniform(3.5, 7))
    else:
        amplitude = eh.NormalPopulation(uniform(-18, -10), uniform(0.1, 3), BOUNDS["log10_A"])
        index = eh.NormalPopulation(uniform(0, 7), uniform(0.2, 4), BOUNDS["gamma"])
    return {f"*_{name}": index if name.endswith("gamma") else amplitude for name in NOISE}


def bivariate_populations():
    uniform = parameter.Uniform
    means, widths = (uniform(-18, -10), uniform(0, 7)), (uniform(0.1, 3), uniform(0.2, 4))
    population = eh.BivariateNormalPopulation(means, widths, uniform(-0.9, 0.9), tuple(BOUNDS.values()))
    return {(f"*_{signal}_log10_A", f"*_{signal}_gamma"): population for signal in ("red_noise", "dm_gp")}


def benchmark_pta(name):
    size, _, variant = name.partition("-")
    names = {"single": ["J1744-1134"], "three": THREE, "array": epta_names()}[size]
    return build_pta([pulsar(psr) for psr in names], variant if variant in ("curn", "hd") else None)


def benchmark_model(name):
    return eh.Model(benchmark_pta(name), populations(name))


def white_array(names=None):
    """`array-curn` with every backend's EFAC and EQUAD free, and the populations for all of it."""
    uniform = parameter.Uniform
    of_white_noise = {
        "*_efac": eh.NormalPopulation(uniform(0.5, 2), uniform(0.02, 1), (0.01, 10)),
        "*_log10_t2equad": eh.NormalPopulation(uniform(-9, -5), uniform(0.1, 3), (-10, -5)),
    }
    psrs = [pulsar(name) for name in names or epta_names()]
    return build_pta(psrs, "curn", free_white=True), populations("array") | of_white_noise


def declared_pta(decorrelated=None):
    """`single` as a stock PTA that declares its hierarchy with our Parameter classes."""
    psr = pulsar("J1744-1134")
    if decorrelated:
        priors = [eh.FlowParameter(decorrelated)] * 4
    else:
        priors = [eh.PopulationParameter(population, key[2:]) for key, population in populations("single").items()]
    spectra = [utils.powerlaw(log10_A=amplitude, gamma=index) for amplitude, index in (priors[:2], priors[2:])]
    return assemble([psr], signals(span([psr]), spectra=spectra))


def simulated_array(count, background="curn", log10_amplitude=-14.5, seed=0):
    """The `array` model on `count` synthetic pulsars, with EPTA-like populations injected; and those values."""
    psrs = {psr.name: psr for psr in map(eh.synthetic_pulsar, range(1000 * seed, 1000 * seed + count))}
    values = [(-14.3, 0.7), (3.0, 1.0), (-13.3, 0.35), (2.0, 0.7)]
    truth = {
        f"{name}_{k}": v
        for name, pair in zip(NOISE, values, strict=True)
        for k, v in zip(("mu", "sigma"), pair, strict=True)
    }
    truth |= {"gw_log10_A": log10_amplitude, "gw_gamma": 13 / 3}
    model = eh.Model(build_pta(list(psrs.values()), background), populations("array"))
    return eh.simulate(model, truth=truth, seed=seed).model, truth


def reference(name):
    return json.loads((SHARED / "reference" / f"{name}.json").read_text())


def disagreements(result, name, evidence=True):
    """How a result fails to agree with its reference: means to 0.2 sd, sds to 20%, ln Z to three errors."""
    known, faults = reference(name), []
    for key, expected in known["posterior"].items():
        draws = result.samples[key]
        if abs(draws.mean() - expected["mean"]) > 0.2 * expected["sd"]:
            faults.append(f"mean of {key}: {draws.mean():.3f}, not {expected['mean']}")
        long_tailed = (name, key) == ("three-curn", "dm_gp_log10_A_mu")
        if abs(draws.std() / expected["sd"] - 1) > 0.2 and not long_tailed:
            faults.append(f"sd of {key}: {draws.std():.3f}, not {expected['sd']}")
    if evidence:
        if abs(result.log_evidence - known["log_evidence"]) > 3 * np.hypot(
            result.log_evidence_error, known["log_evidence_error"]
        ):
            faults.append(
                f"ln Z: {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}, not {known['log_evidence']}"
            )
        if result.log_evidence_error > (0.05 if name.startswith("single") else 0.3):
            faults.append(f"error of ln Z: {result.log_evidence_error:.3f}")
    return faults


@functools.cache
def ppta_models():
    """The collaboration's own model builder, which lies beside its data."""
    return runpy.run_path(str(SHARED / "data" / "ppta_dr3" / "models.py"))


def ppta_pta(name):
    return ppta_models()["noise_pta"](ppta_models()["load"](name))


def ppta_disagreements(result, name):
    """Against the collaboration's chain: means to 0.2 sd plus three of its standard errors, and sds to 30%."""
    faults = []
    for key, expected in reference(f"ppta-{name}")["posterior"].items():
        draws = result.samples[key]
        if abs(draws.mean() - expected["mean"]) > (0.2 + 3 / np.sqrt(expected["ess"])) * expected["sd"]:
            faults.append(f"mean of {key}: {draws.mean():.3f}, not {expected['mean']}")
        if abs(draws.std() / expected["sd"] - 1) > 0.3:
            faults.append(f"sd of {key}: {draws.std():.3f}, not {expected['sd']}")
    return faults
