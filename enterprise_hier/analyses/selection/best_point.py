"""The point of a pulsar's posterior at which its density is highest."""

import numpy as np

from ...importance.chart import Chart
from ...model import Model
from ...results.result import Result
from ...search.climbing import climb
from ...search.elites import Elites
from ...support.arrays import Array, positions

# The draws among which the climb's start is picked, and its longest course.
STARTS, ROUNDS = 256, 8


def best_point(result: Result, model: Model) -> dict[str, float]:
    """The summit above the best of `result`'s draws. Under uniform priors, that of the likelihood."""
    draws = np.column_stack([result.samples[name][:STARTS] for name in model.names])
    chart, physical = Chart.of(model.prior, draws), positions(model.physical_names, model.names)

    def log_density(z: Array) -> Array:
        x = chart.decode(z)[0]
        return np.nan_to_num(model.likelihood(x[:, physical]) + model.log_prior(x), nan=-np.inf, neginf=-np.inf)

    z = chart.encode(draws)
    values = log_density(z)
    first = [int(np.argmax(values))]
    top = climb(log_density, Elites(z[first], values[first]), np.arange(z.shape[1]), z.std(axis=0) / 2, ROUNDS)
    return dict(zip(model.names, chart.decode(top.z)[0][0].tolist(), strict=True))
