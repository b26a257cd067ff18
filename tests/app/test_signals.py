"""Each kind of signal, against enterprise_extensions' blocks, closed forms and the collaborations' own models."""

import copy
import json
import runpy
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np
import pytest
from enterprise.signals import deterministic_signals, gp_signals
from enterprise_extensions import blocks, chromatic
from enterprise_extensions.chromatic.solar_wind import solar_wind_block
from enterprise_extensions.models import model_general
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.app.config.assembly import assemble
from enterprise_hier.app.config.pulsars import Data, read_feather
from enterprise_hier.app.config.schema import Signals, read_config
from enterprise_hier.app.config.signals import SIGNALS

from .. import cases

EXAMPLES = Path(__file__).parents[2] / "examples"
DAY, YEAR = 86400, 365.25 * 86400
BANDS = {"low": {"mhz": [0, 960]}, "radar": {"mhz": [9000, 9999]}}
# What a kind may need before it can be built.
NEEDED = {"components": 2, "bands": "L1", "t0": [56000, 57000]}


def with_planets(psr):
    """With the planets on circles, in light seconds."""
    psr = copy.copy(psr)
    radii = np.array([0.4, 0.7, 1, 1.5, 5.2, 9.5, 19, 30, 39])
    phases = 2 * np.pi * psr.toas[:, None] / (YEAR * radii**1.5)
    psr.planetssb = np.zeros((len(psr.toas), 9, 6))
    psr.planetssb[..., 0], psr.planetssb[..., 1] = 499 * radii * np.cos(phases), 499 * radii * np.sin(phases)
    return psr


def pulsars():
    return [with_planets(psr) for psr in cases.array_pulsars()]


def built(signals, psrs=None):
    return assemble(psrs or pulsars(), Signals.model_validate({"bands": BANDS} | signals), Data(pulsars=[]))


def own_signal(signals, name, psr):
    return next(signal for signal in built(signals, [psr]).pta[psr.name]._signals if signal.signal_id == name)


def point(pta, seed=0):
    """A draw from the middle of each prior, with correlations weak enough to be possible."""
    rng = np.random.default_rng(seed)
    values = []
    for prior in pta.params:
        quantiles = rng.uniform(0.5, 0.52 if "_orf_" in prior.name else 0.65, prior.size or 1)
        values.extend(np.ravel(prior.get_ppf(quantiles)))
    return np.array(values)


def assert_same_model(ours, theirs):
    assert ours.param_names == theirs.param_names
    x = point(theirs)
    np.testing.assert_allclose(point(ours), x)
    assert cases.enterprise_likelihood(ours, x) == pytest.approx(cases.enterprise_likelihood(theirs, x), abs=1e-5)


@pytest.mark.parametrize("key", SIGNALS)
def test_every_entry_of_the_table_is_built(key):
    table = {name: value for name, value in NEEDED.items() if name in SIGNALS[key].model_fields}
    assembly, bare = built({key: table}), built({})
    assert all(any(name.startswith(key) for name in notes) for notes in assembly.notes.values())
    with_it = cases.enterprise_likelihood(assembly.pta, point(assembly.pta))
    assert abs(with_it - cases.enterprise_likelihood(bare.pta, [])) > 1e-6


def common(span, **options):
    return blocks.common_red_noise_block(Tspan=span, components=3, **options)


@pytest.mark.parametrize(
    ("signals", "block"),
    [
        (
            {"red_noise": {"components": 4, "spectrum": "free"}},
            lambda span: blocks.red_noise_block("spectrum", Tspan=span, components=4),
        ),
        (
            {"dm_gp": {"components": 5, "convention": "temponest", "span": "pulsar", "spacing": "log"}},
            lambda span: blocks.dm_noise_block(tndm=True, components=5, logf=True),
        ),
        (
            {"chrom_gp": {"components": 4, "index": {"uniform": [0, 7]}}},
            lambda span: blocks.chromatic_noise_block("diag", idx=None, Tspan=span, components=4),
        ),
        (
            {"system_noise": {"bands": ["L1", "S"], "components": 4, "shortest_period": 30, "span": "band"}},
            lambda span: blocks.red_noise_block(
                components=4, fmax=1 / (30 * DAY), select=["L1", "S"], name="system_noise"
            ),
        ),
        (
            {
                "solar_wind": True,
                "solar_wind_gp": {"name": "gp_sw", "components": 15, "span": "pulsar", "spacing": "log"},
            },
            lambda span: solar_wind_block(swgp_basis="powerlaw"),
        ),
        ({"annual_dm": True}, lambda span: chromatic.dm_annual_signal(name="annual_dm")),
        (
            {"dip": [{"t0": [56000, 56100]}, {"t0": [57000, 57100], "index": 1, "sign": "free"}]},
            lambda span: (
                chromatic.dm_exponential_dip(56000, 56100, name="dip1")
                + chromatic.dm_exponential_dip(57000, 57100, idx=1, sign="vary", name="dip2")
            ),
        ),
        (
            {"gw": [{"components": 3, "correlation": c, "name": c} for c in ("hd", "monopole", "dipole")]},
            lambda span: reduce(add, (common(span, orf=c, name=c) for c in ("hd", "monopole", "dipole"))),
        ),
        (
            {"gw": {"components": 3, "correlation": "binned", "bins": [0, 60, 180], "spectrum": "free"}},
            lambda span: common(span, orf="bin_orf", orf_bins=np.array([0, 60, 180]), psd="spectrum"),
        ),
        (
            {
                "gw": [
                    {"components": 3, "name": "own", "log10_A": -13.0},
                    {"components": 3, "name": "gw", "correlation": "legendre", "lmax": 2, "zero_diagonal": True},
                ]
            },
            lambda span: (
                common(span, name="own", log10_A_val=-13.0) + common(span, orf="zero_diag_legendre_orf", leg_lmax=2)
            ),
        ),
        (
            {"gw": {"components": 3, "correlation": "hd", "uncorrelated_components": 1}},
            lambda span: common(span, orf="freq_hd", orf_ifreq=1),
        ),
        ({"gw": {"components": 3, "dropout": True}}, lambda span: common(span, dropout=True)),
        ({"bayesephem": True}, lambda span: deterministic_signals.PhysicalEphemerisSignal()),
    ],
    ids=lambda value: "+".join(value) if isinstance(value, dict) else "",
)
def test_signals_are_those_of_enterprise_extensions(signals, block):
    psrs = pulsars()
    theirs = gp_signals.MarginalizingTimingModel(use_svd=True) + blocks.white_noise_block() + block(models.span(psrs))
    assert_same_model(built(signals).pta, models.assemble(psrs, theirs))


def test_a_gaussian_event_in_one_band_has_its_shape():
    psr = cases.pulsar(0)
    table = {"t0": 57000, "log10_sigma": 2, "index": {"uniform": [0, 7]}, "sign": "negative", "band": "low"}
    event = own_signal({"gaussian_event": table}, "gaussian_event", psr)
    delay = event.get_delay({f"{psr.name}_gaussian_event_log10_Amp": -6, f"{psr.name}_gaussian_event_idx": 3})
    expected = -1e-6 * np.exp(-((psr.toas / DAY - 57000) ** 2) / 2e4) * (1400 / psr.freqs) ** 3
    np.testing.assert_allclose(delay, expected * (psr.backend_flags == "P"), rtol=1e-9, atol=1e-30)


@given(st.floats(20, 2000), st.sampled_from(["array", "pulsar", "band"]))
def test_the_shortest_period_sets_the_frequencies_and_check_states_them(days, span):
    psrs = cases.array_pulsars()
    psr = psrs[0]
    toas = {"array": np.concatenate([p.toas for p in psrs]), "pulsar": psr.toas, "band": psr.toas[psr.freqs < 960]}
    length = np.ptp(toas[span])
    assembly = built({"pulsars": {psr.name: {"red_noise": {"shortest_period": days, "span": span, "band": "low"}}}})
    (signal,) = (signal for signal in assembly.pta[psr.name]._signals if signal.signal_id == "red_noise")
    assert not signal.get_basis()[psr.freqs > 960].any()
    frequencies = signal._labels[""][::2]
    np.testing.assert_allclose(frequencies * length, 1 + np.arange(len(frequencies)))
    assert frequencies[-1] <= 1 / (days * DAY) < frequencies[-1] + 1 / length
    note = assembly.notes[psr.name]["red_noise"]
    assert note.startswith(f"{len(frequencies)} frequenc")
    assert f"to {1e9 * frequencies[-1]:.4g} nHz, over the {span}'s span of {length / YEAR:.2f} years" in note


def test_a_band_that_only_some_pulsars_have_and_a_wind_of_each_pulsars_own():
    first, second, _ = psrs = pulsars()
    first.freqs = np.maximum(first.freqs, 1000)
    pta = built({"band_noise": {"bands": "low", "components": 2}, "solar_wind": {"shared": False}}, psrs).pta
    assert f"{first.name}_band_noise_low_gamma" not in pta.param_names
    assert {f"{second.name}_band_noise_low_gamma", f"{first.name}_solar_wind_n_earth"} <= set(pta.param_names)


@pytest.mark.parametrize(
    ("signals", "message"),
    [
        ({"red_noise": True}, "needs components"),
        ({"red_noise": {"components": 2001}}, "from 1 to 2000"),
        ({"red_noise": {"shortest_period": 1}}, "from 1 to 2000 times"),
        ({"red_noise": {"shortest_period": 1e5}}, "from 1 to 2000 times"),
        ({"red_noise": {"components": "stored"}}, "no J.*_red_components"),
        ({"gw": {"components": "stored"}}, "no noise dictionary stores"),
        ({"red_noise": {"components": 2, "log10_rho": {"uniform": [-9, -4]}}}, "log10_rho has no meaning"),
        ({"red_noise": {"components": 2, "spectrum": "free", "log10_rho": -7}}, "needs a prior"),
        ({"red_noise": {"components": 2, "gamma": {"beta": [1, 2]}}}, "cannot have a beta prior"),
        ({"red_noise": {"components": 2, "gamma": {"uniform": [0, np.inf]}}}, "finite numbers"),
        ({"red_noise": {"components": 2, "gamma": {"normal": [3, 0]}}}, "must be positive"),
        ({"red_noise": {"components": 2, "name": "dm_gp"}, "dm_gp": {"components": 2}}, "two signals named"),
        ({"band_noise": {"components": 2, "bands": "radar"}}, "holds no TOA of any pulsar"),
        ({"band_noise": {"components": 2, "bands": "lwo"}}, "neither under .signals.bands. nor a backend"),
        ({"band_noise": {"components": 2, "band": "low"}}, "takes bands"),
        ({"bands": {"x": {"without": {"flags": {"gruop": "UWL"}}}}}, "no pulsar has. The nearest: group"),
        ({"bands": {"x": {"mhz": [960, 0]}}}, "reversed bounds"),
        ({"dip": {"index": 1}}, "needs either t0"),
        ({"dip": {"stored": True, "index": 1}}, "its own index"),
        ({"solar_wind": True}, "lacks the positions"),
        ({"solar_wind_gp": {"components": 2}}, "lacks the positions"),
        ({"bayesephem": True}, "lacks the positions"),
        ({"gw": {"components": 2, "correlation": "hd", "dropout": True}}, "dropout has no meaning"),
        ({"gw": {"components": 2, "correlation": "binned", "bins": [30, 180]}}, "from 0 to 180"),
        ({"gw": {"components": 2, "correlation": "hd", "uncorrelated_components": 2}}, "less than the 2"),
        ({"white_noise": "varied"}, "a table of priors"),
        ({"ecorr": True}, "backends = true"),
    ],
)
def test_a_signal_that_cannot_be_built_is_refused(signals, message):
    with pytest.raises((eh.InputError, ValidationError), match=message):
        built(signals, cases.array_pulsars())


def test_stored_components_and_short_spans_are_checked():
    psr = copy.copy(cases.pulsar(0))
    psr.noisedict = psr.noisedict | {f"{psr.name}_red_components": 2.5}
    with pytest.raises(eh.InputError, match="red_components cannot be used"):
        built({"red_noise": {"components": "stored"}}, [psr])
    psr.freqs = np.where(psr.toas < psr.toas[0] + 1, 9500, psr.freqs)
    with pytest.raises(eh.InputError, match="span less than a day"):
        built({"red_noise": {"components": 2, "band": "radar", "span": "band"}}, [psr])


@pytest.mark.shared
@pytest.mark.parametrize("name", ["J0030+0451", "J1446-4701", "J1643-1224", "J1902-5105", "J1939+2134"])
def test_the_ppta_examples_are_the_published_models(name):
    folder = models.SHARED / "data" / "ppta_dr3"
    psr = read_feather(folder / "pulsars" / f"{name}.feather")
    theirs = runpy.run_path(folder / "models.py")["noise_pta"](psr)
    config, _ = read_config(EXAMPLES / "ppta" / f"{name}.toml")
    ours = assemble([psr], config.signals, config.data).pta
    assert ours.param_names == theirs.param_names
    np.testing.assert_allclose(point(ours), point(theirs))

    posterior = json.loads((models.SHARED / "reference" / f"ppta-{name}.json").read_text())["posterior"]
    medians = {key: summary["q50"] for key, summary in posterior.items()}
    expected = cases.enterprise_likelihood(theirs, [medians[key] for key in theirs.param_names])
    assert cases.enterprise_likelihood(ours, [medians[key] for key in ours.param_names]) == pytest.approx(
        expected, abs=1e-4
    )

    # As a noise file, those medians are read whole once their bands are declared.
    stated = config.signals.model_copy(update={"white_noise": "fixed", "ecorr": "stored"})
    fixed = assemble([psr], stated, Data(pulsars=[]), medians).pta
    white = {key for key in medians if key.endswith(("efac", "equad", "ecorr"))}
    assert set(fixed.param_names) == medians.keys() - white
    constants = {p.name: p.value for s in fixed[name]._signals for p in s._params.values() if p.name in white}
    assert constants == {key: medians[key] for key in white}
    with pytest.raises(eh.InputError, match="basis_ecorr_.*declare it"):
        assemble([psr], Signals(), Data(pulsars=[]), medians)


@pytest.mark.shared
def test_the_ng15_example_is_nanogravs_model():
    psrs = [read_feather(models.SHARED / "data" / "ng15" / f"{name}.feather") for name in ("J0437-4715", "J1853+1303")]
    config, _ = read_config(EXAMPLES / "ng15.toml")
    noise = psrs[0].noisedict | psrs[1].noisedict
    options = {"common_components": 14, "red_components": 30, "tm_marg": True, "tm_svd": True}
    theirs = model_general(psrs, orf="hd", noisedict=noise, **options)
    ours = assemble(psrs, config.signals, config.data).pta
    assert ours.param_names == [name.replace("gw_hd", "gw") for name in theirs.param_names]
    x = point(theirs)
    np.testing.assert_allclose(point(ours), x)
    assert cases.enterprise_likelihood(ours, x) == pytest.approx(cases.enterprise_likelihood(theirs, x), abs=1e-4)
