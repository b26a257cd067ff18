"""What `compare`, `reweight` and `leave_one_out` refuse, or take the long way round."""

import copy
import dataclasses

import numpy as np
import pytest

import enterprise_hier as eh
from enterprise_hier.results.same_data import require_comparable_evidences

from .. import cases
from ..cases import QUIET

CHAIN = eh.Result({"x": np.arange(9.0)}, np.nan, np.nan, 9.0)


def test_timing_models_of_one_size_and_volume_are_told_apart():
    descriptions = []
    for period in (40, 40, 41):
        psr = copy.copy(cases.pulsar(0))
        psr.Mmat = np.column_stack([psr.Mmat, np.sin(psr.toas / (period * 86400))])
        descriptions.append(eh.Model(cases.red_pta([psr])).describe())
    require_comparable_evidences(*descriptions[:2])
    with pytest.raises(eh.InputError, match="has other columns"):
        require_comparable_evidences(*descriptions[1:])


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (lambda result: eh.compare([result]), "at least two"),
        (lambda result: eh.compare([result, "r.nc"]), "Result.load first"),
        (lambda result: eh.reweight("r.nc", cases.small_array()), "Result.load first"),
        (lambda result: eh.reweight(CHAIN, cases.small_array()), "does not record its data"),
        (lambda result: eh.leave_one_out(result, cases.with_mu(-14.0)), "that the result was sampled from"),
        (lambda result: eh.leave_one_out(CHAIN, cases.one_pulsar()), "at least three members"),
    ],
)
def test_a_job_that_makes_no_sense_is_refused(array_result, job, message):
    with pytest.raises(eh.InputError, match=message):
        job(array_result)


def with_background(prior):
    return cases.small_array().with_populations({cases.AMPLITUDE: cases.amplitude_population(), "gw_log10_A": prior})


@pytest.mark.parametrize(
    ("change", "model", "reason"),
    [
        ({"tables": {}}, cases.small_array, "keeps no prior densities"),
        ({"ess": 300.0}, cases.small_array, "weights leave an ESS of"),
        ({}, lambda: with_background(eh.UniformPopulation(-12.01, -12)), "none of the draws is possible"),
        ({}, lambda: with_background(eh.UniformPopulation(-16, -11)), "beyond the old one is unknown"),
        ({}, lambda: with_background(eh.NormalPopulation(-12, 0.3, (-16, -12))), "never visited"),
    ],
)
def test_weights_are_not_used_where_they_could_mislead(array_result, monkeypatch, change, model, reason):
    monkeypatch.setattr("enterprise_hier.analyses.reweighting.reweight.run_engines", lambda *_: array_result)
    new = eh.reweight(dataclasses.replace(array_result, **change), model(), **QUIET)
    assert reason in new.diagnostics["reweighting"]
