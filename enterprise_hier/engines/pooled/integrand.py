"""The array's likelihood of the outer parameters (Λ, c), as a product of the pulsars' pools."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...execution.runner import Parcel, Runner, Task
from ...importance.chart import Chart
from ...importance.estimates import SharedError
from ...importance.sampler import MAX_POOL_VARIANCE, PROBES, Batch, Integrand
from ...likelihood.array import ArrayLikelihood, Likelihood
from ...priors.hierarchy import Hierarchy, Prior
from ...results.result import Result
from ...results.tables import Groups as Tables
from ...support.arrays import Array, log_sum_exp, positions
from ..kept_pools import kept_pools, pool_tables
from .design import PICKS_RANGE, Design
from .pulsar_integral import Pulsar
from .tasks import design_task, pool_task

MAX_OWN = 100
MAX_OUTER = 80
MAX_SLOW_COUNT = 2**15
# Variance that picking may add to the array's ln L. It is independent between draws, so it only costs efficiency.
PICKING_VARIANCE = 0.2
# Assumed of the first round of adaptation, which starts from the prior.
FIRST_POWER = 0.01


def obstacle(prior: Prior, likelihood: Likelihood) -> str | None:
    """Why pools cannot serve this model, if they cannot."""
    if not isinstance(likelihood, ArrayLikelihood):
        return f"its likelihood goes through Enterprise as a whole ({next(iter(likelihood.paths.values()))['reason']})"
    if not isinstance(prior, Hierarchy):
        return "its prior is an uncorrected flow, which has no factor for each pulsar"
    shared = likelihood.shared_names
    home: dict[str, str] = {}
    for term in likelihood.terms:
        if tied := shared.intersection(term.own_names):
            return f"{min(tied)} ties pulsars together other than through a common diagonal spectrum"
        if len(term.own_names) > MAX_OWN:
            return f"{term.pulsar} has {len(term.own_names)} parameters of its own (the limit is {MAX_OWN})"
        home |= dict.fromkeys(term.own_names, term.pulsar)
    for factor in prior.factors:
        if any(parent in home for parent in factor.parents):
            return f"the prior of {factor.names[0]} depends on a pulsar's own parameter"
        if any(len({home.get(name) for name in member}) > 1 for member in factor.members):
            return f"the prior of {factor.names[0]} is joint over several pulsars"
    if (outer := len(prior.names) - len(home)) > MAX_OUTER:
        return f"it has {outer} hyperparameters and common parameters (the limit is {MAX_OUTER})"
    return None


def make_pulsars(
    prior: Hierarchy, likelihood: ArrayLikelihood, draws: Array, device: str
) -> tuple[list[str], list[Parcel]]:
    """The outer parameters' names, and each pulsar's share of the model. `draws` come from the prior."""
    own = {name for term in likelihood.terms for name in term.own_names}
    outer = [name for name in prior.names if name not in own]
    place, parcels = {name: i for i, name in enumerate(outer)}, []
    for term in likelihood.terms:
        factors = tuple(kept for factor in prior.factors if (kept := factor.restricted(term.own_names)).members)
        parcels.append(
            Parcel(term.pulsar, Pulsar(term, Chart.of(prior, draws, term.own_names), factors, place, device))
        )
    return outer, parcels


class PooledIntegrand(Integrand):
    """Treats any common process as uncorrelated; `messages`, where set, stand in for the correlations.

    A pulsar's `kept` pools serve before any new one is drawn: in turn while adapting, then once each.
    """

    least_batches = 8

    def __init__(
        self, prior: Hierarchy, likelihood: ArrayLikelihood, runner: Runner, device: str, rng: np.random.Generator
    ) -> None:
        self.names, self.likelihood, self._runner, self._rng = prior.names, likelihood, runner, rng
        self._whole_prior, self._prior_draws = prior, prior.sample(1024, rng)
        outer, self._parcels = make_pulsars(prior, likelihood, self._prior_draws, device)
        self.prior: Hierarchy = prior.restricted(outer)
        self.outer = positions(outer, prior.names)
        self._own = [positions(term.own_names, prior.names) for term in likelihood.terms]
        self.batch_size = 1024 * max(4, len(outer) // 6)
        self.messages: list[Array | None] = [None] * len(self._parcels)
        self.designs: list[Design] = []
        self._power = FIRST_POWER
        self.kept: list[list[Array]] = [[] for _ in self._parcels]

    def log_prior(self, x: Array) -> Array:
        return self.prior.log_prob(x)

    def recall(self, earlier: Result) -> None:
        """Take those of `earlier`'s pools that serve this model."""
        self.kept = [kept_pools(earlier, term, self._whole_prior, self._prior_draws) for term in self.likelihood.terms]

    def tables(self, batches: Sequence[Batch]) -> Tables:
        """The batches' pools, as a result keeps them."""
        pools = {
            term.pulsar: (term.own_names, [batch.extras["pools"][p] for batch in batches])
            for p, term in enumerate(self.likelihood.terms)
        }
        return pool_tables(pools, self._whole_prior, self._prior_draws, self._rng)

    def design(self) -> None:
        """Fit each pulsar on its own, under populations and common processes from the prior."""
        probes, tasks = self._prior_draws[:PROBES, self.outer], []
        # With few pulsars a batch is cheap anyway, and their own parameters are what limits the ESS.
        least_count = max(1024 // len(self._parcels), 256)
        for parcel, columns, kept in zip(self._parcels, self._own, self.kept, strict=True):
            draws = self._prior_draws[:, columns]
            tasks.append(Task(design_task, parcel, (draws, probes, least_count, kept, self._seed())))
        outputs = self._runner.map("fitting each pulsar", tasks)
        self.designs = [Design.from_arrays(output) for output in outputs]
        self.kept = [pools if output.get("kept") else [] for pools, output in zip(self.kept, outputs, strict=True)]

    def evaluate(
        self, stage: str, points: Sequence[Array], log_bases: Sequence[Array], probes: Array, learn: bool
    ) -> list[Batch]:
        # Tempering scales the noise in ln L as it does ln L itself, so early rounds need few picks.
        noise = max(PICKING_VARIANCE / len(self.designs), 1e-3) / self._power**2 if learn else None
        tasks = [
            Task(pool_task, parcel, (design, _next_kept(kept, learn), x, probes, message, noise, self._seed()))
            for parcel, design, kept, message in zip(self._parcels, self.designs, self.kept, self.messages, strict=True)
            for x in points
        ]
        outputs, batches = self._runner.map(stage, tasks), []
        for b, x in enumerate(points):
            parts = outputs[b :: len(points)]
            values = np.empty((len(x), len(self.names)))
            values[:, self.outer] = x
            for p, (columns, part) in enumerate(zip(self._own, parts, strict=True)):
                values[:, columns] = part["theta"]
                if "design.picks" in part:
                    self.designs[p] = Design.from_arrays(part)
            extras = {
                "log_terms": np.sum([part["log_term"] for part in parts], axis=0),
                "probe_log_likelihood": np.array([part["probe_log_likelihood"] for part in parts]),
                "probe_means": [part["probe_means"] for part in parts],
                "pools": [part.get("pool") for part in parts],
                "failures": sum(int(part["failures"]) for part in parts),
            }
            batches.append(Batch(values, np.sum([part["log_likelihood"] for part in parts], axis=0), extras))
        return batches

    def observe(self, batch: Batch, weights: Array, power: float = 1.0) -> None:
        self._power = power

    def shared_error(self, batches: Sequence[Batch], probes: Array) -> SharedError:
        """The pools' error, from how their estimates at the same probes differ between batches.

        To first order, a pool's relative error e(Λ, c) moves ln Z by the posterior mean of e, and
        the posterior mean of f by the posterior covariance of e and f. Pools are independent.
        """
        count = len(batches)
        logs = np.stack([batch.extras["probe_log_likelihood"] for batch in batches], axis=1)
        with np.errstate(invalid="ignore"):
            ratios = np.nan_to_num(count * np.exp(logs - log_sum_exp(logs, axis=1)[:, None]), nan=1.0)
        means = [np.stack([batch.extras["probe_means"][p] for batch in batches]) for p in range(len(self._own))]
        expected = np.empty((len(probes), len(self.names)))
        expected[:, self.outer] = probes
        for columns, ratio, mean in zip(self._own, ratios, means, strict=True):
            expected[:, columns] = np.einsum("bj,bjd->jd", ratio, mean) / count
        centre = expected.mean(axis=0)
        of_means = np.zeros(len(self.names))
        for columns, ratio, mean in zip(self._own, ratios, means, strict=True):
            shifts = ratio @ (expected - centre) / len(probes)
            shifts[:, columns] = np.einsum("bj,bjd->bd", ratio, mean - centre[columns]) / len(probes)
            of_means += shifts.var(axis=0, ddof=1) / count
        by_pulsar = ratios.var(axis=1, ddof=1).mean(axis=1)
        total = float(by_pulsar.sum())
        # Products of different pools' errors, which the first order leaves out.
        higher = float(np.expm1(min(total, 10)) / total) if total else 1.0
        pulsars = [term.pulsar for term in self.likelihood.terms]
        details = {
            "log_likelihood_variance": total / count,
            "pulsar_variance": dict(zip(pulsars, (by_pulsar / count).tolist(), strict=True)),
            "limiting_pulsars": [pulsars[p] for p in np.argsort(-by_pulsar)[:3]],
            "pool_sizes": {name: sum(len(b.extras["pools"][p]) for b in batches) for p, name in enumerate(pulsars)},
        }
        of_log_evidence = float(ratios.mean(axis=2).var(axis=1, ddof=1).sum() / count)
        return SharedError(higher * of_means, higher * of_log_evidence, total, details)

    def reduce_error(self, error: SharedError) -> None:
        """Double the pools that gain most from it, until the variance should be well under its limit."""
        if not error.of_log_likelihood:
            return
        variances = np.array(list(error.details["pulsar_variance"].values()))
        variances *= error.of_log_likelihood / variances.sum()
        doublings = np.zeros(len(variances))
        while variances.sum() > 0.6 * MAX_POOL_VARIANCE:
            sizes = np.array([design.slow_count for design in self.designs])
            gains = variances / sizes * ((doublings < 3) & (sizes < MAX_SLOW_COUNT) & (sizes > 1))
            if not gains.any():
                break
            p = int(np.argmax(gains))
            self.designs[p] = replace(
                self.designs[p], slow_count=2 * int(sizes[p]), picks=min(2 * self.designs[p].picks, PICKS_RANGE[1])
            )
            variances[p] /= 2
            doublings[p] += 1

    def _seed(self) -> int:
        return int(self._rng.integers(2**63))


def _next_kept(pools: list[Array], again: bool) -> Array | None:
    """Take the first of `pools`, if there is one, and put it last if it is to serve `again`."""
    pool = pools.pop(0) if pools else None
    if again and pool is not None:
        pools.append(pool)
    return pool
