"""A result's draws as points of a model, once it is clear that they belong to it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError, nearest
from ..likelihood.array import ArrayLikelihood
from ..model import Model
from ..results.description import Description
from ..results.result import Result
from ..results.same_data import require_same_data
from ..results.summary import signal_name
from ..support.arrays import Array

#: Values by name, as Enterprise takes them: a vector parameter may be one entry.
Point = Mapping[str, Any]


def split_likelihood(model: Model) -> ArrayLikelihood:
    """The model's likelihood, which must have a term for each pulsar."""
    _require_model(model)
    likelihood = model.likelihood.by_pulsar
    if likelihood is None:
        reason = next(iter(model.likelihood.paths.values()))["reason"]
        raise InputError(
            f"This needs a likelihood with a term for each pulsar, and the model has {reason}. "
            "Use the model with an uncorrelated common process."
        )
    return likelihood


def physical_points(source: Result | Point, model: Model, draws: int) -> Array:
    """A result's first `draws`, or one point, with shape (points, physical_names).

    The result must be of the model's data and signals. Its prior and its correlations may be others.
    """
    if isinstance(source, Mapping):
        return _one_point(source, model)
    require_same_pulsars(source, model)
    return columns(source, model.physical_names, draws)


def posterior_points(source: Result | Point, model: Model) -> Array:
    """All of a result's draws, or one point. The result must be of the model's likelihood, correlations included."""
    _require_model(model)
    if isinstance(source, Mapping):
        return _one_point(source, model)
    _require_same_terms(source, model)
    if not _same_correlations(source.records.description, model):
        raise InputError(
            "The result is not of this model: its correlations between pulsars differ. "
            "Give the model that was sampled, or reweight the result to this one."
        )
    return columns(source, model.physical_names, len(source.draws(model.physical_names[0])))


def columns(result: Result, names: Sequence[str], draws: int) -> Array:
    """The first `draws` of each of `names`, shape (draws, names)."""
    return _finite(np.column_stack([result.draws(name)[:draws] for name in names]), names)


def require_same_pulsars(result: Result, model: Model) -> None:
    """Refuse a result of other data or signals. Of another program's chain, only the names can be checked."""
    split_likelihood(model)
    _require_same_terms(result, model)


def _require_model(model: Model) -> None:
    if not isinstance(model, Model):
        raise InputError(f"This needs a Model, such as Model(pta), not {type(model).__name__}.")


def _require_same_terms(result: Result, model: Model) -> None:
    if not isinstance(result, Result):
        raise InputError(f"This takes a Result, not {type(result).__name__}. Load a file with Result.load first.")
    description = result.records.description
    if description.data:
        require_same_data(description, model.describe())
    for name in model.physical_names:
        if name not in result.samples:
            raise InputError(
                f"The result is not of this model: it has no {name}. The nearest are {nearest(name, result.samples)}."
            )
    owned = [name for name, owner in description.owners.items() if owner]
    if extra := [name for name in description.physical_names or owned if name not in model.owners]:
        raise InputError(f"The result is not of this model, which has no {extra[0]}.")
    if changed := _changed_pulsars(description, model):
        raise InputError(
            f"The result is not of this model: the likelihood of {changed[0]} differs. "
            "Its white noise, signals or frequencies are not those that were sampled."
        )


def _changed_pulsars(description: Description, model: Model) -> list[str]:
    if description.fingerprints:
        return model.fingerprints.changed_pulsars(description.fingerprints)
    # Format version 1 recorded the signals' names alone.
    return [
        pulsar
        for pulsar, facts in description.data.items()
        if sorted(map(signal_name, facts.signals)) != sorted(map(signal_name, model.data[pulsar].signals))
    ]


def _same_correlations(description: Description, model: Model) -> bool:
    if description.fingerprints:
        return description.fingerprints.correlations.matches(model.fingerprints.correlations)
    return all(sorted(facts.signals) == sorted(model.data[p].signals) for p, facts in description.data.items())


def _one_point(point: Point, model: Model) -> Array:
    values = dict(point)
    for vector, size in model.describe().vectors.items():
        if vector in values:
            if np.shape(values[vector]) != (size,):
                raise InputError(f"{vector} needs {size} values, not shape {np.shape(values[vector])}.")
            values |= {f"{vector}_{i}": value for i, value in enumerate(values[vector])}
    row = []
    for name in model.physical_names:
        if name not in values:
            raise InputError(f"The point has no value for {name}. The nearest are {nearest(name, map(str, values))}.")
        try:
            row.append(np.asarray(values[name], dtype=float).item())
        except (TypeError, ValueError):
            raise InputError(f"{name} must be one number.") from None
    return _finite(np.array([row]), model.physical_names)


def _finite(x: Array, names: Sequence[str]) -> Array:
    bad = np.flatnonzero(~np.isfinite(x).all(axis=0))
    if len(bad):
        raise InputError(f"{names[bad[0]]} has values that are not finite.")
    return x
