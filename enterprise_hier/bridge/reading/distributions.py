"""Reads the prior of an Enterprise parameter, or a hyperprior in any accepted form."""

import inspect
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from enterprise.signals.parameter import ConstantParameter, Parameter
from scipy import stats

from ...errors import InputError
from ...populations import Distribution, NamedHyperprior, NormalPopulation, Population, UniformPopulation
from ...populations.fixed import LinearExp, MultivariateNormal, Normal, SciPy, Uniform
from ...populations.tabulated import Tabulated
from ...populations.trend import Trend, Trended, slope_names
from ...priors.building import HierarchyBuilder
from ...priors.hierarchy import Factor
from ...support.arrays import Array
from .evaluation import flat_names
from .white import stock_name


def read_hyperprior(given: Any) -> float | Distribution | NamedHyperprior:
    """A hyperprior as the core takes it."""
    if isinstance(given, Distribution | NamedHyperprior):
        return given
    if isinstance(given, numbers.Real) and not isinstance(given, bool) and np.isfinite(float(given)):
        return float(given)
    if isinstance(getattr(given, "dist", None), stats.rv_continuous):
        return SciPy(given)
    instance: Any = given
    if inspect.isclass(given) and issubclass(given, Parameter | ConstantParameter):
        instance = instance("hyperprior")
    if isinstance(instance, ConstantParameter):
        return read_hyperprior(instance.value)
    if hasattr(instance, "as_hyperprior"):
        named = instance.as_hyperprior()
        return named if instance is given else named.distribution
    if isinstance(instance, Parameter) and (instance.size or 1) == 1 and len(instance.params) == 1:
        return fixed_priors(instance)[0]
    raise InputError(
        f"{given!r} is not a hyperprior. Give a scalar Enterprise parameter with a fixed prior, "
        "a frozen continuous SciPy distribution, or a finite number."
    )


def add_population(
    builder: HierarchyBuilder,
    population: Population,
    label: tuple[str, ...],
    members: Sequence[tuple[str, ...]],
    owners: Mapping[str, str | None] | None = None,
) -> Factor:
    """Put `members` under a population, with hyperparameters named after `label`. A `Trend` needs their `owners`."""
    hyper: dict[str, str | float] = {}
    for slot, name, given in _hyperpriors(population, label):
        try:
            prior = read_hyperprior(given)
        except InputError as error:
            raise InputError(f"In the hyperprior of {name}: {error}") from None
        if isinstance(prior, float):
            hyper[slot] = prior
            continue
        named = prior if isinstance(prior, NamedHyperprior) else NamedHyperprior(name, prior)
        builder.add_root(named.name, named.distribution, shareable=named is prior)
        hyper[slot] = named.name
    factor = Factor(_with_trends(population, label, members, owners), tuple(members), hyper, label)
    builder.add_factor(factor)
    return factor


def _hyperpriors(population: Population, label: tuple[str, ...]) -> Iterator[tuple[str, str, Any]]:
    """Each hyperparameter's slot, name and hyperprior. A `Trend` has an intercept and slopes."""
    priors = population.hyperpriors()
    for slot, given in priors.items():
        name = population.hyper_name(slot, label)
        if not isinstance(given, Trend):
            yield slot, name, given
            continue
        slots, names = (slope_names(stem, len(given.slopes)) for stem in (slot, name))
        if taken := priors.keys() & slots:
            raise InputError(f"{type(population).__name__} has a `{min(taken)}` of its own, so {name} takes no Trend.")
        yield slot, name, given.intercept
        yield from zip(slots, names, given.slopes, strict=True)


def _with_trends(
    population: Population,
    label: tuple[str, ...],
    members: Sequence[tuple[str, ...]],
    owners: Mapping[str, str | None] | None,
) -> Population:
    """The population without its hyperpriors, and with its members' values for any `Trend` among those."""
    trends = {slot: given for slot, given in population.hyperpriors().items() if isinstance(given, Trend)}
    if not trends:
        return population.without_hyperpriors()
    try:
        if owners is None:
            raise InputError("a Trend goes under a pattern, as in Model(pta, {pattern: ...}), and not in a Parameter.")
        if common := [member[0] for member in members if owners[member[0]] is None]:
            raise InputError(f"a Trend needs each parameter's pulsar, and {common[0]} is no single pulsar's.")
        pulsars = tuple(str(owners[member[0]]) for member in members)
        properties = {slot: trend.of(pulsars) for slot, trend in trends.items()}
    except InputError as error:
        raise InputError(f"In the population of {', '.join(label)}: {error}") from None
    return Trended(population.without_hyperpriors(), pulsars, properties)


class PriorReader:
    """Adds stock Enterprise parameters, and the hyperparameters nested in them, to a hierarchy."""

    def __init__(self, builder: HierarchyBuilder) -> None:
        self._builder = builder
        self._added: set[str] = set()
        self._known: dict[type, list[Distribution]] = {}

    def fixed(self, parameter: Any) -> list[Distribution]:
        """`fixed_priors`, worked out once for all the pulsars that use one parameter class."""
        if any(isinstance(p, ConstantParameter) for p in _density(parameter)._params.values()):
            return fixed_priors(parameter)
        if type(parameter) not in self._known:
            self._known[type(parameter)] = fixed_priors(parameter)
        return self._known[type(parameter)]

    def add(self, parameter: Any, skip: Any = ()) -> None:
        """Add the entries of `parameter` that are not in `skip`."""
        names = flat_names(parameter)
        if parameter.name in self._added or all(name in skip for name in names):
            return
        self._added.add(parameter.name)
        if hasattr(parameter, "as_hyperprior"):
            self._builder.add_root(parameter.name, parameter.as_hyperprior().distribution, shareable=True)
        elif len(parameter.params) > 1:
            self._add_nested(parameter, skip)
        elif stock_name(_density(parameter)) == "NormalPrior" and np.ndim(_settings(parameter)["sigma"]) == 2:
            if any(name in skip for name in names):
                raise InputError(f"{parameter.name} has a joint prior, so a population must take all of it or none.")
            given = _settings(parameter)
            joint = MultivariateNormal(np.broadcast_to(given["mu"], len(names)), np.linalg.cholesky(given["sigma"]))
            self._builder.add_factor(Factor(joint, (tuple(names),)))
        else:
            for name, distribution in zip(names, self.fixed(parameter), strict=True):
                if name not in skip:
                    self._builder.add_root(name, distribution, shareable=True)

    def _add_nested(self, parameter: Any, skip: Any) -> None:
        kind, given = stock_name(_density(parameter)), _settings(parameter)
        limits = [given.get("pmin", -np.inf), given.get("pmax", np.inf)]
        population: Population
        if kind == "UniformPrior":
            population, slots = UniformPopulation(None, None), {"lower": limits[0], "upper": limits[1]}
        elif kind in ("NormalPrior", "TruncNormalPrior") and all(isinstance(v, numbers.Real) for v in limits):
            population, slots = (
                NormalPopulation(None, None, (limits[0], limits[1])),
                {k: given[k] for k in ("mu", "sigma")},
            )
        else:
            raise InputError(
                f"The prior of {parameter.name} has hyperparameters in a form that is not understood. Nested Normal, "
                "TruncNormal (with fixed limits) and Uniform are; write any other as a Population."
            )
        for source in slots.values():
            if isinstance(source, Parameter):
                self.add(source, skip)
        names = flat_names(parameter)
        entries = {
            slot: np.broadcast_to(
                flat_names(source) if isinstance(source, Parameter) else np.asarray(source, float), len(names)
            )
            for slot, source in slots.items()
        }
        for i, name in enumerate(names):
            if name not in skip:
                self._builder.add_factor(Factor(population, ((name,),), {k: v[i].item() for k, v in entries.items()}))


def fixed_priors(parameter: Any) -> list[Distribution]:
    """The prior of each entry of a parameter that has no hyperparameters."""
    size, kind = parameter.size or 1, stock_name(_density(parameter))
    makers: dict[str | None, Any] = {
        "UniformPrior": lambda pmin, pmax: Uniform(pmin, pmax),
        "LinearExpPrior": lambda pmin, pmax: LinearExp(pmin, pmax),
        "NormalPrior": lambda mu, sigma: Normal(mu, sigma),
        "TruncNormalPrior": lambda mu, sigma, pmin, pmax: Normal(mu, sigma, (pmin, pmax)),
        "InvGammaPrior": lambda alpha, gamma: SciPy(stats.invgamma(alpha, scale=gamma)),
    }
    try:
        if kind not in makers:
            return _tabulated(parameter)
        given = {key: np.broadcast_to(v, size) for key, v in _settings(parameter).items() if key != "norm"}
        return [makers[kind](**{key: float(values[i]) for key, values in given.items()}) for i in range(size)]
    except InputError as error:
        raise InputError(f"In the prior of {parameter.name}: {error}") from None


def is_flat(parameter: Any) -> bool:
    """Whether a parameter's prior is a plain uniform one, which a population may replace unasked."""
    return hasattr(parameter, "prior") and stock_name(parameter.prior) == "UniformPrior" and len(parameter.params) == 1


def _density(parameter: Any) -> Any:
    return parameter.prior if hasattr(parameter, "prior") else parameter.logprior


def _settings(parameter: Any) -> dict[str, Any]:
    density = _density(parameter)
    given = density._defaults | density._params
    return {key: value.value if isinstance(value, ConstantParameter) else value for key, value in given.items()}


def _tabulated(parameter: Any) -> list[Distribution]:
    """The prior of any other class, from its density alone."""
    seeds = _typical_values(parameter)

    def log_density(point: Array) -> float:
        with np.errstate(all="ignore"):
            try:
                return np.asarray(
                    parameter.get_logpdf(point.copy() if len(point) > 1 else point[0]), dtype=float
                ).item()
            except (ValueError, ArithmeticError):  # What `math` raises far outside a density's support.
                return -np.inf

    levels = np.array([log_density(seed) for seed in seeds])
    anchor = seeds[np.argmax(np.nan_to_num(levels, nan=-np.inf))]

    def along(axis: int, values: Array) -> Array:
        points = np.tile(anchor, (len(values), 1))
        points[:, axis] = values
        return np.array([log_density(point) for point in points])

    def has_shape_of_first(axis: int) -> bool:
        probes = seeds[:: len(seeds) // 64, 0]
        with np.errstate(invalid="ignore"):
            own = along(axis, probes) - along(axis, anchor[:1])
            return np.allclose(own, along(0, probes) - log_density(anchor), atol=1e-9)

    tables: list[Distribution] = []
    for axis in range(len(anchor)):
        reuse = axis > 0 and has_shape_of_first(axis)
        tables.append(tables[0] if reuse else Tabulated.of(partial(along, axis), seeds[:, axis]))
    _require_product(log_density, tables)
    return tables


def _require_product(log_density: Callable[[Array], float], tables: Sequence[Distribution]) -> None:
    """ln p(x) - Σ ln p_i(x_i) must be one constant, for the tables p_i to be the whole prior."""
    quantiles = np.random.default_rng(0).uniform(0.02, 0.98, (len(tables), 16))
    trial = np.array([table.icdf(u) for table, u in zip(tables, quantiles, strict=True)])
    joint = np.array([log_density(point) for point in trial.T])
    product = sum(table.log_prob(x) for table, x in zip(tables, trial, strict=True))
    if not (np.isfinite(joint).all() and np.ptp(joint - product) < 1e-4 * len(tables)):
        raise InputError("its entries are not independent; write a joint prior as a multivariate Population")


def _typical_values(parameter: Any) -> Array:
    """Values, shape (n, size), among which some have a positive density."""
    size = parameter.size or 1
    if getattr(parameter, "_sampler", None) is not None:
        with _seeded_global_state():
            return np.array([parameter.sample() for _ in range(512)], dtype=float).reshape(-1, size)
    if parameter.ppf is not None:
        values = [parameter.get_ppf(np.full(size, u) if size > 1 else u) for u in np.linspace(1e-3, 1 - 1e-3, 512)]
        return np.array(values, dtype=float).reshape(-1, size)
    decades = np.logspace(-30, 12, 421)
    return np.tile(np.concatenate([-decades, np.linspace(-50, 50, 4001), decades])[:, None], size)


@contextmanager
def _seeded_global_state() -> Iterator[None]:
    """Enterprise's samplers draw from NumPy's global state, which belongs to the user."""
    state = np.random.get_state()  # noqa: NPY002
    np.random.seed(0)  # noqa: NPY002
    try:
        yield
    finally:
        np.random.set_state(state)  # noqa: NPY002
