"""The stated errors of means, sds and quantiles against their scatter over many runs."""

import numpy as np
import pytest
from scipy import signal

import enterprise_hier as eh
from enterprise_hier.importance.weights import moments, normalised, resample

LEVELS = (0.05, 0.5, 0.95, 0.99)


def weighted(rng):
    """A normal from a proposal that is too narrow on one side, so that the upper tail rests on heavy draws."""
    x = rng.standard_t(5, 4000) - 1
    weights = normalised(-(x**2) / 2 + 3 * np.log1p((x + 1) ** 2 / 5))
    _, variance, of_mean = moments(x, weights)
    return x[resample(weights, 6000, rng)], variance / of_mean


def rare_mode(rng):
    x = rng.standard_normal(3000) + 12 * (rng.random(3000) < 0.02)
    return x, 3000


def chain(rng):
    return signal.lfilter([1], [1, -0.8], rng.standard_normal(9000)), 9000 * 0.2 / 1.8


@pytest.mark.parametrize(("draw", "most"), [(weighted, 1.25), (rare_mode, 1.25), (chain, 2.0)])
def test_stated_errors_match_the_scatter(draw, most):
    """A chain forgets its tails sooner than its mean, so there the errors may be generous."""
    rng, figures, errors = np.random.default_rng(0), [], []
    for _ in range(150):
        x, ess = draw(rng)
        stated = eh.Result({"x": x}, 0.0, 0.0, ess).errors("x", LEVELS)
        figures.append([x.mean(), x.std(), *np.quantile(x, LEVELS)])
        errors.append([stated.mean, stated.sd, *stated.quantiles.values()])
    ratios = np.sqrt(np.mean(np.square(errors), axis=0)) / np.std(figures, axis=0)
    assert (ratios > 0.8).all(), ratios
    assert (ratios < most).all(), ratios


def test_a_level_that_is_no_probability_is_refused():
    with pytest.raises(eh.InputError, match="level"):
        eh.Result({"x": np.arange(9.0)}, 0.0, 0.0, 9).errors("x", [95])


def test_one_level_may_be_given_as_upper_limit_takes_it():
    result = eh.Result({"x": np.arange(99.0)}, 0.0, 0.0, 99)
    assert result.errors("x", 0.9) == result.errors("x", [0.9]) == result.errors("x", iter([0.9]))
