import copy
import dataclasses
import json
import pickle
import sys
from argparse import Namespace

import numpy as np
import pytest
from enterprise.signals import deterministic_signals, gp_signals, parameter, signal_base, utils, white_signals
from enterprise.signals.parameter import Constant, Normal, Uniform
from enterprise_extensions import chromatic, model_orfs, models
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

import enterprise_hier as eh
from benchmarks.models import assemble, common, signals, white
from enterprise_hier.bridge.reading.source import Source
from enterprise_hier.likelihood.fingerprint import Fingerprint

from .. import cases

T = 8 * 365.25 * 86400
EDGE = 0.0


def read(*extra, psrs=None):
    return Source(assemble(psrs or cases.array_pulsars()[:2], sum(extra, start=signals(T, red=3, dm=0))))


def same_terms(first, second):
    return [first.term_fingerprints[name].matches(second.term_fingerprints[name]) for name in first.pulsars]


def delay(function):
    return deterministic_signals.Deterministic(parameter.function(function)(height=Uniform(0, 1)), name="own")


def window(start):
    return delay(lambda toas, height=0: height * (np.abs(toas - start) < 1))


def tabulated(last):
    spline = CubicSpline([0, 1, 2, 3], [1, 2, 3, last])
    return delay(lambda toas, height=0: spline(height) * toas)


def red(components=4, gamma=3.0, prior=None, **options):
    spectrum = utils.powerlaw(log10_A=prior or Uniform(-18, -11), gamma=Constant(gamma))
    return gp_signals.FourierBasisGP(spectrum, components=components, name="extra", **options)


CHANGES = {
    "components": (lambda: red(40), lambda: red(41)),
    "a spectrum's constant": (red, lambda: red(gamma=3.000001)),
    "span": (lambda: red(Tspan=T), lambda: red(Tspan=T + 100)),
    "seed of the phases": (lambda: red(pseed=10**9), lambda: red(pseed=10**9 + 1)),
    "a closure's window": (lambda: window(5e9), lambda: window(5e9 + 600)),
    "a closure's object": (lambda: tabulated(4), lambda: tabulated(4.001)),
    "a loud corner": (
        lambda: delay(lambda toas, height=0: toas * min(height, 0.999)),
        lambda: delay(lambda toas, height=0: toas * min(height, 0.9999)),
    ),
    "code": (lambda: delay(lambda toas, height=0: np.sin(toas)), lambda: delay(lambda toas, height=0: np.cos(toas))),
    "a stock signal's option": tuple(lambda i=i: chromatic.dm_exponential_dip(56000, 56500, idx=i) for i in (2, 4)),
    "ECORR": tuple(lambda v=v: white_signals.EcorrKernelNoise(Constant(v), method="sparse") for v in (-12, -13)),
    "a parameter's name": tuple(lambda n=n: red(prior=Uniform(-18, -11)(n)) for n in "ab"),
    "own variance": (lambda: common("hd", T), lambda: common("monopole", T)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_term_is_known_again_and_told_from_its_neighbour(change):
    before, after = CHANGES[change]
    assert all(same_terms(read(before()), read(before())))
    assert not any(same_terms(read(before()), read(after())))


def test_a_global_that_a_users_function_reads_counts(monkeypatch):
    def step(toas, height=0):
        return height * (toas > EDGE)

    before = read(delay(step)).term_fingerprints
    monkeypatch.setitem(globals(), "EDGE", 1.0)
    assert not any(before[name].matches(after) for name, after in read(delay(step)).term_fingerprints.items())


@pytest.mark.parametrize("column", ["residuals", "toaerrs"])
def test_one_datum_changes_only_its_own_pulsar(column):
    psrs = copy.deepcopy(cases.array_pulsars()[:2])
    getattr(psrs[1], column)[5] *= 1.0001
    assert same_terms(read(), read(psrs=psrs)) == [True, False]


def test_priors_earlier_calls_and_pickling_play_no_part():
    def pta(low, prior):
        ecorr = white_signals.EcorrKernelNoise(Uniform(low, -5), method="sparse")
        model = signals(T, 0, 0) + red(prior=prior) + ecorr + gp_signals.EcorrBasisModel(Uniform(low, -5))
        return assemble(cases.array_pulsars()[:2], model + window(5e9) + common("hd", None))

    used = pta(-9, Normal(-14, 1))
    used.get_lnlikelihood({p.name: 0.5 if "height" in p.name else -7.0 - 7 * ("_A" in p.name) for p in used.params})
    first, second = Source(pta(-10, None)), pickle.loads(pickle.dumps(eh.Model(used))).source
    for name in ("term_fingerprints", "correlation_fingerprint"):
        vars(second).pop(name, None)
    assert all(same_terms(first, second))
    assert first.correlation_fingerprint.matches(second.correlation_fingerprint)


def test_correlations_change_no_term_and_have_their_own_fingerprint():
    psrs = cases.array_pulsars()
    noise = {key: value for psr in psrs for key, value in psr.noisedict.items()}
    plain, correlated = (Source(build(psrs, noisedict=noise)) for build in (models.model_2a, models.model_3a))
    assert all(same_terms(plain, correlated))
    assert not plain.correlation_fingerprint.matches(correlated.correlation_fingerprint)
    assert all(same_terms(read(common("curn", cases.span(psrs[:2]))), read(common("hd", None))))

    moved = copy.deepcopy(psrs)
    moved[2].pos = moved[2].pos[::-1]
    base, hd = signals(T, 3, 0), common("hd", T)
    spectrum = utils.powerlaw(log10_A=Uniform(-18, -11)("gw_log10_A"), gamma=Uniform(0, 7)("gw_gamma"))
    other = gp_signals.FourierBasisCommonGP(spectrum, model_orfs.st_orf(), components=9, Tspan=T, name="gw")
    custom = assemble(psrs, base + hd)
    custom.lnlikelihood = lambda pta: lambda x: 2 * signal_base.LogLikelihood(pta)(x)
    some = assemble(psrs, [base + hd, base + hd, base + common("curn", T)])
    ptas = [assemble(psrs, base + hd), assemble(moved, base + hd), assemble(psrs, base + other), custom, some]
    found = [Source(pta).correlation_fingerprint for pta in ptas]
    assert np.array_equal([[a.matches(b) for a in found] for b in found], np.eye(len(found)))


def test_a_timing_model_is_its_space():
    def space(timing, design=None):
        psr = copy.copy(cases.pulsar(0))
        psr.Mmat = psr.Mmat if design is None else design
        return Source(assemble([psr], timing + white() + red())).timing_fingerprints[psr.name]

    design, reference = cases.pulsar(0).Mmat, space(gp_signals.TimingModel())
    assert reference.matches(space(gp_signals.MarginalizingTimingModel(use_svd=True)))
    assert reference.matches(space(gp_signals.TimingModel(normed=False), 1e6 * design.cumsum(axis=1)))
    other = np.column_stack([design[:, :-1], design[:, 1] ** 3])
    assert not reference.matches(space(gp_signals.TimingModel(), other))


@given(st.integers(1, 3000), st.floats(-200, 200), st.booleans(), st.integers(0, 2**32))
def test_rounding_is_forgiven_and_one_changed_number_is_not(size, decade, signed, seed):
    rng = np.random.default_rng(seed)
    values = 10**decade * rng.uniform(0.1, 1, size) * rng.choice([1 - 2 * signed, 1], size)
    stored = Fingerprint(**json.loads(json.dumps(dataclasses.asdict(Fingerprint.of({"a": values})))))
    assert stored.matches(Fingerprint.of({"a": values * (1 + 1e-15 * rng.standard_normal(size))}))
    values[rng.integers(size)] *= 1 + 1e-6
    assert not stored.matches(Fingerprint.of({"a": values}))


def test_a_users_own_class_of_signal_is_read_whole():
    def own(variance):
        class Offset(signal_base.Signal):
            signal_type, signal_name, signal_id, basis_params, basis_combine = "basis", "own", "own", [], True

            def __init__(self, psr):
                super().__init__(psr)
                self.name, self._params = f"{psr.name}_own", {}
                self._basis, self._phi = np.sin(psr.toas[:, None] / 1e6), np.array([variance])

            def get_basis(self, params=None):
                return self._basis

            def get_phi(self, params):
                return self._phi

        return Offset

    assert all(same_terms(read(own(1e-12)), read(own(1e-12))))
    assert not any(same_terms(read(own(1e-12)), read(own(2e-12))))
    pta = assemble([cases.pulsar(0)], signals(T, 3, 0) + own(1e-12))
    assert eh.Model(pta).log_likelihood([3, -14]) == pytest.approx(cases.enterprise_likelihood(pta, [3, -14]), abs=1e-6)


def test_what_a_function_imports_in_a_branch_that_no_trial_reaches_counts(tmp_path, monkeypatch):
    def step(toas, height=0):
        if height > 100:
            from own_settings.steps import EDGE

            return height * (toas > EDGE)
        return height * toas

    (tmp_path / "own_settings").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    found = []
    for text in ("EDGE = 1.0", "EDGE = 1.0; UNUSED = 2", "EDGE = 20.0"):
        (tmp_path / "own_settings" / "steps.py").write_text(text)
        found.append(read(delay(step), psrs=[cases.pulsar(0)]).term_fingerprints[cases.pulsar(0).name])
        del sys.modules["own_settings"], sys.modules["own_settings.steps"]
    assert [found[0].matches(other) for other in found[1:]] == [True, False]


@pytest.mark.parametrize("part", ["delay", "spectrum", "basis", "white noise", "correlation"])
def test_a_file_that_a_function_reads_counts(part, tmp_path):
    file = str(tmp_path / "factor.txt")

    @parameter.function
    def spectrum(f, log10_A=-15):
        return utils.powerlaw(f, log10_A, 3.0) * np.loadtxt(file)

    @parameter.function
    def basis(toas):
        return utils.createfourierdesignmatrix_red(toas * np.loadtxt(file), nmodes=2, Tspan=T)

    stock = utils.powerlaw(log10_A=Uniform(-18, -11)("gw_log10_A"), gamma=3.0)
    variances = parameter.function(lambda toaerrs: toaerrs**2 * np.loadtxt(file))
    orf = parameter.function(lambda pos1, pos2: 1.0 if np.all(pos1 == pos2) else np.loadtxt(file))
    signal = {
        "delay": delay(lambda toas, height=0: height * toas * np.loadtxt(file)),
        "spectrum": gp_signals.FourierBasisGP(spectrum(log10_A=Uniform(-18, -11)), components=2, name="own"),
        "basis": gp_signals.BasisGP(stock, basis(), name="own"),
        "white noise": white_signals.WhiteNoise(variances(), name="own"),
        "correlation": gp_signals.FourierBasisCommonGP(stock, orf(), components=2, name="own"),
    }[part]
    found = []
    for factor in (0.5, 0.5 + 1e-13, 0.501):
        np.savetxt(file, [factor])
        source = read(signal)
        found.append(Fingerprint.of([source.term_fingerprints, source.correlation_fingerprint]))
    assert [found[0].matches(other) for other in found[1:]] == [True, False]


def test_of_a_namespace_only_what_is_read_counts():
    def reading(args):
        return read(delay(lambda toas, height=0: toas * min(height, args.cap)))

    def passing_on(args):
        return read(delay(lambda toas, height=0: toas * min(height, vars(args)["cap"])))

    base, busier, capped = (Namespace(cap=cap, workers=workers) for cap, workers in ((50, 1), (50, 8), (60, 1)))
    assert all(same_terms(reading(base), reading(busier)))
    for build in (reading, passing_on):
        assert not any(same_terms(build(base), build(capped)))
