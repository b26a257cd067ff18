"""Enterprise priors that cannot be read, and parameters that are declared wrongly."""

import numpy as np
import pytest
from enterprise.signals import gp_priors, gp_signals, parameter, selections
from enterprise.signals.parameter import Normal, Uniform
from scipy import stats

import enterprise_hier as eh
from benchmarks.models import assemble, signals, span
from enterprise_hier.bridge.presenting.nessai_model import NessaiModel
from enterprise_hier.bridge.presenting.start import marginals

from .. import cases
from ..decorrelation.test_decorrelation import decorrelated
from ..populations.test_own_populations import prior_of
from ..priors.test_refusals import PAIR

NAMES = ("red_noise_log10_A", "red_noise_gamma")


def one(amplitude=None, gamma=None, background=None):
    return cases.red_pta([cases.pulsar(0)], amplitude, gamma, background)


def spectrum(prior):
    psrs = [cases.pulsar(0)]
    return assemble(psrs, signals(span(psrs), 2, 0, spectra=(gp_priors.free_spectrum(log10_rho=prior), None)))


def flow(projection="centred"):
    return eh.FlowParameter(decorrelated(projection))


def entangled():
    @parameter.function
    def density(value):
        return float(np.abs(value + 7).sum() < 1)

    return parameter.UserParameter(prior=density(), sampler=lambda size: np.random.normal(-7, 0.3, size), size=2)


def beside_a_population():
    """Flows for the red noise, and a hyperparameter of the background's that they do not know."""
    psrs = [cases.pulsar(0)]
    powerlaw = gp_priors.powerlaw(log10_A=flow(), gamma=flow())
    other = gp_priors.powerlaw(log10_A=eh.PopulationParameter(cases.amplitude_population(), "dm"), gamma=3.0)
    return assemble(psrs, signals(span(psrs), 2, 2, spectra=(powerlaw, other)))


# Half of its mass lies on either side of a gap, so no box about its centre is inside its support.
SPLIT = eh.MixturePopulation([eh.UniformPopulation(0, 1), eh.UniformPopulation(2, 3)], 0.5)
REFUSALS = {
    "HyperParameter needs a prior": lambda: eh.HyperParameter(3.0),
    "one name for each of its dimensions": lambda: eh.PopulationParameter(PAIR, "noise"),
    "must end in exactly one": lambda: eh.PopulationParameter(PAIR, NAMES)("J0_efac"),
    "also needs .*gamma": lambda: eh.Model(one(eh.PopulationParameter(PAIR, NAMES), Uniform(0, 7))),
    "joint prior needs gw_log10_A": lambda: (
        cases.small_array()
        .as_pta()
        .get_lnlikelihood({name: -14.0 for name in cases.small_array().names if name != "gw_log10_A"})
    ),
    "that `decorrelate` returned": lambda: eh.FlowParameter(cases.one_pulsar()),
    "different flows": lambda: eh.Model(one(flow(), flow("uncentred"))),
    "cannot take it over": lambda: eh.Model(one(flow(), flow()), {cases.AMPLITUDE: cases.amplitude_population()}),
    "dm_mu is not part of the flows": lambda: eh.Model(beside_a_population()),
    "Expected 6 values": lambda: cases.one_pulsar().as_pta().get_lnprior([1.0]),
    "entries are not independent": lambda: eh.Model(spectrum(entangled())),
    "not understood": lambda: eh.Model(one(parameter.LinearExp(Uniform(-18, -17), -12))),
    "all of it or none": lambda: eh.Model(
        spectrum(Normal(np.full(2, -7.0), np.eye(2), size=2)),
        {eh.Select("*_rho_0", replace=True): eh.UniformPopulation(-9, -5)},
    ),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(message):
    with pytest.raises(eh.InputError, match=message):
        REFUSALS[message]()


def test_a_population_with_a_gap_still_gives_a_start_of_finite_prior():
    for weight in (0.5, 0.3, stats.uniform()):
        prior = prior_of(SPLIT.with_settings(weight=weight), count=20)
        u = np.random.default_rng(0).random((len(prior.names), 200))
        x = np.column_stack([each.safe.icdf(levels) for each, levels in zip(marginals(prior).values(), u, strict=True)])
        assert np.isfinite(prior.log_prob(x)).all()


def test_a_prior_with_no_room_for_independent_draws_is_refused():
    sliver = eh.NormalPopulation(stats.uniform(), 1.0, (0, 1))
    prior = prior_of(sliver)
    prior.log_prob = lambda x: np.where(x[..., 0] == x[..., 1], 0.0, -np.inf)
    object.__setattr__(prior.factors[-1].population, "fills_support", False)
    with pytest.raises(eh.InputError, match="No region"):
        marginals(prior)


def test_nessais_model_refuses_what_it_cannot_give():
    prior = prior_of(PAIR, count=1)
    with pytest.raises(eh.SamplingError, match="zero at every draw"):
        NessaiModel(prior, prior.names, lambda x: np.full(len(x), -np.inf))
    model = NessaiModel(prior, prior.names, lambda x: np.zeros(len(x)))
    with pytest.raises(NotImplementedError, match="no map to the unit cube"):
        model.to_unit_hypercube(None)


def test_basis_ecorr_with_no_epoch_is_refused_by_name():
    psr = cases.pulsar(0)
    lone = selections.Selection(lambda toas: {"lone": np.arange(len(toas)) % 2 == 0})
    model = signals(span([psr]), 2, 0) + gp_signals.EcorrBasisModel(Uniform(-9, -5), selection=lone)
    with pytest.raises(eh.InputError, match=r"basis_ecorr of .* no two of the TOAs"):
        eh.Model(assemble([psr], model))
