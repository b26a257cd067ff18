"""White noise, from noise files and from the pulsars."""

import copy
import functools
import json
import re
from pathlib import Path

import numpy as np
import pytest
from enterprise.signals.parameter import Constant
from enterprise_extensions.models import model_singlepsr_noise
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.linalg import null_space

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.app import cli
from enterprise_hier.app.config.assembly import assemble
from enterprise_hier.app.config.equads import convention_of
from enterprise_hier.app.config.names import same_star
from enterprise_hier.app.config.noise import Entry, read_noise_files
from enterprise_hier.app.config.pulsars import Data, read_feather
from enterprise_hier.app.config.schema import Signals
from enterprise_hier.app.config.wideband import DM_FLAGS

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


def one_pulsar(values=None, signals=None, psr=None, **data):
    """What a config makes of one pulsar, with `values` added to its own noise."""
    psr = psr or cases.pulsar(0)
    noise = psr.noisedict | {key.replace("PSR_", f"{psr.name}_"): value for key, value in (values or {}).items()}
    settings = Signals.model_validate({"red_noise": {"components": 3}} | (signals or {}))
    return assemble([psr], settings, Data(pulsars=[], **data), noise)


def log_likelihood(built):
    """By Enterprise, with red noise too faint to matter."""
    return cases.enterprise_likelihood(built.pta, [3.0, -19.9])


@pytest.mark.parametrize("white_noise", ["fixed", "free"])
@pytest.mark.parametrize(
    "key",
    [
        "PSR_L3_efac",
        "PSR_l1_efac",
        "PSR_L1_EFAC",
        "PSR_efac",
        "PSR_old_log10_t2equad",
        "PSR_L1_equad",
        "PSR_log10_tnequad",
        "PSR_10CM_log10_ecorr",
        "PSR_basis_ecorr_all_uwl_log10_ecorr",
        "PSR_L1_ecorr",
        "PSR_L1_log10_ECORR",
        "PSR_jitter_q-L1",
        "PSR_L1_TNEQ",
        "PSR_L1_dmefac",
        "PSR_L1_log10_dmequad",
        "PSR_Rcvr_800_dmjump",
        "L1_log10_ecorr",
        "basis_ecorr_L1_log10_ecorr",
        "efac",
        "efac-L1",
        "equad-S",
        "ecorr-430_ASP",
        "jitter_q-L2",
        "L1-ecorr",
        "J1857_L1_log10_ecorr",
        "B1855_L1_log10_ecorr",
        "J1857p0943_L1_log10_ecorr",
        "ecorr_B1855+09_L1",
        "j1857+0943_L1_log10_ecorr",
        "1857+0943_L1_log10_ecorr",
        "PSR J1857+0943_L1_log10_ecorr",
        "J1857+09_L1_log10_ecorr",
        "B1855+09_L1_log10_ecorr",
        "B1855+09_40CM_log10_ecorr",
        "J1857+0943-L1_log10_ecorr",
        "log10_ecorr_J1857+0943_L1",
    ],
)
def test_a_white_noise_key_that_would_be_lost_is_refused_by_name(key, white_noise):
    psr = cases.renamed(cases.pulsar(0), "J1857+0943")
    key, signals = key.replace("PSR_", f"{psr.name}_"), {"white_noise": white_noise}
    with pytest.raises(eh.InputError, match=re.escape(key)):
        one_pulsar({key: -6.5}, signals, psr)
    assert one_pulsar({key: -6.5}, signals, psr, ignore_noise=key).notes == one_pulsar({}, signals, psr).notes


def test_other_pulsars_and_other_data_sets_keys_are_left_alone():
    psr = cases.renamed(cases.pulsar(0), "J1857+0943")
    others = {"J1909-3744_L1_log10_ecorr": -6, "fake_2_L1_efac": 2, "PSR_L1_log10_ecorr": None}
    others |= {"J1909_L1_log10_ecorr": -6, "efac_J1909-3744_L1": 1}
    others |= {f"{name}_ASP_{kind}": 1 for name in ("B1855+09", "J1857+0943ao") for kind in ("efac", "log10_ecorr")}
    assert log_likelihood(one_pulsar(others, psr=psr)) == log_likelihood(one_pulsar(psr=psr))
    with pytest.raises(eh.InputError, match="ao_L1_log10_ecorr"):
        one_pulsar(others | {"J1857+0943ao_L1_log10_ecorr": -6}, psr=psr)


def test_a_renamed_pulsar_does_not_lose_its_stored_noise():
    psr = copy.copy(cases.pulsar(0))
    psr.name = "mine"
    with pytest.raises(eh.InputError, match="under another name"):
        assemble([psr], Signals(white_noise="free"), Data(pulsars=[]))


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("B1937+21", "J1939+2134", True),
        ("B1953+29", "J1955+2908", True),
        ("B1821-24A", "J1824-2452A", True),
        ("B0021-72C", "J0024-7204C", True),
        ("B0833-45", "J0835-4510", True),
        ("B1257+12", "J1300+1240", True),
        ("J1713+0747gbt", "J1713+0747", True),
        ("J1824-2452A", "J1824-2452B", False),
        ("J1910+1256", "J1911+1347", False),
        ("B1855+09", "J1853+1303", False),
        ("J0613-0200", "J0613+0200", False),
        ("mine", "J0613-0200", False),
    ],
)
def test_which_names_are_one_stars(first, second, same):
    assert same_star(first, second) == same_star(second, first) == same


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"PSR_L1_efac": 1, "PSR_L1_efac": 2}', "two values"),
        ('{"PSR": {"PSR_L1_log10_ecorr": -6}}', "top level"),
        ("[1]", "one JSON object"),
        ("{", "as JSON"),
    ],
)
def test_a_noise_file_of_another_shape_is_refused(tmp_path, text, message):
    (tmp_path / "noise.json").write_text(text)
    with pytest.raises(eh.InputError, match=message):
        read_noise_files(["noise.json"], tmp_path)


@pytest.mark.parametrize("second", ["PSR_basis_ecorr_L1_log10_ecorr", "PSR_L1_log10_tnequad"])
def test_two_spellings_of_one_value_must_agree(second):
    with pytest.raises(eh.InputError, match="two values"):
        one_pulsar({"PSR_L1_log10_ecorr": -6, second: -5.5}, equad="temponest")


def dense_log_likelihood(psr, ecorrs):
    """ln L but for a constant, from the whole covariance. `ecorrs` pairs a mask with its log10 ECORR."""
    efac, equad = (
        np.array([psr.noisedict[f"{psr.name}_{backend}_{kind}"] for backend in psr.backend_flags])
        for kind in ("efac", "log10_t2equad")
    )
    covariance = np.diag(efac**2 * (psr.toaerrs**2 + 100**equad))
    same_epoch = np.abs(psr.toas[:, None] - psr.toas) < 1
    for mask, log10_ecorr in ecorrs:
        covariance += 100**log10_ecorr * (same_epoch & np.outer(mask, mask))
    kept = null_space((psr.Mmat / np.linalg.norm(psr.Mmat, axis=0)).T)
    return stats.multivariate_normal.logpdf(1e6 * kept.T @ psr.residuals, cov=1e12 * kept.T @ covariance @ kept)


BANDS = {"low": {"mhz": [0, 2000], "without": {"backends": "P"}}, "new": {"flags": {"group": ["L2", "S*"]}}}


@given(st.lists(st.none() | st.floats(-7, -5.5), min_size=5, max_size=5), st.booleans())
def test_ecorrs_of_backends_bands_and_all_toas_add(values, as_basis):
    psr = cases.pulsar(0)
    of = {backend: psr.backend_flags == backend for backend in ("P", "L1", "L2", "S")}
    masks = {"L1_": of["L1"], "S_": of["S"], "low_": of["L1"] | of["L2"], "new_": of["L2"] | of["S"], "": psr.toas > 0}
    given_values = {label: value for label, value in zip(masks, values, strict=True) if value is not None}
    noise = {f"PSR_{'basis_ecorr_' * as_basis}{label}log10_ecorr": value for label, value in given_values.items()}
    ours = log_likelihood(one_pulsar(noise, {"bands": BANDS})) - log_likelihood(one_pulsar())
    ecorrs = [(masks[label], value) for label, value in given_values.items()]
    assert ours == pytest.approx(dense_log_likelihood(psr, ecorrs) - dense_log_likelihood(psr, []), abs=1e-5)


@pytest.mark.parametrize(
    ("ecorr", "labels"),
    [
        ("stored", {"S", "basis_ecorr_low"}),
        (False, set()),
        ({"backends": True, "bands": "low"}, {"P", "L1", "L2", "S", "basis_ecorr_low"}),
        ({"flag": "f", "bands": ["low", "new"]}, {"P", "L1", "L2", "S", "basis_ecorr_low", "basis_ecorr_new"}),
    ],
)
def test_free_white_noise_has_the_ecorrs_that_are_named(ecorr, labels):
    noise = {"PSR_basis_ecorr_S_log10_ecorr": -6, "PSR_low_log10_ecorr": -6}
    pta = one_pulsar(noise, {"white_noise": {"log10_ecorr": {"uniform": [-8, -4]}}, "bands": BANDS, "ecorr": ecorr}).pta
    expected = {f"{cases.pulsar(0).name}_{label}_log10_ecorr:Uniform(pmin=-8.0, pmax=-4.0)" for label in labels}
    assert {repr(parameter) for parameter in pta.params if "ecorr" in parameter.name} == expected


@pytest.mark.parametrize(
    ("ecorr", "message"),
    [
        ({"bands": "new"}, "PSR_low_log10_ecorr would be lost"),
        ({"bands": ["low", "new"]}, "no log10_ecorr for the band 'new'"),
        ({"bands": "lwo"}, "nearest are low"),
        ({"flag": "B"}, "no flag 'B'"),
        ({"backends": True, "flag": "f"}, "two ECORRs named"),
    ],
)
def test_listed_ecorrs_must_match_the_noise_values(ecorr, message):
    with pytest.raises(eh.InputError, match=message.replace("PSR", "")):
        one_pulsar({"PSR_low_log10_ecorr": -6}, {"bands": BANDS, "ecorr": ecorr})


def test_an_ecorr_with_no_epoch_to_act_on_is_said_to_be_idle():
    psr = copy.copy(cases.pulsar(0))
    psr.toas = psr.toas + 5.0 * np.arange(len(psr.toas))
    built = one_pulsar({"PSR_low_log10_ecorr": -6, "PSR_S_log10_ecorr": -6}, {"bands": BANDS}, psr)
    assert built.notes[psr.name]["ECORR"].count("to no effect") == 2
    assert eh.Model(built.pta).log_likelihood([3.0, -19.9]) == pytest.approx(
        log_likelihood(one_pulsar(psr=psr)), abs=1e-6
    )


def wideband_pulsar():
    """Its DMs are measured, and its timing model has two DMX bins."""
    psr = copy.copy(cases.pulsar(0))
    dms = 15 + 1e-4 * np.random.default_rng(0).standard_normal(len(psr.toas))
    frontends = np.where(psr.freqs < 2000, "low", "high")
    psr.flags = psr.flags | {"pp_dm": dms.astype(str), "pp_dme": np.full(len(dms), "1e-4"), "fe": frontends}
    edges = {"DMX_0001": (50000, 57000), "DMX_0002": (57000, 60000)}
    psr.dmx = {name: {"DMX": 0.0, "DMXR1": low, "DMXR2": high, "fit": True} for name, (low, high) in edges.items()}
    mjd = psr.toas / 86400
    bins = [((low <= mjd) & (mjd < high)) / (2.41e-4 * psr.freqs**2) for low, high in edges.values()]
    psr.Mmat, psr.fitpars = np.column_stack([psr.Mmat[:, :3], *bins]), [*psr.fitpars[:3], *edges]
    return psr


DM_NOISE = {f"PSR_{backend}_dmefac": 1.2 for backend in ("P", "L1", "L2", "S")}
DM_NOISE |= {key.replace("dmefac", "log10_dmequad"): -4.2 for key in DM_NOISE}
DM_NOISE |= {"PSR_low_dmjump": 2e-5, "PSR_high_dmjump": -1e-5}


def test_wideband_dms_are_fitted_as_enterprise_extensions_fits_them():
    psr = wideband_pulsar()
    built = one_pulsar(DM_NOISE, psr=psr)
    noise = psr.noisedict | {key.replace("PSR", psr.name): value for key, value in DM_NOISE.items()}
    options = {"is_wideband": True, "use_dmdata": True, "components": 3}
    theirs = model_singlepsr_noise(psr, white_vary=False, noisedict=noise, **options)
    expected = cases.enterprise_likelihood(theirs, [3.0, -13.5])
    assert eh.Model(built.pta).log_likelihood([3.0, -13.5]) == pytest.approx(expected, abs=1e-5)
    assert "with the wideband DMs" in built.notes[psr.name]["timing model"]

    free = one_pulsar(signals={"white_noise": "free"}, psr=psr).pta
    assert free.param_names == model_singlepsr_noise(psr, white_vary=True, dmjump_var=True, **options).param_names
    assert "left out" in one_pulsar(DM_NOISE, {"wideband": False}, psr).notes[psr.name]["timing model"]


@pytest.mark.parametrize(
    ("change", "noise", "message"),
    [
        (lambda psr: {}, {}, "no dmefac"),
        (lambda psr: {}, DM_NOISE | {"PSR_high_dmjump": None}, "no dmjump for the frontend 'high'"),
        (lambda psr: {}, DM_NOISE | {"PSR_mid_dmjump": 0}, "mid_dmjump would be lost"),
        (lambda psr: {"setpars": ["DMJUMP1"]}, {k: v for k, v in DM_NOISE.items() if "jump" not in k}, "no dmjump"),
        (lambda psr: {"setpars": ["DMJUMP1"], "flags": {k: psr.flags[k] for k in DM_FLAGS}}, {}, "flag fe"),
        (lambda psr: {"dmx": None}, DM_NOISE, "no DMX bins"),
        (lambda psr: {"fitpars": ["DM", *psr.fitpars[1:]]}, DM_NOISE, "DM must not be estimated"),
        (lambda psr: {"flags": psr.flags | {"pp_dm": np.where(psr.freqs < 2000, "15", "")}}, {}, "Not every TOA"),
    ],
)
def test_wideband_dms_that_cannot_be_fitted_are_refused(change, noise, message):
    psr = wideband_pulsar()
    vars(psr).update(change(psr))
    with pytest.raises(eh.InputError, match=f"has wideband DMs.*{message}.*wideband = false"):
        one_pulsar(noise, psr=psr)


def test_wideband_cannot_be_asked_of_narrowband_toas():
    with pytest.raises(eh.InputError, match="have no DMs"):
        one_pulsar(signals={"wideband": True})


@functools.cache
def epta_equads():
    """For each pulsar, its EQUADs by backend."""
    psrs = map(read_feather, sorted(models.SHARED.glob("data/epta_dr2/*.feather")))
    return [{str(b): psr.noisedict[f"{psr.name}_{b}_log10_t2equad"] for b in set(psr.backend_flags)} for psr in psrs]


def meaning(equads, stated=None, kind="log10_t2equad"):
    return convention_of("mine", [Entry("key", label, kind, value) for label, value in equads.items()], stated).name


@pytest.mark.shared
def test_the_eptas_equads_are_known_by_their_values():
    rng = np.random.default_rng(0)
    assert len(epta_equads()) == 25
    for equads in epta_equads():
        for saved in (float, np.float32, "{:.8g}".format, lambda v: round(v, 6), lambda v: round(v, 3)):
            assert meaning({backend: saved(value) for backend, value in equads.items()}) == "temponest"
        assert meaning(equads, kind="log10_equad") == meaning(dict(list(equads.items())[1:])) == "temponest"
        assert meaning(equads, stated="tempo2") == "tempo2"
        # Someone's own fit of the same TOAs is taken at its word, and a mixture is not guessed at.
        assert meaning({backend: value + rng.normal(0, 0.1) for backend, value in equads.items()}) == "tempo2"
        with pytest.raises(eh.InputError, match="look like the EPTA's"):
            meaning(equads | {min(equads): -7.0})


@pytest.mark.shared
def test_the_quick_start_reads_the_eptas_equads_as_temponest_values(tmp_path, capsys):
    psr = read_feather(models.SHARED / "data" / "epta_dr2" / "J1801-1417.feather")
    psr._toas, psr.telescope = psr.toas, psr.backend_flags  # Enterprise needs these to save it.
    (tmp_path / "data").mkdir()
    cases.renamed(psr, "mine").save_feather(str(tmp_path / "data" / "copy.feather"))
    assert [cli.main([command, str(tmp_path / "run.toml")]) for command in ("init", "check")] == [0, 0]
    assert "TempoNest EQUADs, EFAC² error² + EQUAD², because they are the EPTA's" in capsys.readouterr().out

    efac, equad = (
        np.array([psr.noisedict[f"{psr.name}_{backend}_{kind}"] for backend in psr.backend_flags])
        for kind in ("efac", "log10_t2equad")
    )
    white = [s for s in model_of(tmp_path / "run.toml").source.pta["mine"]._signals if hasattr(s, "_ndiag")]
    np.testing.assert_allclose(sum(s.get_ndiag({}) for s in white), efac**2 * psr.toaerrs**2 + 100**equad)
