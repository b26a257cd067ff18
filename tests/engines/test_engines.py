import functools
import logging
import os
import random

import numpy as np
import pytest
import torch
from enterprise.signals import deterministic_signals, parameter
from enterprise.signals.parameter import Uniform
from nessai import config as nessai_config
from nessai.livepoint import numpy_array_to_live_points
from scipy import stats
from threadpoolctl import threadpool_info

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.engines.pooled import tuning
from enterprise_hier.engines.registry import choose

from .. import cases
from ..cases import QUIET, assert_agree, assert_matches, in_validation
from ..populations.test_populations import LaplacePopulation

SMALL = eh.Nested(nlive=300)
# Training takes most of a nested run, and the final draw is right however briefly i-nessai explored.
SHALLOW = eh.Nested(nlive=200, max_levels=4)


def test_pools_match_quadrature_for_one_pulsar(one_result):
    assert one_result.diagnostics["sampler"] == "pooled"
    assert_matches(one_result, cases.one_pulsar_truth())


@pytest.mark.parametrize("sampler", [SMALL, eh.Nested(redraw=False)], ids=["redrawn", "i-nessai's own"])
def test_nested_matches_quadrature_for_one_pulsar(sampler):
    assert_matches(eh.sample(cases.one_pulsar(), sampler=sampler, seed=1, **QUIET), cases.one_pulsar_truth())


@pytest.mark.parametrize(
    ("background", "sampler"),
    [("curn", "pooled"), ("hd", "pooled"), in_validation("curn", SMALL), ("hd", SMALL)],
    ids=["curn-pooled", "hd-pooled", "curn-nested", "hd-nested"],
)
def test_arrays_match_quadrature(sampler, background):
    model = cases.small_array(background)
    result, truth = eh.sample(model, sampler=sampler, seed=2, **QUIET), cases.array_truth(model)
    assert result.ess >= 1000
    assert_matches(result, truth)
    if "log_bayes_factor" in result.diagnostics:
        gap = result.diagnostics["log_bayes_factor"] - (truth[0] - cases.array_truth(cases.small_array())[0])
        assert abs(gap) < 4 * result.diagnostics["log_bayes_factor_error"] + 0.01


def loud_monopole(injected, seed):
    model = cases.small_array(injected)
    truth = dict.fromkeys(model.physical_names, -15.0) | {"gw_log10_A": -12.7}
    psrs = cases.with_residuals(cases.array_pulsars(), eh.simulate(model, truth=truth, seed=seed).model)
    return eh.Model(cases.red_pta(psrs, background="monopole"), {"*_red_noise_log10_A": cases.amplitude_population()})


@pytest.mark.parametrize("injected", ["curn", "monopole"])
def test_a_loud_signal_is_right_whether_or_not_it_has_the_models_correlation(injected):
    loud = loud_monopole(injected, 3)
    result = eh.sample(loud, seed=1, **QUIET)
    assert (
        result.diagnostics["bridging_steps"] > 0 if injected == "curn" else result.diagnostics["log_bayes_factor"] > 10
    )
    assert_matches(result, cases.array_truth(loud, count=32), grid_error=0.03)


@pytest.mark.parametrize(("data", "outcome"), [(6, "through the pools"), (4, "all parameters at once")])
def test_pools_bridge_a_large_array_unless_they_would_miss_a_mode(data, outcome, monkeypatch, capsys):
    monkeypatch.setattr(tuning, "MAX_JOINT_ANNEALING", 0)
    loud = loud_monopole("curn", data)
    assert_matches(eh.sample(loud, seed=1, workers=1), cases.array_truth(loud, count=32), grid_error=0.03)
    assert ("all parameters at once" in capsys.readouterr().err) == (outcome == "all parameters at once")


def test_stated_errors_match_the_scatter_over_seeds():
    model, names = cases.small_array(), cases.small_array().names
    results = [eh.sample(model, sampler=eh.Pooled(4, 512), ess=100, seed=seed, **QUIET) for seed in range(12)]
    spread = np.var([r.log_evidence for r in results], ddof=1) / np.mean([r.log_evidence_error**2 for r in results])
    assert stats.chi2.ppf(0.001, 11) / 11 < spread < stats.chi2.ppf(0.999, 11) / 11
    for name in names:
        predicted = np.mean([r.samples[name].var() / r.ess for r in results])
        assert np.var([r.samples[name].mean() for r in results], ddof=1) / predicted < stats.chi2.ppf(0.999, 11) / 11


POPULATIONS = {
    "none": dict,
    "over some pulsars": lambda: {
        eh.Select("*_red_noise_log10_A", cases.array_pulsars()[:2]): cases.amplitude_population()
    },
    "user's own": lambda: {"*_red_noise_log10_A": LaplacePopulation(Uniform(-15, -13), stats.uniform(0.2, 0.8))},
    "mixture": lambda: {
        "*_red_noise_log10_A": eh.MixturePopulation(
            [cases.amplitude_population(), eh.UniformPopulation(-18, -15)], Uniform(0, 1)
        )
    },
    "bivariate": lambda: {
        ("*_red_noise_log10_A", "*_red_noise_gamma"): eh.BivariateNormalPopulation(
            (Uniform(-15, -13), 3.0), (Uniform(0.4, 1), 1.5), Uniform(-0.8, 0.8), (cases.AMPLITUDES, (0, 7))
        )
    },
}


@functools.cache
def pooled_under(kind):
    """A model with one of the `POPULATIONS` beside ordinary parameters, and its result."""
    psrs = cases.array_pulsars()[: 3 if kind == "over some pulsars" else 2]
    pta = cases.red_pta(psrs, gamma=Uniform(0, 7) if kind in ("bivariate", "none") else None, background="curn")
    model = eh.Model(pta, POPULATIONS[kind]())
    return model, eh.sample(model, sampler="pooled", seed=1, **QUIET)


@pytest.mark.parametrize("kind", POPULATIONS)
def test_the_two_samplers_agree_for_each_population(kind):
    model, pooled = pooled_under(kind)
    assert_agree(pooled, eh.sample(model, sampler=SHALLOW, seed=1, **QUIET))


@pytest.mark.validation
@pytest.mark.parametrize("kind", POPULATIONS)
def test_the_two_samplers_agree_for_each_population_with_free_indices(kind):
    model = eh.Model(cases.red_pta(cases.array_pulsars(), gamma=Uniform(0, 7)), POPULATIONS[kind]())
    assert_agree(*(eh.sample(model, sampler=sampler, seed=1, **QUIET) for sampler in ("pooled", SMALL)))


def test_the_two_samplers_agree_for_pulsars_with_different_signals():
    psrs = cases.array_pulsars()
    tspan = models.span(psrs)
    background = models.common("curn", tspan, 3)
    pta = models.assemble(psrs, [models.signals(tspan, red, dm) + background for red, dm in ((4, 12), (0, 0), (7, 0))])
    model = eh.Model(pta, {"*_red_noise_log10_A": cases.amplitude_population()})
    assert_agree(*(eh.sample(model, sampler=sampler, seed=1, **QUIET) for sampler in ("pooled", SHALLOW)))


@pytest.mark.parametrize("sampler", ["pooled", SMALL], ids=["pooled", "nested"])
def test_a_posterior_far_out_in_a_normal_prior_is_still_right(sampler):
    model = eh.Model(cases.red_pta([cases.pulsar(2, -13.0)], parameter.Normal(-15, 0.08)))
    grid = cases.midpoints(-16, -12, 4000)
    log_joint = model.log_likelihood(grid[:, None]) + stats.norm.logpdf(grid, -15, 0.08)
    weights = np.exp(log_joint - log_joint.max())
    mean, sd = cases._moments(grid, weights)
    assert (mean + 15) / 0.08 > 8
    truth = log_joint.max() + np.log(weights.sum() * 0.001), {model.names[0]: (mean, sd)}
    assert_matches(eh.sample(model, sampler=sampler, seed=1, **QUIET), truth)


def test_torchs_kernels_give_the_same_posterior():
    model = cases.small_array("hd")
    assert_matches(
        eh.sample(model.detached(), sampler=eh.Pooled(4), device="torch", seed=1, **QUIET), cases.array_truth(model)
    )


def process_state():
    return (
        np.random.get_state()[1].tolist(),
        random.getstate(),
        torch.get_rng_state().tolist(),
        torch.get_default_dtype(),
        torch.get_num_threads(),
        {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()},
        [(logger.level, list(logger.handlers)) for logger in map(logging.getLogger, ("", "nessai"))],
        list(nessai_config.livepoints.extra_parameters),
        sorted(os.listdir()),  # noqa: PTH208
    )


@pytest.mark.parametrize("sampler", ["pooled", SHALLOW], ids=["pooled", "nested"])
def test_a_seed_fixes_the_result_and_the_process_is_left_as_found(sampler, tmp_path, monkeypatch, capfd, caplog):
    monkeypatch.chdir(tmp_path)
    model = cases.one_pulsar()
    first = eh.sample(model, sampler=sampler, **QUIET)
    torch.set_default_dtype(torch.float64)
    try:
        before = process_state()
        capfd.readouterr()
        with caplog.at_level(logging.INFO):
            second = eh.sample(model, sampler=sampler, seed=first.seed, **QUIET)
        assert process_state() == before
    finally:
        torch.set_default_dtype(torch.float32)
    assert capfd.readouterr() == ("", "")
    assert not caplog.records
    assert first.log_evidence == second.log_evidence
    np.testing.assert_equal(first.samples, second.samples)


def test_as_nessai_has_the_prior_as_its_unit_cube_map():
    model = cases.one_pulsar()
    bridge, u = model.as_nessai(), np.random.default_rng(0).random((50, len(model.names)))
    points = bridge.from_unit_hypercube(numpy_array_to_live_points(u, model.names))
    x = bridge.to_array(points)
    np.testing.assert_array_equal(x, model.sample_prior(50, seed=0))
    np.testing.assert_allclose(
        bridge.log_likelihood(points) + bridge.log_likelihood_offset, model.log_likelihood(x[:, 4:])
    )
    assert abs(bridge.log_likelihood_offset - cases.one_pulsar_truth()[0]) < 100


@parameter.function
def shared_wave(toas, log10_height=-7):
    return 10**log10_height * np.sin(toas / 3e7)


def tied_model(count):
    psrs = [eh.synthetic_pulsar(seed, years=2, cadence=30) for seed in range(count)]
    wave = deterministic_signals.Deterministic(shared_wave(log10_height=Uniform(-9, -6)("wave_height")), name="wave")
    return eh.Model(models.assemble(psrs, models.signals(3e8, red=2, dm=0) + wave))


def test_auto_explains_its_choice_and_refuses_what_is_too_large():
    sampler, reason = choose(tied_model(2))
    assert isinstance(sampler, eh.Nested)
    assert "wave_height ties pulsars together" in reason
    with pytest.raises(eh.InputError, match="wave_height.*Use 'nested'"):
        eh.sample(tied_model(2), sampler="pooled")
    with pytest.raises(eh.InputError, match=r"83 parameters are too many.*as_pta\(\)"):
        eh.sample(tied_model(41))


def test_an_estimate_that_falls_short_is_refused_with_its_numbers():
    with pytest.raises(eh.SamplingError, match=r"ESS of \d+ .*Raise nlive"):
        eh.sample(cases.one_pulsar(), sampler=eh.Nested(nlive=200, max_levels=1, redraw=False), seed=1, **QUIET)


@pytest.mark.parametrize(
    "settings",
    [
        {"sampler": "mcmc"},
        {"ess": 0},
        {"ess": 1e9},
        {"seed": -1},
        {"seed": 1.5},
        {"workers": 0},
        {"device": "tpu"},
        {"executor": 4},
    ],
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(eh.InputError, match=next(iter(settings))):
        eh.sample(cases.one_pulsar(), **settings)


@pytest.mark.shared
@pytest.mark.parametrize("name", ["single-uniform", "three-curn"])
def test_real_pulsars_agree_with_their_references(name):
    """`tests/validation/test_references.py` has the other references, and the nested sampler."""
    assert models.disagreements(eh.sample(models.benchmark_model(name), seed=1, **QUIET), name) == []
