"""All candidates of one pulsar: from the simplest up, then audited by one another, then refined where it matters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...engines.kept_pools import Earlier
from ...engines.outcome import make_result
from ...engines.sampling import goal_for, run_engines
from ...errors import SamplingError
from ...execution.progress import Progress
from ...execution.runner import Runner
from ...importance.estimates import assess
from ...importance.stopping import Goal
from ...model import Model
from ...results.diagnostics import Diagnostics
from ...results.result import Result
from ...support.arrays import Array
from . import tuning
from .choosing import Choices, Evidences, differences
from .fitting import Fit, carried, fit, missed_by, refined
from .integrand import Space

CONTENDER = Goal(tuning.ROUGH_ESS, tuning.CONTENDER_ERROR)


@dataclass(frozen=True, eq=False)
class Compared:
    """The `chosen` candidate with its model and result. `alone` says why any candidate was fitted on its own."""

    evidences: Evidences
    chosen: int
    model: Model
    result: Result
    alone: dict[int, str]


def compare_candidates(
    choices: Sequence[Choices], build: Callable[[int], Model], threshold: float, ess: float, seed: int
) -> Compared:
    """The evidence of each candidate, whose model `build` makes, and the posterior of the one that is chosen.

    The models are of one pulsar, under fixed priors. Each estimate is an importance sum of that
    candidate's own likelihood: candidates share only what shapes a proposal.
    """
    with Runner(1, None, Progress(False)) as runner:
        walk = _Walk(choices, build, runner, ess, seed)
        for k in sorted(range(len(choices)), key=lambda k: _size(choices[k])):
            walk.fit(k)
        for k in reversed(list(walk.fits)):
            walk.audit(k)
        return walk.finished(threshold)


class _Walk:
    """The fits so far, and the results of those that are final."""

    def __init__(
        self, choices: Sequence[Choices], build: Callable[[int], Model], runner: Runner, ess: float, seed: int
    ) -> None:
        self.choices, self.build, self.runner, self.ess, self.seed = choices, build, runner, ess, seed
        self.rng = np.random.default_rng(seed)
        self.fits: dict[int, Fit] = {}
        self.results: dict[int, Result] = {}
        self.alone: dict[int, str] = {}

    def fit(self, k: int) -> None:
        space = Space.of(self.build(k), self.rng)
        self._attempt(k, space, lambda: fit(space, self._inherited(k, space), tuning.GENERATIONS, self.rng))

    def audit(self, k: int) -> None:
        """Fit again from any place that the neighbours show it to have missed. A second objection is final."""
        space, (missed, places) = self.fits[k].space, self._missed(k)
        if missed > tuning.AUDIT_MASS:
            starts = [*places, self.fits[k].draws(tuning.INHERITED, self.rng)]
            self._attempt(k, space, lambda: fit(space, starts, 2 * tuning.GENERATIONS, self.rng))
            if (missed := self._missed(k)[0]) > tuning.AUDIT_MASS:
                self._fit_alone(k, space, f"a rival's draws showed {missed:.0%} of its posterior to be missing")
        space.release()

    def finished(self, threshold: float) -> Compared:
        """Better estimates may change the choice, so this goes on until the chosen one is final."""
        while True:
            evidences = self._evidences()
            chosen, scores = evidences.chosen(threshold), evidences.scores(threshold)
            is_contender = scores > scores[chosen] - tuning.CONTENDER_GAP
            rough = np.flatnonzero(is_contender & (evidences.errors > tuning.CONTENDER_ERROR))
            if chosen not in self.results:
                self._finish(chosen)
            elif len(rough):
                self._refine(int(rough[0]), CONTENDER)
            else:
                return Compared(evidences, chosen, self.fits[chosen].space.model, self.results[chosen], self.alone)

    def _finish(self, k: int) -> None:
        """A result to the standard of `sample`."""
        space = self.fits[k].space
        self._refine(k, goal_for(space.model, self.ess), tuning.FINAL_GENERATIONS)
        if k in self.results:
            return
        found = self.fits[k].found
        facts = Diagnostics(
            sampler="candidates",
            sampler_reason="it was one of a pulsar's candidate models, which start from one another",
            settings={"ess": float(self.ess)},
            device="cpu",
        )
        self.results[k] = make_result(space.model, found.noting(facts), self.ess, self.seed, self.rng)

    def _refine(self, k: int, goal: Goal, generations: int = 0) -> None:
        self._attempt(k, self.fits[k].space, lambda: refined(self.fits[k], goal, generations, self.rng))

    def _attempt(self, k: int, space: Space, work: Callable[[], Fit]) -> None:
        try:
            self.fits[k] = work()
        except SamplingError as error:
            self._fit_alone(k, space, str(error).rstrip("."))
        space.release()

    def _fit_alone(self, k: int, space: Space, reason: str) -> None:
        result = run_engines(space.model, "auto", self.ess, self.seed, self.runner, "cpu", Earlier())
        values = np.column_stack([result.samples[name] for name in space.model.names])[: tuning.KEPT_DRAWS]
        equal = assess(values, np.full(len(values), result.log_evidence))
        self.fits[k] = Fit(
            space, replace(equal, log_evidence_error=result.log_evidence_error), space.log_likelihood(values), None
        )
        self.results[k], self.alone[k] = result, reason

    def _neighbours(self, k: int) -> list[Fit]:
        """The best of the fitted candidates that differ from this one in one signal."""
        near = [own for j, own in self.fits.items() if differences(self.choices[j], self.choices[k]) == 1]
        return sorted(near, key=lambda own: -own.found.log_evidence)

    def _inherited(self, k: int, space: Space) -> list[Array]:
        near, rng = self._neighbours(k)[: tuning.NEIGHBOURS], self.rng
        sets = [carried(other.draws(tuning.INHERITED, rng), other.space, space, rng) for other in near]
        return sets or [space.model.prior.sample(tuning.INHERITED, rng)]

    def _missed(self, k: int) -> tuple[float, list[Array]]:
        found = [missed_by(self.fits[k], other, self.rng) for other in self._neighbours(k)[: tuning.AUDITORS]]
        largest = max((share for share, _ in found), default=0.0)
        return largest, [points for share, points in found if share > tuning.AUDIT_MASS]

    def _evidences(self) -> Evidences:
        found = [self.fits[k].found for k in range(len(self.choices))]
        values, errors = np.array([[own.log_evidence, own.log_evidence_error] for own in found]).T
        return Evidences(self.choices, values, errors)


def _size(choices: Choices) -> tuple[int, int]:
    """Candidates with fewer signals, and then with fewer frequencies, are cheaper."""
    present = [value for value in choices.values() if value is not None]
    return len(present), sum(value for value in present if isinstance(value, int))
