"""Checks that a user's population is one normalised distribution, whichever of its methods is asked.

Samplers draw with `icdf`, weigh with `log_prob` or `log_table`, and move with `cdf`. If these
disagree, the posterior is wrong and nothing else would show it.
"""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, ndtr

from ..errors import InputError
from ..support.arrays import Array, log_sum_exp
from .base import Composite, Population
from .trend import Trended

# An error in the normalisation enters ln Z once for each pulsar.
MASS_TOLERANCE = 1e-3
LEVEL_TOLERANCE = 2e-3
# The quantiles at which methods are compared: BINS groups of 32, off any round weight, and one in each tail.
BINS = 8
LEVELS = np.concatenate([[1e-5], (np.arange(32 * BINS) + 0.4871) / (32 * BINS), [1 - 1e-5]])
# Points closer than this, relative to their size, are not told apart by a numerical `icdf`.
RESOLUTION = 1e-9
KERNELS, KERNEL_DRAWS, KERNEL_TAIL = 96, 2048, 3.0


def check_population(population: Population, hyper: Mapping[str, Any], ranges: Mapping[str, Array]) -> None:
    """Refuse a population that is not a distribution for each row of `hyper`: numbers, or arrays (rows, 1)."""
    if population.is_stock:
        if isinstance(population, Trended):
            _check_trended(population, hyper, ranges)
        if isinstance(population, Composite):
            for (part, own), (_, limits) in zip(population.split(hyper), population.split(ranges), strict=True):
                check_population(part, own, limits)
        return
    name = type(population).__name__
    for method in ("log_prob", "cdf" if population.dim == 1 else "icdf"):
        if getattr(type(population), method, None) in (None, Population.icdf):
            raise InputError(f"{name} needs a method `{method}` that goes with its density.")
    try:
        with np.errstate(all="ignore"):
            trial = _Trial(population, hyper, population.support(ranges))
            if population.dim == 1:
                _check_univariate(trial)
            else:
                _check_multivariate(trial)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{name} fails on values of shape (rows, members{', dim' * (population.dim > 1)}) and hyperparameters "
            f"of shape (rows, 1), with {type(error).__name__}: {error}. If a field holds a value for each member, "
            "it needs as many as the population's pattern matches; a PopulationParameter cannot take one."
        ) from error


def _check_trended(trended: Trended, hyper: Mapping[str, Any], ranges: Mapping[str, Array]) -> None:
    """The inner population, at the pulsars with the most extreme values; and with all pulsars at once."""
    values = np.hstack(list(trended.properties.values()))
    for member in sorted({*values.argmin(axis=0), *values.argmax(axis=0)}):
        own = {slot: np.reshape(v, (-1, 1)) for slot, v in trended.for_members([member]).at_members(hyper).items()}
        check_population(trended.population, own, trended.reach(ranges))
    rows, count = max(map(np.size, hyper.values())), len(values)
    u = np.full((rows, count) if trended.dim == 1 else (rows, count, trended.dim), 0.3)
    singles = [trended.for_members([i]) for i in range(count)]
    with np.errstate(all="ignore"), contextlib.suppress(ValueError, TypeError, IndexError):
        x = trended.icdf(u, **hyper)
        alone = [(one.icdf(u[:, [i]], **hyper), one.log_prob(x[:, [i]], **hyper)) for i, one in enumerate(singles)]
        together = x, trended.log_prob(x, **hyper)
        if all(np.allclose(np.hstack(a), b) for a, b in zip(zip(*alone, strict=True), together, strict=True)):
            return
    raise InputError(
        f"Under a Trend, {type(trended.population).__name__}'s methods get hyperparameters of shape (..., members), "
        "and must treat each member's entry on its own. They do not."
    )


@dataclass(frozen=True)
class _Trial:
    """A population under several values of its hyperparameters, one for each row."""

    population: Population
    hyper: Mapping[str, Any]
    support: Array

    @property
    def rows(self) -> int:
        return max(map(np.size, self.hyper.values()), default=1)

    def call(self, method: str, values: Array) -> Array:
        found = np.asarray(getattr(self.population, method)(values, **self.hyper), dtype=float)
        expected = values.shape[:2] if method == "log_prob" else values.shape
        if found.shape != expected:
            raise ValueError(f"`{method}` returned shape {found.shape} in place of {expected}")
        return found

    def density(self, x: Array) -> Array:
        return np.nan_to_num(np.exp(self.call("log_prob", x)), nan=0.0)

    def require(self, holds: np.ndarray, fault: str, *values: Any) -> None:
        """Refuse unless `holds` (rows, cases) is all true. `fault` is filled with `values` at the first failure."""
        if holds.all():
            return
        row, case = np.argwhere(~holds)[0]
        numbers = [f"{np.broadcast_to(value, holds.shape)[row, case]:.5g}" for value in values]
        at = [f"{slot} = {np.broadcast_to(v, (self.rows, 1))[row, 0]:.5g}" for slot, v in self.hyper.items()]
        where = f"With {', '.join(at)}, its" if at else "Its"
        name = type(self.population).__name__
        raise InputError(f"{name} is not one normalised distribution. {where} {fault.format(*numbers)}")


def _check_univariate(trial: _Trial) -> None:
    u = np.tile(LEVELS, (trial.rows, 1))
    x = trial.call("icdf", u)
    _check_draws(trial, x[..., None])
    slack = RESOLUTION * (np.abs(x) + 1e-3)
    below, above = (trial.call("cdf", np.clip(x + step, *trial.support[0])) for step in (-slack, slack))
    trial.require(
        ~(below > u + LEVEL_TOLERANCE) & ~(above < u - LEVEL_TOLERANCE) & ~(np.isnan(below) & np.isnan(above)),
        "quantile {} is {}, where `cdf` gives {}. `cdf` must rise from 0 to 1, and `icdf` must invert it.",
        *(u, x, trial.call("cdf", x)),
    )
    _check_slope(trial, x, slack)
    _check_tails(trial, x)
    _check_table(trial, x[0, 1:-1])


def _check_draws(trial: _Trial, x: Array) -> None:
    """`x` (rows, draws, dim) must lie in the support."""
    for axis, (low, high) in enumerate(trial.support):
        values = x[..., axis]
        trial.require(
            np.isfinite(values) & (values >= low) & (values <= high),
            "`icdf` gives {}, outside its limits [{}, {}]. Truncate it to its `bounds`, or widen them.",
            *(values, low, high),
        )


def _check_slope(trial: _Trial, x: Array, slack: Array) -> None:
    """The mass between two quantiles, ∫ p dx = ∫ p / F' du, must be the difference of their levels.

    Integrating over the level u serves any scale, tail or gap, and a step in p spoils at most one point.
    """
    gaps = np.diff(x, axis=1)
    spacing = np.minimum(gaps[:, :-1], gaps[:, 1:])
    inner, resolved = x[:, 1:-1], spacing > slack[:, 1:-1]
    left, right = inner - 1e-3 * spacing, inner + 1e-3 * spacing
    slope = (trial.call("cdf", right) - trial.call("cdf", left)) / (right - left)
    ratio = np.where(resolved, trial.density(inner) / slope, 1.0).reshape(trial.rows, BINS, -1)
    # A `cdf` that interpolates a table is right on average, and its slope scatters from point to point.
    scatter = np.sqrt(np.mean(np.diff(ratio, axis=-1) ** 2, axis=-1) / (2 * ratio.shape[-1]))
    mean, edges = ratio.mean(axis=-1), inner.reshape(ratio.shape)
    trial.require(
        np.abs(mean - 1) < MASS_TOLERANCE + 5 * scatter,
        "`log_prob` integrates to {} in all, and between {} and {} holds {} times the probability that `cdf` "
        "gives. Normalise `log_prob`, and define the `cdf` that goes with it.",
        *(mean.mean(axis=1, keepdims=True), edges[..., 0], edges[..., -1], mean),
    )


def _check_tails(trial: _Trial, x: Array) -> None:
    """Beyond the outermost quantiles, a lower bound on the density's integral must be negligible."""
    steps = (x[:, -2:-1] - x[:, 1:2]) * np.append(0, 2.0 ** np.arange(-12, 12, 0.25))
    for side, ladder in (("below", x[:, :1] - steps), ("above", x[:, -1:] + steps)):
        density = trial.density(ladder)
        pieces = np.minimum(density[:, :-1], density[:, 1:]) * np.diff(steps, axis=1)
        mass = pieces.sum(axis=1, keepdims=True)
        trial.require(
            mass < MASS_TOLERANCE,
            f"`log_prob` has a mass of at least {{}} {side} {{}}, where it is never drawn. "
            "It must be -inf outside its limits, and normalised inside them.",
            *(mass, ladder[:, :1]),
        )


def _check_table(trial: _Trial, x: Array) -> None:
    """`log_table` must be `log_prob`, for values `x` (draws) or (draws, dim) under every row."""
    table = trial.population.log_table(x, **trial.hyper)
    table = table[0] @ table[1].T if isinstance(table, tuple) else table
    exact = trial.call("log_prob", np.broadcast_to(x, (trial.rows, *x.shape)))
    # An exponential family's factors lose digits far from the peak, where nothing rests on them.
    matters = np.isfinite(exact) & (exact > np.max(exact[0]) - 50)
    trial.require(
        ~matters | (np.abs(table - exact) < MASS_TOLERANCE),
        "`log_table` gives {} where `log_prob` gives {}.",
        *(table, exact),
    )


def _check_multivariate(trial: _Trial) -> None:
    rng, dim = np.random.default_rng(0), trial.population.dim
    u = np.tile(ndtr(rng.standard_normal((KERNEL_DRAWS // 2, dim)).clip(-3.5, 3.5)), (trial.rows, 1, 1))
    x = trial.call("icdf", u)
    _check_draws(trial, x)
    ratio = _density_times_volume(trial, u[:, :KERNELS], x[:, :KERNELS])
    low, median = np.quantile(ratio, [0.1, 0.5], axis=1, keepdims=True)
    fault = "`log_prob` gives {} times the density of `icdf`'s draws. Normalise it, and give the `icdf` that fits."
    # An `icdf` that interpolates a table is right on average, and its volumes scatter by a few percent.
    too_thin = (low < 0.95) | (median < 1 - 2 * MASS_TOLERANCE - (median - low) / 2)
    trial.require(~too_thin, fault, low)
    # A map that is many to one, such as a mixture's, has a ratio above 1 that varies from point to point.
    constant = np.abs(low / median - 1) < 1e-4
    is_whole = np.abs(median - np.round(median)) < 2 * MASS_TOLERANCE
    trial.require(~constant | is_whole, fault, median)
    _check_masses(trial, x, rng)
    _check_table(trial, x[0, :KERNELS])


def _density_times_volume(trial: _Trial, u: Array, x: Array) -> Array:
    """p(x) |det ∂x/∂u|, shape (rows, draws): 1 where `icdf` is one to one, and more where it is many to one."""
    step = 1e-4
    columns = [trial.call("icdf", u + move) - trial.call("icdf", u - move) for move in step * np.eye(u.shape[-1])]
    jacobian = np.stack(columns, axis=-1) / (2 * step)
    return trial.density(x) * np.abs(np.linalg.det(jacobian))


def _check_masses(trial: _Trial, x: Array, rng: np.random.Generator) -> None:
    """Integrate the density by importance sampling from kernels about the draws `x` (rows, draws, dim)."""
    points, log_proposal = (np.array(each) for each in zip(*(_kernel_draws(row, rng) for row in x), strict=True))
    weights = trial.density(points) * np.exp(-log_proposal)
    root_count = np.sqrt(weights.shape[1])
    mass, error = weights.mean(axis=1, keepdims=True), weights.std(axis=1, keepdims=True) / root_count
    # A density that the kernels fit badly is underestimated, so only an excess is sure.
    trial.require(
        mass < 1.01 + 5 * error,
        "`log_prob` integrates to {} ± {}. It must be -inf outside its limits, and normalised inside them.",
        *(mass, error),
    )


def _kernel_draws(x: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Draws from Student kernels on some of `x` (draws, dim), each as wide as its neighbours are far; their ln q."""
    dim, centre = x.shape[1], np.median(x, axis=0)
    scale = np.median(np.abs(x - centre), axis=0)
    centres = (x[:KERNELS] - centre) / scale
    widths = np.sort(np.linalg.norm(centres[:, None] - centres, axis=-1), axis=1)[:, 4]
    picked = rng.integers(KERNELS, size=KERNEL_DRAWS)
    stretch = widths[picked] * np.sqrt(KERNEL_TAIL / rng.chisquare(KERNEL_TAIL, KERNEL_DRAWS))
    z = centres[picked] + stretch[:, None] * rng.standard_normal((KERNEL_DRAWS, dim))
    squares = (((z[:, None] - centres) / widths[:, None]) ** 2).sum(axis=-1)
    power = (KERNEL_TAIL + dim) / 2
    log_norm = gammaln(power) - gammaln(KERNEL_TAIL / 2) - dim / 2 * np.log(KERNEL_TAIL * np.pi)
    log_kernels = log_norm - dim * np.log(widths) - power * np.log1p(squares / KERNEL_TAIL)
    return centre + scale * z, log_sum_exp(log_kernels) - np.log(KERNELS) - np.log(scale).sum()
