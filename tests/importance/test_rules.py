"""When adaptation and the estimate stop, grow or refuse."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.execution.progress import Progress
from enterprise_hier.importance.adaptation import AdaptationGoal, Pace
from enterprise_hier.importance.chart import Chart
from enterprise_hier.importance.estimates import Estimate, SharedError, WeightChecks
from enterprise_hier.importance.integrand import Batch, Integrand
from enterprise_hier.importance.sampler import Sampler, Sizes
from enterprise_hier.importance.steps import adapt, estimate
from enterprise_hier.importance.stopping import Action, Effort, Goal, batches_wanted, next_action, refusal
from enterprise_hier.populations.fixed import Uniform
from enterprise_hier.priors.hierarchy import Factor, Hierarchy


def paces(rounds, **goal):
    """The pace after each round of (power, efficiency, level), until it finishes."""
    found = [Pace()]
    for facts in rounds:
        if not found[-1].finished:
            found.append(found[-1].after(*facts, AdaptationGoal(**goal)))
    return found[1:]


@pytest.mark.parametrize(
    ("rounds", "goal", "expected"),
    [
        ([(1, 0.5, 0)] * 9, {}, 1),
        ([(1, 0.5, 0)] * 9, {"least_rounds": 3}, 3),
        ([(0.1, 0.01, 0)] + [(1, 0.5, 1)] * 9, {}, 3),
        ([(1, 0.2, 0)] * 9, {}, 3),
        ([(1, 0.13 * 1.2**i, 0) for i in range(9)], {}, 8),
        ([(0.1, 0.01, i) for i in range(200)], {}, 150),
    ],
    ids=["good at once", "least rounds", "one good round may be luck", "flat", "still improving", "never arrives"],
)
def test_adaptation_stops(rounds, goal, expected):
    found = paces(rounds, **goal)
    assert (len(found), found[-1].finished) == (expected, True)


def test_stalled_rounds_double_and_then_give_up():
    found = paces([(0.1, 0.01, 0)] * 50, max_growth=4)
    assert [pace.growth for pace in found] == [1] * 4 + [2] * 4 + [4] * 5


GOAL, CHECKS = Goal(1000, 0.1), WeightChecks(32_000, 0.3, 0.2, 1e-4, True, 0.01)
EFFORT, NOISY = Effort(8, 8, 0), SharedError(of_log_likelihood=0.7, by_pulsar={"A": 0.1, "B": 0.5})


def found(ess=2000, error=0.01, **checks):
    return Estimate(np.empty((10, 2)), np.empty(10), 0.0, error, ess, replace(CHECKS, **checks))


@pytest.mark.parametrize(
    ("estimated", "changes", "action"),
    [
        (found(), {}, Action.FINISH),
        (found(ess=900), {}, Action.DRAW_MORE),
        (found(error=0.11), {}, Action.DRAW_MORE),
        (found(tail_is_safe=False), {}, Action.DRAW_MORE),
        (found(sd_error=0.2), {}, Action.DRAW_MORE),
        (found(sd_error=0.2), {"effort": Effort(24, 8, 0)}, Action.FINISH),
        (found(ess=100, efficiency=0.01), {}, Action.REFIT),
        (found(ess=100, tail_is_safe=False), {}, Action.REFIT),
        (found(ess=100, efficiency=0.01), {"effort": Effort(8, 8, 3)}, Action.DRAW_MORE),
        (found(), {"shared": NOISY}, Action.REFIT),
        (found(), {"shared": NOISY, "effort": Effort(8, 8, 3)}, Action.REFUSE),
        (found(tail_is_safe=False, draws=2_000_000), {}, Action.REFUSE),
        (replace(found(ess=900), values=np.broadcast_to(0.0, (2**20, 2**8))), {}, Action.REFUSE),
        (found(), {"goal": Goal(1000, 0.1, least_efficiency=0.5)}, Action.REFUSE),
    ],
)
def test_what_follows_an_estimate(estimated, changes, action):
    assert next_action(estimated, **{"shared": SharedError(), "goal": GOAL, "effort": EFFORT} | changes) == action


def test_batches_grow_with_the_shortfall_within_limits():
    estimates = found(ess=990), found(ess=500), found(error=0.15), found(ess=10), found(tail_is_safe=False)
    assert [batches_wanted(each, GOAL, EFFORT) for each in estimates] == [10, 19, 21, 24, 12]


def test_a_refusal_has_the_numbers_and_a_remedy():
    message = refusal(found(ess=12, pareto_k=1.3), NOISY, GOAL)
    assert all(part in message for part in ("ESS 12 of the 1000", "Pareto k 1.30", "0.7 (mostly from B, A)", "MCMC"))


@dataclass(frozen=True)
class Analytic(Integrand):
    """A likelihood on the unit interval; `noise` draws the logarithms of factors that multiply it."""

    log_likelihood: object
    noise: object = None

    def log_prior(self, x):
        return np.zeros(len(x))

    def evaluate(self, stage, points, probes, rng):
        noise = self.noise or (lambda count, rng: 0.0)
        return self, [Batch(p, p.x, self.log_likelihood(p.x[:, 0]) + noise(len(p.x), rng), 3) for p in points]


def run(integrand):
    rng, prior = np.random.default_rng(0), Hierarchy([Factor(Uniform(0, 1), (("x",),))], ["x"])
    draws = prior.sample(1000, rng)
    sampler = Sampler.start(Chart.of(prior, draws), Sizes(4096, 4), draws, np.ones(1000), rng)
    state = adapt(integrand, sampler, AdaptationGoal(max_rounds=12), rng, Progress(False))
    return estimate(state, Goal(500, 0.05), rng, Progress(False))[1]


def test_an_analytic_integral_is_right_and_its_failures_are_counted():
    result, batches = run(Analytic(stats.norm(0.3, 1e-3).logpdf))
    assert abs(result.log_evidence) < 4 * result.log_evidence_error < 0.05
    assert result.diagnostics.failed_factorisations == 3 * (len(batches) + result.diagnostics.adaptation_rounds)


@pytest.mark.parametrize(
    ("integrand", "message"),
    [
        (Analytic(np.zeros_like, lambda count, rng: rng.exponential(1.5, count)), r"Pareto k 1\.[3-7]"),
        (Analytic(lambda x: np.full_like(x, -np.inf)), "zero at all of 4096 draws"),
        (Analytic(lambda x: -1e15 * x), "posterior of x lies in the last 1e-13"),
    ],
    ids=["a tail that no proposal cures", "no likelihood", "beyond the chart"],
)
def test_a_hopeless_integral_is_refused(integrand, message, monkeypatch):
    monkeypatch.setattr("enterprise_hier.importance.tuning.MAX_DRAWS_PER_SAMPLE", 40)
    with pytest.raises(eh.SamplingError, match=message):
        run(integrand)
