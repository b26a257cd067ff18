"""Timed jobs, ours and the stock ones. Each starts its clock at the built PTA, and returns its work and seconds."""

import dataclasses
import tempfile
import time
from pathlib import Path

import numpy as np
from enterprise.signals import gp_priors, parameter, utils

import enterprise_hier as eh

from . import models


def problem(name):
    """A benchmark's PTA and populations, or those of an input that nothing was tuned on."""
    if name.startswith("ppta-"):
        return models.ppta_pta(name.removeprefix("ppta-")), {}
    if name == "array-white":
        return models.white_array()
    if name == "free-white":
        return models.build_pta([models.pulsar("J1744-1134")], free_white=True), {}
    if name == "array-free-spectrum":
        psrs = [models.pulsar(psr) for psr in models.epta_names()]
        spectrum = gp_priors.free_spectrum(log10_rho=parameter.Uniform(-9, -4, size=30)("gw_log10_rho"))
        signals = models.signals(models.span(psrs)) + models.common("curn", models.span(psrs), 30, spectrum)
        return models.assemble(psrs, signals), models.populations("array")
    psr = eh.synthetic_pulsar(1, cadence=0.4) if name == "19000-toas" else models.pulsar("J1600-3053")
    free = gp_priors.free_spectrum(log10_rho=parameter.Uniform(-9, -4, size=30))
    options = {
        "19000-toas": {},
        "300-frequencies": {"dm": 300},
        "free-spectrum": {"spectra": (free, models.powerlaw())},
    }
    if name in options:
        return models.build_pta([psr], **options[name]), {}
    return models.benchmark_pta(name), models.populations(name)


def ours(seed, name, sampler="auto"):
    pta, populations = problem(name)
    start = time.perf_counter()
    result = eh.sample(eh.Model(pta, populations), sampler=sampler, seed=seed, progress=False)
    seconds = time.perf_counter() - start
    if name in models.REFERENCES and (faults := models.disagreements(result, name)):
        raise RuntimeError(f"The run does not agree with its reference: {faults}")
    if name.startswith("ppta-"):
        print(result, "differs from the chain in:", models.ppta_disagreements(result, name.removeprefix("ppta-")))
    return result.ess, seconds


def changed(seed, old, new, reuse):
    """The model `new` on the data of `old`: from a result of that, or afresh."""
    model = models.benchmark_model(old)
    populations = {"bivariate": models.bivariate_populations(), "fixed": {}}
    target = model.with_populations(populations[new]) if new in populations else models.benchmark_model(new)
    earlier = eh.sample(model, seed=seed, progress=False) if reuse else None
    start = time.perf_counter()
    result = eh.reweight(earlier, target, progress=False) if reuse else eh.sample(target, seed=seed, progress=False)
    print(result, result.diagnostics.get("reweighting", ""))
    return 1, time.perf_counter() - start


def stock_nessai(seed, name):
    """The paper's set-up: i-nessai's defaults with 4,000 live points, on Enterprise's likelihood."""
    pta, populations = problem(name)
    start = time.perf_counter()
    from nessai.flowsampler import FlowSampler

    from enterprise_hier.bridge.presenting.nessai_model import NessaiModel

    def likelihood(x):
        return np.array([pta.get_lnlikelihood(dict(zip(names, row, strict=True))) for row in x])

    names = eh.repair(pta).param_names
    bridge = NessaiModel(eh.Model(pta, populations).prior, names, likelihood)
    with tempfile.TemporaryDirectory() as folder:
        sampler = FlowSampler(
            bridge,
            output=folder,
            importance_nested_sampler=True,
            nlive=4000,
            seed=seed,
            plot=False,
            signal_handling=False,
        )
        sampler.ns.nested_sampling_loop()
    return float(sampler.ns.state.effective_n_posterior_samples), time.perf_counter() - start


def _nested_priors_pta(name):
    """The hierarchy in Enterprise's own nested priors, which is what users have today."""
    priors = []
    for key, population in models.populations(name).items():
        hyper = population.mu(f"{key[2:]}_mu"), population.sigma(f"{key[2:]}_sigma")
        priors.append(parameter.TruncNormal(*hyper, *population.bounds))
    spectra = [utils.powerlaw(log10_A=amplitude, gamma=index) for amplitude, index in (priors[:2], priors[2:])]
    psrs = [models.pulsar(psr) for psr in models.benchmark_pta(name).pulsars]
    return models.build_pta(psrs, "curn" if "curn" in name else None, spectra=spectra)


def chain(seed, name, steps, stock):
    """PTMCMCSampler, started at the answer: on Enterprise, or on `as_pta()`."""
    from enterprise_extensions.sampler import get_parameter_groups

    from .chains import run_chain

    pta, populations = problem(name)
    answer = {
        key: draws[0] for key, draws in eh.sample(eh.Model(pta, populations), seed=seed, progress=False).samples.items()
    }
    pta = _nested_priors_pta(name) if stock and populations else pta
    start = time.perf_counter()
    pta = eh.repair(pta) if stock else eh.Model(pta, populations).as_pta()
    # For one pulsar, the stock chain mixes best with all parameters in one group.
    groups = get_parameter_groups(pta) if stock and len(pta.pulsars) > 1 else None
    with tempfile.TemporaryDirectory() as folder:
        result = run_chain(
            pta, Path(folder), steps, seed, start=np.array([answer[key] for key in pta.param_names]), groups=groups
        )
    return result.ess, time.perf_counter() - start


def likelihood_calls(seed, name, how):
    """Calls at distinct points: Enterprise's, ours one at a time, or ours in a batch."""
    pta, populations = problem(name)
    model = eh.Model(pta, populations)
    count = {"array-hd": 200, "array-curn": 400, "free-white": 500}.get(name, 2000) // (10 if how == "stock" else 1)
    x = model.prior.from_unit(np.random.default_rng(seed).uniform(0.2, 0.6, (count + 4, len(model.names))))
    x = x[:, -len(model.physical_names) :]
    points = [pta.map_params(row) for row in x] if how == "stock" else x
    call = eh.repair(pta).get_lnlikelihood if how == "stock" else model.log_likelihood
    for point in [points[:4]] if how == "batch" else points[:4]:
        call(point)
    start = time.perf_counter()
    for point in [points[4:]] if how == "batch" else points[4:]:
        call(point)
    return count, time.perf_counter() - start


def flows(seed, recipe):
    """Both flows of `single`. The paper's recipe is stock nflows blocks under Adam at 1e-3, with a patience of 20."""
    model = models.benchmark_model("single")
    # Either recipe pays the same for importing torch.
    eh.decorrelate(model, recipe=dataclasses.replace(eh.Recipe(), draws=100, max_epochs=1))
    start = time.perf_counter()
    decorrelated = eh.decorrelate(
        model, projection="uncentred" if recipe == "paper" else "centred", recipe=recipe, seed=seed
    )
    seconds = time.perf_counter() - start
    print(recipe, decorrelated.fidelity)
    return 1, seconds


def simulated(seed, count):
    model, truth = models.simulated_array(count)
    start = time.perf_counter()
    result = eh.sample(model, seed=seed, progress=False)
    seconds = time.perf_counter() - start
    miss = max(abs(result.samples[name].mean() - value) / result.samples[name].std() for name, value in truth.items())
    print(f"{count} pulsars: the injected values are at most {miss:.1f} sd away")
    return result.ess, seconds
