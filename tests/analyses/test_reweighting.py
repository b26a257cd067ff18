import dataclasses

import numpy as np
import pytest
from enterprise.signals.parameter import Normal, Uniform
from hypothesis import given
from hypothesis import strategies as st

import enterprise_hier as eh
from enterprise_hier.engines.kept_pools import pool_tables
from enterprise_hier.engines.pooled.pulsar_integral import PulsarIntegral

from .. import cases
from ..cases import AMPLITUDE, QUIET, assert_matches, with_mu


def test_a_new_hyperprior_is_reweighted_from_a_saved_result(array_result, tmp_path):
    array_result.save(tmp_path / "r.nc")
    new = eh.reweight(eh.Result.load(tmp_path / "r.nc"), with_mu(Normal(-13.6, 0.6)), **QUIET)
    assert new.diagnostics["reweighting"] == "weights"
    assert_matches(new, cases.array_truth(cases.small_array(), mu_mean=-13.6))


def test_an_added_correlation_is_reweighted(array_result):
    new = eh.reweight(array_result, cases.small_array("hd"), **QUIET)
    assert new.diagnostics["reweighting"] == "weights"
    assert_matches(new, cases.array_truth(cases.small_array("hd")))


def test_an_unbounded_hyperprior_is_reweighted_unless_the_posterior_reaches_the_old_bound():
    new = eh.reweight(eh.sample(with_mu(Uniform(-18, -10)), seed=1, **QUIET), cases.small_array(), **QUIET)
    assert new.diagnostics["reweighting"] == "weights"
    assert_matches(new, cases.array_truth(cases.small_array()))
    # This prior has 0.08% of its mass beyond -16, but the data pull the posterior there.
    pressed = eh.sample(with_mu(Uniform(-20, -16)), seed=1, **QUIET)
    model = with_mu(Normal(-17.9, 0.6))
    new = eh.reweight(pressed, model, ess=20, **QUIET)
    assert "reaches the old bound" in new.diagnostics["reweighting"]
    cases.assert_agree(new, eh.sample(model, seed=2, **QUIET))


@pytest.mark.parametrize(("old", "reason"), [(Uniform(-14.2, -13.8), "wider"), (Normal(-14, 0.05), "tail")])
def test_what_the_draws_do_not_cover_is_added(old, reason):
    new = eh.reweight(eh.sample(with_mu(old), seed=1, **QUIET), cases.small_array(), **QUIET)
    assert reason in new.diagnostics["reweighting"]
    assert_matches(new, cases.array_truth(cases.small_array()))


def test_a_correlation_is_taken_away_through_the_pools_that_weights_passed_on(array_result):
    new = eh.reweight(eh.reweight(array_result, cases.small_array("hd"), **QUIET), cases.small_array(), **QUIET)
    assert new.diagnostics["reweighting"].startswith("pools of 3 of 3 pulsars, because the likelihood has changed")
    assert_matches(new, cases.array_truth(cases.small_array()))


@pytest.mark.parametrize(
    "populations",
    [None, {AMPLITUDE: eh.UniformPopulation(Uniform(-16, -14), Uniform(-13, -12))}],
    ids=["none", "uniform"],
)
def test_other_populations_agree_with_a_fresh_run(array_result, populations):
    model = cases.small_array().with_populations(populations)
    new = eh.reweight(array_result, model, **QUIET)
    assert len(new.diagnostics["reused_pools"]) == 3
    cases.assert_agree(new, eh.sample(model, seed=7, **QUIET))


@pytest.mark.parametrize("sampler", ["pooled", eh.Nested(max_levels=3)], ids=["pooled", "nested"])
def test_without_a_common_process_saved_pools_serve_with_no_new_pool(sampler, tmp_path, monkeypatch):
    eh.sample(cases.one_pulsar().with_populations(None), sampler=sampler, seed=1, **QUIET).save(tmp_path / "r.nc")
    monkeypatch.setattr(PulsarIntegral, "draw", None)
    new = eh.reweight(eh.Result.load(tmp_path / "r.nc"), cases.one_pulsar(), **QUIET)
    assert new.diagnostics["reweighting"].startswith("pools of 1 of 1")
    assert_matches(new, cases.one_pulsar_truth())


def test_new_pools_join_the_kept_ones_for_a_larger_ess(one_result):
    fixed = eh.reweight(one_result, cases.one_pulsar().with_populations(None), **QUIET)
    new = eh.reweight(fixed, cases.one_pulsar(), ess=30_000, **QUIET)
    assert new.ess >= 30_000 and new.diagnostics["reused_pools"]
    assert_matches(new, cases.one_pulsar_truth())


def test_pools_that_never_reached_the_new_prior_are_not_used():
    # The data want an amplitude near -13.4, where the first run never looked.
    far = eh.NormalPopulation(Normal(-15.5, 0.01), 0.02, cases.AMPLITUDES)
    old = eh.sample(cases.one_pulsar().with_populations({AMPLITUDE: far}), seed=1, **QUIET)
    new = eh.reweight(old, cases.one_pulsar(), **QUIET)
    assert new.diagnostics["reweighting"].startswith("sampled again")
    assert_matches(new, cases.one_pulsar_truth())


def test_pools_with_hardly_a_point_under_the_new_prior_are_not_used(one_result):
    model = cases.one_pulsar().with_populations({AMPLITUDE: eh.NormalPopulation(-15.3, 0.002, cases.AMPLITUDES)})
    new = eh.reweight(one_result, model, **QUIET)
    assert new.diagnostics["reused_pools"] == []
    cases.assert_agree(new, eh.sample(model, seed=7, **QUIET))


def test_only_a_pulsar_whose_noise_changed_loses_its_pools():
    psrs = [cases.renamed(psr, psr.name) for psr in cases.array_pulsars()]
    old = eh.sample(eh.Model(cases.red_pta(psrs)), seed=1, **QUIET)
    psrs[0].noisedict = {key: 1.5 * value if "efac" in key else value for key, value in psrs[0].noisedict.items()}
    model = eh.Model(cases.red_pta(psrs), {AMPLITUDE: cases.amplitude_population()})
    new = eh.reweight(old, model, **QUIET)
    assert new.diagnostics["reused_pools"] == [psr.name for psr in psrs[1:]]
    cases.assert_agree(new, eh.sample(model, seed=7, **QUIET))


def test_pools_averaged_over_a_common_process_never_stand_for_a_model_without_it():
    # So quiet a background leaves ln L as it is, so only the terms' shapes tell the two models apart.
    silent = {"gw_log10_A": eh.UniformPopulation(-30, -29)}
    old = eh.sample(cases.small_array().with_populations(silent), seed=1, **QUIET)
    new = eh.reweight(old, eh.Model(cases.red_pta(cases.array_pulsars())), **QUIET)
    cases.assert_agree(new, old)


def test_a_result_without_pools_is_sampled_again(array_result):
    tables = {name: table for name, table in array_result.tables.items() if not name.startswith(("pool", "term"))}
    model = cases.small_array().with_populations(None)
    new = eh.reweight(dataclasses.replace(array_result, tables=tables), model, **QUIET)
    assert new.diagnostics["reweighting"].startswith("sampled again")


@given(st.integers(0, 2**32), st.lists(st.integers(50, 3000), min_size=1, max_size=4))
def test_pools_cut_to_fit_keep_their_sums(seed, sizes):
    rng, prior = np.random.default_rng(seed), cases.small_array().prior
    pools = {str(p): ([f"x{p}"], [np.column_stack([rng.random(n), np.zeros((n, 2))])]) for p, n in enumerate(sizes)}
    rows = pool_tables(pools, prior, prior.sample(4, rng), rng).pools
    for p, size in enumerate(sizes):
        assert np.nansum(np.exp(rows[f"0 {p} log value"])) == pytest.approx(size)
        assert np.isin(rows[f"0 x{p}"][np.isfinite(rows[f"0 x{p}"])], pools[str(p)][1][0][:, 0]).all()


def test_other_data_are_refused(array_result, one_result):
    with pytest.raises(eh.InputError, match="other residuals"):
        eh.reweight(array_result, eh.simulate(cases.small_array(), seed=0).model)
    with pytest.raises(eh.InputError, match="data differ"):
        eh.compare([array_result, one_result])
