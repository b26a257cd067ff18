"""Seeds, counts and levels, through the functions that users call."""

import numpy as np
import pytest

import enterprise_hier as eh

from .. import cases


@pytest.mark.parametrize("seed", [1.0, -1, "1"])
def test_a_bad_seed_is_refused(seed):
    model = cases.one_pulsar()
    for call in (
        lambda: eh.simulate(model, seed=seed),
        lambda: eh.synthetic_pulsar(seed),
        lambda: model.sample_prior(3, seed),
        lambda: eh.independence(model, seed=seed),
    ):
        with pytest.raises(eh.InputError, match="seed must be a whole number"):
            call()


def test_a_count_may_be_written_as_a_float_but_must_be_whole_and_fit_in_memory():
    model = cases.one_pulsar()
    np.testing.assert_array_equal(model.sample_prior(1e2, 1), model.sample_prior(np.int32(100), 1))
    for count in (2.5, -1, 10**11, np.nan, "3", None):
        with pytest.raises(eh.InputError, match="n must be a whole number from 0 to"):
            model.sample_prior(count)
    with pytest.raises(eh.InputError, match="must be finite numbers"):
        eh.synthetic_pulsar(1, years=np.inf)


@pytest.mark.parametrize("level", [90, 0, np.nan, "0.9"])
def test_a_level_is_a_share(level):
    result = eh.Result({"a": np.arange(9.0)}, 0.0, 0.1, 9.0)
    for call in (result.interval, result.upper_limit):
        with pytest.raises(eh.InputError, match="level is the share"):
            call("a", level)
