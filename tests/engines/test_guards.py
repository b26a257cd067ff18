"""Each limit, refusal and count of the engines, on input built to set it off."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from enterprise.signals import gp_priors, parameter, utils
from enterprise.signals.parameter import Constant, Uniform
from enterprise_extensions import blocks

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.engines import outcome, registry
from enterprise_hier.engines.engine import Engine
from enterprise_hier.engines.nested.engine import require_no_lost_mode
from enterprise_hier.engines.pooled import tuning
from enterprise_hier.engines.pooled.design import Design, enlarged, picks_needed
from enterprise_hier.engines.pooled.integrand import PooledIntegrand
from enterprise_hier.engines.pooled.pool_error import pool_error
from enterprise_hier.engines.pooled.tasks import ProbeSums
from enterprise_hier.execution.remote import RemoteLikelihood
from enterprise_hier.importance.estimates import assess
from enterprise_hier.likelihood.common import PulsarCommon

from .. import cases
from ..cases import QUIET

BRIEF = {"sampler": eh.Pooled(4, 512), "ess": 100, "seed": 1, **QUIET}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: eh.Pooled(4, 10**10), "batch_size"),
        (lambda: eh.Pooled(10**9), "batches"),
        (lambda: eh.Pooled(3), "batches"),
        (lambda: eh.Pooled(4.5), "whole number"),
        (lambda: eh.Nested(nlive=10**8), "nlive"),
        (lambda: eh.Nested(max_levels=0), "max_levels"),
        (lambda: eh.sample(cases.one_pulsar(), sampler=eh.Pooled(10_000, 2**20)), "values, and the limit"),
        (lambda: eh.sample(cases.one_pulsar(), workers=10**6), "workers"),
        (lambda: eh.sample(cases.one_pulsar(), workers="all"), "workers"),
        (lambda: eh.sample(cases.one_pulsar().source.pta), "Wrap a PTA"),
        (lambda: eh.sample(eh.Model(spectrum_pta(30)), ess=1e6), "would not fit in memory"),
        (lambda: eh.sample(eh.Model(spectrum_pta(161))), "161 parameters of its own"),
        (lambda: eh.sample(eh.Model(spectrum_pta(81, "shared_rho"))), "81 hyperparameters and common"),
        (lambda: eh.simulate(cases.one_pulsar().detached()), "detached"),
        (lambda: cases.one_pulsar().log_likelihood([np.nan, -14]), "not finite"),
    ],
)
def test_what_is_beyond_a_limit_is_refused_at_once(make, message):
    with pytest.raises(eh.InputError, match=message):
        make()


def spectrum_pta(size, name=None):
    prior = Uniform(-9, -5, size=size)
    spectrum = gp_priors.free_spectrum(log10_rho=prior(name) if name else prior)
    return models.assemble(
        cases.array_pulsars()[: 2 if name else 1], models.signals(3e8, size, 0, spectra=(spectrum, 0))
    )


def test_a_prior_that_ties_pulsars_together_keeps_pools_out():
    psrs = cases.array_pulsars()[:2]
    first = Uniform(-16, -12)(f"{psrs[0].name}_red_noise_log10_A")
    spectra = [utils.powerlaw(log10_A=each, gamma=3.0) for each in (first, parameter.Normal(first, 1))]
    pta = models.assemble(psrs, [models.signals(3e8, 3, 0, spectra=(spectrum, None)) for spectrum in spectra])
    with pytest.raises(eh.InputError, match="Pools cannot serve.*Use 'nested'"):
        eh.sample(eh.Model(pta), sampler="pooled")


@dataclass(frozen=True)
class FromThePrior(Engine):
    """All that a new engine has to be."""

    draws: int = 20_000

    name, merit = "prior", "it is simple"

    def obstacle(self, prior, likelihood):
        return None

    def run(self, job):
        x = job.prior.sampled_as.sample(self.draws, job.rng)
        return assess(x, job.likelihood(x[:, -len(job.likelihood.names) :]))


def test_an_engine_in_the_list_is_found_by_name_and_takes_over_from_one_that_refuses(monkeypatch):
    monkeypatch.setattr(registry, "ENGINES", (eh.Pooled, FromThePrior))
    cases.assert_matches(eh.sample(cases.one_pulsar(), sampler="prior", seed=1, **QUIET), cases.one_pulsar_truth())
    monkeypatch.setattr(tuning, "MAX_RECHECKS", 1)
    monkeypatch.setattr(PooledIntegrand, "checked", lambda self, probes, rng: (self, {"J0000+0000": 0.5}))
    facts = eh.sample(cases.one_pulsar(), seed=1, **QUIET).diagnostics
    assert facts["sampler"] == "prior"
    assert "pools of J0000+0000 still missed 50%" in facts["sampler_reason"]


def test_a_final_draw_below_i_nessais_evidence_is_refused():
    own = assess(np.arange(1000.0)[:, None], np.zeros(1000))
    require_no_lost_mode(own, replace(own, log_evidence=-0.1))
    require_no_lost_mode(replace(own, ess=20), replace(own, log_evidence=-1))
    with pytest.raises(eh.SamplingError, match="has missed a mode"):
        require_no_lost_mode(own, replace(own, log_evidence=-1))


def test_picks_follow_their_variance_within_limits():
    assert [picks_needed(32, variance, 1.0) for variance in (5, 2, 0.5, 0.1)] == [128, 64, 32, 16]
    assert (picks_needed(8, 0, 1.0), picks_needed(128, 9, 1.0)) == tuning.PICKS_RANGE


def test_the_noisiest_pools_for_their_size_are_doubled_and_no_more_than_needed():
    def sizes(counts, variances):
        designs = [Design(None, count, 1, 16, None, None) for count in counts]
        return [design.slow_count for design in enlarged(designs, np.array(variances))]

    assert sizes([256, 256], [1.0, 0.05]) == [1024, 256]
    assert sizes([256, 4096], [0.25, 0.25]) == [1024, 4096]
    assert sizes([256, 1, tuning.MAX_SLOW_COUNT], [99.0, 99, 99]) == [2048, 1, tuning.MAX_SLOW_COUNT]


def test_the_pools_error_is_that_of_the_noise_put_in():
    rng, probes = np.random.default_rng(0), np.zeros((50, 1))
    sums = {
        name: [ProbeSums(np.full(50, sd * rng.standard_normal()), np.empty((50, 0))) for _ in range(2000)]
        for name, sd in (("quiet", 0.03), ("noisy", 0.1))
    }
    error = pool_error(sums, [np.empty(0, dtype=int)] * 2, np.array([0]), probes)
    assert error.limiting_pulsars == ["noisy", "quiet"]
    assert (error.of_log_likelihood, 2000 * error.of_log_evidence) == pytest.approx((0.0109, 0.0109), rel=0.1)


def test_factorisations_that_fail_in_the_common_stage_are_counted(array_result, monkeypatch):
    stock = PulsarCommon.log_likelihood

    def failing_when_loud(self, remainders, rows, values, value_rows, device="cpu"):
        loud = values.variances[value_rows, 0] > 1e-11
        return np.where(loud, -np.inf, stock(self, remainders, rows, values, value_rows, device))

    monkeypatch.setattr(PulsarCommon, "log_likelihood", failing_when_loud)
    result = eh.sample(cases.small_array(), **BRIEF)
    assert result.diagnostics["failed_factorisations"] > array_result.diagnostics["failed_factorisations"] == 0
    assert "could not be factorised" in result.summary()


def test_the_excluded_share_of_a_prior_is_reported_and_is_no_failure():
    psrs = cases.array_pulsars()[:2]
    shared = {"Tspan": 3e8, "components": 2, "gamma_val": 3, "logmin": -16, "logmax": -13}
    own = blocks.common_red_noise_block(name="crn", **shared)
    between = blocks.common_red_noise_block(orf="zero_diag_hd", **shared)
    model = eh.Model(models.assemble(psrs, models.signals(3e8, 0, 0) + own + between))
    result = eh.sample(model, sampler=FromThePrior(100), seed=1, **QUIET)
    # The covariance is [[a², Γb²], [Γb², a²]], so log10 b may exceed log10 a by this much.
    margin = -np.log10(abs(utils.hd_orf(psrs[0].pos, psrs[1].pos))) / 2
    assert result.diagnostics["excluded_prior_share"] == pytest.approx((1 - margin / 3) ** 2 / 2, abs=0.035)
    assert "not renormalised" in result.summary()
    x = np.array([[-16.0, -13], [-13, -16]])
    assert model.likelihood.impossible(x).tolist() == [True, False]
    assert RemoteLikelihood(model.likelihood, None, "cpu").failures(x, np.full(2, -np.inf)) == 1


def test_a_table_that_fails_does_not_cost_the_posterior(monkeypatch):
    monkeypatch.setattr(outcome, "population_bands", lambda *_: 1 / 0)
    result = eh.sample(cases.one_pulsar(), **BRIEF)
    cases.assert_matches(result, cases.one_pulsar_truth())
    assert "ZeroDivisionError" in result.summary()
    assert eh.sensitivity(result).changes


def test_a_pulsar_with_many_parameters_is_split_into_small_tasks_with_the_same_answer(monkeypatch, tmp_path):
    monkeypatch.setattr(tuning, "MAX_LIGHT_PULSAR", 1)
    cases.assert_matches(eh.sample(cases.one_pulsar(), checkpoint=tmp_path, **BRIEF), cases.one_pulsar_truth())
    sizes = [len(np.load(file)["output.offset"]) for file in (tmp_path / "tasks").iterdir()]
    assert max(sizes) == tuning.POINTS_PER_TASK


@pytest.mark.parametrize("populations", [None, {cases.AMPLITUDE: cases.amplitude_population()}])
def test_a_large_array_whose_correlated_process_has_no_parameters_is_audited(populations, monkeypatch):
    monkeypatch.setattr("enterprise_hier.engines.joint.tuning.MAX_FULL_AUDIT", 1)
    psrs, fixed = cases.array_pulsars()[:2], utils.powerlaw(log10_A=Constant(-14), gamma=3.0)
    spectrum = utils.powerlaw(log10_A=Uniform(*cases.AMPLITUDES), gamma=3.0)
    signals = models.signals(3e8, 4, 0, spectra=(spectrum, None)) + models.common("hd", 3e8, 2, fixed)
    model = eh.Model(models.assemble(psrs, signals), populations)
    cases.assert_agree(eh.sample(model, **BRIEF), eh.sample(model, sampler=FromThePrior(), seed=1, **QUIET))
