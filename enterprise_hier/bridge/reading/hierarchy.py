"""Builds a model's prior from a PTA's parameters and the populations that the user gave."""

from collections.abc import Mapping
from typing import Any

from ...errors import InputError
from ...populations import Population
from ...priors.building import HierarchyBuilder
from ...priors.hierarchy import Prior
from ...priors.selection import assign
from ..presenting.parameters import FlowParameter, PopulationParameter
from .distributions import PriorReader, add_population, is_flat
from .evaluation import flat_names
from .source import Source


def read_prior(source: Source, populations: Mapping[Any, Population]) -> tuple[Prior, dict[str, str]]:
    """The prior, and the Enterprise prior that each governed parameter no longer has."""
    builder = HierarchyBuilder()
    parameter_of = {name: p for p in source.parameters.values() for name in flat_names(p)}
    replaced = {}
    for select, population, members in assign(populations, source.owners, source.pulsars):
        for name in (name for member in members for name in member):
            parameter = parameter_of[name]
            replaced[name] = repr(parameter).removeprefix(f"{parameter.name}:")
            if isinstance(parameter, FlowParameter):
                raise InputError(f"{name} is part of a flow's joint prior, so a population cannot take it over.")
            if not (select.replace or is_flat(parameter)):
                raise InputError(
                    f"The population under {select.pattern!r} would replace the prior of {name}, {replaced[name]}, "
                    f"which is not a uniform dummy. If you mean that, use Select({select.pattern!r}, replace=True)."
                )
        add_population(builder, population, select.label, members)

    declared: dict[tuple[str, ...], tuple[Any, list[tuple[str, ...]]]] = {}
    flows = {}
    reader = PriorReader(builder)
    for _, parameter in sorted(source.parameters.items()):
        if isinstance(parameter, PopulationParameter):
            first, members = declared.setdefault(parameter.label, (parameter, []))
            if parameter.definition != first.definition:
                raise InputError(f"{first.name} and {parameter.name} give one name to two different populations.")
            members += [member for member in parameter.members if member[0] not in replaced and member not in members]
        elif isinstance(parameter, FlowParameter):
            flows[parameter.joint.fingerprint] = parameter.joint
        else:
            reader.add(parameter, skip=replaced)
    for label, (first, members) in declared.items():
        for name in (name for member in members for name in member):
            if getattr(parameter_of.get(name), "label", None) != label or name in replaced:
                raise InputError(f"The population {label} also needs {name} to be one of its PopulationParameters.")
        if members:
            add_population(builder, first.population, label, members)
    if not flows:
        return builder.build(source.names), replaced
    if len(flows) > 1:
        raise InputError("The PTA's FlowParameters come from different flows; decorrelate them together.")
    (flow,) = flows.values()
    carried = {name for name, parameter in parameter_of.items() if isinstance(parameter, FlowParameter)}
    return flow.extended(builder, carried, source.names), replaced
