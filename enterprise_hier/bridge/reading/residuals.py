"""Draws residuals from a PTA's own signals."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...errors import InputError
from ...support.arrays import Array
from .caches import private_copy
from .pinning import global_state_kept
from .source import Source
from .timing import FLAT_VARIANCE, timing_basis
from .white import ecorr_epochs, white_signals


def simulated_source(source: Source, physical: Array, rng: np.random.Generator) -> Source:
    """`source` with residuals drawn at the parameters `physical`, less their best-fitting timing model."""
    pta, values = private_copy(source.pta), source.arguments(physical)
    with global_state_kept():
        coefficients: dict[Any, Array] = {}
        for group in pta._commonsignals.values():
            coefficients |= _correlated_coefficients(list(group), values, rng)
        drawn = [_residuals(collection, values, coefficients, rng) for collection in pta._signalcollections]
    fresh = private_copy(source.pta)
    for collection, residuals in zip(fresh._signalcollections, drawn, strict=True):
        collection._residuals = residuals
    return Source(fresh, source.same_pulsar)


def _residuals(
    collection: Any, values: Mapping[str, Any], correlated: Mapping[Any, Array], rng: np.random.Generator
) -> Array:
    """One pulsar's residuals, given the coefficients of its `correlated` signals."""
    if collection.get_logsignalprior(values):
        raise InputError(
            f"{collection.psrname} has data besides its residuals (wideband DMs), which cannot be simulated."
        )
    noise, variances = _white_noise(collection, values, rng)
    for signal in collection._idx:
        own = correlated[signal] if signal in correlated else _gaussian(np.array(signal.get_phi(values)), rng)
        noise += signal.get_basis(values) @ own
    design = timing_basis(collection)
    if design.size:
        design = design / np.linalg.norm(design, axis=0).clip(min=1e-300)
        weights = variances**-0.5
        noise -= design @ np.linalg.lstsq(design * weights[:, None], noise * weights)[0]
    return noise + collection.get_delay(values)


def _white_noise(collection: Any, values: Mapping[str, Any], rng: np.random.Generator) -> tuple[Array, Array]:
    """A draw of the white noise, and the variance of its uncorrelated part."""
    count = len(collection._residuals)
    jitter, variances = np.zeros(count), np.zeros(count)
    for signal in white_signals(collection):
        if (epochs := ecorr_epochs(signal)) is not None:
            for key, toas in epochs:
                jitter[toas] += 10 ** signal.get(key, values) * rng.standard_normal()
        elif isinstance(diagonal := signal.get_ndiag(values), np.ndarray):
            variances += np.asarray(diagonal)
        else:
            raise InputError(f"The white noise {signal.name} is neither diagonal nor ECORR, so it cannot be simulated.")
    return jitter + np.sqrt(variances) * rng.standard_normal(count), variances


def _gaussian(covariance: Array, rng: np.random.Generator) -> Array:
    noise = rng.standard_normal(len(covariance))
    if covariance.ndim == 1 and (covariance >= 0).all():
        # Flat columns, like the timing model's, are given no signal.
        return np.sqrt(np.where(covariance < FLAT_VARIANCE, covariance, 0)) * noise
    values, vectors = np.linalg.eigh(covariance if covariance.ndim == 2 else np.diag(covariance))
    if values[0] < -1e-6 * values[-1]:
        raise InputError("A process has a covariance that is not positive, so it cannot be simulated on its own.")
    return vectors @ (np.sqrt(values.clip(min=0)) * noise)


def _correlated_coefficients(
    signals: list[Any], values: Mapping[str, Any], rng: np.random.Generator
) -> dict[Any, Array]:
    own = [np.array(signal.get_phi(values)) for signal in signals]
    covariance = np.empty((len(signals), len(signals), *own[0].shape))
    for p, first in enumerate(signals):
        covariance[p, p] = own[p]
        for q, second in enumerate(signals[p + 1 :], start=p + 1):
            covariance[p, q] = covariance[q, p] = type(first).get_phicross(first, second, values)
    if own[0].ndim == 1:
        drawn = np.column_stack([_gaussian(matrix, rng) for matrix in np.moveaxis(covariance, 2, 0)])
    else:
        size = len(signals) * len(own[0])
        drawn = _gaussian(covariance.transpose(0, 2, 1, 3).reshape(size, size), rng).reshape(len(signals), -1)
    return dict(zip(signals, drawn, strict=True))
