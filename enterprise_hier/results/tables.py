"""The arrays that a result keeps beside its draws, so that it can be analysed without its model."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from ..support.arrays import Array, with_prefix

#: Arrays by group and name, as users and files see them. A group's arrays are equally long.
Groups = dict[str, dict[str, Array]]

# The quantiles at which priors are tabulated. Part of the file format.
LEVELS = ndtr(np.linspace(-5, 5, 401))

BAND_PREFIX, TREND_PREFIX = "population ", "trend "
# Fields that are a group as they stand; and those that are one array, with its group and name.
WHOLE_GROUPS = (
    "prior_quantiles",
    "prior_log_density",
    "pools",
    "pool_ranges",
    "fixed_prior",
    "presence",
    "present_bounds",
)
SINGLE_ARRAYS = {
    "log_prior": ("sample_stats", "log_prior"),
    "lower_bounds": ("prior_bounds", "lower"),
    "upper_bounds": ("prior_bounds", "upper"),
}


class Band(NamedTuple):
    """The 5%, 50% and 95% points of a population's density at each `value`."""

    value: Array
    low: Array
    median: Array
    high: Array


class TrendBand(NamedTuple):
    """The 5%, 50% and 95% points of a population at each member's `value` of a property."""

    value: Array
    low: Array
    median: Array
    high: Array


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class Tables:
    """Whatever a result does not have is empty.

    Attributes
    ----------
    log_prior
        Of each draw, in the coordinates that were sampled.
    lower_bounds, upper_bounds
        Of the prior of each sampled parameter.
    prior_quantiles, prior_log_density
        Each marginal prior's quantiles at `LEVELS`, and its log density there where that is known.
    bands
        Each population's density, by its label.
    trends
        Each population against the property of each slope, by "<slope's name> of <label>".
    presence, present_bounds
        For each optional amplitude: the probability that its process is there, and its prior's limits if it is.
    pools, pool_ranges
        For `reweight`; see `engines/kept_pools.py`.
    fixed_prior
        The 5%, 50% and 95% points of each physical parameter under the PTA's own priors.
    """

    log_prior: Array = field(default_factory=_nothing)
    lower_bounds: Array = field(default_factory=_nothing)
    upper_bounds: Array = field(default_factory=_nothing)
    prior_quantiles: dict[str, Array] = field(default_factory=dict)
    prior_log_density: dict[str, Array] = field(default_factory=dict)
    bands: dict[str, Band] = field(default_factory=dict)
    trends: dict[str, TrendBand] = field(default_factory=dict)
    presence: dict[str, Array] = field(default_factory=dict)
    present_bounds: dict[str, Array] = field(default_factory=dict)
    pools: dict[str, Array] = field(default_factory=dict)
    pool_ranges: dict[str, Array] = field(default_factory=dict)
    fixed_prior: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def from_groups(cls, groups: Groups) -> "Tables":
        whole = {name: groups[name] for name in WHOLE_GROUPS if name in groups}
        single = {name: groups[group][row] for name, (group, row) in SINGLE_ARRAYS.items() if group in groups}
        bands = {name: Band(**rows) for name, rows in with_prefix(groups, BAND_PREFIX).items()}
        trends = {name: TrendBand(**rows) for name, rows in with_prefix(groups, TREND_PREFIX).items()}
        return cls(**whole, **single, bands=bands, trends=trends)  # type: ignore[arg-type]

    def to_groups(self) -> Groups:
        groups: Groups = {name: getattr(self, name) for name in WHOLE_GROUPS if getattr(self, name)}
        for name, (group, row) in SINGLE_ARRAYS.items():
            if len(values := getattr(self, name)):
                groups.setdefault(group, {})[row] = values
        groups |= {TREND_PREFIX + name: band._asdict() for name, band in self.trends.items()}
        return groups | {BAND_PREFIX + label: band._asdict() for label, band in self.bands.items()}

    def __or__(self, other: "Tables") -> "Tables":
        return Tables.from_groups(self.to_groups() | other.to_groups())
