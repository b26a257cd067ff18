"""A user's PTA, checked and read into a likelihood."""

import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import combinations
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
from .caches import common_signals, private_copy, subset
from .common import read_coupling
from .duplicates import checked_groups, refuse_duplicates
from .evaluation import Arguments, NotDirect, Points, PTALikelihood, flat_names
from .identity import correlation_fingerprint, term_fingerprints
from .limits import check_bases, check_joint_columns, check_settings
from .pinning import global_state_kept, pin_random_bases, refuse_random_signals
from .signals import read_term
from .stock import PACKAGES, stock_name
from .timing import orthogonalise_timing, timing_basis
from .verification import verify
from .white import white_signals
from .wideband import centre_dms

STOCK_LIKELIHOODS = (signal_base.LogLikelihood, getattr(signal_base, "LogLikelihoodDenseCholesky", None))


class Uncorrelated:
    """Marks the class of a common signal that was parted from the other pulsars' on purpose."""


class Source:
    """A private copy of a PTA, and what can be read from it without evaluating anything.

    Attributes
    ----------
    parameters
        The Enterprise parameters that the likelihood sees, by name.
    names
        Their entries in `param_names`, in Enterprise's order.
    pta_names
        The user's own `param_names`, with any hyperparameters that the PTA declares.
    owners
        For each of `names`, its pulsar; None for a common parameter.
    """

    def __init__(self, pta: Any, same_pulsar: Sequence[Sequence[str]] = ()) -> None:
        if not isinstance(pta, signal_base.PTA):
            raise InputError(f"Model needs an Enterprise PTA, such as PTA([signals(psr)]), not {type(pta).__name__}.")
        self.pulsars: list[str] = list(pta.pulsars)
        check_settings(pta)
        _check_pulsars(pta)
        _check_common_signals(pta)
        self.same_pulsar = checked_groups(same_pulsar, self.pulsars)
        refuse_duplicates(pta, self.same_pulsar)
        self.pta = private_copy(pta)
        self.constants = _checked_constants(self.pta)
        pin_random_bases(pta, self.pta)
        self.parameters, users = _parameters(self.pta)
        self.arguments = Arguments(self.parameters.values(), self.constants)
        self.names = self.arguments.names
        self.pta_names: list[str] = list(pta.param_names)
        if not self.names:
            raise InputError("The PTA has no free parameters, so there is nothing to sample.")
        self.shared = {name for name in self.names if len(users[name]) > 1}
        self.owners = {name: _owner(name, users[name]) for name in self.names}

    def read_likelihood(self, trial: Array) -> Likelihood:
        """The fastest likelihood that matches Enterprise's at the `trial` points, shape (points, names)."""
        working = private_copy(self.pta)
        with global_state_kept(), _errors_explained():
            refuse_random_signals(working, self.arguments(trial[0]))
            for collection in working._signalcollections:
                orthogonalise_timing(collection)
                centre_dms(collection)
                check_bases(collection)
            try:
                return self._read_terms(working, dict(zip(self.names, trial.T, strict=True)))
            except NotDirect as reason:
                if working._commonsignals:
                    columns = sum(c._Fmat.shape[1] for c in working._signalcollections if c._Fmat is not None)
                    check_joint_columns(columns, f"Enterprise's likelihood, which is needed for {reason},")
                likelihood = PTALikelihood(working, self.arguments, str(reason))
                # A correlation that cannot be evaluated should fail now, not in the middle of a run.
                likelihood.impossible(trial[:1])
                return likelihood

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
        if not has_stock_likelihood(pta):
            raise NotDirect("a custom likelihood")
        correlated = {signal for group in pta._commonsignals.values() for signal in group}
        terms: list[Term] = []
        processes: dict[Any, Process] = {}
        paths = {}
        for collection in pta._signalcollections:
            term, own, path = read_term(collection, self.constants, self.shared, correlated, points)
            terms.append(term)
            processes |= own
            paths[collection.psrname] = path
            verify(subset(pta, [collection]), ArrayLikelihood(self.names, [term], None, paths), self.constants, points)
            if path["path"] == "direct":
                # Each pulsar's copy of its basis would otherwise stay in memory for the whole array.
                vars(collection).pop("_cache_get_basis", None)
        coupling = read_coupling(pta, terms, processes, self.constants, points)
        if coupling:
            # Enterprise needs gigabytes for a large correlated array; a few pulsars exercise the same code.
            few = coupling.members[:3]
            part, its_terms = subset(pta, [pta._signalcollections[p] for p in few]), [terms[p] for p in few]
            its_coupling = read_coupling(part, its_terms, processes, self.constants, points)
            verify(part, ArrayLikelihood(self.names, its_terms, its_coupling, paths), self.constants, points)
        return ArrayLikelihood(self.names, terms, coupling, paths)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"pta": private_copy(self.pta)}


def has_stock_likelihood(pta: Any) -> bool:
    stock_method = type(pta).get_lnlikelihood is signal_base.PTA.get_lnlikelihood
    return stock_method and pta.lnlikelihood in STOCK_LIKELIHOODS


@contextmanager
def _errors_explained() -> Iterator[None]:
    """Say so when it is the PTA's own signals that fail."""
    try:
        yield
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        if not any(str(frame.f_globals.get("__name__")).startswith(PACKAGES) for frame in frames):
            raise
        callers = [frame for frame in frames if not str(frame.f_globals.get("__name__")).startswith(("numpy", "scipy"))]
        culprit = callers[-1].f_code.co_name
        raise InputError(f"Enterprise cannot evaluate this PTA: {culprit} raised {error!r}.") from error


def _in_words(signal: Any) -> str:
    if "timing model" in signal.signal_name:
        return "timing model"
    if isinstance(signal, signal_base.CommonSignal):
        return f"{signal.signal_id} (correlated by {stock_name(getattr(signal, '_orf', None)) or 'a custom function'})"
    return str(signal.signal_id)


def _parameters(pta: Any) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The free parameters by name, and the pulsars that use each of their entries."""
    parameters: dict[str, Any] = {}
    users = defaultdict(list)
    for collection in pta._signalcollections:
        for parameter in {p.name: p for signal in collection._signals for p in signal.params}.values():
            known = parameters.setdefault(parameter.name, parameter)
            if repr(known) != repr(parameter):
                raise InputError(f"Two different parameters share a name: {known} and {parameter}.")
            for name in flat_names(parameter):
                users[name].append(collection.psrname)
    return parameters, users


def _owner(name: str, users: Sequence[str]) -> str | None:
    return users[0] if len(users) == 1 and name.startswith(f"{users[0]}_") else None


def _check_pulsars(pta: Any) -> None:
    names = list(pta.pulsars)
    for collection in pta._signalcollections:
        if names.count(collection.psrname) > 1:
            raise InputError(f"{collection.psrname} is in the PTA twice, which would count its data twice.")
        bad = np.flatnonzero(~np.isfinite(collection._residuals))
        if len(bad):
            raise InputError(f"{collection.psrname} has {len(bad)} non-finite residuals, the first at TOA {bad[0]}.")
        if not white_signals(collection):
            raise InputError(f"{collection.psrname} has no white noise. Add white_signals.MeasurementNoise.")


def _check_common_signals(pta: Any) -> None:
    """Enterprise correlates only the signals of one class, and each call of a signal's factory makes a new class."""
    by_name = defaultdict(list)
    for signals in common_signals(pta):
        if not isinstance(signals[0], Uncorrelated):
            by_name[signals[0].signal_id].append({signal.psrname for signal in signals})
    for name, groups in by_name.items():
        for first, second in combinations(groups, 2):
            if first.isdisjoint(second):
                raise InputError(
                    f"The common signal {name!r} was made once for {min(first)} and again for {min(second)}, so "
                    "Enterprise would leave them uncorrelated. Make it once, before the loop over pulsars, and add "
                    "that one to every pulsar's model. Processes that are meant to be independent need different names."
                )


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
