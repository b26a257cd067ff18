"""Trends and optional populations in a config."""

import json

import numpy as np
import pytest
from enterprise.signals.parameter import Normal, Uniform

import enterprise_hier as eh

from .. import cases
from .configs import config, model_of

NAMES = [psr.name for psr in cases.array_pulsars()]
MEAN = "mu = { normal = [-14, 0.6] }"


def with_trend(folder, keys, slope="{ normal = [0, 1] }"):
    return model_of(config(folder, MEAN, f"mu = {{ intercept = {{ normal = [-14, 0.6] }}, slope = {slope}, {keys} }}"))


def properties(model):
    (factor,) = (factor for factor in model.prior.hierarchy.factors if factor.label)
    return np.array([factor.population.properties["mu"][factor.population.pulsars.index(name)] for name in NAMES])


def write_pars(folder, spin_downs):
    (folder / "par").mkdir()
    for name, f1 in zip(NAMES, spin_downs, strict=True):
        (folder / "par" / f"{name}.par").write_text(f"PSRJ {name}\nF0 100.0 1 1e-12\nF1 {f1} 1\n# F1 1\nDM 30\n")


def test_a_config_gives_the_prior_that_python_does(folder):
    values = dict(zip(NAMES, (0.5, -1.0, 2.0), strict=True))
    (folder / "values.json").write_text(json.dumps(values))
    old = 'family = "normal"\nbounds = [-16, -12]\n' + MEAN + "\nsigma = { uniform = [0.3, 1.2] }"
    new = """family = "optional"\nshare = { uniform = [0, 1] }
        [populations."*_red_noise_log10_A".population]
        family = "normal"\nbounds = [-16, -12]\nsigma = 0.5
        mu = { intercept = -14, slope = { normal = [0, 1] }, values = "values.json" }"""
    model = model_of(config(folder, old, new))
    normal = eh.NormalPopulation(eh.Trend(-14, Normal(0, 1), values), 0.5, (-16, -12))
    same = model.with_populations({cases.AMPLITUDE: eh.OptionalPopulation(normal, Uniform(0, 1))})
    assert model.describe().prior == same.describe().prior


def test_properties_are_read_from_pulsars_and_par_files(folder):
    write_pars(folder, ["-1D-16", "-1.0e-15", "-1e-17"])
    keys = 'values = ["spin_down", "period"], par = "par", log10 = [true, false], pivot = [1e-20, 0.5]'
    found = properties(with_trend(folder, keys, slope="[{ normal = [0, 1] }, 0.5]"))
    np.testing.assert_allclose(found, [[0, -0.49], [1, -0.49], [-1, -0.49]], atol=1e-12)
    np.testing.assert_allclose(properties(with_trend(folder, 'values = "dm", log10 = true, pivot = 1.5')), 1)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('values = "spindown", pivot = 0', "did you mean 'spin_down'"),
        ('values = "spin_down", pivot = 0', "only par files hold"),
        ('values = "dm"', "pivot is needed"),
        ('values = "dm", log10 = true, pivot = -20', "a value of the property itself"),
        ('values = ["dm", "dm"], pivot = 1', "one entry for each property"),
        ('values = "none.json"', "cannot read"),
        ('value = "dm"', "did you mean 'values'"),
        (
            'values = "spin_down", par = "par", log10 = true, pivot = 1e-20',
            f"not finite for {NAMES[1]}".replace("+", "."),
        ),
    ],
)
def test_refusals(folder, keys, message):
    write_pars(folder, ["-1e-16", "1e-16", "-1e-16"])
    with pytest.raises(eh.InputError, match=message):
        with_trend(folder, keys)
