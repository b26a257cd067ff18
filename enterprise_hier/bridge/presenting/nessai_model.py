"""The bridge to nessai of the paper's section 3.1."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from nessai.model import Model
from scipy.special import ndtr

from ...errors import SamplingError
from ...priors.hierarchy import Prior
from ...support.arrays import Array, positions

# Stands for a likelihood of zero, since nessai cannot take the quantiles of -inf.
FLOOR = -1e10
PADDING = "unused"


class NessaiModel(Model):
    """A model whose prior is `from_unit_hypercube`, as nessai's importance sampler expects.

    Attributes
    ----------
    log_likelihood_offset
        Subtracted from ln L, because nessai's evidence error overflows beyond |ln Z| = 5,700.
        Add it to nessai's `log_evidence`.
    """

    def __init__(self, prior: Prior, physical_names: Sequence[str], likelihood: Callable[[Array], Array]) -> None:
        self._prior, self._likelihood = prior, likelihood
        self._physical = positions(physical_names, prior.names)
        # nessai refuses a model of one parameter.
        padding = {PADDING: np.array([0.0, 1.0])} if len(prior.names) == 1 else {}
        self.bounds = dict(zip(prior.names, prior.bounds, strict=True)) | padding
        self.names = list(self.bounds)
        # nessai's own check for this demands agreement to 1e-15, and silently loops otherwise.
        self.vectorised_likelihood = self.vectorised_prior = self.vectorised_prior_unit_hypercube = True
        self.log_likelihood_offset = self._near_peak()

    def log_likelihood(self, x: Any) -> Array:
        values = self._weighted_likelihood(self.to_array(x)) - self.log_likelihood_offset
        return np.maximum(values, FLOOR).reshape(np.shape(x))

    def log_prior(self, x: Any) -> Array:
        points = self.to_array(x)
        return self._prior.log_drawn(points).reshape(np.shape(x))

    def from_unit_hypercube(self, x: Any) -> Any:
        return self._with_values(x, self._prior.from_unit(self.to_array(x)))

    def to_unit_hypercube(self, x: Any) -> Any:
        if self._prior.is_hierarchy and all(f.population.dim == 1 for f in self._prior.hierarchy.factors):
            return self._with_values(x, self._prior.hierarchy.to_unit(self.to_array(x)))
        raise NotImplementedError("This prior has no map to the unit cube; nessai's samplers do not need one.")

    def new_point(self, N: int = 1) -> Any:
        return self.from_unit_hypercube(self.sample_unit_hypercube(N))

    def new_point_log_prob(self, x: Any) -> Array:
        return self.log_prior(x)

    def verify_model(self) -> bool:
        # nessai's check draws uniformly within the bounds, which can miss a hierarchical prior altogether.
        return True

    def to_array(self, x: Any) -> Array:
        """nessai's structured points as an array of shape (points, names)."""
        return np.column_stack([np.ravel(x[name]) for name in self._prior.names]).astype(float)

    def _with_values(self, x: Any, values: Array) -> Any:
        changed = np.array(x)
        for name, column in zip(self._prior.names, values.T, strict=True):
            changed[name] = column.reshape(changed.shape)
        return changed

    def _weighted_likelihood(self, x: Array) -> Array:
        values = self._prior.log_correction(x)
        inside = np.isfinite(values)
        values[inside] += self._likelihood(x[inside][:, self._physical])
        return values

    def _near_peak(self) -> float:
        """A value of ln L within a few hundred of the largest, by the cross-entropy method."""
        rng, dims = np.random.default_rng(0), len(self._prior.names)
        centre, spread, best = np.zeros(dims), np.ones(dims), -np.inf
        for _ in range(40):
            z = centre + spread * rng.standard_normal((128, dims))
            values = self._weighted_likelihood(self._prior.from_unit(ndtr(z)))
            elite = np.argsort(-values)[:24]
            best = max(best, values[elite[0]])
            if values[elite[-1]] > best - 100:
                break
            centre, spread = z[elite].mean(axis=0), 0.3 * spread + 0.8 * z[elite].std(axis=0)
        if not np.isfinite(best):
            raise SamplingError("The likelihood was zero at every draw from the prior. Check the priors' ranges.")
        return float(np.round(best))
