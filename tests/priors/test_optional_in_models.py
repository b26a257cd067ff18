"""`OptionalPopulation` against the sum over all 2^N models, built in Enterprise with and without red noise."""

import functools
import itertools
from collections import Counter

import numpy as np
import pytest
from enterprise.signals import parameter, utils
from enterprise.signals.parameter import Uniform
from enterprise.signals.signal_base import PTA
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, span

from .. import cases

# Red noise at the lower bound is far from silent in these pulsars, so a quiet process cannot pass for none.
BOUNDS, WIDTH = (-13.6, -12.6), 0.4
AMPLITUDES, BACKGROUNDS = cases.midpoints(*BOUNDS, 20), cases.midpoints(*cases.AMPLITUDES, 32)
MEANS, SHARES = cases.midpoints(-14, -12.5, 30), cases.midpoints(0, 1, 200)


def pulsars():
    return [cases.pulsar(0, -13.75), *cases.array_pulsars()[1:]]


def population(share=None, bounds=BOUNDS):
    return eh.OptionalPopulation(eh.NormalPopulation(Uniform(-14, -12.5), WIDTH, bounds), share or Uniform(0, 1))


@functools.cache
def model():
    return eh.Model(cases.red_pta(pulsars(), background="curn"), {cases.AMPLITUDE: population()})


@functools.cache
def result():
    return eh.sample(model(), sampler=eh.Pooled(4, 1024), ess=1000, seed=1, **cases.QUIET)


def pta_with(psrs, has_red_noise, background):
    """One of the 2^N models. Its bases have the span of `pulsars()`."""
    whole, wide = span(pulsars()), Uniform(-20, -10)
    shared = background and common(background, whole, 3, utils.powerlaw(log10_A=wide("gw_log10_A"), gamma=3.0))
    own = [
        signals(whole, red=6 * has, dm=0, spectra=(utils.powerlaw(log10_A=wide, gamma=3.0), None))
        for has in has_red_noise
    ]
    pta = PTA([(each + shared if shared else each)(psr) for each, psr in zip(own, psrs, strict=True)])
    pta.set_default_params({key: value for psr in psrs for key, value in psr.noisedict.items()})
    return pta


def one_pulsar(psr, red):
    return pta_with([psr], [red], "curn")


@functools.cache
def log_likelihoods(psr):
    """Enterprise's: without red noise, shape (BACKGROUNDS,), and with it, shape (AMPLITUDES, BACKGROUNDS)."""
    without, with_red = one_pulsar(psr, False), one_pulsar(psr, True)
    assert without.param_names == ["gw_log10_A"]
    return (
        np.array([cases.enterprise_likelihood(without, [gw]) for gw in BACKGROUNDS]),
        np.array([[cases.enterprise_likelihood(with_red, [a, gw]) for gw in BACKGROUNDS] for a in AMPLITUDES]),
    )


def sum_over_models(share_density=1.0):
    density = stats.norm.pdf(AMPLITUDES, MEANS[:, None], WIDTH)
    density /= density.sum(axis=1, keepdims=True)
    tables = [log_likelihoods(psr) for psr in pulsars()]
    # Each pulsar's evidence without and with the process, shape (MEANS, BACKGROUNDS).
    sides = [(np.exp(off - on.max()) + 0 * MEANS[:, None], density @ np.exp(on - on.max())) for off, on in tables]
    models = {}
    for has in itertools.product((0, 1), repeat=len(tables)):
        chance = SHARES ** sum(has) * (1 - SHARES) ** (len(has) - sum(has)) * share_density
        models[has] = chance[:, None, None] * np.prod([side[k] for side, k in zip(sides, has, strict=True)], axis=0)
    joint = sum(models.values())
    marginals = {
        "red_noise_log10_A_share": cases._moments(SHARES, joint.sum(axis=(1, 2))),
        "red_noise_log10_A_mu": cases._moments(MEANS, joint.sum(axis=(0, 2))),
        "gw_log10_A": cases._moments(BACKGROUNDS, joint.sum(axis=(0, 1))),
    }
    presence = {
        f"{psr.name}_red_noise_log10_A": sum(term.sum() for has, term in models.items() if has[p]) / joint.sum()
        for p, psr in enumerate(pulsars())
    }
    return (np.log(joint.mean()) + sum(on.max() for _, on in tables), marginals), presence


def assert_is_the_sum(found, share_density=1.0):
    truth, presence = sum_over_models(share_density)
    cases.assert_matches(found, truth)
    assert_presence(found, presence)


def assert_presence(found, presence):
    assert found.presence.keys() == presence.keys()
    for name, chance in presence.items():
        assert abs(found.presence[name] - chance) < 4 * np.sqrt(chance * (1 - chance) / found.ess) + 0.003, name


def test_the_pooled_engine_gives_the_sum_over_models():
    assert sum(0.1 < chance < 0.9 for chance in sum_over_models()[1].values()) >= 1
    assert_is_the_sum(result())


def test_another_hyperprior_of_the_share_takes_only_weights():
    other = model().with_populations({cases.AMPLITUDE: population(stats.beta(1, 2))})
    reweighted = eh.reweight(result(), other, **cases.QUIET)
    assert reweighted.diagnostics["reweighting"] == "weights"
    assert_is_the_sum(reweighted, stats.beta(1, 2).pdf(SHARES))


def test_pools_never_serve_where_they_have_not_been():
    single = eh.Model(cases.red_pta(pulsars()[1:2]), {cases.AMPLITUDE: population()})
    always = single.with_populations({cases.AMPLITUDE: population().population})
    in_the_gap = single.with_populations({cases.AMPLITUDE: eh.UniformPopulation(-17, -13)})
    results = {
        each: eh.sample(each, sampler=eh.Pooled(4, 512), ess=200, seed=1, **cases.QUIET) for each in (single, always)
    }
    for old, new in ((single, in_the_gap), (always, single)):
        assert not eh.reweight(results[old], new, ess=200, **cases.QUIET).diagnostics["reused_pools"]


def test_an_absent_process_is_none_in_enterprise_and_in_simulations():
    psr = pulsars()[0]
    absent = cases.enterprise_likelihood(one_pulsar(psr, True), [eh.OptionalPopulation.ABSENT, BACKGROUNDS[3]])
    assert absent == pytest.approx(log_likelihoods(psr)[0][3], abs=1e-8)
    for share in (0.0, 1.0):
        truth = eh.simulate(model(), truth={"red_noise_log10_A_share": share}, seed=1).truth
        assert [truth[name] > -40 for name in result().presence] == [bool(share)] * 3


def test_the_jumps_keep_the_prior_and_switch_processes():
    """With fixed hyperparameters there is no family, and a chain must still cross the gap."""
    optional = eh.OptionalPopulation(eh.UniformPopulation(*BOUNDS), 0.3)
    pta, rng = model().with_populations({cases.AMPLITUDE: optional}).as_pta(), np.random.default_rng(0)
    ((jump, _),) = pta.jumps(rng)
    x, present = pta.initial_sample(1), []
    for _ in range(1500):
        x = jump(x, 0, 1.0)[0]
        present.append(x[:3] > -40)
    assert np.mean(present) == pytest.approx(0.3, abs=0.06)


def test_independent_draws_of_the_parameters_start_a_chain_on_either_side():
    declared = cases.red_pta(pulsars(), eh.PopulationParameter(population(), "red_noise_log10_A"))
    for pta in (model().as_pta(), declared):
        starts = [{p.name: p.sample() for p in pta.params} for _ in range(40)]
        assert all(np.isfinite(pta.get_lnprior(start)) for start in starts)
        assert len(Counter(start[min(result().presence)] > -40 for start in starts)) == 2


def test_what_a_result_says_of_optional_processes(tmp_path):
    found = result()
    rare, _, sure = sorted(found.presence, key=found.presence.get)
    medians = found.noise_dictionary()
    assert medians[rare] == eh.OptionalPopulation.ABSENT
    assert BOUNDS[0] < medians[sure] == found.interval(sure)[1]
    for name in found.presence:
        assert not found.interval(name)[0] < BOUNDS[0]
    assert not any(name in found.presence for name in found.diagnostics["modes"])
    for text in (found.summary({rare: -40.2}), *map(found.table, ("latex", "markdown"))):
        assert f"{found.presence[rare]:.2f}" in text
        assert "-40" not in text
        assert "nan" not in text
    assert found.table("csv", sure).split()[1].endswith(f",{found.presence[sure]}")
    assert "red_noise_log10_A_share" in eh.sensitivity(found).hyperparameters

    found.save(tmp_path / "result.nc")
    assert eh.Result.load(tmp_path / "result.nc").presence == found.presence
    assert eh.Result(found.samples, 0.0, 0.0, 1000.0).presence[rare] == pytest.approx(found.presence[rare])
    (panel,) = eh.plot_populations(found).axes
    corner = found.plot_corner([rare])
    assert min(panel.get_xlim()[0], corner.axes[0].get_xlim()[0]) > -15
    assert "absent" in corner.axes[0].get_xlabel()


def test_presence_allows_for_a_population_that_reaches_the_absent_range():
    """Where no amplitude is heard, the posterior is the prior, though most present processes lie below -40."""
    silent = {cases.AMPLITUDE: eh.OptionalPopulation(eh.UniformPopulation(-44, -39), 0.7)}
    found = eh.sample(eh.Model(cases.red_pta(pulsars()[:1]), silent), sampler="pooled", seed=1, **cases.QUIET)
    assert_presence(found, dict.fromkeys(found.presence, 0.7))


def test_only_an_amplitude_can_be_optional():
    optional = eh.OptionalPopulation(eh.UniformPopulation(1, 5), 0.5)
    with pytest.raises(eh.InputError, match="gamma is none by its name"):
        eh.Model(cases.red_pta(pulsars()[:1], gamma=Uniform(0, 7)), {"*_gamma": optional})

    @parameter.function
    def natural(f, log_A=-30):
        return utils.powerlaw(f, log_A / np.log(10), 3.0)

    own = signals(span(pulsars()), red=6, dm=0, spectra=(natural(log_A=Uniform(-35, -28)), None))
    with pytest.raises(eh.InputError, match="does not switch its signal off"):
        eh.Model(assemble(pulsars()[:1], own), {"*_log_A": eh.OptionalPopulation(eh.UniformPopulation(-35, -28), 0.5)})


def test_flows_are_refused():
    with pytest.raises(eh.InputError, match="may be absent, and a flow cannot"):
        eh.decorrelate(model())
