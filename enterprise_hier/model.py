"""A prior joined to a likelihood."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from .errors import InputError
from .likelihood.array import Likelihood
from .populations import Population
from .priors.hierarchy import Prior
from .support.arrays import Array, Seed, positions

if TYPE_CHECKING:
    from .bridge.presenting.nessai_model import NessaiModel
    from .bridge.presenting.pta import PosteriorPTA
    from .bridge.reading.source import Source

TRIAL_POINTS = 3


class Model:
    """An Enterprise PTA with populations for some of its parameters.

    Parameters
    ----------
    pta
        Any Enterprise PTA. It is copied, and later changes to it do not reach the model.
    populations
        Maps a glob pattern over `pta.param_names`, a tuple of patterns or a `Select` to the
        population of the parameters that it matches. The others keep their Enterprise priors.

    Attributes
    ----------
    names, physical_names
        All sampled parameters; those that the likelihood sees, in Enterprise's order.
    replaced
        The Enterprise prior that each governed parameter no longer has.
    """

    prior: Prior
    likelihood: Likelihood
    replaced: dict[str, str]
    #: For each pulsar, what identifies its data; for each physical parameter, its pulsar or None.
    data: Mapping[str, Mapping[str, Any]]
    owners: Mapping[str, str | None]

    def __init__(self, pta: Any, populations: Mapping[Any, Population] | None = None) -> None:
        from .bridge.reading.hierarchy import read_prior
        from .bridge.reading.source import Source

        source = Source(pta)
        self._read(source, *read_prior(source, {} if populations is None else populations))

    def _read(self, source: "Source", prior: Prior, replaced: dict[str, str]) -> None:
        self._source: Source | None = source
        self.prior, self.replaced = prior, replaced
        exact = prior.hierarchy
        # Central quantiles: in a prior's loud corners, both sides of the check are mostly rounding error.
        trial = exact.from_unit(np.random.default_rng(0).uniform(0.25, 0.7, (TRIAL_POINTS, len(exact.names))))
        # With one BLAS thread, the rounding (and so a seed's result) does not depend on the machine's cores.
        with threadpool_limits(1):
            self.likelihood = source.read_likelihood(trial[:, positions(source.names, exact.names)])
            self.data, self.owners = source.data, source.owners
        self._vectors = {name: int(p.size) for name, p in source.parameters.items() if p.size}

    @property
    def names(self) -> list[str]:
        return list(self.prior.names)

    @property
    def physical_names(self) -> list[str]:
        return list(self.likelihood.names)

    @property
    def source(self) -> "Source":
        if self._source is None:
            raise InputError("This model was detached from its PTA, which this job needs.")
        return self._source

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
        return self.prior.sample(n, seed)

    def with_populations(self, populations: Mapping[Any, Population] | None) -> "Model":
        """The same PTA under other populations, without reading its data again."""
        from .bridge.reading.hierarchy import read_prior

        prior, replaced = read_prior(self.source, populations or {})
        return Model.copy_of(self, prior=prior, replaced=replaced)

    def with_source(self, source: "Source") -> Self:
        """The same prior on other data."""
        other = self.copy_of(self)
        other._read(source, self.prior, self.replaced)
        return other

    def detached(self) -> Self:
        """The model without its PTA: on the direct path, arrays alone, which sample without Enterprise."""
        return self.copy_of(self, _source=None)

    @classmethod
    def copy_of(cls, model: "Model", **changes: Any) -> Self:
        """A model of this class that shares `model`'s attributes, but for `changes`."""
        other = object.__new__(cls)
        vars(other).update(vars(model), **changes)
        return other

    def as_nessai(self) -> "NessaiModel":
        """This model for nessai's importance nested sampler; see `NessaiModel`."""
        from .bridge.presenting.nessai_model import NessaiModel

        return NessaiModel(self.prior, self.likelihood.names, self.likelihood)

    def as_pta(self) -> "PosteriorPTA":
        """The whole hierarchical posterior behind Enterprise's `PTA` interface."""
        from .bridge.presenting.pta import PosteriorPTA

        return PosteriorPTA(self.prior, self.likelihood, self.source)

    def describe(self) -> dict[str, Any]:
        """The model in plain data, as a result stores it."""
        return {
            "names": self.names,
            "physical_names": self.physical_names,
            "hyper_names": list(self.prior.hierarchy.hyper_names),
            "owners": dict(self.owners),
            "vectors": dict(self._vectors),
            "prior": self.prior.describe(),
            "replaced_priors": dict(self.replaced),
            "data": {pulsar: dict(facts) for pulsar, facts in self.data.items()},
        }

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
