import functools

import numpy as np
import pytest
from enterprise.signals.parameter import Uniform
from scipy import stats

import enterprise_hier as eh
from benchmarks import models
from enterprise_hier.decorrelation.metrics import explained_variance

from .. import cases
from ..cases import QUIET, in_validation
from ..engines.test_engines import SHALLOW, pooled_under, process_state

PROJECTIONS = ["centred", "uncentred", "nonlinear"]
BRIEF = eh.Recipe.tuned(steps=100, draws=20_000)


@functools.cache
def decorrelated(projection="centred"):
    return eh.decorrelate(cases.one_pulsar(), projection=projection, recipe=BRIEF, seed=1)


@functools.cache
def benchmark_prior(name):
    """A benchmark's prior, which needs no real data."""
    return eh.Model(models.build_pta([cases.pulsar(0)], red=2, dm=2), models.populations(name))


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_the_map_inverts_and_the_exact_density_carries_its_jacobian(projection):
    model, plain = decorrelated(projection), cases.one_pulsar()
    x = plain.sample_prior(20, seed=0)
    tilde = model.to_tilde(x)
    np.testing.assert_allclose(model.from_tilde(tilde), x, atol=1e-9)
    jacobians = (
        np.stack([model.to_tilde(x + step) - model.to_tilde(x - step) for step in 1e-7 * np.eye(6)], axis=1) / 2e-7
    )
    np.testing.assert_allclose(model.log_prior(tilde), plain.log_prior(x) - np.linalg.slogdet(jacobians)[1], atol=1e-4)


@pytest.mark.parametrize("projection", PROJECTIONS)
def test_results_are_exact_whatever_the_flows_error(projection):
    model = decorrelated(projection)
    assert model.fidelity.outside_support > 0.01, "a uniform population's edges defeat any flow"
    result = eh.sample(model, sampler=SHALLOW, seed=1, **QUIET)
    cases.assert_matches(result, cases.one_pulsar_truth())
    plain, tilde = (np.column_stack([result.samples[name] for name in m.names]) for m in (cases.one_pulsar(), model))
    assert np.isfinite(cases.one_pulsar().log_prior(plain)).all()
    np.testing.assert_allclose(model.to_tilde(plain), tilde, atol=1e-9)


@pytest.mark.parametrize(("nlive", "ess"), [(500, 100), in_validation(1000, 500)])
def test_i_nessais_own_samples_are_corrected_too(nlive, ess):
    result = eh.sample(decorrelated(), sampler=eh.Nested(nlive, redraw=False), ess=ess, seed=1, **QUIET)
    cases.assert_matches(result, cases.one_pulsar_truth())
    plain = np.column_stack([result.samples[name] for name in cases.one_pulsar().names])
    assert np.isfinite(cases.one_pulsar().log_prior(plain)).all()


def test_the_uncorrected_result_strays_outside_the_support():
    result = eh.sample(decorrelated().uncorrected(), sampler=SHALLOW, seed=1, **QUIET)
    plain = np.column_stack([result.samples[name] for name in cases.one_pulsar().names])
    assert np.isinf(cases.one_pulsar().log_prior(plain)).mean() > 0.01


@pytest.mark.parametrize("base", ["normal", "uniform"])
def test_the_papers_recipe_keeps_its_best_epoch_and_draws_from_its_density(base):
    recipe = eh.Recipe(draws=1500, base=base, patience=2, learning_rate=0.02)
    model = eh.decorrelate(cases.one_pulsar(), projection="uncentred", recipe=recipe, seed=1)
    history = model.prior.flows.pull_backward.history
    assert np.argmin(history[:, 2]) == len(history) - 1 - recipe.patience
    drawn = model.prior.from_unit(np.random.default_rng(0).random((40_000, 6)))
    weights = np.exp(model.prior.log_correction(drawn))
    assert weights.max() <= 20.0001
    assert abs(weights.mean() - 1) < 4 * stats.sem(weights)


def test_the_default_is_close_to_the_exact_prior_and_leaves_the_process_as_found():
    model = benchmark_prior("single")
    decorrelated()
    before = process_state()
    fidelity = eh.decorrelate(model, seed=1).fidelity
    assert process_state() == before
    assert 0 < fidelity.kl <= 0.05
    assert fidelity.outside_support < 0.001
    assert fidelity.efficiency > 0.5


def test_the_papers_anomaly_is_a_missing_intercept():
    found = {
        p: eh.independence(eh.decorrelate(benchmark_prior("single-ensemble"), projection=p, recipe=BRIEF, seed=1))
        for p in PROJECTIONS[:2]
    }
    printed = found["uncentred"]
    row = printed.physical_names.index(f"{cases.pulsar(0).name}_dm_gp_log10_A")
    assert 0.7 < printed.r2[row, printed.hyper_names.index("dm_gp_log10_A_mu_tilde")] < 0.9
    assert found["centred"].r2.max() < 0.02
    np.testing.assert_allclose(printed.score + printed.r2, 1)
    assert len(printed.plot().axes) == 2


@pytest.mark.parametrize("name", ["single", in_validation("single-ensemble")])
def test_the_nonlinear_projection_removes_dependence_in_spread_too(name):
    assert eh.independence(benchmark_prior(name), squared=True).r2.max() > 0.05
    model = eh.decorrelate(benchmark_prior(name), projection="nonlinear", recipe=BRIEF, seed=1)
    assert max(eh.independence(model, squared=squared).r2.max() for squared in (False, True)) < 0.02


def test_explained_variance_matches_closed_forms_and_is_not_fooled_by_copies():
    rng = np.random.default_rng(0)
    x, other, noise = rng.standard_normal((3, 20_000))
    targets = np.column_stack([x + noise, np.sin(2 * x) + 0.5 * noise, noise])
    r2 = explained_variance(targets, np.column_stack([x, other]), np.arange(len(x)))
    np.testing.assert_allclose(r2, [[1 / 2, 0], [2 / 3, 0], [0, 0]], atol=0.015)
    copies = np.tile(np.arange(401), 50)
    grouped, ungrouped = (
        explained_variance(noise[copies, None], other[copies, None], g) for g in (copies, np.arange(len(copies)))
    )
    assert grouped < 0.02 < ungrouped


def test_a_weight_on_independent_hyperparameters_cannot_move_theta():
    result = eh.sample(decorrelated("nonlinear"), sampler="pooled", seed=1, **QUIET)
    response = eh.weight_response(result, lambda z: -0.8 * z["red_noise_gamma_upper"])
    name = f"{cases.pulsar(0).name}_red_noise_gamma"
    assert response.on_hyper[name] < -0.1
    assert abs(response.on_tilde[name]) < 0.05
    assert "red_noise_gamma_upper_tilde" in eh.sensitivity(result).hyperparameters
    assert eh.independence(result).r2.max() < eh.independence(result, tilde=False).r2.max()


@pytest.mark.parametrize("kind", ["user's own", "mixture", "bivariate"])
def test_every_population_decorrelates_beside_ordinary_parameters(kind):
    model, pooled = pooled_under(kind)
    flows = eh.decorrelate(model, recipe=BRIEF, seed=1)
    cases.assert_agree(pooled, eh.sample(flows, sampler=SHALLOW, seed=1, **QUIET))


@pytest.mark.parametrize("projection", ["centred", "nonlinear"])
def test_flows_are_saved_without_pickle_and_only_for_their_model(projection, tmp_path):
    path, model = tmp_path / "flows", decorrelated(projection)
    model.save_flows(path)
    other_data = eh.simulate(cases.one_pulsar(), seed=0).model
    u = np.random.default_rng(0).random((100, 6))
    np.testing.assert_array_equal(
        eh.DecorrelatedModel.load(path, other_data).prior.from_unit(u), model.prior.from_unit(u)
    )
    changed = {
        "*_red_noise_log10_A": cases.amplitude_population(Uniform(-15, -13)),
        "*_red_noise_gamma": cases.index_population(),
    }
    with pytest.raises(eh.InputError, match="trained for other"):
        eh.DecorrelatedModel.load(path, other_data.with_populations(changed))
    with path.open("wb") as file:
        np.savez(file, header=np.array([print], dtype=object))
    with pytest.raises(eh.InputError, match="not a file of"):
        eh.DecorrelatedModel.load(path, other_data)


def test_bad_requests_are_refused():
    with pytest.raises(eh.InputError, match="nothing to decorrelate"):
        eh.decorrelate(cases.one_pulsar().with_populations(None))
    with pytest.raises(eh.InputError, match="projection must be"):
        eh.decorrelate(cases.one_pulsar(), projection="centered")
    with pytest.raises(eh.InputError, match="blocks"):
        eh.Recipe(blocks=0)
