"""Importance sampling until the estimate can be trusted: the last stage of both samplers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..errors import SamplingError
from ..execution.progress import Progress
from ..support.arrays import Array
from .adaptation import MAX_GROWTH, adapt
from .chart import EDGE, Chart
from .estimates import Estimate, SharedError, assess
from .proposal import Proposal
from .weights import effective_size, normalised, resample, tempered

PROBES = 256
MAX_REFITS = 3
# Below this efficiency, refitting the proposal is cheaper than drawing more from it.
POOR_EFFICIENCY = 0.03
# Largest variance of the estimated ln L within one batch; first-order error formulas hold below it.
MAX_POOL_VARIANCE = 0.6
# One heavy draw in a rare, distant mode can inflate a standard deviation yet hardly move the mean. So batches are
# added until every sd is known this well too, but only up to a point: a long enough tail has no stable sd.
SD_ERROR, SD_EFFORT = 0.06, 3
MAX_VALUES = 2**28
MAX_DRAWS_PER_SAMPLE = 1000


@dataclass(frozen=True, eq=False)
class Batch:
    """Independent draws of all parameters, with (estimates of) the likelihood of the outer ones."""

    values: Array
    log_likelihood: Array
    extras: dict[str, Any] = field(default_factory=dict)


class Integrand(ABC):
    """A likelihood over the outer parameters, the others being integrated out."""

    batch_size: int
    least_batches: int

    @abstractmethod
    def log_prior(self, x: Array) -> Array:
        """The part of the prior that involves the outer parameters alone."""

    @abstractmethod
    def evaluate(
        self, stage: str, points: Sequence[Array], log_bases: Sequence[Array], probes: Array, learn: bool
    ) -> list[Batch]:
        """One batch for each array of `points`, whose weights before the likelihood are `log_bases`.

        `probes` are equally weighted draws from the current approximation to the posterior. With
        `learn`, the integrand may tune itself to them.
        """

    def observe(self, batch: Batch, weights: Array, power: float = 1.0) -> None:  # noqa: B027
        """See a round of adaptation, with its weights and the power to which they were tempered."""

    def shared_error(self, batches: Sequence[Batch], probes: Array) -> SharedError:
        return SharedError()

    def reduce_error(self, error: SharedError) -> None:  # noqa: B027
        """Spend more on each batch, where `error` is too large."""


class ImportanceSampler:
    """Adapts a proposal for an integrand's outer parameters, then draws from it afresh."""

    def __init__(
        self, integrand: Integrand, chart: Chart, x: Array, weights: Array, rng: np.random.Generator, progress: Progress
    ) -> None:
        """Start from the weighted draws `x`."""
        self.integrand, self.chart, self._rng, self._progress = integrand, chart, rng, progress
        self.proposal: Proposal
        self.start_from(chart.encode(x), weights)
        self.rounds = self.failures = 0
        #: The latest round of adaptation, and the final stage's batches with their weights before the likelihood.
        self.latest: tuple[Batch, Array]
        self.batches: list[Batch] = []
        self.log_bases: list[Array] = []

    def adapt(self, least_rounds: int = 1, max_growth: int = MAX_GROWTH) -> None:
        integrand = self.integrand
        seen: list[Any] = []

        def trial(proposal: Proposal, growth: int) -> tuple[Array, Array]:
            z, x, log_base = self._draw(proposal, growth * integrand.batch_size)
            self.rounds += 1
            (batch,) = self._evaluate(f"adapting, round {self.rounds}", [x], [log_base], learn=True)
            seen[:] = x, batch
            log_weights = log_base + batch.log_likelihood
            self._progress.note(f"adapting, round {self.rounds}: {effective_size(log_weights) / len(z):.1%} efficient")
            return z, log_weights

        def observe(weights: Array, power: float) -> None:
            x, batch = seen
            self.probes, self.latest = x[resample(weights, PROBES, self._rng)], (batch, weights)
            integrand.observe(batch, weights, power)

        adapted = adapt(self.proposal, trial, self._rng, 0.4, observe, least_rounds, max_growth)
        self.proposal = adapted.proposal
        self.probes = self.chart.decode(adapted.z[resample(adapted.weights, PROBES, self._rng)])[0]

    def estimate(self, ess: float, evidence_error: float, least_efficiency: float = 0.0) -> Estimate:
        """Draw until both goals are met. Only draws that did not shape the proposal are used.

        Weights less efficient than `least_efficiency` are refused at once, rather than improved.
        """
        refits, wanted = 0, self.integrand.least_batches
        coordinates: list[Array] = []
        self.batches, self.log_bases = [], []
        while True:
            drawn = [self._draw(self.proposal, self.integrand.batch_size) for _ in range(wanted - len(self.batches))]
            zs, points, log_bases = zip(*drawn, strict=True)
            self.batches += self._evaluate("sampling", points, log_bases, learn=False)
            coordinates += zs
            self.log_bases += log_bases
            log_weights = np.concatenate(self.log_bases) + np.concatenate([b.log_likelihood for b in self.batches])
            shared = self.integrand.shared_error(self.batches, self.probes)
            found = assess(np.concatenate([b.values for b in self.batches]), log_weights, shared, len(self.batches))
            found.diagnostics.update(adaptation_rounds=self.rounds, failed_factorisations=self.failures)
            self._progress.say(
                f"{len(log_weights)} draws: ESS {found.ess:.0f}, ln Z error {found.log_evidence_error:.3f}"
            )

            if (efficiency := found.diagnostics["efficiency"]) < least_efficiency:
                raise SamplingError(f"the weights are {efficiency:.1%} efficient, and {least_efficiency:.0%} is needed")
            z = np.concatenate(coordinates)
            shortfall = max(ess / found.ess, (found.log_evidence_error / evidence_error) ** 2)
            safe, noisy = found.diagnostics["tail_is_safe"], shared.of_log_likelihood > MAX_POOL_VARIANCE
            enough = len(self.batches) >= SD_EFFORT * self.integrand.least_batches
            steady = found.diagnostics["sd_error"] <= max(SD_ERROR, 2 / math.sqrt(ess)) or enough
            if shortfall <= 1 and safe and steady and not noisy:
                self._check_edges(z, normalised(log_weights))
                return found
            poor = efficiency < POOR_EFFICIENCY and shortfall > 2
            if refits < MAX_REFITS and (noisy or poor or (not safe and shortfall > 2)):
                refits += 1
                self.integrand.reduce_error(shared)
                self.start_from(z, tempered(log_weights, max(0.02 * len(z), 30 * z.shape[1]))[0])
                self.adapt()
                self.batches, self.log_bases, coordinates = [], [], []
                continue
            if noisy or len(z) > MAX_DRAWS_PER_SAMPLE * max(ess, 1000) or 2 * found.values.size > MAX_VALUES:
                raise SamplingError(_refusal(found, shared, ess))
            wanted = math.ceil(len(self.batches) * np.clip(1.15 * shortfall, 1.25 if safe and steady else 1.5, 3))

    def start_from(self, z: Array, weights: Array) -> None:
        self.proposal = Proposal.fit(z, weights, self._rng)
        self.probes = self.chart.decode(z[resample(weights, PROBES, self._rng)])[0]

    def _draw(self, proposal: Proposal, count: int) -> tuple[Array, Array, Array]:
        z = proposal.sample(count, self._rng)
        x, log_jacobian = self.chart.decode(z)
        log_base = self.integrand.log_prior(x) + log_jacobian - proposal.log_prob(z)
        # Where the prior is zero, a point may be meaningless; a valid one stands in, with no weight.
        x[~np.isfinite(log_base)] = self.probes[0]
        return z, x, log_base

    def _evaluate(self, stage: str, points: Sequence[Array], log_bases: Sequence[Array], learn: bool) -> list[Batch]:
        batches = self.integrand.evaluate(stage, points, log_bases, self.probes, learn)
        self.failures += sum(int(batch.extras.get("failures", 0)) for batch in batches)
        return batches

    def _check_edges(self, z: Array, weights: Array) -> None:
        shares = weights @ (np.abs(z) > EDGE - 0.7)
        if shares.max(initial=0) > 1e-3:
            name = self.chart.guide.names[np.argmax(shares)]
            raise SamplingError(
                f"The posterior of {name} lies in the last 1e-13 of its prior. Widen or move that prior."
            )


def _refusal(found: Estimate, shared: SharedError, ess: float) -> str:
    facts = found.diagnostics
    message = (
        f"No trustworthy estimate after {facts['draws']} draws: ESS {found.ess:.0f} of the {ess:.0f} needed, "
        f"ln Z error {found.log_evidence_error:.2g}, Pareto k {facts['pareto_k']:.2f}"
    )
    if shared.of_log_likelihood:
        worst = ", ".join(facts["limiting_pulsars"])
        message += f", variance of ln L {shared.of_log_likelihood:.2g} (mostly from {worst})"
    return message + (
        ". Keep the hyperpriors of widths away from zero, fix parameters that the data do not constrain, "
        "or run MCMC on model.as_pta()."
    )
