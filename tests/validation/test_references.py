"""Real pulsars against independent reference answers, and one route against another."""

import functools

import numpy as np
import pytest
from enterprise.signals import gp_priors
from enterprise.signals.parameter import Uniform
from enterprise_extensions import chromatic
from scipy import stats

import enterprise_hier as eh
from benchmarks import models
from benchmarks.models import BOUNDS, benchmark_model, disagreements

from ..cases import QUIET, assert_agree

pytestmark = [pytest.mark.validation, pytest.mark.shared]
MU = "red_noise_log10_A_mu"


@functools.cache
def pooled(name, seed=1, ess=1000):
    return eh.sample(benchmark_model(name), sampler="pooled", ess=ess, seed=seed, **QUIET)


def ample():
    """`array-curn` with draws to spare for weights."""
    return pooled("array-curn", ess=3500)


@pytest.mark.parametrize("name", models.REFERENCES)
def test_pools_agree_for_three_seeds(name, tmp_path):
    for seed in (1, 2, 3):
        result = pooled(name, seed)
        print(name, result, result.diagnostics.get("log_bayes_factor", ""))
        assert disagreements(result, name) == []
        assert name != "array-hd" or abs(result.diagnostics["log_bayes_factor"] - 3.20) < 0.15
    result.save(tmp_path / "result.nc")
    print("MB:", (tmp_path / "result.nc").stat().st_size / 1e6)
    assert (tmp_path / "result.nc").stat().st_size < 50e6


@pytest.mark.parametrize(
    ("name", "sampler"), [("single", "nested"), ("single-uniform", "nested"), ("three-curn", "pooled")]
)
def test_the_scatter_over_ten_seeds_is_what_the_errors_predict(name, sampler):
    model = benchmark_model(name)
    results = [eh.sample(model, sampler=sampler, seed=seed, **QUIET) for seed in range(10)]
    assert [disagreements(result, name) for result in results] == [[]] * 10
    scatter, stated = (
        np.std([r.log_evidence for r in results], ddof=1),
        np.mean([r.log_evidence_error**2 for r in results]) ** 0.5,
    )
    ratios = [
        np.var([r.samples[n].mean() for r in results], ddof=1) / np.mean([r.samples[n].var() / r.ess for r in results])
        for n in model.names
    ]
    print(
        name,
        f"ln Z scatter {scatter:.4f}, stated {stated:.4f}; "
        f"variance of means over predicted: median {np.median(ratios):.2f}, most {max(ratios):.2f}",
    )
    assert stats.chi2.ppf(0.002, 9) < 9 * (scatter / stated) ** 2 < stats.chi2.ppf(0.998, 9)
    assert 9 * max(ratios) < stats.chi2.ppf(0.999, 9)


@pytest.mark.parametrize(
    ("name", "projection"),
    [
        *((n, p) for n in ("single", "single-uniform") for p in ("centred", "uncentred", "nonlinear")),
        ("three-curn", "centred"),
    ],
)
def test_decorrelated_models_agree(name, projection):
    model = eh.decorrelate(benchmark_model(name), projection=projection, seed=1)
    result = eh.sample(model, seed=1, **QUIET)
    print(name, projection, model.fidelity, result)
    assert disagreements(result, name) == []
    if name != "single":
        return
    shift = eh.sample(model.uncorrected(), seed=1, **QUIET).log_evidence - models.reference(name)["log_evidence"]
    print(f"uncorrected ln Z is off by {shift:.3f}")
    assert abs(shift) < 0.05
    assert model.fidelity.efficiency > 0.5
    for signal in ("red_noise", "dm_gp"):
        before, after = (
            np.corrcoef(*(r.samples[n] for n in r.select(f"J*_{signal}_*")))[0, 1] for r in (pooled(name), result)
        )
        assert abs(before - after) < 4 * (1 - before**2) * np.sqrt(1 / result.ess + 1 / pooled(name).ess) + 0.01


@pytest.mark.parametrize("case", ["free spectrum", "different signals", "uniform populations", "30 frequencies"])
def test_pools_agree_with_nested_on_three_pulsars(case):
    psrs = [models.pulsar(name) for name in models.THREE]
    tspan = models.span(psrs)
    spectrum = (
        gp_priors.free_spectrum(log10_rho=Uniform(-9, -4, size=9)("gw_log10_rho")) if case == "free spectrum" else None
    )
    own = [models.signals(tspan)] * 3
    if case == "different signals":
        own = [
            models.signals(tspan, 0, 60),
            models.signals(tspan, 12, 0),
            models.signals(tspan, 20, 30) + chromatic.dm_exponential_dip(57000, 57050),
        ]
    common = models.common("curn", tspan, 30 if case == "30 frequencies" else 9, spectrum)
    populations = models.populations("single-uniform" if case == "uniform populations" else "array")
    model = eh.Model(models.assemble(psrs, [signals + common for signals in own]), populations)
    results = [eh.sample(model, sampler=sampler, seed=1, **QUIET) for sampler in ("pooled", "nested")]
    print(case, *results)
    assert_agree(*results)


@pytest.mark.parametrize(("old", "new"), [("single", "single-uniform"), ("array-curn", "array-hd")])
def test_reweighting_reaches_another_reference(old, new):
    result = eh.reweight(ample() if old == "array-curn" else pooled(old), benchmark_model(new), **QUIET)
    print(new, result, result.diagnostics["reweighting"], result.diagnostics["seconds"])
    assert disagreements(result, new) == []
    assert result.diagnostics["reweighting"].startswith("weights" if new == "array-hd" else "pools")


@pytest.mark.parametrize("populations", [models.bivariate_populations, dict])
def test_reweighting_the_array_to_other_populations_agrees_with_a_fresh_run(populations):
    model = benchmark_model("array-curn").with_populations(populations())
    results = eh.reweight(ample(), model, ess=1000, **QUIET), eh.sample(model, seed=9, **QUIET)
    print(populations.__name__, *results, [r.diagnostics["seconds"] for r in results])
    assert_agree(*results)
    assert len(results[0].diagnostics["reused_pools"]) >= 20


def test_the_array_is_reweighted_to_a_hyperprior_without_bounds():
    population = eh.NormalPopulation(stats.norm(-14, 0.5), Uniform(0.1, 3), BOUNDS["log10_A"])
    model = benchmark_model("array-curn").with_populations(
        models.populations("array") | {"*_red_noise_log10_A": population}
    )
    results = eh.reweight(ample(), model, **QUIET), eh.sample(model, seed=9, **QUIET)
    print(*results, [r.diagnostics["seconds"] for r in results])
    assert results[0].diagnostics["reweighting"] == "weights"
    assert_agree(*results)


def test_the_arrays_predicted_sensitivity_matches_fresh_runs():
    result, model = ample(), benchmark_model("array-curn")
    found = eh.sensitivity(result)
    assert MU in found.flags
    changes = {(c.kind, c.setting > 0): c for c in found.changes if c.hyperparameter == MU}
    # exp(-(2q - 1)) on [-18, -10] is a truncated exponential of scale 4.
    hyperpriors = {
        ("tilt", False): stats.truncexpon(2, -18, 4),
        ("lower bound", False): Uniform(changes["lower bound", False].setting, -10),
    }
    for key, hyperprior in hyperpriors.items():
        population = eh.NormalPopulation(hyperprior, Uniform(0.1, 3), BOUNDS["log10_A"])
        changed = model.with_populations(models.populations("array") | {"*_red_noise_log10_A": population})
        fresh, reweighted = eh.sample(changed, seed=5, **QUIET), eh.reweight(result, changed, **QUIET)
        shifts = eh.compare([result, fresh]).shifts["2"]
        gap = max(abs(shifts[name] - changes[key].shifts[name]) for name in result.shared_names)
        print(
            key,
            f"predicted {changes[key].shifts[MU]:.3f}, fresh {shifts[MU]:.3f}, largest gap {gap:.3f}",
            reweighted.diagnostics["seconds"],
            fresh.diagnostics["seconds"],
        )
        assert gap < 0.1
        assert reweighted.diagnostics["reweighting"] == "weights"
        assert_agree(fresh, reweighted)


def test_a_loud_background_is_recovered():
    model, truth = models.simulated_array(25, "hd", log10_amplitude=-13.3, seed=1)
    result = eh.sample(model, seed=1, **QUIET)
    misses = [abs(result.samples[name].mean() - value) / result.samples[name].std() for name, value in truth.items()]
    print(
        result,
        {
            key: result.diagnostics[key]
            for key in ("log_bayes_factor", "reweighting_efficiency", "bridging_steps", "seconds")
        },
        max(misses),
    )
    assert result.diagnostics["log_bayes_factor"] > 15
    assert max(misses) < 3
