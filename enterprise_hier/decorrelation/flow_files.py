"""Trained flows on disk: plain arrays in an .npz file, with no pickle."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..priors.hierarchy import Hierarchy
from ..support.arrays import Array, digest, with_prefix
from ..support.files import PathLike, replacing
from .flows.flow import Flow
from .flows.recipe import Recipe
from .prior import DecorrelatedPrior, Flows
from .projections import KINDS, FlowProjection, load_projection

FORMAT_VERSION = 2


def write_flows(flows: Flows, block: Hierarchy, path: PathLike) -> None:
    """Write flows that were trained for `block`, the hyperparameters and their members."""
    parts: dict[str, Any] = {
        "projection": flows.projection,
        "push_forward": flows.push_forward,
        "pull_backward": flows.pull_backward,
    }
    arrays = {f"{part}.{name}": value for part, owner in parts.items() for name, value in owner.to_arrays().items()}
    header = {
        "format_version": FORMAT_VERSION,
        "trained_for": _trained_for(block, FORMAT_VERSION),
        "projection": flows.kind,
        "recipe": vars(flows.pull_backward.recipe),
        "projection_recipe": vars(flows.projection.flow.recipe) if isinstance(flows.projection, FlowProjection) else {},
    }
    header["checksum"] = digest(_as_json(header), arrays)
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=_as_json(header), **arrays)


def read_flows(path: PathLike, block: Hierarchy) -> Flows:
    """The flows in a file, which must be whole, and have been trained for `block`."""
    contents = io.BytesIO(Path(path).read_bytes())
    try:
        header, arrays = _contents(contents)
        version = header["format_version"]
        if version > FORMAT_VERSION:
            raise _Unfit(f"{path} has format version {version}; upgrade enterprise_hier to read it.")
        checksum = header.pop("checksum", None)
        if (version, checksum) != (1, None) and checksum != digest(_as_json(header), arrays):
            raise ValueError("its checksum differs")
        if header["trained_for"] != _trained_for(block, version):
            raise _Unfit(
                f"The flows in {path} were trained for other pulsars, populations or hyperpriors than this model's."
            )
        flows = _assembled(header, arrays)
        _try_out(flows, block)
    except _Unfit as reason:
        raise InputError(str(reason)) from None
    except Exception as error:  # On damaged bytes, zipfile, NumPy and torch raise a dozen kinds between them.
        raise InputError(
            f"{path} is not a file of enterprise_hier flows, or it is damaged ({error!r:.200})."
        ) from error
    return flows


class _Unfit(Exception):
    """Why a file that is whole cannot be used."""


def _trained_for(block: Hierarchy, version: int) -> str:
    """A hash of the populations, their members and hyperpriors, and nothing else."""
    # Version 1 knew a population by its description alone.
    factors = [
        digest(sorted(factor.members), factor.population.describe() if version == 1 else factor.identity, factor.hyper)
        for factor in block.factors
    ]
    return digest(block.names, sorted(factors))


def _as_json(header: Mapping[str, Any]) -> str:
    return json.dumps(header, default=lambda value: value.item())


def _contents(contents: io.BytesIO) -> tuple[dict[str, Any], dict[str, Array]]:
    # NumPy stops reading an entry where its own header says, and so may never reach the zip's checksum.
    with zipfile.ZipFile(contents) as archive:
        if (damaged := archive.testzip()) is not None:
            raise ValueError(f"{damaged} fails its checksum")
    contents.seek(0)
    with np.load(contents, allow_pickle=False) as stored:
        arrays = dict(stored)
    return json.loads(arrays.pop("header").item()), arrays


def _assembled(header: Mapping[str, Any], arrays: Mapping[str, Array]) -> Flows:
    kind, recipe = KINDS[KINDS.index(header["projection"])], Recipe(**header["recipe"])
    projection = load_projection(kind, Recipe(**header["projection_recipe"]), with_prefix(arrays, "projection."))
    push_forward = Flow.from_arrays(recipe, with_prefix(arrays, "push_forward."))
    pull_backward = Flow.from_arrays(recipe, with_prefix(arrays, "pull_backward."))
    return Flows(kind, projection, push_forward, pull_backward)


def _try_out(flows: Flows, block: Hierarchy) -> None:
    """Arrays of the wrong shape, or with no numbers in them, must fail here and not in a sampler."""
    prior = DecorrelatedPrior(block, flows, exact=True)
    middle = np.full((1, len(block.names)), 0.5)
    drawn = prior.through_flows(middle)
    if not all(np.isfinite(values).all() for values in (drawn, prior.log_flows(drawn), prior.exact_from_unit(middle))):
        raise ValueError("its flows give values that are not finite")
