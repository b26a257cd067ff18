"""Simulation-based calibration of each route."""

from functools import partial

import pytest

import enterprise_hier as eh

from .. import cases
from ..analyses.test_analyses import biased_sampler, prior_sampler

pytestmark = pytest.mark.validation
NESTED, POOLED = eh.Nested(nlive=200, max_levels=6), eh.Pooled(4, 1024)


@pytest.mark.parametrize("route", ["nested", "decorrelated", "pooled"])
def test_ranks_are_uniform(route):
    model = cases.small_array("hd") if route == "pooled" else cases.one_pulsar()
    model = eh.decorrelate(model, seed=1) if route == "decorrelated" else model
    calibration = eh.calibrate(model, 100, sampler=POOLED if route == "pooled" else NESTED, seed=1, **cases.QUIET)
    print(route, f"p = {calibration.p_value:.3f}")
    assert calibration.passed


def pooled_fit(model, seed):
    return eh.sample(model, sampler=POOLED, ess=200, seed=seed, **cases.QUIET)


@pytest.mark.parametrize("sampler", [partial(biased_sampler, fit=pooled_fit), prior_sampler], ids=["biased", "prior"])
def test_the_same_check_catches_wrong_samplers(sampler):
    calibration = eh.calibrate(cases.small_array(), 100, sampler=sampler, seed=1, **cases.QUIET)
    print(f"p = {calibration.p_value:.2g}")
    assert not calibration.passed
