"""How far a posterior depends on each hyperprior."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..errors import InputError
from ..importance.weights import effective_size, shifts
from ..plotting.labels import Labels, label
from ..results.result import Result
from ..results.summary import text_table
from ..results.tables import LEVELS
from ..support.arrays import Array
from ..support.files import PathLike

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

POWERS = (0.8, 1.25)
# A tilt multiplies the prior by exp(±TILT (2q - 1)), where q is the prior's own quantile.
TILT = 1.0
# The share of the prior by which a bound moves in, if the posterior reaches its outermost EDGE; otherwise by EDGE.
BOUND_MOVE, EDGE = 0.1, 0.01
REACHES, PRESSES = 0.001, 0.05
NOTABLE_SHIFT = 0.2
LEAST_ESS = 50


@dataclass(frozen=True)
class Change:
    """One change of one hyperprior, and the shift that it causes in each posterior mean, in posterior sd.

    `kind` is "power", "tilt", "lower bound" or "upper bound"; `setting` is the power, the tilt or the new bound.
    """

    hyperparameter: str
    kind: str
    setting: float
    shifts: dict[str, float]
    ess: float

    def __str__(self) -> str:
        return f"{self.kind} {self.setting:+.3g}" if self.kind == "tilt" else f"{self.kind} {self.setting:.3g}"


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """`changes` that were tried, and `flags` for the hyperparameters whose prior matters or conflicts with the data."""

    parameters: list[str]
    hyperparameters: list[str]
    changes: list[Change]
    flags: dict[str, str]
    #: How many of `parameters` are common ones or hyperparameters, which come first.
    shared: int

    @property
    def largest_shifts(self) -> Array:
        """The largest absolute shift of each parameter (rows) under each hyperprior's changes (columns)."""
        by_hyper = (
            [change for change in self.changes if change.hyperparameter == name] for name in self.hyperparameters
        )
        return np.array(
            [
                np.abs([list(c.shifts.values()) for c in own] or [[np.nan] * len(self.parameters)]).max(axis=0)
                for own in by_hyper
            ]
        ).T

    def rows(self) -> tuple[list[list[str]], list[str]]:
        """For each parameter, the change that moves it most: rows and headers."""
        rows = []
        for name in self.parameters:
            worst = max(self.changes, key=lambda change: abs(change.shifts[name]))
            rows.append(
                [name, f"{worst.shifts[name]:+.2f}", worst.hyperparameter, str(worst), self.flags.get(name, "")]
            )
        return rows, ["parameter", "largest shift (sd)", "by the prior of", "change", "flag"]

    def summary(self) -> str:
        return text_table(*self.rows())

    __str__ = summary

    def plot(self, path: PathLike | None = None, *, labels: Labels = None, width: "Width | None" = None) -> "Figure":
        """The shared parameters, and the pulsars' own that move most."""
        from ..plotting.heatmaps import heatmaps
        from ..plotting.style import finished

        table = self.largest_shifts
        shown = [*range(self.shared), *(self.shared + np.argsort(-np.nanmax(table[self.shared :], axis=1))[:8])]
        rows = [label(self.parameters[i], labels) for i in shown]
        columns = [label(name, labels) + " *" * (name in self.flags) for name in self.hyperparameters]
        titled = {"Largest shift of the mean (sd)": table[shown]}
        return finished(heatmaps(titled, rows, columns, "Hyperprior changed (* flagged)", 0.6, width), path)


def sensitivity(result: Result) -> Sensitivity:
    """Change each hyperprior by a power, a tilt and its bounds, and see how far every posterior moves.

    The draws are only reweighted, so this takes no likelihood call. Bounds therefore move inwards;
    `reweight` widens them. For a decorrelated model, the marginal priors of Λ̃ are changed too.
    """
    tabulated = result.records.tables.prior_quantiles
    hyper = [name + suffix for suffix in ("", "_tilde") for name in result.records.description.hyper_names]
    hyper = [name for name in hyper if name in tabulated]
    if not hyper:
        raise InputError("sensitivity needs a result of `sample` for a model with hyperparameters.")
    names = list(dict.fromkeys([*result.shared_names, *result.samples]))
    values = np.column_stack([result.samples[name] for name in names])
    changes, flags = [], {}
    for name in hyper:
        own = []
        for kind, setting, log_weights in _changes(result, name):
            ess = result.ess * effective_size(log_weights) / len(values)
            if ess >= min(LEAST_ESS, result.ess / 4):
                own.append(
                    Change(
                        name, kind, setting, dict(zip(names, shifts(values, log_weights).tolist(), strict=True)), ess
                    )
                )
        changes += own
        quantiles = result.prior_quantile(name)
        pressed = [side for side, q in (("lower", quantiles), ("upper", 1 - quantiles)) if (q < EDGE).mean() > PRESSES]
        if pressed:
            flags[name] = f"conflict: the data press on the prior's {pressed[0]} end"
        elif any(abs(change.shifts[name]) > NOTABLE_SHIFT for change in own):
            flags[name] = "the prior matters"
    return Sensitivity(names, hyper, changes, flags, len(result.shared_names))


def _changes(result: Result, name: str) -> Iterator[tuple[str, float, Array]]:
    values, quantiles = result.records.tables.prior_quantiles[name], result.prior_quantile(name)
    for sign in (-1, 1):
        yield "tilt", sign * TILT, sign * TILT * (2 * quantiles - 1)
    if (log_density := result.records.tables.prior_log_density.get(name)) is not None and np.ptp(log_density) > 0:
        for power in POWERS:
            yield "power", power, (power - 1) * np.interp(result.samples[name], values, log_density)
    for kind, inwards, level in (("lower bound", quantiles, LEVELS), ("upper bound", 1 - quantiles, 1 - LEVELS)):
        move = BOUND_MOVE if (inwards < EDGE).mean() > REACHES else EDGE
        order = np.argsort(level)
        yield kind, float(np.interp(move, level[order], values[order])), np.where(inwards > move, 0.0, -np.inf)
