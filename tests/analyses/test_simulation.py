import numpy as np
import pytest
from enterprise.signals import gp_signals, white_signals
from enterprise.signals.parameter import Constant, Uniform
from enterprise_extensions import chromatic
from scipy import linalg, stats

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals

from .. import cases
from ..likelihood.test_likelihood import T, kernel_ecorr


def test_residuals_have_the_covariance_that_enterprise_assumes():
    psrs = cases.array_pulsars()
    pta = assemble(
        psrs,
        signals(T, 4, 5)
        + kernel_ecorr(Constant(-5.8))
        + common("dipole", T, 3)
        + chromatic.dm_exponential_dip(56000, 56500),
    )
    model = eh.Model(pta)
    truth = {name: {"A": -13.6, "a": 2.0, "p": -5.0, "u": 2.0, "0": 56200}[name[-1]] for name in model.names} | {
        "gw_log10_A": -12.6
    }
    basis = linalg.block_diag(*pta.get_basis(truth))
    white = [
        np.linalg.inv(np.column_stack([n.Nmat.solve(e) for e in np.eye(len(n.Mmat))])) for n in pta.get_ndiag(truth)
    ]
    # Only what the timing model cannot absorb is defined.
    unfitted = linalg.block_diag(*(linalg.null_space(psr.Mmat.T) for psr in psrs))
    covariance = unfitted.T @ (linalg.block_diag(*white) + basis @ pta.get_phi(truth) @ basis.T) @ unfitted
    values, vectors = np.linalg.eigh(covariance)
    delay = np.concatenate(pta.get_delay(truth))
    drawn = [
        np.concatenate(list(eh.simulate(model, truth=truth, seed=seed).model.residuals.values())) for seed in range(25)
    ]
    scores = (np.array(drawn) - delay) @ unfitted @ vectors / np.sqrt(values)
    for part in (scores, scores[:, -18:]):
        assert stats.kstest(part.ravel(), "norm").pvalue > 0.001
        assert part.var() == pytest.approx(1, abs=4 * np.sqrt(2 / part.size))


def test_members_follow_given_hyperparameters_and_the_original_is_untouched():
    model = cases.small_array()
    x = [-14.0] * 4
    before = model.log_likelihood(x)
    simulated, truth = eh.simulate(model, truth={"red_noise_log10_A_mu": -13.0, "red_noise_log10_A_sigma": 0.3}, seed=1)
    assert list(truth) == model.names
    assert all(abs(truth[name] + 13) < 1 for name in model.replaced)
    assert model.log_likelihood(x) == before != simulated.log_likelihood(x)
    assert eh.simulate(model, seed=4).truth == eh.simulate(model, seed=4).truth != eh.simulate(model, seed=5).truth


def test_a_plain_timing_model_gets_no_signal():
    psr = cases.pulsar(0)
    model = eh.Model(assemble([psr], gp_signals.TimingModel() + white_signals.MeasurementNoise(Uniform(0.5, 2))))
    residuals = eh.simulate(model, truth=dict.fromkeys(model.names, 1.0), seed=0).model.residuals[psr.name]
    assert (residuals / psr.toaerrs).std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("truth", "message"),
    [
        ({"gw_log10A": -14}, "nearest are gw_log10_A"),
        ({"gw_log10_A": np.nan}, "finite"),
        ({"red_noise_log10_A_sigma": -1}, "outside"),
    ],
)
def test_bad_truths_are_refused(truth, message):
    with pytest.raises(eh.InputError, match=message):
        eh.simulate(cases.small_array(), truth=truth)
