"""From evidences to a choice, and to each optional signal's Bayes factor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...support.arrays import Array, log_sum_exp

#: For each signal that candidates differ in: its number of frequencies, "yes" if that is no choice, or None if absent.
Choices = Mapping[str, int | str | None]


class Factor(NamedTuple):
    """A natural logarithm of a Bayes factor, and its standard error."""

    value: float
    error: float


@dataclass(frozen=True, eq=False)
class Evidences:
    """Each candidate's `choices`, ln Z and its error. The errors are independent."""

    choices: Sequence[Choices]
    values: Array
    errors: Array

    def scores(self, threshold: float) -> Array:
        """ln Z, less the `threshold` for each signal that a candidate has."""
        counts = [sum(value is not None for value in own.values()) for own in self.choices]
        return self.values - threshold * np.array(counts)

    def chosen(self, threshold: float) -> int:
        """So taking any signal out of the chosen model costs at least `threshold`, and adding one gains less."""
        return int(np.argmax(self.scores(threshold)))

    def runner_up(self, threshold: float) -> tuple[int, Factor] | None:
        """The candidate that comes nearest to being chosen instead, and the ln Z that it lacks for that."""
        scores = self.scores(threshold)
        if len(scores) == 1:
            return None
        best, second = map(int, np.argsort(-scores, kind="stable")[:2])
        return second, Factor(float(scores[best] - scores[second]), self.against(best, second).error)

    def against(self, candidate: int, other: int) -> Factor:
        error = 0.0 if candidate == other else np.hypot(self.errors[candidate], self.errors[other])
        return Factor(float(self.values[candidate] - self.values[other]), float(error))

    def for_signal(self, signal: str) -> Factor | None:
        """For its presence, averaged over all other choices; None if it is not optional.

        Beforehand each optional signal is as likely present as absent, and each of its counts as likely as another.
        """
        present = np.array([own.get(signal) is not None for own in self.choices])
        if present.all() or not present.any():
            return None
        log_priors = self._log_priors()
        sums, variance = [], 0.0
        for side in (present, ~present):
            terms = self.values[side] + log_priors[side]
            sums.append(log_sum_exp(terms))
            variance += ((np.exp(terms - sums[-1]) * self.errors[side]) ** 2).sum()
        return Factor(float(sums[0] - sums[1]), float(np.sqrt(variance)))

    def _log_priors(self) -> Array:
        ways = {signal: len({own[signal] for own in self.choices} - {None}) for signal in self.choices[0]}
        return -np.array([sum(np.log(ways[s]) for s in own if own[s] is not None) for own in self.choices])


def differences(first: Choices, second: Choices) -> int:
    return sum(first[signal] != second[signal] for signal in first)
