import numpy as np
import pytest
from enterprise.signals import utils
from scipy import stats
from scipy.linalg import block_diag

import enterprise_hier as eh
from benchmarks.models import common, span
from enterprise_hier.analyses.detection.nulls import Averages, PhaseShifts, SkyScrambles
from enterprise_hier.analyses.detection.orfs import hellings_downs
from enterprise_hier.analyses.detection.products import Search
from enterprise_hier.analyses.detection.significance import Significance

from . import arrays

PSRS = arrays.pulsars()


@pytest.fixture(scope="module")
def one_point():
    """The averages at a point, its pattern, and the same point's dense matrices and template."""
    model = arrays.mixed_model()
    point, search = arrays.random_point(model, 5), Search.of(model, None, None)
    pattern = hellings_downs(search.cosines)
    averages = Averages.of(search, np.array([[point[name] for name in model.physical_names]]), pattern, 1)
    parts = arrays.dense_parts(arrays.mixed_pta(PSRS, [common("curn", span(PSRS), 4)]), point)
    return averages, pattern, parts, utils.powerlaw(search.frequencies, 0.0, point["gw_gamma"])


def test_a_phase_shift_equals_the_whole_statistic_on_shifted_bases(one_point):
    averages, pattern, parts, template = one_point
    angles = np.random.default_rng(0).uniform(0, 2 * np.pi, (4, 5, 3))
    expected = []
    for own in angles.T:
        turns = [block_diag(*([[np.cos(t), np.sin(t)], [-np.sin(t), np.cos(t)]] for t in row)) for row in own]
        shifted = [(r, basis @ turn, p) for (r, basis, p), turn in zip(parts, turns, strict=True)]
        expected.append(arrays.dense_snr(shifted, template, arrays.hd_matrix([psr.pos for psr in PSRS])))
    np.testing.assert_allclose(PhaseShifts(averages, pattern).snr(angles), expected, atol=1e-5)


def test_a_sky_scramble_equals_the_whole_statistic_at_other_places(one_point):
    averages, _, parts, template = one_point
    scrambled = arrays.hd_matrix([eh.synthetic_pulsar(seed, years=1).pos for seed in range(5)])
    (found,) = SkyScrambles(averages, hellings_downs).snr(scrambled[np.triu_indices(5, 1)][None])
    assert found == pytest.approx(arrays.dense_snr(parts, template, scrambled), abs=1e-7)


@pytest.mark.parametrize("null", ["phase", "sky"])
def test_a_posterior_is_tested_by_its_mean_and_a_seed_fixes_the_null(null):
    model = arrays.mixed_model()
    result = arrays.as_result([arrays.random_point(model, seed) for seed in range(20)])
    found = eh.significance(result, model, null, 3000, workers=1)
    assert found.snr == pytest.approx(eh.optimal_statistic(result, model).snr.mean(), rel=1e-9)
    assert len(np.unique(found.null)) > 2990
    assert found.p_value == pytest.approx((1 + (found.null >= found.snr).sum()) / 3001, abs=4e-4)
    assert "mean Hellings–Downs S/N of 20 draws" in str(found)
    np.testing.assert_array_equal(found.null, eh.significance(result, model, null, 3000, workers=2).null)
    assert not np.array_equal(found.null[:10], eh.significance(result, model, null, 10, seed=1).null)


def test_two_pulsars_have_room_for_one_scramble_and_five_for_under_ten():
    few, more = (arrays.mixed_model("curn", count) for count in (2, 5))
    found = eh.significance(arrays.random_point(few, 0), few, "sky", 500)
    assert found.independent == pytest.approx(1)
    assert found.p_value > 0.3
    assert 2 < eh.significance(arrays.random_point(more, 0), more, "sky", 10).independent < 10


def test_a_p_value_is_never_zero_and_states_its_resolution():
    null = stats.norm.ppf((np.arange(999) + 0.5) / 999)
    beyond, within = (Significance("phase", "hd", 1, snr, null, np.nan) for snr in (9.0, 1.645))
    assert (beyond.p_value, beyond.resolution, beyond.interval[0]) == (0.001, 0.001, 0)
    assert "below about 0.003" in str(beyond)
    assert within.interval[0] < 0.05 < within.interval[1]
    assert within.sigma == pytest.approx(1.645, abs=0.02)


def test_bad_arguments_are_refused():
    model = arrays.mixed_model()
    for options, message in (
        ({"null": "time"}, "null must be"),
        ({"count": 100.5}, "count must be"),
        ({"count": 10**9}, "count must be"),
        ({"seed": -1}, "seed must be"),
        ({"orf": ["hd", "dipole"]}, "one correlation at a time"),
        ({"null": "sky", "orf": "monopole"}, "no scramble changes it"),
    ):
        with pytest.raises(eh.InputError, match=message):
            eh.significance(arrays.random_point(model, 0), model, **options)
