"""Computes a run's `Findings`, while its model is at hand."""

import numpy as np

from ..analyses.detection.common_process import common_processes
from ..analyses.detection.dropout import dropout
from ..analyses.detection.significance import significance
from ..analyses.detection.statistic import optimal_statistic
from ..analyses.spectra import free_spectra, spectrum_bands
from ..bridge.reading.toas import timed_residuals
from ..errors import InputError
from ..model import Model
from ..plotting.detection import survival
from ..results.result import Result
from ..support.arrays import Array
from .attempts import Attempts
from .findings import (
    FIXED_DRAWS,
    RESIDUALS,
    SPECTRA,
    VIOLINS,
    DropoutFacts,
    Findings,
    FixedFacts,
    Matrices,
    NullFacts,
    StatisticFacts,
)

JOINT_ORFS, LEAST_JOINT_PAIRS = ("hd", "monopole", "dipole"), 6
STATISTIC_DRAWS, DROPOUT_DRAWS, KEPT_DRAWS = 500, 300, 4000
# Ten times as many shifts are drawn if fewer than ENOUGH_EXCEEDING reach the S/N.
SHIFTS, ENOUGH_EXCEEDING = 10_000, 10
# Beyond these numbers of pulsars, dropout factors take many minutes, and panels fill many pages.
MAX_DROPOUT_PULSARS, MAX_PANELS = 150, 100
AVERAGED_DAYS = 30


def with_findings(result: Result, model: Model, fixed: Result | None, workers: int | None) -> Result:
    """`result` with its findings. `fixed` is the model's result without populations, if there is one."""
    attempt, likelihood = Attempts(), model.likelihood.by_pulsar
    # A likelihood that does not split is tried too, so that the page says why there is no statistic.
    has_common = bool(common_processes(likelihood)) if likelihood else len(model.data) > 1
    statistic = attempt("Optimal statistic", lambda: _statistic(result, model, workers)) if has_common else None

    def null(title: str, source: Result | None, kind: str) -> NullFacts | None:
        return attempt(title, lambda: _null(source, model, kind, workers)) if statistic and source else None

    phase, sky = null("Phase shifts", result, "phase"), null("Sky scrambles", result, "sky")
    fixed_phase = null("Phase shifts under the fixed priors", fixed, "phase")
    factors = attempt("Dropout factors", lambda: _dropout(result, model, workers)) if has_common else None
    shown = list(model.data)[:MAX_PANELS]
    groups = {
        SPECTRA: attempt("Spectra", lambda: _spectra(result, model, shown)),
        VIOLINS: attempt("Free spectra", lambda: _violins(result, model)) if likelihood else None,
        RESIDUALS: attempt("Residuals", lambda: _residuals(model, shown)),
        FIXED_DRAWS: _shared_draws(fixed) if fixed else None,
    }
    own = _fixed(fixed, fixed_phase) if fixed else None
    findings = Findings(statistic, phase, sky, factors, own, attempt.failures)
    return findings.added_to(result, {group: matrices for group, matrices in groups.items() if matrices})


def _statistic(result: Result, model: Model, workers: int | None) -> StatisticFacts:
    found, joint = optimal_statistic(result, model, "hd", STATISTIC_DRAWS, workers=workers), {}
    if len(found.pairs) >= LEAST_JOINT_PAIRS:
        together = optimal_statistic(result, model, JOINT_ORFS, STATISTIC_DRAWS, workers=workers)
        joint = dict(zip(JOINT_ORFS, map(_mean_and_sd, together.snr.T), strict=True))
    bins, fitted = np.array(found.pairs.binned()).tolist(), float(found.amplitude_squared[found.typical])
    return StatisticFacts(found.signal, _mean_and_sd(found.snr), joint, bins, fitted)


def _mean_and_sd(values: Array) -> tuple[float, float]:
    return float(values.mean()), float(values.std())


def _null(result: Result, model: Model, kind: str, workers: int | None) -> NullFacts:
    for count in (SHIFTS, 10 * SHIFTS):
        found = significance(result, model, kind, count, draws=STATISTIC_DRAWS, workers=workers)
        if found.exceeding >= ENOUGH_EXCEEDING:
            break
    values, shares = survival(found.null)
    return NullFacts(str(found), found.snr, found.p_value, found.exceeding, values.tolist(), shares.tolist())


def _dropout(result: Result, model: Model, workers: int | None) -> DropoutFacts:
    if len(model.data) > MAX_DROPOUT_PULSARS:
        raise InputError(f"A run leaves them out beyond {MAX_DROPOUT_PULSARS} pulsars. Call dropout(result, model).")
    found = dropout(result, model, draws=DROPOUT_DRAWS, refits=0, workers=workers)
    known = [pulsar for pulsar, factor in found.factors.items() if np.isfinite(factor)]
    factors, errors = ({pulsar: table[pulsar] for pulsar in known} for table in (found.factors, found.errors))
    return DropoutFacts(found.kind, factors, errors, found.refused)


def _fixed(fixed: Result, phase: NullFacts | None) -> FixedFacts:
    facts = fixed.records.diagnostics
    factor = facts.log_bayes_factor, facts.log_bayes_factor_error
    return FixedFacts(fixed.log_evidence, fixed.log_evidence_error, fixed.ess, *factor, phase)


def _shared_draws(result: Result) -> Matrices:
    return {(name,): result.samples[name][None, :KEPT_DRAWS] for name in result.shared_names}


def _spectra(result: Result, model: Model, pulsars: list[str]) -> Matrices:
    bands = spectrum_bands(result, model, pulsars)
    return {(pulsar, signal): np.array(curve) for pulsar, own in bands.items() for signal, curve in own.items()}


def _violins(result: Result, model: Model) -> Matrices:
    """The common free spectra, or a lone pulsar's: rows of frequencies, of floors, and then of draws."""
    lone = next(iter(model.data)) if len(model.data) == 1 else None
    return {
        (signal,): np.vstack([spectrum.frequencies, spectrum.floors, spectrum.draws[:KEPT_DRAWS]])
        for signal, spectrum in free_spectra(result, model, lone).items()
    }


def _residuals(model: Model, pulsars: list[str]) -> Matrices:
    return {(pulsar,): _averaged(*rows) for pulsar, rows in timed_residuals(model.source).items() if pulsar in pulsars}


def _averaged(days: Array, residuals: Array, errors: Array) -> Array:
    """The same three rows, as weighted means over `AVERAGED_DAYS`."""
    epochs, weights = np.unique(days // AVERAGED_DAYS, return_inverse=True)[1], errors**-2
    total = np.bincount(epochs, weights)
    means = [np.bincount(epochs, weights * values) / total for values in (days, residuals)]
    return np.array([*means, total**-0.5])
