"""A made-up pulsar to try things on."""

import numpy as np
from enterprise.pulsar import FeatherPulsar

from ..errors import InputError
from ..support.arrays import Seed

DAY, YEAR = 86400.0, 365.25 * 86400.0
# Name, radio frequency in MHz, share of the sessions and relative TOA error: roughly the EPTA's mix.
BACKENDS = (("P", 350, 0.12, 3.0), ("L1", 1400, 0.4, 1.0), ("L2", 1520, 0.28, 1.6), ("S", 2500, 0.2, 2.0))
SUBBANDS = (0.94, 1.06)


def synthetic_pulsar(
    seed: Seed = None, *, years: float = 10.3, cadence: float = 7.0, error: float = 0.7e-6
) -> FeatherPulsar:
    """A pulsar at a random place, observed as the EPTA observes, with white noise alone as its residuals.

    Sessions fall at random, on average every `cadence` days, each with one of four backends and two
    subbands. `error` is the best backend's typical TOA error in seconds. `noisedict` holds the
    EFACs and EQUADs. Give it red and DM noise with `simulate`.
    """
    sessions = int(years * YEAR / (cadence * DAY)) if cadence > 0 else 0
    if not 20 <= sessions <= 200_000 or not error > 0:
        raise InputError(f"A synthetic pulsar needs 20 to 200,000 sessions (not {sessions}) and a positive error.")
    rng = np.random.default_rng(seed)
    names, frequencies, shares, scales = map(np.array, zip(*BACKENDS, strict=True))
    backend = np.repeat(rng.choice(len(names), sessions, p=shares), len(SUBBANDS))
    count = len(backend)
    psr = FeatherPulsar()
    starts = 55600 * DAY + np.sort(rng.uniform(0, years * YEAR, sessions))
    psr.toas = psr.stoas = psr._toas = (starts[:, None] + 0.1 * np.arange(len(SUBBANDS))).ravel()
    psr.freqs = frequencies[backend] * np.tile(SUBBANDS, sessions)
    psr.toaerrs = error * scales[backend] * rng.lognormal(0, 0.4, count)
    psr.backend_flags, psr.telescope = names[backend], np.full(count, "synthetic")
    psr.flags = {"f": psr.backend_flags, "group": psr.backend_flags, "pta": np.full(count, "synthetic")}

    psr.phi, psr.theta = float(rng.uniform(0, 2 * np.pi)), float(np.arccos(rng.uniform(-1, 1)))
    psr.pos = np.array([np.sin(psr.theta) * np.cos(psr.phi), np.sin(psr.theta) * np.sin(psr.phi), np.cos(psr.theta)])
    minutes, arcminutes = int(psr.phi * 720 / np.pi), int((np.pi / 2 - psr.theta) * 10800 / np.pi)
    degrees = "{:02d}{:02d}".format(*divmod(abs(arcminutes), 60))
    psr.name = f"J{minutes // 60:02d}{minutes % 60:02d}{'-' if arcminutes < 0 else '+'}{degrees}"
    psr.pos_t, psr.sunssb, psr.planetssb = np.tile(psr.pos, (count, 1)), np.zeros((count, 6)), np.zeros((count, 9, 6))
    psr.pdist = psr._pdist = (1.0, 0.2)
    psr.dm, psr.dmx, psr.setpars = 15.0, None, []

    t, phase, dm = (psr.toas - psr.toas.mean()) / YEAR, 2 * np.pi * psr.toas / YEAR, (1400 / psr.freqs) ** 2
    columns = {"Offset": t**0, "F0": t, "F1": t**2, "DM": dm, "DM1": dm * t, "DM2": dm * t**2}
    columns |= {"RAJ": np.sin(phase), "DECJ": np.cos(phase), "PMRA": t * np.sin(phase), "PMDEC": t * np.cos(phase)}
    columns |= {"PX": np.cos(2 * phase), "JUMP": (backend == 2).astype(float)}
    columns = {name: column for name, column in columns.items() if column.any()}
    psr.fitpars, psr.Mmat = list(columns), np.column_stack(list(columns.values()))

    efac, equad = rng.uniform(0.9, 1.3, len(names)), rng.uniform(-7.5, -6.5, len(names))
    psr.noisedict = {f"{psr.name}_{names[b]}_efac": float(efac[b]) for b in np.unique(backend)}
    psr.noisedict |= {f"{psr.name}_{names[b]}_log10_t2equad": float(equad[b]) for b in np.unique(backend)}
    psr.residuals = efac[backend] * np.hypot(psr.toaerrs, 10 ** equad[backend]) * rng.standard_normal(count)
    psr.sort_data()
    return psr
