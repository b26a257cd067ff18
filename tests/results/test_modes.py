import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from enterprise_hier.results.modes import separate_modes


@given(st.integers(0, 2**32), st.floats(0.015, 0.45), st.floats(-4, -0.5))
def test_separate_modes_get_their_shares(seed, share, log10_width):
    rng = np.random.default_rng(seed)
    low, high = rng.normal(-9, 10**log10_width, round(8000 * share)), rng.normal(30, 1, 800)
    modes = separate_modes(np.concatenate([low, rng.standard_normal(7200 - len(low)), high]))
    assert [mode.share for mode in modes] == pytest.approx([share, 0.9 - share, 0.1], abs=0.004)
    assert [mode.median for mode in modes] == pytest.approx([-9, 0, 30], abs=0.4)


@pytest.mark.parametrize("shape", [stats.norm(), stats.uniform(), stats.t(2), stats.lognorm(2), stats.expon()])
def test_one_mode_is_not_split_by_its_tails_or_by_copies(shape):
    for seed in range(10):
        assert len(separate_modes(np.repeat(shape.rvs(1500, random_state=seed), 4))) == 1
