"""Chain folders: several models in one, export to other tools, and damage."""

import json
from dataclasses import replace

import numpy as np
import pytest
from enterprise.signals import gp_signals
from enterprise.signals.parameter import Uniform
from enterprise_extensions.frequentist.optimal_statistic import OptimalStatistic
from enterprise_extensions.hypermodel import HyperModel as StockHyperModel
from enterprise_extensions.sampler import save_runtime_info
from la_forge.core import Core

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals
from enterprise_hier.results.model_chains import Models

from .. import cases


def write(folder, columns, file="chain_1.txt"):
    rows = np.column_stack(list(columns.values()))
    np.savetxt(folder / file, np.hstack([rows, np.ones((len(rows), 4))]), fmt="%.6f")
    (folder / "pars.txt").write_text("".join(f"{name}\n" for name in columns))


def hopping(seed, shares=(0.2, 0.5, 0.3), count=6000, stay=20):
    """Model indices that are redrawn once in `stay` steps on average."""
    rng = np.random.default_rng(seed)
    return rng.choice(len(shares), count, p=shares)[np.cumsum(rng.random(count) < 1 / stay)]


def three_models(folder, seed=0, **options):
    rng, index = np.random.default_rng(seed), hopping(seed, **options)
    amplitude = np.where(index == 2, rng.normal(-7, 0.1, len(index)), rng.uniform(-10, -2, len(index)))
    jitter = rng.uniform(-0.49, 0.49, len(index))
    write(folder, {"shared": rng.normal(index, 0.1), "nmodel": index + jitter, "dip_log10_A": amplitude})


LISTS = {0: ["shared"], 1: ["shared"], 2: ["shared", "dip_log10_A"]}


def test_a_chain_of_several_models_is_refused_until_one_is_picked(tmp_path):
    three_models(tmp_path)
    with pytest.raises(eh.InputError, match=r"nmodel.*odds of model 0 over model 1: 0\.\d+ ± .*model=1"):
        eh.Result.load_chain(tmp_path)
    unlisted = eh.Result.load_chain(tmp_path, model=0)
    assert "those of other models remain" in unlisted.summary()
    assert "include any log_weights" in unlisted.summary()

    (tmp_path / "model_params.json").write_text(json.dumps(LISTS))
    assert list(eh.Result.load_chain(tmp_path, model=0).samples) == ["shared"]
    dip = eh.Result.load_chain(tmp_path, model=np.int64(2))
    assert dip.upper_limit("dip_log10_A") == pytest.approx(-7 + 0.1645, abs=0.02)
    assert dip.samples["shared"].mean() == pytest.approx(2, abs=0.02)
    assert "Odds of model 1 over this one" in dip.summary()
    dip.save(tmp_path / "dip.nc")
    assert eh.Result.load(tmp_path / "dip.nc").summary() == dip.summary()


def test_the_odds_lose_their_weights_and_their_error_is_their_scatter(tmp_path):
    (tmp_path / "runtime_info.txt").write_text(Models(LISTS, [0.0, 3.0, 1.0]).as_line())
    scores = []
    for seed in range(30):
        three_models(tmp_path, seed)
        odds, error = eh.Result.load_chain(tmp_path, burn=0, model=2).diagnostics["model_odds"]["1"]
        scores.append((odds - 0.5 / 0.3 * np.exp(-2)) / error)
    assert abs(np.mean(scores)) < 0.6
    assert 0.7 < np.std(scores) < 1.4


def test_a_stock_hypermodels_folder_tells_each_models_parameters(tmp_path):
    psrs = cases.array_pulsars()[:1]
    both = StockHyperModel({0: cases.red_pta(psrs, gamma=Uniform(0, 7)), 1: cases.red_pta(psrs, background="curn")})
    rng = np.random.default_rng(0)
    write(tmp_path, {name: rng.uniform(-0.5, 1.5, 200) for name in both.param_names})
    save_runtime_info(both, str(tmp_path))
    for index, pta in both.models.items():
        assert list(eh.Result.load_chain(tmp_path, model=index).samples) == pta.param_names

    first, second, *others = both.param_names
    for names, message in [
        ([second, first, *others], "where priors.txt has"),
        ([first[:-2], second, *others], "where priors.txt has"),
        ([first, second, *others[:-1], "nmod"], "has no nmodel"),
    ]:
        (tmp_path / "pars.txt").write_text("\n".join(names))
        with pytest.raises(eh.InputError, match=message):
            eh.Result.load_chain(tmp_path, model=0)


def test_odds_and_models_that_the_chain_cannot_give_are_not_given(tmp_path):
    three_models(tmp_path, stay=1000, shares=(0.5, 0.5, 0))
    stuck = eh.Result.load_chain(tmp_path, burn=0, model=1)
    assert "model_odds" not in stuck.diagnostics
    assert "no odds of model 0" in stuck.summary()
    for model, message in [(2, "Model 2 has 0 draws"), ("1", "model is the index"), (True, "model is the index")]:
        with pytest.raises(eh.InputError, match=message):
            eh.Result.load_chain(tmp_path, model=model)
    for text, message in [('{"0": ["sha', "damaged"), ('{"0": 3}', "damaged"), ('{"0": ["x"], "1": []}', "has no x")]:
        (tmp_path / "model_params.json").write_text(text)
        with pytest.raises(eh.InputError, match=message):
            eh.Result.load_chain(tmp_path, model=1)


def test_a_dropout_switch_is_a_choice_of_models(tmp_path):
    rng = np.random.default_rng(0)
    switch = np.where(rng.random(4000) < 0.75, 0.7, 0.2) + rng.uniform(-0.2, 0.2, 4000)
    amplitude = np.where(switch > 0.5, rng.normal(-14, 0.1, 4000), rng.uniform(-18, -11, 4000))
    write(tmp_path, {"gw_k_drop": switch, "gw_log10_A": amplitude})
    with pytest.raises(eh.InputError, match="gw_k_drop"):
        eh.Result.load_chain(tmp_path)
    on = eh.Result.load_chain(tmp_path, model=1)
    assert on.upper_limit("gw_log10_A") < -13.8
    assert on.diagnostics["model_odds"]["0"][0] == pytest.approx(1 / 3, abs=0.04)

    name = "J1909-3744_red_noise"
    write(tmp_path, {f"{name}_k_drop": switch, f"{name}_log10_A": amplitude, "gw_gamma": rng.random(4000)})
    assert f"{name}_k_drop on in 7" in eh.Result.load_chain(tmp_path).summary()
    assert list(eh.Result.load_chain(tmp_path, model=0).samples) == ["gw_gamma"]


def test_only_the_cold_chain_is_read(tmp_path):
    values = np.random.default_rng(0).standard_normal(100)
    for file in ("chain_1.5.txt", "chain_10.0.txt", "chain_hot.txt"):
        write(tmp_path, {"a": 100 + values}, file)
    with pytest.raises(eh.InputError, match="temperature 1"):
        eh.Result.load_chain(tmp_path)
    write(tmp_path, {"a": values}, "chain_1.0.txt")
    cold = eh.Result.load_chain(tmp_path)
    assert abs(cold.samples["a"].mean()) < 1
    with pytest.raises(eh.InputError, match="parallel-tempered"):
        cold.save_chain(tmp_path, overwrite=True)


@pytest.mark.parametrize(
    ("file", "text", "options", "message"),
    [
        ("pars.txt", b"a\na\n", {}, "twice"),
        ("pars.txt", "a\nb\n".encode("utf-16"), {}, "UTF-8"),
        ("pars.txt", "a\nb\n".encode("utf-16-le"), {}, "UTF-8"),
        ("pars.txt", "a\nγ\n".encode("iso8859-7"), {}, "UTF-8"),
        ("pars.txt", b"", {}, "one name on each line"),
        ("pars.txt", b"a\nb", {"burn": 1}, "share of the chain"),
        ("pars.txt", b"a\nb", {"burn": 0.99}, "leaves 1 rows"),
        ("pars.txt", b"a\nb", {"model": 0}, "no nmodel column"),
        ("chain_1.txt", b"1 2 x 4 5 6\n", {}, "not a table of numbers"),
        ("chain_1.txt", b"\xff\xfe1", {}, "not a table of numbers"),
        ("chain_1.txt", b"1 2 3 4 5 6\n1 2\n1 2 3 4 5 6\n", {}, "row 2 has 2"),
        ("chain_1.txt", b"1 nan 3 4 5 6\n" * 30, {}, "not finite"),
        ("chain_1.txt", b"", {}, "0 rows"),
    ],
)
def test_bad_files_and_requests_are_refused(file, text, options, message, tmp_path):
    write(tmp_path, {"a": np.arange(40.0), "b": np.arange(40.0)})
    (tmp_path / file).write_bytes(text)
    with pytest.raises(eh.InputError, match=message):
        eh.Result.load_chain(tmp_path, **options)


@pytest.fixture
def few(array_result):
    """A result of 24 draws."""
    return replace(array_result, samples={name: draws[:24] for name, draws in array_result.samples.items()}, tables={})


@pytest.mark.filterwarnings("ignore:MCMC chain does not have the same number")
def test_an_export_works_unchanged_in_the_optimal_statistic_and_la_forge(array_result, tmp_path):
    psrs, model = cases.array_pulsars(), cases.small_array()
    # The same model, with the form of timing model that the optimal statistic needs.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gp_signals, "MarginalizingTimingModel", gp_signals.TimingModel)
        pta = eh.repair(cases.red_pta(psrs, background="curn"))
    array_result.save_chain(tmp_path, model)
    chain, core = np.loadtxt(tmp_path / "chain_1.txt"), Core(chaindir=str(tmp_path), burn=0)
    assert core.params[: len(pta.param_names)] == pta.param_names

    statistic = OptimalStatistic(psrs, pta=pta)
    drawn = {name: array_result.samples[name][0] for name in pta.param_names}
    assert statistic.compute_noise_marginalized_os(chain[:1], N=1)[3][0] == pytest.approx(
        statistic.compute_os(drawn)[3]
    )

    x = np.column_stack([array_result.samples[name] for name in model.names])
    best = x[np.argmax(model.log_prior(x) + model.log_likelihood(x[:, 2:]))]
    assert [core.get_map_param(name) for name in model.names] == best.tolist()
    assert core("lnlike")[5] == pytest.approx(
        cases.enterprise_likelihood(cases.red_pta(psrs, background="curn"), chain[5, :4]), abs=1e-5
    )

    array_result.save_chain(tmp_path, overwrite=True)
    assert np.isnan(Core(chaindir=str(tmp_path))(["lnpost", "lnlike"])).all()
    assert list(eh.Result.load_chain(tmp_path).samples) == list(array_result.samples)


def test_another_models_densities_are_not_written(array_result, tmp_path):
    for other, what in [(cases.small_array("hd"), "likelihood"), (cases.with_mu(Uniform(-17, -11)), "log prior")]:
        with pytest.raises(eh.InputError, match=f"not the result's model: its {what}"):
            array_result.save_chain(tmp_path, other)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("file", ["enterprise_hier.json", "pars.txt", "chain_1.txt"])
def test_damage_to_an_export_is_refused_or_changes_nothing(file, few, tmp_path):
    few.save_chain(tmp_path)
    whole, good = (tmp_path / file).read_bytes(), eh.Result.load_chain(tmp_path)
    rng, refused = np.random.default_rng(0), 0
    places = range(0, len(whole), max(len(whole) // 150, 1))
    for place in places:
        flipped = whole[:place] + bytes([whole[place] ^ 1 << rng.integers(8)]) + whole[place + 1 :]
        for damaged in (flipped, whole[:place]):
            (tmp_path / file).write_bytes(damaged)
            try:
                back = eh.Result.load_chain(tmp_path)
            except eh.InputError:
                refused += 1
                continue
            np.testing.assert_equal(
                (back.samples, back.description, back.ess), (good.samples, good.description, good.ess)
            )
    assert refused > 1.5 * len(places)


def test_an_edited_or_newer_export_is_refused(few, tmp_path):
    few.save_chain(tmp_path)
    sidecar, pars = tmp_path / "enterprise_hier.json", tmp_path / "pars.txt"
    record, names = json.loads(sidecar.read_text()), pars.read_text().split()
    for edited, message in [
        (record | {"ess": 1e6}, "checksum"),
        (record | {"format_version": 1}, "checksum"),
        ({"format_version": 3}, "format version 3"),
        ([], "damaged"),
    ]:
        sidecar.write_text(json.dumps(edited))
        with pytest.raises(eh.InputError, match=message):
            eh.Result.load_chain(tmp_path)
    sidecar.write_text(json.dumps(record, indent=2), encoding="utf-16")
    assert len(eh.Result.load_chain(tmp_path).samples[names[0]]) == 24
    pars.write_text("\n".join(reversed(names)))
    with pytest.raises(eh.InputError, match="no longer has the names"):
        eh.Result.load_chain(tmp_path)


def test_an_export_of_format_version_1_opens_whole_and_is_checked(few, tmp_path):
    write(tmp_path, few.samples)
    first = np.loadtxt(tmp_path / "chain_1.txt")[0, :-4].tolist()
    record = {"format_version": 1, "rows": 24, "first": first, "ess": 3.0, "description": few.description}
    sidecar = tmp_path / "enterprise_hier.json"
    sidecar.write_text(json.dumps(record))
    back = eh.Result.load_chain(tmp_path)
    assert (back.ess, back.description, len(back.samples["gw_log10_A"])) == (3.0, few.description, 24)
    for change, message in [
        ({"rows": 25}, "not the 25"),
        ({"ess": -1}, "its ess is -1"),
        ({"description": few.description | {"names": few.description["names"][::-1]}}, "no longer has the names"),
        ({"description": few.description | {"physical_names": ["other"]}}, "describes other"),
    ]:
        sidecar.write_text(json.dumps(record | change))
        with pytest.raises(eh.InputError, match=message):
            eh.Result.load_chain(tmp_path)


@pytest.mark.parametrize("kind", ["declared", "replaced", "listed twice"])
def test_an_export_starts_with_the_ptas_own_parameters(kind, tmp_path):
    psrs = cases.array_pulsars()[:2]
    if kind == "listed twice":
        pta = assemble(psrs, [signals(3e8, 2, 0) + common("curn", 3e8, 2) for _ in psrs])
    else:
        # Enterprise sorts this name's hyperparameters before the pulsars' parameters.
        pta = cases.red_pta(psrs, eh.PopulationParameter(cases.amplitude_population(), "A"))
    replacing = {eh.Select(cases.AMPLITUDE, replace=True): cases.amplitude_population()}
    model = eh.Model(pta, replacing if kind == "replaced" else None)
    x = model.sample_prior(24, seed=1)
    samples = dict(zip(model.names, x.T, strict=True))
    result = eh.Result(samples, 0.0, 0.1, 24.0, description=model.describe().to_dict())
    assert pta.param_names != model.physical_names
    for given in (None, model):
        result.save_chain(tmp_path, given, overwrite=True)
        seen = pta.map_params(np.loadtxt(tmp_path / "chain_1.txt")[3, :-4])
        assert [seen[name] for name in model.physical_names] == [samples[name][3] for name in model.physical_names]
        back = eh.Result.load_chain(tmp_path).samples
        np.testing.assert_equal(
            {name: np.sort(draws) for name, draws in back.items()}, dict(zip(samples, np.sort(x.T), strict=True))
        )


def test_what_cannot_be_checked_as_the_results_model_is_refused(few, tmp_path):
    model = cases.small_array()
    for wrong in (model.source.pta, model.as_pta()):
        with pytest.raises(eh.InputError, match="takes the result's Model"):
            few.save_chain(tmp_path, wrong)
    old = replace(few, description={key: value for key, value in few.description.items() if key != "fingerprints"})
    with pytest.raises(eh.InputError, match="format version 1 .* Leave the model out"):
        old.save_chain(tmp_path, model)
