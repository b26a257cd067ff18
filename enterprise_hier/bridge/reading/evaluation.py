"""Parts of the likelihood that are computed by calling Enterprise, one point at a time."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
from enterprise.signals import signal_base, white_signals
from sksparse.cholmod import CholmodError

from ...likelihood.array import Likelihood
from ...support.arrays import Array, Index
from .caches import private_copy

LOG_2PI = np.log(2 * np.pi)


def flat_names(parameter: Any) -> list[str]:
    """A parameter's entries in `param_names`."""
    return [f"{parameter.name}_{i}" for i in range(parameter.size)] if parameter.size else [parameter.name]


class Arguments:
    """Turns a row of values into the dictionary that Enterprise takes."""

    def __init__(self, parameters: Iterable[Any], constants: Mapping[str, Any]) -> None:
        ordered = sorted({parameter.name: parameter for parameter in parameters}.values(), key=lambda p: p.name)
        self.names = tuple(name for parameter in ordered for name in flat_names(parameter))
        self._sizes = {parameter.name: parameter.size or 1 for parameter in ordered}
        self._constants = dict(constants)

    def __call__(self, row: Array) -> dict[str, Any]:
        values, start = dict(self._constants), 0
        for name, size in self._sizes.items():
            values[name] = row[start : start + size].copy() if size > 1 else float(row[start])
            start += size
        return values


@dataclass(frozen=True, eq=False)
class SignalSpectrum:
    """Any signal's prior variances."""

    signal: Any
    arguments: Arguments

    @property
    def names(self) -> tuple[str, ...]:
        return self.arguments.names

    def __call__(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            # np.array copies: the signal overwrites its own array at the next call.
            return np.array([np.array(self.signal.get_phi(self.arguments(row))) for row in x])


@dataclass(frozen=True, eq=False)
class CollectionGram:
    """Any pulsar's Gram matrix."""

    collection: Any
    arguments: Arguments
    columns: Index

    @property
    def names(self) -> tuple[str, ...]:
        return self.arguments.names

    def __call__(self, x: Array) -> tuple[Array, Array]:
        collection, size = self.collection, len(self.columns)
        offsets, matrices = np.empty(len(x)), np.zeros((len(x), size + 1, size + 1))
        seen = chosen = None
        for i, row in enumerate(x):
            values = self.arguments(row)
            try:
                with np.errstate(all="ignore"):
                    matrices[i, -1, -1], log_det = np.squeeze(np.hstack(collection.get_rNr_logdet(values)))
                    if size:
                        if (products := collection.get_TNT(values)) is not seen:
                            seen, chosen = products, np.atleast_2d(products)[np.ix_(self.columns, self.columns)]
                        matrices[i, :-1, :-1] = chosen
                        matrices[i, -1, :-1] = matrices[i, :-1, -1] = np.ravel(collection.get_TNr(values))[self.columns]
            except (CholmodError, np.linalg.LinAlgError):
                log_det = np.inf
            offsets[i] = collection.get_logsignalprior(values) - 0.5 * (log_det + len(collection._residuals) * LOG_2PI)
        return offsets, matrices

    def select(self, columns: Index) -> "CollectionGram":
        return replace(self, columns=self.columns[columns])


class PTALikelihood(Likelihood):
    """A repaired PTA's own `get_lnlikelihood`."""

    def __init__(self, pta: Any, arguments: Arguments, reason: str) -> None:
        self._pta, self._arguments, self.names = pta, arguments, arguments.names
        self.paths = {name: {"path": "enterprise", "reason": reason} for name in pta.pulsars}
        toas = sum(len(collection._residuals) for collection in pta._signalcollections)
        self._constant = 0.0 if includes_two_pi() else -0.5 * toas * LOG_2PI

    def __call__(self, x: Array, device: str = "cpu") -> Array:
        with np.errstate(all="ignore"):
            values = np.array([self._at(row) for row in x], dtype=float)
        return np.where(values < np.inf, values + self._constant, -np.inf)

    def _at(self, row: Array) -> float:
        try:
            return np.asarray(self._pta.get_lnlikelihood(self._arguments(row))).item()
        except (CholmodError, np.linalg.LinAlgError):
            return -np.inf

    def __getstate__(self) -> dict[str, Any]:
        # A PTA that has been evaluated holds a sparse factorisation, which cannot be serialised.
        return vars(self) | {"_pta": private_copy(self._pta)}


@cache
def includes_two_pi() -> bool:
    """Whether the installed Enterprise normalises its likelihood, as 3.5.0 does and 3.4.4 does not."""
    one_toa = SimpleNamespace(name="probe", toas=np.zeros(1), toaerrs=np.ones(1), residuals=np.zeros(1))
    collection = signal_base.SignalCollection([white_signals.MeasurementNoise(efac=1.0)])(one_toa)
    return bool(signal_base.PTA([collection]).get_lnlikelihood({}) < -0.5)
