"""A repaired PTA has no likelihood where its processes have no covariance."""

import numpy as np
import pytest
from enterprise.signals import gp_signals, parameter, utils
from enterprise.signals.parameter import Uniform
from enterprise_extensions import model_orfs

import enterprise_hier as eh
from benchmarks.models import assemble, signals

from .. import cases


@parameter.function
def opposed(pos1, pos2):
    return 1.0 if np.all(pos1 == pos2) else -0.9


@pytest.mark.parametrize("orf", [model_orfs.param_hd_orf(a=0.0, b=0.0, c=-0.9), opposed()])
def test_the_likelihood_is_minus_infinity_exactly_where_the_covariance_is_indefinite(orf):
    def pta():
        own, shared = (utils.powerlaw(log10_A=Uniform(-16, -12)(name), gamma=3.0) for name in ("own", "shared"))
        process = gp_signals.FourierBasisCommonGP(shared, orf, components=2, Tspan=3e8, name="gw")
        return assemble(cases.array_pulsars(), signals(3e8, 2, 0, spectra=(own, None)) + process)

    repaired = eh.repair(eh.repair(pta()))
    # Three pulsars correlated by -0.9 have the eigenvalue 1 - 1.8, which their own noise must make up.
    edge = -14 + 0.5 * np.log10(0.8)
    assert repaired.get_lnlikelihood([edge - 0.01, -14]) == -np.inf
    assert repaired.get_lnlikelihood({"own": -16, "shared": -14}) == -np.inf
    assert repaired.get_lnlikelihood([edge + 0.01, -14]) == pytest.approx(pta().get_lnlikelihood([edge + 0.01, -14]))


def test_only_a_pta_is_repaired():
    with pytest.raises(eh.InputError, match="repair takes an Enterprise PTA"):
        eh.repair(cases.one_pulsar())
