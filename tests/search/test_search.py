"""Modes that no fitted proposal would find."""

import numpy as np
import pytest
from enterprise.signals import parameter
from enterprise.signals.deterministic_signals import Deterministic
from enterprise.signals.parameter import Uniform
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, white
from enterprise_hier.engines.joint import tuning as joint_tuning
from enterprise_hier.importance.cover import Cover
from enterprise_hier.likelihood.signal_groups import SignalGroup
from enterprise_hier.search import tuning
from enterprise_hier.search.climbing import climb
from enterprise_hier.search.covering import covered
from enterprise_hier.search.elites import Elites
from enterprise_hier.search.layout import Layout
from enterprise_hier.search.searching import search

from ..cases import QUIET, pulsar
from . import problems


def mixture(shares, means, widths):
    def target(z):
        parts = zip(shares, means, widths, strict=True)
        return logsumexp(
            [np.log(s) + stats.norm.logpdf(z, mean, width).sum(axis=1) for s, mean, width in parts], axis=0
        )

    return target


def main_cover(dims, rng):
    return Cover.fit(0.1 * rng.standard_normal((2000, dims)), np.ones(2000), rng)


@settings(max_examples=8)
@given(st.integers(0, 2**32), st.integers(1, 5), st.floats(0.005, 0.99), st.floats(-3.5, -2))
def test_a_lead_gets_a_part_with_its_modes_mass(seed, dims, share, log10_width):
    rng, width = np.random.default_rng(seed), 10**log10_width
    target = mixture([1 - share, share], [0, 1.5], [0.1, width])
    leads = np.vstack([np.zeros((5, dims)), 1.5 + width * rng.standard_normal(dims)])
    coverage = covered(main_cover(dims, rng), target, leads, rng)
    assert coverage.missed == pytest.approx(share, rel=0.35)
    z = coverage.cover.sample(20_000, rng)
    assert np.exp(target(z) - coverage.cover.log_prob(z))[z[:, 0] > 1].sum() / len(z) == pytest.approx(share, rel=0.1)


@pytest.mark.parametrize("dims", [2, 30])
def test_a_covered_mode_and_a_negligible_one_get_no_part(dims):
    rng, leads = np.random.default_rng(0), np.repeat([[0], [0.01], [0.02], [1.5]], dims, axis=1)
    assert covered(main_cover(dims, rng), mixture([1, 1e-8], [0, 1.5], [0.1, 0.01]), leads, rng).missed == 0


def tied_modes(dims, share):
    """The log density of two modes that differ in every coordinate and are thin across their ties; one's shape."""
    rotation = stats.ortho_group.rvs(dims, random_state=0)
    shape = stats.multivariate_normal(cov=rotation * np.geomspace(2e-3, 0.2, dims) ** 2 @ rotation.T)
    return lambda z: np.logaddexp(np.log(1 - share) + shape.logpdf(z + 1), np.log(share) + shape.logpdf(z - 1)), shape


def test_both_modes_of_a_signal_with_many_tied_parameters_are_found():
    target, names = tied_modes(9, 0.5)[0], tuple("abcdefghi")
    layout = Layout.of(names, [SignalGroup(names, True)], {})
    leads = search(lambda z: np.atleast_1d(target(z)), layout, 2, np.empty((0, 9)), np.random.default_rng(0))
    summits = leads[target(leads) > target(np.ones(9)) - 1]
    assert set(np.sign(summits[:, 0])) == {-1, 1}


def test_a_mode_that_its_slices_underrate_gets_its_part():
    (target, shape), rng = tied_modes(9, 0.05), np.random.default_rng(0)
    cover = Cover.fit(shape.rvs(4000, rng) - 1, np.ones(4000), rng)
    leads = np.repeat([[-1.0]] * 5 + [[1.0]], 9, axis=1)
    coverage = covered(cover, target, leads, rng)
    assert coverage.is_tied
    cover = coverage.cover
    z = cover.sample(20_000, rng)
    assert np.exp(target(z) - cover.log_prob(z))[z[:, 0] > 0].sum() / len(z) == pytest.approx(0.05, rel=0.1)


def test_a_tied_mode_that_no_part_fits_is_refused():
    (_, shape), rng = tied_modes(9, 0.05), np.random.default_rng(0)

    def target(z):
        return np.logaddexp(shape.logpdf(z + 1), np.log(0.3) + shape.logpdf(z[:, ::-1] - 1))

    cover = Cover.fit(shape.rvs(4000, rng) - 1, np.ones(4000), rng)
    with pytest.raises(eh.SamplingError, match="so strongly tied"):
        covered(cover, target, np.repeat([[-1.0]] * 5 + [[1.0]], 9, axis=1), rng)


def test_a_waveform_of_any_size_is_searched_as_one_signal():
    series = parameter.function(lambda toas, heights=0: 1e-7 * np.polyval(heights, toas / toas.max()))
    model = eh.Model(assemble([pulsar(0)], white() + Deterministic(series(heights=Uniform(-1, 1, size=14)))))
    assert [(len(group.names), group.may_be_fine) for group in model.parts.groups] == [(14, True)]


def test_more_modes_than_can_be_looked_into_are_refused(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_PARTS", 4)
    rng, means = np.random.default_rng(0), np.arange(8) / 2
    with pytest.raises(eh.SamplingError, match="still finding modes"):
        covered(main_cover(2, rng), mixture([1] * 8, means, [0.1] + [1e-3] * 7), np.column_stack([means] * 2), rng)


def test_a_climb_finds_a_peak_whose_widths_differ_a_thousandfold():
    widths, start = np.geomspace(1e-3, 1, 10), np.ones((1, 10))

    def target(z):
        return -0.5 * (((z - 0.37) / widths) ** 2).sum(axis=1)

    assert climb(target, Elites(start, target(start)), np.arange(10), np.full(10, 0.3), 16).values[0] > -1


@pytest.mark.parametrize(
    ("kind", "seed"),
    [(problems.line, 3), (problems.dip, 2), (problems.rivals, 3), (problems.clock, 3), (problems.moved_prior, 1)],
)
def test_each_kind_of_hidden_mode_matches_quadrature(kind, seed):
    problem = kind(seed)
    assert problem.faults(problem.solve(seed)) == []


def test_the_summary_names_separate_modes():
    psr = eh.synthetic_pulsar(1, cadence=60)
    psr.residuals = psr.residuals + problems.sinusoid(psr.toas, -5.7, -7.2, 0)
    wave = problems.sinusoid(log10_height=-5.7, log10_f=-7.2, phase=Uniform(-1, 7))
    signal = Deterministic(wave, name="line")
    result = eh.sample(eh.Model(assemble([psr], problems.BASE + signal)), seed=1, **QUIET)
    first, second = result.diagnostics["modes"][f"{psr.name}_line_phase"]
    assert (first["share"], second["median"] - first["median"]) == pytest.approx((0.5, 2 * np.pi), abs=0.02)
    assert "line_phase has separate modes" in result.summary()


def test_an_audit_that_cannot_be_acted_on_is_a_refusal(monkeypatch):
    monkeypatch.setattr(joint_tuning, "MAX_DIMENSIONS", 2)
    # Pools can move to the other mode, but not hold both. So let the first one matter, however little it holds.
    monkeypatch.setattr(joint_tuning, "AUDIT_MASS", 1e-100)
    with pytest.raises(eh.SamplingError, match=r"a search found \d+% of the posterior"):
        eh.sample(problems.clock_model(5, 3), sampler=eh.Pooled(4, 1024), ess=100, seed=1, **QUIET)
