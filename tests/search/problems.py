"""Seeded problems whose posteriors have narrow, rare or rival modes, with their answers by quadrature."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from enterprise.signals import deterministic_signals, gp_signals, parameter, utils
from enterprise.signals.parameter import Constant, Normal, Uniform
from enterprise_extensions import chromatic
from scipy import linalg
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, white

from ..cases import QUIET, enterprise_likelihood, midpoints

DAY = 86400.0
SPAN = 10.3 * 365.25 * DAY
BASE = gp_signals.MarginalizingTimingModel(use_svd=True) + white()


@dataclass
class Problem:
    """`marginals` holds, for some parameters, the edges of a grid's cells and the posterior mass in each."""

    solve: Callable[[int], eh.Result]
    log_evidence: float
    marginals: dict

    def faults(self, result):
        """ln Z off by 0.1 and four errors, or a stretch with 1% of the posterior that has under a third of its due."""
        gap, found = result.log_evidence - self.log_evidence, []
        if abs(gap) > max(0.1, 4 * result.log_evidence_error):
            found.append(f"ln Z off by {gap:.2f}, with a stated error of {result.log_evidence_error:.3f}")
        for name, (edges, masses) in self.marginals.items():
            due = np.append(0, np.cumsum(masses))
            cuts = np.unique(np.searchsorted(due, np.linspace(1e-9, 1 - 1e-9, 101)))
            cuts[0] -= 1
            wanted, drawn = np.diff(due[cuts]), np.histogram(result.samples[name], edges[cuts])[0]
            if (short := (wanted > 0.008) & (drawn / len(result.samples[name]) < wanted / 3)).any():
                found.append(f"{wanted[short].sum():.0%} of {name} is missing, from {edges[cuts][:-1][short][0]:.4g}")
        return found


def _problem(model, log_joint, axes, solve=None):
    """From ln(L × prior) at the midpoints of a grid; `axes` maps each parameter to its cells' edges."""
    for i, edges in enumerate(axes.values()):
        log_joint = log_joint + np.log(np.diff(edges)).reshape([-1 if j == i else 1 for j in range(len(axes))])
    log_evidence = logsumexp(log_joint)
    masses = np.exp(log_joint - log_evidence)
    marginals = {
        name: (edges, np.moveaxis(masses, i, 0).reshape(len(edges) - 1, -1).sum(axis=1))
        for i, (name, edges) in enumerate(axes.items())
    }
    return Problem(solve or (lambda seed, **how: eh.sample(model, seed=seed, **QUIET | how)), log_evidence, marginals)


def _centres(edges):
    return (edges[1:] + edges[:-1]) / 2


def _on_grid(model, *edges, solve=None):
    x = np.stack(np.meshgrid(*map(_centres, edges), indexing="ij"), axis=-1)
    axes = dict(zip(model.names, edges, strict=True))
    return _problem(model, model.log_likelihood(x) + model.log_prior(x), axes, solve)


def _whitener(psr):
    """W, for which |W r|² is χ² once the timing model is fitted."""
    efac, equad = (
        np.array([psr.noisedict[f"{psr.name}_{backend}_{key}"] for backend in psr.backend_flags])
        for key in ("efac", "log10_t2equad")
    )
    weights = 1 / (efac * np.hypot(psr.toaerrs, 10**equad))
    return linalg.null_space((psr.Mmat * weights[:, None]).T).T * weights


def _with_signal(psr, delay, snr):
    """A copy of the pulsar with `delay` added at this signal-to-noise ratio, and the factor that gave that."""
    loud, scale = copy.copy(psr), snr / np.linalg.norm(_whitener(psr) @ delay)
    loud.residuals = psr.residuals + scale * delay
    return loud, scale


def _process(psr, log10_A, gamma, count, rng, index=0):
    basis, f = utils.createfourierdesignmatrix_red(psr.toas, nmodes=count, Tspan=SPAN)
    return (
        basis @ (np.sqrt(utils.powerlaw(f, log10_A, gamma)) * rng.standard_normal(len(f))) * (1400 / psr.freqs) ** index
    )


def _red(log10_A, gamma, count):
    return gp_signals.FourierBasisGP(utils.powerlaw(log10_A=log10_A, gamma=gamma), components=count, Tspan=SPAN)


@parameter.function
def sinusoid(toas, log10_height=-7, log10_f=-8, phase=0):
    return 10**log10_height * np.sin(2 * np.pi * 10**log10_f * (toas - 57500 * DAY) + phase)


def line(seed, snr=None, top=None, free=None):
    """A sinusoid anywhere from 1 nHz to 10^top Hz, whose height is known or free."""
    rng = np.random.default_rng([seed, 1])
    snr, top = snr or rng.uniform(4, 16), top or rng.uniform(-7, -5.8)
    psr = eh.synthetic_pulsar(seed, cadence=rng.uniform(35, 60))
    psr, height = _with_signal(psr, sinusoid(psr.toas, 0, rng.uniform(top - 1, top), rng.uniform(0, 6.28)), snr)
    free = rng.random() < 0.5 if free is None else free
    heights = np.linspace(-8, -5, 91) if free else np.log10(height) + np.array([-0.5, 0.5])
    wave = sinusoid(
        log10_height=Uniform(-8, -5) if free else np.log10(height),
        log10_f=Uniform(-9, top),
        phase=Uniform(0, 2 * np.pi),
    )
    model = eh.Model(assemble([psr], BASE + deterministic_signals.Deterministic(wave, name="line")))

    # Cells are even in log10 f at low frequencies, and a fortieth of 1 / span wide at high ones.
    f = np.union1d(np.geomspace(1e-9, 10**top, 300), np.arange(1.01e-9, 10**top, 0.025 / SPAN))
    frequencies, phases = np.log10(f), _centres(np.linspace(0, 2 * np.pi, 73))
    angles, whitener = 2 * np.pi * np.outer(psr.toas - 57500 * DAY, 10 ** _centres(frequencies)), _whitener(psr)
    sines, cosines, data = whitener @ np.sin(angles), whitener @ np.cos(angles), whitener @ psr.residuals
    a, b = np.cos(phases), np.sin(phases)
    match = np.outer(data @ sines, a) + np.outer(data @ cosines, b)
    power = sum(
        np.outer((first * second).sum(axis=0), mix)
        for first, second, mix in ((sines, sines, a**2), (sines, cosines, 2 * a * b), (cosines, cosines, b**2))
    )
    log_l = np.array([logsumexp(h * match - h**2 * power / 2, axis=1) for h in 10 ** _centres(heights)])
    log_joint = logsumexp(log_l, axis=0) - np.log(len(log_l) * len(phases) * (top + 9))
    silent = enterprise_likelihood(assemble([psr], BASE), [])
    return _problem(model, silent + log_joint, {f"{psr.name}_line_log10_f": frequencies})


def dip(seed):
    """An exponential dip anywhere in a window of up to ten years."""
    rng = np.random.default_rng([seed, 2])
    psr = eh.synthetic_pulsar(seed, cadence=rng.uniform(35, 60))
    days, index = psr.toas / DAY, rng.choice([1, 2])
    first, last = 57480 - rng.uniform(200, 1800), 57480 + rng.uniform(200, 1800)

    def shape(start, tau):
        since = days[:, None] - start
        return -((since >= 0) * np.exp(-np.abs(since) / tau) * (1400 / psr.freqs[:, None]) ** index)

    start = rng.choice(days[(days > first + 20) & (days < last)]) - rng.uniform(0.1, 3)
    psr = _with_signal(psr, shape(start, 10 ** rng.uniform(0.7, 2.2))[:, 0], rng.uniform(5, 16))[0]
    model = eh.Model(assemble([psr], BASE + chromatic.dm_exponential_dip(first, last, idx=index, name="dip")))

    # The likelihood jumps at each TOA, so cells end there.
    starts = np.union1d(np.linspace(first, last, int((last - first) / 3)), days[(days > first) & (days < last)])
    whitener, log_l = _whitener(psr), []
    heights = 10 ** midpoints(-10, -2, 400)[:, None]
    for tau in 10 ** midpoints(0, 2.5, 50):
        templates = whitener @ shape(_centres(starts), tau)
        match, power = whitener @ psr.residuals @ templates, (templates**2).sum(axis=0)
        log_l.append(logsumexp(heights * match - heights**2 * power / 2, axis=0))
    log_joint = logsumexp(log_l, axis=0) - np.log(400 * 50 * (last - first))
    silent = enterprise_likelihood(assemble([psr], BASE), [])
    return _problem(model, silent + log_joint, {f"{psr.name}_dip_t0": starts})


def rivals(seed):
    """DM noise or red noise can explain the data, and the prior of the first sets their shares."""
    rng = np.random.default_rng([seed, 3])
    psr, gamma = eh.synthetic_pulsar(seed, cadence=40), rng.uniform(1, 4)
    psr.freqs = 1400 * (psr.freqs / 1400) ** rng.uniform(0.005, 0.03)
    psr.residuals = psr.residuals + _process(psr, rng.uniform(-13, -12.2), gamma, 8, rng, index=2)
    spectrum = utils.powerlaw(log10_A=Normal(rng.uniform(-15.5, -14), rng.uniform(0.5, 0.8)), gamma=gamma)
    dm = gp_signals.BasisGP(spectrum, utils.createfourierdesignmatrix_dm(nmodes=8, Tspan=SPAN), name="dm_gp")
    model = eh.Model(assemble([psr], BASE + _red(Uniform(-19, -11), Uniform(0, 7), 8) + dm))
    return _on_grid(model, np.linspace(-19.5, -11, 121), np.linspace(0, 7, 29), np.linspace(-19, -11, 113))


def clock_model(seed, count=None):
    """The pulsars share a signal that each one's red noise explains better than the monopole's spectrum does."""
    rng = np.random.default_rng([seed, 4])
    count, gamma, log10_A = count or rng.choice([2, 2, 2, 3]), rng.uniform(0, 1), rng.uniform(-12.6, -11.9)
    psrs = [eh.synthetic_pulsar(100 * seed + i, cadence=45) for i in range(count)]
    for psr in psrs:
        psr.residuals = psr.residuals + _process(psr, log10_A, gamma, 6, np.random.default_rng(seed))
    spectrum = utils.powerlaw(log10_A=Uniform(-17, -11)("gw_log10_A"), gamma=rng.uniform(4, 6))
    shared = gp_signals.FourierBasisCommonGP(spectrum, utils.monopole_orf(), components=6, Tspan=SPAN, name="gw")
    return eh.Model(assemble(psrs, BASE + _red(Uniform(-16, -11), Constant(gamma), 6) + shared))


def clock(seed, count=None):
    model = clock_model(seed, count)
    count = len(model.data)
    # Below -14 a pulsar's own noise hardly matters, so with three pulsars its cells are wide there.
    own = np.linspace(-16, -11, 51) if count == 2 else np.union1d([-16, -15, -14.4], np.linspace(-14, -11, 22))
    return _on_grid(model, *[own] * count, np.linspace(-17, -11, 49))


def moved_prior(seed):
    """A result is reweighted to a prior that may favour the quiet plateau over the detection."""
    rng = np.random.default_rng([seed, 5])
    psr, gamma = eh.synthetic_pulsar(seed, cadence=25), rng.uniform(0.5, 3)
    psr.residuals = psr.residuals + _process(psr, rng.uniform(-13.2, -12.7), gamma, 15, rng)
    mean, sd = rng.uniform(-17.5, -15.5), rng.uniform(0.35, 0.65)
    # Whether the new prior ends where the old one does, or goes on beyond it.
    prior = parameter.TruncNormal(mean, sd, -21, -11) if rng.random() < 0.5 else Normal(mean, sd)
    old, new = (
        eh.Model(assemble([psr], BASE + _red(each, Constant(gamma), 15))) for each in (Uniform(-21, -11), prior)
    )

    def solve(seed):
        return eh.reweight(eh.sample(old, seed=seed, **QUIET), new, **QUIET)

    return _on_grid(new, np.linspace(-21, -11, 1001), solve=solve)


KINDS = [line, dip, rivals, clock, moved_prior]
