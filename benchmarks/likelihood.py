"""CPU time of the likelihood beside Enterprise's: `python -m benchmarks.likelihood [MODEL ...]`."""

import json
import sys
import time

import numpy as np
from enterprise.signals import deterministic_signals, gp_bases, gp_signals, parameter, selections, utils, white_signals
from enterprise.signals.parameter import Uniform
from enterprise_extensions import blocks, chromatic
from threadpoolctl import threadpool_limits

import enterprise_hier as eh

from . import models

SECONDS, ROUNDS = 0.5, 3


@parameter.function
def sinusoid(toas, log10_f=-8, phase=0):
    return 1e-6 * np.sin(2 * np.pi * 10**log10_f * (toas - 57500 * 86400) + phase)


def small(signal):
    psr = eh.synthetic_pulsar(1, cadence=14)
    return models.assemble([psr], models.signals(None, red=0, dm=0) + signal)


def real(*signals, name="J1744-1134", free_white=False):
    psr = models.pulsar(name)
    return models.assemble([psr], sum(signals, start=models.signals(None, 30, 0 if signals else 100, free_white)))


def scattering():
    basis = gp_bases.createfourierdesignmatrix_chromatic(nmodes=100, idx=Uniform(0, 7))
    return gp_signals.BasisGP(models.powerlaw(), basis, name="chrom_gp")


def ecorr():
    return white_signals.EcorrKernelNoise(Uniform(-9, -5), method="sherman-morrison")


def wideband():
    """A synthetic pulsar with a DM for every TOA, in 100 DMX bins."""
    psr = eh.synthetic_pulsar(1)
    edges = np.quantile(psr.toas / 86400, np.linspace(0, 1, 101)) + np.r_[-1, np.zeros(99), 1]
    psr.dmx = {f"DMX_{i:03d}": {"DMX": 0.0, "DMXR1": edges[i], "DMXR2": edges[i + 1], "fit": True} for i in range(100)}
    bins = np.eye(100)[np.digitize(psr.toas / 86400, edges) - 1] / (2.41e-4 * psr.freqs[:, None] ** 2)
    psr.fitpars, psr.Mmat = [*psr.fitpars[:3], *psr.dmx], np.hstack([psr.Mmat[:, :3], bins])
    psr.flags |= {"pp_dm": np.random.default_rng(0).normal(psr.dm, 1e-4, len(bins)), "pp_dme": np.full(len(bins), 1e-4)}
    backends = selections.Selection(selections.by_backend)
    timing = gp_signals.WidebandTimingModel(Uniform(0.5, 2), Uniform(-7, -4), Uniform(-1e-4, 1e-4), backends, backends)
    return models.assemble(
        [psr], timing + models.white(True) + gp_signals.FourierBasisGP(models.powerlaw(), components=30)
    )


BUILDERS = {
    **{f"ppta-{name}": lambda name=name: models.ppta_pta(name) for name in models.PPTA},
    "sinusoid": lambda: small(
        deterministic_signals.Deterministic(sinusoid(log10_f=Uniform(-9, -6), phase=Uniform(0, 6)))
    ),
    "dip": lambda: small(chromatic.dm_exponential_dip(55600, 59360)),
    "wideband": wideband,
    "free-white": lambda: real(free_white=True),
    "free-ecorr": lambda: real(ecorr(), name="J1853+1303", free_white=True),
    "free-index": lambda: real(scattering()),
    "kernel": lambda: real(blocks.dm_noise_block(gp_kernel="nondiag", nondiag_kernel="sq_exp")),
    "fft": lambda: real(
        gp_signals.FFTBasisGP(utils.powerlaw(log10_A=Uniform(-18, -12), gamma=Uniform(0, 7)), nnodes=121, name="fft")
    ),
}


def points(name, model, count):
    """All parameters change from each point to the next: about the posterior where it is known."""
    rng, file = np.random.default_rng(0), models.SHARED / "reference" / f"{name}.json"
    if not file.exists():
        return model.prior.from_unit(rng.uniform(0.15, 0.55, (count, len(model.names))))
    known = json.loads(file.read_text())["posterior"]
    low, high = ([known[key][quantile] for key in model.names] for quantile in ("q05", "q95"))
    return rng.uniform(low, high, (count, len(low)))


def seconds_each(function, x, batch):
    """CPU seconds a point, over batches taken in turn from `x`."""
    start, done = time.process_time(), 0
    while time.process_time() - start < SECONDS:
        function(x[done % len(x) :][:batch])
        done += batch
    return (time.process_time() - start) / done


def measure(name):
    pta, start = eh.repair(BUILDERS[name]()), time.process_time()
    model = eh.Model(pta)
    built = time.process_time() - start
    batch = 2000 if name in ("sinusoid", "dip") else 48
    x = points(name, model, 10 * batch)

    def stock(rows):
        return [np.asarray(pta.get_lnlikelihood(row)).item() for row in rows]

    gap = np.abs(model.log_likelihood(x[-4:]) - stock(x[-4:])).max()
    jobs = [(stock, 1), (model.log_likelihood, 1), (model.log_likelihood, batch)]
    times = np.array(
        [[seconds_each(function, np.roll(x, 7 * i, 0), size) for function, size in jobs] for i in range(ROUNDS)]
    )
    theirs, lone, batched = np.median(times, axis=0)
    path = next(iter(model.likelihood.paths.values()))["path"]
    print(
        f"| `{name}` | {path} | {built:.1f} s | {1e3 * theirs:.3g} ms | {1e3 * lone:.3g} ms, {theirs / lone:.1f}x "
        f"| {1e3 * batched:.3g} ms, {theirs / batched:.1f}x | {gap:.0e} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| model | path | `Model` | Enterprise | lone call | point of a batch | largest difference in ln L |")
    with threadpool_limits(1):
        for chosen in sys.argv[1:] or BUILDERS:
            measure(chosen)
