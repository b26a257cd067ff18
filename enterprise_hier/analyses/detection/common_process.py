"""One common process of a model, and each pulsar's data filtered for it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...errors import InputError, SamplingError
from ...likelihood.array import ArrayLikelihood
from ...likelihood.filtering import Filter
from ...likelihood.spectra import Process, SwitchedSpectrum
from ...model import Model
from ...results.summary import signal_name
from ...support.arrays import Array, positions
from ..matching import split_likelihood


@dataclass(frozen=True, eq=False)
class CommonProcess:
    """The signal named `label`. `members` maps the place of each pulsar that has it to its process there."""

    likelihood: ArrayLikelihood
    label: str
    members: dict[int, Process]

    @property
    def pulsars(self) -> list[str]:
        return [self.likelihood.terms[p].pulsar for p in self.members]

    @property
    def first(self) -> Process:
        return next(iter(self.members.values()))

    def variances(self, x: Array) -> Array:
        """The first pulsar's φ at points of shape (batch, physical_names)."""
        spectrum = self.first.spectrum
        return spectrum(x[:, positions(spectrum.names, self.likelihood.names)])

    def frequencies(self) -> Array:
        """Each column's frequency in Hz, which all pulsars must share."""
        shared = self.first.frequencies
        if shared is None:
            raise InputError(f"{self.label} is not on a basis of sines and cosines, which this needs.")
        for pulsar, process in zip(self.pulsars, self.members.values(), strict=True):
            own = process.frequencies
            if own is None or own.shape != shared.shape or not np.allclose(own, shared, rtol=1e-9, atol=0):
                raise InputError(
                    f"{self.label} has other frequencies in {pulsar} than in {self.pulsars[0]}, so their "
                    "correlation has no meaning. Give the signal the whole array's Tspan."
                )
        return shared


def common_processes(likelihood: ArrayLikelihood) -> dict[str, CommonProcess]:
    """Every process whose spectrum two or more pulsars share, by its signal's name."""
    members: dict[str, dict[int, Process]] = defaultdict(dict)
    for p, term in enumerate(likelihood.terms):
        for process in term.processes:
            if process.common:
                members[process.label][p] = process
    return {label: CommonProcess(likelihood, label, own) for label, own in members.items() if len(own) > 1}


def correlated_processes(likelihood: ArrayLikelihood) -> list[tuple[CommonProcess, Array]]:
    """Each correlated process, with its correlations between pulsars (see `Correlation.between`).

    Its members are the coupled pulsars alone: another may have an uncorrelated process of the same name.
    """
    _require_positive_correlations(likelihood)
    coupling, coupled, found = likelihood.common.coupling, likelihood.common.coupled, []
    for correlation in coupling.correlations if coupling else ():
        first_term = likelihood.terms[coupled[0]]
        label = next(own.label for own in first_term.processes if own.spectrum is correlation.spectrum)
        named = _require_one_of_its_name(common_processes(likelihood)[label])
        found.append((replace(named, members={p: named.members[p] for p in coupled}), correlation.between))
    return found


def find_process(model: Model, signal: str | None) -> CommonProcess:
    """The common process named `signal`: by default the only one, or the only one whose name has "gw" in it."""
    likelihood = split_likelihood(model)
    _require_positive_correlations(likelihood)
    found = common_processes(likelihood)
    if not found:
        _require_no_switch(likelihood, None)
        raise InputError("The model has no common process: no two pulsars share a spectrum with a free parameter.")
    label = _default_label(model, found) if signal is None else signal
    if not isinstance(label, str) or label not in found:
        raise InputError(f"Choose a common process with signal=, from {', '.join(found)}; {signal!r} names none.")
    _require_no_switch(likelihood, label)
    return _require_one_of_its_name(found[label])


def _default_label(model: Model, labels: Collection[str]) -> str | None:
    """None if there is a choice."""
    if backgrounds := [label for label in labels if "gw" in label.lower()]:
        return backgrounds[0] if len(backgrounds) == 1 else None
    # A clock error must not stand in for a background whose spectrum is fixed, or differs from pulsar to pulsar.
    signals = (signal_name(words) for facts in model.data.values() for words in facts.signals)
    if background := next((name for name in signals if name.lower().startswith("gw")), None):
        raise InputError(
            f"{background} is no common process: no two pulsars share its spectrum with a free parameter. "
            f"Free one, or choose another process with signal=, from {', '.join(labels)}."
        )
    return next(iter(labels)) if len(labels) == 1 else None


def _require_positive_correlations(likelihood: ArrayLikelihood) -> None:
    if likelihood.common.coupling and not likelihood.common.coupling.is_positive:
        raise InputError(
            "This needs fixed, positive definite correlations or none, and the model has free or indefinite ones. "
            "Use the model with an uncorrelated common process."
        )


def _require_no_switch(likelihood: ArrayLikelihood, label: str | None) -> None:
    """A pulsar that can switch the process `label` off (any, if None) would be left out without a word."""
    for term in likelihood.terms:
        for own in term.processes:
            if isinstance(own.spectrum, SwitchedSpectrum) and label in (None, own.label):
                raise InputError(
                    f"{own.label} has a dropout switch in {term.pulsar}, and this needs a process that is always on. "
                    "Use the model without switches."
                )


def _require_one_of_its_name(process: CommonProcess) -> CommonProcess:
    """Enterprise lets signals share a name, as they do if none is given. Only one of them would be counted."""
    for p in process.members:
        term = process.likelihood.terms[p]
        if sum(own.common and own.label == process.label for own in term.processes) > 1:
            raise InputError(
                f"Several common processes of {term.pulsar} are named {process.label}. Give each its own name=."
            )
    return process


class ArrayFilter:
    """Every pulsar's `Filter` for some common processes, which must be in the same pulsars."""

    def __init__(self, processes: Sequence[CommonProcess]) -> None:
        self._likelihood, labels = processes[0].likelihood, [process.label for process in processes]
        self._filters = {p: Filter(self._likelihood.terms[p], labels) for p in processes[0].members}

    def threads(self, wanted: int | None) -> int | None:
        """How many threads may call this at once."""
        return wanted if all(own.is_stateless for own in self._filters.values()) else 1

    def one(self, p: int, x: Array, scale: Array) -> tuple[Array, Array]:
        """u and z of the pulsar at place `p`, at points of shape (batch, its term's names); NaN where that fails."""
        u, z = np.empty(scale.shape), np.empty((*scale.shape, scale.shape[1]))
        self._filters[p].fill(x, scale, u, z)
        return u, z

    def __call__(self, x: Array, scale: Array) -> tuple[Array, Array]:
        """u and z, with shapes (batch, pulsars, columns[, columns]), at points of shape (batch, physical_names)."""
        shape = len(self._filters), *scale.shape
        u, z = np.empty(shape), np.empty((*shape, scale.shape[1]))
        for i, (p, own) in enumerate(self._filters.items()):
            own.fill(x[:, self._likelihood.inputs[p]], scale, u[i], z[i])
            if not np.isfinite(u[i]).all():
                raise SamplingError(
                    f"The covariance of {self._likelihood.terms[p].pulsar} cannot be factorised at one of the points: "
                    "its noise is so loud there that rounding takes over. Use points from the posterior."
                )
        return u.swapaxes(0, 1), z.swapaxes(0, 1)
