"""From the uncorrelated posterior to the correlated one."""

from collections.abc import Sequence

import numpy as np

from ...execution.remote import RemoteLikelihood
from ...importance.estimates import SharedError
from ...importance.sampler import Batch, Integrand
from ...importance.weights import effective_size, resample
from ...support.arrays import Array, log_sum_exp, positions
from .integrand import PooledIntegrand

PILOT_DRAWS = 400
MESSAGE_DRAWS = 24
# A draw with less than this many times the mean weight is evaluated only by chance, in proportion.
ROULETTE = 2.0


class CorrelatedIntegrand(Integrand):
    """Pools' draws, each weighted by the correlated likelihood over the one that it was drawn under.

    While `bridging`, each round of adaptation also updates the pools' messages, so that they draw
    from something ever closer to the correlated posterior. The weights are exact either way.
    """

    def __init__(
        self, pools: PooledIntegrand, likelihood: RemoteLikelihood, device: str, rng: np.random.Generator
    ) -> None:
        self.batch_size, self.least_batches = pools.batch_size, pools.least_batches
        self._pools, self._likelihood, self._device, self._rng = pools, likelihood, device, rng
        self._physical = positions(likelihood.names, pools.names)
        self.bridging = False

    def log_prior(self, x: Array) -> Array:
        return self._pools.log_prior(x)

    def efficiency(self, batch: Batch, weights: Array) -> float:
        """How efficient plain reweighting would be, from weighted draws of the uncorrelated posterior."""
        rows = resample(weights, PILOT_DRAWS, self._rng)
        exact = self._likelihood(batch.values[rows][:, self._physical], "trying the correlations")
        return effective_size(exact - batch.extras["log_terms"][rows]) / PILOT_DRAWS

    def evaluate(
        self, stage: str, points: Sequence[Array], log_bases: Sequence[Array], probes: Array, learn: bool
    ) -> list[Batch]:
        batches = self._pools.evaluate(stage, points, log_bases, probes, learn)
        log_chances = [self._log_chances(b.log_likelihood + base) for b, base in zip(batches, log_bases, strict=True)]
        kept = [np.flatnonzero(np.log(self._rng.random(len(chance))) < chance) for chance in log_chances]
        chosen = [batch.values[rows][:, self._physical] for batch, rows in zip(batches, kept, strict=True)]
        # Draws of one batch share their pools' slow points, so they are cheapest evaluated together.
        found = self._likelihood.each(chosen, f"{stage} (correlations)", self.batch_size // (4 if learn else 1))
        corrected = []
        for batch, rows, chance, exact in zip(batches, kept, log_chances, found, strict=True):
            log_likelihood = np.full(len(chance), -np.inf)
            log_likelihood[rows] = batch.log_likelihood[rows] + exact - batch.extras["log_terms"][rows] - chance[rows]
            corrected.append(Batch(batch.values, log_likelihood, batch.extras | {"uncorrelated": batch.log_likelihood}))
        return corrected

    def observe(self, batch: Batch, weights: Array, power: float = 1.0) -> None:
        if not self.bridging:
            return
        likelihood = self._pools.likelihood
        x = batch.values[resample(weights, MESSAGE_DRAWS, self._rng)][:, self._physical]
        remainders = [likelihood.reduce(p, x, self._device) for p in likelihood.common.coupled]
        for p, message in zip(likelihood.common.coupled, likelihood.common.messages(remainders, x), strict=True):
            self._pools.messages[p] = message

    def shared_error(self, batches: Sequence[Batch], probes: Array) -> SharedError:
        return self._pools.shared_error(batches, probes)

    def reduce_error(self, error: SharedError) -> None:
        self._pools.reduce_error(error)

    def _log_chances(self, log_weights: Array) -> Array:
        if self.bridging:
            # With messages, the pools' product is no guide to the weight: it counts each pair twice.
            return np.where(np.isfinite(log_weights), 0.0, -np.inf)
        return np.minimum(log_weights - log_sum_exp(log_weights) + np.log(len(log_weights) / ROULETTE), 0.0)
