"""A model on residuals drawn from itself."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..bridge.reading.residuals import simulated_source
from ..errors import InputError, nearest
from ..model import Model
from ..support.arguments import generator
from ..support.arrays import Seed, positions


class Simulation(NamedTuple):
    model: Model
    truth: dict[str, float]


def simulate(model: Model, *, truth: Mapping[str, float] | None = None, seed: Seed = None) -> Simulation:
    """The model on simulated residuals at its own TOAs, and the injected values.

    Parameters that `truth` leaves out are drawn from the prior, members of a population given its
    hyperparameters. The original model and its PTA are not changed.
    """
    if not isinstance(model, Model):
        raise InputError(f"Expected a Model, not {type(model).__name__}. Wrap a PTA as Model(pta).")
    rng, prior = generator(seed), model.prior
    exact, given = prior.hierarchy, dict(truth or {})
    for name, value in given.items():
        if name not in exact.names and name not in prior.names:
            raise InputError(
                f"truth names {name!r}, which is no parameter. The nearest are {nearest(name, exact.names)}."
            )
        if np.ndim(value) or not np.isfinite(value):
            raise InputError(f"truth[{name!r}] must be one finite number, not {value!r}.")
        if name not in exact.names and not given.keys() >= set(exact.names):
            raise InputError(f"{name} follows from the other parameters; give the original hyperparameters in truth.")
    with np.errstate(all="ignore"):
        x = exact.from_unit(rng.random((1, len(exact.names))), {k: v for k, v in given.items() if k in exact.names})
    hyper = exact.restricted(exact.hyper_names)
    outside = [
        name
        for name, value, (low, high) in zip(hyper.names, x[0], hyper.bounds, strict=False)
        if not low <= value <= high
    ]
    if outside or not np.isfinite(x).all():
        raise InputError(f"truth puts {', '.join(outside) or 'a population'} outside its hyperprior.")
    source = simulated_source(model.source, x[0, positions(model.physical_names, exact.names)], rng)
    injected = prior.outputs(prior.to_sampled(prior.from_hierarchy(x)))
    return Simulation(model.with_source(source), {name: float(values[0]) for name, values in injected.items()})
