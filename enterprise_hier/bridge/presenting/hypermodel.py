"""Model selection in one chain, with each model's prior counted once."""

import functools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from enterprise_extensions import hypermodel

from ...errors import InputError
from ...priors.hierarchy import Factor, Hierarchy
from ...results.model_chains import MODEL_PARAMETERS_FILE, Models
from ...results.same_data import require_comparable_evidences
from ...support.arguments import generator
from ...support.arrays import Array, Seed, open_unit, positions
from ...support.files import replacing
from .jumps import Jump
from .pta import Entry, PosteriorPTA
from .stock_samplers import mend_fixed_range_jumps

SWITCH_WEIGHT = 15


class HyperModel(hypermodel.HyperModel):
    """enterprise_extensions' `HyperModel`, right for any priors and populations.

    While model m is on, the prior is π_m(x_m) ∏ g(x_i), over the parameters i that m lacks. Each g is
    normalised, so the share of the chain that model m takes is proportional to its evidence times its
    weight (Carlin & Chib 1995). The stock class multiplies all models' priors instead.

    Parameters
    ----------
    models
        By index from 0: each a `Model`, its `as_pta()` or an Enterprise PTA. All have the same
        pulsars, residuals and timing models.
    log_weights
        Added to each model's ln L, to even out the visits. `Result.load_chain` takes them out of the odds.
    """

    def __init__(self, models: Mapping[int, Any] | Sequence[Any], log_weights: Any = None) -> None:
        given = dict(models if isinstance(models, Mapping) else enumerate(models))
        if not given or set(given) != set(range(len(given))):
            raise InputError(f"HyperModel's models must be numbered from 0 without gaps, not {list(given)}.")
        self._posteriors = [_as_posterior(given[index]) for index in range(len(given))]
        _require_equal_sizes(self._posteriors)
        for rival in self._posteriors[1:]:
            require_comparable_evidences(self._posteriors[0].likelihood_facts(), rival.likelihood_facts())
        self._log_weights = _checked_weights(log_weights, len(given))
        super().__init__(dict(enumerate(self._posteriors)), log_weights)
        # The stock methods that reconstruct a process need Enterprise's own PTA.
        self.models: dict[int, Any] = {
            index: given[index] if hasattr(given[index], "get_TNT") else posterior
            for index, posterior in enumerate(self._posteriors)
        }
        namesakes: dict[str, list[Entry]] = {}
        for parameter in (parameter for posterior in self._posteriors for parameter in posterior.params):
            namesakes.setdefault(parameter.name, []).append(parameter)
        self.params = [first.reaching(others) for first, *others in namesakes.values()]
        names = self.param_names[:-1]
        self._columns = [positions(posterior.param_names, names) for posterior in self._posteriors]
        self._densities = [marginal.whole for parameter in self.params for marginal in parameter.marginals]
        self._idle = [self._stand_in(set(names) - set(posterior.param_names)) for posterior in self._posteriors]
        self._unshared = {
            (first, second): self._stand_in(set(names) - (set(one.param_names) & set(other.param_names)))
            for first, one in enumerate(self._posteriors)
            for second, other in enumerate(self._posteriors)
        }

    def get_lnlikelihood(self, x: Any, **_: Any) -> float:
        x, index = np.asarray(x, dtype=float), _active(x)
        return self._posteriors[index].get_lnlikelihood(x[self._columns[index]]) + self._log_weights[index]

    def get_lnprior(self, x: Any) -> float:
        x, index = np.asarray(x, dtype=float), _active(x)
        if not 0 <= index < self.num_models:
            return -np.inf
        columns, idle = self._idle[index]
        return self._posteriors[index].get_lnprior(x[self._columns[index]]) + float(idle.log_prob(x[columns]))

    def get_parameter_groups(self) -> list[list[int]]:
        groups = [
            tuple(columns[group].tolist())
            for columns, posterior in zip(self._columns, self._posteriors, strict=True)
            for group in posterior.groups
        ]
        return [*map(list, dict.fromkeys(groups)), [len(self.param_names) - 1]]

    def initial_sample(self, seed: Seed = None) -> Array:
        """A draw from the prior with model 0 on. Without a seed it follows `np.random.seed`, as Enterprise does."""
        source: Any = np.random if seed is None else generator(seed)
        x = source.random(len(self.param_names))
        columns, idle = self._idle[0]
        x[columns] = idle.from_unit(x[columns])
        x[self._columns[0]] = self._posteriors[0].get_hypercube_transform(x[self._columns[0]])
        x[-1] = 0.0
        return x

    def setup_sampler(
        self, outdir: Any = "chains", resume: bool = False, sample_nmodel: bool = True, *args: Any, **kwargs: Any
    ) -> Any:
        """The stock sampler, with each hierarchy's jumps. The folder records the models' parameters and weights."""
        folder = Path(outdir)
        begun_with = Models.read(folder).log_weights if resume else None
        if begun_with not in (None, self._log_weights):
            raise InputError(f"The chain in {folder} was begun with other log_weights: {begun_with}.")
        sampler = super().setup_sampler(str(outdir), resume, sample_nmodel, *args, **kwargs)
        with replacing(folder / MODEL_PARAMETERS_FILE) as partial:
            partial.write_text(json.dumps(self._record().parameters))

        mend_fixed_range_jumps(sampler, self._densities)
        for index, posterior in enumerate(self._posteriors):
            for jump, weight in posterior.jumps(sampler.stream):
                sampler.addProposalToCycle(self._while_on(index, jump), weight)
        if sample_nmodel and self.num_models > 1:
            sampler.addProposalToCycle(self._switch(sampler.stream), SWITCH_WEIGHT)
        return sampler

    def summary(self, to_stdout: bool = False) -> str | None:
        """The stock summary, and a line from which `Result.load_chain` learns the models' parameters and weights."""
        text = super().summary() + self._record().as_line()
        if not to_stdout:
            return text
        print(text)
        return None

    def _record(self) -> Models:
        return Models({i: posterior.param_names for i, posterior in enumerate(self._posteriors)}, self._log_weights)

    def _stand_in(self, names: set[str]) -> tuple[Any, Hierarchy]:
        """The columns of `names`, and the product of their densities g."""
        columns = np.flatnonzero([name in names for name in self.param_names])
        members: dict[Any, list[tuple[str]]] = {}
        for column in columns:
            members.setdefault(self._densities[column], []).append((self.param_names[column],))
        factors = [Factor(density, tuple(own)) for density, own in members.items()]
        return columns, Hierarchy(factors, [self.param_names[column] for column in columns])

    def _while_on(self, index: int, jump: Jump) -> Jump:
        """One model's jump, as a jump of the whole chain that does nothing while another model is on."""

        @functools.wraps(jump)
        def lifted(x: Array, iteration: int, beta: float) -> tuple[Array, float]:
            proposed, log_ratio = x.copy(), 0.0
            if _active(x) == index:
                proposed[self._columns[index]], log_ratio = jump(x[self._columns[index]], iteration, beta)
            return proposed, log_ratio

        return lifted

    def _switch(self, rng: np.random.Generator) -> Jump:
        def switch_model(x: Array, iteration: int, beta: float) -> tuple[Array, float]:
            """Move to another model, and redraw from g every parameter that the two do not share."""
            old = _active(x)
            new = (old + int(rng.integers(1, self.num_models))) % self.num_models
            columns, unshared = self._unshared[old, new]
            proposed = x.copy()
            proposed[columns] = unshared.from_unit(open_unit(rng.random(len(columns))))
            proposed[-1] += new - old
            return proposed, float(unshared.log_prob(x[columns]) - unshared.log_prob(proposed[columns]))

        return switch_model


def _active(x: Any) -> int:
    return int(np.rint(x[-1]))


def _as_posterior(model: Any) -> PosteriorPTA:
    if isinstance(model, PosteriorPTA):
        return model
    return model.as_pta() if hasattr(model, "as_pta") else PosteriorPTA.of_stock(model)


def _require_equal_sizes(posteriors: Sequence[PosteriorPTA]) -> None:
    sizes: dict[str, int | None] = {}
    for parameter in (parameter for posterior in posteriors for parameter in posterior.params):
        if sizes.setdefault(parameter.name, parameter.size) != parameter.size:
            raise InputError(
                f"{parameter.name} has size {sizes[parameter.name]} in one model and {parameter.size} in another. "
                "Give the two signals different names."
            )


def _checked_weights(log_weights: Any, count: int) -> list[float]:
    if log_weights is None:
        return [0.0] * count
    try:
        weights = [float(log_weights[index]) for index in range(len(log_weights))]
    except (TypeError, ValueError, LookupError):
        weights = []
    if len(weights) != count or not np.isfinite(weights).all():
        raise InputError(f"log_weights must hold a finite number for each of the {count} models, not {log_weights!r}.")
    return weights
