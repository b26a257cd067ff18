"""Trained flows on disk: plain arrays in an .npz file, with no pickle."""

import json
import zipfile
from typing import Any

import numpy as np

from ..errors import InputError
from ..support.arrays import with_prefix
from ..support.files import PathLike, replacing
from .flows.flow import Flow
from .flows.recipe import Recipe
from .prior import Flows
from .projections import KINDS, FlowProjection, load_projection

FORMAT_VERSION = 1


def write_flows(flows: Flows, trained_for: str, path: PathLike) -> None:
    parts: dict[str, Any] = {
        "projection": flows.projection,
        "push_forward": flows.push_forward,
        "pull_backward": flows.pull_backward,
    }
    arrays = {f"{part}.{name}": value for part, owner in parts.items() for name, value in owner.to_arrays().items()}
    header = {
        "format_version": FORMAT_VERSION,
        "trained_for": trained_for,
        "projection": flows.kind,
        "recipe": vars(flows.pull_backward.recipe),
        "projection_recipe": vars(flows.projection.flow.recipe) if isinstance(flows.projection, FlowProjection) else {},
    }
    with replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, header=json.dumps(header, default=lambda value: value.item()), **arrays)


def read_flows(path: PathLike, wanted_for: str) -> Flows:
    try:
        with np.load(path, allow_pickle=False) as stored:
            arrays = dict(stored)
        header = json.loads(arrays["header"].item())
        if header["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {header['format_version']}; upgrade enterprise_hier to read it."
            )
        if header["trained_for"] != wanted_for:
            raise InputError(
                f"The flows in {path} were trained for other pulsars, populations or hyperpriors than this model's."
            )
        kind, recipe = KINDS[KINDS.index(header["projection"])], Recipe(**header["recipe"])
        projection = load_projection(kind, Recipe(**header["projection_recipe"]), with_prefix(arrays, "projection."))
        return Flows(
            kind,
            projection,
            *(Flow.from_arrays(recipe, with_prefix(arrays, f"{n}.")) for n in ("push_forward", "pull_backward")),
        )
    except InputError:
        raise
    except (zipfile.BadZipFile, ValueError, KeyError, TypeError, RuntimeError, EOFError) as error:
        raise InputError(f"{path} is not a file of enterprise_hier flows, or it is damaged.") from error
