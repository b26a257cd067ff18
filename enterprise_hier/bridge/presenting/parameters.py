"""Enterprise parameters that declare a hierarchy where the signals are declared."""

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar

import numpy as np
from enterprise.signals.parameter import Parameter

from ...errors import InputError, nearest
from ...populations import Distribution, NamedHyperprior, Population
from ...populations.fixed import Uniform
from ...populations.optional import OrAbsent
from ...priors.building import HierarchyBuilder
from ...priors.hierarchy import Factor, Hierarchy, Prior
from ...support.arrays import Array, open_unit
from ..reading.distributions import add_population, read_hyperprior
from ..reading.evaluation import flat_names
from .start import Marginal, marginals
from .stock_samplers import is_drawn_uniformly, refuse_stock_hypermodel

Values = Mapping[str, Any]


class JointParameter(Parameter):
    """A parameter whose prior is one term of a joint density.

    Given `params`, `get_logpdf` is that term. Without, `get_logpdf` and `sample` describe one fixed
    density, so that jumps which draw from the one and correct by the other are valid.
    """

    _size: int | None = None
    _typename = ""

    def __init__(self, name: str, marginals: Sequence[Marginal], size: int | None = None) -> None:
        self.name, self.marginals, self._size = name, list(marginals), size
        self._densities = [OrAbsent(each.safe) if each.may_be_absent else each.safe for each in marginals]
        lows, highs = zip(*(marginal.reach for marginal in marginals), strict=True)
        reach = limits = min(lows), max(highs)
        if is_drawn_uniformly(name):
            first = marginals[0]
            low, high = reach if first.safe is first.whole else first.safe.bounds
            limits, self._densities = (low, high), [Uniform(low, high)] * len(marginals)
        # enterprise_extensions reads the limits from here. It stretches an empirical distribution over
        # them only for a type that it knows, and its jumps are valid only if a chain stays inside.
        self.prior = SimpleNamespace(_defaults={"pmin": limits[0], "pmax": limits[1]})
        self.type = "uniform" if limits == reach else "joint"

    @property
    def is_flat(self) -> bool:
        """Whether the prior is uniform, and independent of every other parameter."""
        return all(isinstance(marginal.safe, Uniform) for marginal in self.marginals)

    @property
    def params(self) -> list[Any]:
        return [self]

    def get_logpdf(self, value: Any = None, **kwargs: Any) -> float:
        params = kwargs.get("params")
        if params is not None:
            with np.errstate(all="ignore"):
                term = float(self._term(params if value is None else {**params, self.name: value}))
            return term if term < np.inf else -np.inf
        return _log_product(self._densities, value)

    def get_pdf(self, value: Any = None, **kwargs: Any) -> float:
        return float(np.exp(self.get_logpdf(value, **kwargs)))

    def sample(self, **kwargs: Any) -> Any:
        # Enterprise's own parameters draw from NumPy's global state, and users seed that.
        return self._quantile(self._densities, np.random.random(len(self._densities)))  # noqa: NPY002

    def get_ppf(self, value: Any = None, **kwargs: Any) -> Any:
        """With `params` alone, as `get_hypercube_transform` calls it, every entry is taken as a quantile."""
        if value is None:
            return self._from_cube(kwargs["params"])
        return self._quantile(self._densities, np.ravel(value))

    def _term(self, params: Values) -> Any:
        return _log_product([marginal.whole for marginal in self.marginals], params[self.name])

    def _from_cube(self, cube: Values) -> Any:
        return self._quantile([marginal.whole for marginal in self.marginals], np.ravel(cube[self.name]))

    def _quantile(self, densities: Sequence[Distribution], u: Array) -> Any:
        levels = np.broadcast_to(open_unit(u), len(densities))
        return self._shaped([density.icdf(level) for density, level in zip(densities, levels, strict=True)])

    def _shaped(self, values: Any) -> Any:
        return np.array(values, dtype=float).ravel() if self._size else np.asarray(values).item()

    def __repr__(self) -> str:
        if not self.is_flat:
            refuse_stock_hypermodel(self.name)
        kind = self._typename or self.marginals[0].whole.describe()
        return f"{self.name}:{kind}[{self._size}]" if self._size else f"{self.name}:{kind}"

    # Every pulsar's parameter lists its hyperparameters, and a PTA must count each once.
    def __eq__(self, other: object) -> bool:
        return isinstance(other, JointParameter) and other.name == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __deepcopy__(self, memo: Any) -> "JointParameter":
        return self


def _log_product(densities: Sequence[Distribution], value: Any) -> float:
    entries = np.broadcast_to(np.asarray(value, dtype=float).ravel(), len(densities))
    return float(sum(density.log_prob(x) for density, x in zip(densities, entries, strict=True)))


class _Declared(JointParameter):
    """Called with its settings, such a class returns a class; that, called with a name, an instance."""

    _settings: ClassVar[Any] = None

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls._settings is not None:
            return super().__new__(cls)
        return type(cls.__name__, (cls,), cls._declare(*args, **kwargs))


class HyperParameter(_Declared):
    """`HyperParameter(prior)("name")`: a named hyperparameter, which any number of populations can share.

    `prior` is an Enterprise parameter or a frozen SciPy distribution.
    """

    @staticmethod
    def _declare(prior: Any) -> dict[str, Any]:
        distribution = read_hyperprior(prior)
        if not isinstance(distribution, Distribution):
            raise InputError(
                f"HyperParameter needs a prior, not {prior!r}. Give a fixed value to the population itself."
            )
        return {"_settings": distribution}

    def __init__(self, name: str) -> None:
        super().__init__(name, [Marginal.of(self._settings)])

    def as_hyperprior(self) -> NamedHyperprior:
        return NamedHyperprior(self.name, self._settings)


class _Hyper(HyperParameter):
    """A hyperparameter as its population lists it. Of a joint hyperprior, the first name carries the term."""

    _settings = True

    def __init__(self, name: str, prior: Hierarchy, marginal: Marginal) -> None:
        (factor,) = (factor for factor in prior.factors if name in factor.names)
        (member,) = (member for member in factor.members if name in member)
        self._own = prior.restricted(member)
        self._typename = f"HyperParameter({factor.population.describe()})"
        JointParameter.__init__(self, name, [marginal])

    def _term(self, params: Values) -> Any:
        return self._own.log_prob(gather(params, self._own.names)) if self.name == self._own.names[0] else 0.0

    def _from_cube(self, cube: Values) -> Any:
        return float(self._own.from_unit(gather(cube, self._own.names))[self._own.place[self.name]])


class _Family:
    """A population's hyperparameters, and the prior of them and one member."""

    def __init__(self, population: Population, label: tuple[str, ...]) -> None:
        builder, self.member = HierarchyBuilder(), tuple(f"member {axis}" for axis in range(population.dim))
        self.factor: Factor = add_population(builder, population, label, [self.member])
        self.prior = builder.build(self.member)
        self.definition = self.prior.describe()
        self.marginals = marginals(self.prior)
        self.hypers = [_Hyper(name, self.prior, self.marginals[name]) for name in self.prior.hyper_names]


class PopulationParameter(_Declared):
    """`PopulationParameter(population, name, size=None)`: a parameter drawn from a population.

    All parameters declared with one `name` share its hyperparameters, such as `<name>_mu`. For a
    multivariate population, `name` holds how each of its parameters' names ends, such as
    ("red_noise_log10_A", "red_noise_gamma"), and the one class is given for all of them.
    """

    population: Population
    label: tuple[str, ...]

    @staticmethod
    def _declare(population: Population, name: str | Sequence[str], size: int | None = None) -> dict[str, Any]:
        label = (name,) if isinstance(name, str) else tuple(name)
        if not isinstance(population, Population) or len(label) != population.dim:
            raise InputError("PopulationParameter needs a population, and one name for each of its dimensions.")
        return {"_settings": _Family(population, label), "population": population, "label": label, "_size": size}

    def __init__(self, name: str) -> None:
        family, axes = self._settings, [i for i, stem in enumerate(self.label) if name.endswith(stem)]
        if len(self.label) > 1 and len(axes) != 1:
            raise InputError(f"The parameter {name} must end in exactly one of its population's names, {self.label}.")
        self._axis = axes[0] if len(self.label) > 1 else 0
        prefix = name.removesuffix(self.label[self._axis])
        self._siblings = [prefix + stem for stem in self.label] if len(self.label) > 1 else [name]
        self._typename = f"{type(self.population).__name__}({', '.join(self.label)})"
        marginal = family.marginals[family.member[self._axis]]
        super().__init__(name, [marginal] * (self._size or 1), self._size)

    @property
    def params(self) -> list[Any]:
        return [self, *self._settings.hypers]

    @property
    def members(self) -> list[tuple[str, ...]]:
        entries = (flat_names(SimpleNamespace(name=sibling, size=self._size)) for sibling in self._siblings)
        return list(zip(*entries, strict=True))

    @property
    def definition(self) -> dict[str, Any]:
        return self._settings.definition

    def _term(self, params: Values) -> Any:
        if self._axis:
            return 0.0
        factor = self._settings.factor
        hyper = {slot: np.float64(params[s]) if isinstance(s, str) else s for slot, s in factor.hyper.items()}
        values = self._entries(params)
        return factor.population.log_prob(values if len(self.label) > 1 else values[:, 0], **hyper).sum()

    def _from_cube(self, cube: Values) -> Any:
        prior, entries = self._settings.prior, self._entries(cube)
        u = np.hstack([np.tile(gather(cube, prior.hyper_names), (len(entries), 1)), entries])
        return self._shaped(prior.from_unit(u)[:, len(prior.hyper_names) + self._axis])

    def _entries(self, params: Values) -> Array:
        return np.column_stack([np.asarray(params[sibling], dtype=float).ravel() for sibling in self._siblings])


class FlowParameter(_Declared):
    """`FlowParameter(decorrelated, size=None)`: a parameter whose prior is part of a decorrelated model's.

    Give the class for every parameter that the model's populations govern. The PTA then also has
    the decorrelated hyperparameters Λ̃, the first of which carries the whole joint density.
    """

    joint: Any

    @staticmethod
    def _declare(decorrelated: Any, size: int | None = None) -> dict[str, Any]:
        if not hasattr(getattr(decorrelated, "prior", None), "flow_only"):
            raise InputError("FlowParameter needs a model that `decorrelate` returned.")
        joint = decorrelated.prior.flow_only()
        by_name = marginals(joint)
        tildes = [_Tilde(name, joint, by_name[name]) for name in joint.tilde_names]
        return {"_settings": (by_name, tildes), "joint": joint, "_size": size}

    def __init__(self, name: str) -> None:
        by_name = self._settings[0]
        entries = flat_names(SimpleNamespace(name=name, size=self._size))
        for entry in entries:
            if entry not in by_name:
                raise InputError(
                    f"The flows were not trained for {entry}, but for {nearest(entry, by_name)} and others."
                )
        self._typename = "FlowParameter"
        super().__init__(name, [by_name[entry] for entry in entries], self._size)

    @property
    def params(self) -> list[Any]:
        return [self, *self._settings[1]]

    def _term(self, params: Values) -> Any:
        return 0.0

    def _from_cube(self, cube: Values) -> Any:
        return self._shaped(_through_flow(self.joint, cube, flat_names(self)))


class _Tilde(JointParameter):
    _typename = "FlowParameter"

    def __init__(self, name: str, joint: Prior, marginal: Marginal) -> None:
        self._joint = joint
        super().__init__(name, [marginal])

    def _term(self, params: Values) -> Any:
        return self._joint.log_prob(gather(params, self._joint.names)) if self.name == self._joint.names[0] else 0.0

    def _from_cube(self, cube: Values) -> Any:
        return self._shaped(_through_flow(self._joint, cube, [self.name]))


def _through_flow(joint: Prior, cube: Values, names: Sequence[str]) -> list[float]:
    x = joint.exact_from_unit(gather(cube, joint.names)[None])[0]
    return [x[joint.names.index(name)] for name in names]


def gather(params: Values, names: Sequence[str]) -> Array:
    """The values of `names`, which may be entries of vectors, from Enterprise's dictionary."""

    def value(name: str) -> Any:
        if name in params:
            return np.ravel(params[name])[0]
        vector, _, index = name.rpartition("_")
        if vector not in params or not index.isdigit():
            raise InputError(f"The joint prior needs {name}, which is not among the PTA's parameters.")
        return np.ravel(params[vector])[int(index)]

    return np.array([value(name) for name in names], dtype=float)
