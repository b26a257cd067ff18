"""A user's PTA, checked and read into a likelihood."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from enterprise.signals import signal_base
from enterprise.signals.parameter import ConstantParameter

from ...errors import InputError
from ...likelihood.array import ArrayLikelihood, Likelihood
from ...likelihood.fingerprint import Fingerprint
from ...likelihood.spectra import Process
from ...likelihood.terms import Term
from ...support.arrays import Array, digest
from .caches import private_copy, subset
from .common import NotDirect, read_coupling
from .duplicates import checked_groups
from .evaluation import Arguments, PTALikelihood, flat_names
from .identity import correlation_fingerprint, term_fingerprints
from .signals import Points, read_term, timing_basis, values_at
from .white import stock_name, white_signals

MAX_PULSARS = 1000
STOCK_LIKELIHOODS = (signal_base.LogLikelihood, getattr(signal_base, "LogLikelihoodDenseCholesky", None))


class Source:
    """A private copy of a PTA, and what can be read from it without evaluating anything.

    Attributes
    ----------
    parameters
        The Enterprise parameters that the likelihood sees, by name.
    names
        Their entries in `param_names`, in Enterprise's order.
    owners
        For each of `names`, its pulsar; None for a common parameter.
    """

    def __init__(self, pta: Any, same_pulsar: Sequence[Sequence[str]] = ()) -> None:
        if not isinstance(pta, signal_base.PTA):
            raise InputError(f"Model needs an Enterprise PTA, such as PTA([signals(psr)]), not {type(pta).__name__}.")
        self.pulsars: list[str] = list(pta.pulsars)
        _check_pulsars(pta)
        self.same_pulsar = checked_groups(same_pulsar, self.pulsars)
        self.pta = private_copy(pta)
        self.constants = _checked_constants(self.pta)
        self.parameters: dict[str, Any] = {}
        users = defaultdict(list)
        for collection in self.pta._signalcollections:
            for parameter in {p.name: p for signal in collection._signals for p in signal.params}.values():
                known = self.parameters.setdefault(parameter.name, parameter)
                if repr(known) != repr(parameter):
                    raise InputError(f"Two different parameters share a name: {known} and {parameter}.")
                for name in flat_names(parameter):
                    users[name].append(collection.psrname)
        self.arguments = Arguments(self.parameters.values(), self.constants)
        self.names = self.arguments.names
        if not self.names:
            raise InputError("The PTA has no free parameters, so there is nothing to sample.")
        self.shared = {name for name in self.names if len(users[name]) > 1}
        self.owners = {
            name: first if not others and name.startswith(f"{first}_") else None
            for name, (first, *others) in ((name, users[name]) for name in self.names)
        }

    def read_likelihood(self, trial: Array) -> Likelihood:
        """The fastest likelihood that matches Enterprise's at the `trial` points, shape (points, names)."""
        working = private_copy(self.pta)
        points = dict(zip(self.names, trial.T, strict=True))
        try:
            return self._read_terms(working, points)
        except NotDirect as reason:
            return PTALikelihood(working, self.arguments, str(reason))

    @cached_property
    def data(self) -> dict[str, dict[str, Any]]:
        """What identifies each pulsar's data and the normalisation of its timing model."""
        found = {}
        for collection in self.pta._signalcollections:
            singular, _ = self._timing[collection.psrname]
            found[collection.psrname] = {
                "toas": len(collection._residuals),
                "residuals": digest(np.asarray(collection._residuals, dtype=float)),
                "timing_columns": len(singular),
                "timing_log_volume": float(np.log(np.maximum(singular, 1e-300)).sum()),
                "signals": [_in_words(signal) for signal in collection._signals],
            }
        return found

    @cached_property
    def timing_fingerprints(self) -> dict[str, Fingerprint]:
        """The space that each pulsar's timing model spans, in whichever form it is marginalised."""
        return {pulsar: space for pulsar, (_, space) in self._timing.items()}

    @cached_property
    def term_fingerprints(self) -> dict[str, Fingerprint]:
        """Each pulsar's likelihood without correlations between pulsars. Priors play no part."""
        return term_fingerprints(self.pta, self.constants)

    @cached_property
    def correlation_fingerprint(self) -> Fingerprint:
        """All that the likelihood has beyond its pulsars' terms."""
        return correlation_fingerprint(self.pta, self.constants)

    @cached_property
    def _timing(self) -> dict[str, tuple[Array, Fingerprint]]:
        """The singular values and the space of each pulsar's timing model."""
        found = {}
        for collection in self.pta._signalcollections:
            (own,) = private_copy(subset(self.pta, [collection]))._signalcollections
            design = timing_basis(own)
            found[collection.psrname] = np.linalg.svd(design, compute_uv=False), Fingerprint.of_space(design)
        return found

    def _read_terms(self, pta: Any, points: Points) -> ArrayLikelihood:
        if (
            type(pta).get_lnlikelihood is not signal_base.PTA.get_lnlikelihood
            or pta.lnlikelihood not in STOCK_LIKELIHOODS
        ):
            raise NotDirect("a custom likelihood")
        correlated = {signal for group in pta._commonsignals.values() for signal in group}
        terms: list[Term] = []
        processes: dict[Any, Process] = {}
        paths = {}
        for collection in pta._signalcollections:
            term, own, paths[collection.psrname] = read_term(
                collection, self.constants, self.shared, correlated, points
            )
            self._verify(subset(pta, [collection]), ArrayLikelihood(self.names, [term], None, paths), points)
            terms.append(term)
            processes |= own
            if paths[collection.psrname]["path"] == "direct":
                # Each pulsar's copy of its basis would otherwise stay in memory for the whole array.
                vars(collection).pop("_cache_get_basis", None)
        coupling = read_coupling(pta, terms, processes, self.constants)
        if coupling:
            # Enterprise needs gigabytes for a large correlated array; a few pulsars exercise the same code.
            few = coupling.members[:3]
            part, its_terms = subset(pta, [pta._signalcollections[p] for p in few]), [terms[p] for p in few]
            its_coupling = read_coupling(part, its_terms, processes, self.constants)
            self._verify(part, ArrayLikelihood(self.names, its_terms, its_coupling, paths), points)
        return ArrayLikelihood(self.names, terms, coupling, paths)

    def _verify(self, pta: Any, ours: Likelihood, points: Points) -> None:
        free = [parameter for c in pta._signalcollections for signal in c._signals for parameter in signal.params]
        arguments = Arguments(free, self.constants)
        x = values_at(points, arguments.names)
        theirs = PTALikelihood(pta, arguments, "")(x)
        usable = np.isfinite(theirs)
        gaps = np.abs(ours(values_at(points, self.names))[usable] - theirs[usable])
        allowed = [
            _rounding_error(pta, arguments(row), value) for row, value in zip(x[usable], theirs[usable], strict=True)
        ]
        if not (gaps <= allowed).all():
            raise NotDirect(
                f"the direct path differed from Enterprise by {gaps.max():.2g} in ln L for {pta.pulsars[0]}"
            )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pta": private_copy(self.pta)}


def _in_words(signal: Any) -> str:
    if "timing model" in signal.signal_name:
        return "timing model"
    if isinstance(signal, signal_base.CommonSignal):
        return f"{signal.signal_id} (correlated by {stock_name(getattr(signal, '_orf', None)) or 'a custom function'})"
    return str(signal.signal_id)


def _rounding_error(pta: Any, values: Mapping[str, Any], log_likelihood: float) -> float:
    """How far two correct evaluations may differ: louder processes lose more digits."""
    loudness = 0.0
    for collection in pta._signalcollections:
        if collection._Fmat is not None:
            phi = np.array(collection.get_phi(values))
            variances = np.diag(phi) if phi.ndim == 2 else phi
            loudness += np.abs(np.diag(np.atleast_2d(collection.get_TNT(values))) * variances)[variances < 1e20].sum()
    return 1e-4 + 1e-9 * abs(log_likelihood) + 1e-12 * loudness


def _check_pulsars(pta: Any) -> None:
    names = list(pta.pulsars)
    if len(names) > MAX_PULSARS:
        raise InputError(f"The PTA has {len(names)} pulsars; the limit is {MAX_PULSARS}.")
    for collection in pta._signalcollections:
        if names.count(collection.psrname) > 1:
            raise InputError(f"{collection.psrname} is in the PTA twice, which would count its data twice.")
        bad = np.flatnonzero(~np.isfinite(collection._residuals))
        if len(bad):
            raise InputError(f"{collection.psrname} has {len(bad)} non-finite residuals, the first at TOA {bad[0]}.")
        if not white_signals(collection):
            raise InputError(f"{collection.psrname} has no white noise. Add white_signals.MeasurementNoise.")


def _checked_constants(pta: Any) -> dict[str, Any]:
    """Refuse unset constants. Returns those that a copy of the PTA still shares with the original."""
    unset, shared = {}, {}
    for collection in pta._signalcollections:
        for signal in collection._signals:
            for parameter in signal._params.values():
                if not isinstance(parameter, ConstantParameter):
                    continue
                value = parameter.value
                if value is None or (isinstance(value, float) and np.isnan(value)):
                    unset[parameter.name] = value
                elif isinstance(signal, signal_base.CommonSignal):
                    shared[parameter.name] = parameter.value
    if unset:
        listed = ", ".join(f"{name} = {value!r}" for name, value in list(unset.items())[:5])
        raise InputError(
            f"{len(unset)} Enterprise constants are unset: {listed}{', ...' * (len(unset) > 5)}. "
            "Call pta.set_default_params(noise_dictionary) first."
        )
    return shared
