"""Enterprise's caches: curing the stale ones, and copying a PTA without them."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeVar

from enterprise.signals import signal_base

from ...errors import InputError
from .covariance import GuardedLikelihood
from .overlaps import repair_overlaps
from .stock import functions_of

AnyPTA = TypeVar("AnyPTA")

# Attributes that Enterprise computes on first use and then keeps.
_COMPUTED = ("_cache_", "_memo", "_lnlike", "_cliques", "_clcount", "_combine_basis_columns")
_OF_CONTAINERS = ("_cs", "_idx", "_Fmat")
_OF_PROCESSES = ("_basis", "_phi", "_labels", "_slices", "_t_nodes")


class _LatestOnly(dict):
    """A cache for a method that works by side effect: only its latest call still holds."""

    def __setitem__(self, key: Any, value: Any) -> None:
        self.clear()
        super().__setitem__(key, value)

    def pop(self, *_: Any) -> None:
        return None


class _NeverHits(_LatestOnly):
    def __contains__(self, key: Any) -> bool:
        return False


def repair(pta: AnyPTA) -> AnyPTA:
    """Cure a stock PTA, in place, of Enterprise's stale and wrong likelihoods, and return it.

    Enterprise 3.5.0 remembers two calls of a method that sets a signal's variances by side effect,
    so a chain that returns to an earlier point is scored with a later one's noise. Sparse ECORR has
    the same fault, and so has the ephemeris. ECORRs that share TOAs, which Enterprise gets wrong, are
    made to add, and ln L is -inf where the processes' total covariance is not positive definite.
    `Model` and `as_pta()` do not need this.
    """
    if not isinstance(pta, signal_base.PTA):
        raise InputError(f"repair takes an Enterprise PTA, not {type(pta).__name__}.")
    _repair_collections(pta)
    # Enterprise keeps its likelihood here. Copies leave it behind, and `pta.lnlikelihood` stays the user's.
    vars(pta)["_lnlike"] = GuardedLikelihood(pta)
    return pta


def _repair_collections(pta: Any) -> Any:
    for collection in pta._signalcollections:
        _repair_collection(collection)
    return pta


def _repair_collection(collection: Any) -> None:
    repair_overlaps(collection)
    for signal in collection._signals:
        _repair_caches(signal)


def _repair_caches(signal: Any) -> None:
    if hasattr(signal, "_construct_prior"):
        # Rebuilding a free basis also erases the variances.
        signal._cache__construct_prior = _NeverHits() if signal.basis_params else _LatestOnly()
        signal._cache_list__construct_prior = []
    # These return a buffer, which the next call overwrites.
    if hasattr(signal, "_Ns"):
        signal._cache_get_ndiag, signal._cache_list_get_ndiag = _LatestOnly(), []
    if signal.signal_type == "deterministic":
        signal._cache_get_delay, signal._cache_list_get_delay = _LatestOnly(), []


def private_copy(pta: Any) -> Any:
    """A repaired copy of `pta` with nothing cached. Using one changes no result of the other."""
    owners = [pta, *pta._signalcollections, *(s for c in pta._signalcollections for s in c._signals)]
    return _repair_collections(_copies(owners)[0])


def collection_copy(collection: Any) -> Any:
    """The same for one pulsar's signals."""
    twin = _copies([collection, *collection._signals])[0]
    _repair_collection(twin)
    return twin


def signal_copy(signal: Any) -> Any:
    """The same for one signal."""
    (twin,) = _copies([signal])
    _repair_caches(twin)
    return twin


def _copies(owners: Sequence[Any]) -> list[Any]:
    """Deep copies that refer to one another, and share only the pulsars with the originals."""
    memo: dict[int, Any] = {id(psr): psr for owner in owners for psr in _pulsars(owner)}
    twins = [memo.setdefault(id(owner), object.__new__(type(owner))) for owner in owners]
    for owner, twin in zip(owners, twins, strict=True):
        vars(twin).update(copy.deepcopy(lasting(owner), memo))
    return twins


def subset(pta: Any, collections: Sequence[Any]) -> Any:
    """A PTA of some of `pta`'s pulsars, sharing their signals."""
    part = object.__new__(type(pta))
    vars(part).update(lasting(pta), _signalcollections=list(collections))
    part._signal_dict = {signal.name: signal for collection in collections for signal in collection._signals}
    return part


def lasting(owner: Any) -> dict[str, Any]:
    """An object's attributes, less those that Enterprise computes on first use."""
    state = vars(owner)
    computed: tuple[str, ...] = () if isinstance(owner, signal_base.Signal) else _OF_CONTAINERS
    computed += _OF_PROCESSES if "_cache__construct_basis" in state else ()
    return {name: value for name, value in state.items() if not name.startswith(_COMPUTED) and name not in computed}


def common_groups(pta: Any) -> list[list[Any]]:
    """The signals of each correlated process, as in `pta._commonsignals` but without building any basis."""
    return [signals for signals in common_signals(pta) if len(signals) > 1]


def common_signals(pta: Any) -> list[list[Any]]:
    """The same with the classes that only one pulsar has, which correlate nothing."""
    groups = defaultdict(list)
    for collection in pta._signalcollections:
        for signal in collection._signals:
            if isinstance(signal, signal_base.CommonSignal) and not getattr(signal, "_coefficients", {}):
                groups[type(signal)].append(signal)
    return list(groups.values())


def pulsar_of(collection: Any) -> Any:
    """The pulsar object that a collection's signals were built from, or None. A PTA keeps none itself."""
    return next((psr for signal in collection._signals for psr in _pulsars(signal)), None)


def _pulsars(signal: Any) -> list[Any]:
    """The pulsar objects that a signal refers to: large, only ever read, and not always copyable."""
    return [function._psr for function in functions_of(signal) if function._psr is not None]
