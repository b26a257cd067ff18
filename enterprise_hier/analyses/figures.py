"""The populations of a result, and what they do to each pulsar's estimate."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from matplotlib.figure import Figure

from ..errors import InputError
from ..plotting.labels import Labels, label
from ..plotting.populations import Against, Members, population_plot, shrinkage_plot
from ..plotting.style import Width, finished
from ..results.prior_tables import trend_key
from ..results.result import Result
from ..results.same_data import require_same_data
from ..results.tables import Groups, Tables
from ..support.arrays import Array, quantiles
from ..support.files import PathLike

INTERVAL = (0.05, 0.5, 0.95)
# The group of a result's tables with, for each governed parameter: its fixed-prior interval within the
# population's bounds, and the two ends of the range that both priors allow.
WITHIN = "fixed_prior_within"
LEAST_DRAWS_WITHIN = 20


def plot_populations(
    result: Result,
    fixed: Result | None = None,
    *,
    path: PathLike | None = None,
    labels: Labels = None,
    width: Width | None = None,
) -> Figure:
    """Each population's density with its 90% band, over the pulsars' medians and 90% intervals.

    With `fixed`, the result of the same PTA with no populations, the intervals are the pulsars' own.
    An optional population is shown where it is present. A `Trend` adds a panel for each slope.
    """
    populations, bands = _members(result, fixed, labels), result.records.tables.bands
    shown = [(members, bands[name]) for name, members in populations.items()]
    trends = [
        Against(members, _property_label(slope, labels), *result.records.tables.trends[key])
        for name, members in populations.items()
        for slope in result.records.description.hyper_names
        if (key := trend_key(slope, name)) in result.records.tables.trends
    ]
    return finished(population_plot(shown, _fitting(width, len(shown) + len(trends)), trends), path)


def _property_label(slope: str, labels: Labels) -> str:
    """The user's label under "<slope's name>_values", or one that names the slope."""
    key = f"{slope}_values"
    return label(key, labels) if key in (labels or {}) else f"Values for the slope {label(slope, labels)}"


def plot_shrinkage(
    result: Result,
    fixed: Result | None = None,
    *,
    path: PathLike | None = None,
    labels: Labels = None,
    width: Width | None = None,
) -> Figure:
    """Each pulsar's median and 90% interval under its fixed prior and under the population.

    The fixed prior is cut to the population's bounds, so that a changed bound does not pass for learning.
    `fixed` is the result with no populations: `reweight(result, model.with_populations(None))`.
    A result that the command line wrote has those intervals stored.
    """
    populations = list(_members(result, fixed, labels).values())
    if not len(populations[0].own):
        raise InputError("plot_shrinkage needs `fixed`, such as reweight(result, model.with_populations(None)).")
    return finished(shrinkage_plot(populations, _fitting(width, len(populations))), path)


def fixed_prior_tables(result: Result, fixed: Result) -> Groups:
    """What the plots of `result` need of `fixed`. Among the result's own tables, they stand in for it."""
    if not isinstance(fixed, Result):
        raise InputError(f"fixed must be a Result, not {type(fixed).__name__}. Give a file's name as path=.")
    description, own_description = result.records.description, fixed.records.description
    if own_description.data:
        require_same_data(description, own_description)
    by_pulsar = defaultdict(list)
    for name in (name for _, names in _populations(result) for name in names):
        if name not in fixed.samples:
            raise InputError(f"The fixed-prior result has no {name}; it must be of the same PTA.")
        by_pulsar[description.owners.get(name) or name].append(name)
    bounds, own_bounds, within = _bounds(result), _bounds(fixed), {}
    for names in by_pulsar.values():
        draws = np.array([fixed.samples[name] for name in names])
        low, high = np.array([bounds[name] for name in names]).T
        inside = ((low <= draws.T) & (high >= draws.T)).all(axis=1)
        # A pulsar that lies outside the bounds is shown where it lies.
        kept = draws[:, inside] if inside.sum() >= LEAST_DRAWS_WITHIN else draws
        for name, interval in zip(names, quantiles(kept, INTERVAL).T, strict=True):
            lows, highs = zip(bounds[name], own_bounds[name], strict=True)
            within[name] = np.append(interval, [max(lows), min(highs)])
    return Tables(fixed_prior=interval_table(fixed)).to_groups() | {WITHIN: within}


def interval_table(result: Result) -> dict[str, Array]:
    """The 5%, 50% and 95% points of each physical parameter."""
    names = result.records.description.physical_names or result.samples
    return {name: quantiles(result.samples[name], INTERVAL) for name in names}


def _fitting(width: Width | None, panels: int) -> Width:
    if width is not None:
        return width
    return "column" if panels == 1 else "page"


def _members(result: Result, fixed: Result | None, labels: Labels) -> dict[str, Members]:
    if not isinstance(result, Result) or not result.records.tables.bands:
        raise InputError("This needs a result of `sample` for a model with populations.")
    groups = result.tables if fixed is None else fixed_prior_tables(result, fixed)
    own, bounds, found = Tables.from_groups(groups).fixed_prior, _bounds(result), {}
    presence = result.presence
    for population, names in _populations(result):
        intervals = np.array([own[name] for name in names if own]).reshape(-1, 3)
        # A file of the first release has the whole intervals alone.
        within = np.array([groups[WITHIN][name] for name in names]) if WITHIN in groups else None
        lows, highs = np.array([bounds[name] for name in names]).T if within is None else within[:, 3:].T
        found[population] = Members(
            label=label(population, labels, 24),
            names=_member_labels(names, result.records.description.owners, labels),
            pooled=np.array([result.interval(name) for name in names]),
            own=intervals,
            own_within=intervals if within is None else within[:, :3],
            shared_range=(lows.min(), highs.max()),
            presence=np.array(
                [presence[result.switches[name]] if name in result.switches else np.nan for name in names]
            ),
        )
    return found


def _member_labels(names: list[str], owners: Mapping[str, str | None], labels: Labels) -> list[str]:
    """The members' pulsars, where those tell them apart."""
    pulsars = [owner for name in names if (owner := owners.get(name))]
    if len(set(pulsars)) < len(names):
        return [label(name, labels) for name in names]
    return [label(pulsar, labels) for pulsar in pulsars]


def _populations(result: Result) -> Iterator[tuple[str, list[str]]]:
    """Each population's label and members, one dimension at a time."""
    description, _, tables = result.records
    for factor in description.prior.factors:
        for axis, name in enumerate(factor.label):
            if name in tables.bands:
                yield name, [member[axis] for member in factor.members]


def _bounds(result: Result) -> Mapping[str, Array]:
    """The ends of each parameter's prior: infinite for a chain, which does not record them."""
    description, _, tables = result.records
    ends = dict(
        zip(description.sampled_names, np.column_stack([tables.lower_bounds, tables.upper_bounds]), strict=False)
    )
    return defaultdict(lambda: np.array([-np.inf, np.inf]), ends | tables.present_bounds)
