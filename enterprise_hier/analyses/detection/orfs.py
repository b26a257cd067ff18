"""Overlap reduction functions: how two different pulsars correlate, given the cosine of the angle between them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.special import xlogy

from ...errors import InputError
from ...support.arrays import Array

# Nearer than an arcsecond, two names are taken for one pulsar.
LEAST_SEPARATION = np.radians(1 / 3600)


def hellings_downs(cosine: Array) -> Array:
    x = np.clip((1 - cosine) / 2, 0, 1)
    return 1.5 * xlogy(x, x) - 0.25 * x + 0.5


#: Named as in enterprise_extensions. Each is normalised to 1 for a pulsar with itself.
ORFS: dict[str, Callable[[Array], Array]] = {
    "hd": hellings_downs,
    "monopole": np.ones_like,
    "dipole": lambda cosine: cosine,
    "gw_monopole": lambda cosine: np.full_like(cosine, 0.5),
    "gw_dipole": lambda cosine: cosine / 2,
    "st": lambda cosine: (3 + cosine) / 8,
}
TITLES = {
    "hd": "Hellings–Downs",
    "monopole": "monopole",
    "dipole": "dipole",
    "gw_monopole": "GW monopole",
    "gw_dipole": "GW dipole",
    "st": "scalar transverse",
}


def orf_names(orf: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(orf) if isinstance(orf, list | tuple) else (orf,)
    if not names or not all(isinstance(name, str) and name in ORFS for name in names):
        raise InputError(f"orf must be one of {', '.join(ORFS)}, or a list of them, not {orf!r}.")
    return names


def pair_cosines(pulsars: Sequence[str], positions: Mapping[str, Array]) -> Array:
    """The cosine of each pair's separation, in the order of `np.triu_indices(len(pulsars), 1)`."""
    for pulsar in pulsars:
        if pulsar not in positions or not abs(np.linalg.norm(positions[pulsar]) - 1) < 1e-6:
            raise InputError(f"The PTA does not say where {pulsar} is: its `pos` must be a unit vector.")
    directions = np.array([positions[pulsar] for pulsar in pulsars])
    first, second = np.triu_indices(len(pulsars), 1)
    separations = np.linalg.norm(directions[first] - directions[second], axis=1)
    if separations.min() < LEAST_SEPARATION:
        pair = np.argmin(separations)
        raise InputError(
            f"{pulsars[first[pair]]} and {pulsars[second[pair]]} are at one place. Two data sets of one pulsar "
            "share its own noise, which would pass for a correlation. Keep one of them."
        )
    return np.clip((directions[first] * directions[second]).sum(axis=1), -1, 1)
