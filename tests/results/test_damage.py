"""A damaged result is refused, and the first release's files open."""

import json

import h5py
import numpy as np
import pytest
from enterprise.signals import gp_signals, utils
from enterprise.signals.parameter import Normal, Uniform

import enterprise_hier as eh
from benchmarks import models

from ..cases import QUIET

RELEASED = models.SHARED / "released" / "format-1" / "result.nc"


def test_no_changed_byte_changes_what_is_loaded(tmp_path):
    samples, tables = {"a": np.arange(30.0), "b": np.ones(30)}, {"extra": {"row": np.arange(5.0)}}
    result = eh.Result(samples, 1.5, 0.1, 30.0, {"sampler": "pooled"}, {"owners": {"a": None}}, 7, {"x": "1"}, tables)
    path, refused = tmp_path / "r.nc", 0
    result.save(path)
    whole = path.read_bytes()
    used = np.flatnonzero(np.frombuffer(whole, np.uint8))
    for place in np.random.default_rng(0).choice(used, 400, replace=False):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
        try:
            loaded = eh.Result.load(path)
        except eh.InputError:
            refused += 1
            continue
        np.testing.assert_equal(vars(loaded), vars(result))
    assert refused > 100


@pytest.mark.parametrize(("name", "value"), [("log_evidence", 1.0), ("seed", "8"), ("description", "{}")])
def test_an_edited_attribute_is_refused(one_result, tmp_path, name, value):
    one_result.save(tmp_path / "r.nc")
    with h5py.File(tmp_path / "r.nc", "a") as file:
        file.attrs[name] = value
    with pytest.raises(eh.InputError, match="checksum"):
        eh.Result.load(tmp_path / "r.nc")


@pytest.mark.shared
@pytest.mark.parametrize("change", [{"names": ["lost"]}, {"owners": 3}, {"data": {"J0000+0000": {}}}])
def test_a_version_1_description_that_makes_no_sense_is_refused(tmp_path, change):
    (tmp_path / "r.nc").write_bytes(RELEASED.read_bytes())
    with h5py.File(tmp_path / "r.nc", "a") as file:
        file.attrs["description"] = json.dumps(json.loads(file.attrs["description"]) | change)
    with pytest.raises(eh.InputError, match="damaged"):
        eh.Result.load(tmp_path / "r.nc")


@pytest.mark.shared
@pytest.mark.parametrize(("components", "how"), [(5, "weights"), (6, "sampled again")])
def test_a_version_1_result_is_reweighted_only_to_its_own_likelihood(components, how, tmp_path):
    spectrum = utils.powerlaw(log10_A=Uniform(-18, -10), gamma=Uniform(0, 7))
    red = gp_signals.FourierBasisGP(spectrum, components=components, Tspan=10.3 * 365.25 * 86400)
    psrs = [eh.synthetic_pulsar(seed, cadence=40) for seed in (1, 2)]
    pta = models.assemble(psrs, gp_signals.TimingModel(use_svd=True) + models.white() + red)
    population = eh.NormalPopulation(Normal(-14.1, 0.45), Uniform(0.2, 1.5), (-18, -10))
    # Saving it again must not make it look better identified than it is.
    eh.Result.load(RELEASED).save(tmp_path / "r.nc")
    new = eh.reweight(eh.Result.load(tmp_path / "r.nc"), eh.Model(pta, {"*_red_noise_log10_A": population}), **QUIET)
    assert new.diagnostics["reweighting"].startswith(how)
