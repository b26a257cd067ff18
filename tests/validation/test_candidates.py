"""Over many rival cases, candidates' evidences miss those of quadrature by what their errors say."""

import numpy as np
import pytest
from scipy.special import logsumexp

from enterprise_hier.analyses.selection.comparing import compare_candidates

from ..analyses.selection import rivals
from ..analyses.selection.rivals import CHOICES

pytestmark = pytest.mark.validation


def test_the_stated_errors_are_honest():
    scores = []
    for seed, amplitude in enumerate(np.linspace(-14, -12.4, 12)):
        psr = rivals.pulsar(seed, amplitude)
        models = [rivals.model(psr, choices, free=True) for choices in CHOICES]
        found = compare_candidates(CHOICES, models.__getitem__, 3, 100, seed).evidences
        # The model with no process has one parameter, so a sum over that gives the constant.
        exact = rivals.log_evidences(psr, 32)
        exact += logsumexp(models[0].log_likelihood(rivals.EFAC_NODES[:, None]), b=rivals.EFAC_WEIGHTS) - exact[0]
        scores.append(((found.values - exact) / found.errors)[1:])
    scores = np.ravel(scores)
    print(f"{len(scores)} evidences: mean {scores.mean():.2f}, sd {scores.std():.2f}, largest {abs(scores).max():.2f}")
    assert abs(scores.mean()) < 0.4
    assert 0.6 < scores.std() < 1.3
    assert abs(scores).max() < 4
