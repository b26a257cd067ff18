"""Small arrays with a background, and their statistics from dense matrices of Enterprise's."""

import functools

import numpy as np
from enterprise.signals import gp_priors, gp_signals, utils
from enterprise.signals.parameter import Uniform

import enterprise_hier as eh
from benchmarks.models import assemble, common, powerlaw, span, white

from ... import cases


def pulsars(count=5):
    return [cases.pulsar(seed, -13.8) for seed in range(30, 30 + count)]


def free_spectrum(name, size=4):
    return gp_priors.free_spectrum(log10_rho=Uniform(-9, -4, size=size)(f"{name}_log10_rho"))


def mixed_pta(psrs, backgrounds, free_white=False):
    """Pulsars with different signals: red noise on the array's span, on the pulsar's own, with DM noise, and none."""
    tspan = span(psrs)
    base = gp_signals.TimingModel(use_svd=True) + white(free_white)
    red = gp_signals.FourierBasisGP(powerlaw(), components=7, Tspan=tspan)
    dm = gp_signals.BasisGP(powerlaw(), utils.createfourierdesignmatrix_dm(nmodes=5, Tspan=tspan), name="dm_gp")
    kinds = [base + red, base + gp_signals.FourierBasisGP(powerlaw(), components=3), base + dm + red, base]
    models = [sum(backgrounds, kinds[i % len(kinds)]) for i in range(len(psrs))]
    return assemble(psrs, models)


@functools.cache
def mixed_model(kind="curn", count=5):
    psrs = pulsars(count)
    return eh.Model(mixed_pta(psrs, [common(kind, span(psrs), 4)]))


def random_point(model, seed, log10_amplitude=-13.5):
    """Noise from the quieter part of its prior."""
    prior = model.prior.hierarchy
    x = prior.from_unit(np.random.default_rng(seed).uniform(0.2, 0.6, len(prior.names)))
    point = dict(zip(prior.names, x.tolist(), strict=True))
    return point | {name: log10_amplitude for name in point if name == "gw_log10_A"}


def as_result(points):
    return eh.Result({name: np.array([point[name] for point in points]) for name in points[0]}, 0.0, 0.0, len(points))


def dense_parts(pta, point):
    """For each pulsar: its residuals and the background's basis with the timing model projected out, and P."""
    parts = []
    for collection in pta._signalcollections:
        basis, phi = collection.get_basis(point), np.array(collection.get_phi(point))
        flat = phi > 1e30
        keep = np.linalg.svd(basis[:, flat])[0][:, flat.sum() :].T
        covariance = np.diag(collection.get_ndiag(point)) + (basis[:, ~flat] * phi[~flat]) @ basis[:, ~flat].T
        fourier = collection["gw"].get_basis(point)
        parts.append((keep @ collection.get_detres(point), keep @ fourier, keep @ covariance @ keep.T))
    return parts


def dense_snr(parts, template, pattern):
    """The S/N from its definition, for correlations `pattern[a, b]`."""
    top = bottom = 0.0
    for a, b in zip(*np.triu_indices(len(parts), 1), strict=True):
        (r_a, f_a, p_a), (r_b, f_b, p_b) = parts[a], parts[b]
        between = pattern[a, b] * (f_a * template) @ f_b.T
        weighted = np.linalg.solve(p_a, np.linalg.solve(p_b, between.T).T)
        top, bottom = top + r_a @ weighted @ r_b, bottom + (weighted * between).sum()
    return top / np.sqrt(bottom)


def hd_matrix(directions):
    return np.array([[utils.hd_orf(a, b) for b in directions] for a in directions])
