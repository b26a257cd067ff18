"""Builds a model's prior from a PTA's parameters and the populations that the user gave."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ...errors import InputError
from ...populations import Population
from ...priors.building import HierarchyBuilder
from ...priors.hierarchy import Prior
from ...priors.selection import Select, assign
from ..presenting.parameters import FlowParameter, PopulationParameter
from .distributions import PriorReader, add_population, is_flat
from .evaluation import flat_names
from .source import Source


def read_prior(source: Source, populations: Mapping[Any, Population]) -> tuple[Prior, dict[str, str]]:
    """The prior, and the Enterprise prior that each governed parameter no longer has."""
    builder = HierarchyBuilder()
    parameter_of = {name: p for p in source.parameters.values() for name in flat_names(p)}
    replaced: dict[str, str] = {}
    for select, population, members in assign(populations, source.owners, source.pulsars):
        replaced |= {name: _replaced_prior(name, parameter_of[name], select) for member in members for name in member}
        add_population(builder, population, select.label, members, source.owners)

    parameters = [parameter for _, parameter in sorted(source.parameters.items())]
    reader = PriorReader(builder)
    for parameter in parameters:
        if not isinstance(parameter, PopulationParameter | FlowParameter):
            reader.add(parameter, skip=replaced)
    declared = [parameter for parameter in parameters if isinstance(parameter, PopulationParameter)]
    _add_declared(builder, declared, parameter_of, replaced)

    flows = {p.joint.fingerprint: p.joint for p in parameters if isinstance(p, FlowParameter)}
    if not flows:
        return builder.build(source.names), replaced
    if len(flows) > 1:
        raise InputError("The PTA's FlowParameters come from different flows; decorrelate them together.")
    (flow,) = flows.values()
    carried = {name for name, parameter in parameter_of.items() if isinstance(parameter, FlowParameter)}
    return flow.extended(builder, carried, source.names), replaced


def _replaced_prior(name: str, parameter: Any, select: Select) -> str:
    """The Enterprise prior of `name` in words, if the population under `select` may take its place."""
    prior = repr(parameter).removeprefix(f"{parameter.name}:")
    if isinstance(parameter, FlowParameter):
        raise InputError(f"{name} is part of a flow's joint prior, so a population cannot take it over.")
    if not (select.replace or is_flat(parameter)):
        raise InputError(
            f"The population under {select.pattern!r} would replace the prior of {name}, {prior}, "
            f"which is not a uniform dummy. If you mean that, use Select({select.pattern!r}, replace=True)."
        )
    return prior


def _add_declared(
    builder: HierarchyBuilder,
    declared: Sequence[PopulationParameter],
    parameter_of: Mapping[str, Any],
    replaced: Collection[str],
) -> None:
    """Add one population for each name that the `PopulationParameter`s were declared with."""
    by_label: dict[tuple[str, ...], list[PopulationParameter]] = {}
    for parameter in declared:
        by_label.setdefault(parameter.label, []).append(parameter)
    for label, parameters in by_label.items():
        first = parameters[0]
        for other in parameters:
            if other.definition != first.definition:
                raise InputError(f"{first.name} and {other.name} give one name to two different populations.")
        listed = dict.fromkeys(member for parameter in parameters for member in parameter.members)
        members = [member for member in listed if member[0] not in replaced]
        for name in (name for member in members for name in member):
            if getattr(parameter_of.get(name), "label", None) != label or name in replaced:
                raise InputError(f"The population {label} also needs {name} to be one of its PopulationParameters.")
        if members:
            add_population(builder, first.population, label, members)
