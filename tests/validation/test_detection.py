"""The background paper's statistics: on simulations with no correlations, and on NANOGrav's pulsars."""

import numpy as np
import pytest
from scipy import stats

import enterprise_hier as eh
from benchmarks import detection
from benchmarks.models import reference

from ..analyses.detection import arrays
from ..cases import QUIET

pytestmark = pytest.mark.validation


def test_p_values_are_uniform_and_the_snr_is_standard_without_correlations():
    model = arrays.mixed_model("curn", 6)
    truth = arrays.random_point(model, 0, -13.3)
    simulations = (eh.simulate(model, truth=truth, seed=seed).model for seed in range(200))
    found = [
        [eh.significance(truth, simulated, null, 400, seed=seed, workers=1) for null in ("phase", "sky")]
        for seed, simulated in enumerate(simulations)
    ]
    for column in zip(*found, strict=True):
        assert stats.kstest([each.p_value for each in column], "uniform").pvalue > 0.01
    snr = np.array([phase.snr for phase, _ in found])
    assert (snr.mean(), snr.std()) == pytest.approx((0, 1), abs=0.2)


@pytest.mark.shared
def test_nanogravs_statistic_and_dropout_factors():
    model, published = eh.Model(detection.nanograv_pta()), reference("ng15-published")
    result = eh.sample(model, seed=1, **QUIET)
    points = detection.first_points(result, 3)
    assert detection.largest_gap(model, points, detection.stock_statistics(points)[0]) < 1e-6
    snr = eh.optimal_statistic(result, model, draws=5000, workers=1).snr
    assert snr.mean() == pytest.approx(published["ng15-curn"]["mean_optimal_statistic_snr"], abs=0.15)

    found, exact = eh.dropout(result, model, refits=0, **QUIET), detection.quadrature_factors(model)
    for pulsar, factor in exact.items():
        assert abs(found.factors[pulsar] - factor) < 4 * found.errors[pulsar] + 0.01 * factor, pulsar
    # For J1713+0747 the quadrature itself gives 1.22, where 0.92 was published.
    for pulsar in published["dropout_factors"].keys() - {"J1713+0747"}:
        assert found.factors[pulsar] == pytest.approx(published["dropout_factors"][pulsar]["curn"], rel=0.3)
