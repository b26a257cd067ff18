"""Chains that move between models: a `HyperModel`'s, and those with dropout switches.

While a model is off, its parameters in such a chain are draws from their priors. So a summary of the
whole chain is no model's posterior.
"""

import json
import numbers
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..support.arrays import Array, Index
from .chain_files import LEAST_ROWS, effective_sizes, listed_names, owner_of, read_text

INDEX_COLUMN = "nmodel"
# enterprise_extensions' switch, and its default threshold. No file records another.
SWITCH_ENDING, SWITCH_THRESHOLD = "k_drop", 0.5
RUNTIME_FILE = "runtime_info.txt"
# What la_forge reads: for each model's index, its parameters' names.
MODEL_PARAMETERS_FILE = "model_params.json"
# Starts the line that our `HyperModel` adds to RUNTIME_FILE, which is rewritten whenever a chain is set up.
RECORD_START = "enterprise_hier.HyperModel: "
# With fewer visits to either model, the odds' error is over 30%, and is itself unknown.
LEAST_VISITS = 10


@dataclass(frozen=True)
class Models:
    """What a folder records of a chain's models: each one's parameters, and the log weights where known."""

    parameters: dict[int, list[str]] = field(default_factory=dict)
    log_weights: list[float] | None = None

    def as_line(self) -> str:
        return RECORD_START + json.dumps(vars(self)) + "\n"

    @classmethod
    def read(cls, folder: Path) -> "Models":
        runtime, listing = folder / RUNTIME_FILE, folder / MODEL_PARAMETERS_FILE
        text = runtime.read_text(encoding="utf-8", errors="replace") if runtime.exists() else ""
        try:
            if ours := re.search(f"^{RECORD_START}(.*)", text, re.MULTILINE):
                record = json.loads(ours[1])
                return cls(_by_index(record["parameters"]), [float(weight) for weight in record["log_weights"]])
            _, *sections = re.split(r"^model (\d+)\n={9}$", text, flags=re.MULTILINE)
            if sections:
                pairs = zip(sections[::2], sections[1::2], strict=True)
                return cls({int(index): listed_names(section) for index, section in pairs})
            return cls(_by_index(json.loads(read_text(listing)))) if listing.exists() else cls()
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(f"The list of models in {runtime if text else listing} is damaged ({error!r}).") from None


@dataclass(frozen=True)
class Picked:
    """One model's part of a chain, the other models' odds over it with their errors, and words for the summary."""

    names: list[str]
    rows: Array
    odds: dict[str, tuple[float, float]] = field(default_factory=dict)
    notes: Sequence[str] = ()


def pick_model(folder: Path, names: list[str], rows: Array, model: int | None) -> Picked:
    """The draws of `model` among `rows` (draws, names). A chain of one model stays whole."""
    if model is not None and (isinstance(model, bool) or not isinstance(model, numbers.Integral)):
        raise InputError(f"model is the index of one of a chain's models, such as 0 or 1, not {model!r}.")
    switches = [name for name in names if name.endswith(SWITCH_ENDING)]
    if INDEX_COLUMN in names:
        visited = np.rint(rows[:, names.index(INDEX_COLUMN)]).astype(np.intp)
        return _pick(names, rows, INDEX_COLUMN, visited, _models_of(folder, names, visited), model)
    # One pulsar's switch leaves the rest of an array's posterior meaningful. A common process's does not.
    if len(switches) == 1 and (model is not None or owner_of(switches[0]) is None):
        is_on = (rows[:, names.index(switches[0])] >= SWITCH_THRESHOLD).astype(np.intp)
        signal = switches[0].removesuffix(SWITCH_ENDING)
        always = [name for name in names if not (owner_of(name) and name.startswith(signal))]
        return _pick(names, rows, switches[0], is_on, Models({0: always, 1: names}, [0.0, 0.0]), model)
    if model is not None:
        raise InputError(f"The chain in {folder} has no {INDEX_COLUMN} column or single switch to pick a model by.")
    return Picked(names, rows, notes=_switch_notes(names, rows))


def _models_of(folder: Path, names: list[str], visited: Index) -> Models:
    models = Models.read(folder)
    unknown = {name for own in models.parameters.values() for name in own}.difference(names)
    counts = {len(models.parameters), len(models.log_weights or models.parameters)}
    if unknown or len(counts) > 1 or (models.parameters and set(visited.tolist()).difference(models.parameters)):
        raise InputError(
            f"The models that {RUNTIME_FILE} or {MODEL_PARAMETERS_FILE} lists in {folder} are not this chain's"
            + (f": pars.txt has no {min(unknown)}." if unknown else ".")
        )
    return models


def _pick(names: list[str], rows: Array, column: str, visited: Index, models: Models, model: int | None) -> Picked:
    indices, counts = np.unique(visited, return_counts=True)
    base = int(indices[np.argmax(counts)]) if model is None else int(model)
    odds, notes = _all_odds(visited, base, sorted({*indices.tolist(), *models.parameters}), models.log_weights)
    if column != INDEX_COLUMN:
        notes.append(f"model 1 is {column} ≥ {SWITCH_THRESHOLD}")
    shares = ", ".join(f"{count / len(rows):.1%} in model {i}" for i, count in zip(indices, counts, strict=True))
    if model is None:
        found = [
            f"odds of model {i} over model {base}: {value:.3g} ± {error:.2g}" for i, (value, error) in odds.items()
        ]
        raise InputError(
            f"This chain moves between models by its column {column}, with {'; '.join([shares, *found, *notes])}. "
            f"While a model is off, its parameters are draws from their priors. "
            f"Pick one: load_chain(folder, model={base})."
        )
    if (count := np.sum(visited == base)) < LEAST_ROWS:
        raise InputError(f"Model {base} has {count} draws of the {LEAST_ROWS} needed; the chain has {shares}.")

    own = models.parameters.get(base)
    foreign = {name for listed in models.parameters.values() for name in listed}.difference(own) if own else set()
    if not own:
        notes.append("the folder does not list its parameters, so those of other models remain, as prior draws")
    kept = [i for i, name in enumerate(names) if name != column and name not in foreign]
    kept_names, kept_rows = [names[i] for i in kept], rows[visited == base][:, kept]
    return Picked(kept_names, kept_rows, odds, [f"model {base} alone", *notes, *_switch_notes(kept_names, kept_rows)])


def _all_odds(
    visited: Index, base: int, indices: Sequence[int], log_weights: Sequence[float] | None
) -> tuple[dict[str, tuple[float, float]], list[str]]:
    """Each other model's odds over `base` where the chain can tell them, and what must be said of them."""
    odds, notes = {}, []
    for other in (index for index in indices if index != base):
        between = visited[(visited == base) | (visited == other)]
        visits = np.count_nonzero(np.diff(between)) // 2
        if visits < LEAST_VISITS:
            notes.append(
                f"no odds of model {other}, after {visits} round trips of the {LEAST_VISITS} needed "
                "(sample longer, or even out the visits with log_weights)"
            )
            continue
        unweighting = np.exp(log_weights[base] - log_weights[other]) if log_weights else 1.0
        ratio, error = _ratio(visited == other, visited == base)
        odds[str(other)] = float(ratio * unweighting), float(error * unweighting)
    if odds and log_weights is None:
        notes.append("the odds include any log_weights, which only enterprise_hier.HyperModel records")
    return odds, notes


def _ratio(top: np.ndarray, bottom: np.ndarray) -> tuple[float, float]:
    """r = mean(top) / mean(bottom) for two series of indicators, and its standard error.

    To first order the error is that of the mean of z = top - r bottom, over mean(bottom).
    """
    ratio = top.mean() / bottom.mean()
    z = top - ratio * bottom
    return ratio, z.std() / np.sqrt(effective_sizes(z[:, None])[0]) / bottom.mean()


def _switch_notes(names: list[str], rows: Array) -> list[str]:
    shares = [
        f"{name} on in {np.mean(rows[:, i] >= SWITCH_THRESHOLD):.0%}"
        for i, name in enumerate(names)
        if name.endswith(SWITCH_ENDING)
    ]
    return [f"averaged over switches, whose signals are prior draws while off: {', '.join(shares)}"] if shares else []


def _by_index(parameters: dict[str, list[str]]) -> dict[int, list[str]]:
    if not all(isinstance(own, list) and all(isinstance(name, str) for name in own) for own in parameters.values()):
        raise TypeError("each model needs a list of names")
    return {int(index): own for index, own in parameters.items()}
