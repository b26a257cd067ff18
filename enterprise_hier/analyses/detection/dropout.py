"""Dropout factors: how much each pulsar supports the common process, or its correlations."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ...engines.sampling import sample
from ...errors import InputError, SamplingError
from ...model import Model
from ...plotting.labels import is_hyperparameter
from ...results.result import Result
from ...results.same_prior import has_same_prior
from ...results.summary import correlation_names, signal_name, text_table
from ...support.arguments import generator, whole_number
from ...support.files import PathLike
from ..matching import columns, require_same_pulsars, split_likelihood
from .common_process import CommonProcess, correlated_processes, find_process
from .correlation_dropout import CorrelationDropout
from .process_dropout import process_ratios
from .products import MAX_DRAWS
from .ratios import LEAST_DRAWS, Ratio

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from ...bridge.reading.source import Source
    from ...plotting.style import Width

PROCESS, CORRELATIONS = "common process", "correlations"
# A factor may be this share of the result's ESS; see `_with_blind_spots`.
SEEN_SHARE = 0.05
# If the other pulsars' factors multiply to more, they rule out a quiet process on their own.
DECISIVE = 1e5
# The draws that must lie within the prior.
SUPPORTED_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Dropout:
    """What `dropout` returns.

    Attributes
    ----------
    kind
        "common process" or "correlations".
    factors, errors
        By pulsar: the Bayes factor for its taking part, and the factor's Monte Carlo standard error.
    refitted
        The pulsars whose factor needed a separate run.
    refused
        By pulsar, why its factor could not be estimated. That factor is NaN.
    """

    kind: str
    factors: dict[str, float]
    errors: dict[str, float]
    refitted: list[str]
    refused: dict[str, str]

    def __str__(self) -> str:
        known = sorted(self.factors.keys() - self.refused.keys(), key=lambda pulsar: -self.factors[pulsar])
        rows = ([pulsar, f"{self.factors[pulsar]:.3g}", f"{self.errors[pulsar]:.2g}"] for pulsar in known)
        refusals = [f"No factor for {pulsar}: {reason}" for pulsar, reason in self.refused.items()]
        return "\n".join([text_table(rows, [f"support for the {self.kind}", "factor", "error"]), *refusals])

    def plot(self, path: PathLike | None = None, *, width: "Width" = "page") -> "Figure":
        """Each pulsar's factor and its error, from the largest to the smallest."""
        from ...plotting.detection import dropout_plot
        from ...plotting.style import finished

        return finished(dropout_plot(self.factors, self.errors, self.kind, width), path)


def dropout(
    result: Result,
    model: Model,
    *,
    signal: str | None = None,
    draws: int | None = None,
    refits: int = 10,
    seed: int | None = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Dropout:
    """For each pulsar, the model's evidence over that of the model from which the pulsar has dropped out.

    In an uncorrelated model, the pulsar loses the common process. In a correlated one, it keeps the process and
    loses its correlations; `result` may then be of the uncorrelated model too. Its data stay in either case.

    Parameters
    ----------
    signal
        The common process's name, if an uncorrelated model has several.
    draws
        The most posterior draws to use. By default, enough for errors of 3% where that is cheap.
    refits
        The most pulsars to sample the model again for, where the draws cannot give the factor.
    workers, progress
        How many cores to use (by default all), and whether those runs show their progress.
    """
    likelihood = split_likelihood(model)
    require_same_pulsars(result, model)
    _require_same_prior(result, model)
    draws = None if draws is None else whole_number("draws", draws, LEAST_DRAWS, MAX_DRAWS)
    refits = whole_number("refits", refits, 0, 1000)
    rng, correlated = generator(seed), correlated_processes(likelihood)
    same_model = _has_same_correlations(result, model)

    from ...bridge.reading.dropping import without_correlations

    drop: Callable[[Source, str], Source]
    if correlated:
        if signal is not None and [signal] != [process.label for process, _ in correlated]:
            raise InputError("In a correlated model, a pulsar drops out of all correlations at once. Leave signal out.")
        estimator = CorrelationDropout.of(correlated, model.prior.hierarchy, result.samples, same_model, rng)
        found = estimator.ratios(result.ess, draws, workers, rng)
        kind, pulsars, drop = CORRELATIONS, correlated[0][0].pulsars, without_correlations
    else:
        process = find_process(model, signal)
        found = process_ratios(process, model.prior.hierarchy, result.samples, result.ess, draws, rng)
        kind, pulsars, drop = PROCESS, process.pulsars, partial(_without_process, process, model)
    ratios = _with_blind_spots(dict(zip(pulsars, found, strict=True)), result.ess)

    def fit(own: Model) -> Result:
        return sample(own, seed=int(rng.integers(2**32)), workers=workers, progress=progress)

    @cache
    def whole() -> Result:
        return result if same_model and math.isfinite(result.log_evidence) else fit(model)

    def from_runs(pulsar: str) -> Ratio:
        """A failure here costs this pulsar's factor alone."""
        try:
            dropped = model.with_source(drop(model.source, pulsar))
            first, second = whole(), fit(dropped)
        except (InputError, SamplingError) as error:
            return Ratio(math.nan, math.nan, f"its separate run failed. {error}")
        errors = first.log_evidence_error, second.log_evidence_error
        return Ratio(first.log_evidence - second.log_evidence, math.hypot(*errors))

    refitted = [pulsar for pulsar, ratio in ratios.items() if ratio.doubt][:refits]
    return _collected(kind, ratios | {pulsar: from_runs(pulsar) for pulsar in refitted}, refitted)


def _without_process(process: CommonProcess, model: Model, source: "Source", pulsar: str) -> "Source":
    from ...bridge.reading.dropping import without_signal

    # A common process that was given no name has the default one of the pulsar's own red noise.
    if [signal_name(words) for words in model.data[pulsar].signals].count(process.label) > 1:
        raise InputError(f"Several of its signals are named {process.label}. Give the common one its own name=.")
    return without_signal(source, pulsar, process.label)


def _with_blind_spots(ratios: Mapping[str, Ratio], ess: float) -> dict[str, Ratio]:
    """Doubt the factor of a pulsar that may be all that rules out a quiet common process.

    Where the process is quiet, dropping out changes nothing. That region adds its posterior probability to
    1 / factor, and up to 1 / ess of probability can hide from the draws, with no sign of it in their weights.
    """
    checked, total = dict(ratios), np.nansum([ratio.log_factor for ratio in ratios.values()])
    for pulsar, ratio in ratios.items():
        is_large = ratio.log_factor > math.log(SEEN_SHARE * ess)
        if is_large and total - ratio.log_factor < math.log(DECISIVE) and not ratio.doubt:
            doubt = f"it dominates the array, with ln(factor) near {ratio.log_factor:.1f} and an ESS of {ess:.0f}"
            checked[pulsar] = Ratio(ratio.log_factor, ratio.error, doubt)
    return checked


def _collected(kind: str, ratios: Mapping[str, Ratio], refitted: list[str]) -> Dropout:
    remedy = ". Raise refits, or sample to a larger ess."
    refused = {
        pulsar: ratio.doubt + remedy * (pulsar not in refitted) for pulsar, ratio in ratios.items() if ratio.doubt
    }
    with np.errstate(over="ignore"):
        factors = {p: math.nan if p in refused else float(np.exp(ratio.log_factor)) for p, ratio in ratios.items()}
    errors = {pulsar: factors[pulsar] * ratio.error for pulsar, ratio in ratios.items()}
    return Dropout(kind, factors, errors, [pulsar for pulsar in refitted if pulsar not in refused], refused)


def _require_same_prior(result: Result, model: Model) -> None:
    prior, sampled = model.prior.hierarchy, result.records.description.prior.factors
    if sampled:
        same = has_same_prior(result, model)
    else:
        # Of another program's chain, all that is known is what it holds: populations would add to that.
        added = result.samples.keys() - {*prior.names, *model.names}
        has_populations = any(map(is_hyperparameter, added))
        same = not has_populations and set(prior.names) <= result.samples.keys()
    if not same or not np.isfinite(prior.log_prob(columns(result, prior.names, SUPPORTED_DRAWS))).all():
        raise InputError(
            "The result was sampled under other priors or populations than this model's, and the factors "
            "depend on them. Pass its own model, or use reweight(result, model) first."
        )


def _has_same_correlations(result: Result, model: Model) -> bool:
    """True if the result is of the model itself, and False if it is of the model without its correlations."""
    description = result.records.description
    if not description.data:
        return True
    if description.fingerprints:
        same = description.fingerprints.correlations.matches(model.fingerprints.correlations)
        independent = description.fingerprints.independent
    else:
        same = correlation_names(description) == correlation_names(model.describe())
        independent = not correlation_names(description)
    if not same and not independent:
        raise InputError(
            "The result was sampled with other correlations than this model's. "
            "Pass its own model, or a result with no correlations."
        )
    return same
