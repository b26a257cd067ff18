"""The nested sampler: i-nessai on the joint posterior, then an independent final draw."""

import logging
import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...errors import InputError, SamplingError
from ...execution.remote import RemoteLikelihood
from ...importance.estimates import Estimate, assess
from ...support.arrays import Array, digest
from ..engine import Job
from ..joint import estimate_jointly

MAX_DIMENSIONS = 80
# Small flows, briefly trained and carried from level to level: with nessai's defaults, training dominates a run.
FLOW = {"n_blocks": 2, "n_neurons": 16, "n_layers": 1, "batch_norm_between_layers": False}
TRAINING = {"max_epochs": 12, "patience": 5, "batch_size": 500, "lr": 0.01, "val_size": 0.2}
FINAL_DRAWS_PER_LIVE_POINT = 32


@dataclass(frozen=True)
class Nested:
    """Settings of the nested sampler.

    Parameters
    ----------
    nlive
        Points that i-nessai draws at each level.
    max_levels
        Levels after which it stops in any case.
    redraw
        Make the estimate on fresh draws from a density fitted to i-nessai's posterior. With False,
        the result is i-nessai's own weighted samples, as in the paper: the same answer, more slowly.
    """

    nlive: int = 1000
    max_levels: int = 30
    redraw: bool = True

    def __post_init__(self) -> None:
        if not 100 <= self.nlive <= 100_000 or self.max_levels < 1:
            raise InputError(f"Nested needs 100 to 100,000 live points and at least one level, not {self}.")

    def run(self, job: Job) -> Estimate:
        likelihood = job.remote_likelihood()
        explored = self._explore_once(job, likelihood)
        own = assess(explored["values"], explored["log_weights"])
        facts = {"levels": int(explored["levels"]), "log_evidence": own.log_evidence, "ess": own.ess}
        job.runner.progress.say("i-nessai: {levels} levels, ESS {ess:.0f}, ln Z {log_evidence:.2f}".format(**facts))
        estimate = self._redrawn(job, likelihood, own) if self.redraw else self._checked(own, job.ess)
        return replace(estimate, diagnostics=estimate.diagnostics | {"nessai": facts})

    def _redrawn(self, job: Job, likelihood: RemoteLikelihood, own: Estimate) -> Estimate:
        estimate = estimate_jointly(job, likelihood, own, FINAL_DRAWS_PER_LIVE_POINT * self.nlive)
        excess = own.log_evidence - estimate.log_evidence
        if own.ess > 100 and excess > 0.2 + 5 * math.hypot(own.log_evidence_error, estimate.log_evidence_error):
            raise SamplingError(
                f"i-nessai found ln Z = {own.log_evidence:.2f} ± {own.log_evidence_error:.2f} and the final draw only "
                f"{estimate.log_evidence:.2f}, so that has missed a mode. Raise nlive, or use Nested(redraw=False)."
            )
        return estimate

    def _checked(self, own: Estimate, ess: float) -> Estimate:
        if own.ess < ess or not own.diagnostics["tail_is_safe"]:
            raise SamplingError(
                f"After {own.diagnostics['draws']} draws i-nessai has an ESS of {own.ess:.0f} ({ess:.0f} needed) and "
                f"a Pareto k of {own.diagnostics['pareto_k']:.2f}. Raise nlive or max_levels, or leave redraw on."
            )
        return own

    def _explore_once(self, job: Job, likelihood: RemoteLikelihood) -> dict[str, Array]:
        seed, checkpoint = int(job.rng.integers(2**32)), job.runner.checkpoint
        key = digest("i-nessai", self, job.ess, seed)
        explored = checkpoint.get(key) if checkpoint else None
        if explored is None:
            explored = self._explore(job, likelihood, seed)
            if checkpoint:
                checkpoint.put(key, explored)
        return explored

    def _explore(self, job: Job, likelihood: RemoteLikelihood, seed: int) -> dict[str, Array]:
        with _quiet_nessai(seed), tempfile.TemporaryDirectory() as folder:
            from nessai.samplers.importancesampler import ImportanceNestedSampler

            from ...bridge.presenting.nessai_model import FLOOR, NessaiModel

            model = NessaiModel(job.prior, likelihood.names, partial(likelihood, stage="i-nessai"))
            sampler = ImportanceNestedSampler(
                model,
                nlive=self.nlive,
                min_samples=min(500, self.nlive // 2),
                output=folder,
                seed=seed,
                plot=False,
                checkpointing=False,
                checkpoint_callback=lambda _: None,
                max_iteration=self.max_levels,
                threshold_method="quantile",
                # Without the redraw, a second, independent set of points removes the bias of training on one's own.
                draw_iid_live=not self.redraw,
                stopping_criterion=["ratio"] if self.redraw else ["ratio", "ess"],
                # nessai counts by the weights alone; the least certain parameter has fewer effective draws.
                tolerance=[0.0] if self.redraw else [0.0, 3 * job.ess],
                check_criteria="all",
                reset_flow=False,
                flow_config=dict(FLOW),
                training_config=dict(TRAINING),
            )
            # nessai's seed does not reach the generators of its proposal and its flows.
            sampler.proposal.initialise()
            sampler.proposal.rng = sampler.proposal.flow.rng = np.random.default_rng(seed)
            sampler.nested_sampling_loop()
            points = sampler.samples_unit
            values = job.prior.to_sampled(job.prior.from_unit(model.to_array(points)))
            log_weights = np.where(points["logL"] > FLOOR, points["logL"] + points["logW"], -np.inf)
        return {
            "values": np.nan_to_num(values),
            "log_weights": log_weights + model.log_likelihood_offset,
            "levels": np.array(sampler.iteration),
        }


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
