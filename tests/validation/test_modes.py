"""A family of 200 problems with hidden modes against quadrature, and how far the search reaches."""

from dataclasses import replace

import numpy as np
import pytest

import enterprise_hier as eh
from enterprise_hier.engines.engine import Job
from enterprise_hier.engines.joint.estimating import audit
from enterprise_hier.execution.progress import Progress
from enterprise_hier.execution.runner import Runner
from enterprise_hier.importance.estimates import assess
from enterprise_hier.likelihood.array import CorrelationGain

from ..cases import QUIET
from ..search import problems

pytestmark = pytest.mark.validation
SEEDS = range(100, 140)
# What the grids of the quadratures may leave in ln Z.
GRID_ERROR = 0.005


@pytest.mark.parametrize("kind", problems.KINDS)
def test_none_is_wrong_and_few_are_refused(kind):
    faults, scores, refused = {}, [], []
    for seed in SEEDS:
        problem = kind(seed)
        try:
            result = problem.solve(seed)
        except eh.SamplingError:
            refused.append(seed)
            continue
        faults[seed] = problem.faults(result)
        scores.append((result.log_evidence - problem.log_evidence) / np.hypot(result.log_evidence_error, GRID_ERROR))
    scatter = np.sqrt(np.mean(np.square(scores)))
    print(kind.__name__, f"refused {refused}; ln Z off by {scatter:.2f} errors rms, {np.abs(scores).max():.1f} at most")
    assert {seed: found for seed, found in faults.items() if found} == {}
    assert len(refused) < 0.05 * len(SEEDS)
    assert scatter < 1.4


@pytest.mark.parametrize("top", [-6, -5])
def test_a_line_is_found_among_thousands_of_cycles(top):
    """A prior up to 10^top Hz holds 325 or 3,250 cycles in the span."""
    for seed in range(3):
        problem = problems.line(seed, snr=8, top=top, free=seed == 0 and top == -6)
        assert problem.faults(problem.solve(seed)) == []


@pytest.mark.parametrize(("seed", "count"), [(1, 30), (2, 30)])
def test_an_audit_of_a_large_array_finds_a_clock_error_that_the_draws_missed(seed, count):
    model = problems.clock_model(seed, count)
    quiet = model.with_populations({"gw_log10_A": eh.UniformPopulation(-17, -16.5)})
    uncorrelated = eh.Model(replace(quiet.parts, likelihood=model.likelihood.uncorrelated()))
    result = eh.sample(uncorrelated, sampler=eh.Pooled(4, 1024), ess=300, seed=seed, **QUIET)
    x = np.column_stack([result.samples[name][:1000] for name in model.names])
    missing = assess(x, result.log_evidence + np.log(0.5 / 6) + CorrelationGain(model.likelihood)(x))
    with Runner(1, None, Progress(False)) as runner:
        job = Job(model, None, runner, "cpu", np.random.default_rng(seed), None)
        assert audit(job, missing, pulsars_searched=True).missed > 0.99
