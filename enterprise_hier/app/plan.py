"""A config as the command sees it: read, changed by the command line, and checked against its model."""

import math
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..engines.registry import choose
from ..engines.sampling import check_settings
from ..errors import InputError
from .config.building import Built, build_model, build_recipe, build_sampler
from .config.schema import Config, Noise, read_config


@dataclass(frozen=True)
class Plan:
    """A config with the command line's changes, its text, and its file, from whose folder its paths start."""

    config: Config
    text: str
    path: Path

    @classmethod
    def read(cls, path: Path, threshold: float | None = None, **sampling_changes: Any) -> "Plan":
        config, text = read_config(path)
        changes = {key: value for key, value in sampling_changes.items() if value is not None}
        sampling = config.sampling.model_copy(update=changes)
        if sampling.mpi and sampling.scheduler:
            raise InputError("Choose either a Dask scheduler or MPI.")
        if threshold is not None and not math.isfinite(threshold):
            raise InputError(f"The threshold must be a finite number, not {threshold}.")
        noise = config.noise if threshold is None else Noise(threshold=threshold)
        return cls(config.model_copy(update={"sampling": sampling, "noise": noise}), text, path.resolve())

    @property
    def plain(self) -> dict[str, Any]:
        """The tables as the file has them."""
        return tomllib.loads(self.text)

    @property
    def open_keys(self) -> list[str]:
        return self.config.signals.open_keys() if self.config.signals else []

    def build(self) -> Built:
        """The model before any decorrelation, with every setting checked."""
        if self.open_keys:
            raise InputError(
                f"The config leaves a choice of models, with optional or a list of components in "
                f"{', '.join(self.open_keys)}. `enterprise-hier noise` makes that choice, "
                "and writes an array.toml to run."
            )
        sampling = self.config.sampling
        sampler = build_sampler(sampling)
        if self.config.decorrelation:
            build_recipe(self.config.decorrelation)
        built = build_model(self.config, self.path.parent)
        check_settings(built.model, sampling.ess, sampling.seed, sampling.device)
        choose(built.model, sampler)
        if self.config.decorrelation and not built.model.prior.hierarchy.hyper_names:
            raise InputError("[decorrelation] needs a population with hyperparameters.")
        return built
