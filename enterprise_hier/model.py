"""A prior joined to a likelihood."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from .errors import InputError
from .likelihood.array import Likelihood
from .likelihood.signal_groups import SignalGroup, optional_processes
from .populations import Population
from .priors.hierarchy import Prior
from .results.description import Description, Fingerprints, PriorFacts, PulsarFacts
from .support.arguments import whole_number
from .support.arrays import Array, Seed

if TYPE_CHECKING:
    from .bridge.presenting.nessai_model import NessaiModel
    from .bridge.presenting.pta import PosteriorPTA
    from .bridge.reading.source import Source

# Draws times parameters in one call of `sample_prior`: 2 GB.
MAX_PRIOR_VALUES = 250_000_000


@dataclass(frozen=True, eq=False)
class Parts:
    """All that a model is made of. `Model(parts)` makes one without reading a PTA again.

    Attributes
    ----------
    facts
        The part of the model's description that does not depend on its prior.
    source
        The private copy of the PTA; a detached model has none.
    """

    prior: Prior
    replaced: dict[str, str]
    likelihood: Likelihood
    facts: Description
    positions: Mapping[str, Array]
    groups: tuple[SignalGroup, ...]
    source: "Source | None"

    @classmethod
    def of(
        cls, pta: Any, populations: Mapping[Any, Population] | None, same_pulsar: Sequence[Sequence[str]]
    ) -> "Parts":
        from .bridge.reading.hierarchy import read_prior
        from .bridge.reading.source import Source

        source = Source(pta, same_pulsar)
        return cls.read(source, *read_prior(source, {} if populations is None else populations))

    @classmethod
    def read(cls, source: "Source", prior: Prior, replaced: dict[str, str]) -> "Parts":
        from .bridge.reading.absence import check_absence
        from .bridge.reading.facts import likelihood_facts
        from .bridge.reading.groups import signal_groups
        from .bridge.reading.sky import sky_positions
        from .bridge.reading.verification import trial_points

        # With one BLAS thread, the rounding (and so a seed's result) does not depend on the machine's cores.
        with threadpool_limits(1):
            likelihood = source.read_likelihood(trial_points(prior, source.names))
            facts = likelihood_facts(source, likelihood)
        check_absence(prior.hierarchy, likelihood)
        return cls(prior, replaced, likelihood, facts, sky_positions(source.pta), signal_groups(source.pta), source)


class Model:
    """An Enterprise PTA with populations for some of its parameters.

    Parameters
    ----------
    pta
        Any Enterprise PTA. It is copied, and later changes to it do not reach the model.
    populations
        Maps a glob pattern over `pta.param_names`, a tuple of patterns or a `Select` to the
        population of the parameters that it matches. The others keep their Enterprise priors.
    same_pulsar
        Groups of names that are different data sets of one pulsar. Otherwise such names are refused.

    Attributes
    ----------
    names, physical_names
        All sampled parameters; those that the likelihood sees, in Enterprise's order.
    replaced
        The Enterprise prior that each governed parameter no longer has.
    """

    def __init__(
        self,
        pta: Any,
        populations: Mapping[Any, Population] | None = None,
        *,
        same_pulsar: Sequence[Sequence[str]] = (),
    ) -> None:
        self.parts = pta if isinstance(pta, Parts) else Parts.of(pta, populations, same_pulsar)

    @property
    def prior(self) -> Prior:
        return self.parts.prior

    @property
    def likelihood(self) -> Likelihood:
        return self.parts.likelihood

    @property
    def replaced(self) -> dict[str, str]:
        return self.parts.replaced

    @property
    def data(self) -> Mapping[str, PulsarFacts]:
        return self.parts.facts.data

    @property
    def owners(self) -> Mapping[str, str | None]:
        return self.parts.facts.owners

    @property
    def fingerprints(self) -> Fingerprints:
        assert self.parts.facts.fingerprints is not None
        return self.parts.facts.fingerprints

    @property
    def positions(self) -> Mapping[str, Array]:
        """Each pulsar's direction as a unit vector, where the PTA knows it."""
        return self.parts.positions

    @property
    def names(self) -> list[str]:
        return list(self.prior.names)

    @property
    def physical_names(self) -> list[str]:
        return list(self.likelihood.names)

    @property
    def source(self) -> "Source":
        if self.parts.source is None:
            raise InputError("This model was detached from its PTA, which this job needs.")
        return self.parts.source

    @property
    def residuals(self) -> dict[str, Array]:
        """A copy of each pulsar's residuals, real or simulated, in seconds."""
        return dict(zip(self.source.pulsars, map(np.array, self.source.pta.get_residuals()), strict=True))

    def log_likelihood(self, x: ArrayLike) -> Array:
        """ln L at points of shape (..., physical_names), normalised as in Enterprise 3.5.0."""
        points = _checked(x, self.likelihood.names, "physical_names")
        if not np.isfinite(points).all():
            raise InputError("log_likelihood was given values that are not finite.")
        rows = points.reshape(-1, points.shape[-1])
        return self.likelihood(rows).reshape(points.shape[:-1])[()]

    def log_prior(self, x: ArrayLike) -> Array:
        """The normalised log prior at points of shape (..., names)."""
        return self.prior.log_prob(_checked(x, self.prior.names, "names"))[()]

    def sample_prior(self, n: int, seed: Seed = None) -> Array:
        """Independent draws from the prior, shape (n, names)."""
        return self.prior.sample(whole_number("n", n, 0, MAX_PRIOR_VALUES // len(self.prior.names)), seed)

    def with_populations(self, populations: Mapping[Any, Population] | None) -> "Model":
        """The same PTA under other populations, without reading its data again."""
        from .bridge.reading.absence import check_absence
        from .bridge.reading.hierarchy import read_prior

        prior, replaced = read_prior(self.source, populations or {})
        check_absence(prior.hierarchy, self.likelihood)
        return Model(replace(self.parts, prior=prior, replaced=replaced))

    def with_source(self, source: "Source") -> Self:
        """The same prior on other data."""
        return type(self)(Parts.read(source, self.prior, self.replaced))

    def detached(self) -> Self:
        """The model without its PTA: on the direct path, arrays alone, which sample without Enterprise."""
        return type(self)(replace(self.parts, source=None))

    def as_nessai(self) -> "NessaiModel":
        """This model for nessai's importance nested sampler; see `NessaiModel`."""
        from .bridge.presenting.nessai_model import NessaiModel

        return NessaiModel(self.prior, self.likelihood.names, self.likelihood)

    def as_pta(self) -> "PosteriorPTA":
        """The whole hierarchical posterior behind Enterprise's `PTA` interface."""
        from .bridge.presenting.pta import PosteriorPTA

        return PosteriorPTA(self.prior, self.likelihood, self.source)

    def describe(self) -> Description:
        """The model as a result records it."""
        return replace(
            self.parts.facts,
            names=self.names,
            hyper_names=list(self.prior.hierarchy.hyper_names),
            sampled_names=list(self.prior.sampled_as.names),
            prior=PriorFacts.from_dict(self.prior.describe()),
            replaced_priors=self.replaced,
            optional=optional_processes(self.prior.hierarchy.optional, self.parts.groups) or None,
        )

    def __repr__(self) -> str:
        hyper = len(self.prior.names) - len(self.likelihood.names)
        return f"<Model: {len(self.data)} pulsars, {len(self.likelihood.names)} physical and {hyper} hyperparameters>"

    def __getstate__(self) -> bytes:
        # Enterprise's classes are local to functions, which the standard pickler refuses.
        return cloudpickle.dumps(vars(self))

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(cloudpickle.loads(state))


def _checked(x: ArrayLike, names: tuple[str, ...], attribute: str) -> Array:
    points = np.asarray(x, dtype=float)
    if points.shape[-1:] != (len(names),):
        raise InputError(f"Expected shape (..., {len(names)}), in the order of model.{attribute}, not {points.shape}.")
    return points
