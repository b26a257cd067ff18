"""Pulsars in which red, DM and scattering noise can stand in for one another, and their evidences by quadrature."""

import copy
import itertools

import numpy as np
from enterprise.signals import utils
from numpy.polynomial.legendre import leggauss
from scipy.special import logsumexp

import enterprise_hier as eh
from enterprise_hier.app.config.assembly import assemble
from enterprise_hier.app.config.pulsars import Data
from enterprise_hier.app.config.schema import Signals

from ...cases import midpoints

INDICES, COUNT, AMPLITUDES, EFACS = {"red_noise": 0, "dm_gp": 2, "chrom_gp": 4}, 3, (-16, -11.5), (0.5, 3)
CHOICES = [dict(zip(INDICES, ways, strict=True)) for ways in itertools.product([None, "yes"], repeat=3)]
# Gauss's nodes crowd at the ends, where the EFAC of a model that lacks a loud process piles up.
EFAC_NODES, EFAC_WEIGHTS = leggauss(100)
EFAC_NODES, EFAC_WEIGHTS = np.interp(EFAC_NODES, (-1, 1), EFACS), EFAC_WEIGHTS / 2


def pulsar(seed, log10_amplitude=-12.9):
    """One backend whose band is too narrow to tell the injected DM noise from its rivals."""
    psr, rng = copy.copy(eh.synthetic_pulsar(seed, years=8, cadence=60)), np.random.default_rng(seed)
    psr.freqs = rng.uniform(1350, 1450, len(psr.toas))
    psr.backend_flags = np.full(len(psr.toas), "one")
    psr.noisedict, psr.Mmat = {f"{psr.name}_one_efac": 1.0}, psr.Mmat[:, :3]
    basis, variances = _process(psr, "dm_gp")
    delay = basis @ (np.sqrt(variances) * 10**log10_amplitude * rng.standard_normal(2 * COUNT))
    psr.residuals = psr.toaerrs * rng.standard_normal(len(psr.toas)) + delay
    return psr


def _process(psr, signal):
    basis, f = utils.createfourierdesignmatrix_red(psr.toas, nmodes=COUNT)
    return basis * ((1400 / psr.freqs) ** INDICES[signal])[:, None], utils.powerlaw(f, 0, 3)


def model(psr, choices, free):
    process = {"components": COUNT, "gamma": 3, "log10_A": {"uniform": list(AMPLITUDES)}}
    white = {"efac": {"uniform": list(EFACS)}, "log10_equad": -20} if free else "fixed"
    signals = Signals.model_validate({"white_noise": white, **{key: process for key, way in choices.items() if way}})
    return eh.Model(assemble([psr], signals, Data(pulsars="")).pta)


def log_evidences(psr, points=24):
    """Each candidate's ln Z with a free EFAC, less one constant. It uses none of the package's likelihood."""
    whitened = psr.Mmat / psr.toaerrs[:, None]
    rest = np.linalg.svd(whitened / np.linalg.norm(whitened, axis=0))[0][:, whitened.shape[1] :]
    r, efacs, found = rest.T @ (psr.residuals / psr.toaerrs), EFAC_NODES[:, None, None], []
    for choices in CHOICES:
        processes = [_process(psr, signal) for signal, way in choices.items() if way] or [(np.zeros((len(rest), 1)), 1)]
        basis = rest.T @ (np.hstack([own * np.sqrt(phi) for own, phi in processes]) / psr.toaerrs[:, None])
        grid = np.array(list(itertools.product(10 ** midpoints(*AMPLITUDES, points), repeat=len(processes))))
        scales = np.repeat(grid, basis.shape[1] // len(processes), axis=1)
        values, vectors = np.linalg.eigh(basis.T @ basis * scales[:, None] * scales[..., None])
        projections = np.einsum("gij,gi->gj", vectors, scales * (r @ basis)) ** 2
        log_det = np.log1p(values / efacs**2).sum(axis=2) + 2 * len(r) * np.log(efacs[..., 0])
        chi_squared = (r @ r - (projections / (values + efacs**2)).sum(axis=2)) / efacs[..., 0] ** 2
        found.append(logsumexp(-(log_det + chi_squared) / 2, b=EFAC_WEIGHTS[:, None] / len(grid)))
    return np.array(found)
