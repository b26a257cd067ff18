"""What results of format version 1 recorded wrongly, or in other words."""

from dataclasses import dataclass

import h5py
import numpy as np
import pytest
from enterprise.signals.parameter import Uniform
from scipy import stats

import enterprise_hier as eh

from .. import cases


def test_its_pareto_k_is_kept_under_another_name_and_never_shown(one_result, tmp_path):
    one_result.save(tmp_path / "old.nc")
    with h5py.File(tmp_path / "old.nc", "a") as file:
        file.attrs["format_version"] = 1
    eh.Result.load(tmp_path / "old.nc").save(tmp_path / "again.nc")
    for old in (eh.Result.load(tmp_path / name) for name in ("old.nc", "again.nc")):
        assert "Pareto k" not in old.summary()
        assert old.diagnostics["pareto_k_of_log_weights"] == one_result.diagnostics["pareto_k"]
    assert "Pareto k" in one_result.summary()


def with_logistic(scale):
    @dataclass(frozen=True)
    class Logistic(eh.Population):
        centre: object
        bounds: tuple = (-np.inf, np.inf)
        hyperparameters = ("centre",)

        def log_prob(self, x, centre):
            return stats.logistic.logpdf(x, centre, scale)

        def cdf(self, x, centre):
            return stats.logistic.cdf(x, centre, scale)

    return cases.small_array().with_populations({cases.AMPLITUDE: Logistic(Uniform(-15, -13))})


def test_a_users_population_is_known_by_its_densities():
    model = with_logistic(0.3)
    description, x = model.describe().to_dict(), model.sample_prior(48, seed=1)
    del description["fingerprints"]
    for factor in description["prior"]["factors"]:
        factor["distribution"] = factor["distribution"].partition(" #")[0]
    samples, tables = dict(zip(model.names, x.T, strict=True)), {"sample_stats": {"log_prior": model.log_prior(x)}}
    old = eh.Result(samples, 0.0, 0.1, 48.0, description=description, tables=tables)
    assert len(eh.leave_one_out(old, model).p_values) == 3
    with pytest.raises(eh.InputError, match="needs the model that the result was sampled from"):
        eh.leave_one_out(old, with_logistic(0.4))
