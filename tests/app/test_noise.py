"""White noise, from noise files and from the pulsars."""

import json
from pathlib import Path

import numpy as np
import pytest
from enterprise.signals.parameter import Constant

import enterprise_hier as eh
from benchmarks import models

from .. import cases
from ..likelihood.test_likelihood import kernel_ecorr
from .configs import CONFIG, POINT, model_of, stored_noise, with_noise


def test_files_as_people_save_them_give_the_same_model(folder):
    expected = cases.small_array("hd").log_likelihood(POINT)
    (folder / "noise files").mkdir()
    for psr, encoding in zip(cases.array_pulsars(), ("utf-8-sig", "utf-16", "utf-8"), strict=True):
        text = json.dumps(
            psr.noisedict | {"comment": "é", f"{psr.name}_red_components": None}, indent=1, ensure_ascii=False
        )
        (folder / "noise files" / f"{psr.name}.json").write_text(text, encoding=encoding, newline="\r\n")
    text = CONFIG.replace("[data]", '[data]\nnoise = "noise files"').replace("components = 6", "components = 6.0")
    (folder / "run.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert model_of(folder / "run.toml").log_likelihood(POINT) == pytest.approx(expected, abs=1e-7)


def test_equads_meaning_is_never_guessed(folder):
    psrs = cases.array_pulsars()
    tempo2 = cases.small_array("hd").log_likelihood(POINT)
    temponest = model_of(with_noise(folder, stored_noise("log10_tnequad"))).log_likelihood(POINT)
    assert abs(temponest - tempo2) > 1e-3
    with pytest.raises(eh.InputError, match="leaves their meaning open"):
        model_of(with_noise(folder, stored_noise("log10_equad")))
    for spelling in ("log10_equad", "log10_t2equad", "log10_tnequad"):
        for meaning, expected in (("tempo2", tempo2), ("temponest", temponest)):
            model = model_of(with_noise(folder, stored_noise(spelling), f'equad = "{meaning}"'))
            assert model.log_likelihood(POINT) == pytest.approx(expected, abs=1e-7)
    signals = {type(signal).__name__ for signal in model.source.pta[psrs[0].name]._signals}
    assert "TNEquadNoise" in signals


def test_ecorr_is_used_where_it_is_given(folder):
    ecorr = {f"{psr.name}_L1_log10_ecorr": -6.0 for psr in cases.array_pulsars()}
    path = with_noise(folder, stored_noise() | ecorr)
    (folder / "run.toml").write_text(Path(path).read_text().replace("gw = {", "# gw = {"))
    psrs = cases.array_pulsars()
    pta = models.assemble(psrs, models.signals(models.span(psrs), 6, 0) + kernel_ecorr(Constant(-30.0)))
    pta.set_default_params(ecorr)
    expected = cases.enterprise_likelihood(pta, np.column_stack([[3.0] * 3, POINT[:3]]).ravel())
    assert model_of(path).log_likelihood(POINT[:3]) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize(
    ("ending", "value", "message"),
    [
        ("efac", None, "no efac for the backend 'L2'"),
        ("log10_t2equad", None, "no EQUAD.*'L2'"),
        ("log10_t2equad", 0.5, "log10 of a time"),
        ("efac", "n/a", "positive number"),
        ("efac", float("nan"), "positive number"),
    ],
)
def test_a_backend_without_usable_noise_is_named(folder, ending, value, message):
    with pytest.raises(eh.InputError, match=message):
        model_of(with_noise(folder, stored_noise() | {f"{cases.pulsar(0).name}_L2_{ending}": value}))
