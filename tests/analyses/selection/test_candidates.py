"""Candidates' evidences against quadrature, and each guard on a case built to defeat it."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import logsumexp

import enterprise_hier as eh
from enterprise_hier.analyses.selection import comparing, fitting, tuning
from enterprise_hier.analyses.selection.choosing import Evidences, differences
from enterprise_hier.analyses.selection.integrand import Space
from enterprise_hier.analyses.selection.white_grids import WhiteGrids
from enterprise_hier.app.config.assembly import assemble
from enterprise_hier.app.config.pulsars import Data
from enterprise_hier.app.config.schema import Signals
from enterprise_hier.errors import SamplingError
from enterprise_hier.importance.cover import Cover
from enterprise_hier.support.arrays import positions

from ... import cases
from . import rivals
from .rivals import CHOICES

PSR = rivals.pulsar(1)


def test_rivals_evidences_agree_with_quadrature():
    found = comparing.compare_candidates(CHOICES, lambda k: rivals.model(PSR, CHOICES[k], True), 3, 100, seed=1)
    exact, evidences = rivals.log_evidences(PSR), found.evidences
    # Each process alone explains the data far better than none, and nearly as well as any other.
    assert np.ptp(exact[[1, 2, 4]]) < 5 < exact[[1, 2, 4]].min() - exact[0]
    misses = evidences.values - exact
    assert (np.abs(misses - misses[0]) < 3.5 * np.hypot(evidences.errors, evidences.errors[0])).all()
    assert evidences.errors.max() <= tuning.ROUGH_ERROR
    assert (found.chosen, found.alone) == (np.argmax(exact[[1, 2, 4]]).choose([1, 2, 4]), {})
    assert found.result.log_evidence == evidences.values[found.chosen]


def test_a_rival_shows_the_explanation_that_a_fit_has_missed():
    rng = np.random.default_rng(0)
    both, red = (Space.of(rivals.model(PSR, CHOICES[k], True), rng) for k in (6, 4))
    whole, rival = (fitting.fit(space, [space.model.prior.sample(50, rng)], 2, rng) for space in (both, red))
    assert fitting.missed_by(whole, rival, rng)[0] < tuning.AUDIT_MASS

    # A proposal that knows only of loud DM noise, and an estimate that never left it.
    is_dm = whole.found.values[:, both.model.names.index(f"{PSR.name}_red_noise_log10_A")] < -14
    cover = Cover.fit(both.coordinates(whole.found.values[is_dm]), whole.weights[is_dm], rng)
    proposals = replace(whole.proposals, sampler=replace(whole.proposals.sampler, proposal=cover))
    log_mass = whole.found.log_evidence + np.log(whole.weights[is_dm].sum())
    found = replace(whole.found, log_weights=np.full(2, log_mass), log_evidence=log_mass)
    missed, places = fitting.missed_by(replace(whole, found=found, proposals=proposals), rival, rng)
    assert missed > tuning.AUDIT_MASS
    assert len(places)


def test_a_candidate_that_cannot_be_trusted_is_fitted_on_its_own(monkeypatch):
    def refusing(space, *rest):
        if len(space.model.names) == 1:
            raise SamplingError("No luck.")
        return fitting.fit(space, *rest)

    monkeypatch.setattr(comparing, "fit", refusing)
    choices = [CHOICES[0], CHOICES[2]]
    found = comparing.compare_candidates(choices, lambda k: rivals.model(PSR, choices[k], True), 3, 100, seed=1)
    exact, factor = rivals.log_evidences(PSR, 16), found.evidences.against(1, 0)
    assert found.alone == {0: "No luck"}
    assert factor.value == pytest.approx(exact[2] - exact[0], abs=0.05 + 3 * factor.error)


def test_white_noise_far_out_in_its_prior_is_not_cut_off():
    signals = Signals.model_validate({"white_noise": {"efac": {"normal": [0.3, 0.03]}, "log10_equad": -20}})
    model = eh.Model(assemble([PSR], signals, Data(pulsars="")).pta)
    efacs = cases.midpoints(0.3, 2, 1000)[:, None]
    exact = logsumexp(model.log_likelihood(efacs) + model.log_prior(efacs)) + np.log(1.7 / 1000)
    found = comparing.compare_candidates([{}], lambda _: model, 3, 100, seed=1)
    assert found.evidences.values[0] == pytest.approx(exact, abs=0.1)


@pytest.mark.parametrize(
    "signals",
    [
        {},
        {
            "ecorr": {"backends": True},
            "dip": {"t0": [56000, 56100]},
            "chrom_gp": {"components": 2, "index": {"uniform": [1, 5]}},
        },
    ],
)
def test_the_quick_likelihoods_follow_the_exact_one(signals):
    psr, rng = cases.pulsar(0), np.random.default_rng(0)
    checked = Signals.model_validate({"white_noise": "free", "red_noise": {"components": 20}, **signals})
    model = eh.Model(assemble([psr], checked, Data(pulsars="")).pta)
    space, typical = Space.of(model, rng), {"log10_A": -13.4, "gamma": 3, "log10_Amp": -6.5, "ecorr": -7}
    point = model.prior.sample(1, rng)[0]
    for i, name in enumerate(model.names):
        point[i] = psr.noisedict.get(name, next((v for end, v in typical.items() if name.endswith(end)), point[i]))
    x = point + 0.02 * rng.standard_normal((8, len(point)))
    assert space.log_likelihood(x) == pytest.approx(model.log_likelihood(x), abs=3e-3)
    assert space._rough()(x) == pytest.approx(model.log_likelihood(x), abs=0.2)

    # The slices have the likelihood's slope in every EFAC and EQUAD.
    steps = np.tile(point, (len(space.white), 1))
    steps[np.arange(len(steps)), space.white] += 1e-4
    anchor = space.slices.anchor(point[positions(space.term.names, model.names)])
    gains = space.slices.gains([anchor], steps[:, space.white])[0].sum(axis=0)
    assert gains == pytest.approx(model.log_likelihood(steps) - model.log_likelihood(point), rel=0.02, abs=2e-6)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.floats(0.1, 0.9), st.floats(-3.3, -1.7), st.sampled_from([1, 2]))
def test_the_grids_integrate_a_narrow_peak(centre, log10_width, k):
    width = 10**log10_width

    def gains(u):
        return -0.5 * (((u - centre) / width) ** 2).reshape(len(u), 3, k).sum(axis=2).T[None]

    grids = WhiteGrids.fit(gains, (3, k))
    u = grids.sample(3000, np.random.default_rng(0))
    log_mass = logsumexp(gains(u)[0].sum(axis=0) - grids.log_prob(u)) - np.log(len(u))
    assert log_mass == pytest.approx(3 * k * np.log(width * np.sqrt(2 * np.pi)), abs=0.05)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.floats(-9, 9), min_size=8, max_size=8), st.floats(0, 5))
def test_every_chosen_signal_earns_the_threshold_and_no_other_does(values, threshold):
    chosen = Evidences(CHOICES, np.array(values), np.zeros(8)).chosen(threshold)
    for k, other in enumerate(CHOICES):
        if differences(other, CHOICES[chosen]) == 1:
            gain = values[k] - values[chosen]
            assert gain <= (threshold if k > chosen else -threshold) + 1e-9


def test_a_signals_bayes_factor_averages_over_the_other_choices():
    choices = [{"a": a, "b": b} for a in (None, "yes") for b in (None, 10, 20)]
    evidences = Evidences(choices, np.log([1, 2, 4, 8, 16, 32]) + 1e5, np.full(6, 0.1))
    assert evidences.for_signal("a").value == pytest.approx(np.log((8 + 48 / 2) / (1 + 6 / 2)))
    assert evidences.for_signal("b").value == pytest.approx(np.log((3 + 24) / (1 + 8)))
    assert evidences.for_signal("c") is None
    second, margin = evidences.runner_up(np.log(3))
    assert (second, *margin) == pytest.approx((3, np.log(4 / 3), 0.1 * np.sqrt(2)))
