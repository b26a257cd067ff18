import copy
import functools
import hashlib
import http.server
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from html.parser import HTMLParser
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from distributed import LocalCluster
from enterprise.signals.parameter import Constant

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.app import cli, datasets
from enterprise_hier.app.pipeline import Plan
from enterprise_hier.support.files import exclusive

from .. import cases
from ..likelihood.test_likelihood import kernel_ecorr

COMMAND = [sys.executable, "-m", "enterprise_hier"]
CONFIG = """
[data]
pulsars = "data/*.feather"

[signals]
red_noise = { components = 6, gamma = 3 }
gw = { components = 3, correlation = "hd", log10_A = { uniform = [-16, -12] }, gamma = 3.0 }

[populations."*_red_noise_log10_A"]
family = "normal"
bounds = [-16, -12]
mu = { normal = [-14, 0.6] }
sigma = { uniform = [0.3, 1.2] }

[sampling]
seed = 1
workers = 1
"""
POINT = [-13.5, -14.2, -13.1, -14.0]


@pytest.fixture
def folder(tmp_path):
    place = tmp_path / "an é [folder]"
    (place / "data").mkdir(parents=True)
    for psr in cases.array_pulsars():
        copy.copy(psr).save_feather(str(place / "data" / f"{psr.name}.feather"))
    return place


def config(folder, old="", new="", extra=""):
    assert old in CONFIG
    (folder / "run.toml").write_text(CONFIG.replace(old, new, 1) + extra, encoding="utf-8")
    return str(folder / "run.toml")


def model_of(path):
    return Plan.read(Path(path)).model()


def with_noise(folder, entries, equad=""):
    (folder / "noise.json").write_text(json.dumps(entries))
    return config(folder, "[data]", f'[data]\nnoise = "noise.json"\n{equad}')


def stored_noise(spelling="log10_t2equad"):
    return {
        key.replace("log10_t2equad", spelling): v for psr in cases.array_pulsars() for key, v in psr.noisedict.items()
    }


@pytest.fixture(autouse=True)
def keep_sigterm():
    handler = signal.getsignal(signal.SIGTERM)
    yield
    signal.signal(signal.SIGTERM, handler)


def test_a_run_writes_the_right_result_and_never_overwrites_it(folder, capsys):
    out = folder / "out"
    run = ["run", config(folder), "--out", str(out)]
    assert cli.main(run) == 0
    assert "\r" not in capsys.readouterr().err
    assert {file.name for file in out.iterdir()} - {".lock"} == {"result.nc", "report.html"}
    cases.assert_matches(eh.Result.load(out / "result.nc"), cases.array_truth(cases.small_array("hd")))
    page = (out / "report.html").read_text()
    assert all(part in page for part in ("Converged.", "Shrinkage", "Prior sensitivity", "ln Z =", "--seed 1"))

    before = (out / "result.nc").read_bytes()
    assert cli.main([*run, "--seed", "2"]) == 2
    assert "--overwrite" in capsys.readouterr().err
    with exclusive(out):
        assert cli.main([*run, "--overwrite"]) == 2
    assert "Another run" in capsys.readouterr().err
    assert (out / "result.nc").read_bytes() == before
    (folder / "first.nc").write_bytes(before)
    assert cli.main([*run, "--seed", "2", "--overwrite", "--quiet"]) == 0
    assert capsys.readouterr() == ("", "")

    assert cli.main(["summary", str(out)]) == 0
    assert cli.main(["compare", str(out), str(folder / "first.nc"), "--plot", str(folder / "both.png")]) == 0
    assert "ln Bayes factor" in capsys.readouterr().out
    assert cli.main(["report", str(folder / "first.nc")]) == 0
    assert (folder / "report.html").read_text() == page


def test_a_failed_run_exits_with_1(folder):
    path = config(folder, extra='sampler = "nested"\nsettings = { nlive = 100, max_levels = 1, redraw = false }')
    assert cli.main(["run", path, "--out", str(folder / "out")]) == 1


def test_a_killed_run_goes_on_to_the_same_result(folder):
    run = [*COMMAND, "run", config(folder), "--quiet", "--out"]
    tasks = folder / "out" / "checkpoint" / "main" / "tasks"
    for how, ready, code in (
        (signal.SIGKILL, lambda: len(list(tasks.glob("*.npz"))) > 5, -9),
        (signal.SIGTERM, lambda: len(list(tasks.glob("*.npz"))) > 20, 143),
        (signal.SIGKILL, (folder / "out" / "result.nc").exists, -9),
    ):
        with subprocess.Popen([*run, folder / "out"]) as process:
            while not ready() and process.poll() is None:
                time.sleep(0.005)
            process.send_signal(how)
        assert process.returncode == code
    assert cli.main([*run[3:], str(folder / "out")]) == 0
    assert (folder / "out" / "report.html").exists()
    unbroken = eh.sample(model_of(config(folder)), seed=1, **cases.QUIET)
    np.testing.assert_equal(eh.Result.load(folder / "out" / "result.nc").samples, unbroken.samples)


@pytest.mark.parametrize("how", ["dask", "mpi"])
def test_clusters_give_the_same_result(folder, how):
    path = config(folder, extra="[report]\nshrinkage = false")
    run = ["run", path, "--quiet", "--out", str(folder / "out")]
    if how == "dask":
        with LocalCluster(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as cluster:
            assert cli.main([*run, "--scheduler", cluster.scheduler_address]) == 0
    else:
        if not (shutil.which("mpirun") and find_spec("mpi4py")) and not os.environ.get(
            "ENTERPRISE_HIER_REQUIRE_SHARED"
        ):
            pytest.skip("needs Open MPI's mpirun")
        local = ["--oversubscribe", "--mca", "btl", "self,vader", "--mca", "oob_tcp_if_include", "lo"]
        as_root = ["--allow-run-as-root"] * (os.geteuid() == 0)
        # An explicit environment leaves out what this process's own MPI start-up has set.
        subprocess.run(
            ["mpirun", *local, *as_root, "-n", "3", *COMMAND, *run, "--mpi"],
            check=True,
            timeout=240,
            env=dict(os.environ),
        )
    np.testing.assert_equal(
        eh.Result.load(folder / "out" / "result.nc").samples, eh.sample(model_of(path), seed=1, **cases.QUIET).samples
    )


def test_decorrelation_and_a_users_own_builder_and_population(folder):
    (folder / "neighbour.py").write_text(
        "from tests import cases\nfrom tests.test_populations import LaplacePopulation"
    )
    (folder / "mine.py").write_text(
        "from neighbour import *\ndef build():\n    return cases.red_pta([cases.pulsar(0)])"
    )
    (folder / "own.toml").write_text(
        'pta = "mine.py:build"\n[populations."*_log10_A"]\nfamily = "mine.py:LaplacePopulation"\n'
        "loc = { uniform = [-15, -13] }\nscale = 0.5\n"
        "[decorrelation]\nsettings = { steps = 20, draws = 2000 }\n"
        '[sampling]\nsampler = "nested"\nsettings = { nlive = 200.0, max_levels = 3 }\nworkers = 1'
    )
    assert cli.main(["run", str(folder / "own.toml"), "--out", str(folder / "out")]) == 0
    assert "log10_A_loc_tilde" in eh.Result.load(folder / "out" / "result.nc").samples
    assert (
        eh.DecorrelatedModel.load(folder / "out" / "flows.npz", model_of(folder / "own.toml")).names[0]
        == "log10_A_loc_tilde"
    )


def test_init_writes_a_config_that_check_accepts(folder, capsys):
    path = str(folder / "new.toml")
    assert [cli.main(["init", path]), cli.main(["init", path]), cli.main(["check", path])] == [0, 2, 0]
    assert "red_noise_gamma_sigma" in capsys.readouterr().out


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


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_names_that_hold_html_stay_text_in_a_self_contained_report(folder):
    name = "<script>alert(1)</script>$x^$"
    cases.renamed(cases.pulsar(5), name).save_feather(str(folder / "data" / "odd.feather"))
    path = Path(config(folder, extra="ess = 100 # <i>")).rename(folder / "<b>&amp;.toml")
    assert cli.main(["run", str(path), "--out", str(folder / "out"), "--quiet"]) == 0
    page = Page((folder / "out" / "report.html").read_text())
    assert not page.tags & {"script", "b", "i"}
    assert name in page.text
    assert "<b>&amp;.toml" in page.text
    assert len(page.links) == 4
    assert all(link.startswith("data:image/png") for link in page.links)


def test_fetch_checks_and_caches_its_downloads(tmp_path, monkeypatch, capsys):
    served, requests = tmp_path / "served", []
    served.mkdir()
    (served / "J0000+0000.feather").write_bytes(b"pulsar")
    (tmp_path / "epta_dr2.txt").write_text(f"J0000+0000.feather sha256:{hashlib.sha256(b'pulsar').hexdigest()}")
    monkeypatch.setattr(datasets, "files", lambda package: tmp_path)
    monkeypatch.setattr(time, "sleep", lambda seconds: None)
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *details):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=served)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        fetch = ["fetch", "epta-dr2", "--url", f"http://127.0.0.1:{server.server_port}/", "--to"]
        assert [cli.main([*fetch, str(tmp_path / "data")]) for _ in range(2)] == [0, 0]
        assert len(requests) == 1
        (served / "J0000+0000.feather").write_bytes(b"tampered")
        assert cli.main([*fetch, str(tmp_path / "other")]) == 1
        server.shutdown()
    assert (tmp_path / "data" / "J0000+0000.feather").read_bytes() == b"pulsar"
    assert not any((tmp_path / "other").iterdir())
    assert "did not arrive as published" in capsys.readouterr().err


@pytest.mark.shared
def test_the_checksums_are_those_of_the_published_files():
    listed = dict(line.split() for line in (Path(datasets.__file__).with_name("epta_dr2.txt")).read_text().splitlines())
    assert listed == {
        p.name: f"sha256:{hashlib.sha256(p.read_bytes()).hexdigest()}" for p in models.SHARED.glob("data/epta_dr2/*")
    }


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
