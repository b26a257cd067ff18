"""The largest model that is read. Sizes are taken from the signals' settings, before anything is built."""

from typing import Any

import numpy as np
from enterprise.signals import signal_base

from ...errors import InputError
from .caches import common_groups
from .stock import by_key, stock_name

MAX_PULSARS = 1000
MAX_PARAMETERS, MAX_VECTOR = 100_000, 5000
# One pulsar's columns: of a process, whose matrix is factorised at every point, and of all with basis ECORR.
MAX_PROCESS_COLUMNS, MAX_COLUMNS = 5000, 20_000
# A pulsar's TOAs times its columns: 4 GB.
MAX_BASIS_VALUES = 500_000_000
# The side of the one matrix that joins correlated pulsars: 3 GB.
MAX_JOINT_COLUMNS = 20_000
QUANTISED = ("create_quantization_matrix",)
BINNED = ("linear_interp_basis", "linear_interp_basis_dm", "linear_interp_basis_chromatic", "linear_interp_basis_sw_dm")


def check_settings(pta: Any) -> None:
    """Refuse a PTA whose settings ask for too much."""
    if len(pta._signalcollections) > MAX_PULSARS:
        raise InputError(f"The PTA has {len(pta._signalcollections)} pulsars; the limit is {MAX_PULSARS}.")
    sizes = {p.name: p.size or 1 for c in pta._signalcollections for signal in c._signals for p in signal.params}
    for name, size in sizes.items():
        if size > MAX_VECTOR:
            raise InputError(f"The parameter {name} has {size:,} entries; the limit is {MAX_VECTOR:,}.")
    if sum(sizes.values()) > MAX_PARAMETERS:
        raise InputError(f"The PTA has {sum(sizes.values()):,} parameters; the limit is {MAX_PARAMETERS:,}.")
    for collection in pta._signalcollections:
        _check_columns(collection, {signal: _declared_columns(signal) for signal in collection._signals})
    for signals in common_groups(pta):
        check_joint_columns(sum(map(_declared_columns, signals)), f"The process {signals[0].signal_id}")


def check_bases(collection: Any) -> None:
    """The same for bases as built, since a user's function declares no size. Enterprise has yet to combine them."""
    bases = {signal: signal.get_basis() for signal in collection._signals}
    counts = {signal: basis.shape[1] for signal, basis in bases.items() if basis is not None}
    for signal in (signal for signal, count in counts.items() if not count):
        cause = ": no two of the TOAs that it selects share an epoch" if "ecorr" in signal.signal_name else ""
        raise InputError(
            f"The signal {signal.signal_id} of {collection.psrname} has no columns{cause}. "
            "Enterprise cannot evaluate that. Leave it out of this pulsar's model, where it would change nothing."
        )
    _check_columns(collection, counts)


def check_joint_columns(count: int, what: str) -> None:
    """Refuse a matrix that joins the pulsars, if it is too large."""
    if count > MAX_JOINT_COLUMNS:
        raise InputError(
            f"{what} joins {count:,} columns of all pulsars in one matrix; the limit is {MAX_JOINT_COLUMNS:,}. "
            "Use fewer components or pulsars."
        )


def _check_columns(collection: Any, counts: dict[signal_base.Signal, int]) -> None:
    for signal, count in counts.items():
        if count > MAX_PROCESS_COLUMNS and "ecorr" not in signal.signal_name:
            raise InputError(
                f"The process {signal.signal_id} of {collection.psrname} has {count:,} columns (two for each "
                f"frequency); the limit is {MAX_PROCESS_COLUMNS:,}. Use fewer components."
            )
    total, toas = sum(counts.values()), len(collection._residuals)
    if total > MAX_COLUMNS or total * toas > MAX_BASIS_VALUES:
        raise InputError(
            f"{collection.psrname} has {total:,} basis columns and {toas:,} TOAs; the limits are {MAX_COLUMNS:,} "
            f"columns and {MAX_BASIS_VALUES:,} values. Use fewer components, or EcorrKernelNoise for basis ECORR."
        )


def _declared_columns(signal: Any) -> int:
    functions = by_key(getattr(signal, "_bases", {})).values()
    masks = getattr(signal, "_masks", [slice(None)])
    return sum(_function_columns(function, mask) for function, mask in zip(functions, masks, strict=False))


def _function_columns(function: Any, mask: Any) -> int:
    """About how many columns a basis function will give; 0 if its settings do not say."""
    settings = getattr(function, "_defaults", {})
    if settings.get("modes") is not None:
        return 2 * np.size(settings["modes"])
    for keyword, columns_each in (("nmodes", 2), ("nnodes", 1)):
        if isinstance(settings.get(keyword), int | float | np.number):
            return int(columns_each * settings[keyword])
    name = stock_name(function)
    if name in QUANTISED:
        joined = np.diff(np.sort(function._psr.toas[mask])) < settings.get("dt", 1)
        return int(np.count_nonzero(np.diff(joined.astype(int), prepend=0) == 1))
    if name in BINNED and settings.get("dt", 0) > 0:
        # Enterprise drops the empty bins, but only after it has built them.
        return int(np.ptp(function._psr.toas) / settings["dt"] / 10)
    return 0
