"""One pulsar under two names, and models that are too large."""

import copy

import numpy as np
import pytest
from enterprise.signals import gp_priors, gp_signals, parameter, utils
from enterprise.signals.parameter import Uniform
from enterprise_extensions import chromatic, gp_kernels, model_orfs

import enterprise_hier as eh
from benchmarks import models
from benchmarks.models import assemble, common, powerlaw, signals
from enterprise_hier.bridge.reading import limits

from .. import cases

T = 8 * 365.25 * 86400


def placed(seed, name, arcseconds=0.0):
    """The data of pulsar `seed` under `name`, that far from pulsar 0."""
    psr, home = cases.renamed(cases.pulsar(seed), name), cases.pulsar(0).pos
    sideways = np.cross(home, [0, 0, 1]) / np.hypot(*home[:2])
    psr.pos = None if arcseconds is None else np.cos(a := np.radians(arcseconds / 3600)) * home + np.sin(a) * sideways
    return psr


def model(*psrs, **options):
    return eh.Model(assemble(list(psrs), signals(T, 2, 0)), **options)


@pytest.mark.parametrize(
    ("first", "second", "arcseconds"),
    [
        ("J1713+0747", "J1713+0747ao", 0),
        ("J1713+0747ao", "J1713+0747GBT", 0.01),
        ("J1713+0747Parkes", "J1713+0747Lovell", 2),
        ("J1713+0747W", "J1713+0747L", 0.01),
        ("J1824-2452Agbt", "J1824-2452A", 3),
        ("B1937+21", "J1939+2134", 2),
        ("B1821-24A", "J1824-2452A", 3),
        ("B1821-24", "J1824-2452A", 0.1),
        ("J0437-4715_ppta", "J0437-4715", None),
    ],
)
def test_two_data_sets_of_one_pulsar_are_refused_until_declared(first, second, arcseconds):
    psrs = placed(0, first), placed(1, second, arcseconds)
    with pytest.raises(eh.InputError, match="are one pulsar.*same_pulsar") as refusal:
        model(*psrs)
    assert f"{first} and {second}" in str(refusal.value)
    allowed = model(*psrs, same_pulsar=[(first, second)])
    assert list(eh.simulate(allowed, seed=0).model.data) == [first, second]


@pytest.mark.parametrize(
    ("first", "second", "arcseconds"),
    [("J0024-7204G", "J0024-7204I", 0.1), ("J1748-2446ad", "J1748-2446ae", 1), ("B1821-24", "J1824-2452C", 5)],
)
def test_neighbours_in_a_cluster_are_two_pulsars(first, second, arcseconds):
    assert len(model(placed(0, first), placed(1, second, arcseconds)).data) == 2


@pytest.mark.parametrize("arcseconds", [0.3, None])
def test_lettered_names_with_the_same_toas_are_no_neighbours(arcseconds):
    first, second = placed(0, "J1713+0747W"), placed(0, "J1713+0747L", arcseconds)
    second.residuals = second.residuals + 1e-9
    with pytest.raises(eh.InputError, match="are one pulsar and share"):
        model(first, second)


def test_a_common_signal_made_anew_for_each_pulsar_is_refused():
    psrs, own, hd = cases.array_pulsars(), signals(T, 2, 0), common("hd", T, 2)
    for each in ([own + common("hd", T, 2) for _ in psrs], [own + hd, own + hd, own + common("hd", T, 2)]):
        with pytest.raises(eh.InputError, match="common signal 'gw' was made once for .* before the loop"):
            eh.Model(assemble(psrs, each))


def test_a_copy_that_was_moved_is_another_pulsar():
    assert len(model(placed(0, "J1713+0747"), placed(0, "J1713+0747_2", 60)).data) == 2


def test_shared_toas_are_refused_even_when_declared():
    first, second = placed(0, "combined"), copy.deepcopy(placed(1, "one telescope"))
    second.toas[:4], second.freqs[:4] = first.toas[6:10] + 1e-6, first.freqs[6:10]
    with pytest.raises(eh.InputError, match="combined and one telescope .* share 4 TOAs"):
        model(first, second, same_pulsar=[("one telescope", "combined")])


@pytest.mark.parametrize(("groups", "message"), [(("a", "b"), "groups of names"), ([("a", "c")], "'c', which is not")])
def test_a_misspelt_declaration_is_refused(groups, message):
    with pytest.raises(eh.InputError, match=message):
        model(placed(0, "a"), placed(1, "b"), same_pulsar=groups)


@pytest.mark.shared
def test_a_b_name_at_the_equinox_of_1950_is_known_by_its_j_name():
    with pytest.raises(eh.InputError, match=r"B1855\+09 and J1857\+0943 are one pulsar"):
        model(models.pulsar("B1855+09"), models.pulsar("J1857+0943"))


@parameter.function
def wide_basis(toas):
    return np.zeros((len(toas), 6000)), np.ones(6000)


@parameter.function
def dense_spectrum(f):
    return 1e-14 * (1 + np.eye(len(f)))


def dense_correlations():
    return gp_signals.FourierBasisCommonGP(dense_spectrum(), model_orfs.hd_orf(), components=2, name="gw")


@pytest.mark.parametrize(
    ("signal", "lowered", "message"),
    [
        (lambda: gp_signals.FourierBasisGP(powerlaw(), components=10**9, name="a"), {}, "a of .*2,000,000,000 columns"),
        (lambda: common("hd", T, 10**5), {}, "gw of .* 200,000 columns"),
        (lambda: gp_signals.BasisGP(powerlaw(), wide_basis(), name="a"), {}, "6,000 columns"),
        (lambda: gp_signals.BasisGP(powerlaw(), gp_kernels.linear_interp_basis_dm(dt=1.0), name="a"), {}, "columns"),
        (
            lambda: gp_signals.FourierBasisGP(gp_priors.free_spectrum(log10_rho=Uniform(-9, -4, size=10**8)), name="a"),
            {},
            "log10_rho has 100,000,000 entries",
        ),
        (gp_signals.EcorrBasisModel, {"MAX_COLUMNS": 50}, "77 basis columns .* EcorrKernelNoise"),
        (gp_signals.EcorrBasisModel, {"MAX_BASIS_VALUES": 10**4}, "10,000 values"),
        (gp_signals.EcorrBasisModel, {"MAX_PARAMETERS": 5}, "6 parameters"),
        (gp_signals.EcorrBasisModel, {"MAX_PULSARS": 1}, "2 pulsars"),
        (lambda: common("hd", T, 3), {"MAX_JOINT_COLUMNS": 11}, "gw joins 12 columns"),
        (
            lambda: common("hd", T, 2) + common("dipole", T / 7, 1, name="b"),
            {"MAX_JOINT_COLUMNS": 11},
            "joins 12 columns",
        ),
        (dense_correlations, {"MAX_JOINT_COLUMNS": 11}, "needed for .* dense .* joins 16 columns"),
    ],
)
def test_a_model_beyond_a_limit_is_refused(signal, lowered, message, monkeypatch):
    for name, value in lowered.items():
        monkeypatch.setattr(limits, name, value)
    with pytest.raises(eh.InputError, match=message):
        eh.Model(assemble(cases.array_pulsars()[:2], signals(T, 2, 0) + signal()))


def test_a_signal_that_enterprise_cannot_evaluate_is_named():
    @parameter.function
    def too_short(pos1, pos2, values=None):
        return values[2]

    orf = too_short(values=Uniform(0, 1, size=2)("values"))
    process = gp_signals.FourierBasisCommonGP(powerlaw(), orf, components=2, name="gw")
    with pytest.raises(eh.InputError, match="cannot evaluate this PTA: too_short raised IndexError"):
        eh.Model(assemble(cases.array_pulsars()[:2], signals(T, 2, 0) + process))


@pytest.mark.parametrize("column", ["freqs", "toaerrs", "Mmat"])
def test_data_that_are_not_finite_are_refused_with_a_deterministic_signal_too(column):
    psr = copy.deepcopy(cases.pulsar(0))
    getattr(psr, column)[3] = np.nan
    dm = gp_signals.BasisGP(powerlaw(), utils.createfourierdesignmatrix_dm(nmodes=2), name="dm_gp")
    whole = gp_signals.TimingModel() + models.white() + dm + chromatic.dm_exponential_dip(56000, 56500)
    with pytest.raises(eh.InputError, match="likelihood is not finite"):
        eh.Model(assemble([psr], whole))
