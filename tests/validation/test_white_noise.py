"""Free white noise in 50 and 150 dimensions. With no other signal, each backend's posterior is a quadrature in two."""

import numpy as np
import pytest
from enterprise.signals.signal_base import SignalCollection
from scipy.special import logsumexp

import enterprise_hier as eh
from benchmarks.models import assemble, white

from ..cases import QUIET, assert_matches, midpoints

pytestmark = pytest.mark.validation


def backend_posterior(errors, residuals):
    """ln Z, and the means and sds of EFAC and log10 EQUAD."""
    efac, equad = midpoints(0.1, 5, 2000)[:, None], midpoints(-9, -5, 800)
    variances = errors**2 + 100 ** equad[:, None]
    chi2, log_det = (residuals**2 / variances).sum(axis=1), np.log(2 * np.pi * variances).sum(axis=1)
    log_l = -0.5 * (chi2 / efac**2 + log_det) - len(errors) * np.log(efac)
    weights = np.exp(log_l - logsumexp(log_l))
    means = [(weights * x).sum() for x in (efac, equad)]
    sds = [np.sqrt((weights * (x - mean) ** 2).sum()) for x, mean in zip((efac, equad), means, strict=True)]
    return logsumexp(log_l) - np.log(log_l.size), *zip(means, sds, strict=True)


@pytest.mark.parametrize(
    ("sampler", "seed", "backends"), [("pooled", 1, 25), ("pooled", 2, 25), ("pooled", 3, 75), ("nested", 1, 25)]
)
def test_many_white_noise_parameters_match_quadrature(sampler, seed, backends):
    rng, psr = np.random.default_rng(seed), eh.synthetic_pulsar(seed, cadence=3)
    backend = rng.choice(backends, len(psr.toas), p=rng.dirichlet(np.full(backends, 3)))
    psr.backend_flags, psr.noisedict = np.array([f"b{b:02d}" for b in backend]), {}
    # EQUADs from undetectable to dominant, so that the posteriors run from plateaus to curved ridges.
    efac, equad = rng.uniform(0.8, 1.5, backends), 10 ** rng.uniform(-7.5, -5.7, backends)
    psr.residuals = efac[backend] * np.hypot(psr.toaerrs, equad[backend]) * rng.standard_normal(len(backend))
    log_evidence, moments = 0.0, {}
    for b in range(backends):
        own, *pair = backend_posterior(psr.toaerrs[backend == b], psr.residuals[backend == b])
        log_evidence += own
        moments.update(zip((f"{psr.name}_b{b:02d}_{name}" for name in ("efac", "log10_t2equad")), pair, strict=True))
    result = eh.sample(
        eh.Model(assemble([psr], SignalCollection([white(free=True)]))), sampler=sampler, seed=seed, **QUIET
    )
    miss = max(abs(result.samples[name].mean() - mean) / sd for name, (mean, sd) in moments.items())
    print(
        result,
        f"ln Z off by {result.log_evidence - log_evidence:.3f}, means by {miss:.3f} sd",
        result.diagnostics["seconds"],
    )
    assert_matches(result, (log_evidence, moments))
