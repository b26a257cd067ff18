"""A hierarchical posterior behind Enterprise's PTA interface."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...errors import InputError
from ...likelihood.array import Likelihood
from ...likelihood.incremental import IncrementalLikelihood
from ...priors.hierarchy import Prior
from ...results.description import Description
from ...support.arrays import Array, Seed, positions
from ..reading.absence import check_absence
from ..reading.evaluation import flat_names
from ..reading.facts import likelihood_facts
from ..reading.hierarchy import read_prior
from ..reading.source import Source
from ..reading.verification import trial_points
from .jumps import HierarchyJumps, Jump
from .parameters import JointParameter, gather
from .start import Marginal, marginals
from .stock_samplers import mend_fixed_range_jumps


class PosteriorPTA:
    """What PTMCMCSampler and enterprise_extensions read from a PTA, with the hyperparameters included.

    Points are arrays in the order of `param_names`, which is the model's `names`, or dictionaries.
    """

    def __init__(self, prior: Prior, likelihood: Likelihood, source: Source) -> None:
        self._prior, self._physical = prior, positions(likelihood.names, prior.names)
        self._likelihood = IncrementalLikelihood(likelihood.by_pulsar) if likelihood.by_pulsar else likelihood
        self._log_prior = lru_cache(8)(lambda values: float(prior.log_prob(np.frombuffer(values)[None])[0]))
        self._source, self._whole_likelihood = source, likelihood
        self.pulsars = list(source.pulsars)
        self._marginals = marginals(prior)
        self.params = self._entries()
        by_name = {parameter.name: parameter for parameter in self.params}
        self._signalcollections = [_collection(collection, by_name) for collection in source.pta._signalcollections]

    @classmethod
    def of_stock(cls, pta: Any) -> "PosteriorPTA":
        """An Enterprise PTA's posterior, under the priors that it declares."""
        source = Source(pta)
        prior = read_prior(source, {})[0]
        likelihood = source.read_likelihood(trial_points(prior, source.names))
        check_absence(prior.hierarchy, likelihood)
        return cls(prior, likelihood, source)

    @property
    def param_names(self) -> list[str]:
        return list(self._prior.names)

    @property
    def groups(self) -> list[list[int]]:
        """Parameters to move together: the physical ones, the hyperparameters, each signal's and each population's."""
        names, exact = self._prior.names, self._prior.hierarchy
        hyper = sorted(set(range(len(names))) - set(self._physical.tolist()))
        # With few members, the hierarchy's own jumps redraw a population better than steps can move it.
        families = [positions(f.hyper.names, exact.names) for f in exact.families() if len(f.member_names) > 3]
        physical = [self._physical, *(positions(own, names) for own in self._signal_names())]
        distinct = list(dict.fromkeys(tuple(group.tolist()) for group in physical if len(group)))
        # The sampler picks groups evenly, and a step in all the hyperparameters at once is the least useful.
        return [list(map(int, group)) for group in [*distinct * 3, *families * 3, hyper] if len(group)]

    def likelihood_facts(self) -> Description:
        """What identifies its data and signals."""
        return likelihood_facts(self._source, self._whole_likelihood)

    def get_lnlikelihood(self, params: Any, **_: Any) -> float:
        if isinstance(params, Mapping):
            return float(self._likelihood(gather(params, [self._prior.names[i] for i in self._physical])[None])[0])
        return float(self._likelihood(self._point(params)[None, self._physical])[0])

    def get_lnprior(self, params: Any) -> float:
        return self._log_prior(self._point(params).tobytes())

    def get_hypercube_transform(self, params: Any) -> Array:
        return self._prior.exact_from_unit(self._point(params)[None])[0]

    def map_params(self, xs: Any) -> dict[str, Any]:
        edges = np.cumsum([parameter.size or 1 for parameter in self.params])[:-1]
        parts = zip(self.params, np.split(self._point(xs), edges), strict=True)
        return {parameter.name: values if len(values) > 1 else float(values[0]) for parameter, values in parts}

    def initial_sample(self, seed: Seed = None) -> Array:
        """A draw from the joint prior."""
        return self._prior.sample(1, seed)[0]

    def jumps(self, rng: np.random.Generator) -> list[tuple[Jump, int]]:
        """The hierarchy's jumps, each with its weight in a PTMCMCSampler's cycle."""
        return HierarchyJumps(self._prior, self._signal_names(), self.get_lnprior, rng).weighted()

    def add_jumps(self, sampler: Any) -> Any:
        """Add the hierarchy's jumps to a PTMCMCSampler, and return it. They follow the sampler's seed."""
        mend_fixed_range_jumps(sampler, [self._marginals[name].whole for name in self._prior.names])
        for jump, weight in self.jumps(sampler.stream):
            sampler.addProposalToCycle(jump, weight)
        return sampler

    def summary(self, include_params: bool = True, to_stdout: bool = False) -> str | None:
        lines = [self._source.pta.summary(include_params=False), "Priors (enterprise_hier):"]
        for factor in self._prior.hierarchy.factors:
            lines.append(f"{', '.join(factor.label) or factor.names[0]}: {factor.population.describe()}")
        if include_params:
            lines += ["params:", *map(repr, self.params)]
        text = "\n".join(lines) + "\n"
        if not to_stdout:
            return text
        print(text)
        return None

    def _entries(self) -> list["Entry"]:
        """`params`: the hyperparameters, and then Enterprise's own, whose vectors stay vectors."""
        layout = [(name, [name], None) for name in self._prior.names if name not in self._source.owners]
        layout += [(name, flat_names(p), p.size) for name, p in sorted(self._source.parameters.items())]
        terms = [self.get_lnprior] + [lambda params: 0.0] * (len(layout) - 1)
        return [
            Entry(name, [self._marginals[entry] for entry in entries], size, term)
            for (name, entries, size), term in zip(layout, terms, strict=True)
        ]

    def _signal_names(self) -> list[list[str]]:
        return [signal.param_names for collection in self._signalcollections for signal in collection._signals]

    def _point(self, params: Any) -> Array:
        x = gather(params, self._prior.names) if isinstance(params, Mapping) else np.asarray(params, dtype=float)
        if x.shape != (len(self._prior.names),):
            raise InputError(
                f"Expected {len(self._prior.names)} values, in the order of param_names, not shape {x.shape}."
            )
        return x


class Entry(JointParameter):
    """One of `params`. Given all values, the first one's term is the whole joint prior."""

    _typename = "Hierarchical"

    def __init__(self, name: str, own: Sequence[Marginal], size: int | None, term: Callable[[Any], float]) -> None:
        super().__init__(name, own, size)
        self._log_term = term

    def _term(self, params: Mapping[str, Any]) -> float:
        return self._log_term(params)

    def reaching(self, others: Sequence["Entry"]) -> "Entry":
        """This parameter, with limits that hold the values of its namesakes in other models too."""
        limits = [marginal.reach for entry in (self, *others) for marginal in entry.marginals]
        reach = float(np.min(limits)), float(np.max(limits))
        widened = [replace(marginal, reach=reach) for marginal in self.marginals]
        return Entry(self.name, widened, self.size, self._log_term)


def _collection(collection: Any, by_name: Mapping[str, Entry]) -> Any:
    signals = [
        SimpleNamespace(
            signal_name=signal.signal_name,
            signal_id=signal.signal_id,
            params=[by_name[parameter.name] for parameter in signal.params],
            param_names=signal.param_names,
        )
        for signal in collection._signals
    ]
    return SimpleNamespace(psrname=collection.psrname, param_names=collection.param_names, _signals=signals)
