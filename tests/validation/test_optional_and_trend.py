"""`OptionalPopulation` and `Trend` in every route, and their calibration on simulated arrays."""

import itertools

import numpy as np
import pytest
from enterprise.signals.parameter import Normal, Uniform
from PTMCMCSampler.PTMCMCSampler import PTSampler
from scipy import stats

import enterprise_hier as eh

from .. import cases
from ..populations.test_own_populations import Sloped
from ..priors import test_optional_in_models as optional
from ..priors import test_own_populations_in_models as own

pytestmark = pytest.mark.validation
NESTED, POOLED = eh.Nested(nlive=300, max_levels=4), eh.Pooled(4, 512)
SIMULATIONS, PULSARS = 60, 6


def test_the_nested_engine_gives_the_sum_over_models():
    optional.assert_is_the_sum(eh.sample(optional.model(), sampler=NESTED, seed=1, **cases.QUIET))


def test_a_chain_gives_the_sum_over_models(tmp_path):
    pta = optional.model().as_pta()
    count = len(pta.param_names)
    sampler = PTSampler(
        count,
        pta.get_lnlikelihood,
        pta.get_lnprior,
        0.01 * np.eye(count),
        pta.groups,
        outDir=str(tmp_path),
        verbose=False,
        seed=1,
    )
    (tmp_path / "pars.txt").write_text("\n".join(pta.param_names))
    pta.add_jumps(sampler).sample(pta.initial_sample(1), 50_000, burn=2000, thin=5)
    chain = eh.Result.load_chain(tmp_path)
    (_, moments), presence = optional.sum_over_models()
    print(chain.ess, chain.presence, presence)
    assert chain.ess > 60
    optional.assert_presence(chain, {name: presence[name] for name in presence if presence[name] < 0.99})
    for name, (mean, sd) in moments.items():
        assert abs(chain.samples[name].mean() - mean) < 4 * sd / np.sqrt(chain.ess), name


def test_correlations_with_optional_processes():
    """Each of the eight models is a PTA of its own, whose evidence is a sum over a grid."""
    psrs, share = optional.pulsars(), 0.4
    population = eh.OptionalPopulation(eh.UniformPopulation(*optional.BOUNDS), share)
    model = eh.Model(cases.red_pta(psrs, background="hd"), {cases.AMPLITUDE: population})
    result = eh.sample(model, seed=1, **cases.QUIET)
    evidences = {}
    for has in itertools.product((False, True), repeat=len(psrs)):
        one = eh.Model(optional.pta_with(psrs, has, "hd"))
        grids = [cases.midpoints(*optional.BOUNDS, 10)] * sum(has) + [optional.BACKGROUNDS]
        log_l = one.log_likelihood(np.stack(np.meshgrid(*grids), axis=-1))
        evidences[has] = np.exp(log_l - result.log_evidence).mean() * np.where(has, share, 1 - share).prod()
    total = sum(evidences.values())
    print(np.log(total), result.log_evidence_error)
    assert abs(np.log(total)) < 4 * result.log_evidence_error + 0.01
    names = [f"{psr.name}_red_noise_log10_A" for psr in psrs]
    optional.assert_presence(
        result, {n: sum(z for has, z in evidences.items() if has[p]) / total for p, n in enumerate(names)}
    )


@pytest.mark.parametrize("as_pair", [False, True])
def test_pulsars_without_the_process_teach_nothing_of_its_index(as_pair):
    """Any process within the bounds would be seen in these pulsars, and least well if it were steep."""
    psrs = [cases.pulsar(seed, -20) for seed in range(4)]
    if as_pair:
        pair = eh.BivariateNormalPopulation((-11.5, Uniform(1, 6)), (0.3, 0.5), 0.0, ((-12, -11), (0, 7)))
        populations = {(cases.AMPLITUDE, "*_gamma"): eh.OptionalPopulation(pair, 0.5)}
    else:
        loud = eh.OptionalPopulation(eh.UniformPopulation(-12, -11), 0.5)
        populations = {cases.AMPLITUDE: loud, "*_gamma": eh.NormalPopulation(Uniform(1, 6), 0.5, (0, 7))}
    model = eh.Model(cases.red_pta(psrs, gamma=Uniform(0, 7)), populations)
    result = eh.sample(model, ess=2000, seed=1, **cases.QUIET)
    assert max(result.presence.values()) < 0.01
    none = cases.enterprise_likelihood(optional.pta_with(psrs, [False] * 4, None), [])
    cases.assert_matches(result, (none + 4 * np.log(0.5), {result.shared_names[0]: (3.5, 5 / np.sqrt(12))}))


@pytest.mark.parametrize("kind", ["trend", "own"])
def test_a_value_for_each_pulsar_through_flows(kind, tmp_path):
    model = own.trend_model()
    if kind == "own":
        model = model.with_populations({cases.AMPLITUDE: Sloped(Uniform(-15, -13), Uniform(-1, 1), own.VALUES)})
    log_evidence, moments = own.trend_truth()
    eh.decorrelate(model, recipe=eh.Recipe.tuned(draws=10_000, steps=100), seed=1).save_flows(tmp_path / "flows.npz")
    decorrelated = eh.DecorrelatedModel.load(tmp_path / "flows.npz", model)
    assert decorrelated.fidelity.kl < 0.1
    result = eh.sample(decorrelated, sampler=NESTED, seed=1, **cases.QUIET)
    cases.assert_matches(result, (log_evidence, dict(zip(model.names[1:2], moments.values(), strict=True))))
    assert "tables_failure" not in result.diagnostics


def simulated_array(count):
    psrs = [cases.pulsar(seed) for seed in range(count)]
    values = dict(zip((psr.name for psr in psrs), np.linspace(-1, 1, count), strict=True))
    normal = eh.NormalPopulation(eh.Trend(Normal(-13.2, 0.2), Normal(0, 0.5), values), 0.3, (-15, -11.5))
    return eh.Model(cases.red_pta(psrs), {cases.AMPLITUDE: eh.OptionalPopulation(normal, Uniform(0, 1))})


def test_presence_and_slope_are_calibrated():
    model = simulated_array(PULSARS)
    stated, there, ranks = [], [], []
    for seed in range(SIMULATIONS):
        simulated, truth = eh.simulate(model, seed=seed)
        result = eh.sample(simulated, sampler=POOLED, ess=200, seed=seed, **cases.QUIET)
        stated += result.presence.values()
        there += [truth[name] > -40 for name in result.presence]
        ranks.append([(result.samples[name] < truth[name]).mean() for name in model.names[:3]])
    stated, there = np.array(stated), np.array(there)
    for low, high in itertools.pairwise([0, 0.05, 0.2, 0.5, 0.95, 1.01]):
        inside = (stated >= low) & (stated < high)
        expected, variance = stated[inside].sum(), (stated * (1 - stated))[inside].sum()
        print(f"stated {low} to {high}: {inside.sum()} cases, {there[inside].sum()} present, {expected:.1f} expected")
        assert abs(there[inside].sum() - expected) < 3 * np.sqrt(variance) + 1
    # Stating the prior's 1/2 everywhere would be calibrated too, and score 1/4.
    print(f"Brier score {np.mean((stated - there) ** 2):.3f}")
    assert np.mean((stated - there) ** 2) < 0.15
    p_values = {
        name: stats.kstest(u, "uniform").pvalue for name, u in zip(model.names, np.transpose(ranks), strict=False)
    }
    print(p_values)
    assert min(p_values.values()) > 0.01 / 3


def test_an_injected_slope_is_recovered():
    truth = {"red_noise_log10_A_mu": -13.0, "red_noise_log10_A_mu_slope": 0.6, "red_noise_log10_A_share": 0.7}
    simulated, _ = eh.simulate(simulated_array(40), truth=truth, seed=1)
    result = eh.sample(simulated, seed=1, **cases.QUIET)
    for name, value in truth.items():
        draws = result.samples[name]
        print(f"{name}: {draws.mean():.2f} ± {draws.std():.2f}, injected {value}")
        assert abs(draws.mean() - value) < 3 * draws.std()
    assert result.samples["red_noise_log10_A_mu_slope"].std() < 0.2
