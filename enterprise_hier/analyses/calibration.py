"""Simulation-based calibration (Talts et al. 2018, arXiv:1804.06788)."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import stats

from ..engines.engine import Engine
from ..engines.registry import choose
from ..engines.sampling import check_settings, sample
from ..execution.progress import Progress
from ..execution.runner import Parcel, Runner, Task
from ..model import Model
from ..plotting.labels import Labels, label
from ..results.result import Result
from ..results.summary import text_table
from ..support.arguments import whole_number
from ..support.arrays import Array
from ..support.files import PathLike
from .simulation import simulate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

LOG_LIKELIHOOD = "ln L"
DRAWS = 199
LEVEL = 0.01
SIMULATIONS_RANGE = (10, 100_000)


@dataclass(frozen=True, eq=False)
class Calibration:
    """`ranks` holds, for each parameter and for ln L, where the truth fell in each posterior, from 0 to 1.

    A right sampler makes them uniform. ln L is what catches one that ignores the data.
    """

    ranks: dict[str, Array]

    @property
    def p_values(self) -> dict[str, float]:
        """Of the Kolmogorov-Smirnov test on the ranks, or on their distance from 1/2, which sees a wrong width."""
        return {
            name: min(1.0, 2 * min(float(stats.kstest(u, "uniform").pvalue) for u in (ranks, np.abs(2 * ranks - 1))))
            for name, ranks in self.ranks.items()
        }

    @property
    def p_value(self) -> float:
        """For all the quantities together, by Bonferroni's bound."""
        return min(1.0, len(self.ranks) * min(self.p_values.values()))

    @property
    def passed(self) -> bool:
        return self.p_value > LEVEL

    def __str__(self) -> str:
        verdict = (
            f"{'Uniform' if self.passed else 'NOT uniform'} ranks at the {LEVEL:.0%} level: p = {self.p_value:.2g}"
        )
        rows = ([name, f"{p:.2g}"] for name, p in self.p_values.items())
        table = text_table(rows, ["quantity", "p-value"])
        return f"{verdict} over {len(self.ranks[LOG_LIKELIHOOD])} simulations\n\n{table}"

    def plot_ranks(self, path: PathLike | None = None, *, labels: Labels = None, width: "Width" = "page") -> "Figure":
        """Rank histograms, with the band that holds 99% of uniform counts; at most the 36 least uniform."""
        from ..plotting.calibration import rank_histograms
        from ..plotting.style import finished

        p_values = self.p_values
        shown = set(sorted(p_values, key=p_values.__getitem__)[:36])
        titled = [(label(name, labels, 28), ranks) for name, ranks in self.ranks.items() if name in shown]
        return finished(rank_histograms(titled, width), path)

    def plot(self, path: PathLike | None = None, *, width: "Width" = "column") -> "Figure":
        """The P-P plot, with the pointwise 68%, 95% and 99.7% bands."""
        from ..plotting.calibration import pp_plot
        from ..plotting.style import finished

        return finished(pp_plot(self.ranks, LOG_LIKELIHOOD, self.p_value, width), path)


def calibrate(
    model: Model,
    simulations: int = 100,
    *,
    sampler: str | Engine | Callable[[Model, int], Result] = "auto",
    ess: float = 400,
    seed: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Calibration:
    """Draw truths from the prior, simulate and fit each, and rank each truth in its posterior.

    `sampler` is as in `sample`, or any function of (model, seed) that returns a `Result`. The
    simulations are shared among `workers` or sent to `executor`.
    """
    check_settings(model, ess, seed, "cpu")
    simulations = whole_number("simulations", simulations, *SIMULATIONS_RANGE)
    if not callable(sampler):
        choose(model, sampler)
    parcel = Parcel("model", (model, sampler if callable(sampler) else partial(_fit, sampler, ess)))
    tasks = [
        Task(_ranks_task, parcel, (int(s),)) for s in np.random.default_rng(seed).integers(2**32, size=simulations)
    ]
    with Runner(workers, executor, Progress(progress)) as runner:
        ranks = np.array(runner.map("calibrating", tasks))
    return Calibration(dict(zip([*model.names, LOG_LIKELIHOOD], ranks.T, strict=True)))


def _fit(sampler: str | Engine, ess: float, model: Model, seed: int) -> Result:
    return sample(model, sampler=sampler, ess=ess, seed=seed, workers=1, progress=False)


def _ranks_task(job: tuple[Model, Callable[[Model, int], Result]], seed: int) -> Array:
    model, fit = job
    rng = np.random.default_rng([seed, 1])
    simulated, truth = simulate(model, seed=rng)
    samples = fit(simulated, seed).samples
    rows = rng.permutation(len(samples[model.names[0]]))[:DRAWS]
    x = np.array([np.append(samples[name][rows], truth[name]) for name in model.names]).T
    x = np.column_stack([x, simulated.log_likelihood(x[:, [model.names.index(name) for name in model.physical_names]])])
    # Spreading each rank over its cell, ties included, makes the ranks exactly uniform on [0, 1].
    below, ties = (x[:-1] < x[-1]).sum(axis=0), (x[:-1] == x[-1]).sum(axis=0)
    return (below + (ties + 1) * rng.random(x.shape[1])) / len(x)
