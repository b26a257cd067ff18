"""`enterprise-hier noise`, on three short pulsars: two with red noise, and one with none."""

import copy
import csv
import json
import shutil
import tomllib

import numpy as np
import pytest
from enterprise.signals import gp_signals, parameter, selections, signal_base, utils, white_signals
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.app import cli
from enterprise_hier.app.noise import command
from enterprise_hier.app.noise.folder import NoiseFolder
from enterprise_hier.errors import SamplingError
from enterprise_hier.execution.runner import Task

from .. import cases
from .configs import model_of

CONFIG = """
[data]
pulsars = "data/*.feather"
equad = "temponest"

[signals]
white_noise = "free"
red_noise = { optional = true, components = 6, gamma = 3 }
gw = { components = 3, log10_A = { uniform = [-16, -12] }, gamma = 3.0 }

[populations."*_red_noise_log10_A"]
family = "normal"
bounds = [-16, -12]
mu = { normal = [-14, 0.6] }
sigma = 0.5

[sampling]
ess = 100
seed = 1
workers = 1
"""
PSRS = [cases.pulsar(0, -12.8), cases.pulsar(1, -12.8), cases.pulsar(2, -20)]
LOUD, OTHER, QUIET = (psr.name for psr in PSRS)


def write(folder, *changes, psrs=PSRS):
    (folder / "data").mkdir(parents=True, exist_ok=True)
    for psr in psrs:
        copy.copy(psr).save_feather(str(folder / "data" / f"{psr.name}.feather"))
    text = CONFIG
    for old, new in changes:
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "run.toml").write_text(text, encoding="utf-8")
    return folder


def noise(folder, *words):
    return cli.main(["noise", str(folder / "run.toml"), "--out", str(folder / "out"), "--quiet", *words])


def rows(folder, name="models.csv"):
    return list(csv.DictReader((folder / "out" / name).read_text().splitlines()))


def array_of(folder):
    return tomllib.loads((folder / "out" / "array.toml").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = write(tmp_path_factory.mktemp("noise") / "an é [folder]")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cli.signal, "signal", lambda *_: None)
        assert noise(folder) == 0
    return folder


@pytest.fixture
def again(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved")


@pytest.fixture
def fitted(monkeypatch):
    """The pulsars that are fitted from now on."""
    names, real = [], command.fit_pulsar
    monkeypatch.setattr(command, "fit_pulsar", lambda job, *rest: names.append(job.psr.name) or real(job, *rest))
    return names


def test_it_chooses_what_was_injected_and_the_array_runs(again):
    assert {row["pulsar"]: row["chosen"] for row in rows(again)} == {
        LOUD: "red_noise",
        OTHER: "red_noise",
        QUIET: "no optional signal",
    }
    assert all(float(row["p_value"]) > 1e-3 for row in rows(again))
    assert len(rows(again, "candidates.csv")) == 6
    page = (again / "out" / "report.html").read_text(encoding="utf-8")
    assert page.count("data:image/png") == page.count("Whitened residuals: p") == 3
    model = model_of(again / "out" / "array.toml")
    own = {f"{LOUD}_red_noise_log10_A", f"{OTHER}_red_noise_log10_A"}
    assert set(model.names) == own | {"gw_log10_A", "red_noise_log10_A_mu"}


@pytest.mark.parametrize("equad", ["temponest", "tempo2"])
def test_enterprise_and_the_config_read_the_same_noise(tmp_path, equad):
    psr = copy.copy(PSRS[0])
    psr.residuals = psr.residuals + 2 * psr.toaerrs.mean() * np.random.default_rng(0).standard_normal(len(psr.toas))
    changes = [("temponest", equad), ('"free"', "{ efac = 1.3 }"), ("optional = true, ", ""), ("gw =", "# gw =")]
    assert noise(write(tmp_path, *changes, psrs=[psr])) == 0
    best, medians = (json.loads((tmp_path / "out" / f"{name}.json").read_text()) for name in ("best", "medians"))
    assert best.keys() == medians.keys()

    constant, backends = parameter.Constant(), selections.Selection(selections.by_backend)
    white = white_signals.MeasurementNoise(constant, constant if equad == "tempo2" else None, backends)
    if equad == "temponest":
        white += white_signals.TNEquadNoise(constant, backends)
    red = gp_signals.FourierBasisGP(utils.powerlaw(log10_A=parameter.Uniform(-20, -11), gamma=3), components=6)
    pta = signal_base.PTA([(gp_signals.MarginalizingTimingModel(use_svd=True) + white + red)(psr)])
    pta.set_default_params(best)
    stock = cases.enterprise_likelihood(pta, [best[pta.param_names[0]]])

    fitted, array = model_of(tmp_path / "run.toml"), model_of(tmp_path / "out" / "array.toml")
    assert len(array.physical_names) == 1 < len(fitted.physical_names)
    for model in (fitted, array):
        assert model.log_likelihood([best[name] for name in model.physical_names]) == pytest.approx(stock, abs=1e-5)
    result = eh.Result.load(tmp_path / "out" / "pulsars" / psr.name / "result.nc")
    draws = np.column_stack([result.samples[name] for name in fitted.physical_names])
    assert stock > fitted.log_likelihood(draws).max() - 0.1


def test_a_chosen_result_loads_and_reweights(again):
    result = eh.Result.load(again / "out" / "pulsars" / LOUD / "result.nc")
    assert result.ess >= 100
    job = command.pulsar_jobs(command.Plan.read(again / "run.toml"))[LOUD]
    model = eh.Model(
        job.assembly({"red_noise": "yes"}).pta, {cases.AMPLITUDE: eh.NormalPopulation(-13, 0.5, (-16, -12))}
    )
    new = eh.reweight(result, model, ess=50, **cases.QUIET)
    assert new.diagnostics["reweighting"] == "weights"
    ratios = 9 * stats.truncnorm.pdf(result.samples[f"{LOUD}_red_noise_log10_A"], -6, 2, -13, 0.5)
    assert new.log_evidence == pytest.approx(result.log_evidence + np.log(ratios.mean()), abs=0.01)


def test_only_what_is_missing_or_changed_is_fitted_again(again, fitted, capsys):
    before = (again / "out" / "candidates.csv").read_text()
    assert noise(again) == 2
    assert "--overwrite" in capsys.readouterr().err
    # As a kill leaves it.
    NoiseFolder(again / "out").begin()
    (again / "out" / "pulsars" / QUIET / "evidences.json").write_text("{")
    assert noise(again) == 0
    assert (fitted, (again / "out" / "candidates.csv").read_text()) == ([QUIET], before)

    NoiseFolder(again / "out").begin()
    assert noise(again, "--seed", "2") == 2
    assert noise(again, "--overwrite", "--threshold", "-5") == 0
    assert fitted == [QUIET, QUIET]
    assert [row["chosen"] for row in rows(again)] == ["red_noise"] * 3


def test_a_failure_costs_no_other_pulsar(again, fitted, capsys):
    broken = copy.copy(PSRS[1])
    broken.residuals = np.where(np.arange(len(broken.toas)) == 3, np.nan, broken.residuals)
    assert noise(write(again, psrs=[broken]), "--overwrite") == 1
    assert f"{OTHER}: " in capsys.readouterr().err
    assert [row["pulsar"] for row in rows(again) if row["failure"]] == [OTHER]
    assert set(model_of(again / "out" / "array.toml").data) == {LOUD, QUIET}
    assert "LEFT OUT" in (again / "out" / "array.toml").read_text(encoding="utf-8")
    array = again / "out" / "array.toml"
    written = array.read_bytes()
    array.write_bytes(written + b"# mine")
    assert noise(write(again)) == 2
    assert "array.toml has been edited" in capsys.readouterr().err
    array.write_bytes(written)
    assert noise(again) == 0
    assert fitted == [OTHER]


def test_a_pulsar_that_kills_its_workers_takes_no_other_with_it():
    class Dying:
        def as_finished(self, stage, tasks):
            if any(task.arguments == ("bad",) for task in tasks):
                raise SamplingError("Workers were lost")
            yield from enumerate(task.arguments for task in tasks)

    tasks = {name: Task(print, None, (name,)) for name in ("bad", "good")}
    assert dict(command._outcomes(Dying(), tasks)) == {"bad": "Workers were lost", "good": ("good",)}


def test_a_model_with_no_parameter_has_its_likelihood_as_its_evidence(tmp_path, capsys):
    psr = PSRS[2]
    changes = [('white_noise = "free"', ""), ('equad = "temponest"', ""), ("components = 6", "components = [2, 6]")]
    assert noise(write(tmp_path, *changes, psrs=[psr])) == 0
    assert "population *_red_noise_log10_A is left out" in capsys.readouterr().err
    candidates = rows(tmp_path, "candidates.csv")
    assert [row["candidate"] for row in candidates] == ["no optional signal", "red_noise (2)", "red_noise (6)"]
    silent = cases.enterprise_likelihood(cases.red_pta([psr]), [-30])
    assert float(candidates[0]["log_evidence"]) == pytest.approx(silent, abs=0.05)
    assert model_of(tmp_path / "out" / "array.toml").names == ["gw_log10_A"]
    assert not (tmp_path / "out" / "pulsars" / psr.name / "result.nc").exists()


def test_populations_decide_what_stays_open_in_the_array(again, fitted):
    optional = (
        'family = "optional"\nshare = { uniform = [0, 1] }\n[populations."*_red_noise_log10_A".population]\nfamily'
    )
    white = '[populations."*_efac"]\nfamily = "normal"\nmu = 1\nsigma = 0.2\nbounds = [0.01, 10]\n[sampling]'
    assert noise(write(again, ("family", optional), ("[sampling]", white)), "--overwrite") == 0
    assert not fitted
    signals = array_of(again)["signals"]
    assert signals["white_noise"] == "free"
    assert signals["pulsars"][QUIET] == {"red_noise": {"components": 6, "gamma": 3}}


def test_an_optional_population_keeps_any_amplitudes_signal_and_ignored_keys_stay_out(tmp_path):
    dip = f"{QUIET}_expd-2.0_56000_56100_t0"
    normal = CONFIG[CONFIG.index("[populations") : CONFIG.index("[sampling]")]
    optional = '[populations."*_Amp"]\nfamily = "optional"\nshare = 0.5\n'
    optional += 'population = { family = "uniform", lower = -9, upper = -5 }\n'
    changes = [
        ('equad = "temponest"', 'noise = "noise.json"\nignore_noise = "*expd*"'),
        ('white_noise = "free"\nred_noise =', "dip.stored = true\nannual_dm = { optional = true, phase = 1 }\n#"),
        (normal, optional),
    ]
    (tmp_path / "noise.json").write_text(json.dumps(PSRS[2].noisedict | {dip: 56050}))
    assert noise(write(tmp_path, *changes, psrs=PSRS[2:])) == 0
    assert rows(tmp_path)[0]["chosen"] == "no optional signal"
    assert model_of(tmp_path / "out" / "array.toml").names == [f"{QUIET}_annual_dm_log10_Amp", "gw_log10_A"]


def test_a_free_spectrum_is_kept_and_stands_whole_in_both_dictionaries(tmp_path, fitted):
    spectrum = ("optional = true, components = 6, gamma = 3", 'components = 2, spectrum = "free"')
    write(tmp_path, spectrum, ('white_noise = "free"', ""), psrs=PSRS[:1])
    assert noise(tmp_path) == noise(tmp_path, "--overwrite") == 0
    assert fitted == [LOUD]
    for name in ("best", "medians"):
        values, vector = json.loads((tmp_path / "out" / f"{name}.json").read_text()), f"{LOUD}_red_noise_log10_rho"
        assert values[vector] == [values[f"{vector}_0"], values[f"{vector}_1"]]


def test_several_signals_under_one_key_keep_their_names(tmp_path):
    several = (
        "red_noise = [{ optional = true, components = 2, gamma = 0, log10_A = -25 }, { components = 6, gamma = 3 }]"
    )
    bands = 'band_noise = { optional = true, bands = ["low", "all"], components = 2 }'
    bands += "\nbands.all = {}\nbands.low.mhz = [0, 1]"
    write(tmp_path, ("red_noise = {", f"{several}\n{bands}\n#"), psrs=PSRS[:1])
    with pytest.raises(eh.InputError, match="'low' holds no TOA"):
        command.pulsar_jobs(command.Plan.read(tmp_path / "run.toml"))
    write(tmp_path, ("red_noise = {", f"{several}\n{bands.replace('[0, 1]', '[0, 1500]')}\n#"), psrs=PSRS[:1])
    (job,) = command.pulsar_jobs(command.Plan.read(tmp_path / "run.toml")).values()
    assert len(job.menu.candidates) == 8
    assembly = job.assembly({"red_noise1": None, "band_noise_low": None, "band_noise_all": "yes"})
    assert [name for name in assembly.notes[LOUD] if "noise2" in name or "band" in name] == [
        "red_noise2",
        "band_noise_all",
    ]
    assert "red_noise1" not in assembly.notes[LOUD]


@pytest.mark.parametrize(
    ("action", "change", "message"),
    [
        ("run", ("", ""), "leaves a choice of models"),
        ("run", ("optional = true, components = 6", "components = [3, 6]"), "leaves a choice of models"),
        (
            "run",
            ("red_noise = { optional = true,", f'pulsars."{LOUD}".red_noise = {{ optional = true,'),
            "leaves a choice",
        ),
        ("noise", ("gw = {", "gw = { optional = true,"), "common signal"),
        ("noise", ("components = 6", "components = []"), "a list of those"),
        ("noise", ("components = 6", "components = [3, 0]"), "a list of those"),
        ("noise", ("optional = true", 'optional = "no"'), "boolean"),
        ("noise", ("components = 6", f"components = {list(range(1, 65))}"), "65 candidate models"),
        ("noise", ("[sampling]", "[noise]\nthreshold = nan\n[sampling]"), "finite"),
        ("noise", ("ess = 100", "ess = 1"), "ess must be"),
        ("noise", ('family = "normal"', "family = 3"), "family must be"),
        ("noise", ("seed = 1", "settings = { pools = 1 }"), "needs sampler"),
    ],
)
def test_refusals(tmp_path, capsys, action, change, message):
    write(tmp_path, change, psrs=PSRS[:1])
    assert cli.main([action, str(tmp_path / "run.toml"), "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_check_lists_the_candidates(finished, capsys):
    assert cli.main(["check", str(finished / "run.toml")]) == 0
    said = capsys.readouterr().out
    assert f"{LOUD}: 2 (red_noise: no, yes)" in said
    assert "red_noise (all 3 pulsars): 6 frequencies from" in said


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ([("*_red_noise_log10_A", "*_red_noise_log10A")], "matches no free parameter"),
        ([('"free"', '"fixed"'), ("[signals]", 'ignore_noise = "*"\n[signals]')], "has no efac"),
    ],
)
def test_check_finds_what_would_fail_later(tmp_path, capsys, changes, message):
    assert cli.main(["check", str(write(tmp_path, *changes, psrs=PSRS[:1]) / "run.toml")]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("name", ["..", "../x", "/etc", "a\\b"])
def test_a_name_cannot_leave_the_folder(tmp_path, name):
    assert NoiseFolder(tmp_path).of(name).resolve().parent == tmp_path.resolve() / "pulsars"
