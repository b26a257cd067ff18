"""Configs: what they build, and what they refuse."""

import re
import shutil
import tomllib
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

from benchmarks import models
from enterprise_hier.app import cli
from enterprise_hier.app.config.schema import Signals

from .. import cases
from .configs import CONFIG, config, model_of


def test_init_writes_a_config_that_check_accepts(folder, capsys):
    path = str(folder / "new.toml")
    assert [cli.main(["init", path]), cli.main(["init", path]), cli.main(["check", path])] == [0, 2, 0]
    said = capsys.readouterr().out
    assert "red_noise_gamma_sigma" in said
    assert re.search(r"dm_gp .all 3 pulsars.: 100 frequencies from .* array's span of .* span = .pulsar.", said)


def test_the_template_holds_with_its_signals_switched_on():
    text = (files("enterprise_hier.app") / "templates" / "config.toml").read_text()
    table = text[text.index("\n[signals]") : text.index("# All parameters")]
    signals = Signals.model_validate(tomllib.loads(re.sub(r"(?m)^# (\[|\w+ = )", r"\1", table))["signals"])
    assert signals.band_noise[0].bands == list(signals.bands)


@pytest.mark.parametrize("source", ["files", "builder"])
def test_two_data_sets_of_one_pulsar_can_be_declared(folder, source):
    psr = cases.pulsar(0)
    other = cases.renamed(cases.pulsar(7), psr.name + "ao")
    other.pos, other.theta, other.phi = psr.pos, psr.theta, psr.phi
    other.save_feather(str(folder / "data" / "other.feather"))
    (folder / "mine.py").write_text(
        "from pathlib import Path\nfrom tests.cases import red_pta\n"
        "from enterprise_hier.app.config.pulsars import read_feather\n"
        "build = lambda: red_pta([read_feather(f) for f in Path(__file__).parent.glob('data/*')])"
    )
    text = 'pta = "mine.py:build"' if source == "builder" else CONFIG.replace('"hd"', '"none"')
    (folder / "run.toml").write_text(f'same_pulsar = [["{psr.name}", "{other.name}"]]\n{text}')
    assert model_of(folder / "run.toml").source.same_pulsar == ((psr.name, other.name),)


def test_every_family_and_each_pulsars_own_signals(folder, capsys):
    first, second, _ = (psr.name for psr in cases.array_pulsars())
    (folder / "run.toml").write_text(f"""
        [data]
        pulsars = "data"
        [signals]
        red_noise = {{ components = 4 }}
        dm_gp = {{ components = 5 }}
        gw = {{ components = 2, spectrum = "free" }}
        pulsars."{first}" = {{ dm_gp = false, chrom_gp = {{ components = 3 }}, dip = {{ t0 = [56000, 56100] }} }}
        pulsars."{second}" = {{ white_noise = "free" }}
        [populations."*_red_noise_log10_A, *_red_noise_gamma"]
        family = "bivariate"
        bounds = [[-18, -10], [0, 7]]
        mu = [{{ uniform = [-18, -10] }}, 3]
        sigma = [{{ log_uniform = [0.1, 3] }}, 1]
        rho = {{ uniform = [-0.9, 0.9] }}
        [populations."*_dm_gp_log10_A"]
        family = "mixture"
        name = "dm"
        weight = {{ beta = [2, 1] }}
        components = [
            {{ family = "normal", mu = -13, sigma = {{ uniform = [0.1, 1] }}, bounds = [-inf, inf] }},
            {{ family = "uniform", lower = -20, upper = -15 }},
        ]
    """)
    assert cli.main(["check", str(folder / "run.toml")]) == 0
    text = capsys.readouterr().out
    for part in (
        "red_noise_rho",
        "dm_weight",
        "dm_sigma_0",
        "gw_log10_rho_1",
        f"{second}_L1_efac",
        f"{first}_chrom_gp_gamma",
        f"deterministic signal ({first}_dip",
    ):
        assert part in text
    assert f"{first}_dm_gp" not in text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[sampling]", "[samplng]", "did you mean 'sampling'"),
        ("components = 6", "component = 6", "did you mean 'components'"),
        ("sigma =", "sigam =", "did you mean 'sigma'"),
        ('"normal"', '"nromal"', "did you mean 'normal'"),
        ("{ normal =", "{ norml =", "did you mean normal"),
        ("[signals]", "[signals]\nseed = 3", "belongs under [sampling]"),
        ("[0.3, 1.2]", "[1.2, 0.3]", "reversed bounds"),
        ("[0.3, 1.2]", "[-1, 1]", "must be positive"),
        ("seed = 1", 'sampler = "poled"', "none of auto, pooled"),
        ("seed = 1", "settings = { batches = 4 }", 'needs sampler = "pooled"'),
        ("seed = 1", 'sampler = "pooled"\nsettings = { batchs = 4 }', "did you mean 'batches'"),
        ("seed = 1", 'mpi = true\nscheduler = "tcp://127.0.0.1:1"', "either a Dask scheduler or MPI"),
        ("[data]", 'pta = "mine.py:build"\n[data]', "give either"),
        ("[data]", '[data]\nexclude = "J0"', "data.exclude names"),
        ("[data]", 'same_pulsar = ["J0", "J1"]\n[data]', "same_pulsar"),
        ("[signals]", "[signals]\npulsars.J0.gw = false", "belongs under [signals]"),
        ("seed = 1", "seed = ", "not valid TOML"),
        ("seed = 1", "seed = true", "sampling.seed"),
        ("*.feather", "*.fether", "No file matches"),
        ('"hd"', '"hellings"', "signals.gw.correlation"),
        ("[signals]", '[signals]\npulsars."J0000+0000" = { red_noise = false }', "not among the pulsars"),
    ],
)
def test_a_wrong_config_exits_with_2_and_says_why(folder, capsys, old, new, message):
    assert cli.main(["run", config(folder, old, new), "--out", str(folder / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (folder / "out").exists()


@pytest.mark.shared
def test_the_example_configs_build_the_intended_models(tmp_path):
    ours, expected = model_of(models.SHARED / "examples" / "array.toml"), models.benchmark_model("array-hd")
    x = expected.prior.from_unit(np.full(110, 0.45))
    assert ours.names == expected.names
    assert (ours.log_prior(x), ours.log_likelihood(x[8:])) == pytest.approx(
        (expected.log_prior(x), expected.log_likelihood(x[8:])), abs=1e-6
    )

    shutil.copy(Path(__file__).parents[2] / "examples" / "epta.toml", tmp_path)
    (tmp_path / "data").symlink_to(models.SHARED / "data" / "epta_dr2")
    names = model_of(tmp_path / "epta.toml").names
    assert {"J1713+0747_dip_t0", "J0613-0200_chrom_gp_gamma", "J0030+0451_red_noise_gamma"} <= set(names)
    assert "J0030+0451_dm_gp_gamma" not in names
