"""Models whose common signals are not one named process, alike in every pulsar."""

import numpy as np
import pytest
from enterprise.signals import gp_signals, utils
from enterprise.signals.parameter import Uniform
from enterprise_extensions import model_orfs
from enterprise_extensions.chromatic import dm_exponential_dip

import enterprise_hier as eh
from benchmarks.models import assemble, common, powerlaw, span, white
from enterprise_hier.analyses.detection import dropout as module
from enterprise_hier.analyses.detection.common_process import ArrayFilter, correlated_processes
from enterprise_hier.analyses.detection.predictions import predictions_at

from ...cases import QUIET
from . import arrays
from .test_dropout import stock_likelihood

PSRS = arrays.pulsars(4)
BASIS = {"components": 4, "Tspan": span(PSRS)}
NOISE = gp_signals.TimingModel(use_svd=True) + white() + gp_signals.FourierBasisGP(powerlaw(), **BASIS)


def spectrum(name="gw"):
    return utils.powerlaw(log10_A=Uniform(-18, -11)(f"{name}_log10_A"), gamma=3.0)


def short_dropout(model, **options):
    result = arrays.as_result([arrays.random_point(model, seed) for seed in range(60)])
    return eh.dropout(result, model, draws=50, **QUIET | {"refits": 0} | options)


@pytest.mark.parametrize(
    ("orf", "outside"), [(utils.hd_orf(), [0]), (utils.hd_orf(), [3]), (model_orfs.freq_hd(params=[4, 2]), [])]
)
def test_correlations_in_some_pulsars_or_at_some_frequencies_are_dropped_as_enterprise_would(orf, outside):
    shared = gp_signals.FourierBasisCommonGP(spectrum(), orf, name="gw", **BASIS)
    own = gp_signals.FourierBasisGP(spectrum(), name="gw", **BASIS)

    def build(alone):
        return assemble(PSRS, [NOISE + (own if p in alone else shared) for p in range(4)])

    model, inside = eh.Model(build(outside)), [p for p in range(4) if p not in outside]
    point = arrays.random_point(model, 0, -13.0)
    correlated = correlated_processes(model.likelihood)
    array_filter = ArrayFilter([process for process, _ in correlated])
    x = np.array([[point[name] for name in model.physical_names]])
    found = predictions_at(correlated, array_filter, x)
    u, z = array_filter(x, found.scale)
    gains = [found.gains(a, u[:, [a]], z[:, [a]]).item() for a in range(len(inside))]
    expected = [stock_likelihood(build(outside), point) - stock_likelihood(build([*outside, p]), point) for p in inside]
    np.testing.assert_allclose(gains, expected, atol=2e-4)
    assert np.abs(expected).max() > 0.02

    factors = short_dropout(model, signal="gw")
    assert (factors.kind, list(factors.factors)) == ("correlations", [PSRS[p].name for p in inside])


def test_two_common_processes_of_one_name_are_refused():
    background = gp_signals.FourierBasisCommonGP(spectrum(), utils.hd_orf(), **BASIS)
    clock = gp_signals.FourierBasisCommonGP(spectrum("clock"), utils.monopole_orf(), **BASIS)
    model = eh.Model(assemble(PSRS, NOISE + background + clock))
    with pytest.raises(eh.InputError, match="are named common_fourier"):
        short_dropout(model)
    with pytest.raises(eh.InputError, match="are named common_fourier"):
        eh.optimal_statistic(arrays.random_point(model, 0), model)


def test_a_refit_that_cannot_be_built_costs_only_its_own_factor(monkeypatch):
    def doubt_first(ratios, _):
        return dict.fromkeys(ratios, module.Ratio(0.0, 0.1)) | {PSRS[0].name: module.Ratio(0.0, 0.1, "in doubt")}

    monkeypatch.setattr(module, "_with_blind_spots", doubt_first)
    unnamed = eh.Model(assemble(PSRS[:2], NOISE + gp_signals.FourierBasisGP(spectrum(), **BASIS)))
    for model, reason in ((unnamed, "are named red_noise"), (unnamed.detached(), "detached")):
        found = short_dropout(model, refits=1)
        assert reason in found.refused[PSRS[0].name]
        assert found.factors[PSRS[1].name] == 1


def test_a_clock_error_does_not_stand_in_for_a_background_of_fixed_spectrum():
    fixed = common("curn", span(PSRS), 4, utils.powerlaw(log10_A=-13.5, gamma=3.0))
    model = eh.Model(assemble(PSRS, NOISE + fixed + common("curn", span(PSRS), 4, name="clock")))
    point = arrays.random_point(model, 0)
    with pytest.raises(eh.InputError, match="gw is no common process"):
        eh.optimal_statistic(point, model)
    assert eh.optimal_statistic(point, model, signal="clock").signal == "clock"


def test_the_statistic_subtracts_deterministic_signals_and_counts_basis_ecorr():
    start = PSRS[0].toas.min() / 86400
    extras = dm_exponential_dip(start + 300, start + 900) + gp_signals.EcorrBasisModel(Uniform(-7, -5))
    pta = arrays.mixed_pta(PSRS, [common("curn", span(PSRS), 4), extras], free_white=True)
    model = eh.Model(pta)
    point = arrays.random_point(model, 0) | {f"{psr.name}_dmexp_log10_Amp": -5.0 for psr in PSRS}
    template = np.array(eh.repair(pta)._signalcollections[0]["gw"].get_phi(point))
    expected = arrays.dense_snr(arrays.dense_parts(pta, point), template, arrays.hd_matrix([psr.pos for psr in PSRS]))
    assert eh.optimal_statistic(point, model).snr[0] == pytest.approx(expected, rel=1e-6)
