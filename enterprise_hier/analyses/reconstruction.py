"""Each process in the time domain, and whether what is left of the residuals is white and normal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from ..bridge.reading.realisations import Realisations, draw_island, islands
from ..bridge.reading.toas import DAY
from ..errors import InputError, nearest
from ..model import Model
from ..plotting.labels import Labels
from ..results.result import Result
from ..results.summary import text_table
from ..support.arguments import generator, whole_number
from ..support.arrays import Array, Seed, digest
from ..support.files import PathLike
from . import whiteness
from .matching import Point, posterior_points

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ..plotting.style import Width

MAX_DRAWS = 100_000
# Draws times TOAs times signals: 4 GB.
MAX_VALUES = 500_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """What `reconstruct` returns for one pulsar. Times are in seconds, and radio `frequencies` in MHz.

    Attributes
    ----------
    toas, frequencies, residuals, errors : shape (TOAs,)
        The data, in Enterprise's order. The errors are the TOAs' own, without EFAC or EQUAD.
    processes : shape (draws, TOAs) each
        Each signal's delay, by its name. One row of all of them is one joint draw.
    nuisances
        The names of the timing model and the ECORRs among those.
    whitened : shape (TOAs,)
        The residuals less the first draw of all but ECORR, times N^-½ of that draw's white noise and ECORR.
        If the model is right, they are independent standard normals.
    p_values
        The tests of that: "outliers", "variance", "normality" and "whiteness".
    """

    pulsar: str
    toas: Array
    frequencies: Array
    residuals: Array
    errors: Array
    processes: dict[str, Array]
    nuisances: tuple[str, ...]
    whitened: Array
    p_values: dict[str, float]

    @property
    def p_value(self) -> float:
        """All of `p_values` in one. It is uniform if the model is right."""
        return whiteness.combined(self.p_values.values())

    def __repr__(self) -> str:
        return f"<Reconstruction of {self.pulsar}: {', '.join(self.processes) or 'no process'}; p = {self.p_value:.2g}>"

    def __str__(self) -> str:
        table = text_table(([test, f"{p:.2g}"] for test, p in self.p_values.items()), ["test", "p-value"])
        return f"Whitened residuals of {self.pulsar}: p = {self.p_value:.2g}\n\n{table}"

    def plot(
        self,
        path: PathLike | None = None,
        *,
        signals: str | Sequence[str] | None = None,
        labels: Labels = None,
        width: "Width" = "page",
    ) -> "Figure":
        """The residuals, the delays of `signals` (by default all but the `nuisances`), and the whitened residuals."""
        from ..plotting.reconstruction import reconstruction_plot
        from ..plotting.style import finished

        usual = [name for name in self.processes if name not in self.nuisances]
        shown = usual if signals is None else _chosen("signal", signals, list(self.processes))
        data = np.array([self.toas / DAY, self.frequencies, self.residuals, self.errors, self.whitened])
        delays = {name: self.processes[name] for name in shown}
        return finished(reconstruction_plot(self.pulsar, data, delays, self.p_value, labels, width), path)


def reconstruct(
    result: Result | Point,
    model: Model,
    *,
    draws: int = 100,
    pulsars: str | Sequence[str] | None = None,
    seed: Seed = 0,
) -> dict[str, Reconstruction]:
    """Each pulsar's processes and whitened residuals, by its name.

    Each of the `draws` takes parameters from `result`, and then all signals' delays from their joint Gaussian
    posterior at those parameters. If the data come from the model, such a draw is distributed as the truth is,
    so what it leaves is exactly white noise, however much was fitted.

    `result` may instead be one point, as a dictionary. `pulsars` are those to return; by default all.
    """
    draws, rng = whole_number("draws", draws, 1, MAX_DRAWS), generator(seed)
    x = posterior_points(result, model)
    wanted = list(model.data) if pulsars is None else _chosen("pulsar", pulsars, list(model.data))
    _check_size(model, wanted, draws)
    # The data enter the seed: with the same random numbers, p-values of different data would not be independent.
    data = int(digest([facts.residuals for facts in model.data.values()]), 16)
    rng = np.random.default_rng([int(rng.integers(2**62)), data])
    x = x[np.resize(rng.permutation(len(x)), draws)]
    found: dict[str, Realisations] = {}
    groups = islands(model.source)
    tests = dict(zip(model.data, rng.spawn(len(model.data)), strict=True))
    with threadpool_limits(1):
        for island, stream in zip(groups, rng.spawn(len(groups)), strict=True):
            if not set(island).isdisjoint(wanted):
                found |= draw_island(model.source, island, wanted, x, stream)
    return {name: _tested(name, found[name], tests[name]) for name in wanted}


def _tested(name: str, drawn: Realisations, rng: np.random.Generator) -> Reconstruction:
    whitened, weights = drawn.first.whitened, drawn.first.weights
    return Reconstruction(
        pulsar=name,
        toas=drawn.toas,
        frequencies=drawn.frequencies,
        residuals=drawn.residuals,
        errors=drawn.errors,
        processes=drawn.delays,
        nuisances=drawn.nuisances,
        whitened=whitened,
        p_values=whiteness.p_values(whitened, drawn.toas, drawn.frequencies, weights, rng),
    )


def _chosen(kind: str, names: str | Sequence[str], known: list[str]) -> list[str]:
    chosen = list(names) if isinstance(names, list | tuple | set | np.ndarray) else [names]
    for name in chosen:
        if not isinstance(name, str) or name not in known:
            raise InputError(f"There is no {kind} {name!r}. The nearest are {nearest(str(name), known)}.")
    return list(dict.fromkeys(map(str, chosen)))


def _check_size(model: Model, pulsars: Sequence[str], draws: int) -> None:
    # One signal at least is white noise, which has no delay.
    each = sum(model.data[name].toas * (len(model.data[name].signals) - 1) for name in pulsars)
    if draws * each > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws of these signals are {draws * each:,} values; the limit is {MAX_VALUES:,}. "
            f"Ask for draws={max(MAX_VALUES // each, 1)}, or for fewer pulsars."
        )
