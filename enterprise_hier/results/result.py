"""Posterior draws and an evidence, with what is needed to judge and repeat them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from ..errors import InputError, SamplingError, nearest
from ..support.arrays import Array, Tables, quantiles
from ..support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Half-width of the range of spectral indices that stands for one index, and the draws needed in it.
INDEX_WINDOW = 0.3
LEAST_DRAWS_IN_WINDOW = 100
MAX_CORNER = 24
# The quantiles at which a result tabulates priors. Part of the file format.
LEVELS = ndtr(np.linspace(-5, 5, 401))


@dataclass(eq=False, repr=False)
class Result:
    """What `sample` returns.

    Attributes
    ----------
    samples
        Equally weighted draws by name, in random order. Some repeat: `ess` says what they are worth.
    log_evidence, log_evidence_error
        ln Z, normalised as in Enterprise 3.5.0, and its standard error. NaN for an MCMC chain.
    ess
        The effective sample size of the parameter whose mean is least certain.
    diagnostics
        Which sampler and likelihood path ran and why, and the checks on the estimate.
    description
        The model: its parameters, prior, replaced priors and data.
    tables
        Further arrays, by group and name, that plots and reweighting use.
    """

    samples: dict[str, Array]
    log_evidence: float
    log_evidence_error: float
    ess: float
    diagnostics: dict[str, Any] = field(default_factory=dict)
    description: dict[str, Any] = field(default_factory=dict)
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    tables: Tables = field(default_factory=dict)

    @property
    def shared_names(self) -> list[str]:
        """The parameters that are no single pulsar's: common ones first, then hyperparameters."""
        owners = self.description.get("owners", {})
        shared = [name for name in self.samples if owners.get(name) is None]
        return sorted(shared, key=lambda name: name not in owners)

    def draws(self, name: str) -> Array:
        if name not in self.samples:
            raise InputError(f"The result has no parameter {name!r}. The nearest are {nearest(name, self.samples)}.")
        return self.samples[name]

    def select(self, patterns: str | Sequence[str]) -> list[str]:
        """The parameters that match names or glob patterns."""
        found: list[str] = []
        for pattern in [patterns] if isinstance(patterns, str) else patterns:
            matches = [name for name in self.samples if name == pattern or fnmatchcase(name, pattern)]
            if not matches:
                self.draws(pattern)
            found += matches
        return list(dict.fromkeys(found))

    def prior_quantile(self, name: str) -> Array:
        """Where each draw of a hyperparameter stands in its own marginal prior, from 0 to 1."""
        return np.interp(self.draws(name), self.tables["prior_quantiles"][name], LEVELS)

    def interval(self, name: str, level: float = 0.9) -> tuple[float, float, float]:
        """The lower end of the central credible interval, the median and the upper end."""
        low, median, high = quantiles(self.draws(name), [0.5 - level / 2, 0.5, 0.5 + level / 2])
        return float(low), float(median), float(high)

    def upper_limit(self, name: str, level: float = 0.95) -> float:
        """The upper limit under the model's own prior. PTA papers quote it under a `LinearExp` one."""
        return float(np.quantile(self.draws(name), level))

    def amplitude_at(self, gamma: float = 13 / 3, signal: str = "gw") -> Array:
        """Draws of `signal`'s log10_A given its index: those near `gamma`, moved along their trend to it."""
        amplitude, offset = self.draws(f"{signal}_log10_A"), self.draws(f"{signal}_gamma") - gamma
        near = np.abs(offset) < INDEX_WINDOW
        count = min(len(np.unique(offset[near])), self.ess * near.mean() * 2)
        if count < LEAST_DRAWS_IN_WINDOW or not offset[near].min() < 0 < offset[near].max():
            raise SamplingError(
                f"Only {count:.0f} draws lie around {signal}_gamma = {gamma:.3g}. Raise ess, or fix the index."
            )
        return amplitude[near] - np.polyfit(offset[near], amplitude[near], 1)[0] * offset[near]

    def noise_dictionary(self) -> dict[str, Any]:
        """Posterior medians of the physical parameters, as Enterprise and `json.dump` take them."""
        names = self.description.get("physical_names", self.samples)
        medians: dict[str, Any] = {name: float(np.median(self.samples[name])) for name in names}
        for vector, size in self.description.get("vectors", {}).items():
            medians[vector] = [medians[f"{vector}_{i}"] for i in range(size)]
        return medians

    def summary(self, truth: Mapping[str, float] | None = None) -> str:
        """A table of the posterior, with the evidence and how it was reached; beside `truth`, if given."""
        from .summary import summarise

        return summarise(self, truth)

    def plot_corner(
        self,
        names: str | Sequence[str] | None = None,
        *,
        truth: Mapping[str, float] | None = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """A corner plot of `names` (or patterns): by default all of a small model, or else the shared ones."""
        from ..plotting.figures import corner_plot, finished

        if names is not None:
            shown = self.select(names)
        else:
            shown = list(self.samples) if len(self.samples) <= 12 else (self.shared_names or list(self.samples))[:12]
        if len(shown) > MAX_CORNER:
            raise InputError(f"A corner plot shows at most {MAX_CORNER} parameters, not {len(shown)}.")
        return finished(corner_plot({name: self.samples[name] for name in shown}, truth or {}), path)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that ArviZ opens. An existing file is replaced only once the new one is whole."""
        from .storage import write

        write(vars(self), path)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        """Read a file that `save` wrote. No code in it is ever run."""
        from .storage import read

        return cls(**read(path))

    def save_chain(self, folder: PathLike, model: Any = None, *, overwrite: bool = False) -> None:
        """Write `chain_1.txt` and `pars.txt` as PTMCMCSampler does.

        The log posterior and log likelihood columns are computed if `model` is given, and are zero otherwise.
        """
        from .chains import write_chain

        densities = np.zeros((len(next(iter(self.samples.values()))), 2))
        if model is not None:
            x, physical = (np.column_stack(list(map(self.draws, n))) for n in (model.names, model.physical_names))
            densities[:] = model.log_likelihood(physical)[:, None]
            densities[:, 0] += model.log_prior(x)
        write_chain(self.samples, densities, self.description, self.ess, folder, overwrite)

    @classmethod
    def load_chain(cls, folder: PathLike, *, burn: float | None = None) -> "Result":
        """Read a PTMCMCSampler folder, less the first `burn` of it (a quarter, unless `save_chain` wrote it)."""
        from .chains import read_chain

        return cls(**read_chain(folder, burn))

    def __repr__(self) -> str:
        return (
            f"<Result: {len(self.samples)} parameters, ESS {self.ess:.0f}, "
            f"ln Z = {self.log_evidence:.3f} ± {self.log_evidence_error:.3f}>"
        )
