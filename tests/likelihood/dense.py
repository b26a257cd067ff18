"""ln L from the covariance of all TOAs, written out in full: it shares no algebra with Enterprise or with us."""

import numpy as np
from scipy.linalg import null_space
from scipy.stats import multivariate_normal


def same_epoch(psr, mask):
    """Ones where two selected TOAs of a synthetic pulsar are of one session."""
    return (np.abs(psr.toas[:, None] - psr.toas) < 1) * np.outer(mask, mask)


def white_variances(psr):
    efac, equad = ([psr.noisedict[f"{psr.name}_{b}_{k}"] for b in psr.backend_flags] for k in ("efac", "log10_t2equad"))
    return np.square(efac) * (psr.toaerrs**2 + 100.0 ** np.array(equad))


def projected_log_likelihood(psr, covariance):
    """Up to a constant: the density of the residuals outside the timing model's space."""
    outside = null_space((psr.Mmat / np.linalg.norm(psr.Mmat, axis=0)).T, rcond=1e-12)
    return multivariate_normal.logpdf(1e6 * outside.T @ psr.residuals, cov=1e12 * outside.T @ covariance @ outside)
