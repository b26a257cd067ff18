import json

import numpy as np
import pytest
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.decorrelation.flow_files import _trained_for

from .. import cases
from ..populations.test_own_populations import LINE, located

TINY = eh.Recipe.tuned(steps=10, draws=500, hidden=4)
U = np.full((1, 3), 0.4)


def under(shape):
    population = located(shape)(stats.uniform(-15, 2), 0.4, LINE)
    return cases.one_pulsar().with_populations({cases.AMPLITUDE: population})


@pytest.fixture(scope="module")
def trained():
    return eh.decorrelate(under(stats.logistic()), recipe=TINY, seed=1)


@pytest.fixture
def path(trained, tmp_path):
    trained.save_flows(tmp_path / "flows.npz")
    return tmp_path / "flows.npz"


def rewrite(path, edit_header, edit_arrays=lambda arrays: arrays):
    arrays = dict(np.load(path))
    header = edit_header(json.loads(arrays.pop("header").item()))
    np.savez(path, header=json.dumps(header), **edit_arrays(arrays))


def test_a_subclass_is_decorrelated_as_itself_and_its_flows_are_refused_for_a_namesake(trained, path):
    mu, _, amplitude = trained.from_tilde(trained.sample_prior(2000, seed=0)).T
    assert stats.kstest((amplitude - mu) / 0.4, stats.logistic.cdf).pvalue > 0.01
    assert eh.DecorrelatedModel.load(path, under(stats.logistic())).prior.fingerprint == trained.prior.fingerprint
    with pytest.raises(eh.InputError, match="trained for other"):
        eh.DecorrelatedModel.load(path, under(stats.laplace()))


def test_damage_anywhere_is_refused_or_changes_nothing(trained, path):
    whole, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    # Most closely at the end, where the zip's directory is.
    places = [*range(0, len(whole), len(whole) // 60), *range(len(whole) - 400, len(whole), 7)]
    for place in places:
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            path.write_bytes(damaged)
            try:
                back = eh.DecorrelatedModel.load(path, trained)
            except eh.InputError:
                refused += 1
            else:
                np.testing.assert_array_equal(back.prior.from_unit(U), trained.prior.from_unit(U))
    assert refused > 1.4 * len(places)


@pytest.mark.parametrize(
    ("header", "arrays", "message"),
    [
        ({"format_version": 3}, {}, "format version 3"),
        ({"format_version": 1}, {}, "checksum"),
        ({"projection": "uncentred"}, {}, "checksum"),
        ({}, {"projection.intercept": np.zeros(1)}, "checksum"),
    ],
)
def test_an_edited_or_newer_file_is_refused(header, arrays, message, trained, path):
    rewrite(path, lambda old: old | header, lambda old: old | arrays)
    with pytest.raises(eh.InputError, match=message):
        eh.DecorrelatedModel.load(path, trained)


@pytest.mark.parametrize("slopes", [None, np.zeros((3, 3)), np.full((1, 1), np.nan)])
def test_a_file_of_version_1_opens_unless_an_array_is_missing_or_useless(slopes, trained, path):
    old = {"format_version": 1, "trained_for": _trained_for(trained.prior.block, 1)}
    rewrite(path, lambda header: {key: value for key, value in (header | old).items() if key != "checksum"})
    assert eh.DecorrelatedModel.load(path, trained).prior.fingerprint == trained.prior.fingerprint
    edited = {"projection.slopes": slopes}
    rewrite(path, dict, lambda arrays: {name: value for name, value in (arrays | edited).items() if value is not None})
    with pytest.raises(eh.InputError, match="damaged"):
        eh.DecorrelatedModel.load(path, trained)
