"""A prior on (Λ̃, θ) that two flows carry, and whose exact density is known."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError
from ..priors.building import HierarchyBuilder
from ..priors.hierarchy import Hierarchy, Prior
from ..support.arrays import Array, digest, positions
from .flows.flow import Flow
from .projections import Projection

# Share of draws taken from the exact prior. It bounds every correcting weight by its inverse.
EXACT_SHARE = 0.05
FIDELITY_DRAWS = 20_000


@dataclass(frozen=True, eq=False)
class Flows:
    """The projection, the push-forward flow for Λ̃ and the pull-backward flow for θ given Λ̃."""

    kind: str
    projection: Projection
    push_forward: Flow
    pull_backward: Flow


@dataclass(frozen=True)
class Fidelity:
    """How close the flows are to the exact prior, measured on fresh draws.

    Attributes
    ----------
    kl, kl_error
        The Kullback-Leibler divergence of the flows from the exact prior in nats, and its standard error.
    outside_support
        The share of the flows' draws that the exact prior forbids.
    efficiency
        The effective share of draws that is left after correcting them to the exact prior.
    """

    kl: float
    kl_error: float
    outside_support: float
    efficiency: float


def governed_block(prior: Hierarchy) -> Hierarchy:
    """The hyperparameters, followed by the parameters that depend on them."""
    hyper = prior.hyper_names
    if not hyper:
        raise InputError("The model has no hyperparameters, so there is nothing to decorrelate.")
    if prior.names[: len(hyper)] != hyper:
        raise InputError("A hyperparameter of this model also enters the likelihood, so it cannot be transformed.")
    if optional := [factor.names[0] for factor in prior.factors if factor.parents and factor.population.is_optional]:
        raise InputError(
            f"{optional[0]} may be absent, and a flow cannot carry a prior that is in two separate pieces. Sample "
            "this model as it is, or decorrelate it without the OptionalPopulation."
        )
    governed = {name for factor in prior.factors if factor.parents for name in factor.names}
    return prior.restricted([*hyper, *(name for name in prior.names if name in governed and name not in hyper)])


class DecorrelatedPrior(Prior):
    """`hierarchy` in the coordinates (Λ̃, θ); any other parameters keep their priors.

    If `exact`, the density is the hierarchy's own, carried over by the projection's Jacobian, and the
    flows only propose. Otherwise the flows are the prior, errors and all, as in the paper.
    """

    def __init__(self, hierarchy: Hierarchy, flows: Flows, exact: bool) -> None:
        self.hierarchy, self.flows, self.exact = hierarchy, flows, exact
        self.block = governed_block(hierarchy)
        self._count = len(hierarchy.hyper_names)
        self.tilde_names = tuple(f"{name}_tilde" for name in hierarchy.hyper_names)
        self.names = self.tilde_names + hierarchy.names[self._count :]
        self._theta = positions(self.block.names[self._count :], hierarchy.names)
        self._rest = hierarchy.restricted([name for name in hierarchy.names if name not in self.block.place])
        self._others = positions(self._rest.names, hierarchy.names)
        self.bounds = hierarchy.bounds.copy()
        self.bounds[: self._count] = -np.inf, np.inf
        if not exact:
            self.bounds[self._theta] = flows.pull_backward.rescaling.bounds
        self.fingerprint = digest(flows.projection.to_arrays(), flows.pull_backward.to_arrays(), exact)

    def from_hierarchy(self, x: Array) -> Array:
        """(Λ, θ) → (Λ̃, θ), for rows of points."""
        hyper, physical = np.hsplit(x, [self._count])
        tilde, _ = self.flows.projection.forward(x[:, self._theta], hyper)
        return np.hstack([tilde, physical])

    def to_hierarchy(self, x: Array) -> Array:
        """(Λ̃, θ) → (Λ, θ), for rows of points."""
        tilde, physical = np.hsplit(x, [self._count])
        return np.hstack([self.flows.projection.inverse(x[:, self._theta], tilde), physical])

    def log_exact(self, x: Array) -> Array:
        """ln π(Λ̃, θ) = ln π(Λ, θ) - ln |∂Λ̃/∂Λ|, for points (rows, names)."""
        original = self.to_hierarchy(x)
        log_slope = self.flows.projection.forward(x[:, self._theta], original[:, : self._count])[1]
        with np.errstate(invalid="ignore"):
            values = self.hierarchy.log_prob(original) - log_slope
        return np.where(values < np.inf, values, -np.inf)

    def log_flows(self, x: Array) -> Array:
        """ln q(Λ̃) + ln q(θ|Λ̃) + ln π(c): the flows' density, and that of the parameters c that they do not carry."""
        tilde, no_context = x[:, : self._count], x[:, :0]
        log_tilde = self.flows.push_forward.log_prob(tilde, no_context)
        log_theta = self.flows.pull_backward.log_prob(x[:, self._theta], tilde)
        return log_tilde + log_theta + self._rest.log_prob(x[:, self._others])

    def through_flows(self, u: Array) -> Array:
        x = np.empty_like(u)
        x[:, : self._count] = self.flows.push_forward.icdf(u[:, : self._count], u[:, :0])
        x[:, self._theta] = self.flows.pull_backward.icdf(u[:, self._theta], x[:, : self._count])
        x[:, self._others] = self._rest.from_unit(u[:, self._others])
        return x

    def log_prob(self, x: Array) -> Array:
        rows = x.reshape(-1, len(self.names))
        return (self.log_exact(rows) if self.exact else self.log_flows(rows)).reshape(x.shape[:-1])

    def from_unit(self, u: Array) -> Array:
        if not self.exact:
            return self.through_flows(u)
        # The first quantile chooses the source, and is stretched to serve it.
        from_exact, u = u[:, 0] < EXACT_SHARE, u.copy()
        u[:, 0] = np.where(from_exact, u[:, 0] / EXACT_SHARE, (u[:, 0] - EXACT_SHARE) / (1 - EXACT_SHARE))
        x = np.empty_like(u)
        x[from_exact], x[~from_exact] = self.exact_from_unit(u[from_exact]), self.through_flows(u[~from_exact])
        return x

    def log_drawn(self, x: Array) -> Array:
        """ln [ε π + (1 - ε) q], with ε the share of draws from the exact prior π and the rest from the flows q."""
        if not self.exact:
            return self.log_flows(x)
        return np.logaddexp(np.log(EXACT_SHARE) + self.log_exact(x), np.log1p(-EXACT_SHARE) + self.log_flows(x))

    def log_correction(self, x: Array) -> Array:
        """-ln [ε + (1 - ε) q / π], which is at most -ln ε."""
        if not self.exact:
            return np.zeros(len(x))
        with np.errstate(invalid="ignore"):
            log_ratio = self.log_flows(x) - self.log_exact(x)
        log_ratio = np.where(np.isnan(log_ratio), np.inf, log_ratio)
        return -np.logaddexp(np.log(EXACT_SHARE), np.log1p(-EXACT_SHARE) + log_ratio)

    @property
    def sampled_as(self) -> Prior:
        return self.hierarchy if self.exact else self

    @property
    def all_present(self) -> Prior:
        return DecorrelatedPrior(self.hierarchy.all_present, self.flows, self.exact)

    def to_sampled(self, x: Array) -> Array:
        return self.to_hierarchy(x) if self.exact else x

    def from_sampled(self, sampled: Array) -> Array:
        return self.from_hierarchy(sampled) if self.exact else sampled

    def outputs(self, sampled: Array) -> dict[str, Array]:
        x = self.from_sampled(sampled)
        return self.hierarchy.outputs(sampled if self.exact else self.to_hierarchy(x)) | super().outputs(x)

    def describe(self) -> dict[str, Any]:
        settings = {"projection": self.flows.kind, "exact": self.exact, "recipe": vars(self.flows.pull_backward.recipe)}
        return self.hierarchy.describe() | {"decorrelation": settings | {"flows": self.fingerprint}}

    @cached_property
    def fidelity(self) -> Fidelity:
        prior, rng = DecorrelatedPrior(self.block, self.flows, exact=True), np.random.default_rng(0)
        x = prior.sample(FIDELITY_DRAWS, rng)
        log_ratios = prior.log_exact(x) - prior.log_flows(x)
        through_flows = prior.through_flows(rng.random(x.shape))
        return Fidelity(
            kl=float(log_ratios.mean()),
            kl_error=float(log_ratios.std() / np.sqrt(len(x))),
            outside_support=float(np.isinf(prior.log_exact(through_flows)).mean()),
            # For weights w of mean 1 under the proposal, 1 / E[w²] there is 1 / E[w] under the prior.
            efficiency=min(float(1 / np.exp(prior.log_correction(x)).mean()), 1.0),
        )

    def flow_only(self) -> "DecorrelatedPrior":
        """The prior of Λ̃ and θ alone."""
        return DecorrelatedPrior(self.block, self.flows, self.exact)

    def extended(
        self, builder: HierarchyBuilder, carried: Collection[str], physical_names: Sequence[str]
    ) -> "DecorrelatedPrior":
        """These flows for the parameters `carried`, with the priors in `builder` for the other physical ones."""
        if odd := set(carried) ^ set(self.block.names[self._count :]):
            raise InputError(f"The flows carry the joint prior of {min(odd)} too; make it a FlowParameter of this PTA.")
        others = builder.build([name for name in physical_names if name not in carried])
        if others.hyper_names:
            raise InputError(f"{others.hyper_names[0]} is not part of the flows; decorrelate all populations together.")
        whole = Hierarchy([*self.block.factors, *others.factors], [*self.block.hyper_names, *physical_names])
        return DecorrelatedPrior(whole, self.flows, self.exact)
