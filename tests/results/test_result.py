import dataclasses
import json
from pathlib import Path

import arviz
import h5py
import numpy as np
import pytest
from enterprise_extensions.frequentist.optimal_statistic import OptimalStatistic
from enterprise_extensions.models import model_2a
from matplotlib.image import imread

import enterprise_hier as eh

from .. import cases


def assert_same(first, second):
    for field in dataclasses.fields(first):
        np.testing.assert_equal(getattr(first, field.name), getattr(second, field.name), field.name)
    assert list(first.samples) == list(second.samples)


def test_a_result_comes_back_whole_and_arviz_reads_it(array_result, tmp_path):
    path = tmp_path / "new folder" / "résultat.nc"
    array_result.save(path)
    assert_same(eh.Result.load(path), array_result)
    assert [file.name for file in path.parent.iterdir()] == [path.name]
    means = arviz.summary(arviz.from_netcdf(path), kind="stats", round_to="none")["mean"]
    assert means["gw_log10_A"] == pytest.approx(array_result.samples["gw_log10_A"].mean())


def test_any_parameter_name_survives_saving(tmp_path):
    names = ["J0000+0000_L/S_efac", "100%", "<b>é$x$", "a%2Fb"]
    result = eh.Result({name: np.arange(5.0) + i for i, name in enumerate(names)}, 1.0, 0.1, 5.0, seed=2**70)
    result.save(tmp_path / "odd.nc")
    assert_same(eh.Result.load(tmp_path / "odd.nc"), result)


def test_a_failed_save_leaves_the_old_file(one_result, array_result, tmp_path, monkeypatch):
    one_result.save(tmp_path / "r.nc")

    def half_write(self, data):
        with self.open("wb") as file:
            file.write(data[:1000])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_write)
    with pytest.raises(OSError, match="No space"):
        array_result.save(tmp_path / "r.nc")
    assert_same(eh.Result.load(tmp_path / "r.nc"), one_result)
    assert len(list(tmp_path.iterdir())) == 1


def test_damaged_foreign_and_newer_files_are_refused(one_result, tmp_path):
    path = tmp_path / "r.nc"
    one_result.save(path)
    whole = path.read_bytes()
    middle = whole.index(next(iter(one_result.samples.values()))[100:104].tobytes())
    for contents in (whole[: len(whole) // 2], b"text", whole[:middle] + b"12345678" + whole[middle + 8 :]):
        path.write_bytes(contents)
        with pytest.raises(eh.InputError, match="damaged"):
            eh.Result.load(path)
    path.write_bytes(whole)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(eh.InputError, match="format version 99"):
        eh.Result.load(path)


def test_the_summary_says_what_ran_and_what_was_replaced(array_result):
    text, name = array_result.summary(truth={"gw_log10_A": -14.0}), f"{cases.pulsar(0).name}_red_noise_log10_A"
    for expected in (
        f"{array_result.log_evidence:.3f}",
        "pooled",
        "direct (fixed white noise",
        f"{name}: Uniform(pmin=-16",
        "injected",
        "95% upper limit",
    ):
        assert expected in text


def test_quoted_numbers_match_a_bivariate_normal():
    gamma, noise = np.random.default_rng(0).standard_normal((2, 100_000))
    result = eh.Result({"gw_gamma": 4 + gamma, "gw_log10_A": -14 - 0.4 * gamma + 0.1 * noise}, 0.0, 0.0, 1e5)
    assert result.interval("gw_gamma") == pytest.approx((4 - 1.645, 4, 4 + 1.645), abs=0.02)
    assert result.upper_limit("gw_gamma") == pytest.approx(4 + 1.645, abs=0.02)
    amplitude = result.amplitude_at(13 / 3)
    assert (amplitude.mean(), amplitude.std()) == pytest.approx((-14 - 0.4 / 3, 0.1), abs=0.003)
    with pytest.raises(eh.SamplingError, match="draws lie around"):
        result.amplitude_at(9)


def test_the_corner_plot_marks_injected_values(one_result, tmp_path):
    names = one_result.select("J*")
    figure = one_result.plot_corner("J*", truth={names[0]: 3.25}, path=tmp_path / "corner.png")
    assert len(figure.axes) == 3
    assert [line.get_xdata()[0] for axes in figure.axes for line in axes.lines] == [3.25, 3.25]
    assert imread(tmp_path / "corner.png").std() > 0.05


def test_chain_folders_go_out_and_come_back(array_result, tmp_path):
    array_result.save_chain(tmp_path, cases.small_array())
    *x, log_posterior, log_likelihood, _, _ = np.loadtxt(tmp_path / "chain_1.txt")[7]
    assert log_likelihood == pytest.approx(cases.small_array().log_likelihood(x[:4]), abs=1e-8)
    assert log_posterior - log_likelihood == pytest.approx(cases.small_array().log_prior(x[4:] + x[:4]), abs=1e-8)
    back = eh.Result.load_chain(tmp_path)
    np.testing.assert_array_equal(np.sort(back.samples["gw_log10_A"]), np.sort(array_result.samples["gw_log10_A"]))
    assert back.ess <= array_result.ess
    with pytest.raises(eh.InputError, match="already holds a chain"):
        array_result.save_chain(tmp_path)


def test_a_foreign_chain_loses_its_burn_in_and_reports_its_autocorrelation(tmp_path):
    rng, rows = np.random.default_rng(0), np.zeros((20_000, 6))
    for i in range(1, len(rows)):
        rows[i, :2] = 0.9 * rows[i - 1, :2] + rng.standard_normal(2)
    rows[:4000, 0] += 50
    lines = ["\t".join(map(str, row)) for row in rows]
    (tmp_path / "chain_1.txt").write_bytes("\r\n".join([*lines, "0.1\t0."]).encode())
    (tmp_path / "pars.txt").write_bytes("\ufeffgw_gamma\r\nJ1744-1134_efac\r\n\r\n".encode())
    result = eh.Result.load_chain(tmp_path)
    assert abs(result.samples["gw_gamma"].mean()) < 0.3
    assert result.ess == pytest.approx(15_000 * 0.1 / 1.9, rel=0.25)
    assert "J1744-1134_efac" in result.summary()
    (tmp_path / "pars.txt").write_text("gw_gamma\n")
    with pytest.raises(eh.InputError, match="6 columns"):
        eh.Result.load_chain(tmp_path)


@pytest.mark.filterwarnings("ignore")
def test_the_optimal_statistic_takes_our_noise_dictionary_and_chain(tmp_path):
    psrs = cases.array_pulsars()
    pta = eh.repair(model_2a(psrs, noisedict={k: v for psr in psrs for k, v in psr.noisedict.items()}, components=5))
    result = eh.sample(
        eh.Model(pta, {"*_red_noise_log10_A": cases.amplitude_population()}), ess=100, seed=1, **cases.QUIET
    )
    statistic = OptimalStatistic(psrs, pta=pta)
    noise = json.loads(json.dumps(result.noise_dictionary()))
    assert list(noise) == pta.param_names
    assert np.isfinite(statistic.compute_os(noise)[-2:]).all()

    result.save_chain(tmp_path)
    chain, names = np.loadtxt(tmp_path / "chain_1.txt")[:1], (tmp_path / "pars.txt").read_text().split()
    marginalised = statistic.compute_noise_marginalized_os(chain, param_names=names, N=1)[3]
    first = {name: result.samples[name][0] for name in pta.param_names}
    assert marginalised[0] == pytest.approx(statistic.compute_os(first)[3])
