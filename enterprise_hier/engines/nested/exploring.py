"""Drives i-nessai."""

import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...execution.remote import RemoteLikelihood
from ...priors.hierarchy import Prior
from ...support.arrays import Array
from . import tuning


@dataclass(frozen=True)
class Exploration:
    """What fixes an i-nessai run. `own_ess` is what its own samples must reach: 0 if a final draw follows."""

    nlive: int
    max_levels: int
    own_ess: float
    seed: int


@dataclass(frozen=True, eq=False)
class Explored:
    """i-nessai's weighted points, in the coordinates of `prior.sampled_as`."""

    values: Array
    log_weights: Array
    levels: int


def explore(prior: Prior, likelihood: RemoteLikelihood, plan: Exploration) -> Explored:
    criteria = {"ratio": 0.0} | ({"ess": tuning.ESS_MARGIN * plan.own_ess} if plan.own_ess else {})
    with _quiet_nessai(plan.seed), tempfile.TemporaryDirectory() as folder:
        from nessai.samplers.importancesampler import ImportanceNestedSampler

        from ...bridge.presenting.nessai_model import FLOOR, NessaiModel

        model = NessaiModel(prior, likelihood.names, partial(likelihood, stage="i-nessai"))
        sampler = ImportanceNestedSampler(
            model,
            nlive=plan.nlive,
            min_samples=min(tuning.ENOUGH_TRAINING_POINTS, plan.nlive // 2),
            output=folder,
            seed=plan.seed,
            plot=False,
            checkpointing=False,
            checkpoint_callback=lambda _: None,
            max_iteration=plan.max_levels,
            threshold_method="quantile",
            # A second, independent set of points removes the bias of training on one's own.
            draw_iid_live=plan.own_ess > 0,
            stopping_criterion=list(criteria),
            tolerance=list(criteria.values()),
            check_criteria="all",
            reset_flow=False,
            flow_config=dict(tuning.FLOW),
            training_config=dict(tuning.TRAINING),
        )
        # nessai's seed does not reach the generators of its proposal and its flows.
        sampler.proposal.initialise()
        sampler.proposal.rng = sampler.proposal.flow.rng = np.random.default_rng(plan.seed)
        sampler.nested_sampling_loop()
        points = sampler.samples_unit
        values = prior.to_sampled(prior.from_unit(model.to_array(points)))
        log_weights = np.where(points["logL"] > FLOOR, points["logL"] + points["logW"], -np.inf)
    return Explored(np.nan_to_num(values), log_weights + model.log_likelihood_offset, sampler.iteration)


@contextmanager
def _quiet_nessai(seed: int) -> Iterator[None]:
    """Keep nessai's log lines, warnings and changes to global settings to ourselves."""
    from ...support.torch_state import private_torch

    loggers = [logging.getLogger(name) for name in ("nessai", "glasflow")]
    levels = [logger.level for logger in loggers]
    with private_torch(seed), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        from nessai import config

        fields = deepcopy(vars(config.livepoints))
        try:
            for logger in loggers:
                logger.setLevel(logging.CRITICAL + 1)
            yield
        finally:
            vars(config.livepoints).update(fields)
            config.livepoints.reset_properties()
            for logger, level in zip(loggers, levels, strict=True):
                logger.setLevel(level)
