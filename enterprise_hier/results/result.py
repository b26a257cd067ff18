"""Posterior draws and an evidence, with what is needed to judge and repeat them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..plotting.labels import Labels
from ..support.files import PathLike
from .posterior import Posterior
from .summary import summarise
from .table import paper_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

MAX_CORNER = 24


class Result(Posterior):
    """What `sample` returns.

    Attributes
    ----------
    samples
        Equally weighted draws by name, in random order. Some repeat: `ess` says what they are worth.
    presence
        For each amplitude under an `OptionalPopulation`, the probability that its process is there.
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

    def summary(self, truth: Mapping[str, float] | None = None) -> str:
        """A table of the posterior, with the evidence and how it was reached; beside `truth`, if given."""
        return summarise(self, truth)

    def table(
        self,
        format: str = "latex",
        names: str | Sequence[str] | None = None,
        *,
        level: float = 0.9,
        labels: Labels = None,
    ) -> str:
        """Medians and central intervals of `names` (or patterns; by default all) as "latex", "csv" or "markdown".

        Names are escaped. `labels`, by name, are the user's own markup.
        """
        shown = list(dict.fromkeys([*self.shared_names, *self.samples])) if names is None else self.select(names)
        return paper_table(self, format, shown, level, labels)

    def plot_corner(
        self,
        names: str | Sequence[str] | None = None,
        *,
        truth: Mapping[str, float] | None = None,
        path: PathLike | None = None,
        others: "Mapping[str, Result] | None" = None,
        title: str = "",
        labels: Labels = None,
        width: "Width | None" = None,
    ) -> "Figure":
        """A corner plot of `names` (or patterns): by default all of a small model, or else the shared ones.

        `others` are results to draw over it, by their titles in the legend; `title` is this one's.
        """
        from ..plotting.absent import with_absent_beside
        from ..plotting.figures import corner_plot
        from ..plotting.style import finished

        if names is not None:
            shown = self.select(names)
        else:
            shown = list(self.samples) if len(self.samples) <= 12 else (self.shared_names or list(self.samples))[:12]
        if not 0 < len(shown) <= MAX_CORNER:
            raise InputError(f"A corner plot shows at least 1 and at most {MAX_CORNER} parameters, not {len(shown)}.")
        others = {} if others is None else others
        are_results = isinstance(others, Mapping) and all(isinstance(other, Result) for other in others.values())
        if not are_results or title in others:
            raise InputError("others must be a dictionary of results, each under a title of its own.")
        sets = {str(key): (result.samples, result.ess) for key, result in {title: self, **others}.items()}
        optional = [name for name in shown if any(name in each.presence for each in (self, *others.values()))]
        moved, truth, labels = with_absent_beside(optional, sets, truth or {}, labels)
        return finished(corner_plot(moved, shown, truth, labels, width), path)

    def save(self, path: PathLike) -> None:
        """Write a netCDF file that ArviZ opens. An existing file is replaced only once the new one is whole."""
        from .storage import write

        write(self, path)

    @classmethod
    def load(cls, path: PathLike) -> "Result":
        """Read a file that `save` wrote. No code in it is ever run."""
        from .storage import read

        return cls(**read(path))

    def save_chain(self, folder: PathLike, model: Any = None, *, overwrite: bool = False) -> None:
        """Write `chain_1.txt` and `pars.txt` as PTMCMCSampler does.

        The log posterior and log likelihood columns need `model`, and cost one likelihood call a draw.
        """
        from .chains import write_chain

        write_chain(self, folder, model, overwrite)

    @classmethod
    def load_chain(cls, folder: PathLike, *, burn: float | None = None, model: int | None = None) -> "Result":
        """Read a PTMCMCSampler folder, less the first `burn` of it (a quarter, unless `save_chain` wrote it).

        `model` picks one model of a `HyperModel` chain, by its index.
        """
        from .chains import read_chain

        return cls(**read_chain(folder, burn, model))

    def __repr__(self) -> str:
        return (
            f"<Result: {len(self.samples)} parameters, ESS {self.ess:.0f}, "
            f"ln Z = {self.log_evidence:.3f} ± {self.log_evidence_error:.3f}>"
        )
