"""A made-up pulsar to try things on."""

from numbers import Real

import numpy as np
from enterprise.pulsar import FeatherPulsar

from ..errors import InputError
from ..support.arguments import generator
from ..support.arrays import Index, Seed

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
    if not all(isinstance(value, Real) and np.isfinite(float(value)) for value in (years, cadence, error)):
        raise InputError(f"years, cadence and error must be finite numbers, not {(years, cadence, error)!r}.")
    sessions = int(years * YEAR / (cadence * DAY)) if cadence > 0 else 0
    if not 20 <= sessions <= 200_000 or not error > 0:
        raise InputError(f"A synthetic pulsar needs 20 to 200,000 sessions (not {sessions}) and a positive error.")
    rng = generator(seed)
    psr = FeatherPulsar()
    backend = _observe(psr, sessions, years * YEAR, error, rng)
    _place(psr, rng)
    _add_timing_model(psr, backend)
    _add_white_noise(psr, backend, rng)
    psr.sort_data()
    return psr


def _observe(psr: FeatherPulsar, sessions: int, span: float, error: float, rng: np.random.Generator) -> Index:
    """Give `psr` its TOAs, radio frequencies, errors and flags. Returns each TOA's backend."""
    names, frequencies, shares, scales = map(np.array, zip(*BACKENDS, strict=True))
    backend = np.repeat(rng.choice(len(names), sessions, p=shares), len(SUBBANDS))
    starts = 55600 * DAY + np.sort(rng.uniform(0, span, sessions))
    # A session's subbands are close enough in time to be one epoch of ECORR.
    psr.toas = psr.stoas = psr._toas = (starts[:, None] + 0.1 * np.arange(len(SUBBANDS))).ravel()
    psr.freqs = frequencies[backend] * np.tile(SUBBANDS, sessions)
    psr.toaerrs = error * scales[backend] * rng.lognormal(0, 0.4, len(backend))
    psr.backend_flags, psr.telescope = names[backend], np.full(len(backend), "synthetic")
    psr.flags = {"f": psr.backend_flags, "group": psr.backend_flags, "pta": psr.telescope.copy()}
    return backend


def _place(psr: FeatherPulsar, rng: np.random.Generator) -> None:
    """Put `psr` anywhere on the sky, and name it after that place. Its solar system is empty."""
    phi, theta = float(rng.uniform(0, 2 * np.pi)), float(np.arccos(rng.uniform(-1, 1)))
    psr.phi, psr.theta = phi, theta
    psr.pos = np.array([np.sin(theta) * np.cos(phi), np.sin(theta) * np.sin(phi), np.cos(theta)])
    hours, minutes = divmod(int(phi * 720 / np.pi), 60)
    declination = int((np.pi / 2 - theta) * 10800 / np.pi)
    degrees, arcminutes = divmod(abs(declination), 60)
    psr.name = f"J{hours:02d}{minutes:02d}{'-' if declination < 0 else '+'}{degrees:02d}{arcminutes:02d}"
    count = len(psr.toas)
    psr.pos_t = np.tile(psr.pos, (count, 1))
    psr.sunssb, psr.planetssb = np.zeros((count, 6)), np.zeros((count, 9, 6))
    psr.pdist = psr._pdist = (1.0, 0.2)
    psr.dm, psr.dmx, psr.setpars = 15.0, None, []


def _add_timing_model(psr: FeatherPulsar, backend: Index) -> None:
    """Columns for spin, DM, astrometry and one jump."""
    t = (psr.toas - psr.toas.mean()) / YEAR
    phase, dm = 2 * np.pi * psr.toas / YEAR, (1400 / psr.freqs) ** 2
    columns = {"Offset": t**0, "F0": t, "F1": t**2, "DM": dm, "DM1": dm * t, "DM2": dm * t**2}
    columns |= {"RAJ": np.sin(phase), "DECJ": np.cos(phase)}
    columns |= {"PMRA": t * np.sin(phase), "PMDEC": t * np.cos(phase)}
    columns |= {"PX": np.cos(2 * phase), "JUMP": (backend == 2).astype(float)}
    columns = {name: column for name, column in columns.items() if column.any()}
    psr.fitpars, psr.Mmat = list(columns), np.column_stack(list(columns.values()))


def _add_white_noise(psr: FeatherPulsar, backend: Index, rng: np.random.Generator) -> None:
    """Draw each backend's EFAC and EQUAD, and residuals of variance efac² (σ² + equad²)."""
    efac = rng.uniform(0.9, 1.3, len(BACKENDS))
    log10_equad = rng.uniform(-7.5, -6.5, len(BACKENDS))
    psr.noisedict = {
        f"{psr.name}_{BACKENDS[b][0]}_{suffix}": float(values[b])
        for suffix, values in (("efac", efac), ("log10_t2equad", log10_equad))
        for b in np.unique(backend)
    }
    widths = efac[backend] * np.hypot(psr.toaerrs, 10 ** log10_equad[backend])
    psr.residuals = widths * rng.standard_normal(len(backend))
