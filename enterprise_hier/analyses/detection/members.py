"""One pulsar of a common process, with tries of its own noise."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...importance.weights import normalised, tempered
from ...likelihood.spectra import VARIANCE_LIMITS
from ...likelihood.terms import Term
from ...priors.hierarchy import Hierarchy
from ...support.arrays import Array, Index, log_sum_exp, positions
from .common_process import CommonProcess
from .tries import LEAST_FITTED, PILOT_ROUNDS, Samples, Trier, Tries, with_values

# Draws, and tries at each, with which the proposal is fitted.
PILOT_DRAWS, PILOT_TRIES = 48, 16


@dataclass(frozen=True, eq=False)
class Member:
    """The pulsar at place `p`, and tries of the part of its noise that could stand in for the process."""

    process: CommonProcess
    p: int
    noise: Trier

    @classmethod
    def of(
        cls, process: CommonProcess, p: int, prior: Hierarchy, samples: Samples, rng: np.random.Generator
    ) -> "Member":
        """With a proposal that covers the noise both with the process and without it."""
        trier = Trier.of(_rival_names(process, p, prior), samples, prior, rng)
        member, total = cls(process, p, trier), len(next(iter(samples.values())))
        for _ in range(PILOT_ROUNDS if trier.names else 0):
            rows = rng.integers(total, size=PILOT_DRAWS)
            tries = member.noise.tried(rows, PILOT_TRIES, rng)
            log_with, log_without = member.log_weights(rows, tries, {})
            log_sums = log_sum_exp(log_with)
            if not np.isfinite(log_sums).all():
                break
            weights = normalised((log_with[:, 0] - log_sums).ravel())
            weights += tempered((log_without - log_sums).ravel(), LEAST_FITTED)[0]
            member = replace(member, noise=member.noise.fitted(tries, weights, rng))
        return member

    @property
    def term(self) -> Term:
        return self.process.likelihood.terms[self.p]

    def log_weights(self, rows: Index, noise: Tries, common: Mapping[str, Array]) -> tuple[Array, Array]:
        """ln(L π / proposal): with the process, shape (rows, c tries, θ tries); and without, (rows, θ tries)."""
        term, samples, count = self.term, self.noise.samples, noise.log_weights.shape[1]
        remainders = term.reduce(with_values(samples, term.own_names, rows, count, noise.values))
        common_count = max((values.shape[1] for values in common.values()), default=1)
        c = with_values(samples, term.common_names, rows, common_count, common)
        signals = term.common.at(c)
        others = np.full_like(signals.variances, VARIANCE_LIMITS[0])
        for other in term.common.processes:
            if other.label != self.process.label:
                inputs = positions(other.spectrum.names, term.common_names)
                places = [term.common.columns.tolist().index(column) for column in other.columns]
                others[:, places] += other.spectrum(c[:, inputs])

        row, common_try, noise_try = np.indices((len(rows), common_count, count))
        each_noise, each_common = row * count + noise_try, row * common_count + common_try
        log_with = term.common.log_likelihood(remainders, each_noise.ravel(), signals, each_common.ravel())
        log_without = term.common.log_likelihood(
            remainders, each_noise[:, 0].ravel(), replace(signals, variances=others), each_common[:, 0].ravel()
        )
        return (
            log_with.reshape(row.shape) + noise.log_weights[:, None],
            log_without.reshape(-1, count) + noise.log_weights,
        )


def _rival_names(process: CommonProcess, p: int, prior: Hierarchy) -> list[str]:
    """The spectra of the pulsar's own Fourier processes: of the fast ones alone, if it has a slow stage to spare."""
    term, taken = process.likelihood.terms[p], {*process.likelihood.shared_names, *prior.hyper_names}
    fourier = [own for own in term.processes if not own.common and own.frequencies is not None]
    names = [name for name in term.own_names if any(name in own.spectrum.names for own in fourier)]
    free = [name for name in names if name not in taken]
    return [name for name in free if name in term.fast_names] or free
