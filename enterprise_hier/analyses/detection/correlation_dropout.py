"""Each pulsar's support for the correlations.

Let ℓ_a(θ) be what pulsar a's correlations add to ln L, given its own noise θ and all else at a posterior draw. Then

    Z without / Z with = posterior mean of  ∫ L_a(θ) π(θ|Λ) dθ / ∫ exp(ℓ_a(θ)) L_a(θ) π(θ|Λ) dθ.

The integrals are sums over a few `Tries`. They reach noise that only the correlations rule out.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ...errors import InputError
from ...priors.hierarchy import Hierarchy
from ...support.arrays import Array, Index, chunks, log_sum_exp
from .common_process import ArrayFilter
from .members import Member
from .predictions import Correlated, Predictions, predictions_at
from .ratios import Ratio
from .threads import in_threads
from .tries import Samples, with_values

MAX_COLUMNS = 12_000
# By default, as many draws are used as this many floating-point operations pay for, within DRAWS_RANGE.
OPERATIONS, DRAWS_RANGE = 2.5e12, (256, 4096)
FIRST_DRAWS, TRIES = 256, 6
# Draws for one thread, and those whose predictions are held at once.
BATCH_DRAWS, HELD_DRAWS = 16, 64
# While a factor is in doubt, up to this many times as many draws are used.
PATIENCE = 8


@dataclass(frozen=True, eq=False)
class CorrelationDropout:
    """From `samples` that were drawn with the correlations (`sampled_with`), or without any."""

    correlated: Correlated
    array_filter: ArrayFilter
    members: list[Member]
    samples: Samples
    sampled_with: bool

    @classmethod
    def of(
        cls, correlated: Correlated, prior: Hierarchy, samples: Samples, sampled_with: bool, rng: np.random.Generator
    ) -> "CorrelationDropout":
        processes = [process for process, _ in correlated]
        if (columns := _columns(correlated)) > MAX_COLUMNS:
            raise InputError(f"The correlated processes have {columns:,} coefficients; dropout takes {MAX_COLUMNS:,}.")
        members = [Member.of(processes[0], p, prior, samples, rng) for p in processes[0].members]
        return cls(correlated, ArrayFilter(processes), members, samples, sampled_with)

    def ratios(self, ess: float, draws: int | None, workers: int | None, rng: np.random.Generator) -> list[Ratio]:
        """Each pulsar's ratio, from ever more of the samples, until all are precise or enough have been used."""
        total = len(next(iter(self.samples.values())))
        enough = min(draws or int(np.clip(OPERATIONS / _columns(self.correlated) ** 3, *DRAWS_RANGE)), total)
        most = min(draws or PATIENCE * enough, total)
        log_weights, goal = np.empty((len(self.members), 2, 0)), min(FIRST_DRAWS, most)
        while True:
            rows = np.arange(log_weights.shape[-1], goal)
            added = [self._log_weights(rows[part], workers, rng) for part in chunks(len(rows), HELD_DRAWS)]
            log_weights = np.concatenate([log_weights, *added], axis=-1)
            ratios = [Ratio.of(log_with, log_without, ess, total) for log_with, log_without in log_weights]
            limit = most if any(ratio.doubt for ratio in ratios) else enough
            if goal >= limit or all(ratio.is_precise for ratio in ratios):
                return ratios
            goal = min(3 * goal // 2, limit)

    def _log_weights(self, rows: Index, workers: int | None, rng: np.random.Generator) -> Array:
        """Each draw's log weight with each pulsar's correlations and without them, shape (pulsars, 2, rows)."""
        x = with_values(self.samples, self.correlated[0][0].likelihood.names, rows, 1, {})
        batches = [x[part] for part in chunks(len(x), BATCH_DRAWS)]
        predict = partial(predictions_at, self.correlated, self.array_filter)
        parts = in_threads(predict, batches, self.array_filter.threads(workers))
        predictions, weights = Predictions(*map(np.concatenate, zip(*parts, strict=True))), []
        for a in range(len(self.members)):
            at_draw, averaged = self._gains(a, rows, predictions, rng)
            log_without = -averaged if self.sampled_with else predictions.total - at_draw
            weights.append([log_without + averaged, log_without])
        return np.array(weights)

    def _gains(self, a: int, rows: Index, predictions: Predictions, rng: np.random.Generator) -> tuple[Array, Array]:
        """ℓ_a at each draw's own θ, and the ln of exp(ℓ_a) averaged over θ."""
        member = self.members[a]
        tries = member.noise.tried(rows, TRIES, rng)
        log_weights = member.log_weights(rows, tries, {})[0][:, 0]
        shape = log_weights.shape
        x = with_values(self.samples, member.term.names, rows, shape[1], tries.values)
        u, z = self.array_filter.one(member.p, x, np.repeat(predictions.scale, shape[1], axis=0))
        # A try so loud that its covariance cannot be factorised has no weight.
        failed = ~np.isfinite(u).all(axis=1) | ~np.isfinite(log_weights.ravel())
        u[failed], z[failed], log_weights[failed.reshape(shape)] = 0, 0, -np.inf
        gains = predictions.gains(a, u.reshape(*shape, -1), z.reshape(*shape, *z.shape[1:]))
        return gains[:, 0], log_sum_exp(log_weights + gains) - log_sum_exp(log_weights)


def _columns(correlated: Correlated) -> int:
    return sum(len(process.members) * len(process.first.columns) for process, _ in correlated)
