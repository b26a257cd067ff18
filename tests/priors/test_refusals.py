"""Populations, priors and keys that cannot mean anything."""

import numpy as np
import pytest
from scipy import stats

import enterprise_hier as eh
from enterprise_hier.populations import NamedHyperprior
from enterprise_hier.populations.fixed import Normal, SciPy, Uniform
from enterprise_hier.populations.tabulated import Tabulated
from enterprise_hier.priors.building import HierarchyBuilder
from enterprise_hier.priors.hierarchy import Factor, Hierarchy
from enterprise_hier.priors.selection import assign

from ..populations.test_own_populations import LINE, prior_of

NORMAL = eh.NormalPopulation(0.0, 1.0, LINE)
PAIR = eh.BivariateNormalPopulation((0, 0), (1, 1), 0.0, (LINE, LINE))
OWNERS = {"A_amplitude": "A", "A_index": "A", "B_amplitude": "B"}
EDGE = NamedHyperprior("edge", Uniform(0, 2))


def under(key, population=NORMAL):
    return [select.label for select, _, _ in assign({key: population}, OWNERS, ["A", "B"])]


def governed_root():
    builder = HierarchyBuilder()
    builder.add_root("x", Uniform(0, 1), shareable=False)
    builder.add_factor(Factor(NORMAL, (("x",),), {"mu": 0.0, "sigma": 1.0}))
    return builder.build(["x"])


def rough(x):
    return np.where(np.abs(x) < 1, np.sin(1e7 * x), -np.inf)


REFUSALS = {
    "uniform prior needs finite limits": lambda: Uniform(0, np.inf),
    "a positive width, not 0, -1": lambda: Normal(0, -1),
    "not a valid distribution of one number": lambda: SciPy(stats.norm(0, -1)),
    "bounds must be two numbers": lambda: eh.NormalPopulation(0, 1, 3.0),
    "zero wherever it was tried": lambda: Tabulated.of(lambda x: x * np.nan, np.array([0.0, 1.0])),
    "too rough": lambda: Tabulated.of(rough, np.array([-0.3, 0.5])),
    "at least two populations": lambda: eh.MixturePopulation([NORMAL], 0.5),
    "same number of parameters": lambda: eh.MixturePopulation([NORMAL, PAIR], 0.5),
    "needs 2 hyperpriors in `weight`": lambda: eh.MixturePopulation([NORMAL] * 3, 0.5),
    "two values for `sigma`": lambda: eh.BivariateNormalPopulation((0, 0), 1, 0, (LINE, LINE)),
    "`rho` must lie between": lambda: prior_of(PAIR.with_settings(rho=1.0)),
    "must be a dictionary": lambda: assign([NORMAL], OWNERS, ["A", "B"]),
    "key is a pattern": lambda: under(3),
    "needs a name for each pattern": lambda: under("*"),
    r"do not pair up for \['B'\]": lambda: under(("*_amplitude", "*_index"), PAIR),
    "edge is given two priors": lambda: prior_of(
        eh.UniformPopulation(EDGE, 3), eh.UniformPopulation(NamedHyperprior("edge", Uniform(0, 1)), 3)
    ),
    "edge may cross the other edge": lambda: prior_of(
        eh.UniformPopulation(EDGE, Uniform(1, 3)), eh.UniformPopulation(EDGE, 1.5)
    ),
    "Two parameters would be named x": governed_root,
    "depends on itself": lambda: Hierarchy([Factor(NORMAL, (("x",),), {"mu": "x", "sigma": 1.0})], ["x"]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(eh.InputError, match=message):
        REFUSALS[message]()
