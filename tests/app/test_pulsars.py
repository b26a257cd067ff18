"""Pulsars from pickles, and from par and tim files."""

import pickle

import numpy as np
import pytest

import enterprise_hier as eh

from .. import cases
from .configs import POINT, config, model_of


def test_pickles_load_only_when_allowed(folder):
    (folder / "psrs.pkl").write_bytes(pickle.dumps(cases.array_pulsars()))
    with pytest.raises(eh.InputError, match="allow_pickle"):
        model_of(config(folder, '"data/*.feather"', '"psrs.pkl"'))
    model = model_of(config(folder, '"data/*.feather"', '"psrs.pkl"\nallow_pickle = true'))
    assert model.log_likelihood(POINT) == pytest.approx(cases.small_array("hd").log_likelihood(POINT), abs=1e-7)


@pytest.mark.filterwarnings("ignore")
def test_par_and_tim_files_are_read_through_pint(folder):
    # Barycentric TOAs and Astropy's built-in ephemeris need no download.
    (folder / "J1000+1000.par").write_text(
        "PSR J1000+1000\nRAJ 10:00:00\nDECJ 10:00:00\nF0 100 1\nPEPOCH 56000\nDM 0\nUNITS TDB\nCLOCK TT(TAI)\n"
    )
    offsets = 1e-6 * np.random.default_rng(0).standard_normal(40)
    lines = [
        f"toa 1400 {55000 + 50 * i}.{round((864 + t) / 86400 * 1e16):016d} 1.0 @ -f L" for i, t in enumerate(offsets)
    ]
    (folder / "J1000+1000_all.tim").write_text("\n".join(["FORMAT 1", *lines, ""]))
    (folder / "noise.json").write_text('{"J1000+1000_L_efac": 1}')
    path = config(
        folder, '"data/*.feather"', '"*.par"\nnoise = "noise.json"\nephemeris = "builtin"\ntiming_package = "pint"'
    )
    np.testing.assert_allclose(model_of(path).residuals["J1000+1000"], offsets - offsets.mean(), atol=2e-9)
