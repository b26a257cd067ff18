"""Where a pulsar's own stage ends and the common stage begins."""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Array


@dataclass(frozen=True, eq=False)
class Remainders:
    """A pulsar's likelihood at a batch of points, with all but the common processes integrated out.

    Given the coefficients a of the m common columns F, ln L = offset - (r - Fa)ᵀ C⁻¹ (r - Fa) / 2,
    where C is the covariance of all the pulsar's own noise. The last of F are those of any shared
    delays of fixed shape, whose coefficients are parameters.

    Attributes
    ----------
    offset : shape (batch,)
    matrices : shape (batch, m + 1, m + 1)
        [F r]ᵀ C⁻¹ [F r].
    """

    offset: Array
    matrices: Array

    def with_message(self, message: Array | None) -> "Remainders":
        """These, with what other pulsars say about the common coefficients added."""
        return self if message is None else Remainders(self.offset, self.matrices + message)


def finished(offset: Array, log_det: Array, rest: Array) -> Array:
    """ln L once only the residuals' column is left; -inf, as in Enterprise, where a factorisation failed."""
    values = offset - 0.5 * (log_det + rest[:, 0, 0])
    return np.where(values < np.inf, values, -np.inf)
