from dataclasses import replace

import numpy as np
import pytest
from enterprise.signals.parameter import Normal, Uniform

import enterprise_hier as eh
from enterprise_hier.decorrelation import training
from enterprise_hier.decorrelation.flows.flow import Flow
from enterprise_hier.decorrelation.projections import LinearProjection

from .. import cases


def amplitude_follows_index():
    index = Uniform(2, 4)("index")
    return eh.Model(cases.red_pta([cases.pulsar(0)], Normal(-14, index), index))


REFUSALS = {
    "Expected a Model, not str": lambda: eh.decorrelate("model"),
    "recipe must be": lambda: eh.decorrelate(cases.one_pulsar(), recipe="fast"),
    "also enters the likelihood": lambda: eh.decorrelate(amplitude_follows_index()),
    "base must be one of": lambda: eh.Recipe(base="cauchy"),
    "validation share": lambda: eh.Recipe(validation=1.0),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(eh.InputError, match=message):
        REFUSALS[message]()


def test_too_many_dimensions_are_refused(monkeypatch):
    monkeypatch.setattr(training, "MAX_DIMENSIONS", 5)
    with pytest.raises(eh.InputError, match="6 parameters are beyond the limit of 5"):
        eh.decorrelate(cases.one_pulsar())


def test_a_projection_or_a_flow_that_fails_says_so():
    rng, line = np.random.default_rng(0), np.array([[-np.inf, np.inf]])
    theta = rng.standard_normal((1000, 1))
    # What is left of Λ after the regression is all rounding error.
    with pytest.raises(eh.SamplingError, match="at a cosine of"):
        LinearProjection.fit(theta, 1e15 * theta + rng.standard_normal((1000, 1)), line, centred=True)
    recipe = eh.Recipe(steps=10, draws=1000, learning_rate=1e30)
    with pytest.raises(eh.SamplingError, match="diverged"):
        Flow.train(theta, line, theta**2, recipe, seed=0)


def test_weights_that_cannot_be_answered_are_refused(one_result):
    with pytest.raises(eh.InputError, match="result of a decorrelated model"):
        eh.weight_response(one_result, lambda z: 0.0)

    def with_tildes(table):
        return table | {f"{name}_tilde": table[name] for name in one_result.description["hyper_names"]}

    tables = one_result.tables | {"prior_quantiles": with_tildes(one_result.tables["prior_quantiles"])}
    result = replace(one_result, samples=with_tildes(one_result.samples), tables=tables)
    with pytest.raises(eh.InputError, match="one number, finite or -inf, for each draw"):
        eh.weight_response(result, lambda z: 0.0)
    with pytest.raises(eh.SamplingError, match="effective draws of the 100 needed"):
        eh.weight_response(result, lambda z: 50 * z["red_noise_gamma_upper"])
