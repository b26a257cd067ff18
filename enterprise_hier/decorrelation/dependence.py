"""The paper's two measures of dependence between parameters and hyperparameters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..model import Model
from ..plotting.labels import Labels, label
from ..results.result import Result
from ..results.summary import text_table
from ..support.arguments import whole_number
from ..support.arrays import Array, Seed
from ..support.files import PathLike
from .metrics import explained_variance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

DRAWS_RANGE = (100, 1_000_000)


@dataclass(frozen=True, eq=False)
class Independence:
    """`r2` has a row for each of `physical_names` and a column for each of `hyper_names`."""

    physical_names: list[str]
    hyper_names: list[str]
    r2: Array

    @property
    def score(self) -> Array:
        """The independence score, E[Var(θ | Λ)] / Var(θ) = 1 - R²."""
        return 1 - self.r2

    def plot(self, path: PathLike | None = None, *, labels: Labels = None, width: "Width | None" = None) -> "Figure":
        from ..plotting.heatmaps import heatmaps
        from ..plotting.style import finished

        rows, columns = ([label(name, labels) for name in names] for names in (self.physical_names, self.hyper_names))
        titled = {"Independence score": self.score, "$R^2$": self.r2}
        return finished(heatmaps(titled, rows, columns, width=width), path)

    def __str__(self) -> str:
        rows = (
            [name, *(f"{value:.3f}" for value in row)] for name, row in zip(self.physical_names, self.r2, strict=True)
        )
        return text_table(rows, ["R²", *self.hyper_names])


def independence(
    model_or_result: Model | Result, *, draws: int = 20_000, squared: bool = False, tilde: bool = True, seed: Seed = 0
) -> Independence:
    """How much of each physical parameter's variance each hyperparameter explains (equations 9 and 10).

    Parameters
    ----------
    model_or_result
        A model, for its prior; or a result, for its posterior.
    draws
        How many draws to use, at most.
    squared
        Explain (θ - mean)² instead of θ, which shows dependence in spread.
    tilde
        Where there are both, use Λ̃ rather than Λ.
    """
    draws = whole_number("draws", draws, *DRAWS_RANGE)
    if isinstance(model_or_result, Model):
        prior, description = model_or_result.prior, model_or_result.describe()
        samples = prior.outputs(prior.sampled_as.sample(draws, seed))
    elif isinstance(model_or_result, Result):
        samples, description = model_or_result.samples, model_or_result.records.description
    else:
        raise InputError(f"independence takes a Model or a Result, not {type(model_or_result).__name__}.")
    hyper = [f"{n}_tilde" if tilde and f"{n}_tilde" in samples else n for n in description.hyper_names]
    if not hyper:
        raise InputError("There are no hyperparameters whose independence could be measured.")
    physical = description.physical_names
    theta, predictors = (np.column_stack([samples[name][:draws] for name in names]) for names in (physical, hyper))
    _, first, groups = np.unique(predictors[:, 0], return_index=True, return_inverse=True)
    targets = (theta - theta.mean(axis=0)) ** 2 if squared else theta
    return Independence(list(physical), hyper, explained_variance(targets, predictors, first[groups]))
