import functools

import numpy as np
import pytest
from enterprise.signals import gp_priors, parameter
from enterprise.signals.parameter import Uniform
from enterprise_extensions import models as stock_models

import enterprise_hier as eh
from benchmarks.chains import run_chain
from benchmarks.models import assemble, signals, span

from .. import cases
from ..cases import assert_chain_matches
from ..decorrelation.test_decorrelation import decorrelated
from ..engines.test_engines import POPULATIONS

AMPLITUDE, INDEX = "red_noise_log10_A", "red_noise_gamma"


@functools.cache
def declared(kind):
    """A stock PTA that declares a hierarchy with our parameters, and the same model declared by patterns."""
    if kind in ("centred", "uncentred", "nonlinear"):
        flow = eh.FlowParameter(decorrelated(kind))
        return cases.red_pta([cases.pulsar(0)], flow, flow), decorrelated(kind)
    psrs = cases.array_pulsars()[:2]
    if kind == "vector":
        population = eh.NormalPopulation(Uniform(-8, -6), Uniform(0.3, 1), (-10, -4))
        priors = eh.PopulationParameter(population, "rho", size=2), Uniform(-10, -4, size=2)
        pta, dummy = (
            assemble(psrs, signals(span(psrs), 2, 0, spectra=(gp_priors.free_spectrum(log10_rho=p), None)))
            for p in priors
        )
        return pta, eh.Model(dummy, {eh.Select("*_rho_*", name="rho"): population})
    dummy = cases.red_pta(psrs, gamma=Uniform(0, 7), background="curn")
    if kind == "bivariate":
        (population,) = POPULATIONS[kind]().values()
        pair = eh.PopulationParameter(population, (AMPLITUDE, INDEX))
        return cases.red_pta(psrs, pair, pair, "curn"), eh.Model(dummy, POPULATIONS[kind]())
    if kind == "shared":
        width = eh.HyperParameter(Uniform(0.4, 1.2))("width")
        first, second = (
            eh.NormalPopulation(Uniform(-15, -13), width, cases.AMPLITUDES),
            eh.NormalPopulation(3, width, (0, 7)),
        )
    else:
        first = cases.amplitude_population() if kind == "normal and uniform" else POPULATIONS[kind]()[f"*_{AMPLITUDE}"]
        second = cases.index_population()
    pta = cases.red_pta(psrs, eh.PopulationParameter(first, AMPLITUDE), eh.PopulationParameter(second, INDEX), "curn")
    return pta, eh.Model(dummy, {f"*_{AMPLITUDE}": first, f"*_{INDEX}": second})


KINDS = [
    "normal and uniform",
    "shared",
    "vector",
    "bivariate",
    "mixture",
    "user's own",
    "centred",
    "uncentred",
    "nonlinear",
]


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_and_patterns_declare_the_same_model(kind):
    pta, by_patterns = declared(kind)
    found = eh.Model(pta)
    assert sorted(found.names) == sorted(by_patterns.names) == sorted(pta.param_names)
    assert all(isinstance(p, parameter.Parameter) for p in pta.params)
    x = by_patterns.sample_prior(10, seed=0)
    as_found, as_stock = (
        x[:, [by_patterns.names.index(name) for name in names]] for names in (found.names, pta.param_names)
    )
    np.testing.assert_allclose(found.log_prior(as_found), by_patterns.log_prior(x), atol=1e-9)
    np.testing.assert_allclose([pta.get_lnprior(row) for row in as_stock], by_patterns.log_prior(x), atol=1e-9)
    physical = x[:3, -len(found.physical_names) :]
    np.testing.assert_array_equal(found.log_likelihood(physical), by_patterns.log_likelihood(physical))
    np.testing.assert_allclose(
        [cases.enterprise_likelihood(pta, row) for row in as_stock[:3]], found.log_likelihood(physical), atol=1e-5
    )
    u = np.random.default_rng(0).random(len(found.names))
    cube = dict(
        zip(
            pta.param_names,
            pta.get_hypercube_transform(u[[found.names.index(n) for n in pta.param_names]]),
            strict=True,
        )
    )
    np.testing.assert_allclose(
        [cube[name] for name in found.names], found.as_pta().get_hypercube_transform(u), atol=1e-8
    )


def test_they_give_the_same_posterior():
    pta, by_patterns = declared("normal and uniform")
    cases.assert_agree(*(eh.sample(model, seed=1, **cases.QUIET) for model in (eh.Model(pta), by_patterns)))


@pytest.mark.parametrize("kind", KINDS)
def test_the_usual_start_always_has_a_finite_prior(kind):
    pta, model = declared(kind)
    np.random.seed(0)
    for each in (pta, model.as_pta()):
        params = each.params
        assert all(np.isfinite(each.get_lnprior(np.hstack([p.sample() for p in params]))) for _ in range(40))


def test_setup_sampler_on_as_pta_matches_our_own_sampler(array_result, tmp_path):
    assert_chain_matches(run_chain(cases.small_array().as_pta(), tmp_path, 20_000, setup=True), array_result.samples)


@pytest.mark.parametrize("name", ["model_singlepsr_noise", "model_2a", "model_3a", "model_general"])
def test_enterprise_extensions_models_take_a_population_in_one_line(name):
    psrs = cases.array_pulsars()
    noise = {key: value for psr in psrs for key, value in psr.noisedict.items()}
    pta = getattr(stock_models, name)(psrs[0] if "single" in name else psrs, noisedict=noise)
    model = eh.Model(pta, {f"*_{AMPLITUDE}": cases.amplitude_population()})
    assert {entry["path"] for entry in model.likelihood.paths.values()} == {"direct"}
    x = model.prior.from_unit(np.full(len(model.names), 0.3))[2:]
    assert model.log_likelihood(x) == pytest.approx(cases.enterprise_likelihood(pta, x), abs=1e-6)


def test_misdeclared_parameters_are_refused():
    psrs = cases.array_pulsars()[:1]
    first, second = (
        eh.PopulationParameter(population, "noise")
        for population in (cases.amplitude_population(), cases.index_population())
    )
    with pytest.raises(eh.InputError, match="two different populations"):
        eh.Model(cases.red_pta(psrs, first, second))
    with pytest.raises(eh.InputError, match="make it a FlowParameter"):
        eh.Model(cases.red_pta(psrs, eh.FlowParameter(decorrelated()), Uniform(0, 7)))
    with pytest.raises(eh.InputError, match="not trained for"):
        cases.red_pta([cases.pulsar(1)], eh.FlowParameter(decorrelated()))
